//! One file's change as a patch that `git apply` takes.

use std::io::Write;

use memchr::memmem;

use super::GitContext;
use crate::error::Result;
use crate::tree::{Entry, RelPath};

/// One side of a patch.
pub(crate) struct Version {
    pub(crate) entry: Entry,
    /// `None` if it is too large to show.
    pub(crate) bytes: Option<Vec<u8>>,
}

/// Appends the patch to `out`. Gives the lines added and removed, or `None` for a binary file.
pub(crate) fn write_patch(
    out: &mut Vec<u8>,
    path: &RelPath,
    old: Option<&Version>,
    new: Option<&Version>,
) -> Result<Option<(usize, usize)>> {
    let is_link = |version: &Version| matches!(version.entry, Entry::Link(_));
    if old.zip(new).is_some_and(|(old, new)| is_link(old) != is_link(new)) {
        let removed = write_patch(out, path, old, None)?;
        let added = write_patch(out, path, None, new)?;
        return Ok(added.zip(removed).map(|(added, removed)| (added.0, removed.1)));
    }
    let absent = (0, old.or(new).and_then(|side| side.entry.format()).unwrap_or_default().zero());
    let [(old_mode, old_id), (new_mode, new_id)] =
        [old, new].map(|side| side.map_or(absent, |side| side.entry.to_git()));
    let a = quoted("a/", path);
    let b = quoted("b/", path);
    let _ = writeln!(out, "diff --git {a} {b}");
    let _ = match (old, new) {
        (None, _) => writeln!(out, "new file mode {new_mode:o}"),
        (_, None) => writeln!(out, "deleted file mode {old_mode:o}"),
        _ if old_mode != new_mode => writeln!(out, "old mode {old_mode:o}\nnew mode {new_mode:o}"),
        _ => Ok(()),
    };
    if old_id == new_id {
        return Ok(Some((0, 0)));
    }
    let mode = if old_mode == new_mode { format!(" {old_mode:o}") } else { String::new() };
    let _ = writeln!(out, "index {old_id}..{new_id}{mode}");
    let a = old.map_or("/dev/null", |_| &a);
    let b = new.map_or("/dev/null", |_| &b);
    let [Some(before), Some(after)] = [old, new].map(|side| side.map_or(Some(&[][..]), |side| side.bytes.as_deref()))
    else {
        let _ = writeln!(out, "Binary files {a} and {b} differ");
        return Ok(None);
    };
    let mut options = git2::DiffOptions::new();
    let mut patch =
        git2::Patch::from_buffers(before, None, after, None, Some(options.show_binary(true))).git("compare files")?;
    let text = patch.to_buf().git("print a patch")?;
    // libgit2 knows neither the names nor the modes, so only its body is used.
    if let Some(at) = memmem::find(&text, b"\n@@ ") {
        let tab = |name: &str| if name.contains(' ') && !name.ends_with('"') { "\t" } else { "" };
        let _ = write!(out, "--- {a}{}\n+++ {b}{}", tab(a), tab(b));
        out.extend(&text[at..]);
    } else if let Some(at) = memmem::find(&text, b"GIT binary patch") {
        out.extend(&text[at..]);
        return Ok(None);
    }
    patch.line_stats().map(|(_, added, removed)| Some((added, removed))).git("count lines")
}

fn quoted(prefix: &str, path: &RelPath) -> String {
    let escape = |byte: &u8| match byte {
        b'"' | b'\\' => format!("\\{}", char::from(*byte)),
        b' '..=b'~' => char::from(*byte).into(),
        _ => format!("\\{byte:03o}"),
    };
    let name: String = path.as_bytes().iter().map(escape).collect();
    if name.contains('\\') { format!("\"{prefix}{name}\"") } else { format!("{prefix}{name}") }
}
