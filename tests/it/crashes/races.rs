//! The host, or other restores, at work at the same time.

use std::fs::{self, File};
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{TXN, start};
use crate::support::*;

#[test]
fn thirty_two_processes_each_land_their_line() {
    let world = World::new(Way::Local);
    world.on_host(
        "seq 128 >file
         for n in $(seq 32); do
           export COPYBACK_HOME=$TOP/state$((n % 2))
           copyback stage --id run$n --sandbox \"$TOP/box$n\"; edit \"$TOP/box$n/file\" $((n * 4)) \"run $n\"
         done",
    );
    let restore = |n| {
        let mut command = world.copyback(&["--json", "restore", &format!("run{n}"), "--lock-timeout", "10m"]);
        command.env("COPYBACK_HOME", world.path(&format!("state{}", n % 2))).stdout(std::process::Stdio::piped());
        command.stderr(std::process::Stdio::null()).spawn().unwrap()
    };
    for child in (1..=32).map(restore).collect::<Vec<_>>() {
        let ran = Ran::from(child.wait_with_output().unwrap());
        assert_eq!(ran.status, 0, "{}", ran.stdout);
    }
    let line = |n| if n % 4 == 0 { format!("run {}\n", n / 4) } else { format!("{n}\n") };
    assert_eq!(fs::read_to_string(world.host.join("file")).unwrap(), (1..=128).map(line).collect::<String>());
    assert_eq!(world.on_host("ls -A"), "file");
}

#[test]
fn killing_the_holder_frees_the_lock_though_its_hook_lives_on() {
    let world = World::new(Way::Local);
    world.on_host("fill a");
    world.stage(&[]);
    world.in_sandbox("edit a 1 sandbox");
    let hook = ": >\"$TOP/locked\"; while [ -e \"$TOP/locked\" ]; do sleep 0.1; done";
    let mut holder = start(&world, &["restore", RUN, "--before-apply", hook]);
    wait_until("the hook runs", || world.path("locked").exists());
    let is_free = || fs2::FileExt::try_lock_exclusive(&File::open(&world.host).unwrap()).is_ok();
    assert!(!is_free());
    holder.kill().unwrap();
    holder.wait().unwrap();
    assert!(is_free());
    fs::remove_file(world.path("locked")).unwrap();
}

#[test]
fn a_host_change_between_plan_and_write_survives() {
    let changes = [
        "edit b 20 host",
        "touch -r b \"$TOP/time\"; edit b 20 'line 20 of X'; touch -r \"$TOP/time\" b",
        "rm b",
        "echo host >new",
        "echo host >>gone",
        "chmod +x b",
        "mv dir \"$TOP/outside\"; ln -s \"$TOP/outside\" dir",
    ];
    for change in changes {
        let world = World::new(Way::Local);
        world.on_host("fill a b gone dir/file");
        world.stage(&[]);
        world.in_sandbox("edit a 1 sandbox; edit b 1 sandbox; edit dir/file 1 sandbox; rm gone; fill new dir/new");
        let hook = format!("{}\n{change}; cp -Rp . \"$TOP/wanted\"", include_str!("../../../testdata/helpers.sh"));
        let report = world.json(14, &["restore", RUN, "--before-apply", &hook]);
        assert_eq!((&report["reason"], &report["workspace_effect"]), (&"host_changed".into(), &"rolled_back".into()));
        assert_eq!(contents(&world.host), contents(&world.path("wanted")), "{change}");
        assert_eq!(world.on_host("cat dir/* | grep -c line"), "20", "{change}");
    }
}

#[test]
fn a_host_edit_while_the_files_are_on_their_way_survives() {
    let world = World::new(Way::Local);
    world.on_host("fill a; repo");
    let via = r#"sh -c 'case "$3" in *": unpack;"* | *": replace;"*) echo host >>"$TOP/host/a";; esac; exec "$@"' sh"#;
    world.stage(&["--via", via]);
    let edits = world.on_host("grep -c host a");
    world.in_sandbox("edit a 1 sandbox");
    world.restore(0, &[]);
    assert_eq!(world.on_host("head -n 1 a; grep -c host a"), format!("sandbox\n{edits}"));
}

#[test]
fn a_file_that_grows_all_through_staging_loses_no_line() {
    both_ways(|world| {
        world.on_host("fill log");
        let mut log = File::options().append(true).open(world.host.join("log")).unwrap();
        let is_staged = AtomicBool::new(false);
        let (written, staged) = std::thread::scope(|scope| {
            let writer = scope.spawn(|| {
                let write = |n: &usize| {
                    log.write_all(format!("host {n}\n").as_bytes()).unwrap();
                    std::thread::sleep(std::time::Duration::from_micros(200));
                };
                (0..).take_while(|_| !is_staged.load(Relaxed)).inspect(write).count()
            });
            let staged = scope.spawn(|| world.stage(&[])).join();
            is_staged.store(true, Relaxed);
            (writer.join().unwrap(), staged)
        });
        staged.unwrap();
        world.in_sandbox("edit log 1 sandbox");
        world.restore(0, &[]);
        assert_eq!(world.on_host("head -n 1 log; grep -c host log"), format!("sandbox\n{written}"));
    });
}

#[test]
fn a_copy_of_an_interrupted_workspace_is_not_written_to() {
    let world = super::killed_in_mid_apply();
    world.on_host("cp -Rp . \"$TOP/copy\"");
    let before = contents(&world.path("copy"));
    let report = world.json(1, &["stage", "-C", world.path("copy").to_str().unwrap()]);
    assert_eq!(report["reason"], "foreign_journal");
    assert!(before.contains_key(std::path::Path::new(TXN)) && contents(&world.path("copy")) == before);
}
