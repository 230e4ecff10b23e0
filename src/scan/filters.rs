//! Which paths of a repository go through a filter that its sandbox lacks.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use bstr::ByteSlice;
use gix_attributes::StateRef;
use gix_attributes::glob::Pattern;
use gix_attributes::parse::Kind;

use super::patterns::matches;
use super::rules::Case;
use crate::tree::RelPath;

pub(crate) const ATTRIBUTES_FILE: &str = ".gitattributes";

/// The filters that stay on the host, and the attributes that assign them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct FilterTexts {
    pub(crate) drivers: BTreeSet<String>,
    /// The system's and the user's attributes.
    pub(crate) global: Vec<u8>,
    /// The `.gitattributes` of each folder that has one.
    pub(crate) folders: BTreeMap<RelPath, Vec<u8>>,
    /// `info/attributes`, which overrides all others.
    pub(crate) info: Vec<u8>,
    pub(crate) case: Case,
}

impl FilterTexts {
    /// Forgets the drivers that no attribute names, and everything if that leaves none.
    pub(crate) fn in_use(mut self) -> Self {
        let texts: Vec<_> = self.folders.values().chain([&self.global, &self.info]).collect();
        self.drivers.retain(|name| texts.iter().any(|text| text.contains_str(format!("filter={name}"))));
        if self.drivers.is_empty() { Self::default() } else { self }
    }
}

/// One assignment that may bear on the `filter` attribute.
enum Said {
    Filter { stays_on_host: bool },
    Macro(String),
}

type Lines = Vec<(Pattern, Vec<Said>)>;

/// The same, ready to match.
pub(crate) struct Filters {
    macros: HashMap<String, Vec<Said>>,
    global: Lines,
    folders: HashMap<RelPath, Lines>,
    info: Lines,
    case: Case,
}

impl Filters {
    pub(crate) fn new(texts: &FilterTexts) -> Self {
        let mut macros = HashMap::new();
        let global = parse(&texts.global, &texts.drivers, &mut macros);
        let mut folders = HashMap::new();
        for (folder, text) in &texts.folders {
            // Git takes no macro from a subfolder.
            let macros = if folder.is_root() { &mut macros } else { &mut HashMap::new() };
            folders.insert(folder.clone(), parse(text, &texts.drivers, macros));
        }
        let info = parse(&texts.info, &texts.drivers, &mut macros);
        Self { macros, global, folders, info, case: texts.case }
    }

    /// Whether the host's Git would filter the file at `path`, and the sandbox's cannot.
    pub(crate) fn cover(&self, path: &[u8]) -> bool {
        let starts = memchr::memrchr_iter(b'/', path).map(|slash| (&path[..slash], &path[slash + 1..]));
        let in_folders = starts.chain([(&b""[..], path)]);
        let in_folders = in_folders.filter_map(|(folder, rest)| Some((self.folders.get(folder)?, rest)));
        let mut strongest_first = [(&self.info, path)].into_iter().chain(in_folders).chain([(&self.global, path)]);
        strongest_first.find_map(|(lines, path)| self.verdict_of_file(lines, path)).unwrap_or(false)
    }

    fn verdict_of_file(&self, lines: &Lines, path: &[u8]) -> Option<bool> {
        lines.iter().rev().find_map(
            |(pattern, said)| {
                if matches(pattern, path, false, self.case) { self.verdict(said) } else { None }
            },
        )
    }

    /// The last word on the filter among `said` and its macros. Each is expanded once, since they may name each other.
    fn verdict(&self, said: &[Said]) -> Option<bool> {
        let mut pending: Vec<_> = said.iter().collect();
        let mut expanded = BTreeSet::new();
        loop {
            match pending.pop()? {
                Said::Filter { stays_on_host } => return Some(*stays_on_host),
                Said::Macro(name) if expanded.insert(name) => {
                    pending.extend(self.macros.get(name).into_iter().flatten())
                }
                Said::Macro(_) => {}
            }
        }
    }
}

fn parse(text: &[u8], drivers: &BTreeSet<String>, macros: &mut HashMap<String, Vec<Said>>) -> Lines {
    let mut lines = Vec::new();
    for (kind, assignments, _) in gix_attributes::parse(text).flatten() {
        let said = assignments.flatten().filter_map(|assignment| match (assignment.name.as_str(), assignment.state) {
            ("filter", StateRef::Value(name)) => {
                Some(Said::Filter { stays_on_host: drivers.contains(&*name.as_bstr().to_str_lossy()) })
            }
            ("filter", _) => Some(Said::Filter { stays_on_host: false }),
            (name, StateRef::Set) => Some(Said::Macro(name.into())),
            _ => None,
        });
        match kind {
            Kind::Macro(name) => _ = macros.insert(name.as_str().into(), said.collect()),
            Kind::Pattern(pattern) => lines.push((pattern, said.collect())),
        }
    }
    lines
}
