//! Taking refs out of the text of `packed-refs`.

use bstr::ByteSlice;

/// `packed` without the refs whose lines are `unwanted`.
pub(crate) fn without(packed: &[u8], unwanted: impl Fn(&[u8]) -> bool) -> Vec<u8> {
    let mut kept = Vec::with_capacity(packed.len());
    let mut is_dropped = false;
    for line in packed.lines_with_terminator() {
        // A `^` line gives the commit of the tag above it, and goes if that does.
        if !line.starts_with(b"^") {
            is_dropped = unwanted(line);
        }
        if !is_dropped {
            kept.extend(line);
        }
    }
    kept
}
