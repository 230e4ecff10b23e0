//! Where output goes. Standard output has what was asked for, or one JSON object; everything else is on standard error.

use std::io::{IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use copyback::{Code, Diff, Imported, Log, LogDetail, Reason, Report, Rescued, Sweep, Trusted, WarningKind};
use serde::Serialize;
use serde_json::json;

use crate::args::Cli;
use crate::failure::Failure;
use crate::human::{self, Detail, ERROR};
use crate::pager;
use crate::progress::ProgressBars;
use crate::status;

pub(crate) const SCHEMA: u32 = 1;

/// What a sweep did to its runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Swept {
    Listed,
    Recovered,
    Dropped,
    WouldDrop,
}

/// A reader that has gone, as `head` does, is no error.
fn print(bytes: &[u8]) {
    let _ = std::io::stdout().write_all(bytes).and_then(|()| std::io::stdout().flush());
}

fn print_json(value: &impl Serialize) {
    // JSON escapes C0 controls, but not these, which some terminals obey.
    let escape = |c: char| if c.is_control() && c >= '\u{7f}' { format!("\\u{:04x}", c as u32) } else { c.into() };
    let mut text = serde_json::to_string_pretty(value).unwrap_or_default() + "\n";
    if !text.is_ascii() || text.contains('\u{7f}') {
        text = text.chars().map(escape).collect();
    }
    print(text.as_bytes());
}

/// Prints help, the version, or what is wrong with the arguments.
pub(crate) fn usage(error: &clap::Error) -> ExitCode {
    let _ = error.print();
    if error.use_stderr() && std::env::args_os().take_while(|word| word != "--").any(|word| word == "--json") {
        let message = error.to_string().lines().next().unwrap_or_default().replacen("error: ", "", 1);
        print_json(&Failure::usage(message).json(None));
    }
    ExitCode::from(error.exit_code() as u8)
}

pub(crate) struct Output {
    pub(crate) is_json: bool,
    detail: Detail,
    pub(crate) progress: ProgressBars,
}

impl Output {
    pub(crate) fn new(cli: &Cli) -> Self {
        let detail = match (cli.quiet, cli.verbose) {
            (true, _) => Detail::Quiet,
            (false, 0) => Detail::Short,
            (false, _) => Detail::Full,
        };
        Self { is_json: cli.json, detail, progress: ProgressBars::new(cli.quiet) }
    }

    /// Text for a person, beside the result. Colour stays only on a terminal that wants it.
    fn tell(&self, text: &str) {
        self.progress.clear();
        let _ = anstream::stderr().write_all(text.as_bytes());
    }

    /// The result, as JSON or as `text`.
    fn answer(&self, value: &impl Serialize, text: impl FnOnce() -> String) {
        self.progress.clear();
        if self.is_json {
            print_json(value);
        } else {
            let _ = anstream::stdout().write_all(text().as_bytes());
        }
    }

    /// The report as JSON, or else `text` on standard error, which leaves standard output to the command.
    fn remark(&self, report: &impl Serialize, text: impl FnOnce() -> String) {
        self.progress.clear();
        if self.is_json { print_json(report) } else { self.tell(&text()) }
    }

    pub(crate) fn json(&self, value: &impl Serialize) {
        print_json(value);
    }

    pub(crate) fn document(&self, bytes: &[u8]) {
        if self.is_json {
            print_json(&json!({ "schema": SCHEMA, "text": String::from_utf8_lossy(bytes) }))
        } else {
            print(bytes)
        }
    }

    /// One word for a script to capture. In JSON it is added to the report under `key`.
    pub(crate) fn value(&self, report: &Report, key: Option<&str>, word: &str) {
        self.answer(&extended(report, key.map(|key| (key, word.into()))), || format!("{word}\n"));
    }

    pub(crate) fn staged(&self, report: &Report) {
        let left_out = human::skipped(report, self.detail) + &human::stayed_home(report, self.detail);
        self.tell(&(left_out + &human::warnings(report)));
    }

    pub(crate) fn refreshed(&self, report: &Report) {
        self.staged(report);
        self.remark(report, || human::refreshed(report, self.detail));
    }

    pub(crate) fn ran(&self, report: &Report) {
        self.remark(report, || human::warnings(report));
    }

    pub(crate) fn trusted(&self, trusted: &Trusted) {
        self.remark(&extended(trusted, [("schema", SCHEMA.into())]), || match &trusted.files[..] {
            _ if self.detail == Detail::Quiet => String::new(),
            [] => "copyback.toml is gone, and is no longer trusted.\n".into(),
            files => format!("Trusted {}. After a change, run this again.\n", human::safe(&files.join(" and "))),
        });
    }

