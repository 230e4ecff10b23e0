//! A sandbox that is a folder of the host. It is read by descriptor, and no link in it is ever followed.

mod delivery;
mod health;
mod holdings;
mod replace;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind, Write};
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use super::{Removal, Replacement, Sandbox, Shell, Sink, StatsWanted};
use crate::control::random_name;
use crate::disk::{Dir, Disk, Root, is_absent};
use crate::error::{Error, IoContext, Reason, Result, Step};
use crate::git::{Export, LocalSandbox};
use crate::intake::{Ask, Fetched, Findings, IdentityEvidence, ListingBudget, Source, Survey, Want};
use crate::report::Phase;
use crate::scan::{is_rule_file, read_rule_file};
use crate::store::{Age, Baseline, PackWriter, Scratch};
use crate::tree::{Digest, Entry, FileType, Mode, Record, RelPath, SANDBOX_MARKER, SkipReason, Stat, Time};
pub(crate) use health::check as check_local_health;

pub(super) struct Local<'a> {
    shell: &'a Shell,
    scratch: &'a Scratch,
    budget: Mutex<ListingBudget>,
}

impl<'a> Local<'a> {
    pub(super) fn new(shell: &'a Shell, scratch: &'a Scratch) -> Self {
        Self { shell, scratch, budget: Mutex::new(ListingBudget::new(&shell.channel.limits)) }
    }

