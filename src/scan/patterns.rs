//! A list of patterns in the syntax of `.gitignore`.

use bstr::ByteSlice;
use gix_glob::pattern::{self, Mode};
use gix_glob::{Pattern, wildmatch};

use super::Case;
use crate::tree::RelPath;

#[derive(Default)]
pub(super) struct Patterns(Vec<Pattern>);

impl Patterns {
    pub(super) fn parse(text: &[u8]) -> Self {
        Self(gix_ignore::parse(text, false).map(|(pattern, ..)| pattern).collect())
    }

    pub(super) fn from_options(lines: &[String]) -> Self {
        // People type `./dist` for what Git writes as `/dist`.
        let lines: Vec<_> =
            lines.iter().map(|line| line.strip_prefix('.').filter(|l| l.starts_with('/')).unwrap_or(line)).collect();
        Self::parse(lines.join("\n").as_bytes())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Pattern> {
        self.0.iter()
    }

    pub(super) fn last_match(&self, path: &[u8], is_dir: bool, case: Case) -> Option<&Pattern> {
        self.0.iter().rev().find(|pattern| matches(pattern, path, is_dir, case))
    }

    /// Whether the last pattern that matches is a positive one.
    pub(super) fn verdict(&self, path: &[u8], is_dir: bool, case: Case) -> Option<bool> {
        self.last_match(path, is_dir, case).map(|pattern| !pattern.is_negative())
    }

    /// As [`Self::verdict`], for a path whose last `inside` bytes lie within an unignored folder.
    ///
    /// A rule such as `repos/*` ignores whatever is in that folder, and so counts as the rule that was lifted.
    pub(super) fn verdict_inside(&self, path: &[u8], inside: usize, is_dir: bool, case: Case) -> Option<bool> {
        // These rules are the folder's own, or lie further in.
        let Some(folder) = path.len().checked_sub(inside).map(|end| &path[..end]) else {
            return self.verdict(path, is_dir, case);
        };
        let any_name = [folder, b"/\x01"].concat();
        let mut lasting = self.0.iter().rev().filter(|pattern| !matches(pattern, &any_name, true, case));
        lasting.find(|pattern| matches(pattern, path, is_dir, case)).map(|pattern| !pattern.is_negative())
    }

    /// Whether a pattern spells out a way into `folder`. A bare name does not, since it could lie anywhere.
    pub(super) fn lead_into(&self, folder: &RelPath) -> bool {
        self.0.iter().filter(|pattern| !pattern.mode.contains(Mode::NO_SUB_DIR)).any(|pattern| {
            let mut globs = pattern.text.split_str("/");
            for name in folder.names() {
                match globs.next() {
                    Some(b"**") => return true,
                    Some(glob) if gix_glob::wildmatch(glob.as_bstr(), name.as_bstr(), wildmatch::Mode::empty()) => {}
                    _ => return false,
                }
            }
            globs.next().is_some()
        })
    }
}

pub(super) fn matches(pattern: &Pattern, path: &[u8], is_dir: bool, case: Case) -> bool {
    let case = if case == Case::Folded { pattern::Case::Fold } else { pattern::Case::Sensitive };
    let name_at = memchr::memrchr(b'/', path).map(|slash| slash + 1);
    let mode = wildmatch::Mode::NO_MATCH_SLASH_LITERAL;
    pattern.matches_repo_relative_path(path.as_bstr(), name_at, Some(is_dir), case, mode)
}
