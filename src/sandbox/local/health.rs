//! What `scripts/health.sh` finds out, for a folder of the host.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::control::random_name;
use crate::disk::{Dir, Owner, Root};
use crate::intake::{CANARY, Health, is_broken_canary, is_canary};
use crate::scan::read_rule_file;
use crate::store::{Modes, Volume};
use crate::tree::{FileType, Mode, RelPath, SANDBOX_MARKER};

/// Reads the canaries, and names the volume. It writes nothing, and so does not judge modes.
pub(crate) fn check(root: &Root) -> Health {
    let boot = Volume::own_boot().unwrap_or_default();
    let mount = mount_name(root.path()).unwrap_or_default();
    let mut health = Health { volume: Volume { boot, mount, modes: Modes::Kept }, ..Health::default() };
    let folder = RelPath::ROOT.join(SANDBOX_MARKER);
    for (name, stat) in root.list(&folder).unwrap_or_default() {
        let path = folder.join(&name);
        if is_canary(&path) && stat.file_type() == FileType::File && root.open(&path).is_ok() {
            health.has_broken_canary |= is_broken_canary(&read_rule_file(root, &path));
            health.canaries.insert(name, stat.mtime);
        }
    }
    health
}

/// Linux makes a file system's folder in `/sys` anew, with another inode, each time that it is mounted from its disk.
fn mount_name(folder: &Path) -> Option<String> {
    let device = folder.metadata().ok()?.dev() as rustix::fs::Dev;
    let disk = fs::read_link(format!("/sys/dev/block/{}:{}", rustix::fs::major(device), rustix::fs::minor(device)));
    let disk = disk.ok()?;
    let name = disk.file_name()?;
    let mut places = ["/sys/fs/ext4", "/sys/fs/xfs", "/sys/fs/f2fs"].into_iter();
    places.find_map(|place| Some(Path::new(place).join(name).metadata().ok()?.ino().to_string()))
}

/// Tries whether a new file in `folder` can be both plain and executable.
pub(super) fn probe_modes(folder: &Dir) -> io::Result<Modes> {
    let name = format!("probe.{}", random_name(8));
    let file = folder.create(name.as_bytes(), 0o644)?;
    let plain = file.stat();
    // A volume that refuses the change shows that in the next stat.
    let _ = file.set_access(Owner::default(), Some(0o755));
    let program = file.stat();
    drop(file);
    folder.remove_file(name.as_bytes())?;
    let shown = (Mode::from_bits(plain?.mode), Mode::from_bits(program?.mode));
    Ok(if shown == (Mode::Plain, Mode::Executable) { Modes::Kept } else { Modes::Fixed })
}

/// Leaves one new canary in place of all others. Its name is new, since overwriting a file can make it be synced.
pub(super) fn renew_canaries(folder: &Dir) -> io::Result<()> {
    for name in folder.names()?.iter().filter(|name| name.starts_with(CANARY.as_bytes())) {
        folder.remove_tree(name)?;
    }
    let name = format!("{CANARY}{}", random_name(8));
    let written = folder.create(name.as_bytes(), 0o644)?.write_all(b"alive\n");
    written.or_else(|_| folder.remove_file(name.as_bytes()))
}
