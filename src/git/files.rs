//! Adding files to a Git folder as Git would: with the repository's owner and sharing mode, and whole or not at all.

use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use super::Repo;
use crate::disk::{Dir, DiskFile, Owner, SyncRound};

/// What `core.sharedRepository` asks of a new file's permissions.
#[derive(Clone, Copy)]
enum Sharing {
    AtLeast(u32),
    Exactly(u32),
}

impl Sharing {
    fn parse(setting: &str) -> Self {
        match setting.to_ascii_lowercase().as_str() {
            "" | "group" | "true" | "yes" | "on" | "1" => Self::AtLeast(0o660),
            "all" | "world" | "everybody" | "2" => Self::AtLeast(0o664),
            other => match u32::from_str_radix(other, 8) {
                Ok(bits) if bits & 0o600 == 0o600 => Self::Exactly(bits & 0o666),
                _ => Self::AtLeast(0),
            },
        }
    }

    /// The mode of a folder inside one whose mode is `above`.
    fn folder_mode(self, above: u32) -> u32 {
        let (kept, bits) = match self {
            Self::AtLeast(bits) => (above & 0o2777, bits),
            Self::Exactly(bits) => (above & 0o2000, bits),
        };
        let keeps_group = if bits & 0o060 == 0 { 0 } else { 0o2000 };
        kept | bits | (bits & 0o444) >> 2 | keeps_group
    }
}

/// A folder in a Git folder, ready for new files.
pub(super) struct GitFolder {
    pub(super) dir: Dir,
    owner: Owner,
    mode: u32,
    /// The folders that gained a folder on the way here, and are yet to be synced.
    pub(super) grown: Vec<PathBuf>,
}

impl GitFolder {
    /// Makes a file whose permissions are those of the folder, as far as `most` allows.
    pub(super) fn create(&self, name: &[u8], most: u32) -> io::Result<DiskFile> {
        let file = self.dir.create(name, 0o600)?;
        let shared = file.set_access(self.owner, Some(self.mode & most));
        shared.inspect_err(|_| drop(self.dir.remove_file(name))).map(|()| file)
    }
}

impl Repo {
    /// Opens a folder of the repository. Any that is missing on the way is made, and takes after the one above it.
    pub(super) fn git_folder(&self, path: &Path) -> io::Result<GitFolder> {
        let sharing = self.setting("core.sharedRepository").map_or(Sharing::AtLeast(0), |text| Sharing::parse(&text));
        let open = |path: &Path| {
            let dir = self.disk.dir(path)?;
            let stat = dir.own_stat()?;
            let owner = Owner { user: Some(stat.uid), group: Some(stat.gid) };
            io::Result::Ok(GitFolder { dir, owner, mode: sharing.folder_mode(stat.mode), grown: Vec::new() })
        };
        let is_missing = |folder: &&Path| *folder != self.common_dir() && !folder.exists();
        let missing: Vec<_> = path.ancestors().take_while(is_missing).collect();
        let mut grown = Vec::new();
        for folder in missing.into_iter().rev() {
            let (parent, name) = folder.parent().zip(folder.file_name()).ok_or(ErrorKind::InvalidInput)?;
            let above = open(parent)?;
            let name = name.as_encoded_bytes();
            match above.dir.make_dir(name, above.mode & 0o777) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                made => made.and_then(|()| above.dir.dir(name)?.set_access(above.owner, Some(above.mode)))?,
            }
            grown.push(parent.to_owned());
        }
        Ok(GitFolder { grown, ..open(path)? })
    }

    /// Adds immutable files to a folder of an object store, durably and in this order. One that exists is left alone.
    pub(super) fn add_object_files(&self, folder: &Path, files: Vec<(&[u8], &mut dyn Read)>) -> io::Result<()> {
        let folder = self.git_folder(folder)?;
        let mut drafts = Vec::new();
        let add = || {
            for (name, content) in files {
                if folder.dir.stat(name)?.is_none() {
                    // `git gc` clears away stale files whose names start with `tmp_`.
                    let draft = format!("tmp_copyback_{}", crate::control::random_name(12)).into_bytes();
                    let file = folder.create(&draft, 0o444)?;
                    drafts.push((draft, name));
                    let mut file = io::BufWriter::with_capacity(128 << 10, file);
                    io::copy(content, &mut file)?;
                    io::Write::flush(&mut file)?;
                }
            }
            let written = drafts.iter().map(|(draft, _)| draft.clone());
            SyncRound::new(&self.disk).files(&folder.dir, written).paths(folder.grown.clone()).run()?;
            drafts.iter().try_for_each(|(draft, name)| folder.dir.rename(draft, &folder.dir, name))?;
            folder.dir.sync()
        };
        let added = add();
        if added.is_err() {
            for (draft, _) in &drafts {
                let _ = folder.dir.remove_file(draft);
            }
        }
        added
    }
}
