//! Which paths travel, and what a restore costs.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use copyback::{Call, CommandTransport, Ending, Reach, RestoreOptions, Transport};

use crate::support::{RUN, Way, World, both_ways, contents, rows};

const FILES: &str =
    "find . -name .git -prune -o -name .copyback-sandbox -prune -o ! -type d -print | cut -c3- | sort | xargs";

#[test]
fn every_kind_of_ignore_rule_keeps_untracked_files_home() {
    both_ways(|world| {
        world.on_host(
            r#"fill kept sub/kept; echo by-root >.gitignore; echo /by-nested >sub/.gitignore; echo by-own >.copybackignore; repo
            mkdir -p .git/info "$HOME/.config/git"; echo by-info >.git/info/exclude; echo by-global >"$HOME/.config/git/ignore"
            fill sub/by-root sub/by-nested by-nested by-own by-info by-global by-flag node_modules/x .venv/x sub/__pycache__/x
            fill cache/x cache/CACHEDIR.TAG"#,
        );
        world.stage(&["--exclude", "by-flag"]);
        assert_eq!(world.in_sandbox(FILES), ".copybackignore .gitignore by-nested kept sub/.gitignore sub/kept");
    });
}

#[test]
fn tracked_files_travel_whatever_the_rules_say() {
    both_ways(|world| {
        world.on_host("fill node_modules/tracked build/tracked; repo; echo build >.gitignore; fill build/untracked node_modules/untracked");
        world.stage(&["--exclude", "tracked"]);
        assert_eq!(world.in_sandbox(FILES), ".gitignore build/tracked node_modules/tracked");
        world.in_sandbox("edit build/tracked 1 new; rm node_modules/tracked; fill build/made");
        let report = world.restore(0, &[]);
        assert_eq!(rows(&report["changes"], "action"), ["build/tracked modified", "node_modules/tracked deleted"]);
        assert_eq!(rows(&report["skipped"], "reason"), ["build/made ignored"]);
    });
}

#[test]
fn include_overrides_the_rules_both_ways() {
    both_ways(|world| {
        world.on_host(r"printf 'dist\n*.env\nout\n' >.gitignore; fill dist/a my.env other.env node_modules/pkg/a node_modules/other/a");
        world.stage(&[
            "--include",
            "./dist",
            "--include",
            "my.env",
            "--include",
            "node_modules/pkg",
            "--include",
            "out/*/report",
        ]);
        assert_eq!(world.in_sandbox(FILES), ".gitignore dist/a my.env node_modules/pkg/a");
        world.in_sandbox("fill dist/b node_modules/pkg/b node_modules/third/a out/x/report out/x/junk out/y/junk");
        let report = world.restore(0, &[]);
        assert_eq!(
            rows(&report["changes"], "action"),
            ["dist/b added", "node_modules/pkg/b added", "out/x/report added"]
        );
        world.on_host("test ! -e out/y");
    });
}

#[test]
fn ignore_files_are_read_as_git_reads_them() {
    both_ways(|world| {
        world.on_host(
            r#"printf '\357\273\277first\r\n*.log\r\n!keep.log\r\ntrailing  \nescaped\\ \n\\#hash\n# note\nonly-dir/\n/top\na/**/z\n[0-9]x\nlast' >.gitignore
            repo; fill first a.log keep.log trailing 'escaped ' escaped '#hash' only-dir d/only-dir/f top d/top a/b/c/z 1x ax last"#,
        );
        world.stage(&[]);
        let by_git = world.on_host("git ls-files --cached --others --exclude-standard | sort | xargs");
        assert_eq!(world.in_sandbox(FILES), by_git);
        assert!(by_git.contains("keep.log") && !by_git.contains("first"));
    });
}

