//! A long-lived `git cat-file`, which answers one question about an object at a time.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::process::{ChildStdin, ChildStdout, Stdio};

use git2::ObjectType;

use super::program::{Program, Running, start};
use crate::error::{Error, Reason, Result};
use crate::tree::Digest;

/// What is asked for. Only Git 2.36 and later can switch between the two in one process.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Detail {
    Header,
    Content,
}

pub(super) struct Object {
    pub(super) id: Digest,
    pub(super) kind: ObjectType,
    pub(super) size: u64,
    /// Empty unless the content was asked for.
    pub(super) bytes: Vec<u8>,
}

/// Its process starts at the first question, and ends when this is dropped.
pub(super) struct CatFile {
    detail: Detail,
    process: Option<Process>,
}

struct Process {
    questions: ChildStdin,
    answers: BufReader<ChildStdout>,
    _running: Running,
}

impl CatFile {
    pub(super) fn new(detail: Detail) -> Self {
        Self { detail, process: None }
    }

    /// Looks up a whole or shortened id.
    pub(super) fn find(&mut self, program: &Program, digits: &str) -> Result<Option<Object>> {
        let mut process = match self.process.take() {
            Some(process) => process,
            None => self.start(program)?,
        };
        // Git dies of a damaged object, and an old one of a promised object too. The next question starts another.
        let answer = process.ask(digits, self.detail).map_err(|error| {
            Error::new(Reason::Git, format!("cannot read the Git object {digits}")).caused_by(error)
        })?;
        self.process = Some(process);
        Ok(answer)
    }

    fn start(&self, program: &Program) -> Result<Process> {
        let mode = if self.detail == Detail::Header { "--batch-check" } else { "--batch" };
        let mut running = start(program.command(&["cat-file", mode]).stdin(Stdio::piped()).stdout(Stdio::piped()))?;
        let pipes = running.0.stdin.take().zip(running.0.stdout.take());
        let (questions, answers) = pipes.ok_or_else(|| Error::new(Reason::Git, "cannot talk to `git cat-file`"))?;
        Ok(Process { questions, answers: BufReader::with_capacity(1 << 16, answers), _running: running })
    }
}

impl Process {
    fn ask(&mut self, digits: &str, detail: Detail) -> io::Result<Option<Object>> {
        self.questions.write_all(format!("{digits}\n").as_bytes())?;
        let mut line = String::new();
        self.answers.read_line(&mut line)?;
        if line.ends_with(" missing\n") || line.ends_with(" ambiguous\n") {
            return Ok(None);
        }
        let mut object = parse_header(&line).ok_or(ErrorKind::InvalidData)?;
        if detail == Detail::Content {
            self.answers.by_ref().take(object.size).read_to_end(&mut object.bytes)?;
            // A newline follows the content, so this fails if that was cut off.
            self.answers.read_exact(&mut [0])?;
        }
        Ok(Some(object))
    }
}

fn parse_header(line: &str) -> Option<Object> {
    let mut words = line.strip_suffix('\n')?.split(' ');
    let id = Digest::from_hex(words.next()?.as_bytes())?;
    let kinds = [ObjectType::Commit, ObjectType::Tree, ObjectType::Blob, ObjectType::Tag];
    let name = words.next()?;
    let kind = kinds.into_iter().find(|kind| kind.str() == name)?;
    Some(Object { id, kind, size: words.next()?.parse().ok()?, bytes: Vec::new() })
}
