//! What comes back from a sandbox crosses the link once, compressed.

use std::fs;

use crate::support::git::git_supports;
use crate::support::{RUN, Way, World, contents};

/// The size of each random file. Nothing else that comes back is as large.
const SIZE: u64 = 200_000;
const NOISE: &str = r#"
    noise() { for f; do head -c 200000 /dev/urandom >"$f"; done; }
    save() { git add -- "$@"; git -c user.name=Test -c user.email=test@example.com commit -qm save; }
"#;

/// Restores, checks that both sides hold the same files, and gives the calls and how many random files' worth came.
#[track_caller]
fn turn(world: &World, work: &str, flags: &[&str]) -> (u64, u64) {
    world.in_sandbox(&format!("{NOISE}\n{work}"));
    let report = world.restore(0, flags);
    assert!(contents(&world.host) == contents(&world.sandbox), "{work}");
    (report["stats"]["calls"].as_u64().unwrap(), report["bytes_received"].as_u64().unwrap() / SIZE)
}

fn staged(setup: &str) -> World {
    let world = World::new(Way::Shell);
    world.on_host(&format!("{NOISE}\n{setup}"));
    world.stage(&[]);
    world
}

#[test]
fn content_that_the_host_has_is_not_fetched() {
    let world =
        staged("noise a b; repo; git checkout -qb other; noise b c; commit other; git checkout -q -; noise dirty");
    assert_eq!(turn(&world, "touch a; mv dirty moved; chmod +x b", &[]), (2, 0));
    assert_eq!(turn(&world, "noise 'new\nline' d; save new* d; mv d e", &[]), (2, 2));
    assert_eq!(turn(&world, "echo more >>a; save a", &[]), (2, 0));
    // A file of the same size as its blob, with the same time, is still told from it.
    let edit = "noise f; save f; touch -r f ../time; noise f; touch -r ../time f";
    assert_eq!(turn(&world, edit, &[]), (2, 2));
    assert_eq!(turn(&world, "seq 400000 | tr 0-8 a >text", &["--", "text"]), (2, 0));
    assert_eq!(turn(&world, "mkdir inner; cd inner; noise g; repo", &[]).1, 1);
}

#[test]
fn committed_content_crosses_once_with_long_ids_too() {
    if !git_supports("--object-format=sha256") {
        return;
    }
    let world = staged("git init -q --object-format=sha256; noise a; commit first");
    assert_eq!(turn(&world, "noise b; echo more >>a; commit second", &[]), (2, 1));
}

#[test]
fn a_saved_result_holds_the_content_that_was_not_fetched() {
    let world = staged("seq 1000 >a; noise b; repo; noise dirty");
    world.in_sandbox(&format!("{NOISE} echo more >>a; save a; mv dirty moved"));
    world.restore(16, &["--review"]);
    let expected = contents(&world.sandbox);
    world.on_host("rm -rf ../box dirty");
    world.json(0, &["accept", RUN, "--on-conflict", "sandbox"]);
    assert_eq!(contents(&world.host), expected);
}

#[test]
fn a_guess_that_the_host_cannot_honour_is_fetched() {
    let world = staged("noise a b");
    // Without a repository, the host's own file was the only copy of these bytes.
    world.on_host(&format!("{NOISE} cp a ../a; noise a"));
    world.in_sandbox("mv a c; mv b d");
    let report = world.restore(16, &["--review"]);
    assert_eq!(report["bytes_received"].as_u64().unwrap() / SIZE, 1);
    world.on_host("cp ../a a");
    world.json(0, &["accept", RUN]);
    assert!(contents(&world.host) == contents(&world.sandbox));
}

#[test]
fn a_git_that_fails_or_lies_and_a_file_that_changes_buy_no_wrong_result() {
    let world = World::new(Way::Local);
    world.on_host(&format!("{NOISE} noise a b; mkdir ../bin"));
    world.stage(&["--via", "sh -c 'PATH=$TOP/bin:$PATH exec \"$@\"' via"]);
    let with_git = |body: &str| {
        fs::write(world.path("bin/git"), format!("#!/bin/sh\n{body}\n")).unwrap();
        world.on_host("chmod +x ../bin/git");
    };
    with_git("exit 127");
    assert_eq!(turn(&world, "touch a; noise b", &[]), (2, 1));
    with_git("echo '*' 0123456789012345678901234567890123456789 more");
    assert_eq!(turn(&world, "noise a b", &[]), (2, 2));

    with_git("PATH=${PATH#*:}; git \"$@\" && echo late >>a");
    world.in_sandbox("touch a");
    let report = world.json(0, &["restore", RUN, "--retry-delays", "1ms"]);
    assert_eq!(report["attempts"].as_array().unwrap().len(), 2);
    assert_eq!(contents(&world.host), contents(&world.sandbox));
}