#[test]
fn a_new_path_is_left_out_by_the_old_rules_or_the_present_ones() {
    both_ways(|world| {
        world.on_host("fill staged.txt; echo '*.old' >.gitignore");
        world.stage(&[]);
        world.in_sandbox("echo '*.txt' >.gitignore; fill a.old a.txt a.new app/out/x app/src/x; echo out >app/.gitignore; edit staged.txt 1 new");
        let report = world.restore(0, &[]);
        let changes =
            [".gitignore modified", "a.new added", "app/.gitignore added", "app/src/x added", "staged.txt modified"];
        assert_eq!(rows(&report["changes"], "action"), changes);
        assert_eq!(rows(&report["skipped"], "reason"), ["a.old ignored", "a.txt ignored", "app/out ignored"]);

        // The rule files are unchanged now, and still count.
        world.in_sandbox("fill b.txt app/out/y");
        assert_eq!(world.restore(0, &[])["changes"], serde_json::json!([]));
        world.in_sandbox("rm app/.gitignore");
        assert_eq!(
            rows(&world.restore(0, &[])["changes"], "action"),
            ["app/.gitignore deleted", "app/out/x added", "app/out/y added"]
        );
    });
}

#[test]
fn an_ignored_file_that_the_sandbox_commits_comes_back() {
    both_ways(|world| {
        world.on_host("echo dist >.gitignore; repo");
        world.stage(&[]);
        world.in_sandbox("fill dist/deep/wanted dist/junk; git add -f dist/deep/wanted; commit");
        assert_eq!(rows(&world.restore(0, &[])["changes"], "action"), ["dist/deep/wanted added"]);
        world.on_host("clean");
    });
}

#[test]
fn a_folder_that_ignores_itself_or_is_a_cache_stays_in_the_sandbox() {
    both_ways(|world| {
        world.on_host("fill a old/b");
        world.stage(&[]);
        world.in_sandbox(
            "fill target/CACHEDIR.TAG target/debug/x env/lib/x old/made; echo '*' | tee env/.gitignore >old/.gitignore",
        );
        for _ in 0..2 {
            assert_eq!(world.restore(0, &[])["changes"], serde_json::json!([]));
        }
        world.on_host("test ! -e target");
    });
}

