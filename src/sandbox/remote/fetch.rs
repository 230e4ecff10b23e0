//! The call that brings the changed files, or word that they hold what the host has guessed.

use std::collections::HashMap;
use std::io::BufRead;

use super::Remote;
use super::parts::Parts;
use super::request::Request;
use crate::control::Meter;
use crate::error::{Error, Reason, Result};
use crate::intake::tar::{Member, MemberKind};
use crate::intake::{Ask, Fetched, Findings, ListingBudget, Want};
use crate::report::Phase;
use crate::sandbox::shell::Coding;
use crate::sandbox::{Purpose, script};
use crate::store::{PackWriter, ensure_room};
use crate::tree::{Digest, Entry, FileType, Mode, RelPath, SkipReason};

/// Within one machine, a reply past this size is not compressed: gzip would take far longer than the pipe.
const BULK: u64 = 32 << 20;
/// Past this size, the padding of large tar records costs less than the writes of small ones.
const MANY_RECORDS: u64 = 1 << 20;
/// How many digits of a guess travel. The answer has the whole id.
const GUESS_DIGITS: usize = 12;

/// What has come for one file.
#[derive(Clone, Copy, Default)]
struct ReceivedFile {
    entry: Option<Entry>,
    /// As tar gave it.
    size: Option<u64>,
    /// The guess that the sandbox confirmed.
    confirmed: Option<Digest>,
}

/// Stores the members of a reply.
struct Receiver<'a> {
    remote: &'a Remote<'a>,
    wanted: &'a [Want],
    places: HashMap<&'a RelPath, usize>,
    arrivals: Vec<ReceivedFile>,
    pack: &'a mut PackWriter,
    meter: Meter<'a>,
}

impl Remote<'_> {
    pub(super) fn take(&self, wanted: &[Want], pack: &mut PackWriter) -> Result<Vec<Fetched>> {
        let outcomes = self.take_in_one_call(wanted, pack)?;
        // A guess that got no answer is dropped, since the tools that check guesses are not needed otherwise.
        let unanswered = wanted.iter().zip(&outcomes).filter(|(_, outcome)| outcome.is_none());
        let again: Vec<_> = unanswered.map(|(want, _)| Want::new(want.path.clone(), want.stat)).collect();
        let later = if again.is_empty() { Vec::new() } else { self.take_in_one_call(&again, pack)? };
        let mut later = later.into_iter().flatten();
        let settled = wanted.iter().zip(outcomes);
        settled.map(|(want, outcome)| outcome.or_else(|| later.next()).ok_or_else(|| lacking(want))).collect()
    }

    /// `None` is a file with guesses that was neither sent nor confirmed.
    fn take_in_one_call(&self, wanted: &[Want], pack: &mut PackWriter) -> Result<Vec<Option<Fetched>>> {
        let channel = &self.shell.channel;
        let total = size_of(wanted.iter());
        let unguessed = size_of(wanted.iter().filter(|want| want.guesses.is_empty()));
        let is_in_memory = self.is_on_this_machine && !channel.is_slow;
        let coding = if is_in_memory && unguessed > BULK { Coding::Plain } else { Coding::Gzip };
        let script = self.shell.script(script::FETCH).set("blocks", if total > MANY_RECORDS { "64" } else { "1" });

        let mut receiver = Receiver {
            remote: self,
            wanted,
            places: wanted.iter().enumerate().map(|(at, want)| (&want.path, at)).collect(),
            arrivals: vec![ReceivedFile::default(); wanted.len()],
            pack,
            meter: channel.control.meter(Phase::Receiving, total),
        };
        let mut budget = ListingBudget::new(&channel.limits);
        let ask = Ask::default();
        let mut parts = Parts::new(self.shell, self.scratch, &mut budget, &ask);
        self.shell.run(script, (Purpose::Export, coding), &request(wanted)?[..], |reply| {
            parts.read(reply, &mut |member, body| receiver.store(member, body))
        })?;
        for (path, content) in std::mem::take(&mut parts.confirmed) {
            receiver.confirm(&path, content)?;
        }

        let is_troubled = parts.has("troubled");
        let after = parts.into_findings()?;
        let judged = wanted.iter().zip(receiver.arrivals).map(|(want, arrival)| judge(want, arrival, &after));
        let outcomes = judged.collect::<Result<Vec<_>>>()?;
        // Tar pads a file that it cannot finish, so its failure must have an explanation.
        if is_troubled && !outcomes.contains(&Some(Err(SkipReason::StillChanging))) {
            let message = "`tar` could not read all of the changed files in the sandbox";
            return Err(Error::new(Reason::SandboxFailed, message));
        }
        Ok(outcomes)
    }
}

