//! Bounds on what a sandbox may send.

use std::collections::BTreeMap;

use crate::error::{Error, Reason, Result};
use crate::tree::RelPath;

open_names! {
    /// A bound on what a sandbox may send. `doc/limits.md` gives the defaults.
    #[derive(strum::VariantArray)]
    pub enum Limit {
        /// Paths in one listing or archive, and objects or new tree entries in one Git pack.
        Entries,
        /// Bytes in one path.
        PathLength,
        /// Names in one path.
        PathDepth,
        /// Bytes in one tar extension header, bundle header, or Git commit, tree or tag.
        HeaderSize,
        /// Bytes in a Git object that arrives as a delta, or is the base of one. Both are held in memory.
        DeltaSize,
        /// Bytes of content in one restore, after decompression.
        TotalBytes,
        /// How many times its own size an archive may hold, beyond its first 2 GiB of content.
        Expansion,
        /// Bytes that must stay free on a disk that a restore fills.
        DiskReserve,
        /// Bytes in a file that is merged by line. A larger one counts as binary.
        TextMergeSize,
        /// Bytes kept of a transport's standard error.
        StderrSize,
    }
}

impl Limit {
    /// Every limit.
    pub fn all() -> impl Iterator<Item = Self> {
        <Self as strum::VariantArray>::VARIANTS.iter().copied()
    }
}

/// The limits in force: the defaults, and the caller's changes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Limits(BTreeMap<Limit, u64>);

impl Limits {
    /// For data that is this state folder's own.
    pub(crate) fn none() -> Self {
        Self(Limit::all().map(|limit| (limit, if limit == Limit::DiskReserve { 0 } else { u64::MAX })).collect())
    }

    pub(crate) fn set(&mut self, limit: Limit, value: u64) {
        self.0.insert(limit, value);
    }

    /// Takes over the values that `newer` sets.
    pub(crate) fn extend(&mut self, newer: &Self) {
        self.0.extend(&newer.0);
    }

    /// The caller's own value, if there is one.
    pub(crate) fn chosen(&self, limit: Limit) -> Option<u64> {
        self.0.get(&limit).copied()
    }

    pub(crate) fn get(&self, limit: Limit) -> u64 {
        self.chosen(limit).unwrap_or(match limit {
            Limit::Entries => 500_000,
            Limit::PathLength => 4096,
            Limit::PathDepth => 256,
            Limit::HeaderSize => 16 << 20,
            Limit::DeltaSize => 64 << 20,
            Limit::TotalBytes => 32 << 30,
            Limit::Expansion => 100,
            Limit::DiskReserve => 64 << 20,
            Limit::TextMergeSize => 16 << 20,
            Limit::StderrSize => 64 << 10,
        })
    }

    /// Fails if `value` is above `limit`.
    pub(crate) fn check(&self, limit: Limit, value: u64) -> Result<()> {
        let most = self.get(limit);
        if value <= most {
            return Ok(());
        }
        let message =
            format!("the result passes the limit {limit}={most}; if that is expected, raise it with --limit {limit}=N");
        Err(Error::new(Reason::LimitPassed, message))
    }

    pub(crate) fn check_path(&self, path: &RelPath) -> Result<()> {
        self.check(Limit::PathLength, path.as_bytes().len() as u64)?;
        self.check(Limit::PathDepth, path.names().count() as u64)
    }
}
