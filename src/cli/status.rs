//! `status` for a person: one run in full, or a table of all.

use anstyle::Style;
use copyback::{CommandEnding, HistoryKind, HistoryRow, Report, State};

use crate::human::{self, BOLD, DIM, Detail, GREEN, RED, YELLOW, ago, count, row, safe, words};

const HEADINGS: [&str; 9] = ["RUN", "STATE", "TURN", "UPDATED", "ENDED", "WAITING", "LANDS IN", "COMMAND", "WORKSPACE"];
/// How many characters of a command the table shows.
const COMMAND_WIDTH: usize = 32;
const NOTHING: &str = "-";

fn state_style(state: State) -> Style {
    match state {
        State::Held | State::Escalated => RED,
        State::Review | State::Waiting => YELLOW,
        State::Restored | State::Resolved => GREEN,
        _ => Style::new(),
    }
}

fn command_line(report: &Report) -> Option<String> {
    (!report.command_line.is_empty()).then(|| safe(&shell_words::join(&report.command_line)))
}

/// Only a saved result has a known size, because `status` does not ask the sandbox.
fn waiting(report: &Report) -> Option<String> {
    match report.waiting {
        Some(work) => {
            Some(format!("{}, {}", count(work.files as usize, "file"), count(work.commits as usize, "commit")))
        }
        None if report.command.is_some() && !report.state.is_finished() => Some("in the sandbox".into()),
        None => None,
    }
}

fn destination(report: &Report) -> String {
    report.branch.as_deref().map_or("working files".into(), |name| format!("branch {}", safe(name)))
}

fn history_row(entry: &HistoryRow) -> String {
    let mut text = entry.kind.to_string();
    if entry.kind == HistoryKind::Turn {
        text += &format!(" {}", entry.turn);
    }
    if let Some(more) = entry.code.map(|code| code.to_string()).or(entry.note.as_deref().map(safe)) {
        text += &format!(" ({more})");
    }
    row(DIM, ago(entry.at), text)
}

pub(crate) fn one(report: &Report, detail: Detail) -> String {
    let style = state_style(report.state);
    let mut text = format!(
        "{BOLD}Run {}{BOLD:#} is {style}{}{style:#} (turn {}, generation {}).\n",
        report.run, report.state, report.turn, report.generation
    );
    let facts = [
        ("workspace", Some(safe(&report.workspace))),
        ("base", report.base.as_deref().map(safe)),
        ("lands in", Some(destination(report))),
        ("sandbox", Some(safe(report.sandbox.as_deref().unwrap_or("cleaned up")))),
        ("command", command_line(report)),
        (if report.command_line.is_empty() { "command" } else { "" }, human::command(report)),
        ("waiting", waiting(report)),
    ];
    for (label, fact) in facts {
        text.extend(fact.map(|fact| row(DIM, label, fact)));
    }
    let details = match &report.notice {
        Some(notice) => human::held(report, notice, detail),
        None => human::plan(report, detail) + &human::warnings(report),
    };
    if !details.is_empty() {
        text = text + "\n" + &details;
    }
    text += "\nHistory\n";
    text.extend(report.history.iter().map(history_row));
    text
}

fn ending(report: &Report) -> Option<String> {
    let command = report.command.as_ref()?;
    Some(match (command.ending, command.exit) {
        (CommandEnding::Unknown, _) => "not yet".into(),
        (CommandEnding::Exited, Some(status)) => format!("status {status}"),
        (ending, _) => words(ending),
    })
}

fn shortened(text: String) -> String {
    if text.chars().count() <= COMMAND_WIDTH {
        return text;
    }
    text.chars().take(COMMAND_WIDTH - 1).chain(['…']).collect()
}

fn cells(report: &Report) -> [String; HEADINGS.len()] {
    let why = report.reason.map(|reason| format!(" ({})", words(reason))).unwrap_or_default();
    let known = [
        Some(report.run.clone()),
        Some(report.state.to_string()),
        Some(report.turn.to_string()),
        report.history.last().map(|row| ago(row.at)),
        ending(report),
        waiting(report),
        Some(destination(report)),
        command_line(report).map(shortened),
        Some(safe(&report.workspace) + &why),
    ];
    known.map(|cell| cell.unwrap_or(NOTHING.into()))
}

pub(crate) fn table(reports: &[Report], if_empty: &str) -> String {
    if reports.is_empty() {
        return format!("{if_empty}\n");
    }
    let mut rows = vec![HEADINGS.map(String::from)];
    rows.extend(reports.iter().map(cells));
    // The last column is not padded.
    for column in 0..HEADINGS.len() - 1 {
        let width = rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        for row in &mut rows {
            row[column] = format!("{:width$}", row[column]);
        }
    }
    let mut text = format!("{BOLD}{}{BOLD:#}\n", rows[0].join("  "));
    for ([run, state, rest @ ..], report) in rows[1..].iter().zip(reports) {
        let style = state_style(report.state);
        text += &format!("{run}  {style}{state}{style:#}  {}\n", rest.join("  "));
    }
    text
}
