//! Real processes that are killed, interrupted or raced, and real disks that are full.

#[cfg(feature = "system-tests")]
mod file_systems;
#[cfg(feature = "system-tests")]
mod mounts;
mod own_refs;
mod races;
mod records;
#[cfg(feature = "system-tests")]
mod shutdowns;
#[cfg(feature = "system-tests")]
pub mod volume;

use std::fs;
use std::process::{Child, Stdio};
use std::time::Instant;

use copyback::{RestoreOptions, State};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::support::git::warnings;
use crate::support::*;

const FILES: usize = 120;
const TXN: &str = ".copyback-txn";

/// A staged repository whose sandbox has changed every file, in one commit.
fn busy_world(way: Way) -> World {
    let world = World::new(way);
    let write = |text| format!("for n in $(seq {FILES}); do echo {text} $n >f$n; done");
    world.on_host(&format!("{}; fill gone/file; repo", write("old")));
    world.stage(&[]);
    world.in_sandbox(&format!("{}; rm -r gone; fill added/file; commit", write("new")));
    world
}

/// Starts the binary in a process group of its own.
fn start(world: &World, args: &[&str]) -> Child {
    let mut command = world.copyback(args);
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

/// Kills a child of [`start`] with all that it started.
fn kill(mut child: Child) {
    let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
    child.wait().unwrap();
}

/// Waits without sleeping, since an apply is over in milliseconds.
fn spin_until(child: &mut Child, has_happened: impl Fn() -> bool) {
    while !has_happened() && child.try_wait().unwrap().is_none() {
        std::thread::yield_now();
    }
}

fn is_new(world: &World, file: &str) -> bool {
    fs::read(world.host.join(file)).is_ok_and(|bytes| bytes.starts_with(b"new"))
}

/// A world whose restore was killed after it had changed `f1`, and before it committed.
fn killed_in_mid_apply() -> World {
    let attempt = |_| {
        let world = busy_world(Way::Local);
        let mut child = start(&world, &["restore", RUN]);
        spin_until(&mut child, || is_new(&world, "f1"));
        kill(child);
        world.host.join(".git/copyback-txn/journal").exists().then_some(world)
    };
    (0..50).find_map(attempt).expect("no kill came in time")
}

/// Checks that the workspace is wholly before or wholly after, as the run's state says. Then finishes the restore.
#[track_caller]
fn assert_whole_and_finish(world: &World) {
    let report = world.json(0, &["status", RUN]);
    let check = |word, commits| {
        world.on_host(&format!(
            "clean; test $(cat f* | grep -c {word}) = {FILES}; test $(git rev-list --count HEAD) = {commits}
             test ! -e {TXN}; test ! -e .git/copyback-txn; test -z \"$(git for-each-ref refs/copyback/imported; find .git -name '*.lock')\"
             test -z \"$(ls -A \"$COPYBACK_HOME/tmp\")\""
        ))
    };
    if report["state"] != "restored" {
        check("old", 1);
        world.json(0, &[if report["state"] == "staged" { "restore" } else { "repair" }, RUN]);
    }
    check("new", 2);
    assert_eq!(contents(&world.host), contents(&world.sandbox));
}

/// Sends `signal` to restores at random moments, half of them counted from the start of the apply.
fn signal_at_random(signal: Signal, rounds: u64, then: impl Fn(&World, Option<i32>)) {
    let (world, began) = (busy_world(Way::Shell), Instant::now());
    world.restore(0, &[]);
    let whole = began.elapsed();
    let rounds = std::env::var("KILL_ROUNDS").map_or(rounds, |chosen| chosen.parse().unwrap());
    for seed in 0..rounds {
        let mut rng = fastrand::Rng::with_seed(seed + 1000 * signal.as_raw() as u64);
        let world = busy_world(if rng.bool() { Way::Local } else { Way::Shell });
        let mut child = start(&world, &["restore", RUN]);
        if seed % 2 == 0 {
            spin_until(&mut child, || world.host.join(TXN).exists());
        }
        std::thread::sleep(whole.mul_f64(rng.f64() / if seed % 2 == 0 { 4.0 } else { 1.0 }));
        if child.try_wait().unwrap().is_none() {
            kill_process(Pid::from_child(&child), signal).unwrap();
        }
        then(&world, child.wait().unwrap().code());
        assert_whole_and_finish(&world);
    }
}

#[test]
fn kill_9_at_any_moment_ends_wholly_before_or_wholly_after() {
    signal_at_random(Signal::KILL, 6, |world, _| _ = world.cli(&["recover"]));
}

#[test]
fn sigint_and_sigterm_leave_nothing_to_recover() {
    for signal in [Signal::INT, Signal::TERM] {
        signal_at_random(signal, 3, |world, status| {
            let is_restored = world.json(0, &["status", RUN])["state"] == "restored";
            assert!(status.is_none_or(|status| is_restored == (status == 0)), "{status:?}");
        });
    }
}

#[test]
fn a_dropped_future_never_leaves_half_an_apply() {
    let runtime = || tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let moments: [fn(&World) -> bool; 3] = [
        |world| fs::read_dir(world.state.join("tmp")).unwrap().next().is_some(),
        |world| world.host.join(TXN).exists(),
        |world| is_new(world, "f1"),
    ];
    for (has_come, is_runtime_dropped) in moments.into_iter().zip([false, false, true]) {
        let (world, runtime) = (busy_world(Way::Shell), runtime());
        let run = world.engine().run(RUN).unwrap();
        let own = run.clone();
        let task = runtime.spawn(async move { own.restore(RestoreOptions::new()).await });
        while !has_come(&world) && !task.is_finished() {
            std::thread::yield_now();
        }
        task.abort();
        if !is_runtime_dropped {
            wait_until("the restore has wound up", || {
                runtime.block_on(run.status()).unwrap().state != State::Restoring
            });
        }
        drop(runtime);
        assert_whole_and_finish(&world);
    }
}

#[test]
fn a_killed_apply_is_rolled_back_and_held_for_repair() {
    let world = killed_in_mid_apply();
    let report = world.json(0, &["status", RUN]);
    assert_eq!((&report["state"], &report["workspace_effect"]), (&"held".into(), &"interrupted".into()));
    assert!(world.host.join(TXN).exists(), "status changes nothing");
    world.cli(&["recover"]);
    let report = world.json(0, &["status", RUN]);
    assert_eq!((&report["state"], &report["workspace_effect"]), (&"held".into(), &"rolled_back".into()));
    assert_whole_and_finish(&world);
}

#[test]
fn another_state_folder_rolls_a_killed_apply_back_at_once() {
    let world = killed_in_mid_apply();
    world.on_host("COPYBACK_HOME=$TOP/other copyback run --lock-timeout 0s --retry-delays none -- grep -q old f1");
    assert_eq!(world.json(0, &["status", RUN])["workspace_effect"], "rolled_back");
    world.json(0, &["gc"]);
    assert_whole_and_finish(&world);
}

#[test]
fn an_edit_between_a_crash_and_its_recovery_survives_and_is_told_of() {
    let world = killed_in_mid_apply();
    world.on_host("echo mine >>f1");
    let ran = world.cli(&["--json", "recover"]);
    assert_eq!(world.on_host("cat f1 f1.copyback-kept f2"), "new 1\nmine\nold 1\nold 2");
    assert!(ran.stderr.contains("f1.copyback-kept"), "{}", ran.stderr);
    let sweep: serde_json::Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!(warnings(&sweep["runs"][0]), ["file_kept"]);
    assert_eq!(warnings(&world.status()), ["file_kept"]);
    world.on_host("rm f1.copyback-kept");
    assert_eq!(warnings(&world.status()), [""; 0]);
}

#[test]
fn another_runs_command_tells_of_the_files_that_its_recovery_kept() {
    let world = killed_in_mid_apply();
    world.on_host("echo mine >>f1");
    assert_eq!(warnings(&world.json(0, &["stage", "--id", "other"])), ["file_kept"]);
    assert_eq!(warnings(&world.status()), ["file_kept"]);
}

#[test]
fn the_next_command_reaps_dead_temp_folders_and_refs_and_no_live_ones() {
    let world = World::new(Way::Local);
    world.on_host("fill a; repo");
    world.on_host(
        "for id in dead live; do
           copyback stage --id $id --sandbox \"$TOP/$id\"; (cd \"$TOP/$id\"; fill $id; commit $id)
         done",
    );
    let count = || {
        world.on_host("echo $(ls \"$COPYBACK_HOME/tmp\" | wc -l) $(git for-each-ref refs/copyback/imported | wc -l)")
    };
    let holder = copyback::testing::LockHolder::hold(&world.host).unwrap();
    let [dead, mut live] = ["dead", "live"].map(|id| start(&world, &["restore", id, "--lock-timeout", "10m"]));
    wait_until("both wait for the lock", || count() == "2 2");
    kill(dead);
    world.json(0, &["gc"]);
    assert_eq!(count(), "1 1");
    drop(holder);
    assert!(live.wait().unwrap().success());
    assert_eq!(count(), "0 0");
}

#[test]
fn a_staging_that_was_killed_is_resumed_by_its_id() {
    let world = World::new(Way::Shell);
    world.on_host("fill a b/c; repo");
    let via = r#"sh -c 'case "$3" in *": unpack;"*) : >"$TOP/sending"; cat >/dev/null; while kill -0 $PPID; do sleep 0.1; done; exit;; esac; exec "$@"' sh"#;
    let child = start(&world, &["stage", "--id", RUN, "--sandbox", world.sandbox.to_str().unwrap(), "--via", via]);
    wait_until("the files are on their way", || world.path("sending").exists());
    kill(child);
    assert_eq!(world.restore(1, &[])["state"], "staging");
    world.stage(&[]);
    assert_eq!(contents(&world.host), contents(&world.sandbox));
}
