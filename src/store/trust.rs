//! Which `copyback.toml` a person has vouched for, in each workspace.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::Store;
use super::codec::Framed;
use crate::error::{IoContext, Result};

const FOLDER: &str = "trust";

/// The settings file and the files that it names, by those names.
#[derive(Debug, Default)]
pub(crate) struct Trust {
    pub(crate) files: BTreeMap<String, TrustedFile>,
}

#[derive(Debug)]
pub(crate) struct TrustedFile {
    pub(crate) hash: [u8; 32],
    /// For showing a later difference. It has no variable's value.
    pub(crate) text: String,
}

pub(crate) fn hash_of(bytes: &[u8]) -> [u8; 32] {
    Sha256::digest(bytes).into()
}

impl Store {
    fn trust_path(&self, workspace: &Path) -> PathBuf {
        self.home.join(FOLDER).join(hex::encode(hash_of(workspace.as_os_str().as_encoded_bytes())))
    }

    /// `None` if nothing is trusted in `workspace`.
    pub(crate) fn trust(&self, workspace: &Path) -> Result<Option<Trust>> {
        let path = self.trust_path(workspace);
        if !path.try_exists().doing("read", &path)? {
            return Ok(None);
        }
        let advise = |_: &str| format!("{} cannot be read; run `copyback trust` again", path.display());
        Trust::load(&path).map(Some).map_err(|error| error.reworded(advise))
    }

    pub(crate) fn set_trust(&self, workspace: &Path, trust: &Trust) -> Result<()> {
        self.folder(FOLDER)?;
        let path = self.trust_path(workspace);
        self.disk.replace(&path, &trust.encode()?).doing("write", &path)
    }

    /// Gives whether anything was trusted.
    pub(crate) fn forget_trust(&self, workspace: &Path) -> Result<bool> {
        let path = self.trust_path(workspace);
        if !path.exists() {
            return Ok(false);
        }
        self.disk.remove_tree(&path).doing("remove", &path)?;
        Ok(true)
    }
}
