//! What a call costs behind a transport, and how many of them a command takes.

use std::os::unix::process::CommandExt;

use copyback::{Call, CommandTransport, Ending, ExecOptions, Reach, Transport};
use serde_json::json;

use crate::support::runs::Background;
use crate::support::{RUN, Way, World, contents, wait_until};
use crate::transports::via;

/// Notes each call, and every byte that crosses in either direction.
pub(super) const COUNTING: &str =
    r#"echo >>"$TOP/calls"; printf %s "$*" >>"$TOP/bytes"; tee -a "$TOP/bytes" | "$@" | tee -a "$TOP/bytes""#;
/// Folders whose names do not compress, so that a list of them would show in the bytes.
const MANY_FOLDERS: &str =
    "for name in $(od -An -N9600 -tx8 /dev/urandom | tr -d ' '); do echo many/$name; done >../many
    xargs mkdir -p <../many; while read -r name; do echo a >$name/a; done <../many";

/// The calls and the bytes since this was last asked.
pub(super) fn crossed(world: &World) -> (usize, u64) {
    let crossed = (world.lines("calls").len(), world.path("bytes").metadata().unwrap().len());
    world.on_host("rm ../calls ../bytes");
    crossed
}

fn behind_counter(setup: &str) -> World {
    let world = World::new(Way::Local);
    world.on_host(setup);
    world.stage(&["--via", &via(&world, COUNTING)]);
    crossed(&world);
    world
}

#[test]
fn a_turn_with_a_commit_on_each_side_takes_six_calls_and_few_bytes() {
    let world = behind_counter(&format!("{MANY_FOLDERS}; fill $(seq -f 'doc/%g' 60); repo"));
    let work = |files: &str| {
        let commit = "git -c user.name=Test -c user.email=test@example.com commit -qam more";
        format!("for n in $(seq {files}); do echo more >>doc/$n; done; {commit}")
    };
    world.on_host(&work("1 30"));
    world.json(0, &["refresh", RUN]);
    world.exec(0, &work("31 60"));
    world.restore(0, &[]);

    let (calls, bytes) = crossed(&world);
    assert!(calls <= 6 && bytes <= 100_000, "{calls} calls, {bytes} bytes");
    assert_eq!(contents(&world.host), contents(&world.sandbox));
    assert_eq!(world.on_host("clean; git rev-parse HEAD"), world.in_sandbox("clean; git rev-parse HEAD"));
}

