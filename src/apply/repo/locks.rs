//! Git's `.lock` files. Ours are links that point at the transaction's token: one call makes the lock and signs it, so
//! that recovery never removes the lock of a running Git.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::layout::GitFolders;
use crate::apply::host_changed;
use crate::disk::{Dir, Owner, if_present, is_refused};
use crate::error::{Error, IoContext, Reason, Result};
use crate::tree::{FileType, printable};

/// Long enough for the `git status` of an editor or a prompt.
const PATIENCE: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(10);

/// Locks each of `files`. A lock that this transaction holds already is kept.
pub(super) fn acquire(layout: &GitFolders, files: &[PathBuf], token: &str) -> Result<()> {
    let mut deadline = None;
    for file in files {
        let lock = lock_of(file);
        let shown = |path: &Path| printable(path.as_os_str().as_encoded_bytes());
        loop {
            match layout.make_parent(&lock).and_then(|(dir, name)| try_acquire(&dir, name, token)) {
                Ok(true) => break,
                Ok(false) => {}
                // Git prunes empty folders, and may have taken the one just made.
                Err(error) if error.kind() == ErrorKind::NotFound && layout.git_dir.is_dir() => {}
                Err(error) if error.kind() == ErrorKind::NotADirectory => return Err(host_changed(shown(file))),
                Err(error) => return Err(error).doing("create", &lock),
            }
            if Instant::now() > *deadline.get_or_insert_with(|| Instant::now() + PATIENCE) {
                let message = format!("Git holds {}; if no Git command is running, remove it", shown(&lock));
                return Err(Error::new(Reason::GitLocked, message));
            }
            std::thread::sleep(POLL);
        }
    }
    Ok(())
}

fn try_acquire(dir: &Dir, name: &[u8], token: &str) -> io::Result<bool> {
    let made = match dir.symlink(name, token.as_bytes(), Owner::default()) {
        // Without links, a crash can leave an unsigned lock, as it can with Git.
        Err(error) if is_refused(&error) => dir
            .create(name, 0o666)
            .and_then(|mut file| file.write_all(token.as_bytes()).inspect_err(|_| drop(dir.remove_file(name)))),
        other => other,
    };
    match made {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => is_ours(dir, name, token),
        other => other.map(|()| true),
    }
}

/// Removes the lock on `file`, if it is this transaction's.
pub(super) fn release(layout: &GitFolders, file: &Path, token: &str) -> Result<()> {
    let lock = lock_of(file);
    let release = |(dir, name): (Dir, _)| if is_ours(&dir, name, token)? { dir.remove_file(name) } else { Ok(()) };
    if_present(layout.disk.locate(&lock).and_then(release)).map(drop).doing("remove", &lock)
}

fn is_ours(dir: &Dir, name: &[u8], token: &str) -> io::Result<bool> {
    let signature = match dir.stat(name)? {
        Some(stat) if stat.file_type() == FileType::Link => dir.read_link(name),
        Some(stat) if stat.file_type() == FileType::File && stat.size == token.len() as u64 => dir.read(name),
        _ => return Ok(false),
    };
    Ok(if_present(signature)?.is_some_and(|signature| signature == token.as_bytes()))
}

fn lock_of(file: &Path) -> PathBuf {
    let mut lock = file.as_os_str().to_owned();
    lock.push(".lock");
    lock.into()
}