#[test]
fn a_folder_named_like_an_ignored_one_elsewhere_is_still_opened() {
    both_ways(|world| {
        world.on_host("echo /build >.gitignore");
        world.stage(&[]);
        world.in_sandbox(r#"fill new/build/deep/x "$(printf 'new/line\nbreak/inner')/y"; echo z >"$(printf 'new/line\nbreak/.gitignore')""#);
        world.restore(0, &[]);
        assert_eq!(contents(&world.host), contents(&world.sandbox));
    });
}

#[test]
fn special_files_and_reserved_names_are_reported() {
    both_ways(|world| {
        world.on_host("fill a b; mkfifo host-pipe");
        assert_eq!(rows(&world.stage(&[])["skipped"], "reason"), ["host-pipe special_file"]);
        world.in_sandbox("rm b; mkfifo b pipe; fill .GIT/config d/.copyback-txn/journal d/kept; mkfifo d/.gitignore");
        let report = world.restore(0, &[]);
        assert_eq!(rows(&report["changes"], "action"), ["d/kept added"]);
        let skipped = [
            ".GIT reserved_name",
            "b special_file",
            "d/.copyback-txn reserved_name",
            "d/.gitignore special_file",
            "pipe special_file",
        ];
        assert_eq!(rows(&report["skipped"], "reason"), skipped);
    });
}

#[test]
fn an_edit_that_keeps_size_and_mtime_is_found() {
    both_ways(|world| {
        world.on_host("echo one >a");
        world.stage(&[]);
        world.in_sandbox(r#"touch -r a "$TOP/time"; echo two >a; touch -r "$TOP/time" a"#);
        assert_eq!(rows(&world.restore(0, &[])["changes"], "action"), ["a modified"]);
    });
}

#[test]
fn losing_the_kept_listings_or_the_marker_loses_nothing() {
    for damage in [
        "rm .copyback-sandbox/list-*",
        "for f in .copyback-sandbox/list-*; do echo >$f; done",
        "rm -r .copyback-sandbox",
    ] {
        let world = World::new(Way::Shell);
        world.on_host("fill a b d/c");
        world.stage(&[]);
        world.in_sandbox(&format!("edit a 1 new; rm b; {damage}"));
        assert_eq!(rows(&world.restore(0, &[])["changes"], "action"), ["a modified", "b deleted"], "{damage}");
        world.in_sandbox("fill e/f");
        assert_eq!(rows(&world.restore(0, &[])["changes"], "action"), ["e/f added"], "{damage}");
    }
}

#[derive(Default)]
struct Counting(AtomicUsize);

impl Transport for Counting {
    async fn run(&self, call: Call) -> std::io::Result<Ending> {
        self.0.fetch_add(1, Ordering::Relaxed);
        CommandTransport::new(["env"]).run(call).await
    }
}

#[tokio::test]
async fn a_restore_takes_three_calls_and_moves_only_what_changed() {
    let world = World::new(Way::Shell);
    world.on_host("mkdir big; for n in $(seq 1500); do echo $n >big/file-with-a-long-name-$n; done; seq 100000 >large; fill a; repo");
    let calls = Arc::new(Counting::default());
    let run = world
        .engine()
        .stage(world.stage_options().reach(Reach::new().path(&world.sandbox).transport(calls.clone())))
        .await
        .unwrap();
    world.in_sandbox(
        "edit a 1 new; commit; fill app/src/deep/x; echo out >app/.gitignore; mkdir app/out node_modules
        for n in $(seq 1500); do : >app/out/$n; : >node_modules/$n; done",
    );
    calls.0.store(0, Ordering::Relaxed);
    let report = run.restore(RestoreOptions::new()).await.unwrap();
    assert_eq!((report.changes.len(), report.commits, calls.0.load(Ordering::Relaxed)), (3, 1, 3));
    assert!(report.bytes_received < 32 << 10, "{}", report.bytes_received);
}

#[test]
fn a_git_folder_or_state_folder_inside_the_workspace_travels_neither_way() {
    for way in [Way::Local, Way::Shell] {
        let mut world = World::new(way);
        world.state = world.host.join("state");
        world.on_host("git init -q --separate-git-dir .bare; fill a; git add a; git -c user.name=T -c user.email=t@example.com commit -qm a");
        world.stage(&[]);
        assert_eq!(world.in_sandbox(FILES), "a");
        world.in_sandbox("fill .bare/hooks/pre-commit state/runs/planted/run.json");
        let report = world.restore(0, &[]);
        assert_eq!(rows(&report["skipped"], "reason"), [".bare reserved_name", "state reserved_name"]);
        assert_eq!(report["changes"], serde_json::json!([]));
    }
}

#[test]
fn a_conflict_does_not_bring_an_ignored_host_file_into_scope() {
    both_ways(|world| {
        world.on_host("fill a");
        world.stage(&[]);
        world.on_host("echo .env >.copybackignore; echo secret >.env");
        world.in_sandbox("echo theirs >.env");
        world.restore(0, &["--on-conflict", "host"]);
        world.json(0, &["refresh", RUN]);
        assert_eq!(world.in_sandbox(FILES), ".copybackignore a");
        world.restore(0, &[]);
        assert_eq!(world.on_host("cat .env"), "secret");
    });
}

#[test]
fn a_repositorys_settings_and_its_rules_above_the_workspace_count() {
    let world = World::new(Way::Local);
    world.on_host(
        "fill sub/a; repo; git config core.ignoreCase true; git config core.excludesFile my-rules; echo by-setting >my-rules
        echo .env >.gitignore; echo sub/by-own >.copybackignore; fill sub/.ENV sub/by-setting sub/by-own",
    );
    world.json(0, &["stage", "-C", "sub", "--sandbox", world.sandbox.to_str().unwrap()]);
    assert_eq!(world.in_sandbox(FILES), "a");
}

#[test]
fn a_new_repositorys_own_excludes_count_and_a_new_lost_and_found_does_not() {
    both_ways(|world| {
        world.stage(&[]);
        world.in_sandbox(
            "fill lost+found/made app/a; cd app; repo; mkdir -p .git/info; echo junk >.git/info/exclude; fill junk",
        );
        assert_eq!(rows(&world.restore(0, &[])["changes"], "action"), ["app/a added", "lost+found/made added"]);
        world.json(0, &["discard", RUN]);
        assert!(!world.sandbox.exists());
    });
}
