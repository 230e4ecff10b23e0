//! An index's entries without their stats, in the form in which a sandbox's Git can print them.

use super::{Index, IndexEntry, State};
use crate::tree::{Entry, Mode};

impl Index {
    /// What `git ls-files -z -s -v` prints, except that an unmerged path has one line.
    pub(crate) fn listing(&self) -> Vec<u8> {
        Self::listing_of(self.iter())
    }

    pub(crate) fn listing_of<'a>(entries: impl Iterator<Item = IndexEntry<'a>>) -> Vec<u8> {
        let mut listing = Vec::new();
        for item in entries {
            let (mode, id) = match item.entry {
                Entry::File(id, mode) if mode == Mode::from_bits(0o755) => ("100755", id),
                Entry::File(id, _) => ("100644", id),
                Entry::Link(id) => ("120000", id),
                Entry::Submodule(id) => ("160000", id),
                Entry::Dir => continue,
            };
            let tag = match item.state {
                State::Normal | State::IntentToAdd => 'H',
                State::SkipWorktree => 'S',
                State::AssumeUnchanged => 'h',
                State::Unmerged => 'M',
            };
            listing.extend_from_slice(format!("{tag} {mode} {id} 0\t").as_bytes());
            listing.extend_from_slice(item.path);
            listing.push(0);
        }
        listing
    }
}
