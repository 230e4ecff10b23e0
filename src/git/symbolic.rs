//! Branches that are symbolic refs, such as a `master` that leads to `main`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::{RefFormat, RefName, Repo, outside};
use crate::error::Result;

/// How many symbolic refs Git follows.
pub(crate) const LONGEST_CHAIN: usize = 5;

impl Repo {
    pub(crate) fn is_symbolic(&self, name: &RefName) -> Result<bool> {
        if self.ref_format() == RefFormat::Files {
            return Ok(self.follow_files(name.as_str().into()) != name.as_str().as_bytes());
        }
        Ok(self.program().ask_whether("read a ref", &["symbolic-ref", "-q", name.as_str()])?.is_some())
    }

    /// The ref at which the way from `name` ends. Among files, a symbolic ref is never packed.
    pub(super) fn follow_files(&self, mut name: Vec<u8>) -> Vec<u8> {
        for _ in 0..LONGEST_CHAIN {
            let text = outside::read_small(&self.common_dir().join(OsStr::from_bytes(&name)));
            let Some(next) = text.strip_prefix(b"ref:") else { break };
            name = next.trim_ascii().to_vec();
        }
        name
    }
}
