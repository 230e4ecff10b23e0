//! Python's virtual environments name their project by its absolute path. Tests in a copy then run the host's code.

use std::fs;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::Advice;
use crate::report::{Warning, WarningKind};
use crate::store::Route;
use crate::tree::printable;

impl Advice<'_> {
    pub(super) fn warn_of_venv(&self) -> Option<Warning> {
        if self.scanned.record.scope.isolation.is_some() {
            return None;
        }
        let cause = self.sent_venv().or_else(|| self.active_venv())?;
        let next = match self.scanned.record.sandbox.route {
            Route::Local => {
                "Pass --isolate, which puts the copy at the workspace's path, or make a new one with --setup."
            }
            _ => "Make a new one with --setup.",
        };
        Some(Warning { kind: WarningKind::UsesHostFiles, message: format!("{cause} {next}") })
    }

    fn sent_venv(&self) -> Option<String> {
        let (walk, copies) = (self.scanned.walk, &self.scanned.copies.walk);
        // A tracked one is a test's fixture.
        let mut all = copies.entries.iter().chain(&walk.entries).map(|(path, _)| path);
        let mark = all.find(|path| path.name() == b"pyvenv.cfg" && !self.scanned.repos.is_in_index(path, false))?;
        let cause = "its scripts and editable installs name the host's paths, so they will not use the sandbox's code";
        Some(format!("{} is a virtual environment: {cause}.", mark.parent()))
    }

    fn active_venv(&self) -> Option<String> {
        let record = self.scanned.record;
        let venv = PathBuf::from(std::env::var_os("VIRTUAL_ENV").filter(|_| record.sandbox.route == Route::Local)?);
        let workspace = record.workspace.as_os_str().as_encoded_bytes();
        let names_workspace = |file: PathBuf| {
            let text = fs::read(file).unwrap_or_default();
            text.find_iter(workspace)
                .any(|at| text.get(at + workspace.len()).is_none_or(|next| b"/\r\n'\"".contains(next)))
        };
        let mut installed = entries(&venv.join("lib")).flat_map(|python| entries(&python.join("site-packages")));
        installed.any(|file| is_editable_install(&file) && names_workspace(file)).then(|| {
            let venv = printable(venv.as_os_str().as_encoded_bytes());
            format!("The active virtual environment {venv} imports this project from the host, not from the sandbox.")
        })
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn is_editable_install(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().as_encoded_bytes();
    name.ends_with(b".pth") || name.ends_with(b".egg-link") || (name.contains_str("editable") && name.ends_with(b".py"))
}
