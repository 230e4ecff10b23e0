//! Reading what `staged.sh` found in a repository's index.

use std::collections::HashSet;

use crate::error::Result;
use crate::git::Staged;
use crate::sandbox::reply::corrupt;
use crate::tree::{Digest, RelPath};

/// `raw` is Git's raw diff: `:MODE MODE OLD NEW STATUS`, then the path. `edited` lists paths.
pub(super) fn parse(raw: &[Vec<u8>], edited: &[Vec<u8>]) -> Result<Vec<Staged>> {
    let edited: HashSet<_> = edited.iter().collect();
    let mut staged = Vec::new();
    for pair in raw.chunks(2) {
        let [header, path] = pair else { return Err(corrupt()) };
        let mut ids = header.split(|&byte| byte == b' ').skip(2).map(Digest::from_hex);
        let (Some(Some(old)), Some(Some(blob))) = (ids.next(), ids.next()) else { return Err(corrupt()) };
        staged.push(Staged {
            path: RelPath::new(&path[..]).map_err(|_| corrupt())?,
            blob,
            committed: (old != old.format().zero()).then_some(old),
            is_in_file: !edited.contains(path),
        });
    }
    Ok(staged)
}
