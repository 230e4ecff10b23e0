//! What must stay the same for a file that was staged earlier to equal one that is staged now.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::disk::Root;
use crate::sandbox::check_local_health;
use crate::store::RunRecord;

/// The lines of `/proc/self/status` that decide the owner and the mode of a new file.
const CREDENTIALS: [&str; 3] = ["Umask:", "Uid:", "Gid:"];

/// The conditions under which the run's sandbox is filled.
pub(super) struct Conditions {
    pub(super) text: Vec<u8>,
    pub(super) umask: u32,
}

impl Conditions {
    /// `None` if they cannot be found out, or if stamps prove nothing in `sandbox`.
    pub(super) fn of(record: &RunRecord, sandbox: &Root) -> Option<Self> {
        // Files that were never synced can be empty after a restart, and still have their stamps.
        let health = check_local_health(sandbox);
        if health.has_broken_canary || health.volume.boot.is_empty() {
            return None;
        }
        let status = fs::read_to_string("/proc/self/status").ok()?;
        let value = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let [umask, user, group] = CREDENTIALS.map(value);
        let (umask, user, group) = (umask?, user?, group?);

        let parent = sandbox.path().parent()?;
        let meta = parent.metadata().ok()?;
        let (boot, mount) = (health.volume.boot, health.volume.mount);
        let line = format!("{boot} {mount} {} {umask} {user} {group} {} {}", meta.dev(), meta.mode(), meta.gid());
        let parts = [line.as_bytes(), record.workspace.as_os_str().as_encoded_bytes(), &default_acl(parent)?];
        Some(Self { text: parts.join(&0), umask: u32::from_str_radix(umask, 8).ok()? })
    }
}

/// The ACL that new files in `folder` inherit. `None` unless its file system is known to be local and to keep ctimes.
#[cfg(target_os = "linux")]
fn default_acl(folder: &Path) -> Option<Vec<u8>> {
    use rustix::io::Errno;

    /// ext4, XFS, btrfs, overlayfs, ZFS, F2FS and bcachefs, as `statfs` names them. On tmpfs, a write through a
    /// mapping changes no time.
    const TRUSTED: [u32; 7] = [0xef53, 0x5846_5342, 0x9123_683e, 0x794c_7630, 0x2fc1_2fc1, 0xf2f5_2010, 0xca45_1a4e];
    if !TRUSTED.contains(&(rustix::fs::statfs(folder).ok()?.f_type as u32)) {
        return None;
    }
    let mut acl = [0; 4096];
    match rustix::fs::getxattr(folder, "system.posix_acl_default", &mut acl[..]) {
        Ok(length) => Some(acl.get(..length)?.to_vec()),
        Err(Errno::NODATA | Errno::NOTSUP) => Some(Vec::new()),
        Err(_) => None,
    }
}

#[cfg(not(target_os = "linux"))]
fn default_acl(_: &Path) -> Option<Vec<u8>> {
    None
}
