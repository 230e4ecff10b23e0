//! A merge that, unlike Git's, takes edits which only touch for separate ones.

use super::Texts;
use super::budget::Budget;
use super::diff::Differ;

/// Applies to `base` the edits of both sides. `None` if two of them share a line, or insert at one place.
pub(crate) fn merge_touching(base: &[u8], host: &[u8], sandbox: &[u8]) -> Option<Vec<u8>> {
    let texts = Texts::new(base, host, sandbox);
    let mut edits = Vec::new();
    for side in [&texts.host, &texts.sandbox] {
        let budget = || Budget::for_lines(texts.base.len() + side.len());
        let hunks = Differ::new(texts.lines.num_tokens() as usize, budget).diff(&texts.base, side);
        edits.extend(hunks.into_iter().map(|hunk| (hunk.old, &side[hunk.new])));
    }
    edits.sort_by_key(|(old, _)| (old.start, old.end));
    if edits.windows(2).any(|pair| pair[0].0.end > pair[1].0.start || pair[0].0 == pair[1].0) {
        return None;
    }
    let mut merged = Vec::new();
    let mut next = 0;
    for (old, new) in edits {
        merged.extend(texts.base[next..old.start].iter().chain(new).map(|token| texts.lines[*token]));
        next = old.end;
    }
    merged.extend(texts.base[next..].iter().map(|token| texts.lines[*token]));
    // A line without an end would run into the one after it.
    merged.iter().rev().skip(1).all(|line| line.ends_with(b"\n")).then(|| merged.concat())
}
