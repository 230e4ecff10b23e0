//! Workspaces and state folders on FUSE and btrfs, and crashes at a chosen system call. These tests need root.

use std::fs;

use super::volume::Volume;
use crate::support::git::warnings;
use crate::support::*;

const SETUP: &str = "fill f1 f2 f3 f4";
const WORK: &str = "for file in f?; do edit $file 1 new; done";

/// A snippet that runs a restore under strace, which does `action` at the `nth` call of `call`.
fn disturbed_restore(call: &str, nth: u32, action: &str) -> String {
    format!("strace -f -o /dev/null -e trace={call} -e inject={call}:{action}:when={nth} copyback restore {RUN}")
}

fn kill_restore(world: &World, call: &str, nth: u32) {
    world.on_host(&format!(
        "{} || :; grep -q new f1; test -z \"$(grep new f4)\"",
        disturbed_restore(call, nth, "signal=KILL")
    ));
}

#[test]
fn the_journal_outlasts_git_clean_and_git_stash() {
    let cases = [
        ("repo", "", "git clean -qffdx"),
        ("repo; git worktree add -q ../linked", "../linked", "git stash -qa"),
        ("mkdir sub; mv f? sub; repo", "sub", "cd ..; git clean -qffdx"),
    ];
    for (setup, workspace, clean) in cases {
        let mut world = World::new(Way::Local);
        world.on_host(&format!("{SETUP}; {setup}; git config user.name T; git config user.email t@example.com"));
        world.host = world.host.join(workspace).canonicalize().unwrap();
        world.on_host("mv f2 kept; git rm -q --cached f2; mv kept f2; git commit -qm untrack");
        let before = contents(&world.host);
        world.stage(&[]);
        world.in_sandbox(WORK);
        kill_restore(&world, "renameat2", 3);
        world.on_host(&format!("grep -q new f2; ({clean}); test ! -e f2; test ! -e .copyback-txn"));
        world.cli(&["recover"]);
        assert_eq!(contents(&world.host), before, "{setup}");
        world.json(0, &["repair", RUN]);
    }
}

#[test]
fn a_crash_is_recovered_after_a_remount_that_renumbers_inodes() {
    // The second call is the one between the two halves of a move.
    for (call, nth) in [("linkat", 3), ("unlinkat", 2)] {
        let mut world = World::new(Way::Local);
        let volume = Volume::sshfs(&world, "remote");
        world.host = volume.path.clone();
        world.on_host(SETUP);
        let before = contents(&world.host);
        world.stage(&[]);
        world.in_sandbox(WORK);
        kill_restore(&world, call, nth);
        volume.remount(&world);
        world.on_host("COPYBACK_HOME=$TOP/stranger copyback stage --json | grep -q foreign_journal");
        world.cli(&["recover"]);
        assert_eq!(contents(&world.host), before, "{call}");
        world.json(0, &["repair", RUN]);
        assert_eq!(contents(&world.host), contents(&world.sandbox));
    }
}

#[test]
fn a_second_mount_waits_for_a_running_apply() {
    let mut world = World::new(Way::Local);
    let (one, _two) = (Volume::bindfs(&world, "one"), Volume::bindfs(&world, "two"));
    world.host = one.path.clone();
    world.on_host(&format!("{SETUP}; repo"));
    world.stage(&[]);
    world.in_sandbox(WORK);
    world.on_host(&format!(
        "{} & until grep -qs new f1; do kill -0 $!; sleep 0.05; done
         COPYBACK_HOME=$TOP/other copyback stage -C \"$TOP/two\" --sandbox \"$TOP/second\"; wait $!",
        disturbed_restore("linkat", 3, "delay_enter=2s")
    ));
    assert_eq!(contents(&world.host), contents(&world.sandbox));
    assert_eq!(contents(&world.host), contents(&world.path("second")));
    assert_eq!(world.on_host("find . -name '*copyback-txn*' -o -name '.fuse*'"), "");
}

#[test]
fn the_state_folder_works_on_fuse() {
    for mount in [Volume::bindfs, Volume::sshfs] {
        let mut world = World::new(Way::Local);
        let volume = mount(&world, "volume");
        world.state = volume.path.join("state");
        world.on_host("fill a; repo; fill loose");
        let before = contents(&world.host);
        let work = "echo new | tee -a a >>loose; git -c user.name=T -c user.email=t@example.com commit -qam work";
        assert_eq!(warnings(&world.json(0, &["run", "--id", RUN, "--", "sh", "-c", work])), [""; 0]);
        world.json(0, &["undo", RUN]);
        assert_eq!(contents(&world.host), before);
        world.json(0, &["discard", "--force", RUN]);
        let is_empty = |name| fs::read_dir(world.state.join(name)).unwrap().next().is_none();
        wait_until("nothing is left", || ["runs", "tmp", "sandboxes"].into_iter().all(is_empty));
    }
}

#[test]
fn a_change_in_a_subvolume_is_refused_before_any_write() {
    let mut world = World::new(Way::Local);
    let image = Volume::image(&world, "image", "mkfs.btrfs -q");
    world.host = image.path.clone();
    world.on_host("btrfs -q subvolume create sub; fill a sub/deep/b; btrfs -q subvolume create .git; repo");
    world.stage(&[]);
    world.in_sandbox("edit a 1 sandbox; edit sub/deep/b 1 sandbox");
    assert_eq!(world.restore(12, &[])["host_written"], false);
    world.json(0, &["repair", RUN, "--skip", "sub"]);
    assert_eq!(world.on_host("head -qn 1 a sub/deep/b"), "sandbox\nline 1 of sub/deep/b");
}

#[test]
fn commits_land_without_syncs_and_root_leaves_them_to_the_owner() {
    let world = World::new(Way::Local);
    world.on_host("fill a; repo; chown -R 4001:4001 .");
    world.stage(&[]);
    world.in_sandbox("git config --global safe.directory '*'; edit a 1 sandbox; commit");
    world
        .on_host(&format!("strace -f -o /dev/null -e trace=fsync -e inject=fsync:error=EINVAL copyback restore {RUN}"));
    assert_eq!(world.on_host("find . ! -user 4001; git rev-list --count HEAD"), "2");
}
