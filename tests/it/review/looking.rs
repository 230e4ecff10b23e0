//! `diff`, `log` and the ref of a waiting result.

use crate::support::{RUN, Way, World, both_ways, rows};

const REFS: &str = "git for-each-ref --format='%(refname)' refs/copyback/runs";

#[test]
fn log_shows_what_only_commits_hold_and_diff_says_so() {
    both_ways(|world| {
        world.stage_repo(&[]);
        world.in_sandbox("edit a 5 ONE; commit; edit a 9 TWO; commit");
        assert_eq!(world.json(0, &["diff", RUN])["warnings"], serde_json::json!([]));
        world.in_sandbox(
            r#"printf 'UNSEEN\033[2J\n' >>b; git commit -qam "$(printf 'red\033[31m')"; git show HEAD~:b >b
            fill inner/x; cd inner; repo"#,
        );
        for _ in ["staged", "in review"] {
            let text = world.cli(&["log", RUN, "-p"]).stdout;
            assert!(text.contains("+UNSEEN") && text.contains("b/inner/x") && !text.contains('\x1b'), "{text}");
            let log = world.json(0, &["log", RUN])["log"].clone();
            assert_eq!((&log[0]["parents"][0], &log[1]["parents"][0]), (&log[1]["id"], &log[2]["id"]));
            assert_eq!(log[3]["repository"], "inner");
            assert!(world.cli(&["diff", RUN]).stderr.contains("changes to b that this diff does not show"));
            world.restore(16, &["--review"]);
        }
        assert_eq!(world.on_host("cd inner 2>/dev/null || copyback diff r1 -- ./a | grep -c ^diff"), "1");
        world.json(2, &["diff", RUN, "--", "nothing"]);
    });
}

#[test]
fn the_ref_is_there_for_as_long_as_a_result_waits() {
    both_ways(|world| {
        world.stage_repo(&[]);
        world.in_sandbox("edit a 5 BOX; commit; fill new cache");
        let shown = "git diff --name-only HEAD refs/copyback/runs/r1/result | xargs; git fsck --no-dangling";
        world.restore(16, &["--review"]);
        assert_eq!(world.on_host(shown), "a new");
        world.json(0, &["accept", RUN]);
        assert_eq!(world.on_host(REFS), "");
        world.json(0, &["undo", RUN]);
        assert_eq!(world.on_host(shown), "a new");

        world.on_host("edit a 5 HOST; commit");
        let held = world.restore(14, &[]);
        for report in [held, world.status(), world.json(0, &["diff", RUN]), world.restore(14, &["--dry-run"])] {
            assert!(!report.to_string().contains("runs/r1/heads"), "{report}");
        }
        assert_eq!(world.on_host(shown), "a new");
        world.json(0, &["repair", RUN, "--resolved", "by hand"]);
        assert_eq!(world.on_host(REFS), "");
    });
}

#[test]
fn the_ref_holds_no_plain_text_and_may_fail() {
    let world = World::new(Way::Local);
    world.on_host("git init -q; git config filter.x.clean 'tr a-z A-Z'; git config filter.x.smudge 'tr A-Z a-z'");
    world.on_host("echo 'key filter=x' >.gitattributes; echo old >key; fill a; commit");
    world.stage(&[]);
    world.in_sandbox("git update-index --no-skip-worktree key; echo plain >key; edit a 5 BOX; commit");
    world.restore(16, &[]);
    world.on_host("git log -p --all >../log; grep -q BOX ../log; test $(grep -c plain ../log) = 0");

    world.on_host("rm -r .git/refs/copyback/runs; touch .git/refs/copyback/runs");
    assert_eq!(world.restore(16, &[])["state"], "review");
}

#[test]
fn two_runs_are_compared_whenever_and_however_they_were_staged() {
    for setup in ["repo", "true"] {
        let world = World::new(Way::Local);
        world.on_host(&format!("fill a b c; {setup}; mkdir ../elsewhere; copyback stage --id far -C ../elsewhere"));
        world.on_host("copyback run --id one --review -- sh -c 'echo ONE >a; echo same >c' || true; edit b 5 HOST");
        world.on_host("copyback stage --id two; copyback exec two -- sh -c 'echo TWO >a; echo same >c'");
        assert_eq!(rows(&world.json(0, &["diff", "one", "two", "--stat"])["files"], "path"), ["a a", "b b"]);
        let patch = world.cli(&["diff", "one", "two", "--", "a"]).stdout;
        assert!(patch.ends_with("-ONE\n+TWO\n"), "{patch}");
        assert_eq!(world.json(2, &["diff", "one", "far"])["reason"], "bad_option");
    }
}
