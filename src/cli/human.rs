//! Reports as text for a person.

use std::fmt::Write;
use std::path::Path;
use std::time::SystemTime;

use anstyle::{AnsiColor, Style};
use copyback::{Action, CommandEnding, FileChange, FileStat, Notice, RefAction, Report, Rescued, SkipReason, State};

pub(crate) const ERROR: Style = AnsiColor::Red.on_default().bold();
pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const GREEN: Style = AnsiColor::Green.on_default();
pub(crate) const RED: Style = AnsiColor::Red.on_default();
pub(crate) const YELLOW: Style = AnsiColor::Yellow.on_default();
const CYAN: Style = AnsiColor::Cyan.on_default();

/// How many rows of one kind a short summary has.
const SHORT: usize = 20;
/// The widest bar of `diff --stat`.
const BAR: usize = 40;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    Quiet,
    Short,
    Full,
}

/// Text that cannot steer a terminal.
pub(crate) fn safe(text: &str) -> String {
    text.chars().map(|c| if c.is_control() && c != '\t' { c.escape_default().to_string() } else { c.into() }).collect()
}

pub(crate) fn words(name: impl ToString) -> String {
    name.to_string().replace('_', " ")
}

pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A branch's name without `refs/heads/`, and any other ref's in full.
pub(crate) fn short_ref(name: &str) -> &str {
    name.strip_prefix("refs/heads/").unwrap_or(name)
}

/// The words that place a ref in a nested repository. The workspace's own needs none.
pub(crate) fn in_repository(folder: &str) -> String {
    if folder == "." { String::new() } else { format!(" in {folder}") }
}

pub(crate) fn row(style: Style, label: impl ToString, text: impl std::fmt::Display) -> String {
    format!("  {style}{:9}{style:#} {text}\n", words(label))
}

fn capped(rows: Vec<String>, most: usize, detail: Detail) -> String {
    match detail {
        Detail::Quiet => String::new(),
        Detail::Short if rows.len() > most + 1 => {
            rows[..most].concat() + &row(DIM, "", format!("and {} more (-v lists them)", rows.len() - most))
        }
        _ => rows.concat(),
    }
}

fn changes(changes: &[FileChange], detail: Detail) -> String {
    let mut changes: Vec<_> = changes.iter().collect();
    // What took a merge is what a person most wants to see.
    changes.sort_by_key(|change| !matches!(change.action, Action::Marked | Action::Merged));
    let style = |action| match action {
        Action::Added => GREEN,
        Action::Deleted | Action::Marked => RED,
        Action::Merged => CYAN,
        _ => YELLOW,
    };
    capped(changes.iter().map(|change| row(style(change.action), change.action, &change.path)).collect(), SHORT, detail)
}

/// What a revised run's sandbox must settle, and the commands that follow.
pub(crate) fn revised(report: &Report, detail: Detail) -> String {
    let rows = conflicts(report, detail) + &warnings(report);
    if detail == Detail::Quiet {
        return rows;
    }
    let run = &report.run;
    let (what, purpose) = if report.conflicts.is_empty() {
        ("", "work on it")
    } else {
        (", and its sandbox has your side merged in", "resolve it")
    };
    format!(
        "{rows}Run {run} is open again{what}. Your files are unchanged.\n  \
         {purpose}  copyback exec {run} -- COMMAND\n  then        copyback restore {run}\n"
    )
}

fn conflicts(report: &Report, detail: Detail) -> String {
    let rows = report.conflicts.iter().map(|conflict| {
        let outcome = conflict.resolution.map(|policy| format!("; decided by {policy}")).unwrap_or_default();
        row(RED, "conflict", format!("{} ({}{outcome})", conflict.path, words(conflict.kind)))
    });
    capped(rows.collect(), SHORT, detail)
}

fn refs(report: &Report, detail: Detail) -> String {
    let rows = report.refs.iter().map(|change| {
        let short = |id: &Option<String>| id.as_deref().and_then(|id| id.get(..7)).unwrap_or("nothing").to_owned();
        let name = safe(short_ref(&change.name));
        let place = in_repository(&change.repository);
        let what = match (change.action, &change.kept_as) {
            (_, Some(kept)) => format!("kept as {}", safe(kept)),
            (RefAction::Kept, None) => format!("would be kept aside at {}", short(&change.new)),
            (RefAction::Spared, _) => "deleted in the sandbox, and kept here".into(),
            (action, _) if change.new.is_none() && change.old.is_none() => {
                format!("{}, with no commit yet", words(action))
            }
            (RefAction::Created | RefAction::CheckedOut, _) => {
                format!("{} at {}", words(change.action), short(&change.new))
            }
            (action, _) => format!("{action} {}..{}", short(&change.old), short(&change.new)),
        };
        row(CYAN, "ref", format!("{name}{place}: {what}"))
    });
    capped(rows.collect(), SHORT, detail)
}

