//! A sandbox behind a transport. An export is at most three calls: survey, explore and fetch.

mod delivery;
mod fetch;
pub(super) mod folders;
mod holdings;
mod orders;
mod packer;
mod parts;
mod replace;
mod repo_notes;
mod request;
mod shell_view;
mod staged;
mod upload;

use std::collections::BTreeSet;

use super::script;
use super::shell::{Coding, short};
use super::{Purpose, Removal, Replacement, Sandbox, Shell, Sink, StatsWanted};
use crate::control::random_name;
use crate::error::{Error, Reason, Result, Step};
use crate::intake::{Ask, CANARY, Fetched, Findings, ListingBudget, Source, Survey, Want};
use crate::store::{Baseline, Listing, PackWriter, Scratch, Volume};
use crate::tree::{Digest, RelPath};
use folders::FolderList;
use parts::{Comparison, Parts, is_staged};
use request::Request;

/// How many levels one call descends by itself.
const LEVELS: u32 = 64;

pub(super) struct Remote<'a> {
    shell: &'a Shell,
    scratch: &'a Scratch,
    budget: ListingBudget,
    /// Whether the survey found that the sandbox runs on the host's own kernel.
    is_on_this_machine: bool,
}

impl<'a> Remote<'a> {
    pub(super) fn new(shell: &'a Shell, scratch: &'a Scratch) -> Self {
        Self { shell, scratch, budget: ListingBudget::new(&shell.channel.limits), is_on_this_machine: false }
    }

    fn list(
        &mut self,
        baseline: &Baseline,
        ask: &Ask,
        purpose: Purpose,
        comparison: Comparison,
    ) -> Result<Listed<Survey>> {
        self.budget = ListingBudget::new(&self.shell.channel.limits);
        self.budget.allow_for(baseline);
        let kept = baseline.details.listing.as_ref().filter(|_| comparison == Comparison::Delta);
        let script = self.shell.script(script::SURVEY).set("kept", kept.map_or("", |listing| &listing.name));
        let canary = if purpose == Purpose::Stage { format!("{CANARY}{}", random_name(8)) } else { String::new() };
        let volume = &baseline.details.volume;
        let script = script.set("canary", canary).set("known_boot", &volume.boot).set("known_mount", &volume.mount);
        let absent = kept.iter().flat_map(|listing| &listing.differences).filter(|(_, stat)| stat.is_none());
        let absent: Vec<_> = absent.map(|(path, _)| path.clone()).collect();
        let folders = FolderList::of(&baseline.tree);
        let script = folders.add_to_script(script);
        let mut parts = Parts::new(self.shell, self.scratch, &mut self.budget, ask).against(baseline, comparison);
        let mut call = |sends_folders| {
            let request = Request::default().paths("absent", &absent).ask(ask);
            let request = folders.add_to_request(request, sends_folders).finish()?;
            self.shell.run(script.clone(), (purpose, Coding::Gzip), &request[..], |reply| parts.read_with_rules(reply))
        };
        match call(folders.must_travel(baseline.details.listing.as_ref())) {
            Err(error) if folders::is_not_kept(&error) => call(true)?,
            listed => listed?,
        }
        if kept.is_some() && (parts.is_doubtful_delta() || !parts.disputed().is_empty()) {
            tracing::debug!("the kept listing disagrees with the sandbox, which is listed in full");
            return self.list(baseline, ask, purpose, Comparison::Differences);
        }
        let (start, evidence) = parts.start_and_identity()?;
        let name = parts.kept();
        let epoch = self.shell.place.marker.epoch + u64::from(parts.has("marked"));
        let health = parts.health();
        let disputed = parts.disputed();
        let findings = parts.into_findings()?;
        let differences = || {
            let differing = findings.entries.iter().filter(|(path, stat)| !is_staged(baseline, path, **stat));
            differing.map(|(path, stat)| (path.clone(), *stat)).collect()
        };
        let listing = name.map(|name| Listing { name, folders: folders.name(), differences: differences() });
        Ok(Listed { value: Survey { findings, start, evidence, health, listing, epoch }, disputed })
    }