    /// Runs `work` under the idle timeout, on threads of its own: those that get stuck must not be the global pool's.
    fn in_parallel<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let pool = rayon::ThreadPoolBuilder::new().build();
        let pool = pool.map_err(|error| Error::io("start a thread", io::Error::other(error)))?;
        self.shell.channel.waiting(|| pool.install(work)).map_err(transfer)
    }

    fn root(&self) -> Result<Root> {
        let path = &self.shell.place.path;
        Disk::default().root(path).map_err(|error| {
            let (reason, advice) = if is_absent(&error) {
                (Reason::SandboxVanished, "is gone; if it has moved, name it with --sandbox".into())
            } else {
                (Reason::SandboxFailed, format!("cannot be opened: {error}"))
            };
            Error::new(reason, format!("the sandbox's folder {} {advice}", path.display())).at(Step::WorkspaceTransfer)
        })
    }

    /// Checks the marker and raises its epoch. The survey that this gives has no findings yet.
    fn begin(&self, root: &Root) -> Result<Survey> {
        let marker = &self.shell.place.marker;
        let folder = RelPath::ROOT.join(SANDBOX_MARKER);
        let age = marker.age_of(&read_rule_file(root, &folder.join("id"))).map_err(transfer)?;
        let evidence = age.map_or_else(|| self.shell.identity_evidence(), |age| Ok(IdentityEvidence::from(age)))?;
        let mut health = health::check(root);
        let raise = || write_marker(&root.dir(&folder).ok()?, &marker.line(marker.epoch + 1)).ok();
        let (start, epoch) = match age.filter(|age| *age == Age::Current).and_then(|_| raise()) {
            Some(now) => (now, marker.epoch + 1),
            // Without a write to read the file system's clock from, only what is older than any tick is trusted.
            None => (Time { secs: crate::store::now().as_secs() as i64 - 2, nanos: 0 }, marker.epoch),
        };
        if age.is_some() {
            health.volume.modes = root.dir(&folder).and_then(|folder| health::probe_modes(&folder)).unwrap_or_default();
        }
        Ok(Survey { findings: Findings::default(), start, evidence, health, listing: None, epoch })
    }

    /// Lists `folders`, keeping the entries that differ from those that `staged` gives.
    fn list<'b>(
        &self,
        root: &Root,
        folders: &[RelPath],
        staged: impl Fn(&RelPath) -> Vec<(&'b [u8], Record)> + Sync,
        findings: &mut Findings,
    ) -> Result<()> {
        let findings = Mutex::new(findings);
        folders.par_iter().try_for_each(|folder| {
            let lock = || findings.lock().unwrap_or_else(PoisonError::into_inner);
            let staged = staged(folder);
            let is_staged = |name: &[u8]| staged.binary_search_by(|(staged, _)| (*staged).cmp(name)).is_ok();
            let count = |path: &RelPath| self.budget.lock().unwrap_or_else(PoisonError::into_inner).count(path);
            let admit = |name: &[u8]| {
                self.shell.channel.control.beat();
                if is_staged(name) { Ok(()) } else { Ok(count(&folder.join(name))?) }
            };
            let listing = match root.list_admitted(folder, admit) {
                // Its parent's listing tells what became of it.
                Err(error) if is_absent(&error) && !folder.is_root() => return Ok(()),
                Err(error) if error.kind() == ErrorKind::PermissionDenied || is_absent(&error) => {
                    lock().withheld.insert(folder.clone(), SkipReason::Unreadable);
                    return Ok(());
                }
                listing => listing.doing("list", root.path().join(folder.as_path()))?,
            };
            let differences = differences(folder, &staged, &listing);
            lock().entries.extend(differences);
            lock().opened.insert(folder.clone());
            self.shell.channel.control.check()
        })
    }

    /// Lists `folders` as [`Self::list`] does, and adds the rule files and the repositories.
    fn find<'b>(
        &self,
        root: &Root,
        folders: &[RelPath],
        staged: impl Fn(&RelPath) -> Vec<(&'b [u8], Record)> + Send + Sync,
        ask: &Ask,
    ) -> Result<Findings> {
        let mut findings = Findings::default();
        let (repos, listed) =
            rayon::join(|| self.export_repos(root, ask), || self.list(root, folders, staged, &mut findings));
        listed.and_then(|()| self.read_rules(root, ask, &mut findings)).map_err(transfer)?;
        findings.repos.extend(repos.map_err(transfer)?);
        Ok(findings)
    }

    fn read_rules(&self, root: &Root, ask: &Ask, findings: &mut Findings) -> Result<()> {
        let listed = findings.entries.iter().filter(|(path, stat)| stat.is_some() && is_rule_file(path.name()));
        let mut budget = self.budget.lock().unwrap_or_else(PoisonError::into_inner);
        for path in listed.map(|(path, _)| path).chain(&ask.rule_files) {
            self.shell.channel.control.check()?;
            let text = read_rule_file(root, path);
            budget.count_rules(&text)?;
            findings.rule_files.insert(path.clone(), text);
        }
        Ok(())
    }

    fn export_repos(&self, root: &Root, ask: &Ask) -> Result<Vec<(RelPath, Export)>> {
        let real_path = &root.path().canonicalize().doing("find", root.path())?;
        let control = &self.shell.channel.control;
        let sandbox = LocalSandbox { root, real_path, scratch: self.scratch.path(), control };
        let mut repos = Vec::new();
        for (path, wanted) in &ask.repos {
            let bundle = self.scratch.path().join(format!("bundle-{}", random_name(8)));
            control.check()?;
            let export = crate::git::export(&sandbox, path, wanted, &bundle);
            repos.push((path.clone(), export.map_err(|error| error.at(Step::GitExport))?));
            self.shell.channel.add_received(bundle.metadata().map_or(0, |meta| meta.len()));
        }
        Ok(repos)
    }

    fn copy(&self, root: &Root, want: &Want, pack: &mut PackWriter, meter: &crate::control::Meter) -> Result<Fetched> {
        let holds =
            |now: Option<Stat>| now.is_some_and(|now| want.stat.is_none_or(|before| before.stamp() == now.stamp()));
        let failed = |error: io::Error| match error.kind() {
            ErrorKind::PermissionDenied => Ok(Err(SkipReason::Unreadable)),
            _ if !holds(root.stat(&want.path).ok().flatten()) || want.stat.is_none() => {
                Ok(Err(SkipReason::StillChanging))
            }
            _ => Err(error).doing("read", root.path().join(want.path.as_path())),
        };
        let entry = if want.stat.is_some_and(|stat| stat.file_type() == FileType::Link) {
            match root.read_link(&want.path) {
                Ok(target) => Some(Entry::Link(pack.add_bytes(&target)?)),
                Err(error) => return failed(error),
            }
        } else {
            match root.open(&want.path) {
                Ok((file, stat)) if holds(Some(stat)) => {
                    self.shell.channel.add_received(stat.size);
                    let digest = pack.add(stat.size, &mut meter.reading(file))?;
                    digest.map(|digest| Entry::File(digest, Mode::from_bits(stat.mode)))
                }
                Ok(_) => None,
                Err(error) => return failed(error),
            }
        };
        Ok(entry.filter(|_| holds(root.stat(&want.path).ok().flatten())).ok_or(SkipReason::StillChanging))
    }
}

