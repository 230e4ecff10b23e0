//! The short scripts, which are the same for every sandbox: claiming a folder, checking it, and giving it up.

use std::ffi::{OsStr, OsString};
use std::io::{BufRead, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::call::Connection;
use super::loader::{CANNOT_UNPACK, Input, Parcel};
use super::probe::{KnownAbilities, LEAST, choked_on_bytes};
use super::reply::{self, corrupt};
use super::script::{self, Script};
use super::{Channel, ClaimedFolder, Claiming, Place, Purpose, silence};
use crate::control::random_name;
use crate::error::{Error, IoContext, Reason, Result};
use crate::git::Repo;
use crate::intake::IdentityEvidence;
use crate::store::{Carries, Claim, Clearance, OfSandbox, RunRecord};
use crate::tree::Time;

/// A sandbox's shell.
#[derive(Clone)]
pub(crate) struct Shell {
    pub(crate) channel: Channel,
    pub(crate) place: Place,
    /// Whether the folder is the host's own, and can be read directly.
    pub(crate) is_local: bool,
    /// The `PATH` of our scripts, if not the one that they inherit.
    pub(crate) search_path: Option<OsString>,
}

/// Whether a reply is worth compressing.
#[derive(Clone, Copy)]
pub(super) enum Coding {
    Plain,
    Gzip,
}

/// Reads a short reply, or a short part of one.
pub(super) fn short(input: impl Read) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    input.take(1 << 20).read_to_end(&mut text).map_err(|error| Error::io("read the sandbox's reply", error))?;
    Ok(text)
}

impl Shell {
    pub(super) fn script(&self, files: script::Files) -> Script {
        let mut script = Script::new(files).set("dir", self.place.path.as_os_str().as_bytes());
        if let Some(path) = &self.search_path {
            script = script.set("PATH", path.as_bytes());
        }
        script.set("owner", &self.place.marker.owner).set("epoch", self.place.marker.epoch.to_string())
    }

    pub(super) fn run<T>(
        &self,
        script: Script,
        (purpose, coding): (Purpose, Coding),
        input: impl Input,
        parse: impl FnOnce(&mut dyn BufRead) -> Result<T>,
    ) -> Result<T> {
        let nonce = random_name(20);
        let script =
            script.set("nonce", &nonce).set("coding", if matches!(coding, Coding::Gzip) { "gzip" } else { "plain" });
        let Some(known) = &self.channel.known else {
            let script = script.set("armor", "").text();
            return self.channel.call(script, purpose, input, |connection| reply::read(connection, &nonce, parse));
        };
        let mut parse = Some(parse);
        let mut read = |connection: &mut Connection| {
            reply::read(connection, &nonce, |payload| parse.take().ok_or_else(corrupt)?(payload))
        };
        if known.get().is_none() {
            match input.in_memory() {
                Some(bytes) => {
                    if let Some(outcome) = self.run_with_probe(&script, purpose, bytes, &nonce, known, &mut read) {
                        return outcome;
                    }
                }
                // An input that can be sent only once gets no second try, so an empty script probes the channel first.
                None => {
                    self.ask(Script::new(script::NOTHING), purpose)?;
                }
            }
        }
        let Some(bytes) = input.in_memory() else { return self.run_loaded(&script, purpose, input, known, read) };
        let before = known.get();
        match self.run_loaded(&script, purpose, bytes, known, &mut read) {
            Err(_) if known.get() != before => self.run_loaded(&script, purpose, bytes, known, read),
            outcome => outcome,
        }
    }

    /// Runs a script through the loader. If that could not unpack it, nothing has run, and `known` learns of it.
    fn run_loaded<T>(
        &self,
        script: &Script,
        purpose: Purpose,
        input: impl Input,
        known: &KnownAbilities,
        read: impl FnOnce(&mut Connection) -> Result<T>,
    ) -> Result<T> {
        let parcel = Parcel::new(script, input, known.get().unwrap_or(LEAST));
        let parcel = parcel.map_err(|error| Error::io("build a request", error))?;
        self.channel.call(parcel.argument, purpose, parcel.input, |connection| {
            let outcome = read(connection);
            if !connection.has_replied && connection.last_words().lines().any(|line| line == CANNOT_UNPACK) {
                known.give_up_compression();
            }
            outcome
        })
    }

    /// Runs a script and learns what the channel carries. Gives `None` if the call failed only for want of knowing that.
    fn run_with_probe<T>(
        &self,
        script: &Script,
        purpose: Purpose,
        input: &[u8],
        nonce: &str,
        known: &KnownAbilities,
        read: impl FnOnce(&mut Connection) -> Result<T>,
    ) -> Option<Result<T>> {
        let parcel = Parcel::probing(script, input, nonce);
        let outcome = self.channel.call(parcel.argument, purpose, parcel.input, |connection| {
            connection.overheard.expect_findings(nonce);
            let outcome = read(connection).map_err(|error| {
                // A channel that was never seen to work is not tried again for a fault in its setup.
                let is_silent = error.reason() == Reason::TransferDropped && !connection.has_replied;
                if is_silent && purpose == Purpose::Stage && silence::is_lasting(&connection.last_words()) {
                    return Error::new(Reason::TransportUnavailable, error);
                }
                error
            });
            let has_choked = || choked_on_bytes(&connection.complaints()).then_some(LEAST);
            let Some(found) = connection.overheard.findings()?.or_else(has_choked) else { return outcome.map(Some) };
            tracing::debug!(?found, "probed the channel");
            known.learn(found);
            if !connection.has_replied && found.input == Carries::Text { Ok(None) } else { outcome.map(Some) }
        });
        outcome.transpose()
    }

