//! Git's attributes, from the host's `.gitattributes` files.

use std::cell::RefCell;
use std::collections::HashMap;

use gix_attributes::parse::Kind;
use gix_attributes::{State, StateRef};

use super::patterns::matches;
use super::rules::{Case, read_rule_file};
use crate::disk::Root;
use crate::merge::Driver;
use crate::tree::RelPath;

/// Looks up the attributes of files.
pub(crate) struct Attributes<'a> {
    /// Where the `.gitattributes` files are that were not given.
    root: Option<&'a Root>,
    /// For each repository, the texts that rank below and above its `.gitattributes` files.
    repositories: HashMap<RelPath, [Vec<u8>; 2]>,
    files: RefCell<HashMap<RelPath, Vec<u8>>>,
}

impl<'a> Attributes<'a> {
    pub(crate) fn new(root: &'a Root) -> Self {
        Self { root: Some(root), ..Self::without_files() }
    }

    /// Reads no file of the host's.
    pub(crate) fn without_files() -> Self {
        Self { root: None, repositories: HashMap::new(), files: RefCell::default() }
    }

    /// Adds a repository's global attributes and its `info/attributes`.
    pub(crate) fn add_repository(&mut self, folder: RelPath, texts: [Vec<u8>; 2]) {
        self.repositories.insert(folder, texts);
    }

    /// Takes `text` for the `.gitattributes` of `folder`, in place of the host's.
    pub(crate) fn replace_file(&mut self, folder: RelPath, text: Vec<u8>) {
        self.files.get_mut().insert(folder, text);
    }

    /// How a file merges. A custom driver is never run: its files merge as text.
    pub(crate) fn driver(&self, path: &RelPath) -> Driver {
        match self.state(path, "merge").as_ref() {
            StateRef::Unset => Driver::Binary,
            StateRef::Value(name) if name.as_bstr() == "union" => Driver::Union,
            StateRef::Value(name) if name.as_bstr() == "binary" || name.as_bstr() == "lfs" => Driver::Binary,
            _ => Driver::Text,
        }
    }

    /// What the attribute `name` is for the file at `path`.
    pub(crate) fn state(&self, path: &RelPath, name: &str) -> State {
        let folders: Vec<_> = [RelPath::ROOT].into_iter().chain(path.ancestors()).collect();
        let top = folders.iter().rposition(|folder| self.repositories.contains_key(folder)).unwrap_or(0);
        let outer = self.repositories.get(&folders[top]);
        let mut reading = Reading { name, macros: HashMap::new(), state: State::Unspecified };
        reading.apply(b"[attr]binary -diff -merge -text", b"");
        let below = |folder| path.below(folder).unwrap_or_default();
        outer.inspect(|[global, _]| reading.apply(global, below(&folders[top])));
        for folder in &folders[top..] {
            let mut files = self.files.borrow_mut();
            let read =
                || self.root.map(|root| read_rule_file(root, &folder.join(".gitattributes"))).unwrap_or_default();
            reading.apply(files.entry(folder.clone()).or_insert_with(read), below(folder));
        }
        outer.inspect(|[_, info]| reading.apply(info, below(&folders[top])));
        reading.state
    }
}

/// The verdict so far; later lines override earlier ones.
struct Reading<'a> {
    name: &'a str,
    macros: HashMap<String, State>,
    state: State,
}

impl Reading<'_> {
    fn apply(&mut self, text: &[u8], path: &[u8]) {
        for (kind, assignments, _) in gix_attributes::parse(text).flatten() {
            let said =
                assignments.flatten().filter_map(|assignment| match (assignment.name.as_str(), assignment.state) {
                    (name, state) if name == self.name => Some(state.to_owned()),
                    (name, StateRef::Set) => self.macros.get(name).cloned(),
                    _ => None,
                });
            match (said.last(), kind) {
                (Some(state), Kind::Macro(name)) => _ = self.macros.insert(name.as_str().into(), state),
                (Some(state), Kind::Pattern(pattern)) if matches(&pattern, path, false, Case::Exact) => {
                    self.state = state
                }
                _ => {}
            }
        }
    }
}
