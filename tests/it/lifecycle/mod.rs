//! The rules that hold across a run's commands.

mod naming;
mod resuming;
mod table;

use crate::support::runs::is_alive;
use crate::support::{RUN, Way, World, both_ways, locally, wait_until};

/// Starts a command, and kills Copyback while the command waits at the gate. Gives the command's process id.
fn orphan_a_command(world: &World) -> String {
    let exec = world.start(&["exec", RUN, "--", "sh", "-c", &format!("echo half >a; {}; echo whole >a", world.gate())]);
    let command = world.at_gate();
    exec.kill();
    command
}

#[test]
fn no_turn_starts_over_a_live_command() {
    both_ways(|world| {
        world.stage_repo(&[]);
        orphan_a_command(world);
        assert_eq!(world.exec(125, "touch second")["code"], "stop_unverified");
        world.json(125, &["run", "--id", RUN, "--", "true"]);
        world.json(15, &["begin", RUN]);
        assert!(world.has("a", "line 1") && !world.sandbox.join("second").exists());

        world.touch("go");
        wait_until("the command ends", || world.cli(&["restore", RUN, "--dry-run"]).status == 0);
        world.json(0, &["run", "--id", RUN, "--", "true"]);
        assert!(world.has("a", "whole"));
    });
}

#[cfg(feature = "system-tests")]
#[test]
fn a_live_command_is_seen_in_another_pid_namespace() {
    let world = World::new(Way::Local);
    world.stage_repo(&["--via", "bwrap --unshare-pid --bind / / --dev /dev --proc /proc"]);
    orphan_a_command(&world);
    assert_eq!(world.exec(125, "true")["code"], "stop_unverified");
    world.json(0, &["stop", RUN]);
    world.exec(0, "true");
}

#[test]
fn a_command_that_outlived_a_lost_retry_is_seen_and_stopped() {
    let world = World::new(Way::Local);
    world.stage_behind_link();
    let first = orphan_a_command(&world);
    world.cut_link();
    assert_eq!(world.exec(125, "true")["turn"], 2);
    world.mend_link();
    assert_eq!(world.exec(125, "true")["turn"], 2);
    world.json(0, &["stop", RUN]);
    assert!(!is_alive(&first));
    world.exec(0, "true");
}

#[test]
fn options_of_a_repair_or_an_acceptance_end_with_their_result() {
    for (first, replay) in [(&[][..], "repair"), (&["--review"], "accept")] {
        let world = World::new(Way::Local);
        world.stage_repo(&[]);
        world.exec(0, "sed -i.old 1s/.*/BOX/ a; rm a.old");
        world.on_host("edit a 1 HOST");
        world.cli(&[&["restore", RUN, "--after-apply", "echo hook >>../hooks"], first].concat());
        world.json(0, &[replay, RUN, "--on-conflict", "sandbox"]);

        world.exec(0, "sed -i.old 9s/.*/BOX/ a; rm a.old");
        world.on_host("edit a 9 SECOND");
        world.json(0, &["recover"]);
        assert!(world.has("a", "SECOND"), "{replay}");
        world.cli(&[replay, RUN]);
        assert_eq!(world.status()["code"], "restore_conflict");
        // What the restore itself was given still holds.
        world.json(0, &[replay, RUN, "--on-conflict", "host"]);
        assert_eq!(world.lines("hooks").len(), 2);
    }
}

#[test]
fn the_conflict_policy_of_a_run_ends_with_that_call() {
    let world = World::new(Way::Local);
    world.on_host("fill a; copyback run --id r1 --keep --on-conflict sandbox -- true");
    world.exec(0, "echo BOX >a");
    world.on_host("echo HOST >a");
    assert_eq!(world.json(0, &["recover"])["runs"][0]["code"], "restore_conflict");
}

#[test]
fn a_flag_that_cannot_be_honoured_is_refused_by_name() {
    locally(|world| {
        world.hold_on_conflict(&[]);
        let refusal = world.cli(&["repair", RUN, "--resolved", "done", "--on-conflict", "host"]);
        assert!(refusal.status == 2 && refusal.stderr.contains("--on-conflict"));
        world.restore(16, &["--review"]);
        let refusal = world.cli(&["accept", RUN, "--archive", "other.tar"]);
        assert!(refusal.status == 2 && refusal.stderr.contains("--archive"));
        assert_eq!(world.status()["state"], "review");
    });
}

#[test]
fn a_clean_up_that_is_cut_short_never_reads_as_deletions() {
    let world = World::new(Way::Local);
    // Once armed, this transport removes one file in place of the whole folder, and fails.
    let link = r#"case $3 in *": clean;"*) [ ! -e "$TOP/armed" ] || { rm "$TOP/box/b"; exit 255; } ;; esac; exec "$@""#;
    world.stage_repo(&["--via", &format!("sh -c '{link}' link")]);
    world.touch("armed");
    world.json(0, &["run", "--id", RUN, "--", "touch", "new"]);
    world.restore(0, &[]);
    assert!(world.has("b", "line 1"));
    world.on_host("rm ../armed");
    world.json(0, &["discard", RUN]);
    assert!(!world.sandbox.exists());
}
