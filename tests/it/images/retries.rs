//! `stage`, `refresh` and `revise` try again after a dropped transfer.

use serde_json::Value;

use crate::support::*;
use crate::transports::via;

/// Runs `$TOP/fault` in place of the call that `budget` counts down to, and of all later ones while `down` exists.
const LINK: &str = r#"n=$(cat "$TOP/budget"); echo $((n - 1)) >"$TOP/budget"
    [ $n = 0 ] || [ -e "$TOP/down" ] || exec "$@"
    . "$TOP/fault"; exit 255"#;
const CUT_INPUT: &str = r#"head -c -2500 | "$@""#;
const LOST_REPLY: &str = r#""$@" >/dev/null"#;

fn behind_link(fault: &str) -> (World, String) {
    let world = World::new(Way::Local);
    world.on_host("echo -1 >../budget; fill a b dir/c; repo");
    std::fs::write(world.path("fault"), fault).unwrap();
    let via = via(&world, LINK);
    (world, via)
}

/// The logged events about attempts, each with its number and its delay.
fn attempts(world: &World) -> Vec<String> {
    let events = world.lines("events").into_iter().map(|line| serde_json::from_str::<Value>(&line).unwrap());
    let about_attempts = events.filter(|event| !event["attempt"].is_null());
    about_attempts.map(|e| format!("{} {} {}", e["event"].as_str().unwrap(), e["attempt"], e["delay_ms"])).collect()
}

/// Spoils each call of `act` in turn, which must succeed all the same.
fn spoil_each_call(world: &World, act: impl Fn(u32)) {
    for call in 0.. {
        world.on_host(&format!("edit a 1 HOST{call}; mv b* b{call}; commit; echo {call} >../budget"));
        act(call);
        if !world.lines("budget")[0].starts_with('-') {
            assert!(call > 1);
            return;
        }
    }
}

#[test]
fn any_one_call_of_a_staging_or_a_refresh_may_be_dropped() {
    for fault in [CUT_INPUT, LOST_REPLY] {
        let (world, via) = behind_link(fault);
        let assert_equal = |sandbox: &std::path::Path| {
            assert_eq!(contents(sandbox), contents(&world.host), "{fault}");
            assert_eq!(world.sh(sandbox, "clean; git rev-parse HEAD"), world.on_host("git rev-parse HEAD"));
        };
        spoil_each_call(&world, |call| {
            let sandbox = format!("../box{call}");
            world.json(0, &["stage", "--via", &via, "--sandbox", &sandbox, "--retry-delays", "0"]);
            assert_equal(&world.host.join(sandbox));
        });
        world.on_host("echo -1 >../budget");
        world.stage(&["--via", &via, "--retry-delays", "0"]);
        for flags in [&[][..], &["--fresh"]] {
            spoil_each_call(&world, |_| {
                world.json(0, &[&["refresh", RUN], flags].concat());
                assert_equal(&world.sandbox);
            });
        }
    }
}

#[test]
fn there_are_three_attempts_and_the_events_tell_of_them() {
    let (world, via) = behind_link("");
    world.cut_link();
    let flags = ["--via", &via, "--retry-delays", "1ms,2ms", "--events", "../events"];
    assert_eq!(world.json(1, &[&["stage", "--id", RUN], &flags[..]].concat())["reason"], "transfer_dropped");
    let told = ["retry_scheduled 1 1", "attempt_started 2 null", "retry_scheduled 2 2", "attempt_started 3 null"];
    assert_eq!(attempts(&world), told);
    let run = world.cli(&["run", "--via", &via, "--retry-delays", "3ms", "--", "true"]);
    assert!(run.stderr.contains("Trying again in 3ms") && !run.stderr.contains("Attempt 2"), "{}", run.stderr);
    assert_eq!(world.json(2, &["refresh", RUN, "--retry-delays", "0,0,0"])["code"], "usage");
}

#[test]
fn the_wait_is_two_seconds_by_default_and_can_be_cancelled() {
    for (delays, event) in
        [(&[][..], "retry_scheduled 1 2000"), (&["--retry-delays", "1h"], "retry_scheduled 1 3600000")]
    {
        let (world, via) = behind_link("");
        world.cut_link();
        let staging = world.start(&[&["stage", "--json", "--via", &via, "--events", "../events"], delays].concat());
        wait_until("the wait begins", || !attempts(&world).is_empty());
        staging.signal("INT");
        assert_eq!(staging.report(1)["reason"], "cancelled");
        assert_eq!(attempts(&world)[0], event);
    }
}

#[test]
fn work_between_two_attempts_of_a_refresh_is_kept() {
    for flags in [&[][..], &["--fresh"]] {
        let (world, via) = behind_link(&format!(r#"{CUT_INPUT}; mkdir -p "$TOP/box"; echo BOX >"$TOP/box/work""#));
        world.stage(&["--via", &via, "--retry-delays", "0"]);
        world.on_host(&format!("edit a 1 HOST; echo {} >../budget", 1 + 2 * flags.len()));
        assert_eq!(world.json(1, &[&["refresh", RUN], flags].concat())["reason"], "unrestored_work");
        world.restore(0, &[]);
        assert!(world.has("work", "BOX") && world.has("a", "HOST") && world.has("dir/c", "line 20"));
    }
}

#[test]
fn a_revise_whose_reply_was_lost_merges_once() {
    let (world, via) = behind_link(LOST_REPLY);
    world.stage(&["--via", &via]);
    world.in_sandbox("edit a 5 BOX");
    world.on_host("edit a 5 HOST");
    world.restore(14, &[]);
    world.on_host("echo 2 >../budget");
    let revised = world.cli(&["revise", RUN, "--retry-delays", "0"]);
    assert!(revised.status == 0 && revised.stderr.contains("Attempt 1 failed"), "{}", revised.stderr);
    assert_eq!(world.in_sandbox("grep -c -e '^<<<<<<<' -e BOX -e HOST a"), "3");
}
