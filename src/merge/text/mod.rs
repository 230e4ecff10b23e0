//! Three-way merge of text, line by line, with the results of Git's `ort` strategy.
//!
//! Where lines repeat, many diffs are equally valid, and the choice among them decides whether two edits collide.
//! So the diff here breaks ties as Git does, which `imara_diff`'s algorithms do not. It parts from Git only when
//! an input exhausts its [`budget`].
//!
//! The algorithms and their constants are those of Git's xdiff. `NOTICE` names their authors.

mod budget;
mod diff;
mod histogram;
mod myers;
mod plan;
mod render;
mod slide;
#[cfg(test)]
pub(super) mod tests;
mod touching;

use imara_diff::{Interner, Token};
pub(crate) use touching::merge_touching;

/// What to do with a hunk that both sides changed differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Overlap {
    /// Keep both versions between conflict markers.
    Mark,
    /// Keep the host's version.
    Host,
    /// Keep the sandbox's version.
    Sandbox,
    /// Keep the host's version followed by the sandbox's.
    Union,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Merged {
    pub(crate) bytes: Vec<u8>,
    /// Hunks that both sides changed differently, whichever way they were decided.
    pub(crate) overlaps: usize,
}

/// Git's limit for a text merge. It also keeps line numbers and tokens within 32 bits.
const MAX_BYTES: usize = 1023 << 20;

/// How far Git looks for a NUL.
const SNIFFED_BYTES: usize = 8000;

pub(crate) fn is_binary(bytes: &[u8]) -> bool {
    memchr::memchr(0, &bytes[..bytes.len().min(SNIFFED_BYTES)]).is_some()
}

/// Applies to `base` the edits of both sides. No encoding is assumed and line endings are part of their lines.
pub(crate) fn merge(base: &[u8], host: &[u8], sandbox: &[u8], overlap: Overlap) -> Merged {
    if base == sandbox || host == sandbox {
        return Merged { bytes: host.to_vec(), overlaps: 0 };
    }
    if base == host {
        return Merged { bytes: sandbox.to_vec(), overlaps: 0 };
    }
    let texts = Texts::new(base, host, sandbox);
    render::render(&texts, &plan::plan(&texts), overlap)
}

/// The three versions as sequences of tokens, equal exactly where their lines are.
struct Texts<'a> {
    lines: Interner<&'a [u8]>,
    base: Vec<Token>,
    host: Vec<Token>,
    sandbox: Vec<Token>,
}

impl<'a> Texts<'a> {
    fn new(base: &'a [u8], host: &'a [u8], sandbox: &'a [u8]) -> Self {
        let versions = [base, host, sandbox];
        // Taking each version as a single line makes an oversized merge one overlap.
        let oversized = versions.iter().any(|text| text.len() > MAX_BYTES);
        let mut lines = Interner::new(0);
        let [base, host, sandbox] = versions.map(|text| {
            if oversized && !text.is_empty() {
                return vec![lines.intern(text)];
            }
            let mut tokens = Vec::with_capacity(memchr::memchr_iter(b'\n', text).count() + 1);
            tokens.extend(text.split_inclusive(|&byte| byte == b'\n').map(|line| lines.intern(line)));
            tokens
        });
        Self { lines, base, host, sandbox }
    }
}
