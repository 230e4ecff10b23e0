//! Telling a revert of the host's uncommitted lines from an edit of them.

use std::collections::HashMap;

use bstr::ByteSlice;

use crate::merge::text::{self, Overlap};

/// How often each line that is not blank occurs in each of `texts`.
pub(super) fn counts<const N: usize>(texts: [&[u8]; N]) -> Vec<[usize; N]> {
    let mut counts: HashMap<&[u8], [usize; N]> = HashMap::new();
    for (version, text) in texts.into_iter().enumerate() {
        for line in text.lines().filter(|line| !line.trim_ascii().is_empty()) {
            counts.entry(line).or_insert([0; N])[version] += 1;
        }
    }
    counts.into_values().collect()
}

/// Whether `new` undoes any of what `host` changed in `committed`.
pub(super) fn reverts(committed: &[u8], host: &[u8], new: &[u8]) -> bool {
    // Merging the host's edits in once more changes the new text only where it has the committed lines back.
    if text::merge(committed, host, new, Overlap::Sandbox).bytes != new {
        return true;
    }
    // That merge is blind beside an edit of the sandbox's own, so the lines are counted too.
    let counts = counts([committed, host, new]);
    let has_old_line_back = counts.contains(&[1, 0, 1]);
    has_old_line_back || drops_all_additions(&counts)
}

/// Whether every line that the host added is gone, and no new line can have taken the place of one.
fn drops_all_additions(counts: &[[usize; 3]]) -> bool {
    let mut has_additions = false;
    let mut written = 0;
    let mut replaced = 0;
    for &[committed, host, new] in counts {
        if host > committed && new > committed {
            return false;
        }
        has_additions |= host > committed;
        written += new.saturating_sub(host);
        replaced += committed.min(host).saturating_sub(new);
    }
    has_additions && written <= replaced
}
