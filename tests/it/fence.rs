//! The stop fence: no restore while the last command may still be running.

#[cfg(feature = "system-tests")]
mod remote;

use std::os::unix::process::CommandExt;

use serde_json::{Value, json};

use crate::support::runs::{Background, is_alive};
use crate::support::{RUN, Way, World, both_ways, wait_until};

fn ending(report: &Value) -> Value {
    json!([report["command"]["ending"], report["command"]["exit"]])
}

/// Every way to end leaves a receipt with the command's own status, and the wrapper adds nothing to its output.
fn check_endings(world: &World) {
    assert_eq!(ending(&world.exec(255, "exit 255")), json!(["exited", 255]));
    assert_eq!(ending(&world.json(127, &["exec", RUN, "--", "./no-such-program"])), json!(["exited", 127]));
    let ran = world.cli(&["exec", RUN, "--", "sh", "-c", "echo \"$0\"; echo err >&2; kill -9 $$", "it's \"$x\"\n*"]);
    assert_eq!((ran.status, &*ran.stdout, &*ran.stderr), (137, "it's \"$x\"\n*\n", "err\n"));
    assert_eq!(world.on_host("echo in | copyback exec r1 -- cat"), "in");
    world.exec(0, "rm -rf .copyback-sandbox; echo BOX >a");
    world.restore(0, &[]);
    assert!(world.has("a", "BOX"));
}

/// A snippet whose child, which ignores `TERM` if it is `stubborn`, waits at the gate and would then write.
fn lingering(world: &World, stubborn: bool) -> String {
    let trap = if stubborn { "trap '' TERM;" } else { "" };
    std::fs::write(world.path("linger"), format!("{trap} {}; echo LATE >a", world.gate())).unwrap();
    format!("echo BOX >a; sh '{}' & wait", world.path("linger").display())
}

/// `stop`, from another process, ends the whole group, and the work so far comes back.
fn check_stop(world: &World, first: &str) {
    let exec =
        world.start(&["exec", RUN, "--json", "--", "sh", "-c", &format!("{first}; {}", lingering(world, false))]);
    world.at_gate();
    assert_eq!(ending(&world.json(0, &["stop", RUN])), json!(["stopped", 143]));
    world.touch("go");
    assert_eq!(ending(&exec.report(143)), json!(["stopped", 143]));
    world.restore(0, &[]);
    assert!(world.has("a", "BOX"));
    std::fs::remove_file(world.path("go")).unwrap();
}

/// A timeout ends the command, and its death is the receipt.
fn check_timeout(world: &World) {
    let ran = world.cli(&["exec", RUN, "--timeout", "300ms", "--", "sleep", "600"]);
    // On a busy machine the timeout may come before the command has started.
    assert!([143, 124].contains(&ran.status), "{} {}", ran.status, ran.stderr);
    assert_eq!(world.restore(0, &[])["command"]["ending"], "timed_out");
}

#[test]
fn any_end_of_the_command_is_a_receipt() {
    both_ways(|world| {
        world.stage_repo(&[]);
        check_endings(world);
    });
}

#[test]
fn the_wrappers_own_variables_do_not_reach_the_command() {
    let world = World::new(Way::Local);
    world.stage_repo(&[]);
    let show = "copyback exec r1 -- sh -c 'echo \"$token|${dir-unset}|$status|${base-unset}\"'";
    assert_eq!(world.on_host(&format!("token='a  $b' dir= status=ok {show}")), "a  $b||ok|unset");
}

#[test]
fn stop_and_a_timeout_end_the_command() {
    both_ways(|world| {
        world.stage_repo(&[]);
        check_stop(world, "git clean -qffdx");
        check_timeout(world);
    });
}

#[test]
fn a_receipt_covers_what_the_command_left_running() {
    both_ways(|world| {
        world.stage_repo(&[]);
        world.exec(0, &lingering(world, false).replace("& wait", "& until [ -s ../waiting ]; do sleep 0.05; done"));
        assert!(!is_alive(&world.at_gate()));
    });
}

#[test]
fn stop_outlasts_a_command_that_ignores_it_and_a_short_idle_timeout() {
    let world = World::new(Way::Shell);
    world.stage_repo(&[]);
    let exec = world.start(&["exec", RUN, "--", "sh", "-c", &lingering(&world, true)]);
    let child = world.at_gate();
    exec.kill();
    world.restore(15, &["--idle-timeout", "500ms"]);
    world.json(0, &["stop", RUN]);
    assert!(!is_alive(&child));
}

#[test]
fn a_later_process_finds_the_receipt_of_a_dead_owner() {
    both_ways(|world| {
        world.stage_repo(&[]);
        let mut exec = world.copyback(&["exec", RUN, "--", "sh", "-c"]);
        exec.arg(format!("{}; echo BOX >a; exit 4", world.gate())).process_group(0);
        let exec = Background::spawn(exec);
        world.at_gate();
        exec.kill_group();
        let held = world.restore(15, &[]);
        assert_eq!((&held["code"], ending(&held)), (&json!("stop_unverified"), json!(["unknown", null])));

        world.touch("go");
        wait_until("the receipt is there", || world.cli(&["restore", RUN, "--dry-run"]).status == 0);
        assert_eq!(ending(&world.restore(0, &[])), json!(["exited", 4]));
        assert!(world.has("a", "BOX"));
    });
}

#[test]
fn stop_works_after_the_owner_and_the_wrapper_died() {
    both_ways(|world| {
        world.stage_repo(&[]);
        let exec = world.start(&["exec", RUN, "--", "sh", "-c", &format!("kill -9 $PPID; {}", world.gate())]);
        let command = world.at_gate();
        exec.kill();
        world.restore(15, &[]);
        world.follow_notice("stop it");
        assert!(!is_alive(&command));
        world.follow_notice("try again");
    });
}

