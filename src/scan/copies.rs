//! Listing the ignored paths that `--copy-in` names.

use std::collections::{BTreeSet, HashSet};
use std::io::ErrorKind;

use rayon::prelude::*;

use super::git_folder::is_git_folder;
use super::patterns::Patterns;
use super::{Case, Walk};
use crate::control::Control;
use crate::disk::{Root, is_absent};
use crate::error::{IoContext, Result};
use crate::tree::{FileType, RelPath, SkipReason, Stat, is_reserved};

/// The patterns of `--copy-in`, and those of `--exclude`, which win.
#[derive(Default)]
pub(crate) struct CopyRules {
    named: Patterns,
    excluded: Patterns,
    case: Case,
}

impl CopyRules {
    pub(crate) fn new(copy_in: &[String], exclude: &[String], case: Case) -> Self {
        Self { named: Patterns::from_options(copy_in), excluded: Patterns::from_options(exclude), case }
    }

    /// What the last pattern that matches `path` itself says of it.
    pub(crate) fn verdict(&self, path: &RelPath, is_dir: bool) -> Option<bool> {
        self.named.verdict(path.as_bytes(), is_dir, self.case)
    }

    /// Whether the pattern that names `path` has no wildcard, so that this very name is meant.
    pub(crate) fn names_exactly(&self, path: &RelPath, is_dir: bool) -> bool {
        let last = self.named.last_match(path.as_bytes(), is_dir, self.case);
        last.is_some_and(|pattern| !pattern.is_negative() && pattern.first_wildcard_pos.is_none())
    }

    /// Whether these patterns account for `top`, or for something in it.
    pub(crate) fn reach(&self, top: &RelPath) -> bool {
        self.names(top, true) || self.named.lead_into(top)
    }

    /// Whether `--exclude` covers `path`, or a folder above it.
    pub(crate) fn excludes(&self, path: &RelPath, is_dir: bool) -> bool {
        self.excludes_itself(path, is_dir) || path.ancestors().any(|folder| self.excludes_itself(&folder, true))
    }

    fn excludes_itself(&self, path: &RelPath, is_dir: bool) -> bool {
        self.excluded.verdict(path.as_bytes(), is_dir, self.case) == Some(true)
    }

    /// The innermost verdict counts, so that a `!` line can take a part out of a folder.
    fn names(&self, path: &RelPath, is_dir: bool) -> bool {
        let of_folders = || path.ancestors().rev().find_map(|folder| self.verdict(&folder, true));
        self.verdict(path, is_dir).or_else(of_folders) == Some(true)
    }
}

/// What is to be copied in.
pub(crate) struct Copies {
    /// The named paths, and the folders on the way to them that are not staged.
    pub(crate) walk: Walk,
    /// The named paths that lie in no other.
    pub(crate) tops: BTreeSet<RelPath>,
    /// The folders on the way to those.
    pub(crate) way: BTreeSet<RelPath>,
}

pub(crate) struct CopyFinder<'a> {
    pub(crate) root: &'a Root,
    pub(crate) rules: &'a CopyRules,
    pub(crate) control: &'a Control,
    /// The folders that the sandbox gets as part of its source.
    pub(crate) staged_folders: &'a HashSet<&'a RelPath>,
    /// Whether the source has a file at a path, or the path may never travel.
    pub(crate) is_taken: &'a (dyn Fn(&RelPath) -> bool + Sync),
}

struct Item {
    path: RelPath,
    stat: Stat,
    is_named: bool,
    place: Place,
}

/// Where an item's folder stands.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Outside,
    Copied,
    /// In a part that a `!` line took out of a copied folder.
    TakenOut,
}