    pub(crate) fn done(&self, report: &Report, sentence: &str) {
        let is_said = self.detail != Detail::Quiet && !sentence.is_empty();
        self.remark(report, || if is_said { format!("{sentence}\n") } else { String::new() });
    }

    pub(crate) fn revised(&self, report: &Report) {
        self.remark(report, || human::revised(report, self.detail));
    }

    pub(crate) fn restored(&self, report: &Report) {
        self.remark(report, || human::summary(report, self.detail));
    }

    /// Like [`Self::restored`], but it does not repeat the warnings that were printed for `staged`.
    pub(crate) fn settled(&self, staged: &Report, report: &Report) {
        self.remark(report, || {
            let mut news = report.clone();
            news.warnings.retain(|warning| !staged.warnings.contains(warning));
            human::summary(&news, self.detail)
        });
    }

    pub(crate) fn status(&self, report: &Report) {
        self.answer(report, || status::one(report, self.detail));
    }

    pub(crate) fn discarded(&self, id: &str, report: Option<&Report>) {
        self.remark(&discarded_json(id, report), || self.discarded_text(id, report));
    }

    /// Tells of each run in the form of a sweep. Gives the exit status of the first that was refused.
    pub(crate) fn discarded_several(&self, dropped: &[(String, Option<Report>)], refused: &[(String, Failure)]) -> u8 {
        let runs: Vec<_> = dropped.iter().map(|(id, report)| discarded_json(id, report.as_ref())).collect();
        let errors: Vec<_> = refused.iter().map(|(id, failure)| failure.json(Some(id))).collect();
        self.remark(&json!({ "schema": SCHEMA, "runs": runs, "errors": errors }), || {
            dropped.iter().map(|(id, report)| self.discarded_text(id, report.as_ref())).collect()
        });
        for (id, failure) in refused {
            self.tell(&format!("{ERROR}error:{ERROR:#} {}\n", human::safe(&format!("{id}: {}", failure.message))));
        }
        refused.first().map_or(0, |(_, failure)| failure.code.exit_status())
    }

    fn discarded_text(&self, id: &str, report: Option<&Report>) -> String {
        let sentence = if self.detail == Detail::Quiet { String::new() } else { format!("Dropped run {id}.\n") };
        report.map(human::warnings).unwrap_or_default() + &sentence
    }

    pub(crate) fn exported(&self, report: &Report, file: &Path) {
        self.tell(&human::warnings(report));
        self.done(report, &format!("Wrote run {} to {}.", report.run, human::safe(&file.to_string_lossy())));
    }

    /// The commands are printed even with `--quiet`.
    pub(crate) fn imported(&self, imported: &Imported) {
        let Imported { report, commands, .. } = imported;
        self.tell(&human::warnings(report));
        self.answer(imported, || {
            let mut text = String::new();
            if self.detail != Detail::Quiet {
                text += &format!(
                    "Imported run {} ({}) for {}.\n",
                    report.run,
                    report.state,
                    human::safe(&report.workspace)
                );
            }
            if !commands.is_empty() {
                text += "It holds these commands and settings, which act on this machine once you use it:\n";
                text.extend(commands.iter().map(|command| format!("  {}\n", human::safe(command))));
            }
            text
        });
    }

    pub(crate) fn diff(&self, diff: &Diff, is_stat: bool) {
        self.progress.clear();
        if self.is_json {
            let patch = (!is_stat).then(|| ("patch", String::from_utf8_lossy(&diff.patch).into()));
            return print_json(&extended(&diff.report, [("files", json!(diff.files))].into_iter().chain(patch)));
        }
        match (is_stat, std::io::stdout().is_terminal()) {
            (true, _) => pager::show(&human::stat(&diff.files)),
            (false, true) => pager::show(&human::patch(&diff.patch)),
            (false, false) => print(&diff.patch),
        }
        self.tell(&human::beside_patch(&diff.report, self.detail));
        self.tell(&human::warnings(&diff.report));
    }

    pub(crate) fn log(&self, log: &Log, detail: LogDetail) {
        self.progress.clear();
        if self.is_json {
            return print_json(&log_json(log, detail));
        }
        pager::show(&crate::log::commits(&log.commits));
        if log.commits.is_empty() {
            self.done(&log.report, &format!("Run {} has no new commits.", log.report.run));
        }
    }