#[test]
fn a_live_command_is_not_restored_and_not_held() {
    let world = World::new(Way::Local);
    world.stage_repo(&[]);
    let exec = world.start(&["exec", RUN, "--", "sh", "-c", &world.gate()]);
    world.at_gate();
    assert_eq!(world.restore(15, &[])["state"], "running");
    world.touch("go");
    exec.finish(0);
}

#[test]
fn a_transport_that_fails_is_no_receipt_and_makes_the_one_before_stale() {
    let world = World::new(Way::Local);
    world.stage_behind_link();
    world.exec(0, "echo BOX >a");
    world.cut_link();
    assert_eq!(world.exec(125, "true")["code"], "stop_unverified");
    world.json(15, &["stop", RUN]);
    world.mend_link();
    world.restore(15, &[]);
    assert_eq!(ending(&world.json(0, &["stop", RUN])), json!(["stopped", null]));
    world.restore(0, &[]);
}

#[test]
fn a_command_that_is_stopped_on_its_way_never_starts() {
    let world = World::new(Way::Shell);
    std::fs::write(world.path("slow"), format!("{}; exec \"$@\"", world.gate())).unwrap();
    world.stage_repo(&["--exec-via", "sh ../slow"]);
    let exec = world.start(&["exec", RUN, "--json", "--", "touch", "ran"]);
    world.at_gate();
    world.json(0, &["stop", RUN]);
    world.touch("go");
    assert_eq!(ending(&exec.report(125)), json!(["stopped", null]));
    assert!(!world.sandbox.join("ran").exists());
}

#[test]
fn only_the_last_token_counts() {
    let world = World::new(Way::Local);
    world.stage_repo(&[]);
    let first = world.on_host("copyback begin r1");
    world.json(0, &["stopped", RUN, &first, "--exit", "0"]);
    let second = world.on_host("copyback begin r1");
    assert_eq!(world.json(1, &["stopped", RUN, &first, "--exit", "0"])["reason"], "stale_token");
    world.json(15, &["stop", RUN]);
    let held = world.restore(15, &[]);
    assert_eq!(held["notice"]["next"][0]["command"], format!("copyback stopped r1 {second} --exit N"));
    world.json(0, &["stopped", RUN, &second, "--exit", "255"]);
    assert_eq!(ending(&world.restore(0, &[])), json!(["exited", 255]));
}

#[test]
fn assume_stopped_is_never_inherited() {
    let world = World::new(Way::Local);
    world.stage_repo(&[]);
    world.on_host("copyback begin r1; edit a 5 HOST; edit ../box/a 5 BOX");
    world.restore(14, &["--assume-stopped"]);
    world.json(15, &["repair", RUN, "--on-conflict", "markers"]);
    world.follow_notice("merge it");
    assert!(world.has("a", "<<<<<<<"));
}

#[test]
fn a_receipt_survives_output_that_cannot_be_written() {
    both_ways(|world| {
        world.stage_repo(&[]);
        world.on_host("copyback exec r1 --json -- sh -c 'echo BOX >a; while echo more; do :; done' 2>&1 | head -n 1");
        assert_eq!(world.restore(0, &[])["command"]["ending"], "exited");
    });
}

#[test]
fn a_sandbox_that_went_with_its_receipt_is_reported_as_gone() {
    let world = World::new(Way::Shell);
    world.stage_repo(&[]);
    world.exec(125, "rm -rf \"$PWD\"");
    assert_eq!(world.restore(15, &[])["reason"], "sandbox_vanished");
    assert!(world.has("a", "line 1"));
}

#[test]
fn no_command_runs_in_another_runs_sandbox() {
    let world = World::new(Way::Shell);
    world.stage_repo(&[]);
    world.json(0, &["stage", "--id", "other", "--sandbox", "../box", "--existing", "replace"]);
    assert_eq!(world.exec(125, "touch ran")["reason"], "foreign_sandbox");
    assert!(!world.sandbox.join("ran").exists());
}

/// Under `nohup`, children would inherit that hangups are ignored. A handler is not inherited.
fn let_children_hang_up() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
    let _inside = runtime.enter();
    drop(tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup()).unwrap());
}

#[test]
fn a_signal_ends_the_command_and_its_work_comes_back() {
    let_children_hang_up();
    for signal in ["INT", "TERM", "HUP"] {
        let world = World::new(Way::Local);
        let run = world.start(&["run", "--", "sh", "-c", &lingering(&world, false)]);
        let child = world.at_gate();
        run.signal(signal);
        run.finish(143);
        assert!(world.has("a", "BOX") && !is_alive(&child));
    }
}

#[test]
fn a_second_hangup_does_not_cost_the_restore() {
    let_children_hang_up();
    let world = World::new(Way::Local);
    let run = world.start(&["run", "--collect", &world.gate(), "--", "sh", "-c", &lingering(&world, false)]);
    for _ in 0..2 {
        world.at_gate();
        run.signal("HUP");
    }
    world.touch("go");
    run.finish(143);
    assert!(world.has("a", "BOX"));
}

#[cfg(target_os = "linux")]
#[test]
fn under_nohup_a_hangup_is_ignored() {
    let world = World::new(Way::Local);
    let mut nohup = world.command("nohup");
    nohup.args(["copyback", "run", "--", "sh", "-c", &format!("{}; sleep 0.3", world.gate())]);
    let run = Background::spawn(nohup);
    world.at_gate();
    run.signal("HUP");
    world.touch("go");
    run.finish(0);
}
