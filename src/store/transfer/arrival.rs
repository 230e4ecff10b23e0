//! An export that is unpacked and checked in a temp folder, and may then become a run of the state folder.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::container::{Reader, damaged, unsafe_content};
use super::vetting::Vetting;
use super::{CarriedRepo, CarriedRepos, RECORD, REPOSITORIES, Referenced, commit_packs, commits_folder};
use crate::control::Control;
use crate::disk::SyncRound;
use crate::error::{Error, IoContext, Reason, Result};
use crate::limits::Limits;
use crate::store::codec::{self, Framed, newer};
use crate::store::{Owner, RunDir, RunRecord, Scratch, Store, children, format};

pub(crate) struct Arrival {
    /// The run's folder, inside `scratch`.
    pub(crate) dir: RunDir,
    pub(crate) record: RunRecord,
    pub(crate) repos: Vec<CarriedRepo>,
    pub(crate) scratch: Scratch,
}

impl Arrival {
    pub(crate) fn unpack(store: &Store, file: &Path, limits: &Limits, control: &Control) -> Result<Self> {
        let reader = Reader::open(file, control)?;
        let scratch = store.scratch()?;
        let folder = scratch.path().join("members");
        let members = reader.unpack(&store.disk, &folder, limits)?;
        // The temp folder is about to go, so an error must name the file instead.
        let checked = Self::open(store, scratch, &folder).and_then(|arrival| {
            arrival.check(file, limits, &members)?;
            Ok(arrival)
        });
        checked.map_err(|error| match error.reason() {
            Reason::DamagedRecord => damaged(file),
            Reason::NewerRecord => newer(file),
            _ => error,
        })
    }

    /// Makes a state folder of `scratch`, with the members in `folder` as its one run.
    fn open(store: &Store, scratch: Scratch, folder: &Path) -> Result<Self> {
        let record = format::run::decode(&codec::read(&folder.join(RECORD))?, folder)?;
        let CarriedRepos { repos } = CarriedRepos::load(&folder.join(REPOSITORIES))?;
        let inner = Store { home: scratch.path().into(), disk: store.disk.clone() };
        inner.folder("runs")?;
        let dir = inner.run(&record.id);
        store.disk.rename(folder, dir.path()).doing("write", dir.path())?;
        Ok(Self { dir, record, repos, scratch })
    }

    fn check(&self, file: &Path, limits: &Limits, members: &[String]) -> Result<()> {
        let vetting = Vetting { file, limits };
        vetting.check_run(&self.dir, &self.record)?;
        self.repos.iter().try_for_each(|repo| vetting.check_carried(&self.record, repo))?;
        self.dir.base_packs()?;
        let mut expected = Referenced::of(&self.dir, &self.record)?.files;
        expected.extend(commit_packs(self.dir.path(), self.repos.len()));
        expected.extend([RECORD.into(), REPOSITORIES.into()]);
        let is_base_pack = |name: &str| name.starts_with("base-") && !name.contains('/');
        match members.iter().find(|name| !expected.contains(*name) && !is_base_pack(name)) {
            Some(stray) => Err(unsafe_content(file, &format!("the member `{stray}`"))),
            None => Ok(()),
        }
    }

    /// The folder with the packs of the repository at this place in the list.
    pub(crate) fn commits_path(&self, number: usize) -> PathBuf {
        self.dir.path().join(commits_folder(number))
    }

    /// The names of its saved results.
    pub(crate) fn result_names(&self) -> BTreeSet<&str> {
        self.record.all_results().map(|result| result.name.as_str()).collect()
    }

    /// Fails if the state folder has a run with this id, readable or not.
    pub(crate) fn check_id_is_free(&self, store: &Store) -> Result<()> {
        if store.run(&self.record.id).exists() { Err(self.exists_already(store)) } else { Ok(()) }
    }

    /// Takes the id, so that no staging or other import can.
    pub(crate) fn claim_id(&self, store: &Store) -> Result<Owner> {
        let target = store.run(&self.record.id);
        target.reserve()?;
        let owner = target.try_own()?.ok_or_else(|| self.exists_already(store))?;
        self.check_id_is_free(store)?;
        Ok(owner)
    }

    fn exists_already(&self, store: &Store) -> Error {
        let id = &self.record.id;
        let cause = format!("run {id} exists already in {}, and nothing was changed", store.home().display());
        Error::new(
            Reason::WrongState,
            format!("{cause}; see `copyback status {id}`, or import into another state folder"),
        )
    }

    /// Moves the files into the state folder. The run exists from the moment that `record` is written, which is last.
    pub(crate) fn move_in(&self, store: &Store, record: &RunRecord, _: &Owner) -> Result<()> {
        let disk = &store.disk;
        let target = store.run(&record.id);
        self.forget_host_stamps()?;
        let commits = (0..self.repos.len()).map(|number| self.commits_path(number));
        let spent = commits.chain([RECORD, REPOSITORIES].map(|name| self.dir.path().join(name)));
        // A process that died may have left files under this id, though no record.
        let stale = children(target.path()).into_iter().filter(|path| !path.ends_with("owner"));
        for path in spent.chain(stale) {
            disk.remove_tree(&path).doing("remove", &path)?;
        }
        disk.replace(&self.dir.unnamed_mark(), b"").doing("write", self.dir.path())?;
        SyncRound::new(disk).paths(tree_below(self.dir.path())).run().doing("sync", self.dir.path())?;
        for path in children(self.dir.path()) {
            let name = path.file_name().unwrap_or_default();
            disk.rename(&path, &target.path().join(name)).doing("write", target.path())?;
        }
        disk.sync_path(target.path()).doing("sync", target.path())?;
        target.write(record)
    }

    /// A stamp vouches for a file of the old machine. One that matched here by chance would hide an edit.
    fn forget_host_stamps(&self) -> Result<()> {
        for number in self.record.all_baselines() {
            let mut baseline = self.dir.baseline(number)?;
            baseline.tree = baseline.tree.without_host_stamps();
            self.dir.write_baseline(number, baseline)?;
        }
        self.dir.tidy(&self.record);
        Ok(())
    }
}

fn tree_below(folder: &Path) -> Vec<PathBuf> {
    let mut all = children(folder);
    let below: Vec<_> = all.iter().flat_map(|path| tree_below(path)).collect();
    all.extend(below);
    all
}