impl CopyFinder<'_> {
    /// Lists what is named at or below the `ignored` paths.
    pub(crate) fn find<'i>(&self, ignored: impl Iterator<Item = &'i (RelPath, Stat)>) -> Result<Copies> {
        let mut copies = Copies { walk: Walk::begin(), tops: BTreeSet::new(), way: BTreeSet::new() };
        if self.rules.named.is_empty() {
            return Ok(copies);
        }
        let mut level: Vec<_> = ignored.filter_map(|(path, stat)| self.first_item(path, *stat)).collect();
        let mut made = HashSet::new();
        while !level.is_empty() {
            let opened: Vec<_> = level.par_iter().map(|item| self.open(item)).collect::<Result<_>>()?;
            let mut next = Vec::new();
            for (item, opened) in level.into_iter().zip(opened) {
                match opened {
                    Ok(children) => {
                        self.add(item, &mut copies, &mut made);
                        next.extend(children);
                    }
                    Err(reason) => copies.walk.left_out.push((item.path, reason)),
                }
            }
            level = next;
        }
        Ok(copies)
    }

    fn first_item(&self, path: &RelPath, stat: Stat) -> Option<Item> {
        let is_named = self.rules.names(path, stat.is_dir());
        let item = self.item(path.clone(), stat, is_named, Place::Outside)?;
        let is_barred =
            self.rules.excludes(path, stat.is_dir()) || path.ancestors().any(|above| (self.is_taken)(&above));
        (!is_barred).then_some(item)
    }

    /// `None` unless the path is to be sent, or may hold something that is.
    fn item(&self, path: RelPath, stat: Stat, is_named: bool, place: Place) -> Option<Item> {
        let is_dir = stat.is_dir();
        let is_wanted = is_named || (is_dir && self.rules.named.lead_into(&path));
        let can_travel = || stat.file_type() != FileType::Special && !is_reserved(path.name());
        let has_room = || !(self.is_taken)(&path) && (is_dir || !self.staged_folders.contains(&path));
        let is_kept = is_wanted && can_travel() && has_room() && !self.rules.excludes_itself(&path, is_dir);
        is_kept.then_some(Item { path, stat, is_named, place })
    }

    fn is_sent(&self, item: &Item) -> bool {
        item.is_named && !self.staged_folders.contains(&item.path)
    }

    /// The entries of a folder that matter, or why it is left out.
    fn open(&self, folder: &Item) -> Result<Result<Vec<Item>, SkipReason>> {
        if !folder.stat.is_dir() {
            return Ok(Ok(Vec::new()));
        }
        self.control.check()?;
        let on_host = self.root.path().join(folder.path.as_path());
        let listing = match self.root.list(&folder.path) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => return Ok(Err(SkipReason::Unreadable)),
            Err(error) if is_absent(&error) => Vec::new(),
            listing => listing.doing("list", &on_host)?,
        };
        if listing.iter().any(|(name, _)| name == b"HEAD") && is_git_folder(&on_host) {
            return Ok(Err(SkipReason::GitFolder));
        }
        let place = match folder.place {
            _ if self.is_sent(folder) => Place::Copied,
            Place::Outside => Place::Outside,
            Place::Copied | Place::TakenOut => Place::TakenOut,
        };
        let child = |(name, stat): (Vec<u8>, Stat)| {
            let path = folder.path.join(name);
            let is_named = self.rules.verdict(&path, stat.is_dir()).unwrap_or(folder.is_named);
            self.item(path, stat, is_named, place)
        };
        Ok(Ok(listing.into_iter().filter_map(child).collect()))
    }

    /// Adds `item` if it is sent, after those folders above it that are neither staged nor `made` yet.
    fn add(&self, item: Item, copies: &mut Copies, made: &mut HashSet<RelPath>) {
        if !self.is_sent(&item) {
            return;
        }
        if item.place != Place::Copied {
            for folder in item.path.ancestors().filter(|folder| !self.staged_folders.contains(folder)) {
                let Ok(Some(stat)) = self.root.stat(&folder) else { return };
                if made.insert(folder.clone()) {
                    copies.way.extend((item.place == Place::Outside).then(|| folder.clone()));
                    copies.walk.entries.push((folder, stat));
                }
            }
        }
        if item.place == Place::Outside {
            copies.tops.insert(item.path.clone());
        }
        if item.stat.is_dir() {
            made.insert(item.path.clone());
        }
        copies.walk.entries.push((item.path, item.stat));
    }
}
