//! Packing a seed's history for a sandbox whose own Git takes it in.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use super::Seed;
use crate::error::{IoContext, Result};
use crate::git::Repo;
use crate::git::history::Selection;
use crate::git::partial::PROMISOR;
use crate::tree::{Digest, RelPath};

/// The new objects of a repository, in temp files.
pub(crate) enum SeedPack {
    /// The files for `objects/pack`, if there are any.
    Whole(Vec<PathBuf>),
    /// A pack without an index, with deltas against objects that the sandbox has.
    Thin(PathBuf),
}

impl SeedPack {
    /// A file that cannot be read counts as empty, and fails when it is sent.
    pub(crate) fn size(&self) -> u64 {
        let files = match self {
            Self::Whole(files) => files,
            Self::Thin(file) => std::slice::from_ref(file),
        };
        files.iter().filter_map(|file| file.metadata().ok()).map(|meta| meta.len()).sum()
    }
}

impl Repo {
    /// The sandbox's checked-out commit `basis`, and the `known` parents of `commits`.
    pub(super) fn delta_bases(
        &self,
        commits: &[Digest],
        basis: Option<Digest>,
        known: &HashSet<Digest>,
    ) -> Result<Vec<Digest>> {
        let mut bases = Selection::default();
        bases.ids.extend(basis);
        for commit in commits.iter().filter(|_| !known.is_empty()) {
            for parent in self.commit(*commit)?.parents {
                if known.contains(&parent) && Some(parent) != basis {
                    bases.add(parent);
                }
            }
        }
        Ok(bases.ids)
    }

    /// Packs a seed's history in the new folder `scratch`, as a thin pack if that can be done.
    pub(crate) fn smallest_seed_pack(&self, seed: &Seed, scratch: &Path) -> Result<SeedPack> {
        // A partial clone may lack the bases, and needs a mark under the pack's final name.
        if !seed.objects.is_empty() && !seed.bases.is_empty() && !self.is_partial() {
            fs::create_dir_all(scratch).doing("create", scratch)?;
            let file = scratch.join("thin");
            // It fails if there is no Git, or if an object is only in our memory.
            if self.write_thin_pack(seed, &file).is_ok() {
                return Ok(SeedPack::Thin(file));
            }
        }
        let mut files = self.write_pack(&seed.objects, scratch)?;
        if let Some(pack) = files.first().filter(|_| self.is_partial()) {
            let mark = pack.with_extension(PROMISOR);
            File::create(&mark).doing("create", &mark)?;
            files.push(mark);
        }
        Ok(SeedPack::Whole(files))
    }

    fn write_thin_pack(&self, seed: &Seed, file: &Path) -> Result<()> {
        let paths = self.paths_of_objects(seed)?;
        let output = File::create(file).doing("create", file)?;
        self.program().pack_thinly(output, |pipe: &mut dyn Write| {
            seed.bases.iter().try_for_each(|base| writeln!(pipe, "-{base}"))?;
            for id in &seed.objects {
                // Git looks for a base at the same path. It reads lines of a bounded length.
                let path = paths.get(id).map(RelPath::as_bytes);
                let path = path.filter(|path| path.len() < 900 && !path.contains(&b'\n')).unwrap_or_default();
                pipe.write_all(&[format!("{id} ").as_bytes(), path, b"\n"].concat())?;
            }
            Ok(())
        })
    }

    /// A path for each of the seed's trees and blobs.
    fn paths_of_objects(&self, seed: &Seed) -> Result<HashMap<Digest, RelPath>> {
        let mut unnamed: HashSet<_> = seed.objects.iter().copied().collect();
        let staged = seed.shipped.staged.iter().filter_map(|(path, entry)| Some(((*entry)?.content()?, path.clone())));
        let mut paths: HashMap<_, _> = staged.collect();
        for commit in &seed.commits {
            self.visit(self.tree_of(Some(*commit))?, |path, node| {
                let is_new = unnamed.remove(&node.id);
                if is_new {
                    paths.insert(node.id, path.clone());
                }
                is_new
            })?;
        }
        Ok(paths)
    }
}
