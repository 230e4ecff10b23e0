//! What only a user without privileges meets. Under root, these tests drop to `nobody`.

use std::os::unix::process::CommandExt;

use serde_json::Value;

use crate::support::*;

const NOBODY: u32 = 65534;

struct User<'a>(&'a World);

impl<'a> User<'a> {
    /// Sets the workspace up as the user, and stages it.
    fn staging(world: &'a World, setup: &str) -> Self {
        // The build folder may be closed to others.
        world.on_host("program=$(command -v copyback); ln \"$program\" \"$TOP\" || cp \"$program\" \"$TOP\"");
        if is_root() {
            world.on_host(&format!("chown {NOBODY}:{NOBODY} \"$TOP\" \"$HOME\" ."));
        }
        let (user, via) = (Self(world), if world.way == Way::Shell { "--via env" } else { "" });
        user.sh(setup);
        user.json(0, &format!("stage --id {RUN} --sandbox \"$TOP/box\" {via}"));
        user
    }

    fn try_sh(&self, snippet: &str) -> Ran {
        let mut command = self.0.command("sh");
        command.arg("-c").arg(format!("{}\n{snippet}", include_str!("../../testdata/helpers.sh")));
        if is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.output().unwrap().into()
    }

    #[track_caller]
    fn sh(&self, snippet: &str) -> String {
        let ran = self.try_sh(snippet);
        assert_eq!(ran.status, 0, "`{snippet}` failed\n{}", ran.stderr);
        ran.stdout.trim_end().into()
    }

    #[track_caller]
    fn in_sandbox(&self, snippet: &str) -> String {
        self.sh(&format!("cd ../box; {snippet}"))
    }

    #[track_caller]
    fn json(&self, status: i32, words: &str) -> Value {
        let ran = self.try_sh(&format!("\"$TOP/copyback\" --json {words}"));
        assert_eq!(ran.status, status, "copyback {words}\n{}\n{}", ran.stdout, ran.stderr);
        serde_json::from_str(&ran.stdout).unwrap()
    }
}

impl Drop for User<'_> {
    fn drop(&mut self) {
        self.try_sh("chmod -R u+rwX \"$TOP\"");
    }
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

#[test]
fn a_permission_failure_is_not_retried_and_writes_nothing() {
    for closed in [
        "555 dir",
        "000 dir",
        "555 .",
        "000 dir/b",
        "555 .git",
        "555 .git/refs/heads",
        "-R a-w .git/objects",
        "-R a-w .git/refs",
        "-R a-w .git",
        "000 .git/index",
        "000 .git/refs/heads/main",
        "000 .git/objects",
        "000 .git",
    ] {
        let world = World::new(Way::Local);
        let user = User::staging(&world, "fill a dir/b; repo");
        user.in_sandbox("edit a 1 sandbox; edit dir/b 1 sandbox; commit");
        let before = contents(&world.host);
        user.sh(&format!("chmod {closed}"));
        let report = user.json(12, "restore r1");
        assert_eq!((report["attempts"].as_array().unwrap().len(), &report["state"]), (1, &"held".into()), "{closed}");
        assert_eq!(report["host_written"], false, "{closed}");
        user.sh("chmod -R u+rwX .");
        assert_eq!(contents(&world.host), before, "{closed}");
        user.json(0, "repair r1");
        user.sh("clean");
        assert_eq!(contents(&world.host), contents(&world.sandbox), "{closed}");
    }
}

#[test]
fn a_folder_closed_between_plan_and_write_rolls_back() {
    let world = World::new(Way::Local);
    let user = User::staging(&world, "fill a dir/b");
    user.in_sandbox("edit a 1 sandbox; edit dir/b 1 sandbox");
    let before = contents(&world.host);
    assert_eq!(user.json(12, "restore r1 --before-apply 'chmod 555 dir'")["workspace_effect"], "rolled_back");
    assert_eq!(contents(&world.host), before);
}

