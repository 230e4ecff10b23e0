//! Real shutdowns of ext4 and XFS at random moments of a whole run. `SHUTDOWN_ROUNDS` sets how many.

use std::fs;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use super::volume::Volume;
use super::{spin_until, start};
use crate::support::*;

const WORK: &str = "for n in 1 2 3 4 5 6; do echo new >>f$n; done; rm gone; mkdir d; echo new >d/added
                    git add f? gone d; git -c user.name=T -c user.email=t@example.com commit -qm work
                    git branch side; echo new >>notes";
const LOOK: &str =
    "git log --format=%s; git status --porcelain; find . -name .git -prune -o -type f -exec cksum {} + | sort";

/// Gives the world a new workspace, state folder and sandbox on the image, with work that is not committed.
fn set_up(world: &mut World, image: &Volume, name: &str) {
    let top = image.path.join(name);
    (world.host, world.state, world.sandbox) = (top.join("host"), top.join("state"), top.join("box"));
    fs::create_dir_all(&world.host).unwrap();
    world.on_host("fill f1 f2 f3 f4 f5 f6 gone edited; repo; fill notes draft; edit edited 1 mine; sync -f .");
}

fn start_run(world: &World) -> std::process::Child {
    let sandbox = world.sandbox.to_str().unwrap();
    start(world, &["run", "--id", RUN, "--sandbox", sandbox, "--retry-delays", "none", "--", "sh", "-c", WORK])
}

fn shut_down_at_random(mkfs: &str, first_seed: u64) {
    let mut world = World::new(Way::Local);
    let image = Volume::image(&world, "image", mkfs);
    set_up(&mut world, &image, "whole");
    let (before, began) = (world.on_host(LOOK), Instant::now());
    assert!(start_run(&world).wait().unwrap().success());
    let (whole, after) = (began.elapsed(), world.on_host(LOOK));

    let rounds = std::env::var("SHUTDOWN_ROUNDS").map_or(4, |chosen| chosen.parse().unwrap());
    for seed in first_seed..first_seed + rounds {
        let mut rng = fastrand::Rng::with_seed(seed);
        set_up(&mut world, &image, &format!("round-{seed}"));
        let mut child = start_run(&world);
        // The restore is a small part of the run, so half of the moments are counted from its first ref.
        let delay = if seed % 2 == 0 {
            spin_until(&mut child, || world.host.join(".git/refs/copyback/imported").exists());
            Duration::from_millis(rng.u64(..30))
        } else {
            whole.mul_f64(rng.f64())
        };
        std::thread::sleep(delay);
        // The run is paused, or it would be over before the shutdown has been started.
        let signal = |signal| kill_process_group(Pid::from_child(&child), signal);
        let _ = signal(Signal::STOP);
        image.shut_down(&world, if seed % 4 < 2 { "-f" } else { "" });
        let _ = signal(Signal::CONT);
        child.wait().unwrap();
        image.remount(&world);
        check_recovery(&world, &before, &after, seed);
    }
}

fn check_recovery(world: &World, before: &str, after: &str, seed: u64) {
    world.on_host("test -z \"$(find .git/refs -type f -empty ! -name '*.lock')\"; git log --all >/dev/null");
    let recovery = world.cli(&["recover"]);
    let status: serde_json::Value = serde_json::from_str(&world.cli(&["--json", "status", RUN]).stdout).unwrap();
    let wanted = if status["state"] == "restored" { after } else { before };
    eprintln!("seed {seed}: {} {}", status["state"], status["workspace_effect"]);
    assert_eq!(world.on_host(LOOK), wanted, "seed {seed}: {status}\n{}", recovery.stderr);
    if status["state"] != "restored" && status["host_written"] == true {
        world.json(0, &["repair", RUN]);
        assert_eq!(world.on_host(LOOK), after, "seed {seed}");
    }
    world.on_host("git fsck --no-dangling; git gc -q; git log --all >/dev/null");
    world.cli(&["discard", "--force", RUN]);
    assert_eq!(
        world.on_host("git for-each-ref refs/copyback; find . -name '*copyback-txn*'; git fsck --no-dangling"),
        ""
    );
}

#[test]
fn a_real_shutdown_of_ext4_ends_wholly_before_or_wholly_after() {
    shut_down_at_random("mkfs.ext4 -q", 0);
}

#[test]
fn a_real_shutdown_of_xfs_ends_wholly_before_or_wholly_after() {
    shut_down_at_random("mkfs.xfs -q", 1000);
}
