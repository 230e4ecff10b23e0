//! What a released version stored opens whole in this one. `testdata/make-state.sh` made the archives.

use crate::support::{Way, World, rows};

/// Unpacks a stored state folder with its workspace and sandboxes, and points its records at their new place.
pub fn unpack(archive: &str) -> World {
    let world = World::new(Way::Local);
    world.on_host(&format!(
        r#"tar -xozf '{}/testdata/{archive}' -C "$TOP"
        for record in "$COPYBACK_HOME"/runs/*/run.json; do
          sed "s|/tmp/copyback-fixture/|$TOP|" "$record" >"$TOP/record" && mv "$TOP/record" "$record"
        done"#,
        env!("CARGO_MANIFEST_DIR"),
    ));
    world
}

#[test]
fn version_1_has_a_run_in_each_state() {
    let listed = unpack("state-1.tar.gz").json(0, &["status"]);
    assert_eq!((listed["runs"].as_array().unwrap().len(), &listed["errors"]), (12, &serde_json::json!([])));
    for run in listed["runs"].as_array().unwrap() {
        let id = run["run"].as_str().unwrap();
        assert_eq!(run["state"], if id == "marked" { "held" } else { id });
    }
}

#[test]
fn version_1_is_undone() {
    let world = unpack("state-1.tar.gz");
    world.on_host("edit restored 10 later");
    assert_eq!(world.json(0, &["undo", "restored"])["state"], "undone");
    let after = world.on_host("sed -n '1p;10p;20p' restored; git log --format=%s; git fsck --no-dangling");
    assert_eq!(after, "line 1 of restored\nlater\nfrom the host\nfirst");
    world.json(0, &["repair", "restored"]);
    assert_eq!(world.on_host("git log -1 --format=%s"), "From the sandbox");
}

#[test]
fn version_1_is_repaired_and_restored() {
    let world = unpack("state-1.tar.gz");
    for command in [
        &["repair", "held", "--on-conflict", "sandbox"][..],
        &["repair", "marked", "--before-apply", "true"],
        &["repair", "undone"],
        &["repair", "escalated", "--via", "env"],
        &["accept", "review"],
        &["restore", "running", "--assume-stopped"],
    ] {
        assert_eq!(world.json(0, command)["state"], "restored", "{command:?}");
    }
    let recovered = world.json(0, &["recover"]);
    assert_eq!(
        recovered["runs"].as_array().unwrap().iter().map(|run| &run["run"]).collect::<Vec<_>>(),
        ["restoring", "waiting"]
    );
    // One of these merges has its base in Git, and the other in the state folder.
    world.on_host("edit staged 20 host; edit untracked 20 host");
    assert_eq!(
        rows(&world.json(0, &["restore", "staged"])["changes"], "action"),
        ["staged merged", "untracked merged"]
    );
    assert_eq!(world.json(0, &["restore", "resolved"])["changes"], serde_json::json!([]));
    assert_eq!(world.json(0, &["stage", "--id", "staging", "--via", "env"])["state"], "staged");
    assert_eq!(world.on_host("grep -L 'from the sandbox' *"), "resolved");
}
