//! `collect`, `before_apply` and `after_apply`.

use copyback::{HookKind, Reason, RestoreOptions, State};
use serde_json::{Value, json};

use crate::support::{RUN, Way, World, both_ways};

const COLLECT: &str = "echo collect >>\"$TOP/log\"";

fn outcomes(report: &Value) -> Value {
    report["hooks"].as_array().unwrap().iter().map(|hook| json!([hook["hook"], hook["ok"]])).collect()
}

#[test]
fn hooks_run_in_order_in_the_workspace_around_the_write() {
    both_ways(|world| {
        world.stage_repo(&[]);
        world.exec(0, "echo BOX >a");
        let hook = |name| format!("echo {name} $COPYBACK_RUN $(grep -c BOX a) | tee -a \"$TOP/log\"");
        let flags = ["--collect", &hook("collect"), "--before-apply", &hook("before"), "--after-apply", &hook("after")];
        let report = world.restore(0, &flags);
        assert_eq!(world.lines("log"), ["collect r1 0", "before r1 0", "after r1 1"]);
        assert_eq!(outcomes(&report), json!([["collect", true], ["before_apply", true], ["after_apply", true]]));

        // An empty plan is an apply too, but the same stop is not collected twice.
        assert_eq!(world.restore(0, &flags)["host_written"], true);
        assert_eq!(world.lines("log")[3..], ["before r1 1", "after r1 1"]);
    });
}

#[test]
fn before_apply_runs_under_the_lock_and_after_the_mark_and_after_apply_runs_free() {
    let world = World::new(Way::Local);
    world.stage_repo(&[]);
    world.json(0, &["stage", "--id", "other"]);
    let probe = "copyback restore other --lock-timeout 1ms --retry-delays none; echo $? >>\"$TOP/log\"";
    let before = format!("copyback status r1 --json >\"$TOP/seen\"; {probe}");
    world.restore(0, &["--before-apply", &before, "--after-apply", probe]);
    assert_eq!(world.lines("log"), ["11", "0"]);
    let seen: Value = serde_json::from_str(&world.lines("seen").concat()).unwrap();
    assert_eq!((&seen["state"], &seen["host_written"]), (&json!("restoring"), &json!(true)));
}

#[test]
fn a_failed_after_apply_is_reported_apart() {
    let world = World::new(Way::Local);
    world.stage_repo(&[]);
    let report = world.restore(0, &["--after-apply", "exit 3"]);
    assert_eq!((&report["state"], &report["code"]), (&json!("restored"), &Value::Null));
    assert_eq!(outcomes(&world.status()), json!([["after_apply", false]]));
}

#[test]
fn a_preview_calls_no_hook_and_records_no_hold() {
    both_ways(|world| {
        world.stage_repo(&[]);
        world.exec(0, "echo BOX >a");
        world.on_host("echo HOST >a");
        let before = world.status();
        let hooks = ["--collect", COLLECT, "--before-apply", COLLECT, "--after-apply", COLLECT];
        world.restore(14, &[&hooks[..], &["--dry-run"]].concat());
        world.json(0, &[&["diff", RUN], &hooks[..]].concat());
        assert_eq!((world.status(), world.lines("log").len()), (before, 0));
    });
}

#[test]
fn collect_runs_once_for_each_stop_whatever_is_retried() {
    let world = World::new(Way::Local);
    world.stage_behind_link();
    let token = world.on_host("copyback begin r1");
    world.restore(15, &["--collect", COLLECT]);
    assert_eq!(world.lines("log").len(), 0, "the stop is not verified yet");

    world.json(0, &["stopped", RUN, &token, "--exit", "0"]);
    world.cut_link();
    world.json(10, &["repair", RUN, "--retry-delays", "1ms,1ms"]);
    world.json(0, &["recover"]);
    world.mend_link();
    world.json(0, &["repair", RUN]);
    assert_eq!(world.lines("log").len(), 1);

    world.exec(0, "true");
    world.restore(0, &["--collect", COLLECT]);
    assert_eq!(world.lines("log").len(), 2);
}

#[test]
fn without_the_fence_each_new_restore_collects() {
    let world = World::new(Way::Local);
    world.stage_repo(&[]);
    world.restore(0, &["--collect", COLLECT]);
    world.restore(0, &["--collect", COLLECT]);
    assert_eq!(world.lines("log").len(), 2);
}

#[test]
fn a_failed_collect_hides_nothing_and_stops_nothing() {
    let world = World::new(Way::Local);
    let run = |status, snippet| {
        world.json(status, &["run", "--sandbox", "../box", "--collect", "exit 9", "--", "sh", "-c", snippet])
    };
    let report = run(7, "echo BOX >a; exit 7");
    assert_eq!((outcomes(&report), &report["state"]), (json!([["collect", false]]), &json!("restored")));
    assert!(world.has("a", "BOX") && !world.sandbox.exists());

    let report = run(125, "echo BOX2 >a; echo HOST >../host/a; exit 7");
    assert_eq!(outcomes(&report), json!([["collect", false]]));
    assert_eq!((&report["code"], &report["command"]["exit"]), (&json!("restore_conflict"), &json!(7)));
}

#[tokio::test]
async fn nothing_is_applied_without_the_callers_function() {
    let world = World::new(Way::Local);
    world.hold_on_conflict(&[]);
    let (engine, hooked) = (world.engine(), || RestoreOptions::new().hook(HookKind::BeforeApply, |_| async { Ok(()) }));
    let run = engine.run(RUN).unwrap();
    run.restore(hooked()).await.unwrap_err();
    world.on_host("git checkout -q a");
    assert_eq!(run.repair(RestoreOptions::new()).await.unwrap_err().reason(), Reason::HookMissing);
    assert_eq!(run.repair(hooked()).await.unwrap().state, State::Restored);
}
