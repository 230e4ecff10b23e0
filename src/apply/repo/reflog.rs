//! Reflog lines. A log is replaced whole, so that no crash can tear a line.

use super::HEAD;
use super::batch::Batch;
use super::store::Refs;
use super::symbolic::WayFromHead;
use crate::apply::journal::LogLine;
use crate::apply::{RefEdit, RefTarget, RepoEdit};
use crate::error::Result;
use crate::git::{NewReflogs, timestamp};

/// Words a change of branch as Git does, since `git switch -` and `@{-1}` read it from the log.
pub(super) fn word_checkout(edits: &mut [RefEdit]) {
    let Some(head) = edits.iter_mut().find(|edit| edit.name == HEAD && edit.moves()) else { return };
    let short = |target: &RefTarget| match target {
        RefTarget::Commit(id) => id.to_string(),
        RefTarget::Branch(name) => String::from_utf8_lossy(name.strip_prefix(b"refs/heads/").unwrap_or(name)).into(),
    };
    match (&head.old, &head.new) {
        // A detached `HEAD` that follows the sandbox has moved as by a commit.
        (Some(RefTarget::Commit(_)), Some(RefTarget::Commit(_))) | (None, _) | (_, None) => {}
        (Some(old), Some(new)) => head.message = format!("checkout: moving from {} to {}", short(old), short(new)),
    }
}

/// The lines that `edit` adds to each log that is kept.
pub(super) fn lines(refs: &dyn Refs, edit: &RepoEdit) -> Result<Vec<LogLine>> {
    let now = timestamp()?;
    let one_line = |text: &str| text.replace(char::is_control, " ");
    let way = WayFromHead::of(&edit.refs);
    let mut lines = Vec::new();
    for one in edit.refs.iter().filter(|one| one.moves()) {
        let Some(new) = refs.resolve(one.new.as_ref(), &edit.refs, |edit| &edit.new)? else { continue };
        let old = refs.resolve(one.old.as_ref(), &edit.refs, |edit| &edit.old)?.unwrap_or(new.format().zero());
        let line = format!("{old} {new} {} {now}\t{}\n", one_line(&edit.identity), one_line(&one.message));
        for name in way.leading_to(&one.name).iter().copied().chain([&one.name[..]]) {
            lines.push(LogLine { name: name.to_vec(), line: line.clone().into_bytes() });
        }
    }
    Ok(lines)
}

pub(super) fn append(batch: &mut Batch, lines: &[LogLine], new_logs: NewReflogs) -> Result<()> {
    for LogLine { name, line } in lines {
        let path = batch.layout.log(name);
        let existing = batch.layout.read(&path)?;
        if existing.is_none() && !new_logs.cover(name) {
            continue;
        }
        let (mut log, _) = existing.unwrap_or_default();
        if log.last().is_some_and(|&last| last != b'\n') {
            log.push(b'\n');
        }
        log.extend(line);
        batch.put(path, &log)?;
    }
    Ok(())
}

/// Takes each line back, unless Git has written after it: then it is part of the ref's history.
pub(super) fn retract(batch: &mut Batch, lines: &[LogLine]) -> Result<()> {
    for LogLine { name, line } in lines {
        let path = batch.layout.log(name);
        let Some((log, _)) = batch.layout.read(&path)? else { continue };
        match log.strip_suffix(&line[..]) {
            Some([]) => batch.delete(path),
            Some(earlier) => batch.put(path, earlier)?,
            None => {}
        }
    }
    Ok(())
}
