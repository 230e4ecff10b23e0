//! Small file systems of their own, for the workspace or the state folder. These tests need root.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::*;

/// A tmpfs that is unmounted on drop.
struct Tmpfs(PathBuf);

impl Tmpfs {
    fn at(folder: &Path, options: &str) -> Self {
        std::fs::create_dir_all(folder).unwrap();
        let status = Command::new("mount").args(["-t", "tmpfs", "-o", options, "tmpfs"]).arg(folder).status();
        assert!(status.unwrap().success(), "cannot mount a tmpfs");
        Self(folder.into())
    }

    fn resize(&self, options: &str) {
        let status = Command::new("mount").args(["-o", &format!("remount,{options}")]).arg(&self.0).status();
        assert!(status.unwrap().success());
    }
}

impl Drop for Tmpfs {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("-l").arg(&self.0).status();
    }
}

/// Gives a full disk `step` more KiB after each failure, until the restore fits. No failure may leave a trace.
fn restore_on_a_growing_disk(world: &World, disk: &Path, step: u64) {
    let _disk = Tmpfs::at(disk, "size=2m");
    world.on_host("fill a b gone; repo");
    world.stage(&[]);
    world.in_sandbox("edit a 1 sandbox; rm gone; seq 3000 >big; fill dir/new; commit");
    world.on_host("edit a 20 host");
    let before = contents(&world.host);
    world.sh(disk, "mkdir -p .git; cat /dev/zero >.git/ballast || :");
    for round in 0.. {
        let ran = world.cli(&["--json", "restore", RUN, "--retry-delays", "none", "--limit", "disk_reserve=0"]);
        if ran.status == 0 {
            assert!(round > 1);
            break;
        }
        assert!(round < 100, "the failures use up the space that comes free");
        let report: serde_json::Value = serde_json::from_str(&ran.stdout).unwrap();
        assert_eq!((ran.status, &report["reason"]), (10, &"disk_full".into()), "round {round}: {}", report["message"]);
        assert_eq!(contents(&world.host), before, "round {round}");
        world.on_host("test $(git rev-list --count HEAD) = 1; test -z \"$(find .git -name '*.lock')\"");
        world.sh(disk, &format!("truncate -s -{step}K .git/ballast"));
    }
    world.sh(disk, "rm .git/ballast");
    assert_eq!(world.on_host("git fsck --no-dangling; git status --short; sed -n '1p;20p' a"), " M a\nsandbox\nhost");
    world.json(0, &["undo", RUN]);
    assert_eq!(contents(&world.host), before);
}

#[test]
fn a_full_workspace_stays_as_it_was() {
    let world = World::new(Way::Local);
    restore_on_a_growing_disk(&world, &world.host, 4);
}

#[test]
fn a_full_state_folder_leaves_the_workspace_as_it_was() {
    both_ways(|world| restore_on_a_growing_disk(world, &world.state, 8));
}

#[test]
fn a_result_larger_than_the_disk_is_refused_before_any_write() {
    for is_state in [false, true] {
        let world = World::new(Way::Shell);
        let disk = Tmpfs::at(if is_state { &world.state } else { &world.host }, "size=1m");
        world.on_host("fill a");
        world.stage(&[]);
        world.in_sandbox("head -c 2000000 /dev/zero >big");
        let report = world.restore(10, &[]);
        assert_eq!((&report["reason"], &report["host_written"]), (&"disk_full".into(), &false.into()));
        disk.resize("size=4m");
        world.json(0, &["repair", RUN]);
        assert_eq!(contents(&world.host), contents(&world.sandbox));
    }
}

#[test]
fn a_workspace_out_of_inodes_is_rolled_back() {
    let world = World::new(Way::Local);
    let disk = Tmpfs::at(&world.host, "nr_inodes=20");
    world.on_host("fill a");
    world.stage(&[]);
    world.in_sandbox("edit a 1 sandbox; for n in $(seq 30); do mkdir d$n; done");
    let before = contents(&world.host);
    let report = world.json(10, &["restore", RUN]);
    assert_eq!((&report["reason"], &report["workspace_effect"]), (&"disk_full".into(), &"rolled_back".into()));
    assert_eq!((report["attempts"].as_array().unwrap().len(), contents(&world.host)), (1, before));
    disk.resize("nr_inodes=100");
    world.json(0, &["repair", RUN]);
    assert_eq!(contents(&world.host), contents(&world.sandbox));
}

#[test]
fn a_read_only_workspace_is_a_permission_failure() {
    let world = World::new(Way::Local);
    let disk = Tmpfs::at(&world.host, "size=1m");
    world.on_host("fill a");
    world.stage(&[]);
    world.in_sandbox("edit a 1 sandbox");
    disk.resize("ro");
    assert_eq!(world.json(12, &["restore", RUN])["host_written"], false);
}

#[test]
fn a_change_below_a_mount_point_is_refused_before_any_write_and_can_be_skipped() {
    let world = World::new(Way::Local);
    let _disk = Tmpfs::at(&world.host.join("volume"), "size=1m");
    world.on_host("fill a volume/b");
    world.stage(&[]);
    world.in_sandbox("edit a 1 sandbox; edit volume/b 1 sandbox");
    let ran = world.cli(&["restore", RUN]);
    assert!(ran.status == 12 && ran.stderr.contains("--skip volume"), "{}", ran.stderr);
    assert_eq!(world.json(0, &["status", RUN])["host_written"], false);
    world.json(0, &["repair", RUN, "--skip", "volume"]);
    assert_eq!(world.on_host("head -qn 1 a volume/b"), "sandbox\nline 1 of volume/b");
}

#[test]
fn a_full_sandbox_deletes_nothing() {
    let world = World::new(Way::Shell);
    let _disk = Tmpfs::at(&world.sandbox, "size=1m");
    world.on_host("fill a b dir/c");
    world.stage(&[]);
    world.in_sandbox("edit a 1 sandbox; cat /dev/zero >ballast || :");
    world.restore(0, &[]);
    assert_eq!(contents(&world.host), contents(&world.sandbox));
}
