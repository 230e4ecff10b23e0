//! A refresh keeps what the sandbox writes meanwhile, and gives it the host's index.

use std::process::Stdio;

use serde_json::json;

use crate::support::git::warnings;
use crate::support::{RUN, Way, World, both_ways, contents, wait_until};

/// A transport that runs the script `step` in the sandbox before the call that `budget` counts down to.
const LINK: &str = r#"n=$(cat "$TOP/budget"); echo $((n - 1)) >"$TOP/budget"
    [ $n != 0 ] || (cd "$TOP/box" && sh "$TOP/step") </dev/null >&2 || exit 255; exec "$@""#;
const COMMIT: &str = "git -c user.name=T -c user.email=t@example.com commit -q --allow-empty -m LATE";
/// A refresh looks, and then replaces.
const CALLS: u32 = 2;
const HOST_CHANGES: &str = "edit a 1 HOST; echo host >new; rm -r dir; commit";

fn stage_behind_counter(step: &str) -> World {
    let world = World::new(Way::Local);
    world.on_host("echo -1 >../budget; fill dir/x");
    std::fs::write(world.path("step"), step).unwrap();
    world.stage_repo(&["--via", &format!("sh -c '{LINK}' link"), "--retry-delays", "none"]);
    world
}

/// Each is a write, and a check on the host that it came back.
fn late_writes() -> [(&'static str, &'static str); 5] {
    [
        ("echo LATE >>a", "grep -q LATE a; grep -q HOST a"),
        ("printf LATE | dd of=a bs=1 seek=150 conv=notrunc 2>/dev/null", "grep -q LATE a; grep -q HOST a"),
        ("echo LATE >>new", "grep -q LATE new"),
        ("mkdir -p dir; echo LATE >dir/y", "grep -q LATE dir/y; ! test -e dir/x"),
        (COMMIT, "git log --all --format=%s | grep -q LATE; grep -q HOST a"),
    ]
}

#[test]
fn a_write_before_any_call_of_a_refresh_comes_back() {
    for (write, has_come_back) in late_writes() {
        for call in 0..CALLS {
            eprintln!("--- {write}, before call {call}");
            let world = stage_behind_counter(write);
            world.on_host(&format!("{HOST_CHANGES}; echo {call} >../budget"));
            world.cli(&["refresh", RUN]);
            world.restore(0, &["--on-conflict", "markers"]);
            world.on_host(has_come_back);
        }
    }
}

#[test]
fn a_write_while_a_local_refresh_waits_for_the_lock_comes_back() {
    for (write, has_come_back) in late_writes() {
        eprintln!("--- {write}");
        let world = World::new(Way::Local);
        world.on_host("fill dir/x");
        world.stage_repo(&[]);
        world.on_host(HOST_CHANGES);
        let lock = std::fs::File::open(&world.host).unwrap();
        lock.lock().unwrap();
        let refresh = world.copyback(&["refresh", RUN]).stderr(Stdio::null()).spawn();
        wait_until("the look is over", || world.status()["state"] == "staging");
        world.in_sandbox(write);
        drop(lock);
        refresh.unwrap().wait().unwrap();
        world.restore(0, &["--on-conflict", "markers"]);
        world.on_host(has_come_back);
    }
}

#[test]
fn a_write_after_the_look_of_a_fresh_refresh_is_kept() {
    let world = stage_behind_counter("echo LATE >>b");
    world.on_host("echo 1 >../budget");
    assert_eq!(world.json(1, &["refresh", RUN, "--fresh"])["reason"], "unrestored_work");
    world.restore(0, &[]);
    assert!(world.has("b", "LATE"));
}

#[test]
fn work_after_a_cut_refresh_needs_force_and_what_the_refresh_sent_does_not() {
    let next_commands: [&[&str]; 3] = [&["refresh", RUN], &["discard", RUN], &["refresh", RUN, "--fresh"]];
    for next in next_commands {
        let call = CALLS - 1;
        let world = stage_behind_counter("false");
        world.on_host(&format!("{HOST_CHANGES}; echo {call} >../budget; ! copyback refresh r1"));
        world.on_host("edit a 1 NEWER; edit new 1 NEWER; commit; copyback refresh r1");
        assert_eq!(contents(&world.sandbox), contents(&world.host));

        world.on_host(&format!("edit a 1 NEWEST; rm new; commit; echo {call} >../budget; ! copyback refresh r1"));
        world.in_sandbox("edit b 9 LATE");
        assert_eq!(world.json(1, next)["reason"], "unrestored_work");
        assert_eq!(world.restore(0, &[])["changes"], json!([{"path": "b", "action": "modified"}]));
        world.json(0, next);
    }
}

#[test]
fn the_sandbox_gets_the_hosts_index_and_only_when_they_differ() {
    both_ways(|world| {
        world.stage_repo(&[]);
        let index = "git ls-files -s -v";
        for staging in [": >junk; git add junk; rm junk", "git rm -q --cached a", "rm .git/index"] {
            world.in_sandbox(staging);
            world.json(0, &["refresh", RUN]);
            assert_eq!(world.in_sandbox(index), world.on_host(index), "{staging}");
        }
        world.on_host("echo x >planned; git add -N planned; copyback refresh r1");
        assert_eq!(world.in_sandbox(index), world.on_host(index));

        world.in_sandbox("git status -s; ln .git/index ../index");
        world.on_host("edit a 1 HOST; copyback refresh r1; test ../index -ef ../box/.git/index");
    });
}

#[test]
fn git_finds_no_repository_above_the_sandbox() {
    for (way, name) in [(Way::Local, "plain"), (Way::Shell, "with:colon"), (Way::Local, "link")] {
        let world = World::new(way);
        world.on_host("fill a; mkdir ../outer; cd ../outer; repo; mkdir -p plain with:colon x; ln -s x link");
        let via = if way == Way::Shell { "--via env" } else { "" };
        world.on_host(&format!(
            r#"GIT_COMMON_DIR="$TOP/outer/.git" copyback run {via} --sandbox "$TOP/outer/{name}/box" -- \
               sh -c '! git rev-parse --git-dir && git init -q && git status -s && rm -rf .git'"#
        ));
    }
    let world = World::new(Way::Local);
    world.on_host("fill a; mkdir ../state; git init -q ../state; copyback stage --id r1");
    world.sh(&world.state.join("sandboxes/r1"), "if git rev-parse --git-dir; then false; fi; repo; clean");
}

#[test]
fn a_commit_of_a_shared_folders_own_files_names_them() {
    both_ways(|world| {
        world.on_host("fill ../box/old/theirs");
        world.stage_repo(&["--existing", "keep"]);
        world.in_sandbox("fill mine; git add mine; git commit -qm mine");
        assert_eq!(world.restore(0, &[])["warnings"], json!([]));
        world.in_sandbox("git checkout -qb side; commit; git checkout -q main");
        let report = world.restore(0, &[]);
        assert_eq!(warnings(&report), ["preexisting_committed"]);
        assert!(report["warnings"][0]["message"].as_str().unwrap().contains(": old/theirs."));
    });
}
