//! The fence in other shells, over ssh, and across a pid namespace.

use serde_json::json;

use super::{check_endings, check_stop, check_timeout, ending};
use crate::support::runs::is_alive;
use crate::support::sshd::Sshd;
use crate::support::{RUN, Way, World, wait_until};

const NAMESPACE: &str = "bwrap --dev-bind / / --unshare-pid --proc /proc";

#[test]
fn the_wrapper_works_in_dash_bash_and_busybox() {
    for shell in ["dash", "bash", "busybox"] {
        eprintln!("--- {shell}");
        let world = World::new(Way::Local);
        world.stage_repo(&["--via", &world.via_shell(shell)]);
        check_endings(&world);
        check_stop(&world, "true");
        check_timeout(&world);
    }
}

#[test]
fn over_ssh_a_real_255_is_a_receipt_and_a_timeout_stops_the_command() {
    let world = World::new(Way::Local);
    let sshd = Sshd::start(&world);
    world.stage_repo(&sshd.flags());
    check_endings(&world);
    check_timeout(&world);
}

#[test]
fn sshs_own_255_is_no_receipt() {
    let world = World::new(Way::Local);
    let sshd = Sshd::start(&world);
    world.stage_repo(&sshd.flags());
    sshd.refuse_logins();
    assert_eq!(ending(&world.exec(125, "true")), json!(["unknown", null]));
    sshd.allow_logins();
    world.restore(15, &[]);
}

#[test]
fn a_lost_connection_is_no_receipt_until_stop_has_ended_the_command() {
    let world = World::new(Way::Local);
    let sshd = Sshd::start(&world);
    world.stage_repo(&sshd.flags());
    // The wrapper's parent is the connection's own sshd.
    let cut = "kill -9 $(sed 's/.*) //' /proc/$PPID/stat | cut -d' ' -f2)";
    let lost = world.exec(125, &format!("echo BOX >a; {cut}; {}", world.gate()));
    assert_eq!(lost["code"], "stop_unverified");
    let command = world.at_gate();
    world.restore(15, &[]);
    assert!(is_alive(&command));

    world.json(0, &["stop", RUN]);
    assert!(!is_alive(&command));
    world.restore(0, &[]);
    assert!(world.has("a", "BOX"));
}

#[test]
fn stop_reaches_into_another_pid_namespace() {
    for flag in ["--via", "--exec-via"] {
        let world = World::new(Way::Local);
        world.stage_repo(&[flag, NAMESPACE]);
        check_endings(&world);
        check_stop(&world, "rm -rf .copyback-sandbox");
        check_timeout(&world);
    }
}

#[test]
fn stop_reaches_into_a_namespace_whose_wrapper_died() {
    let world = World::new(Way::Local);
    world.stage_repo(&["--via", NAMESPACE]);
    let snippet = format!("kill -9 $PPID; {}", world.gate());
    let exec = world.start(&["exec", RUN, "--", "sh", "-c", &snippet]);
    world.at_gate();
    exec.kill();
    wait_until("the stop is verified", || world.cli(&["stop", RUN]).status == 0);
    assert_eq!(ending(&world.restore(0, &[])), json!(["stopped", null]));
}