    fn list_new_folders(&mut self, ask: &Ask) -> Result<Listed<Findings>> {
        let script = self.shell.script(script::EXPLORE).set("levels", LEVELS.to_string());
        let request = Request::default().paths("folders", &ask.folders).ask(ask).finish()?;
        let mut parts = Parts::new(self.shell, self.scratch, &mut self.budget, ask);
        self.shell.run(script, (Purpose::Export, Coding::Gzip), &request[..], |reply| parts.read_with_rules(reply))?;
        Ok(Listed { disputed: parts.disputed(), value: parts.into_findings()? })
    }
}

/// A listing, and the paths on which the sandbox's shell disagrees with it.
struct Listed<T> {
    value: T,
    disputed: BTreeSet<RelPath>,
}

/// Settles the disputes of a listing with a second one. A file that came or went meanwhile is not disputed twice.
fn settle<T>(first: Listed<T>, again: impl FnOnce() -> Result<Listed<T>>) -> Result<T> {
    if first.disputed.is_empty() {
        return Ok(first.value);
    }
    let second = again()?;
    let Some(path) = second.disputed.intersection(&first.disputed).next() else { return Ok(second.value) };
    let cause = format!("the sandbox's utilities leave {path} out of their listing, or garble its name");
    Err(Error::new(Reason::SandboxFailed, format!("{cause}; mend its `find`, `stat`, `sort`, `sed`, `xargs` or `cat`")))
}

fn transfer<T>(result: Result<T>) -> Result<T> {
    result.map_err(|error| match error.reason() {
        Reason::LimitPassed | Reason::DiskFull | Reason::Io | Reason::PermissionDenied => {
            error.at(Step::WorkspaceExtract)
        }
        _ => error.at(Step::WorkspaceTransfer),
    })
}

impl Source for Remote<'_> {
    fn survey(&mut self, baseline: &Baseline, ask: &Ask) -> Result<Survey> {
        let first = transfer(self.list(baseline, ask, Purpose::Export, Comparison::Delta))?;
        let survey = transfer(settle(first, || self.list(baseline, ask, Purpose::Export, Comparison::Differences)))?;
        self.is_on_this_machine = Volume::own_boot().is_some_and(|boot| boot == survey.health.volume.boot);
        Ok(survey)
    }

    fn explore(&mut self, ask: &Ask) -> Result<Findings> {
        let first = transfer(self.list_new_folders(ask))?;
        transfer(settle(first, || self.list_new_folders(ask)))
    }

    fn fetch(&mut self, wanted: &[Want], pack: &mut PackWriter) -> Result<Vec<Fetched>> {
        transfer(self.take(wanted, pack))
    }

    fn takes_guesses(&self) -> bool {
        true
    }
}

impl Sandbox for Remote<'_> {
    fn holdings(&self, look: &super::Look) -> Result<super::Holdings> {
        holdings::look(self.shell, look)
    }

    fn clones_with_work(&self, paths: &[RelPath], have: &BTreeSet<Digest>) -> Result<Vec<RelPath>> {
        let request = Request::default().paths("paths", paths).ids("have", have).finish()?;
        let script = self.shell.script(script::CLONES);
        let reply = self.shell.run(script, (Purpose::Control, Coding::Plain), &request[..], |reply| short(reply))?;
        let lines = reply.split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
        lines.map(|line| RelPath::normalize(line).map_err(|_| super::reply::corrupt())).collect()
    }

    fn sink(&self, removal: Removal) -> Result<Box<dyn Sink + '_>> {
        Ok(Box::new(delivery::Delivery::new(self.shell, self.scratch, removal)?))
    }

    fn replacer(&self, replacement: Replacement) -> Result<Box<dyn Sink + '_>> {
        Ok(Box::new(replace::Replacer::new(self.shell, self.scratch, replacement)?))
    }

    fn verify_upload(&mut self, baseline: &Baseline, wanted: StatsWanted) -> Result<Survey> {
        let comparison = if matches!(wanted, StatsWanted::All) { Comparison::Everything } else { Comparison::Delta };
        self.list(baseline, &Ask::default(), Purpose::Stage, comparison).map(|listed| listed.value)
    }
}
