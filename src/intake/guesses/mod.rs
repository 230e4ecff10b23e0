//! Sparing the link the content that the host has already.
//!
//! The host guesses by path, name and size what each changed file holds. The sandbox hashes the files for which there
//! is a guess, and sends only those that hold something else. A wrong guess costs a hash, and changes no result.

mod host_content;

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};
use std::io::{self, Read};

use super::{Fetched, Intake, Source, Want};
use crate::error::Result;
use crate::git::Staged;
use crate::store::{PackWriter, Saved};
use crate::tree::{Digest, FileType, RelPath, Stat};
use host_content::{Holder, HostContent};

/// A smaller file costs no more than its guess and the answer.
const SMALLEST: u64 = 128;
/// Smaller files have the same size too often for that alone to mean anything.
const SMALLEST_BY_SIZE: u64 = 2048;
const MOST_GUESSES: usize = 4;

/// What differs from the baseline, as far as it hints at content.
pub(super) struct Hints<'a> {
    pub(super) files: &'a BTreeMap<RelPath, Stat>,
    pub(super) removed: &'a [RelPath],
    /// What each repository's index holds and its `HEAD` does not, by its folder.
    pub(super) staged: &'a BTreeMap<RelPath, Vec<Staged>>,
}

impl Intake<'_> {
    /// Gives one outcome for each of the changed files, in order. `pack` gets all content that the baseline's file at
    /// the same path lacks, whether or not it crossed the link.
    pub(super) fn fetch_once(
        &self,
        source: &mut dyn Source,
        hints: &Hints,
        saved: &Saved,
        pack: &mut PackWriter,
    ) -> Result<Vec<Fetched>> {
        let mut wanted: Vec<_> = hints.files.iter().map(|(path, stat)| Want::new(path.clone(), Some(*stat))).collect();
        if !source.takes_guesses() {
            return source.fetch(&wanted, pack);
        }
        let on_host = HostContent::new(self, saved);
        let holders = Guesser::new(self, &on_host, hints, saved).guess_all(&mut wanted)?;
        let mut outcomes = source.fetch(&wanted, pack)?;

        let mut lacking = Vec::new();
        for (at, (want, outcome)) in wanted.iter().zip(&outcomes).enumerate() {
            self.control.check()?;
            let Some(content) = outcome.ok().and_then(|entry| entry.content()) else { continue };
            if pack.has(content) || self.baseline.tree.entry(&want.path) == outcome.ok() {
                continue;
            }
            let is_copied = match holders.get(&content).and_then(|holder| on_host.open(holder)) {
                Some(blob) => pack.add_expected(content, blob.size, &mut UntilError(blob.bytes))?,
                None => false,
            };
            if !is_copied {
                lacking.push(at);
            }
        }
        if !lacking.is_empty() {
            let again: Vec<_> = lacking.iter().map(|&at| Want::new(wanted[at].path.clone(), wanted[at].stat)).collect();
            for (at, outcome) in lacking.into_iter().zip(source.fetch(&again, pack)?) {
                outcomes[at] = outcome;
            }
        }
        Ok(outcomes)
    }
}

struct Guesser<'a> {
    intake: &'a Intake<'a>,
    on_host: &'a HostContent<'a>,
    hints: &'a Hints<'a>,
    /// What the sandbox's Git has at a path, where that is not what was staged.
    in_git: HashMap<RelPath, Vec<(u64, Holder)>>,
    elsewhere: OnceCell<Elsewhere>,
}

/// The content that a file may have taken over from another path, or from a commit that is not checked out.
#[derive(Default)]
struct Elsewhere {
    by_name: HashMap<(u64, Vec<u8>), Vec<Holder>>,
    by_size: HashMap<u64, Vec<Holder>>,
}

impl<'a> Guesser<'a> {
    fn new(intake: &'a Intake<'a>, on_host: &'a HostContent<'a>, hints: &'a Hints<'a>, saved: &Saved) -> Self {
        let mut in_git: HashMap<_, Vec<_>> = HashMap::new();
        for result in &saved.repos {
            let in_index = hints.staged.get(&result.path).into_iter().flatten();
            let in_index = in_index.map(|item| (item.path.clone(), item.blob));
            for (path, blob) in in_index.chain(on_host.committed(result).unwrap_or_default()) {
                in_git.entry(result.path.join(&path)).or_default().extend(on_host.blob(&result.path, blob));
            }
        }
        Self { intake, on_host, hints, in_git, elsewhere: OnceCell::new() }
    }

    /// Fills in the guesses, and gives where the host has each.
    fn guess_all(&self, wanted: &mut [Want]) -> Result<HashMap<Digest, Holder>> {
        let mut holders = HashMap::new();
        for want in wanted {
            self.intake.control.check()?;
            let is_worth_it = |stat: &Stat| stat.file_type() == FileType::File && stat.size >= SMALLEST;
            let Some(stat) = want.stat.filter(is_worth_it) else { continue };
            for holder in self.guess(&want.path, stat.size) {
                if let Some(content) = self.on_host.content_id(&holder) {
                    want.guesses.push(content);
                    holders.entry(content).or_insert(holder);
                }
            }
        }
        Ok(holders)
    }

    fn guess(&self, path: &RelPath, size: u64) -> Vec<Holder> {
        let here = self.in_git.get(path).into_iter().flatten().cloned().chain(self.on_host.staged(path));
        let here: Vec<_> = here.filter(|(held, _)| *held == size).map(|(_, holder)| holder).collect();
        if !here.is_empty() {
            return here;
        }
        let Elsewhere { by_name, by_size } = self.elsewhere.get_or_init(|| self.look_elsewhere());
        by_name.get(&(size, path.name().into())).or(by_size.get(&size)).cloned().unwrap_or_default()
    }

    fn look_elsewhere(&self) -> Elsewhere {
        let mut elsewhere = Elsewhere::default();
        let tree = &self.intake.baseline.tree;
        for gone in self.hints.removed {
            let below = tree.descendants(gone).into_iter().map(|(path, _)| path);
            for path in below.chain([gone.clone()]) {
                if let Some((size, holder)) = self.on_host.staged(&path) {
                    elsewhere.add(size, Some(path.name()), &holder);
                }
            }
        }
        for (path, versions) in self.in_git.iter().filter(|(path, _)| !self.hints.files.contains_key(*path)) {
            for (size, holder) in versions {
                elsewhere.add(*size, Some(path.name()), holder);
            }
        }
        for (size, holder) in self.on_host.received() {
            elsewhere.add(size, None, &holder);
        }
        elsewhere
    }
}

impl Elsewhere {
    fn add(&mut self, size: u64, name: Option<&[u8]>, holder: &Holder) {
        let named = name.map(|name| self.by_name.entry((size, name.into())).or_default());
        let sized = (size >= SMALLEST_BY_SIZE).then(|| self.by_size.entry(size).or_default());
        for holders in named.into_iter().chain(sized).filter(|holders| holders.len() < MOST_GUESSES) {
            holders.push(holder.clone());
        }
    }
}

/// Ends where its reader fails, so that unreadable content counts as other content, and is fetched.
struct UntilError<R>(R);

impl<R: Read> Read for UntilError<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(self.0.read(buffer).unwrap_or(0))
    }
}