/// The entries in which a folder's `listing` differs from what was `staged` there. Both are sorted by name.
fn differences(
    folder: &RelPath,
    staged: &[(&[u8], Record)],
    listing: &[(Vec<u8>, Stat)],
) -> Vec<(RelPath, Option<Stat>)> {
    let mut staged = staged.iter().copied().peekable();
    let mut differences = Vec::new();
    for (name, stat) in listing {
        while let Some((gone, _)) = staged.next_if(|(staged, _)| *staged < &name[..]) {
            differences.push((folder.join(gone), None));
        }
        let same_name = staged.next_if(|(staged, _)| *staged == &name[..]);
        if same_name.is_none_or(|(_, record)| record.sandbox != stat.stamp()) {
            differences.push((folder.join(name), Some(*stat)));
        }
    }
    differences.extend(staged.map(|(gone, _)| (folder.join(gone), None)));
    differences
}

/// Replaces the marker's line, and gives the file system's own time.
fn write_marker(folder: &Dir, line: &str) -> io::Result<Time> {
    let temp = format!("id.{}", random_name(8));
    let mut file = folder.create(temp.as_bytes(), 0o644)?;
    let now = file.stat()?.ctime;
    file.write_all(line.as_bytes())?;
    folder.rename(temp.as_bytes(), folder, b"id").map(|()| now)
}

fn transfer(error: Error) -> Error {
    error.at(Step::WorkspaceTransfer)
}

impl Source for Local<'_> {
    fn survey(&mut self, baseline: &Baseline, ask: &Ask) -> Result<Survey> {
        self.budget.get_mut().unwrap_or_else(PoisonError::into_inner).allow_for(baseline);
        self.in_parallel(|| {
            let root = self.root()?;
            let mut survey = self.begin(&root)?;
            let staged = |folder: &RelPath| baseline.tree.children(folder);
            survey.findings = self.find(&root, &baseline.tree.folders(), staged, ask)?;
            survey.findings.opened.clear();
            Ok(survey)
        })
    }

    fn explore(&mut self, ask: &Ask) -> Result<Findings> {
        self.in_parallel(|| self.find(&self.root()?, &ask.folders, |_| Vec::new(), ask))
    }

    fn fetch(&mut self, wanted: &[Want], pack: &mut PackWriter) -> Result<Vec<Fetched>> {
        let channel = &self.shell.channel;
        let root = channel.waiting(|| self.root()).map_err(transfer)?;
        let meter =
            channel.control.meter(Phase::Receiving, wanted.iter().filter_map(|want| Some(want.stat?.size)).sum());
        wanted.iter().map(|want| channel.waiting(|| self.copy(&root, want, pack, &meter)).map_err(transfer)).collect()
    }
}

impl Sandbox for Local<'_> {
    fn holdings(&self, look: &super::Look) -> Result<super::Holdings> {
        self.in_parallel(|| holdings::look(&self.root()?, self.shell, look))
    }

    fn clones_with_work(&self, paths: &[RelPath], have: &BTreeSet<Digest>) -> Result<Vec<RelPath>> {
        let channel = &self.shell.channel;
        channel.waiting(|| {
            let root = &self.root()?;
            let real_path = &root.path().canonicalize().doing("find", root.path())?;
            let sandbox = LocalSandbox { root, real_path, scratch: self.scratch.path(), control: &channel.control };
            crate::git::clones_with_work(&sandbox, paths, have)
        })
    }

    fn sink(&self, removal: Removal) -> Result<Box<dyn Sink + '_>> {
        let root = self.shell.channel.waiting(|| self.root())?;
        Ok(Box::new(delivery::Delivery::new(root, self.shell, &removal)?))
    }

    fn replacer(&self, replacement: Replacement) -> Result<Box<dyn Sink + '_>> {
        let root = self.shell.channel.waiting(|| self.root())?;
        Ok(Box::new(replace::Replacer::new(root, self.shell, replacement)?))
    }

    fn verify_upload(&mut self, baseline: &Baseline, wanted: StatsWanted) -> Result<Survey> {
        self.budget.get_mut().unwrap_or_else(PoisonError::into_inner).allow_for(baseline);
        self.in_parallel(|| {
            let root = self.root()?;
            let mut survey = self.begin(&root)?;
            let marker = RelPath::ROOT.join(SANDBOX_MARKER);
            root.dir(&marker).and_then(|folder| health::renew_canaries(&folder)).doing("write", root.path())?;
            match wanted {
                StatsWanted::All => self.list(&root, &baseline.tree.folders(), |_| Vec::new(), &mut survey.findings)?,
                StatsWanted::Of(paths) => {
                    let stats = paths.par_iter().map(|path| {
                        self.shell.channel.control.check()?;
                        Ok((path.clone(), root.stat(path).doing("read", root.path())?))
                    });
                    survey.findings.entries = stats.collect::<Result<BTreeMap<_, _>>>()?;
                }
            }
            Ok(survey)
        })
    }
}
