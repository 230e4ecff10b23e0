//! What a released version stored opens whole in this one. The scripts in `testdata` made the archives.

use sha2::{Digest, Sha256};

use crate::support::git::warnings;
use crate::support::{Way, World, rows};

/// Runs a test on the state folder of each version.
fn each_version(test: impl Fn(&World)) {
    for archive in ["state-1.tar.gz", "state-2.tar.gz"] {
        eprintln!("--- {archive}");
        test(&unpack(archive));
    }
}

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
fn each_version_has_a_run_in_each_state() {
    each_version(|world| {
        let listed = world.json(0, &["status"]);
        assert_eq!((listed["runs"].as_array().unwrap().len(), &listed["errors"]), (12, &serde_json::json!([])));
        for run in listed["runs"].as_array().unwrap() {
            let id = run["run"].as_str().unwrap();
            assert_eq!(run["state"], if id == "marked" { "held" } else { id });
        }
    });
}

#[test]
fn each_version_is_undone() {
    each_version(|world| {
        world.on_host("edit restored 10 later");
        assert_eq!(world.json(0, &["undo", "restored"])["state"], "undone");
        let after = world.on_host("sed -n '1p;10p;20p' restored; git log --format=%s; git fsck --no-dangling");
        assert_eq!(after, "line 1 of restored\nlater\nfrom the host\nfirst");
        world.json(0, &["repair", "restored"]);
        assert_eq!(world.on_host("git log -1 --format=%s"), "From the sandbox");
    });
}

#[test]
fn each_version_is_repaired_and_restored() {
    each_version(|world| {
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
    });
}

#[test]
fn the_runs_of_version_2_keep_their_options_and_their_notes() {
    let world = unpack("features-2.tar.gz");
    assert_eq!(warnings(&world.json(0, &["exec", "ready", "--", "true"])), ["variable_missing"]);
    let restored = world.json(0, &["restore", "ready"]);
    assert_eq!(
        (rows(&restored["changes"], "action"), &restored["skipped"]),
        (vec!["ready modified".into()], &serde_json::json!([]))
    );
    world.on_host("copyback refresh ready --fresh; tail -n 1 ../box-ready/.env | grep -q ran");

    world.json(0, &["restore", "branch"]);
    assert_eq!(world.on_host("git show work:branch | head -n 2"), "from the sandbox\nfrom a second turn");

    assert_eq!(world.json(14, &["restore", "revised"])["conflicts"][0]["kind"], "unresolved");

    world.json(0, &["refresh", "cut", "--via", "env"]);
    world.on_host("cmp cut ../box-cut/cut");
}

#[test]
fn the_export_the_rescued_work_the_trust_and_the_spare_of_version_2_open() {
    let world = unpack("features-2.tar.gz");
    world.on_host(
        "copyback import ../run.copyback -C .; copyback accept exported; copyback rescued rescued --to ../out",
    );
    assert!(world.has("exported", "from the sandbox") && world.has("../out/rescued", "from the host"));

    // Trust is filed under the workspace's path.
    let name = hex::encode(Sha256::digest(world.host.as_os_str().as_encoded_bytes()));
    world.on_host(&format!("cd ../state/trust; mv * {name}"));
    assert_eq!(world.json(125, &["run", "--profile", "careful", "--", "cp", ".env", "seen"])["state"], "review");

    world.json(0, &["gc"]);
    assert_eq!(world.on_host("ls ../state/spares"), "");
}