    pub(crate) fn swept(&self, sweep: &Sweep, what: Swept) {
        let errors: Vec<_> =
            sweep.errors.iter().map(|(id, error)| Failure::from(error.clone()).json(Some(id))).collect();
        let mut answer = json!({ "schema": SCHEMA, "runs": sweep.runs, "errors": errors });
        if sweep.spares > 0 {
            answer["spares"] = sweep.spares.into();
        }
        self.answer(&answer, || self.swept_text(&sweep.runs, what));
        if !self.is_json {
            self.tell_of_spares(sweep.spares, what);
            if what == Swept::Dropped {
                self.tell_of_kept_sandboxes(&sweep.runs);
            }
        }
        for (id, error) in &sweep.errors {
            self.tell(&format!("{id}: {}\n", human::safe(&error.to_string())));
        }
    }

    fn swept_text(&self, runs: &[Report], what: Swept) -> String {
        match what {
            Swept::Listed => status::table(runs, "There are no runs to list."),
            Swept::WouldDrop => line_for_each(runs, "Would drop", "No run would be dropped."),
            Swept::Recovered | Swept::Dropped if self.detail == Detail::Quiet => String::new(),
            Swept::Recovered => status::table(runs, "No run could be taken up. `copyback status` shows any that wait."),
            Swept::Dropped => line_for_each(runs, "Dropped", "No run was dropped."),
        }
    }

    fn tell_of_spares(&self, spares: usize, what: Swept) {
        if spares == 0 || self.detail == Detail::Quiet {
            return;
        }
        let verb = if what == Swept::WouldDrop { "Would remove" } else { "Removed" };
        let noun = if spares == 1 { "sandbox" } else { "sandboxes" };
        self.tell(&format!("{verb} {spares} spare {noun}.\n"));
    }

    fn tell_of_kept_sandboxes(&self, dropped: &[Report]) {
        for report in dropped.iter().filter(|report| report.sandbox.is_some()) {
            for warning in report.warnings.iter().filter(|warning| warning.kind == WarningKind::SandboxKept) {
                self.tell(&format!("{}: {}\n", report.run, human::safe(&warning.message)));
            }
        }
    }

    pub(crate) fn rescued(&self, entries: &[Rescued]) {
        self.answer(&json!({ "schema": SCHEMA, "rescued": entries }), || human::rescued(entries, self.detail));
    }

    pub(crate) fn rescued_to(&self, entry: &Rescued, folder: &Path) {
        self.answer(&json!({ "schema": SCHEMA, "rescued": [entry] }), || human::rescued_to(entry, folder, self.detail));
    }

    /// Gives the exit status.
    pub(crate) fn fail(&self, failure: &Failure) -> u8 {
        // A notice is about the run's hold; it speaks for this failure only if that is what it tells of.
        let report = failure.report.as_deref();
        let notice = report.filter(|report| !report.dry_run).and_then(|report| report.notice.as_ref());
        let notice =
            notice.filter(|notice| notice.details.starts_with(&format!("{} ({})", failure.code, failure.reason)));
        let message = match failure.reason {
            // It shows a difference, line by line.
            Reason::UntrustedConfig => Vec::from_iter(failure.message.lines().map(human::safe)).join("\n"),
            _ => human::safe(&failure.message),
        };
        self.tell(&match (report, notice) {
            (Some(report), Some(notice)) => human::held(report, notice, self.detail),
            (Some(report), None) if report.dry_run || failure.code == Code::RestoreConflict => {
                format!("{}{ERROR}error:{ERROR:#} {message}\n", human::plan(report, self.detail))
            }
            _ => format!("{ERROR}error:{ERROR:#} {message}\n"),
        });
        if self.is_json {
            match report {
                Some(report) => print_json(report),
                None => print_json(&failure.json(None)),
            }
        }
        failure.code.exit_status()
    }
}

fn line_for_each(runs: &[Report], verb: &str, if_empty: &str) -> String {
    if runs.is_empty() {
        return format!("{if_empty}\n");
    }
    runs.iter().map(|report| format!("{verb} run {}.\n", report.run)).collect()
}

pub(crate) fn log_json(log: &Log, detail: LogDetail) -> serde_json::Value {
    let commits = log.commits.iter().map(|commit| {
        let patch = (detail == LogDetail::Patches).then(|| String::from_utf8_lossy(&commit.patch));
        extended(commit, patch.map(|patch| ("patch", patch.into())))
    });
    extended(&log.report, [("log", commits.collect())])
}

fn discarded_json(id: &str, report: Option<&Report>) -> serde_json::Value {
    let value = report.map_or_else(|| json!({ "schema": SCHEMA, "run": id, "code": null }), |report| json!(report));
    extended(&value, [("discarded", true.into())])
}

fn extended<'a>(
    object: &impl Serialize,
    more: impl IntoIterator<Item = (&'a str, serde_json::Value)>,
) -> serde_json::Value {
    let mut value = json!(object);
    for (key, item) in more {
        value[key] = item;
    }
    value
}
