//! The host's ignored bytes stay home, whatever the sandbox did in earlier turns.

use serde_json::json;

use crate::support::git::warnings;
use crate::support::{RUN, Way, World, both_ways, rows};

const FORCE_ADD: &str = "echo stub >.env; git add -f .env; git commit -qm env";

#[test]
fn no_turn_brings_a_secret_in() {
    let on_branch = format!("git checkout -qb t; {FORCE_ADD}");
    // What the sandbox does, how conflicts are decided, what the host does next, and the path that stays home.
    let cases = [
        (&on_branch[..], "host", "", ".env"),
        (FORCE_ADD, "host", "", ".env"),
        (FORCE_ADD, "markers", "", ".env"),
        (FORCE_ADD, "sandbox", "copyback refresh r1; echo SECRET >.env", ".env"),
        ("edit a 1 BOX", "host", "echo notes >>.gitignore; echo SECRET >notes", "notes"),
        ("rm .gitignore", "host", "", "keys"),
        ("echo '!.env' >sub/.gitignore", "host", "", "sub/.env"),
        ("cd sub; repo", "host", "", "sub/.env"),
    ];
    for (number, (turn, policy, afterwards, secret)) in cases.into_iter().enumerate() {
        eprintln!("--- {turn}; {policy}");
        let world = World::new(if number % 2 == 0 { Way::Local } else { Way::Shell });
        world.on_host("fill a sub/x; printf '.env\\nkeys/\\n' >.gitignore; repo; fill notes; mkdir keys");
        world.on_host("echo SECRET | tee .env sub/.env keys/id");
        world.stage(&[]);
        world.in_sandbox(turn);
        world.restore(0, &["--on-conflict", policy]);
        world.on_host(afterwards);
        let report = world.json(0, &["refresh", RUN]);
        assert!(rows(&report["skipped"], "reason").iter().any(|row| row.starts_with(secret)), "{report}");
        assert_eq!(warnings(&report), ["ignored_not_sent"]);
        world.in_sandbox("! grep -r SECRET .");
        world.on_host("copyback refresh r1 --fresh; copyback refresh r1");
        world.in_sandbox("! grep -r SECRET .");
        assert_eq!(world.restore(0, &[])["changes"], json!([]));
    }
}

#[test]
fn what_is_no_secret_still_travels_without_a_word() {
    both_ways(|world| {
        world.on_host("fill a tracked.log; repo; printf '.env\\n*.log\\nlater\\n' >.gitignore; commit; fill later");
        world.stage(&[]);
        world.in_sandbox(&format!("{FORCE_ADD}; echo unstaged >>.env; echo more >>.gitignore"));
        world.restore(0, &[]);
        world.on_host("edit tracked.log 1 HOST; edit .gitignore 3 other");
        for fresh in [&[][..], &["--fresh"]] {
            let report = world.json(0, &[&["refresh", RUN], fresh].concat());
            assert_eq!((&report["skipped"], &report["warnings"]), (&json!([]), &json!([])));
            world.in_sandbox("grep -q unstaged .env; grep -q HOST tracked.log; test -f later");
        }
    });
}
