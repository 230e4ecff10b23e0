//! A script's input: a small tar of lists. Names reach the shell as data only.

use std::collections::BTreeSet;

use super::orders::append_bytes;
use crate::error::{Error, Result};
use crate::intake::Ask;
use crate::tree::{Digest, RelPath};

#[derive(Default)]
pub(super) struct Request(Vec<(String, Vec<u8>)>);

/// A path that no utility takes for an option.
pub(super) fn dotted(path: &RelPath) -> Vec<u8> {
    if path.is_root() { b".".into() } else { [b"./", path.as_bytes()].concat() }
}

impl Request {
    pub(super) fn add(mut self, name: impl Into<String>, content: impl Into<Vec<u8>>) -> Self {
        self.0.push((name.into(), content.into()));
        self
    }

    pub(super) fn paths(self, name: &str, paths: &[RelPath]) -> Self {
        self.add(name, paths.iter().flat_map(|path| dotted(path).into_iter().chain([0])).collect::<Vec<_>>())
    }

    pub(super) fn ids(self, name: &str, ids: &BTreeSet<Digest>) -> Self {
        self.add(name, ids.iter().map(|id| format!("{id}\n")).collect::<String>())
    }

    pub(super) fn path(self, name: &str, path: &RelPath) -> Self {
        self.add(name, dotted(path))
    }

    pub(super) fn ask(mut self, ask: &Ask) -> Self {
        let own = [&b".git"[..], crate::tree::SANDBOX_MARKER.as_bytes()];
        // The slashes keep a name from matching a part of another in `explore.sh`.
        let stop: Vec<_> = ask
            .stop_names
            .iter()
            .map(Vec::as_slice)
            .chain(own)
            .flat_map(|name| [b"//", name, b"//\n"].concat())
            .collect();
        self = self.paths("rules", &ask.rule_files).add("stop", stop);
        for (number, (path, wanted)) in ask.repos.iter().enumerate() {
            let name = |part| format!("repo-{number}.{part}");
            self = self.add(name("path"), dotted(path));
            self = self.ids(&name("have"), &wanted.have);
            if let Some(known) = &wanted.known {
                self = self.add(name("known"), known.ref_lines());
                self =
                    self.add(name("also"), known.head.commit.map(|commit| format!("{commit}\n")).unwrap_or_default());
            }
        }
        self
    }

    pub(super) fn finish(self) -> Result<Vec<u8>> {
        let failed = |error| Error::io("build a request", error);
        let mut archive = tar::Builder::new(Vec::new());
        for (name, content) in self.add("end", "").0 {
            append_bytes(&mut archive, name.as_ref(), &content).map_err(failed)?;
        }
        archive.into_inner().map_err(failed)
    }
}