#[test]
fn exec_takes_two_calls_and_its_streams_hold_only_what_the_command_wrote() {
    let world = behind_counter("fill a; head -c 300000 /dev/urandom >../noise; printf '^copyback-' >>../noise");
    let ran = world.cli(&["exec", RUN, "--", "sh", "-c", "printf out; printf err >&2; exit 255"]);
    assert_eq!((ran.status, &*ran.stdout, &*ran.stderr), (255, "out", "err"));
    let (calls, bytes) = crossed(&world);
    assert!(calls == 2 && bytes < 7000, "{calls} calls, {bytes} bytes");

    world.on_host("copyback exec r1 -- cat <../noise | cmp - ../noise");
    via(&world, r#"exec "$@""#);
    let mixed = "copyback exec r1 -- sh -c 'for n in 1 2 3; do echo o$n; echo e$n >&2; done' 2>&1 | xargs";
    assert_eq!(world.on_host(mixed), "o1 e1 o2 e2 o3 e3");
    // What may begin the record does not wait for more output.
    let prompt = format!("printf ^; {}", world.gate());
    world.on_host(&format!(
        "copyback exec r1 -- sh -c \"{}\" | {{ head -c 1; touch ../go; cat; }}",
        prompt.replace('$', "\\$")
    ));
}

#[cfg(target_os = "linux")]
#[test]
fn output_that_cannot_be_written_is_told_of() {
    let world = behind_counter("fill a");
    let said = world.on_host("copyback exec r1 -- echo lost 2>&1 >/dev/full");
    assert!(said.contains("output is incomplete") && said.contains("No space left"), "{said}");
}

#[test]
fn a_record_that_does_not_come_with_the_output_is_asked_for() {
    let world = behind_counter("fill a");
    via(&world, r#"echo >>"$TOP/calls"; case $* in *": exec;"*) "$@" >/dev/null; exit 0 ;; esac; exec "$@""#);
    assert_eq!(world.exec(3, "exit 3")["command"]["exit"], 3);
    assert_eq!(world.lines("calls").len(), 3);
    via(&world, r#"case $* in *": exec;"*) exit 0 ;; esac; exec "$@""#);
    assert_eq!(world.exec(125, "true")["code"], "stop_unverified");
}

#[test]
fn a_command_still_writes_its_output_after_copyback_is_killed() {
    let world = World::new(Way::Shell);
    world.stage_repo(&[]);
    let mut exec = world.command("sh");
    exec.args(["-c", "exec copyback exec r1 -- sh -c \"$0\" >../log"]);
    exec.arg(format!("{}; echo late; exit 4", world.gate())).process_group(0);
    let exec = Background::spawn(exec);
    world.at_gate();
    exec.kill_group();
    world.touch("go");
    wait_until("the output is there", || world.lines("log").first().is_some_and(|line| line == "late"));
    wait_until("the receipt is there", || world.cli(&["restore", RUN, "--dry-run"]).status == 0);
    assert_eq!(world.restore(0, &[])["command"], json!({"ending": "exited", "exit": 4}));
}

struct Own;

impl Transport for Own {
    async fn run(&self, call: Call) -> std::io::Result<Ending> {
        CommandTransport::new(["env"]).run(call).await.map(|_| Ending::Lost)
    }
}

#[tokio::test]
async fn exec_takes_two_calls_through_a_runtimes_own_transport() {
    let world = World::new(Way::Local);
    world.on_host("fill a");
    let reach = Reach::new().path(&world.sandbox).transport(Own);
    let run = world.engine().stage(world.stage_options().reach(reach)).await.unwrap();
    let log = std::fs::File::create(world.path("log")).unwrap();
    let report = run.exec(ExecOptions::new(["sh", "-c", "echo out; exit 9"]).stdout(log)).await.unwrap();
    assert_eq!((report.stats.calls, report.command.unwrap().exit), (2, Some(9)));
    assert_eq!(world.lines("log"), ["out"]);
}

#[test]
fn the_folders_travel_once_and_a_damaged_list_is_never_used() {
    let world = behind_counter(&format!("fill a old/deep/b 'odd\nname/c'; {MANY_FOLDERS}"));
    let assert_cheap_look = || {
        world.restore(0, &[]);
        let (calls, bytes) = crossed(&world);
        assert!(calls == 1 && bytes < 14_000, "{calls} calls, {bytes} bytes");
    };
    let assert_comes_back = |work: &str| {
        world.in_sandbox(work);
        world.restore(0, &[]);
        assert_eq!(contents(&world.host), contents(&world.sandbox), "{work}");
        crossed(&world);
    };
    assert_cheap_look();
    assert_comes_back("rm -r old; fill new/deep/d");
    assert_cheap_look();
    assert_comes_back("fill new/deep/e old/deep/f 'odd\nname/g'");
    assert_comes_back("set -- .copyback-sandbox/folders-*; grep -vx ./many $1 >list; mv list $1; fill many/h");
    assert_cheap_look();
    assert_comes_back("rm .copyback-sandbox/folders-*; edit a 1 BOX");
    assert_cheap_look();
}

#[test]
fn a_sandbox_that_loses_the_means_to_unpack_costs_one_call_more_once() {
    let world = behind_counter("fill a; mkdir ../tools; echo 'exit 127' >../tools/dd; chmod +x ../tools/dd");
    via(&world, &format!("PATH=$TOP/tools:$PATH; {COUNTING}"));
    for calls in [3, 2] {
        world.exec(0, "echo more >>a");
        assert_eq!(crossed(&world).0, calls);
    }
    world.restore(0, &[]);
    assert_eq!(contents(&world.host), contents(&world.sandbox));
}

#[test]
fn a_compressed_script_that_is_cut_or_changed_does_not_run() {
    let world = behind_counter("fill a");
    for damage in ["head -c 900", r"LC_ALL=C tr '\101-\132' '\141-\172'"] {
        via(&world, &format!(r#"{damage} | "$@""#));
        let held = world.restore(10, &[]);
        assert!(held["message"].as_str().unwrap().contains("input was cut off"), "{held}");
    }
}

#[test]
fn a_dd_that_knows_no_fullblock_takes_a_script_that_trickles_in() {
    let world = World::new(Way::Local);
    let dd = r#"case $* in *iflag*) exit 1 ;; esac; exec $real "$@""#;
    crate::transports::via_with_tool(&world, "dd", dd);
    let trickling = r#"{ dd bs=1 count=700 2>/dev/null; sleep 0.05; cat; } | PATH=$TOP/tools:$PATH "$@""#;
    world.on_host("fill a");
    world.json(0, &["run", "--via", &via(&world, trickling), "--", "sh", "-c", "echo BOX >a"]);
    assert!(world.has("a", "BOX"));
}
