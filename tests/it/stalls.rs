//! Waits that would never end: each gives way to the idle timeout or to a cancellation.

use crate::support::runs::is_alive;
use crate::support::{RUN, locally, wait_until};

#[cfg(feature = "system-tests")]
#[test]
fn a_local_sandbox_that_blocks_is_a_stall_and_nothing_is_lost() {
    locally(|world| {
        world.on_host("mkdir ../share ../box");
        let mut bindfs = world.command("bindfs");
        bindfs.args(["-f", "-o", "attr_timeout=0,entry_timeout=0"]).arg(world.path("share")).arg(&world.sandbox);
        let server = crate::support::runs::Background::spawn(bindfs);
        wait_until("the folder is mounted", || world.on_host("mountpoint ../box || true").contains("is a mount"));
        world.stage_repo(&[]);
        world.in_sandbox("edit a 5 BOX");

        server.signal("STOP");
        let report = world.restore(10, &["--idle-timeout", "300ms"]);
        server.signal("CONT");
        assert_eq!(report["reason"], "transfer_stalled");
        assert!(!world.has("a", "BOX"));

        world.json(0, &["repair", RUN, "--idle-timeout", "60s"]);
        assert!(world.has("a", "BOX"));
        world.on_host("umount -l ../box");
    });
}

#[test]
fn a_download_from_a_silent_pipe_is_a_stall() {
    for flag in ["--archive", "--bundle"] {
        locally(|world| {
            world.stage_repo(&[]);
            world.on_host("mkfifo \"$TOP/pipe\"");
            let report = world.restore(10, &[flag, world.path("pipe").to_str().unwrap(), "--idle-timeout", "300ms"]);
            assert_eq!(report["reason"], "transfer_stalled", "{flag}");
        });
    }
}

#[test]
fn a_cancellation_ends_the_wait_for_a_pipe() {
    locally(|world| {
        world.stage_repo(&[]);
        world.on_host("mkfifo \"$TOP/pipe\"");
        let pipe = world.path("pipe");
        let restore =
            world.start(&["--json", "restore", RUN, "--archive", pipe.to_str().unwrap(), "--idle-timeout", "1d"]);
        // This returns once the restore has opened the other end.
        let _silent = std::fs::File::options().write(true).open(&pipe).unwrap();
        restore.signal("TERM");
        assert_eq!(restore.report(10)["reason"], "cancelled");
    });
}

#[test]
fn a_cancellation_ends_a_shell_hook_and_its_children() {
    locally(|world| {
        world.stage_repo(&[]);
        world.in_sandbox("edit a 5 BOX");
        std::fs::write(world.path("child"), format!("trap '' TERM; {}", world.gate())).unwrap();
        let hook = "sh \"$TOP/child\"; true";
        let mut command = world.copyback(&["--json", "restore", RUN, "--before-apply", hook]);
        // Outside a terminal's foreground group, as under a runtime.
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let restore = crate::support::runs::Background::spawn(command);
        let child = world.at_gate();
        restore.signal("TERM");
        wait_until("the hook's child is gone", || !is_alive(&child));
        restore.report(10);
        assert!(!world.has("a", "BOX"));
    });
}
