//! Many runs in one state folder: filters, counts, deadlines, sweeps, and what a call about one of them costs.

use serde_json::Value;

use crate::support::*;

/// A transport that answers with endless noise while `$TOP/noisy` exists, and never answers while `$TOP/mute` does.
const BAD_LINK: &str = r#"sh -c '[ ! -e "$TOP/mute" ] || exec sleep 600
    [ -e "$TOP/noisy" ] || exec "$@"; while echo .; do sleep 0.05; done' link"#;

fn ids(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|row| row["run"].as_str().unwrap()).collect()
}

fn events(world: &World) -> Vec<String> {
    let lines = world.lines("events").into_iter().map(|line| serde_json::from_str::<Value>(&line).unwrap());
    let told = lines.filter(|line| line["event"].as_str().unwrap().starts_with("staging"));
    told.map(|line| format!("{} {}", line["event"].as_str().unwrap(), line["reason"].as_str().unwrap_or("-"))).collect()
}

#[test]
fn lists_narrow_and_several_runs_go_past_a_refusal() {
    let world = World::new(Way::Local);
    world.on_host(
        "fill a; mkdir sub ../other; copyback stage -C ../other --id far
         copyback run --id z -- true; copyback stage --id y; copyback stage --id x; copyback exec y -- touch work",
    );
    let listed = |flags: &[&str]| ids(&world.json(0, &[&["status"], flags].concat())["runs"]).join(" ");
    assert_eq!(listed(&[]), "far z y x");
    assert_eq!(listed(&["--here", "-C", "sub"]), "z y x");
    assert_eq!(listed(&["--state", "restored", "--state", "held"]), "z");
    assert_eq!(listed(&["--here", "--state", "staged", "--limit", "1"]), "x");
    assert_eq!(listed(&["--limit", "0"]), "");
    world.json(2, &["status", "--state", "done"]);
    world.json(2, &["status", "x", "--here"]);

    let doomed = world.json(0, &["gc", "--here", "--dry-run", "--force", "--older-than", "0s"]);
    assert_eq!(ids(&doomed["runs"]), ["x", "y", "z"]);
    assert_eq!(ids(&world.json(0, &["gc", "--dry-run", "--older-than", "0s"])["runs"]), ["z"]);
    let discarded = world.json(1, &["discard", "y", "x", "nobody", "z", "x"]);
    assert_eq!(ids(&discarded["runs"]), ["x", "z"]);
    assert_eq!(ids(&discarded["errors"]), ["y", "nobody"]);
    assert_eq!(ids(&world.json(0, &["recover", "--here", "-C", "../other"])["runs"]), [""; 0]);
    assert_eq!(ids(&world.json(0, &["recover", "--here"])["runs"]), ["y"]);
    assert_eq!(listed(&[]), "far y");
}

#[test]
fn each_report_counts_its_own_call() {
    both_ways(|world| {
        world.on_host("head -c 50000 /dev/urandom >big");
        let count = |report: &Value, name: &str| report["stats"][name].as_u64().unwrap();
        let staged = world.stage(&[]);
        assert!(count(&staged, "calls") > 0 && count(&staged, "bytes_sent") > 50_000, "{staged}");
        assert!(staged["stats"]["steps_ms"]["staging"].is_u64());
        assert_eq!(count(&world.status(), "calls"), 0);
        assert!(count(&world.exec(0, "head -c 70000 /dev/urandom >big"), "calls") > 0);
        world.on_host("echo host >big");
        let held = world.restore(14, &[]);
        assert!(count(&held, "bytes_received") >= 70_000, "{held}");
        let repaired = world.json(0, &["repair", RUN, "--on-conflict", "sandbox"]);
        assert_eq!(count(&repaired, "bytes_received"), 0);
        assert!(repaired["stats"]["steps_ms"]["apply"].is_u64());
        assert!(count(&world.json(0, &["run", "--", "true"]), "bytes_sent") > 70_000);
        assert!(count(&world.json(1, &["stage", "--via", "false", "--retry-delays", "none"]), "calls") > 0);
    });
}