    pub(super) fn ask(&self, script: Script, purpose: Purpose) -> Result<Vec<u8>> {
        self.run(script, (purpose, Coding::Plain), &[][..], |reply| short(reply))
    }

    /// Claims the folder. An empty path stands for a scratch folder of the sandbox's choosing.
    ///
    /// Another run's sandbox is taken only if its marker is `evicted`.
    pub(crate) fn prepare(
        &self,
        record: &RunRecord,
        state: &Path,
        evicted: &[u8],
        _: &Clearance<OfSandbox>,
    ) -> Result<Claiming> {
        let workspace: &Path = &record.workspace;
        let meta = workspace.metadata().doing("read", workspace)?;
        let (state_meta, state) =
            state.metadata().and_then(|meta| Ok((meta, state.canonicalize()?))).doing("read", state)?;
        let mut storage = Vec::new();
        for folder in Repo::storage(workspace) {
            let meta = folder.metadata().doing("read", &folder)?;
            storage.extend([folder.into_os_string(), format!("{}:{}", meta.dev(), meta.ino()).into()]);
        }
        let script = (self.script(script::PREPARE))
            .arguments(storage.iter().map(|word| word.as_bytes()))
            .set("state", state.as_os_str().as_bytes())
            .set("state_stat", format!("{}:{}", state_meta.dev(), state_meta.ino()))
            .set("existing", record.existing().to_string())
            .set("reused", if record.has_reused_folder() { "yes" } else { "" })
            .set("evicted", evicted)
            .set("default_name", record.scratch_name())
            .set("tools", if self.is_local { "" } else { "tar xargs sort sed grep" })
            .set("workspace", workspace.as_os_str().as_bytes())
            .set("workspace_stat", format!("{}:{}:{}", meta.dev(), meta.ino(), meta.mtime()));
        parse_claiming(&self.ask(script, Purpose::Stage)?)
    }

    /// The folder's absolute path, as [`Self::prepare`] would give it.
    pub(crate) fn resolve_path(&self) -> Result<PathBuf> {
        let path = self.ask(self.script(script::LOCATE), Purpose::Control)?;
        Ok(OsStr::from_bytes(&path).into())
    }

    /// Fails if the folder is gone or another run's.
    pub(crate) fn identity_evidence(&self) -> Result<IdentityEvidence> {
        self.judge_identity(&self.ask(self.script(script::IDENTITY), Purpose::Control)?)
    }

    /// Judges two lines: the marker's, and the folder's identity.
    pub(super) fn judge_identity(&self, text: &[u8]) -> Result<IdentityEvidence> {
        let mut lines = text.split(|&b| b == b'\n');
        let age = self.place.marker.age_of(lines.next().unwrap_or_default())?;
        let is_same =
            lines.next().is_some_and(|identity| !identity.is_empty() && identity == self.place.identity.as_bytes());
        Ok(match age {
            Some(age) => age.into(),
            None if is_same && self.place.identity.contains(':') => IdentityEvidence::Identity,
            None if is_same => IdentityEvidence::Inode,
            None => IdentityEvidence::None,
        })
    }

    /// Removes the marker, and as much else as `claim` covers. Gives `false` if the folder cannot be shown to be ours.
    ///
    /// It fails, and removes nothing, if anything there was written at or after `since`.
    pub(crate) fn clean(&self, claim: Claim, since: Option<Time>, _: &Clearance<OfSandbox>) -> Result<bool> {
        let claim = match claim {
            Claim::Folder => "folder",
            Claim::Contents => "contents",
            Claim::StagedPaths | Claim::Marker => "staged_paths",
        };
        let files = if since.is_some() { script::CLEAN_UNWRITTEN } else { script::CLEAN };
        let script = self.script(files).since(since).set("claim", claim).set("identity", &self.place.identity);
        Ok(self.ask(script, Purpose::Control)? == b"gone")
    }
}

/// Reads the reply of `prepare.sh`.
fn parse_claiming(text: &[u8]) -> Result<Claiming> {
    if let Some(marker) = text.strip_prefix(b"occupied ") {
        return Ok(Claiming::Occupied(marker.into()));
    }
    let (facts, path) = text.split_at(memchr::memchr(b'\n', text).ok_or_else(corrupt)?);
    let facts = String::from_utf8_lossy(facts);
    let [claim, lfs, gzip, git_version, identity] = facts.split(' ').collect::<Vec<_>>()[..] else {
        return Err(corrupt());
    };
    let is_adopted = claim == "adopted";
    let claim = match claim {
        "folder" => Some(Claim::Folder),
        "contents" => Some(Claim::Contents),
        "staged_paths" => Some(Claim::StagedPaths),
        "adopted" | "vacant" => Some(Claim::Marker),
        _ => None,
    };
    Ok(Claiming::Done(ClaimedFolder {
        path: OsStr::from_bytes(&path[1..]).into(),
        identity: identity.into(),
        claim,
        is_adopted,
        has_lfs: lfs == "lfs",
        has_gzip: gzip == "gzip",
        git_version: git_version.into(),
    }))
}
