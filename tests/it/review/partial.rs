//! Landing part of a result.

use crate::support::{RUN, Way, World, both_ways, rows};

/// Parks `work`, which is done in a repository with `a`, `b` and `dir/c`.
fn park(world: &World, work: &str) {
    world.on_host("fill a b dir/c; repo");
    world.stage(&[]);
    world.in_sandbox(work);
    world.restore(16, &["--review"]);
}

#[test]
fn the_rest_of_touched_commits_arrives_uncommitted_and_all_of_it_can_follow() {
    for rest in ["copyback restore r1", "rm -r ../box; ! copyback discard r1; copyback repair r1 --from saved"] {
        both_ways(|world| {
            park(world, "edit a 5 GOOD; edit b 5 UNWANTED; commit; git tag v1; fill new/d");
            let report = world.json(0, &["accept", RUN, "--", "a", "new/"]);
            assert_eq!(rows(&report["skipped"], "reason"), [".git requested", "b requested"]);
            assert_eq!(report["commits"], 0);
            assert_eq!(world.on_host("git status -s | xargs; git rev-list --count --all"), "M a ?? new/\n1");
            world.json(1, &["discard", RUN]);

            world.on_host("echo mine >new/d");
            world.on_host(rest);
            assert!(world.has("b", "UNWANTED") && world.has("new/d", "mine"));
            assert_eq!(world.on_host("git status -s; git rev-list --count HEAD"), "?? new/\n2");
            world.json(0, &["discard", RUN]);
        });
    }
}

#[test]
fn commits_land_unless_one_of_them_touches_what_is_left_out() {
    let world = World::new(Way::Local);
    park(&world, "edit a 5 GOOD; commit; edit b 5 UNWANTED");
    world.json(0, &["accept", RUN, "--skip", "b"]);
    assert_eq!(world.on_host("clean; git rev-list --count HEAD"), "2");

    world.in_sandbox("git checkout -q b; fill key; commit; rm key; edit a 9 MORE; commit");
    world.restore(0, &["--skip", "key"]);
    assert_eq!(world.on_host("git status -s | xargs; git rev-list --count --all"), "M a\n2");
}

#[test]
fn a_repair_that_skips_keeps_the_path_out_of_history_too() {
    let world = World::new(Way::Local);
    world.stage_repo(&[]);
    world.in_sandbox("edit a 5 BOX; edit b 5 BOX; commit");
    world.on_host("edit a 5 HOST");
    world.restore(14, &[]);
    world.json(0, &["repair", RUN, "--skip", "a", "--skip", "nothing"]);
    assert!(world.has("b", "BOX"));
    assert_eq!(world.on_host("git rev-list --count --all"), "1");
}

#[test]
fn a_new_repository_follows_once_none_of_it_is_left_out() {
    both_ways(|world| {
        park(world, "fill inner/x inner/y; cd inner; repo");
        world.on_host("copyback accept r1 -- inner/x; test -f inner/x; test ! -e inner/y; test ! -e inner/.git");
        world.on_host("copyback restore r1; cd inner; test -d .git; clean; copyback discard r1");
    });
}

#[test]
fn half_a_rename_or_of_a_removed_folder_loses_nothing() {
    let world = World::new(Way::Local);
    park(&world, "mv a a2; mv b b2; rm -r dir; echo file >dir; fill new/deep/x");
    world.on_host("copyback accept r1 --skip a2 --skip b --skip dir/c --skip new/deep/x; test ! -e new");
    assert_eq!(world.on_host("ls a* b* dir/* | xargs"), "a b b2 dir/c");
    world.on_host("copyback restore r1; test -f dir");
    assert_eq!(world.on_host("ls | xargs"), "a2 b2 dir new");
}

#[test]
fn paths_mean_what_they_do_to_git_and_a_wrong_one_changes_nothing() {
    let world = World::new(Way::Local);
    park(&world, "edit a 5 BOX; edit b 5 BOX; edit dir/c 5 BOX; fill dir/d");
    let before = world.status();
    for command in ["accept", "restore"] {
        for wrong in [["--", "nothing"], ["--skip", "c"], ["--", "../a"], ["--", ""]] {
            assert_eq!(world.json(2, &[command, RUN, wrong[0], wrong[1]])["reason"], "bad_option");
        }
    }
    assert!(world.cli(&["repair", RUN, "--skip", "a"]).stderr.contains("--skip"));
    assert_eq!(world.status(), before);

    world.on_host(r#"ln -s "$PWD" ../link; cd dir; copyback accept r1 --skip ./d -- . ../a "$TOP/link/b""#);
    assert_eq!(world.on_host("git status -s | xargs"), "M a M b M dir/c");
}

#[test]
fn a_skip_holds_through_review_and_is_saved_unless_it_passes_a_limit() {
    both_ways(|world| {
        world.stage_repo(&[]);
        world.in_sandbox("edit a 5 BOX; head -c 99999 /dev/zero >big");
        world.restore(16, &["--review", "--skip", "big", "--limit", "total_bytes=9999"]);
        world.restore(16, &["--review", "--skip", "big"]);
        world.on_host(
            "copyback accept -- r1; test ! -e big; rm -r ../box; copyback repair r1 --from saved; test -s big",
        );
    });
}

#[test]
fn on_a_branch_the_rest_is_one_commit_and_what_was_left_out_can_follow() {
    for rest in ["copyback restore r1", "rm -r ../box; copyback repair r1 --from saved"] {
        let world = World::new(Way::Local);
        world.stage_repo(&["--branch", "topic"]);
        world.in_sandbox("edit a 5 GOOD; commit; edit b 5 UNWANTED; commit");
        world.restore(16, &["--review"]);
        assert_eq!(world.json(0, &["diff", RUN])["warnings"], serde_json::json!([]));
        world.json(0, &["accept", RUN, "--", "a"]);
        assert_eq!(world.on_host("git log --format= --name-only main..topic"), "a");
        world.json(1, &["discard", RUN]);
        world.on_host(rest);
        assert_eq!(world.on_host("clean; git diff --name-only main topic | xargs"), "a b");
        world.json(0, &["discard", RUN]);
    }
}