pub(crate) fn skipped(report: &Report, detail: Detail) -> String {
    let rows = |is_ignored: bool| {
        let listed = report.skipped.iter().filter(|skipped| (skipped.reason == SkipReason::Ignored) == is_ignored);
        listed.map(|skipped| row(DIM, "left out", format!("{} ({})", skipped.path, words(skipped.reason)))).collect()
    };
    capped(rows(false), SHORT, detail) + &capped(rows(true), SHORT / 4, detail)
}

/// One line on the ignored folders and `.env` files that a new sandbox lacks, and how to send them.
pub(crate) fn stayed_home(report: &Report, detail: Detail) -> String {
    let folders = report.staging.as_ref().map_or(&[][..], |staging| &staging.stayed_home);
    let Some(first) = folders.first().filter(|_| detail != Detail::Quiet) else { return String::new() };
    let most = if detail == Detail::Full { folders.len() } else { SHORT / 4 };
    let mut names: Vec<_> = folders.iter().take(most).map(ToString::to_string).collect();
    names.extend((folders.len() > most).then(|| format!("and {} more", folders.len() - most)));
    let example = first.to_string();
    // A virtual environment works only at the path that it was made for.
    let flags = if matches!(example.as_str(), ".venv" | "venv") { "--isolate --copy-in" } else { "--copy-in" };
    let advice = format!("To send one, pass {flags} {}; or make it there with --setup.", shell_words::quote(&example));
    format!("{DIM}Ignored, and so not sent: {}. {advice}{DIM:#}\n", names.join(", "))
}

/// What a refresh sent.
pub(crate) fn refreshed(report: &Report, detail: Detail) -> String {
    let Some(staging) = report.staging.as_ref().filter(|_| detail != Detail::Quiet) else { return String::new() };
    let sent = match (staging.changes.len(), staging.commits as usize) {
        (0, 0) => "No file or commit had to be sent.".into(),
        (changes, 0) => format!("Sent {}.", count(changes, "change")),
        (changes, commits) => format!("Sent {} and {}.", count(changes, "change"), count(commits, "commit")),
    };
    format!("{}The sandbox is up to date. {sent}\n", changes(&staging.changes, detail))
}

pub(crate) fn warnings(report: &Report) -> String {
    let hooks =
        report.hooks.iter().filter_map(|hook| Some(format!("The {} hook failed: {}", hook.hook, hook.error.as_ref()?)));
    let all = report.warnings.iter().map(|warning| warning.message.clone()).chain(hooks);
    all.map(|message| format!("{YELLOW}warning:{YELLOW:#} {}\n", safe(&message))).collect()
}

pub(crate) fn beside_patch(report: &Report, detail: Detail) -> String {
    conflicts(report, detail) + &refs(report, detail) + &skipped(report, detail)
}

pub(crate) fn plan(report: &Report, detail: Detail) -> String {
    changes(&report.changes, detail) + &beside_patch(report, detail)
}

pub(crate) fn command(report: &Report) -> Option<String> {
    let command = report.command.as_ref()?;
    let status = command.exit.map(|status| format!(" with status {status}")).unwrap_or_default();
    Some(match command.ending {
        CommandEnding::Unknown => "is not known to have stopped".into(),
        CommandEnding::Stopped => format!("was stopped{status}"),
        ending => format!("{}{status}", words(ending)),
    })
}

/// What a successful restore or undo did.
pub(crate) fn summary(report: &Report, detail: Detail) -> String {
    if detail == Detail::Quiet {
        return warnings(report);
    }
    let commits =
        if report.commits > 0 { format!(", {}", count(report.commits as usize, "commit")) } else { String::new() };
    let id = &report.run;
    let amount = format!("{}{commits}", count(report.changes.len(), "file"));
    let headline = match report.state {
        _ if report.changes.is_empty() && report.refs.is_empty() && report.state != State::Undone => {
            format!("Run {id} has nothing new to restore.")
        }
        _ if report.dry_run => format!("Run {id} would restore {amount}. Nothing was changed."),
        State::Undone if report.changes.is_empty() => format!("Undid the last restore of run {id}."),
        State::Undone => format!("Undid the last restore of run {id}: {amount}."),
        _ => format!("Restored run {id}: {amount}."),
    };
    let marked = report.changes.iter().filter(|change| change.action == Action::Marked).count();
    let reminder = match marked {
        1.. if !report.dry_run => {
            format!("Settle the conflict markers in {} before you commit.\n", count(marked, "file"))
        }
        _ => String::new(),
    };
    format!("{}{BOLD}{headline}{BOLD:#}\n{reminder}{}", plan(report, detail), warnings(report))
}