#[test]
fn read_only_files_and_untouched_read_only_folders_are_no_obstacle() {
    both_ways(|world| {
        let user = User::staging(world, "fill a gone fixed/c; chmod 444 a gone; chmod 555 fixed");
        user.in_sandbox("chmod u+w a; edit a 1 sandbox; rm -f gone; fill new/d; chmod 444 new/d; chmod 555 new");
        user.sh("chmod 555 \"$TOP\"");
        user.json(0, "restore r1");
        assert_eq!(contents(&world.host), contents(&world.sandbox));
        assert_eq!(user.sh("ls -l a | cut -c 1-10"), "-r--r--r--");
        user.sh("chmod 755 \"$TOP\"");
        user.json(0, "discard r1");
        assert!(!world.sandbox.exists());
    });
}

#[test]
fn what_cannot_be_read_in_the_sandbox_is_reported_and_never_deleted() {
    both_ways(|world| {
        let user = User::staging(world, "fill a file closed/b unlisted/c unentered/d");
        user.in_sandbox(
            "for name in a file closed/b; do edit $name 1 sandbox; done; fill new secret/e
             chmod 000 file closed new secret; chmod 111 unlisted; chmod 444 unentered",
        );
        let report = user.json(0, "restore r1");
        let unreadable = ["closed", "file", "new", "secret", "unentered", "unlisted"];
        assert_eq!(rows(&report["skipped"], "reason"), unreadable.map(|path| format!("{path} unreadable")));
        assert_eq!(rows(&report["changes"], "action"), ["a modified"]);
        assert_eq!(user.json(1, "discard r1")["reason"], "unrestored_work");
        user.in_sandbox("chmod -R u+rwX .");
        user.json(0, "restore r1");
        assert_eq!(contents(&world.host), contents(&world.sandbox));
    });
}

#[test]
fn a_sandbox_that_cannot_be_read_at_all_deletes_nothing() {
    both_ways(|world| {
        let user = User::staging(world, "fill a dir/b");
        let before = contents(&world.host);
        for mode in ["000", "111", "444"] {
            user.sh(&format!("chmod {mode} ../box"));
            assert_eq!(user.json(10, "restore r1 --retry-delays none")["host_written"], false);
            assert_eq!(contents(&world.host), before);
        }
    });
}

#[test]
fn a_read_only_sandbox_still_comes_back() {
    both_ways(|world| {
        let user = User::staging(world, "fill a dir/b; repo");
        user.in_sandbox("edit a 1 sandbox; commit; fill new; chmod -R a-w .");
        user.json(0, "restore r1 --retry-delays none");
        assert_eq!(contents(&world.host), contents(&world.sandbox));
        assert_eq!(user.sh("git rev-parse HEAD"), user.in_sandbox("git rev-parse HEAD"));
    });
}

#[test]
fn what_cannot_be_read_on_the_host_is_left_out_and_never_overwritten() {
    both_ways(|world| {
        let user = User::staging(world, "fill a file closed/b; chmod 000 file closed");
        let skipped = rows(&user.json(0, "status r1")["skipped"], "reason");
        assert_eq!(skipped, ["closed unreadable", "file unreadable"]);
        user.in_sandbox("edit a 1 sandbox");
        user.json(0, "restore r1");
        user.in_sandbox("echo sandbox >file");
        user.json(12, "restore r1");
        assert_eq!(
            user.sh("chmod -R u+rwX .; head -qn 1 a file closed/b"),
            "sandbox\nline 1 of file\nline 1 of closed/b"
        );
    });
}

#[test]
fn a_home_folder_that_cannot_be_read_does_not_stop_git() {
    let world = World::new(Way::Local);
    let user = User::staging(&world, "fill a; repo");
    user.in_sandbox("edit a 1 new; commit");
    user.sh("chmod 000 \"$HOME\"");
    assert_eq!(user.json(0, &format!("restore {RUN}"))["commits"], 1);
}
