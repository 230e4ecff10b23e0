//! The conflict markers that a file still holds.

use bstr::ByteSlice;

use crate::merge::Policy;

const OPENING: &[u8] = b"<<<<<<< host";
const DIVIDER: &[u8] = b"=======";
const CLOSING: &[u8] = b">>>>>>> sandbox";

/// A divider is not counted, since it also underlines headings.
pub(super) fn count(text: &[u8]) -> usize {
    text.lines().filter(|line| [OPENING, CLOSING].contains(line)).count()
}

/// `text` with only the `winner`'s lines of each marked conflict.
pub(super) fn decide(text: &[u8], winner: Policy) -> Vec<u8> {
    let mut decided = Vec::new();
    let mut sides = Vec::new();
    for line in text.lines_with_terminator() {
        match line.trim_end_with(|end| end == '\r' || end == '\n') {
            OPENING => sides.push(Policy::Host),
            DIVIDER if sides.last() == Some(&Policy::Host) => {
                sides.pop();
                sides.push(Policy::Sandbox);
            }
            CLOSING => {
                sides.pop();
            }
            _ if sides.iter().all(|side| *side == winner) => decided.extend_from_slice(line),
            _ => {}
        }
    }
    decided
}
