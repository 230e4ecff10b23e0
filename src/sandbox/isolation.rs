//! `--isolate`: confining a local program with bubblewrap, with its copy at the workspace's own path.
//!
//! Only the program is confined. Its wrapper stays outside, where the program cannot forge the record of its stop.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::Environment;
use crate::error::{Error, IoContext, Reason, Result};
use crate::store::{Isolation, RunRecord};
use crate::tree::printable;

/// bubblewrap dies of these, and takes the program with it before that has had its say.
const SIGNALS: &str = "INT,QUIT,TERM";

pub(crate) struct Confinement<'a> {
    record: &'a RunRecord,
    isolation: &'a Isolation,
    state: &'a Path,
}

impl<'a> Confinement<'a> {
    /// `None` unless the run is isolated. `state` is the state folder.
    pub(crate) fn of(record: &'a RunRecord, state: &'a Path) -> Option<Self> {
        Some(Self { record, isolation: record.scope.isolation.as_ref()?, state })
    }

    /// Fails unless programs can be confined on this machine. It needs no sandbox yet.
    pub(crate) fn check(&self) -> Result<()> {
        self.try_out(&self.bubblewrap(["--tmpfs".into(), self.record.workspace.as_os_str().into()])?)
    }

    /// The words that confine the command which follows them. They have just been seen to work.
    pub(crate) fn prefix(&self) -> Result<Vec<OsString>> {
        let (copy, workspace) = (self.record.sandbox.path.as_os_str(), self.record.workspace.as_os_str());
        let mount = ["--bind".into(), copy.into(), workspace.into(), "--chdir".into(), self.record.origin().into()];
        let plain = self.bubblewrap(mount)?;
        if let Some(shielded) = self.shielded(&plain).filter(|shielded| self.try_out(shielded).is_ok()) {
            return Ok(shielded);
        }
        self.try_out(&plain).map(|()| plain)
    }

    /// The variables that the program needs otherwise than its wrapper has them.
    pub(crate) fn environment(&self) -> Environment {
        let mut environment = Environment::default();
        environment.set("TMPDIR", "/tmp".as_ref());
        if let Some(above) = self.record.workspace.parent() {
            environment.set("GIT_CEILING_DIRECTORIES", above.as_os_str());
        }
        if let Some(path) = env::var_os("PATH") {
            environment.set("PATH", &path);
        }
        environment
    }

    /// The `PATH` for what runs outside the confinement: without the folders in which the program could plant a tool.
    pub(crate) fn search_path(&self) -> OsString {
        let own = [&self.record.workspace, &self.record.sandbox.path];
        let exposed: Vec<_> = own.into_iter().chain(&self.isolation.writable).filter(|top| top.is_absolute()).collect();
        let is_exposed = |folder: &Path| exposed.iter().any(|top| folder.starts_with(&***top));
        let is_safe = |folder: &PathBuf| {
            folder.is_absolute() && !is_exposed(folder) && folder.canonicalize().is_ok_and(|real| !is_exposed(&real))
        };
        let safe = env::join_paths(env::split_paths(&env::var_os("PATH").unwrap_or_default()).filter(is_safe));
        // A shell takes an empty `PATH` for the current folder.
        safe.ok().filter(|path| !path.is_empty()).unwrap_or_else(|| "/usr/bin:/bin".into())
    }

    fn find(&self, program: &str) -> Option<OsString> {
        let search_path = self.search_path();
        env::split_paths(&search_path).map(|folder| folder.join(program)).find(|path| path.is_file()).map(Into::into)
    }

    /// bubblewrap with its options, of which `at_workspace` mount something at the workspace's path.
    fn bubblewrap(&self, at_workspace: impl IntoIterator<Item = OsString>) -> Result<Vec<OsString>> {
        if !cfg!(target_os = "linux") {
            return Err(unavailable("it works only on Linux", "use --via or --ssh to reach a container or a machine"));
        }
        let install = "install it, as with `apt install bubblewrap`";
        let mut words = vec![self.find("bwrap").ok_or_else(|| unavailable("bubblewrap (bwrap) is missing", install))?];
        let fixed = "--unshare-user --unshare-pid --unshare-ipc --cap-drop ALL --die-with-parent \
                     --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp";
        words.extend(fixed.split(' ').map(OsString::from));
        words.extend(self.isolation.is_offline.then(|| "--unshare-net".into()));
        // A later mount covers an earlier one, so no writable folder opens up the state folder or the workspace.
        for path in &self.isolation.writable {
            words.extend(["--bind".into(), path.as_os_str().into(), path.as_os_str().into()]);
        }
        words.extend(["--tmpfs".into(), self.state.canonicalize().doing("find", self.state)?.into()]);
        words.extend(at_workspace);
        words.push("--".into());
        Ok(words)
    }

    /// The same, where only the program heeds [`SIGNALS`]. Not every `env` has the flags for that.
    fn shielded(&self, bubblewrap: &[OsString]) -> Option<Vec<OsString>> {
        let env = self.find("env")?;
        let ignore = [env.clone(), format!("--ignore-signal={SIGNALS}").into()];
        let heed = [env, format!("--default-signal={SIGNALS}").into()];
        Some([&ignore[..], bubblewrap, &heed].concat())
    }

    fn try_out(&self, prefix: &[OsString]) -> Result<()> {
        let mut trial = Command::new(&prefix[0]);
        trial.args(&prefix[1..]).args(["sh", "-c", ":"]).env("PATH", self.search_path()).stdin(Stdio::null());
        let said = match trial.output() {
            Ok(output) if output.status.success() => return Ok(()),
            Ok(output) => printable(output.stderr.trim_ascii()),
            Err(error) => error.to_string(),
        };
        let next =
            "it needs user namespaces, which a container or a security policy may forbid, and every --writable path";
        Err(unavailable(&format!("bubblewrap failed ({said})"), next))
    }
}

fn unavailable(cause: &str, next: &str) -> Error {
    Error::new(
        Reason::IsolationUnavailable,
        format!("nothing was run, since --isolate cannot confine it: {cause}; {next}"),
    )
}
