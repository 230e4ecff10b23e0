//! A provider over the host's `sh`, with a switch for each trap of a hosted one.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::{fs, io};

use copyback::{Provider, ProviderTransport};

use crate::support::World;

#[derive(Clone, Copy, Debug, Default)]
pub enum Output {
    #[default]
    Whole,
    /// Only this many bytes from its end.
    End(usize),
    Absent,
}

#[derive(Clone, Copy, Debug, Default)]
pub enum Files {
    #[default]
    Bytes,
    /// Changed into UTF-8, with other line ends.
    LossyText,
    /// Refused unless they are UTF-8.
    StrictText,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Traps {
    pub output: Output,
    pub files: Files,
    pub max_file: Option<usize>,
    pub max_command: Option<usize>,
    /// The sandbox's whole `PATH` is the folder `tools`.
    pub has_own_tools: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    Fail,
    Cut,
    Hang,
}

#[derive(Default)]
pub struct Log {
    pub calls: Vec<&'static str>,
    /// What is to befall the next calls of each name, in this order.
    pub mishaps: Vec<(&'static str, Mishap)>,
    /// What no transport may do, even if it recovers.
    pub offences: Vec<String>,
    pub host_files: Vec<PathBuf>,
}

#[derive(Clone)]
pub struct Mock {
    top: PathBuf,
    traps: Traps,
    busy: Arc<tokio::sync::Mutex<()>>,
    log: Arc<Mutex<Log>>,
}

impl Mock {
    pub fn new(world: &World, traps: Traps) -> Self {
        Self { top: world.path(""), traps, busy: Arc::default(), log: Arc::default() }
    }

    pub fn transport(&self) -> ProviderTransport<Self> {
        ProviderTransport::new(self.clone()).scratch("it's scratch")
    }

    pub fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap()
    }

    pub fn has_temp_files(&self) -> bool {
        let in_sandbox = fs::read_dir(self.top.join("it's scratch")).unwrap().count();
        in_sandbox > 0 || self.log().host_files.iter().any(|file| file.parent().unwrap().exists())
    }

    #[track_caller]
    pub fn assert_well_used(&self) {
        assert_eq!(self.log().offences, [""; 0]);
        assert!(!self.has_temp_files());
    }

    fn offence(&self, what: String) -> io::Error {
        self.log().offences.push(what.clone());
        io::Error::other(what)
    }

    /// Begins a call, and says whether it is to be cut.
    async fn begin(&self, name: &'static str) -> io::Result<(tokio::sync::MutexGuard<'_, ()>, bool)> {
        let busy = self.busy.try_lock().map_err(|_| self.offence(format!("{name} overlaps another call")))?;
        let mishap = {
            let mut log = self.log();
            log.calls.push(name);
            let at = log.mishaps.iter().position(|(call, _)| *call == name);
            at.map(|at| log.mishaps.remove(at).1)
        };
        match mishap {
            Some(Mishap::Fail) => Err(io::Error::new(io::ErrorKind::NotFound, "quota of the day used up")),
            Some(Mishap::Hang) => std::future::pending().await,
            _ => Ok((busy, mishap.is_some())),
        }
    }

    async fn copy(&self, name: &'static str, from: &Path, to: &Path) -> io::Result<()> {
        let (_busy, is_cut) = self.begin(name).await?;
        let mut bytes = fs::read(from)?;
        for path in [from, to] {
            if fs::metadata(path.parent().unwrap())?.permissions().mode() & 0o077 != 0 {
                return Err(self.offence(format!("{} is not private", path.display())));
            }
        }
        if self.traps.max_file.is_some_and(|most| bytes.len() > most) {
            return Err(io::Error::other("the file is too large"));
        }
        if is_cut {
            bytes.truncate(bytes.len() / 2);
        }
        let bytes = match self.traps.files {
            Files::Bytes => bytes,
            Files::LossyText if name == "upload" => bytes,
            Files::LossyText => String::from_utf8_lossy(&bytes).replace('\n', "\r\n").into(),
            Files::StrictText => String::from_utf8(bytes).map_err(io::Error::other)?.into(),
        };
        fs::File::create_new(to).and_then(|mut file| io::Write::write_all(&mut file, &bytes))
    }
}

impl Provider for Mock {
    async fn exec(&self, command: &str) -> io::Result<Option<String>> {
        let _busy = self.begin("exec").await?;
        if self.traps.max_command.is_some_and(|most| command.len() > most) {
            return Err(io::Error::other("the command is too long"));
        }
        let path =
            if self.traps.has_own_tools { self.top.join("tools").into() } else { std::env::var_os("PATH").unwrap() };
        let mut shell = tokio::process::Command::new("sh");
        shell.args(["-c", command]).env_clear().env("PATH", path).env("TOP", &self.top).current_dir(&self.top);
        let child =
            shell.process_group(0).stdin(std::process::Stdio::null()).stdout(std::process::Stdio::piped()).spawn()?;
        let output = child.wait_with_output().await?;
        if !output.status.success() {
            return Err(self.offence(format!("`{command}` ended with {}", output.status)));
        }
        let kept = match self.traps.output {
            Output::Whole => &output.stdout[..],
            Output::End(size) => &output.stdout[output.stdout.len().saturating_sub(size)..],
            Output::Absent => return Ok(None),
        };
        Ok(Some(String::from_utf8_lossy(kept).into()))
    }

    async fn upload(&self, local: &Path, remote: &str) -> io::Result<()> {
        self.log().host_files.push(local.into());
        self.copy("upload", local, &self.top.join(remote)).await
    }

    async fn download(&self, remote: &str, local: &Path) -> io::Result<()> {
        self.log().host_files.push(local.into());
        self.copy("download", &self.top.join(remote), local).await
    }
}
