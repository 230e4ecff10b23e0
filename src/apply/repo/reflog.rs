//! Reflog lines. A log is replaced whole, so that no crash can tear a line.

use std::time::{SystemTime, UNIX_EPOCH};

use super::HEAD;
use super::batch::Batch;
use super::refs::RefFiles;
use crate::apply::journal::LogLine;
use crate::apply::{RefEdit, RefTarget, RepoEdit};
use crate::error::Result;

/// The lines that `edit` adds. If `HEAD` gets one because its branch moves, `HEAD` joins the refs to compare.
pub(super) fn lines(refs: &RefFiles, edit: &mut RepoEdit) -> Result<Vec<LogLine>> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let one_line = |text: &str| text.replace(char::is_control, " ");
    let listed_head = edit.refs.iter().find(|edit| edit.name == HEAD);
    let resting_head = match listed_head {
        Some(head) => head.old.clone().filter(|_| !head.moves()),
        None => refs.get(HEAD)?,
    };
    let mut lines = Vec::new();
    for one in edit.refs.iter().filter(|one| one.moves()) {
        let Some(new) = refs.resolve(one.new.as_ref(), &edit.refs, |edit| &edit.new)? else { continue };
        let old = refs.resolve(one.old.as_ref(), &edit.refs, |edit| &edit.old)?.unwrap_or(new.format().zero());
        let line = format!("{old} {new} {} {now} +0000\t{}\n", one_line(&edit.identity), one_line(&one.message));
        if matches!(&resting_head, Some(RefTarget::Branch(branch)) if *branch == one.name) {
            lines.push(LogLine { name: HEAD.to_vec(), line: line.clone().into_bytes() });
        }
        lines.push(LogLine { name: one.name.clone(), line: line.into_bytes() });
    }
    if listed_head.is_none() && lines.iter().any(|line| line.name == HEAD) {
        let (old, new) = (resting_head.clone(), resting_head);
        edit.refs.push(RefEdit { name: HEAD.to_vec(), old, new, message: String::new() });
    }
    Ok(lines)
}

pub(super) fn append(batch: &mut Batch, lines: &[LogLine]) -> Result<()> {
    for LogLine { name, line } in lines {
        let path = batch.layout.log(name);
        let (mut log, _) = batch.layout.read(&path)?.unwrap_or_default();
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
