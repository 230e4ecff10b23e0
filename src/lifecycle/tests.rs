//! The manual's copy of the table. `tests/it/lifecycle` tries each of its cells on the binary.

use strum::VariantArray;

use super::{Condition, Next, Operation, Refusal, Rule, rule};
use crate::report::State;

const BEGIN: &str = "<!-- `just generate` makes this table from src/lifecycle/table.rs. -->\n";

fn commands(operation: Operation) -> &'static str {
    match operation {
        Operation::Stage => "`stage --id`",
        Operation::StartTurn => "`exec`, `run`, `begin`",
        Operation::Stop => "`stop`, `stopped`",
        Operation::Restore => "`restore`",
        Operation::Diff => "`diff`",
        Operation::Repair => "`repair`",
        Operation::RepairFromSaved => "`repair --from saved`",
        Operation::Accept => "`accept`",
        Operation::Revise => "`revise`",
        Operation::Resolve => "`repair --resolved`",
        Operation::Undo => "`undo`",
        Operation::Refresh => "`refresh`",
        Operation::Recover => "`recover`",
        Operation::Discard => "`discard`",
        Operation::ForcedDiscard => "`discard --force`",
        Operation::Expire => "`gc`",
        Operation::ForcedExpire => "`gc --force`",
    }
}

fn outcome(next: Next) -> String {
    match next {
        Next::Unchanged => "keeps the state".into(),
        Next::Enter(state) => format!("→ `{state}`"),
        Next::Dropped => "drops the run".into(),
    }
}

fn proviso(condition: Condition) -> &'static str {
    match condition {
        Condition::CommandStopped => "if the command has stopped",
        Condition::Ready => "unless an earlier command is seen alive, or a `revise` was cut short",
        Condition::Revisable => "if it waits for review or on a conflict, and its sandbox proves itself",
        Condition::Accepted => "if the result was accepted before",
        Condition::FilledBefore => "if it was a refresh that was cut short",
        Condition::HadCommand => "if a command ran and has stopped",
        Condition::NotWriting => "if its process died before `before_apply`",
        Condition::Retryable => "if the failure came before `before_apply` and can clear by itself",
        Condition::WorkspaceUnlocked => "if the workspace's lock is free",
    }
}

fn cause(refusal: Refusal) -> &'static str {
    match refusal {
        Refusal::HalfFilled | Refusal::HalfRevised => "refuses: the sandbox is half filled",
        Refusal::NoReceipt | Refusal::CommandAlive => "refuses: the command may be running",
        Refusal::InReview | Refusal::NeedsAcceptance => "refuses: `accept` comes first",
        Refusal::NotInReview => "refuses: nothing waits for review",
        Refusal::NothingToRevise => "refuses: no result waits",
        Refusal::OnHold | Refusal::CannotRevise => "refuses: `repair` comes first",
        Refusal::NothingToRepair => "refuses: nothing failed",
        Refusal::NotStranded => "skips the run",
        Refusal::HasUnrestoredResult => "refuses: work would be lost",
    }
}

fn describe(rule: Rule) -> String {
    match rule {
        Rule::Allow(next) => outcome(next),
        Rule::AllowIf(condition, next) => format!("{}, {}", outcome(next), proviso(condition)),
        Rule::Refuse(refusal) => cause(refusal).into(),
    }
}

/// One row for each group of states that an operation treats alike. The largest group comes last, as "any other".
fn rows(operation: Operation) -> String {
    let mut groups: Vec<(String, Vec<String>)> = Vec::new();
    for &state in State::VARIANTS {
        let text = describe(rule(state, operation));
        match groups.iter_mut().find(|(known, _)| *known == text) {
            Some((_, states)) => states.push(format!("`{state}`")),
            None => groups.push((text, vec![format!("`{state}`")])),
        }
    }
    groups.sort_by_key(|(_, states)| states.len());
    let rest = if groups.len() == 1 { "any" } else { "any other" };
    groups.last_mut().unwrap().1 = vec![rest.into()];
    let mut label = commands(operation);
    let mut rows = String::new();
    for (text, states) in groups {
        rows += &format!("| {} | {} | {text} |\n", std::mem::take(&mut label), states.join(", "));
    }
    rows
}

#[test]
fn the_generated_table_in_the_manual_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/doc/runs.md");
    let page = std::fs::read_to_string(path).unwrap();
    let (before, rest) = page.split_once(BEGIN).unwrap();
    let (_, after) = rest.trim_start().split_once("\n\n").unwrap();
    let rows: String = Operation::VARIANTS.iter().map(|&operation| rows(operation)).collect();
    let current = format!("{before}{BEGIN}\n| command | state | does |\n| --- | --- | --- |\n{rows}\n{after}");
    if std::env::var_os("GENERATE").is_some() {
        std::fs::write(path, &current).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == current, "doc/runs.md is stale; run `just generate`");
}