#[test]
fn a_deadline_ends_each_kind_of_wait_and_never_an_apply() {
    let world = World::new(Way::Local);
    let log = world.path("events");
    let log = log.to_str().unwrap();
    world.stage_repo(&["--via", BAD_LINK, "--events", log, "--idle-timeout", "1h", "--retry-delays", "1h"]);
    world.exec(0, "echo box >>a");
    let late = |status, args: &[&str]| {
        let report = world.json(status, &[args, &["--deadline", "300ms"]].concat());
        assert_eq!(report["reason"], "deadline_passed", "{report}");
        assert!(!world.has("a", "box"));
    };
    world.touch("mute");
    late(1, &["stage", "--via", BAD_LINK, "--events", log]);
    late(1, &["refresh", RUN]);
    late(10, &["restore", RUN]);
    world.on_host("rm ../mute");
    late(10, &["repair", RUN, "--via", "false"]);
    late(10, &["repair", RUN, "--via", "env", "--collect", "sleep 600"]);
    world.on_host(": >.git/index.lock");
    world.in_sandbox("commit");
    late(10, &["repair", RUN, "--lock-timeout", "1h", "--from", "sandbox"]);
    world.on_host("rm .git/index.lock");
    assert_eq!(ids(&world.json(0, &["status"])["runs"]), [RUN]);
    world.json(0, &["repair", RUN]);
    assert!(world.has("a", "box"));

    let failed = ["staging_started -", "staging_finished deadline_passed"];
    assert_eq!(events(&world), [["staging_started -", "staging_finished -"], failed, failed].concat());

    // Whether the deadline passes before the hook or in it, the hook is never cut short.
    world.exec(0, "echo again >>a");
    let hook = "touch ../began; sleep 2; touch ../ended";
    let ran = world.cli(&["restore", RUN, "--deadline", "2s", "--before-apply", hook]);
    let has_begun = world.path("began").exists();
    assert_eq!([ran.status == 0, world.path("ended").exists(), world.has("a", "again")], [has_begun; 3]);
}

#[test]
fn a_deadline_ends_a_wait_in_a_system_call_of_the_host() {
    let world = World::new(Way::Local);
    world.on_host("fill a; mkfifo ../unread");
    let failure = world.json(1, &["stage", "--events", "../unread", "--deadline", "200ms"]);
    assert_eq!([&failure["code"], &failure["reason"]], ["stage_failed", "deadline_passed"]);
}

#[test]
fn a_noisy_sandbox_holds_up_no_other_run_and_is_no_sign_of_life() {
    let world = World::new(Way::Local);
    world.stage_repo(&["--via", BAD_LINK]);
    world.exec(0, "touch one");
    world.on_host("for run in s2 s3 s4; do copyback stage --id $run; copyback exec $run -- touch $run; done");
    world.touch("noisy");
    let sweep = world.start(&["recover", "--json", "--idle-timeout", "1h", "--lock-timeout", "0s"]);
    let restored = || ids(&world.json(0, &["status", "--state", "restored"])["runs"]).len();
    wait_until("the other runs are restored", || restored() == 3);
    sweep.signal("TERM");
    assert_eq!(ids(&sweep.report(0)["runs"]), [RUN, "s2", "s3", "s4"]);
    let swept = world.json(0, &["recover", "--idle-timeout", "300ms", "--retry-delays", "none"]);
    assert_eq!(swept["runs"][0]["reason"], "transfer_stalled");
}

