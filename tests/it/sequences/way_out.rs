//! Brings a run's work home and drops the run, as a person would who types what Copyback advises and never `--force`.

use copyback::{Notice, State};

use super::scene::{Outcome, Scene};
use super::steps::Run;

/// No honest way out takes this many rounds of advice.
const PATIENCE: usize = 16;

#[derive(PartialEq, Eq)]
enum Progress {
    Going,
    Over,
}

pub fn follow(scene: &mut Scene, run: Run) {
    for _ in 0..PATIENCE {
        scene.catch_up();
        if take_advice(scene, run) == Progress::Over {
            return scene.catch_up();
        }
    }
    panic!("the advice for run {run} leads nowhere");
}

fn take_advice(scene: &mut Scene, run: Run) -> Progress {
    let Some(report) = scene.report(run).cloned() else { return Progress::Over };
    if let Some(notice) = &report.notice {
        follow_notice(scene, notice);
        return Progress::Going;
    }
    // These states have no notice. Their next command is in the manual's table of states.
    if matches!(report.state, State::Undone | State::Restoring) {
        scene.call(&format!("repair {run}"));
        return Progress::Going;
    }
    let restored = scene.call(&format!("restore {run}"));
    if !restored.is_success {
        if restored.json["notice"].is_null() {
            follow_message(scene, &restored);
        }
        return Progress::Going;
    }
    let discarded = scene.call(&format!("discard {run}"));
    if discarded.is_success {
        return Progress::Over;
    }
    clear_refusal(scene, run, &discarded)
}

/// Tries a notice's commands in their order, until one of them gets the run further.
fn follow_notice(scene: &mut Scene, notice: &Notice) {
    let commands = notice.next.iter().filter_map(|next| harmless(&next.command));
    for arguments in commands {
        let outcome = scene.call(&arguments);
        let has_new_advice = outcome.json["notice"]["title"].as_str().is_some_and(|title| title != notice.title);
        if outcome.is_success || has_new_advice {
            return;
        }
    }
    panic!("no command of this notice works:\n{notice}");
}

/// Types the first command that a refusal quotes.
fn follow_message(scene: &mut Scene, refusal: &Outcome) {
    let message = refusal.text("message");
    let arguments = quoted_command(message).unwrap_or_else(|| panic!("this names no next command: {message}"));
    let outcome = scene.call(&arguments);
    // Advice that is refused in its turn must name something else.
    if let Some(next) = quoted_command(outcome.text("message")).filter(|next| *next != arguments) {
        scene.call(&next);
    }
}

/// Deals with what keeps `discard` from dropping a run whose sandbox is restored.
fn clear_refusal(scene: &mut Scene, run: Run, refusal: &Outcome) -> Progress {
    let message = refusal.text("message");
    if message.contains("overrode") && scene.ledger.has_overruled(run) {
        // The run is the only place for what lost its conflict, so it rightly stays.
        return Progress::Over;
    }
    if message.contains("refs/copyback/runs") {
        // The manual's way to keep such commits is a ref of one's own.
        let kept = format!("git for-each-ref --format='%(objectname)' refs/copyback/runs/{run}/");
        scene.host(&format!("for id in $({kept}); do git branch -f kept-$id $id; done"));
    } else if quoted_command(message).is_none() && message.contains("saved result") {
        // The manual's way to a result of an earlier restore.
        scene.call(&format!("repair {run} --from saved"));
    } else {
        follow_message(scene, refusal);
    }
    Progress::Going
}

fn quoted_command(message: &str) -> Option<String> {
    message.split('`').skip(1).step_by(2).find_map(harmless)
}

/// The arguments of an advised command, unless it only looks, gives work up, or has a blank that nobody can fill.
fn harmless(command: &str) -> Option<String> {
    let arguments = command.strip_prefix("copyback ")?.replace("--exit N", "--exit 0");
    let only_looks = ["status", "diff"].iter().any(|name| arguments.starts_with(name));
    let gives_up =
        ["--force", "--on-conflict host", "--on-conflict sandbox"].iter().any(|flag| arguments.contains(flag));
    let is_blank = |word: &str| word.bytes().all(|letter| letter.is_ascii_uppercase());
    let has_blank =
        arguments.split(|letter: char| " '\"=".contains(letter)).any(|word| !word.is_empty() && is_blank(word));
    (!only_looks && !gives_up && !has_blank).then_some(arguments)
}
