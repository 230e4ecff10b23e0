//! Volumes that refuse `chmod` or `utime`, or belong to root.

use crate::support::*;
use crate::transports::{via, via_with_tool};

const NOBODY: &str = "setpriv --reuid 65534 --regid 65534 --clear-groups";
const COMMIT: &str = "git -c user.name=T -c user.email=t@example.com commit -qam work";

/// A FUSE mount at the sandbox's path.
struct Volume<'a>(&'a World);

impl<'a> Volume<'a> {
    fn mount(world: &'a World, flags: &str) -> Self {
        world.on_host(&format!("chmod 755 ..; mkdir -m 777 ../real ../box; bindfs {flags} ../real ../box"));
        Self(world)
    }
}

impl Drop for Volume<'_> {
    fn drop(&mut self) {
        self.0.on_host("fusermount3 -uz ../box");
    }
}

#[track_caller]
fn assert_two_turns_commit(world: &World, via: &str) {
    world.on_host("fill a dir/sub/program; chmod 775 dir dir/sub/program; repo");
    world.stage(&["--via", via]);
    world.exec(0, &format!("echo one >>a; {COMMIT}"));
    world.restore(0, &[]);
    world.on_host("fill dir/new/b; chmod 775 dir/new; commit host");
    world.json(0, &["refresh", RUN]);
    world.exec(0, &format!("echo two >>dir/sub/program; {COMMIT}"));
    world.restore(0, &[]);
    let log = world.on_host("clean; test -x dir/sub/program; test ! -x a; git log --format=%s | xargs");
    assert_eq!(log, "work host work first");
    world.json(0, &["discard", RUN]);
}

#[test]
fn a_volume_that_refuses_chmod_takes_files_from_every_tar() {
    for tar in ["$real", "bsdtar", "busybox tar", "toybox tar"] {
        eprintln!("--- {tar}");
        let world = World::new(Way::Local);
        let _volume = Volume::mount(&world, "--chmod-deny");
        assert_two_turns_commit(&world, &via_with_tool(&world, "tar", &format!("exec {tar} \"$@\"")));
    }
}

#[test]
fn no_sleep_of_the_wrapper_holds_a_file_of_the_sandbox_open() {
    let world = World::new(Way::Local);
    world.on_host("fill a");
    let sleep = r#"ls -l /proc/$$/fd >>"$TOP/open"; exec $real "$@""#;
    world.stage(&["--via", &via_with_tool(&world, "sleep", sleep)]);
    world.exec(0, "/bin/sleep 0.5");
    let open = world.lines("open").join("\n");
    assert!(!open.is_empty() && !open.contains(".copyback-sandbox"), "{open}");
}

#[test]
fn git_works_where_every_file_belongs_to_root() {
    let world = World::new(Way::Local);
    // Only a file's owner may set its mode or its times.
    let _volume = Volume::mount(&world, "--force-user=root --perms=a+rwX");
    assert_two_turns_commit(&world, &via(&world, &format!("exec {NOBODY} \"$@\"")));
}

#[test]
fn git_trusts_only_a_folder_of_roots_and_keeps_the_settings_of_the_environment() {
    let world = World::new(Way::Local);
    world.on_host("fill a; repo; chmod 755 ..; mkdir -m 777 ../box; git init -q ../other");
    let settings = "GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=user.name GIT_CONFIG_VALUE_0=Given";
    world.stage(&["--via", &format!("{NOBODY} env {settings}")]);
    world.exec(0, "git -c user.email=t@example.com commit -q --allow-empty -m work && ! git -C ../other status");
    world.restore(0, &[]);
    assert_eq!(world.on_host("git log -1 --format=%an; ls -A ../home"), "Given");
}