#[test]
fn gc_drops_a_restored_run_out_of_reach_only_with_a_receipt_and_nothing_skipped() {
    let cases = [
        ("copyback exec r1 -- touch new; copyback restore", true),
        ("copyback exec r1 -- touch new other; copyback restore --skip other", false),
        ("touch ../box/new; copyback restore", false),
        ("copyback begin; copyback restore --assume-stopped", false),
    ];
    for (turn, goes) in cases {
        let world = World::new(Way::Local);
        world.stage_behind_link();
        world.on_host(turn);
        world.cut_link();
        world.json(1, &["discard", RUN]);
        assert_eq!(ids(&world.json(0, &["gc"])["runs"]).len(), 0);
        for flags in [&["--dry-run"][..], &[]] {
            let swept = world.json(0, &[&["gc", "--older-than", "0s"], flags].concat());
            assert_eq!(
                [ids(&swept["runs"]).len(), ids(&swept["errors"]).len()],
                [goes, !goes].map(usize::from),
                "{turn}"
            );
        }
        assert_eq!(world.state.join("runs").join(RUN).exists(), !goes);
        assert!(world.sandbox.join("a").exists());
    }
}

#[test]
fn runs_that_the_index_never_saw_are_found() {
    let world = World::new(Way::Local);
    world.stage_repo(&[]);
    world.on_host("copyback status --here; COPYBACK_HOME=../elsewhere copyback stage --id later");
    world.on_host("mv ../elsewhere/runs/later ../state/runs");
    assert_eq!(world.json(1, &["restore"])["reason"], "ambiguous_run");
    world.on_host("rm -r ../state/index-1; : >../state/index-1");
    assert_eq!(ids(&world.json(0, &["status", "--here"])["runs"]), [RUN, "later"]);
    assert_eq!(world.json(0, &["status", "lat"])["run"], "later");
}

/// The system calls of each call about one run, beside `others` finished runs of the same workspace.
#[cfg(feature = "system-tests")]
fn costs(others: usize) -> Vec<(&'static str, usize)> {
    use std::fs;

    let world = World::new(Way::Local);
    world.on_host("fill a b; repo; echo notes >untracked; copyback run --id old -- true");
    let record = fs::read_to_string(world.state.join("runs/old/run.json")).unwrap();
    let head = world.on_host("git rev-parse HEAD");
    let put = |path: std::path::PathBuf, text: &str| {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    };
    for id in (0..others).map(|number| format!("old{number}")) {
        put(world.state.join("runs").join(&id).join("run.json"), &record.replace("\"old\"", &format!("\"{id}\"")));
        put(world.state.join("rescued").join(&id).join("list"), "");
        put(world.state.join("blobs").join(&id), "");
        put(world.host.join(".git/refs/copyback/pins").join(&id).join(&head), &format!("{head}\n"));
    }
    // The first calls after such a change bring the index and the shared packs in order.
    world.on_host("copyback run --id first -- true; copyback status firs");
    let calls = [
        "stage --id mine",
        "exec mine -- git -c user.name=n -c user.email=e switch -qc topic",
        "restore mine",
        "status mine",
        "status min",
        "exec -- touch new",
        "restore",
        "discard mine",
    ];
    // Waits and child processes are left out, since their calls depend on the clock.
    let traced = "strace -f -b execve -qq -o ../trace -e trace=%file,getdents64,read,pread64 -e signal=none";
    let count = |call| {
        world.on_host(&format!("{traced} copyback {call}"));
        (call, world.lines("trace").iter().filter(|line| !line.contains("resumed>")).count())
    };
    let counts = calls.map(count).into();
    assert_eq!(world.on_host("git branch --show-current"), "topic");
    counts
}

/// `COPYBACK_RUNS=10000` measures a larger fleet.
#[test]
#[cfg(feature = "system-tests")]
fn a_call_about_one_run_costs_the_same_among_many() {
    let many = std::env::var("COPYBACK_RUNS").map_or(1000, |count| count.parse().unwrap());
    let rows: Vec<_> =
        costs(10).into_iter().zip(costs(many)).map(|((call, few), (_, many))| (call, few, many)).collect();
    eprintln!("{rows:?}");
    assert!(rows.iter().all(|(_, few, many)| many * 10 < few * 11), "{rows:?}");
}
