//! Finding out from `/proc` whether any process still uses a folder.

use std::collections::HashSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bstr::ByteSlice;

use super::SPARE;
use crate::store::Scratch;

/// A process that is ending cannot be looked into for a moment.
const LOOKS: usize = 4;
const PAUSE: Duration = Duration::from_millis(5);

/// The clock ticks since the machine started, as `/proc` counts them.
pub(super) fn ticks() -> Option<u64> {
    let uptime = fs::read_to_string("/proc/uptime").ok()?;
    uptime.split(' ').next()?.replace('.', "").parse().ok()
}

/// Whether it is certain that no process has its working folder, an open file, a mapping or a mount in the spare.
///
/// Another user's process, which cannot be looked into, could not have entered the state folder. One of this user's
/// that hides, as `ssh-agent` does, counts as using the spare if it started at the tick `since` or later.
pub(super) fn is_unused(scratch: &Scratch, since: u64) -> bool {
    // The random name shows in every path that leads into the spare, also as a container sees it.
    let mut search = Search { name: format!("{}/{SPARE}", scratch.name()), namespaces: HashSet::new() };
    let Ok(all) = entries(Path::new("/proc")) else { return false };
    let is_process = |path: &&PathBuf| path.file_name().is_some_and(|name| name.as_encoded_bytes()[0].is_ascii_digit());
    Path::new("/proc/self/cwd").exists() && all.iter().filter(is_process).all(|process| search.clears(process, since))
}

struct Search {
    name: String,
    /// The mount namespaces that were searched already.
    namespaces: HashSet<PathBuf>,
}

impl Search {
    /// Whether `process` is known not to use the spare.
    fn clears(&mut self, process: &Path, since: u64) -> bool {
        for _ in 0..LOOKS {
            match self.finds_use_by(process) {
                Ok(is_used) => return !is_used,
                Err(_) if !process.exists() => return true,
                Err(error) if error.kind() == ErrorKind::PermissionDenied && !may_be_commands_child(process, since) => {
                    return !self.finds_mount_of(process);
                }
                Err(error) => tracing::debug!(%error, process = %process.display(), "cannot look into a process"),
            }
            std::thread::sleep(PAUSE);
        }
        false
    }

    fn finds_use_by(&mut self, process: &Path) -> io::Result<bool> {
        // Each thread can have a working folder of its own, and the first may have ended before the others.
        let mut live = None;
        for thread in entries(&process.join("task"))? {
            match self.leads_in(&thread.join("cwd"))? {
                Some(true) => return Ok(true),
                Some(false) => live = live.or(Some(thread)),
                None => {}
            }
        }
        let Some(thread) = live else { return Ok(false) };
        for link in entries(&thread.join("fd"))?.into_iter().chain([thread.join("root")]) {
            if self.leads_in(&link)? == Some(true) {
                return Ok(true);
            }
        }
        Ok(fs::read(thread.join("maps"))?.contains_str(&self.name) || self.finds_mount_of(&thread))
    }

    /// Anyone may read a process's mounts.
    fn finds_mount_of(&mut self, process: &Path) -> bool {
        let is_new = fs::read_link(process.join("ns/mnt")).map_or(true, |namespace| self.namespaces.insert(namespace));
        is_new && fs::read(process.join("mountinfo")).is_ok_and(|mounts| mounts.contains_str(&self.name))
    }

    /// `None` if the link is gone.
    fn leads_in(&self, link: &Path) -> io::Result<Option<bool>> {
        match fs::read_link(link) {
            Ok(target) => Ok(Some(target.as_os_str().as_encoded_bytes().contains_str(&self.name))),
            // The link of a thread that has just ended is forbidden.
            Err(error) if has_ended(&error) || link.symlink_metadata().is_err_and(|error| has_ended(&error)) => {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }
}

/// Whether the process is this user's, is alive, and started at the tick `since` or later.
fn may_be_commands_child(process: &Path, since: u64) -> bool {
    let read = |name| fs::read(process.join(name)).map(|text| text.to_str_lossy().into_owned());
    let (Ok(status), Ok(stat)) = (read("status"), read("stat")) else { return false };
    let user = status.lines().find_map(|line| line.strip_prefix("Uid:")?.split_whitespace().next()?.parse().ok());
    // The fields from the third on follow the program's name, and the start is the 22nd.
    let fields: Vec<_> = stat.rsplit(')').next().unwrap_or_default().split_whitespace().collect();
    let started = fields.get(19).and_then(|ticks| ticks.parse::<u64>().ok());
    fields.first() != Some(&"Z")
        && user.is_none_or(|user: u32| user == rustix::process::getuid().as_raw())
        && started.is_none_or(|started| started >= since)
}

fn has_ended(error: &io::Error) -> bool {
    error.kind() == ErrorKind::NotFound || rustix::io::Errno::from_io_error(error) == Some(rustix::io::Errno::SRCH)
}

fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}
