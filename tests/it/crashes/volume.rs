//! File systems that a test mounts for itself. They need root.

use std::path::PathBuf;
use std::process::Command;

use crate::support::*;

/// A mount beside the workspace, which is unmounted on drop.
pub struct Volume {
    pub path: PathBuf,
    /// The snippet that mounts it at `$at`, from `$at.source`.
    mount: String,
}

impl Volume {
    /// A sparse image, formatted by the command `mkfs`.
    pub fn image(world: &World, name: &str, mkfs: &str) -> Self {
        let make = format!(r#"truncate -s 300M "$at.source"; {mkfs} "$at.source" >/dev/null"#);
        Self::new(world, name, &make, r#"mount -o loop "$at.source" "$at""#)
    }

    /// The folder `$TOP/share` through bindfs, which passes locks on files on to it.
    pub fn bindfs(world: &World, name: &str) -> Self {
        let options = "--multithreaded --enable-lock-forwarding -o attr_timeout=0,entry_timeout=0";
        Self::new(world, name, r#"mkdir -p "$TOP/share""#, &format!(r#"bindfs {options} "$TOP/share" "$at""#))
    }

    /// A folder through sshfs, which numbers inodes anew at each mount. The server is on a pipe.
    pub fn sshfs(world: &World, name: &str) -> Self {
        let make =
            r#"mkdir "$at.source"; printf '#!/bin/sh\nexec /usr/lib/openssh/sftp-server\n' >serve; chmod +x serve"#;
        Self::new(world, name, make, r#"PATH=$TOP:$PATH sshfs -o ssh_command=serve "pipe:$at.source" "$at" >log 2>&1"#)
    }

    fn new(world: &World, name: &str, make: &str, mount: &str) -> Self {
        let volume = Self { path: world.path(name), mount: mount.into() };
        volume.sh(world, &format!(r#"mkdir "$at"; {make}; {mount}"#));
        volume
    }

    #[track_caller]
    fn sh(&self, world: &World, snippet: &str) {
        world.sh(&world.path(""), &format!("PATH=$PATH:/usr/sbin:/sbin; at='{}'; {snippet}", self.path.display()));
    }

    pub fn remount(&self, world: &World) {
        let unmount = r#"n=0; until umount "$at"; do test $((n += 1)) -lt 100; sleep 0.1; done"#;
        // Another test's mount namespace may hold a copy of the mount. Removing its folder detaches that too.
        self.sh(world, &format!(r#"{unmount}; rmdir "$at"; mkdir "$at"; {}"#, self.mount));
    }

    /// Stops an image as a power cut does. With `-f`, its log is written first, but no file's content.
    pub fn shut_down(&self, world: &World, flag: &str) {
        // On a folder that is no mount point, the command would stop the file system around it.
        let check = r#"device=$(findmnt -no SOURCE --mountpoint "$at")
                       test "$(losetup -nO BACK-FILE "$device")" = "$at.source" || exit 1"#;
        self.sh(world, &format!("{check}\nxfs_io -x -c 'shutdown {flag}' \"$at\""));
    }
}

impl Drop for Volume {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("-l").arg(&self.path).status();
    }
}
