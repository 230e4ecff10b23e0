//! `--copy-in`: ignored paths that travel one way.

use serde_json::json;

use crate::support::git::warnings;
use crate::support::{RUN, World, both_ways, locally, rows};

const PROJECT: &str = r"fill a src/b; printf '.env\n/build\n*.log\n' >.gitignore; repo
    fill .env config/.env build/keep.json build/out node_modules/x/i.js node_modules/.cache/c node_modules/.cache/keep
    chmod +x node_modules/x/i.js; ln -s x/i.js node_modules/link; fill src/node_modules/y";
const ALL: [&str; 6] = ["--copy-in", ".env", "--copy-in", "node_modules", "--copy-in", "build/*.json"];
const FILES: &str =
    "find . -name .git -prune -o -name .copyback-sandbox -prune -o ! -type d -print | sort | cut -c3- | xargs";

#[test]
fn named_paths_arrive_and_nothing_of_them_comes_back_or_is_listed() {
    both_ways(|world| {
        world.on_host(PROJECT);
        let flags = ["--copy-in", "!node_modules/.cache", "--copy-in", "node_modules/.cache/keep", "--exclude", "y"];
        world.stage(&[&ALL[..], &flags].concat());
        let copies = "build/keep.json config/.env node_modules/.cache/keep node_modules/link node_modules/x/i.js";
        assert_eq!(world.in_sandbox(FILES), format!(".env .gitignore a {copies} src/b"));
        world.in_sandbox("test -x node_modules/link && cmp .env ../host/.env");

        world
            .exec(0, ": >.gitignore; echo theirs >.env; echo theirs >config/.env; rm -r build; touch node_modules/new");
        let report = world.restore(0, &[]);
        assert_eq!(rows(&report["changes"], "action"), [".gitignore modified"]);
        assert_eq!(report["skipped"], json!([]));
        assert!(
            world.has(".env", "line 1") && world.has("config/.env", "line 1") && world.has("build/keep.json", "line")
        );
        world.json(0, &["discard", RUN]);
    });
}

#[test]
fn a_refresh_sends_what_the_host_changed_and_what_the_sandbox_lost() {
    both_ways(|world| {
        world.on_host(&format!("{PROJECT}; sleep 0.05"));
        world.stage(&ALL);
        let sent = || rows(&world.json(0, &["refresh", RUN])["staging"]["changes"], "action");
        assert_eq!(sent(), [""; 0]);

        world.in_sandbox("echo own >.env; rm -r node_modules/x config/.env build; mkdir ../outside; ln -s ../../outside node_modules/x");
        world.on_host("echo new >node_modules/x/i.js; rm -r node_modules/.cache src/node_modules; edit a 1 HOST");
        let expected = [
            "a modified",
            "build/keep.json added",
            "config/.env added",
            "node_modules modified",
            "src/node_modules deleted",
        ];
        assert_eq!(sent(), expected);
        assert_eq!(
            world.in_sandbox("cat .env node_modules/x/i.js; ls -A ../outside src node_modules | xargs"),
            "own\nnew\n../outside: node_modules: link x src: b"
        );
        assert_eq!(world.restore(0, &[])["changes"], json!([]));

        world.json(0, &["refresh", RUN, "--fresh"]);
        world.in_sandbox("cmp .env ../host/.env");
    });
}

#[test]
fn a_commit_of_a_copied_file_waits_for_review_and_never_replaces_the_hosts() {
    both_ways(|world| {
        world.on_host(PROJECT);
        world.stage(&ALL);
        world.in_sandbox("echo theirs >.env; git add -f .env; edit a 1 BOX; git add a; git -c user.name=T -c user.email=t@example.com commit -qm oops");
        let report = world.restore(16, &[]);
        assert_eq!(report["reason"], "copy_committed");
        assert_eq!(warnings(&world.json(0, &["accept", RUN])), ["copy_committed"]);
        assert!(world.has(".env", "line 1") && world.has("a", "BOX"));
    });
}