/// Why a run needs a person.
pub(crate) fn held(report: &Report, notice: &Notice, detail: Detail) -> String {
    let others = if report.conflicts.len() > 1 { conflicts(report, detail) } else { String::new() };
    let text = notice.to_string().replacen(&notice.title, &format!("{BOLD}{}{BOLD:#}", notice.title), 1);
    let message = report.message.as_deref().map(safe).unwrap_or_default();
    let command = command(report).map(|command| format!("  the command {command}\n")).unwrap_or_default();
    let hooks = report
        .hooks
        .iter()
        .filter_map(|hook| Some(format!("  the {} hook failed: {}\n", hook.hook, safe(hook.error.as_ref()?))));
    format!("{others}{text}\n  {message}\n{command}{}", hooks.collect::<String>())
}

pub(crate) fn ago(at: u64) -> String {
    let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().saturating_sub(at);
    let units = [(86400, "d"), (3600, "h"), (60, "m")];
    let (length, unit) = units.into_iter().find(|(length, _)| seconds >= *length).unwrap_or((1, "s"));
    format!("{}{unit} ago", seconds / length)
}

fn rescued_rows(entry: &Rescued, detail: Detail) -> String {
    let mut text = capped(entry.files.iter().map(|path| row(GREEN, "file", path)).collect(), SHORT, detail);
    for kept in &entry.refs {
        let place = in_repository(&kept.repository);
        let name = short_ref(&kept.name);
        text += &row(CYAN, "commits", safe(&format!("{name}{place}: kept as {}", kept.kept_as)));
    }
    text
}

pub(crate) fn rescued(entries: &[Rescued], detail: Detail) -> String {
    if entries.is_empty() {
        return "Nothing is rescued.\n".into();
    }
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let mut text = String::new();
    for entry in entries {
        let kept = match entry.expires_at {
            Some(at) => format!("for {}", count(at.saturating_sub(now).div_ceil(86400) as usize, "more day")),
            None => "until 30 days after its run is dropped".into(),
        };
        let _ =
            writeln!(text, "{BOLD}{}{BOLD:#}  {}, {}, kept {kept}", entry.id, safe(&entry.workspace), ago(entry.at));
        text += &rescued_rows(entry, detail);
    }
    text
}

pub(crate) fn rescued_to(entry: &Rescued, folder: &Path, detail: Detail) -> String {
    let mut text = rescued_rows(entry, detail);
    if detail != Detail::Quiet {
        let _ = writeln!(text, "Wrote {} to {}.", count(entry.files.len(), "file"), safe(&folder.to_string_lossy()));
        if !entry.refs.is_empty() {
            text += "The commits are in their repository: `git branch NAME REF` gives them a branch.\n";
        }
    }
    text
}

pub(crate) fn stat(files: &[FileStat]) -> String {
    let lines = |file: &FileStat| file.added.zip(file.removed);
    let width = files.iter().map(|file| file.path.to_string().chars().count()).max().unwrap_or(0);
    let most = files.iter().filter_map(lines).map(|(added, removed)| added + removed).max().unwrap_or(0).max(BAR);
    let mut text = String::new();
    for file in files {
        let size = lines(file).map_or("  Bin".into(), |(added, removed)| {
            let bar = |sign: &str, lines: usize| sign.repeat((lines * BAR).div_ceil(most));
            format!("{:5} {GREEN}{}{GREEN:#}{RED}{}{RED:#}", added + removed, bar("+", added), bar("-", removed))
        });
        let _ = writeln!(text, " {:width$} |{size}", file.path);
    }
    let insertions = files.iter().filter_map(lines).map(|(added, _)| added).sum();
    let deletions = files.iter().filter_map(lines).map(|(_, removed)| removed).sum();
    format!(
        "{text} {} changed, {}(+), {}(-)\n",
        count(files.len(), "file"),
        count(insertions, "insertion"),
        count(deletions, "deletion")
    )
}

/// A patch for a terminal: coloured, and with the sandbox's control characters made harmless.
pub(crate) fn patch(patch: &[u8]) -> String {
    let paint = |line: &str| {
        let style = match line.as_bytes() {
            [b'd', b'i', b'f', b'f', ..] | [b'+', b'+', b'+', ..] | [b'-', b'-', b'-', ..] => BOLD,
            [b'+', ..] => GREEN,
            [b'-', ..] => RED,
            [b'@', ..] => CYAN,
            _ => Style::new(),
        };
        format!("{style}{}{style:#}\n", safe(line))
    };
    String::from_utf8_lossy(patch).lines().map(paint).collect()
}