fn size_of<'a>(wanted: impl Iterator<Item = &'a Want>) -> u64 {
    wanted.filter_map(|want| want.stat).fold(0, |sum, stat| sum.saturating_add(stat.size))
}

fn request(wanted: &[Want]) -> Result<Vec<u8>> {
    let mut files = Vec::new();
    let mut guessed = Vec::new();
    let mut guesses = String::new();
    for want in wanted {
        if want.guesses.is_empty() {
            files.push(want.path.clone());
            continue;
        }
        guessed.push(want.path.clone());
        let starts: Vec<_> = want.guesses.iter().map(|id| id.to_string()[..GUESS_DIGITS].to_owned()).collect();
        guesses += &format!("{} {}\n", want.stat.map_or(0, |stat| stat.size), starts.join(" "));
    }
    Request::default().paths("files", &files).paths("guessed", &guessed).add("guesses", guesses).finish()
}

impl Receiver<'_> {
    fn store(&mut self, member: Member, body: &mut dyn BufRead) -> Result<()> {
        let Some(&at) = self.places.get(&member.path) else { return Ok(()) };
        self.arrivals[at].entry = match member.kind {
            MemberKind::File => {
                self.arrivals[at].size = Some(member.size);
                // The listing's sizes were checked against the disk, but a member may be larger.
                if self.wanted[at].stat.is_none_or(|stat| member.size > stat.size) {
                    ensure_room(self.remote.scratch.path(), member.size, &self.remote.shell.channel.limits)?;
                }
                let digest = self.pack.add(member.size, &mut self.meter.reading(body))?;
                digest.map(|digest| Entry::File(digest, Mode::from_bits(member.mode)))
            }
            MemberKind::Symlink(target) => Some(Entry::Link(self.pack.add_bytes(&target)?)),
            MemberKind::HardLink(first) => {
                let unsent = || format!("{} is a hard link to {first}, which was not sent", member.path);
                let entry = self.places.get(&first).and_then(|&first| self.arrivals[first].entry);
                Some(entry.ok_or_else(|| Error::new(Reason::UnsafeMember, unsent()))?)
            }
            MemberKind::Dir | MemberKind::Pipe => None,
        };
        Ok(())
    }

    /// The sandbox's word counts only for content that the host offered for that very file.
    fn confirm(&mut self, path: &RelPath, content: Digest) -> Result<()> {
        if let Some(&at) = self.places.get(path).filter(|&&at| self.wanted[at].guesses.contains(&content)) {
            self.arrivals[at].confirmed = Some(content);
            self.meter.add(self.wanted[at].stat.map_or(0, |stat| stat.size as usize))?;
        }
        Ok(())
    }
}

/// `after` has the files' stats from after they were read.
fn judge(want: &Want, arrival: ReceivedFile, after: &Findings) -> Result<Option<Fetched>> {
    if after.withheld.contains_key(&want.path) {
        return Ok(Some(Err(SkipReason::Unreadable)));
    }
    let now = after.entries.get(&want.path).copied().flatten();
    let Some(now) = now.filter(|now| want.stat.is_none_or(|before| before.stamp() == now.stamp())) else {
        let is_unanswered = now.is_none() && !want.guesses.is_empty();
        return Ok((!is_unanswered).then_some(Err(SkipReason::StillChanging)));
    };
    if want.stat.is_some() && arrival.size.is_some_and(|size| size != now.size) {
        let message = format!("`tar` and `stat` disagree on the size of {} in the sandbox", want.path);
        return Err(Error::new(Reason::SandboxFailed, message));
    }
    let confirmed = arrival.confirmed.filter(|_| now.file_type() == FileType::File);
    match arrival.entry.or(confirmed.map(|content| Entry::File(content, Mode::from_bits(now.mode)))) {
        None if want.guesses.is_empty() => Err(lacking(want)),
        entry => Ok(entry.map(Ok)),
    }
}

fn lacking(want: &Want) -> Error {
    Error::new(Reason::TransferDropped, format!("the sandbox's reply lacks {}", want.path))
}