#[test]
fn a_list_is_read_from_the_workspace_and_serves_a_commit_too() {
    locally(|world| {
        world.on_host(&format!(r"{PROJECT}; printf '\357\273\277.env\r\n# note\r\n\r\nnot*\r\n' >list; fill notes"));
        let flags = ["-C", world.host.to_str().unwrap(), "--copy-in-from", "list"];
        let ran = world
            .sh(&world.path(""), &format!("copyback run '{}' --branch work -- sh -c '{FILES}'", flags.join("' '")));
        assert_eq!(ran, ".env .gitignore a config/.env src/b");
        assert_eq!(warnings(&world.stage(&flags)), ["not_one_way"]);
        assert_eq!(world.json(2, &["stage", "--id", RUN, "--copy-in", "build"])["reason"], "bad_option");

        world.on_host(r"printf '\377\376.\0e\0' >wide");
        for (list, cause) in [("wide", "not UTF-8"), ("none", "does not exist"), ("src", "cannot be read")] {
            let refusal = world.json(2, &["stage", "--copy-in-from", list]);
            assert!(refusal["message"].as_str().unwrap().contains(cause), "{refusal}");
        }
    });
}

#[test]
fn a_shared_folder_is_left_without_the_copies() {
    both_ways(|world| {
        world.on_host(&format!("{PROJECT}; fill ../box/node_modules/own"));
        world.stage(&[&ALL[..], &["--existing", "keep"]].concat());
        world.json(0, &["discard", RUN]);
        assert_eq!(world.in_sandbox(FILES), "node_modules/own");
    });
}

#[test]
fn work_in_a_clone_among_the_copies_keeps_the_sandbox() {
    let world = World::on_disk();
    world.on_host(PROJECT);
    let clone = r#"git clone -q "$TOP/host" node_modules/x/fork; echo work >>node_modules/x/fork/a"#;
    for via in [&[][..], &["--via", "env"]] {
        let report = world.json(0, &[&["run"], via, &ALL, &["--", "sh", "-c", clone]].concat());
        assert_eq!(warnings(&report), ["sandbox_kept"]);
        world.json(0, &["discard", report["run"].as_str().unwrap(), "--force"]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_spare_gives_unchanged_copies_only_to_a_run_that_names_them_again() {
    let world = World::on_disk();
    world.on_host(&format!("{PROJECT}; sleep 0.05"));
    let identity = "stat -c '%i %y' node_modules/x/i.js .env build/keep.json";
    let first = world.stage_as_new("first", &ALL);
    let before = world.sh(&first, identity);
    world.sh(&first, "echo theirs >node_modules/.cache/c; touch node_modules/x/new");
    world.json(0, &["discard", "first"]);

    world.on_host("echo newer >config/.env");
    assert_eq!(world.sh(&world.stage_as_new("second", &ALL), identity), before);
    world.json(0, &["discard", "second"]);

    // What was a copy, and so never hashed, now travels both ways.
    world.stage_as_new("third", &["--include", "node_modules"]);
    assert_eq!(world.json(0, &["restore", "third"])["changes"], json!([]));
    world.json(0, &["discard", "third"]);
    assert_eq!(world.sh(&world.stage_as_new("last", &[]), FILES), ".gitignore a src/b");
}

#[test]
fn a_path_that_is_named_exactly_goes_one_way_though_a_sandbox_has_unignored_it() {
    locally(|world| {
        world.on_host(&format!("{PROJECT}; fill src/new"));
        let run = |script| world.json(0, &["run", "--copy-in", ".env", "--copy-in", "src", "--", "sh", "-c", script]);
        run(": >.gitignore");
        // What is in a tracked folder is ordinary work.
        assert_eq!(rows(&run("echo theirs >>.env; echo work >>src/new")["changes"], "action"), ["src/new modified"]);
        assert!(!world.has(".env", "theirs"));
    });
}

#[test]
fn work_comes_back_at_a_path_whose_copy_a_refresh_has_removed() {
    both_ways(|world| {
        world.on_host(PROJECT);
        world.stage(&ALL);
        world.on_host("rm .env; : >.gitignore; copyback refresh r1; echo work >../box/.env");
        assert_eq!(rows(&world.restore(0, &[])["changes"], "action"), [".env added"]);
    });
}

#[test]
fn a_pattern_that_sends_nothing_is_named() {
    locally(|world| {
        world.on_host(PROJECT);
        let report =
            world.stage(&[&ALL[..], &["--copy-in", ".evn", "--copy-in", "a", "--copy-in", "node_modules/x"]].concat());
        assert_eq!(warnings(&report), ["nothing_copied"]);
        assert!(report["warnings"][0]["message"].as_str().unwrap().contains("for .evn, a. "));
    });
}

#[test]
fn a_quick_search_for_clones_does_not_wait_for_its_own_pulse() {
    locally(|world| {
        world.on_host("fill a .env");
        for _ in 0..10 {
            let report = world.json(0, &["run", "--via", "env", "--copy-in", ".env", "--", "true"]);
            assert_eq!(warnings(&report), [""; 0]);
        }
    });
}
