//! Listing what is in scope on the host, one level at a time and in parallel.

use std::collections::{BTreeMap, HashSet};
use std::io::ErrorKind;
use std::time::{Duration, SystemTime};

use rayon::prelude::*;

use super::git_folder::is_git_folder;
use super::rules::{CACHE_TAG, Outer, Rules, Standing, is_rule_file, read_rule_file};
use crate::control::Control;
use crate::disk::Root;
use crate::error::{IoContext, Result};
use crate::tree::{FileType, Omission, RelPath, SkipReason, Stamp, Stat, Time, is_reserved};

/// Knows the paths that travel whatever the rules say.
pub(crate) trait Tracked: Sync {
    /// Learns of the `.git` in `folder`. Gives its outer rules, or `None` if it is no repository.
    fn enter(&mut self, folder: &RelPath) -> Result<Option<Vec<Outer>>>;
    /// Whether `path` is tracked or, for a folder, holds something that is.
    fn tracks(&self, path: &RelPath, is_dir: bool) -> bool;
    /// Whether `path` is Copyback's own state folder, which never travels.
    fn is_private(&self, path: &RelPath) -> bool;
    /// Whether the untracked `path` counts as ignored, though no rule says so.
    fn is_set_aside(&self, _path: &RelPath, _is_dir: bool) -> bool {
        false
    }
}

/// What a walk found.
pub(crate) struct Walk {
    /// A folder comes before its entries.
    pub(crate) entries: Vec<(RelPath, Stat)>,
    pub(crate) left_out: Vec<Omission>,
    /// What the rules leave out. None lies in another.
    pub(crate) ignored: Vec<(RelPath, Stat)>,
    /// The folders that [`Self::drop_hollow_folders`] took out.
    pub(crate) hollow: HashSet<RelPath>,
    start: Time,
}

impl Walk {
    /// A walk that starts now, and has found nothing yet.
    pub(crate) fn begin() -> Self {
        // File times lag the clock by up to a kernel tick.
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(Duration::from_millis(20));
        let start = Time { secs: now.as_secs() as i64, nanos: now.subsec_nanos() };
        Self { entries: Vec::new(), left_out: Vec::new(), ignored: Vec::new(), hollow: HashSet::new(), start }
    }

    /// The stamp to remember for a file of this walk. None is trusted that could still change within its clock tick.
    pub(crate) fn stamp(&self, stat: &Stat) -> Stamp {
        let coarse = if stat.ctime.nanos == 0 { 2 } else { 0 };
        stat.stamp_before(Time { secs: self.start.secs - coarse, ..self.start })
    }

    /// Takes out the folders that hold only ignored things, unless they are `needed`. Git would not make them either.
    pub(crate) fn drop_hollow_folders(&mut self, needed: impl Fn(&RelPath) -> bool) {
        let parents: HashSet<_> = self.ignored.iter().map(|(path, _)| path.parent()).collect();
        for mut folder in parents {
            while !folder.is_root() && !self.hollow.contains(&folder) && !needed(&folder) {
                let parent = folder.parent();
                self.hollow.insert(std::mem::replace(&mut folder, parent));
            }
        }
        if self.hollow.is_empty() {
            return;
        }
        // Each folder comes after all that is in it, and so is known by then to be hollow or not.
        let entries = self.entries.iter().rev().map(|(path, _)| path);
        for path in self.left_out.iter().map(|(path, _)| path).chain(entries) {
            if !self.hollow.contains(path) {
                self.hollow.remove(&path.parent());
            }
        }
        self.entries.retain(|(path, stat)| !stat.is_dir() || !self.hollow.contains(path));
    }
}

