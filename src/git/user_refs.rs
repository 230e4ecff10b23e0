//! Listing a repository's refs without opening those of Copyback's runs, of which there may be thousands.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use bstr::ByteSlice;

use super::{RefFormat, RefName, Repo};
use crate::disk::if_present;
use crate::error::{IoContext, Result};
use crate::tree::Digest;

const OURS: &str = "refs/copyback/";
/// A folder of refs with more entries than this is not walked for the sake of one run.
const CROWD: usize = 32;

pub(super) fn is_crowded(folder: &Path) -> bool {
    fs::read_dir(folder).is_ok_and(|mut entries| entries.nth(CROWD).is_some())
}

impl Repo {
    /// Every ref outside `refs/copyback/`.
    pub(crate) fn user_refs(&self) -> Result<BTreeMap<RefName, Digest>> {
        let has_many_runs = self.ref_format() != RefFormat::Reftable
            && ["pins", "runs", "rescued"].iter().any(|kind| is_crowded(&self.common_dir().join(OURS).join(kind)));
        let Some(groups) = has_many_runs.then(|| self.ref_groups()).transpose()?.flatten() else {
            let mut refs = self.refs("refs/")?;
            refs.retain(|name, _| !name.as_str().starts_with(OURS));
            return Ok(refs);
        };
        let mut refs = BTreeMap::new();
        for group in groups.iter().filter(|group| *group != OURS) {
            if group.ends_with('/') {
                refs.extend(self.refs(group)?);
            } else if let Some(name) = RefName::new(group.as_bytes()) {
                refs.extend(self.resolve(&name)?.map(|id| (name, id)));
            }
        }
        Ok(refs)
    }

    /// What lies right below `refs/`, such as `refs/heads/` and `refs/stash`. `None` if one of the names is not text.
    fn ref_groups(&self) -> Result<Option<BTreeSet<String>>> {
        let mut groups = BTreeSet::new();
        for folder in [self.common_dir().join("refs"), self.git_dir().join("refs")] {
            for entry in if_present(fs::read_dir(&folder)).doing("list", &folder)?.into_iter().flatten() {
                let entry = entry.doing("list", &folder)?;
                let end: &[u8] = if entry.path().is_dir() { b"/" } else { b"" };
                groups.insert([entry.file_name().as_encoded_bytes(), end].concat());
            }
        }
        let path = self.common_dir().join("packed-refs");
        let packed = if_present(fs::read(&path)).doing("read", &path)?.unwrap_or_default();
        for (_, name) in packed.lines().filter_map(|line| line.split_once_str(" refs/")) {
            groups.extend(name.split_inclusive(|&byte| byte == b'/').next().map(Vec::from));
        }
        Ok(groups.iter().map(|group| Some(format!("refs/{}", group.to_str().ok()?))).collect())
    }
}
