//! Three trees in memory, and what the planner makes of them.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::error::Result;
use crate::merge::{Choices, Driver, Plan, Policy, Sides, plan};
use crate::tree::{Change, Digest, Entry, Mode, RelPath, beneath};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Item {
    Folder,
    File(String, Mode),
    Link(String),
}

/// Folders that hold something are left out.
pub(super) type Files = BTreeMap<String, Item>;
type Entries = BTreeMap<RelPath, Entry>;

#[derive(Default)]
pub(super) struct Memory {
    base: Entries,
    host: Entries,
    contents: RefCell<HashMap<Digest, Vec<u8>>>,
    /// Every path that the planner read on the host, and `*` for a scan.
    pub(super) read: RefCell<BTreeSet<String>>,
}

fn diff(old: &Entries, new: &Entries) -> Vec<Change> {
    let paths: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let change =
        |path: &RelPath| Change { path: path.clone(), old: old.get(path).copied(), new: new.get(path).copied() };
    paths.into_iter().map(change).filter(|change| change.old != change.new).collect()
}

fn children(entries: &Entries, folder: &RelPath) -> Vec<(RelPath, Entry)> {
    let direct = beneath(entries, folder).filter(|(path, _)| path.parent() == *folder);
    direct.map(|(path, entry)| (path.clone(), *entry)).collect()
}

impl Memory {
    /// Gives the host after the plan, and the plan.
    pub(super) fn merge(&mut self, [base, host, sandbox]: [&Files; 3], policy: Policy) -> (Files, Plan) {
        (self.base, self.host) = (self.entries(base), self.entries(host));
        let choices = Choices { policy, beside: ".beside".into(), ..Choices::default() };
        let plan = plan(&diff(&self.base, &self.entries(sandbox)), self, &choices).unwrap();
        let mut after = self.host.clone();
        for Change { path, old, new } in &plan.changes {
            assert_eq!(after.remove(path), *old, "the precondition of {path}");
            after.extend(new.map(|entry| (path.clone(), entry)));
        }
        let text = |digest| String::from_utf8(self.contents.borrow()[digest].clone()).unwrap();
        let items = after.iter().filter_map(|(path, entry)| {
            assert!(path.ancestors().all(|folder| after.get(&folder) == Some(&Entry::Dir)), "{path} is in no folder");
            let item = match entry {
                Entry::File(digest, mode) => Item::File(text(digest), *mode),
                Entry::Link(digest) => Item::Link(text(digest)),
                _ => beneath(&after, path).next().is_none().then_some(Item::Folder)?,
            };
            Some((path.to_string(), item))
        });
        (items.collect(), plan)
    }

    fn entries(&self, files: &Files) -> Entries {
        let mut entries = Entries::new();
        for (path, item) in files {
            let (path, keep) = (RelPath::ROOT.join(path), |text: &String| self.keep(text.clone().into()).unwrap());
            entries.extend(path.ancestors().map(|folder| (folder, Entry::Dir)));
            let entry = match item {
                Item::Folder => Entry::Dir,
                Item::File(text, mode) => Entry::File(keep(text), *mode),
                Item::Link(target) => Entry::Link(keep(target)),
            };
            entries.insert(path, entry);
        }
        entries
    }
}

impl Sides for Memory {
    fn base(&self, path: &RelPath) -> Result<Option<Entry>> {
        Ok(self.base.get(path).copied())
    }

    fn base_children(&self, folder: &RelPath) -> Result<Vec<(RelPath, Entry)>> {
        Ok(children(&self.base, folder))
    }

    fn host(&self, path: &RelPath) -> Result<Option<Entry>> {
        self.read.borrow_mut().insert(path.to_string());
        Ok(self.host.get(path).copied())
    }

    fn host_has(&self, path: &RelPath) -> Result<bool> {
        Ok(self.host.get(path).is_some_and(|entry| *entry != Entry::Dir))
    }

    fn host_children(&self, folder: &RelPath) -> Result<Vec<RelPath>> {
        Ok(children(&self.host, folder).into_iter().map(|(path, _)| path).collect())
    }

    fn host_changes(&self, folder: &RelPath) -> Result<Vec<Change>> {
        self.read.borrow_mut().insert("*".into());
        Ok(diff(&self.base, &self.host).into_iter().filter(|change| change.path.starts_with(folder)).collect())
    }

    fn size(&self, _: &RelPath, content: Digest) -> Result<Option<u64>> {
        Ok(self.contents.borrow().get(&content).map(|bytes| bytes.len() as u64))
    }

    fn read(&self, _: &RelPath, content: Digest) -> Result<Option<Vec<u8>>> {
        Ok(self.contents.borrow().get(&content).cloned())
    }

    fn keep(&self, bytes: Vec<u8>) -> Result<Digest> {
        let digest = Digest::of(&bytes);
        self.contents.borrow_mut().insert(digest, bytes);
        Ok(digest)
    }

    fn driver(&self, path: &RelPath) -> Result<Driver> {
        Ok(match path.name() {
            b"union" => Driver::Union,
            b"no-merge" => Driver::Binary,
            _ => Driver::Text,
        })
    }
}
