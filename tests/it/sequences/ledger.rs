//! Every line that was written, and what is still promised about it.

use std::collections::BTreeSet;

use super::search::Text;
use super::steps::Run;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writer {
    Host,
    Agent(Run),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Promise {
    /// Its command has not written it, and may never.
    NotYet,
    /// It stays findable, and ends in the workspace.
    ComesHome,
    /// An agent left it in a stash or a worktree. It stays findable.
    SetAside,
    /// It lost a conflict of this run by the user's choice. It stays findable.
    Overruled(Run),
    /// Its writer or `--force` removed it.
    Released,
}

struct Line {
    text: String,
    writer: Writer,
    promise: Promise,
}

#[derive(Default)]
pub struct Ledger {
    lines: Vec<Line>,
    /// The runs that settled a conflict for one side. Only `--force` may be able to drop them.
    overruling: BTreeSet<Run>,
}

impl Ledger {
    /// Makes a line that is no part of any other.
    pub fn new_line(&mut self, writer: Writer) -> String {
        let name = match writer {
            Writer::Host => "host".into(),
            Writer::Agent(run) => run.to_string(),
        };
        let text = format!("{name}-{}.", self.lines.len());
        self.lines.push(Line { text: text.clone(), writer, promise: Promise::NotYet });
        text
    }

    /// Takes in the writers' own log: `+ LINE` for a line written, `~ LINE` for one set aside, `- LINE` for one removed.
    pub fn read(&mut self, log: &[String]) {
        for entry in log {
            let (sign, text) = entry.split_once(' ').unwrap();
            let line = self.lines.iter_mut().find(|line| line.text == text).unwrap();
            if sign == "-" {
                line.promise = Promise::Released;
            } else if line.promise == Promise::NotYet {
                line.promise = if sign == "~" { Promise::SetAside } else { Promise::ComesHome };
            }
        }
    }

    pub fn latest(&self, writer: Writer) -> Option<&str> {
        let line = self.lines.iter().rfind(|line| line.writer == writer && line.promise == Promise::ComesHome)?;
        Some(&line.text)
    }

    pub fn removed_by_host(&mut self, before: &Text, after: &Text) {
        for line in self.lines.iter_mut().filter(|line| before.has(&line.text) && !after.has(&line.text)) {
            line.promise = Promise::Released;
        }
    }

    /// `--force` gives up what the run overruled, and its own lines unless they are at home. Others' lines stay promised.
    pub fn give_up(&mut self, run: Run, at_home: &Text) {
        for line in &mut self.lines {
            let is_unrestored = line.writer == Writer::Agent(run) && !at_home.has(&line.text);
            if is_unrestored || line.promise == Promise::Overruled(run) {
                line.promise = Promise::Released;
            }
        }
    }

    /// Notes the losers of a conflict: lines that left the workspace, and the run's own that did not arrive.
    pub fn overrule(&mut self, run: Run, before: &Text, after: &Text) {
        self.overruling.insert(run);
        for line in self.lines.iter_mut().filter(|line| line.promise == Promise::ComesHome) {
            let took_part = line.writer == Writer::Agent(run) || before.has(&line.text);
            if took_part && !after.has(&line.text) {
                line.promise = Promise::Overruled(run);
            }
        }
    }

    pub fn has_overruled(&self, run: Run) -> bool {
        self.overruling.contains(&run)
    }

    pub fn findable(&self) -> Vec<&str> {
        self.with(|promise| matches!(promise, Promise::ComesHome | Promise::SetAside | Promise::Overruled(_)))
    }

    pub fn coming_home(&self) -> Vec<&str> {
        self.with(|promise| promise == Promise::ComesHome)
    }

    fn with(&self, is_wanted: impl Fn(Promise) -> bool) -> Vec<&str> {
        self.lines.iter().filter(|line| is_wanted(line.promise)).map(|line| line.text.as_str()).collect()
    }
}
