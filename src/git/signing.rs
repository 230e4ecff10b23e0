//! Signing a commit through the host's `git`, which alone knows every kind of key and signer.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use git2::ObjectType;
use rustix::process::{Pid, Signal, kill_process_group};

use super::replay::{header, message};
use super::{Repo, outside};
use crate::control::{Control, TICK};
use crate::error::{IoContext, Result};
use crate::tree::{Digest, printable};

/// The workspace is locked meanwhile. This leaves time to touch a hardware key.
const PATIENCE: Duration = Duration::from_secs(15);

/// What came of signing a commit.
pub(crate) enum Signed {
    As(Digest),
    /// With the cause, in words.
    Not(String),
}

/// The host's `git`, with the repository's settings and an object store of its own in `folder`.
struct SigningGit<'a> {
    repo: &'a Repo,
    folder: &'a Path,
    control: &'a Control,
    deadline: Instant,
}

impl Repo {
    pub(crate) fn wants_signatures(&self) -> bool {
        self.settings().flag("commit.gpgSign") == Some(true)
    }

    /// Writes a signed commit with the tree, parents, author and message of `commit`. Fails only if the call is cancelled.
    pub(crate) fn sign(&self, commit: Digest, scratch: &Path, control: &Control) -> Result<Signed> {
        if !self.settings().are_trusted() {
            return Ok(Signed::Not("there is no `git` here that accepts the repository's owner".into()));
        }
        let folder = tempfile::tempdir_in(scratch).doing("create a folder in", scratch)?;
        let git = SigningGit { repo: self, folder: folder.path(), control, deadline: Instant::now() + PATIENCE };
        let signed = git.sign(commit);
        control.check()?;
        match signed {
            Ok(bytes) => self.write(ObjectType::Commit, &bytes).map(Signed::As),
            Err(cause) => Ok(Signed::Not(cause.to_string())),
        }
    }
}

/// Any failure only becomes the words of a warning.
type Outcome<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The variables that make Git name the same author and time as a commit's `text` does.
fn author_variables(text: &[u8]) -> Option<[(&'static str, OsString); 3]> {
    let (name, rest) = header(text, "author")?.split_once_str("<")?;
    let (email, time) = rest.split_once_str("> ")?;
    let value = |bytes: &[u8]| OsStr::from_bytes(bytes).to_owned();
    let time = value(&[b"@", time].concat());
    Some([("GIT_AUTHOR_NAME", value(name)), ("GIT_AUTHOR_EMAIL", value(email)), ("GIT_AUTHOR_DATE", time)])
}

impl SigningGit<'_> {
    fn sign(&self, commit: Digest) -> Outcome<Vec<u8>> {
        let links = self.repo.commit(commit)?;
        let text = self.repo.read(commit)?;

        // What the commit names may be in memory only. Git looks no deeper than these objects.
        let mut arguments = vec!["commit-tree".into(), "-S".into(), self.copy("tree", links.tree)?];
        for parent in links.parents {
            arguments.extend(["-p".into(), self.copy("commit", parent)?]);
        }
        let mut git = self.git();
        let encoding = header(&text, "encoding").unwrap_or(b"UTF-8");
        git.arg("-c").arg(OsStr::from_bytes(&[b"i18n.commitEncoding=", encoding].concat()));
        git.envs(author_variables(&text).ok_or("its author cannot be read")?);
        let signed = self.run(git.args(arguments), message(&text))?;
        self.run(self.git().args(["cat-file", "commit", str::from_utf8(&signed)?.trim()]), b"")
    }

    /// Copies one object into the store in `folder`, and gives its name.
    fn copy(&self, kind: &str, id: Digest) -> Outcome<String> {
        self.run(self.git().args(["hash-object", "-w", "--literally", "--stdin", "-t", kind]), &self.repo.read(id)?)?;
        Ok(id.to_string())
    }

    fn git(&self) -> Command {
        let mut git = outside::git(self.repo.git_dir());
        git.envs(std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"GIT_CONFIG_")));
        git.current_dir(&self.repo.work_dir).env("GIT_OBJECT_DIRECTORY", self.folder);
        let (name, email) = self.repo.user();
        git.envs([("GIT_COMMITTER_NAME", &name), ("GIT_COMMITTER_EMAIL", &email)]);
        // Nobody may be there to type a passphrase, so a signer that wants one fails at once.
        git.env_remove("GPG_TTY").envs([("SSH_ASKPASS_REQUIRE", "force"), ("SSH_ASKPASS", "false")]);
        git.process_group(0);
        git
    }

    /// Files stand in for pipes, which an agent that the signer starts would hold open.
    fn run(&self, git: &mut Command, input: &[u8]) -> Outcome<Vec<u8>> {
        let [stdin, stdout, stderr] = ["stdin", "stdout", "stderr"].map(|name| self.folder.join(name));
        fs::write(&stdin, input)?;
        git.stdin(Stdio::from(File::open(&stdin)?)).stdout(File::create(&stdout)?).stderr(File::create(&stderr)?);
        if self.wait(git.spawn()?)?.success() {
            return Ok(fs::read(stdout)?);
        }
        let said = outside::read_small(&stderr);
        let first_line = said.split(|&byte| byte == b'\n').next().unwrap_or_default();
        Err(format!("Git could not sign it ({})", printable(first_line.trim_ascii())).into())
    }

    fn wait(&self, mut child: Child) -> Outcome<ExitStatus> {
        while Instant::now() < self.deadline && self.control.check().is_ok() {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            std::thread::sleep(TICK);
        }
        kill_process_group(Pid::from_child(&child), Signal::KILL)?;
        child.wait()?;
        Err(format!("the signer did not answer within {} seconds", PATIENCE.as_secs()).into())
    }
}
