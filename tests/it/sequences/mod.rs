//! Random sequences of all commands over several runs of one repository, with cut transfers and killed processes, while
//! the host works too. No line may be lost, and every run must have a way out.
//!
//! `COPYBACK_SEEDS=N` runs N times as many sequences, and `COPYBACK_SEED=N` runs one alone. A seed fixes the dice, but
//! a kill races with its victim, so the steps after one may differ.
//!
//! To add an operation, give it a variant in `steps.rs`, a weight in `choose.rs` and an arm in `perform.rs`.

mod choose;
mod ledger;
mod mishaps;
mod perform;
mod scene;
mod search;
mod steps;
mod way_out;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use scene::Scene;
use steps::Run;

const SEQUENCES: u64 = 3;
const STEPS: usize = 40;
/// A sequence mostly waits for the disk and for other processes, so several run at once.
const PLAYERS: usize = 3;

fn play(scene: &mut Scene, seed: u64) {
    let mut dice = fastrand::Rng::with_seed(seed);
    for _ in 0..STEPS {
        let step = choose::step(&mut dice, scene);
        scene.note(format!("{step:?}"));
        perform::step(scene, step);
        scene.catch_up();
        search::assert_findable(scene);
    }
    for run in Run::ALL {
        scene.note(format!("The way out for {run}"));
        way_out::follow(scene, run);
        search::assert_findable(scene);
    }
    search::assert_at_home(scene);
    scene.host("git fsck --no-dangling");
}

/// Plays one sequence, and prints its steps if it fails.
fn passes(seed: u64) -> bool {
    let mut scene = Scene::new();
    let Err(panic) = catch_unwind(AssertUnwindSafe(|| play(&mut scene, seed))) else { return true };
    let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    let cause = cause.unwrap_or_default();
    eprintln!("COPYBACK_SEED={seed} took these steps:\n{}\nand failed: {cause}\n", scene.transcript());
    false
}

#[test]
fn no_line_is_lost_and_every_run_has_a_way_out() {
    let setting = |name| std::env::var(name).ok().map(|number| number.parse::<u64>().unwrap());
    let seeds = match setting("COPYBACK_SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..SEQUENCES * setting("COPYBACK_SEEDS").unwrap_or(1),
    };
    let failed = Mutex::new(Vec::new());
    std::thread::scope(|scope| {
        for player in 0..PLAYERS {
            let own = seeds.clone().skip(player).step_by(PLAYERS);
            scope.spawn(|| {
                for seed in own.filter(|seed| !passes(*seed)) {
                    failed.lock().unwrap().push(seed);
                }
            });
        }
    });
    let failed = failed.into_inner().unwrap();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}
