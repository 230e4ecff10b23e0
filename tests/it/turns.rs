//! More turns in one run: `run --keep`, `refresh` and `refresh --fresh`.

mod journey;

use serde_json::json;

use crate::support::{RUN, Way, World, both_ways, contents};

#[test]
fn refresh_sends_the_hosts_changes_and_commits_and_spares_the_rest() {
    both_ways(|world| {
        world.on_host("fill same gone folder/x");
        world.stage_repo(&[]);
        world.in_sandbox("edit a 5 BOX; commit; echo memory >cache; fill node_modules/x");
        world.on_host("edit a 15 HOST; commit");
        world.restore(0, &[]);
        world.on_host("rm -r gone folder; fill folder new/x; chmod +x b; commit; edit b 1 DIRTY; echo secret >cache");
        let untouched = "ls -i same; find same -newer ../stamp; cat cache node_modules/x";
        let before = world.in_sandbox(&format!("touch ../stamp; {untouched}"));

        assert_eq!(world.json(0, &["refresh", RUN])["state"], "staged");
        assert_eq!(world.in_sandbox(untouched), before);
        world.on_host("rm -r cache ../box/cache ../box/node_modules");
        assert_eq!(contents(&world.sandbox), contents(&world.host));
        let git = "git fsck --no-dangling; git log --format=%H; git status --porcelain";
        assert_eq!(world.in_sandbox(git), world.on_host(git));
        assert_eq!(world.restore(0, &[])["changes"], json!([]));

        let tip = world.in_sandbox("edit b 20 AGAIN; commit; git rev-parse HEAD");
        world.restore(0, &[]);
        assert_eq!(world.on_host("clean; git rev-parse HEAD"), tip);
    });
}

#[test]
fn refresh_follows_the_host_to_another_branch_and_a_rewritten_commit() {
    both_ways(|world| {
        world.stage_repo(&[]);
        let git = "clean; git symbolic-ref HEAD; git rev-parse HEAD";
        for change in ["git checkout -qb topic; edit a 1 ONE; commit", "git reset -q --hard main; edit b 1 TWO; commit"]
        {
            world.on_host(change);
            world.json(0, &["refresh", RUN]);
            assert_eq!(world.in_sandbox(git), world.on_host(git));
        }
        world.in_sandbox("commit");
        world.restore(0, &[]);
        assert_eq!(world.in_sandbox(git), world.on_host(git));
    });
}

#[test]
fn refresh_refuses_while_there_is_unrestored_work() {
    both_ways(|world| {
        world.stage_repo(&[]);
        for work in ["edit a 5 BOX; fill new/x; rm b", "commit"] {
            for fresh in [&[][..], &["--fresh"]] {
                world.in_sandbox(work);
                let before = contents(&world.sandbox);
                assert_eq!(
                    world.json(1, &[&["refresh", RUN, "--retry-delays", "none"], fresh].concat())["reason"],
                    "unrestored_work"
                );
                assert_eq!(contents(&world.sandbox), before);
                world.json(0, &[&["refresh", RUN, "--force"], fresh].concat());
                assert_eq!(contents(&world.sandbox), contents(&world.host));
                assert_eq!(world.in_sandbox("clean; git rev-parse HEAD"), world.on_host("git rev-parse HEAD"));
            }
        }
        world.on_host("copyback begin r1");
        world.json(15, &["refresh", RUN]);
        world.json(15, &["refresh", RUN, "--fresh"]);
    });
}

#[test]
fn refresh_replaces_what_a_policy_decided_against() {
    both_ways(|world| {
        world.hold_on_conflict(&[]);
        world.follow_notice("prefer yours");
        world.json(0, &["refresh", RUN]);
        assert_eq!(contents(&world.sandbox), contents(&world.host));
    });
}

#[test]
fn an_undo_after_a_refresh_reaches_the_sandbox_with_the_next() {
    both_ways(|world| {
        world.stage_repo(&[]);
        world.in_sandbox("edit a 5 BOX; commit");
        world.on_host("copyback restore r1; copyback refresh r1; copyback undo r1; copyback refresh r1");
        assert_eq!(world.in_sandbox("clean; git rev-list --count HEAD"), "1");
        assert_eq!(world.json(1, &["discard", RUN])["reason"], "unrestored_work");
        world.json(0, &["repair", RUN, "--from", "saved"]);
        assert!(world.has("a", "BOX"));
    });
}

#[test]
fn run_cleans_up_unless_it_is_to_keep_the_sandbox() {
    let world = World::new(Way::Local);
    let turn = |status, keep: &[&str]| {
        let flags = [&["run", "--id", RUN, "--sandbox", "../box"], keep, &["--", "sh", "-c", "echo turn >>log"]];
        world.json(status, &flags.concat())
    };
    turn(0, &["--keep"]);
    assert_eq!(turn(0, &[])["turn"], 2);
    assert!(!world.sandbox.exists());
    turn(125, &[]);
    world.json(1, &["refresh", RUN]);
    assert_eq!(world.json(0, &["refresh", RUN, "--fresh"])["generation"], 1);
    assert_eq!((&turn(0, &[])["turn"], world.on_host("wc -l <log").trim()), (&json!(3), "3"));
}

#[test]
fn a_reset_spares_what_a_shared_folder_held_before() {
    both_ways(|world| {
        world.on_host("fill ../box/theirs");
        world.stage_repo(&["--existing", "keep"]);
        world.in_sandbox("echo memory >cache; fill node_modules/x");
        world.json(0, &["refresh", RUN, "--fresh"]);
        assert_eq!(world.in_sandbox("ls | xargs"), "a b theirs");
        assert_eq!(world.restore(0, &[])["changes"], json!([]));
    });
}

#[test]
fn a_refresh_that_is_cut_off_can_be_repeated() {
    for fresh in [&[][..], &["--fresh"]] {
        let world = World::new(Way::Local);
        // The link fails once, at the call that `budget` counts down to.
        let link = "n=$(cat ../budget); echo $((n - 1)) >../budget; [ $n != 0 ] || exit 255; exec \"$@\"";
        world.on_host("echo -1 >../budget");
        world.stage_repo(&["--via", &format!("sh -c '{link}' link")]);
        let refresh = [&["refresh", RUN], fresh].concat();
        for calls in 0.. {
            world.on_host(&format!("edit a 1 HOST{calls}; mv b* b{calls}; commit; echo {calls} >../budget"));
            let generation = world.status()["generation"].as_u64().unwrap();
            if world.cli(&refresh).status == 0 {
                break;
            }
            world.json(0, &refresh);
            assert_eq!(contents(&world.sandbox), contents(&world.host), "after {calls} calls");
            assert_eq!(world.in_sandbox("clean; git rev-parse HEAD"), world.on_host("git rev-parse HEAD"));
            assert_eq!(world.status()["generation"], generation + fresh.len() as u64);
        }
    }
}