/// Lists everything in scope below `top`, adding the rule files that it meets to `rules`.
///
/// With a `control`, it stops at the next folder once the call is cancelled.
pub(crate) fn walk(
    root: &Root,
    top: &RelPath,
    rules: &mut Rules,
    tracked: &mut dyn Tracked,
    control: Option<&Control>,
) -> Result<Walk> {
    let mut walk = Walk::begin();
    // Ignored folders that are opened for an `--include` or an `--unignore`; they travel only if something in them does.
    let mut tentative = BTreeMap::new();
    let above = if top.is_root() { Standing::InScope } else { rules.standing(top, true) };
    let mut level = vec![(top.clone(), None::<Stat>, above)];
    while !level.is_empty() {
        let listings =
            level.par_iter().map(|(folder, ..)| control.map_or(Ok(()), Control::check).map(|()| root.list(folder)));
        let listings = listings.collect::<Result<Vec<_>>>()?;
        let mut opened = Vec::new();
        for ((folder, stat, mut standing), listing) in level.into_iter().zip(listings) {
            let listing = match listing {
                Err(error) if stat.is_some() && error.kind() == ErrorKind::PermissionDenied => {
                    walk.left_out.push((folder, SkipReason::Unreadable));
                    continue;
                }
                Err(error)
                    if stat.is_some() && matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
                {
                    continue;
                }
                listing => listing.doing("list", root.path().join(folder.as_path()))?,
            };
            let has = |name: &[u8]| listing.binary_search_by(|(listed, _)| listed[..].cmp(name)).is_ok();
            // A bare repository may hold credentials. One that the project tracks is a fixture, and travels.
            if stat.is_some()
                && has(b"HEAD")
                && !tracked.tracks(&folder.join("HEAD"), false)
                && !tracked.is_private(&folder)
                && is_git_folder(&root.path().join(folder.as_path()))
            {
                walk.left_out.push((folder, SkipReason::GitFolder));
                continue;
            }
            if !folder.is_root() && has(CACHE_TAG) && standing == Standing::InScope && !rules.unignores(&folder) {
                rules.add_cache(folder.clone());
                standing = Standing::Ignored;
            }
            if standing == Standing::Ignored && !tracked.tracks(&folder, true) {
                tentative.extend(stat.map(|stat| (folder.clone(), stat)));
            } else {
                walk.entries.extend(stat.map(|stat| (folder.clone(), stat)));
                if has(b".git")
                    && let Some(outer) = tracked.enter(&folder)?
                {
                    rules.add_outer(folder.clone(), outer);
                    // A submodule is tracked as a whole, even in an ignored folder.
                    standing = if standing == Standing::Ignored { Standing::InScope } else { standing };
                }
            }
            for (name, _) in listing.iter().filter(|(name, _)| is_rule_file(name)) {
                let path = folder.join(name);
                rules.add_file(path.clone(), read_rule_file(root, &path));
            }
            opened.push((folder, standing, listing));
        }
        let (rules, tracked) = (&*rules, &*tracked);
        let judged = opened.into_par_iter().flat_map_iter(|(folder, above, listing)| {
            listing.into_iter().filter_map(move |(name, stat)| {
                let (path, is_dir) = (folder.join(name), stat.is_dir());
                let is_tracked = tracked.tracks(&path, is_dir);
                let standing = if is_tracked && !is_dir { above } else { rules.judge(above, &path, is_dir) };
                let is_set_aside = !is_tracked && standing == Standing::InScope && tracked.is_set_aside(&path, is_dir);
                let standing = if is_set_aside { Standing::Ignored } else { standing };
                let wanted = is_tracked || standing != Standing::Ignored || (is_dir && rules.includes_below(&path));
                (!(is_dir && tracked.is_private(&path))).then_some((path, stat, wanted.then_some(standing)))
            })
        });
        level = Vec::new();
        for (path, stat, standing) in judged.collect::<Vec<_>>() {
            if path.name() == b".git" {
                continue;
            }
            let Some(standing) = standing else {
                walk.ignored.push((path, stat));
                continue;
            };
            match stat.file_type() {
                _ if is_reserved(path.name()) => walk.left_out.push((path, SkipReason::ReservedName)),
                FileType::Special => walk.left_out.push((path, SkipReason::SpecialFile)),
                FileType::Dir if standing == Standing::Ignored => level.push((path, Some(stat), standing)),
                kind => {
                    if !tentative.is_empty() {
                        walk.entries.extend(path.ancestors().filter_map(|folder| tentative.remove_entry(&folder)));
                    }
                    if kind == FileType::Dir {
                        level.push((path, Some(stat), standing))
                    } else {
                        walk.entries.push((path, stat))
                    }
                }
            }
        }
    }
    if !tentative.is_empty() {
        walk.ignored.extend(tentative.clone());
        walk.ignored.retain(|(path, _)| !tentative.contains_key(&path.parent()));
    }
    Ok(walk)
}
