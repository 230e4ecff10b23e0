//! What keeps a sandbox or a saved result from being dropped.

use crate::support::{RUN, Way, World, both_ways};

#[track_caller]
fn refusal(world: &World, args: &[&str]) -> String {
    let report = world.json(1, args);
    assert_eq!(report["reason"], "unrestored_work");
    report["message"].as_str().unwrap().into()
}

#[test]
fn a_mistyped_place_never_passes_for_a_sandbox_that_is_gone() {
    both_ways(|world| {
        world.stage_repo(&[]);
        world.exec(0, "echo BOX >>a");
        assert!(refusal(world, &["discard", RUN, "--sandbox", "/no/such/box"]).contains("/no/such/box"));
        assert_eq!(world.status()["sandbox"], world.sandbox.to_str().unwrap());
        // This command remembers the typo.
        world.json(0, &["stop", RUN, "--sandbox", "/no/such/box"]);
        refusal(world, &["discard", RUN]);
        refusal(world, &["refresh", RUN, "--fresh"]);

        world.on_host("mv ../box ../moved");
        world.restore(0, &["--sandbox", world.path("moved").to_str().unwrap()]);
        world.on_host("rm -r ../moved");
        world.json(0, &["discard", RUN]);
        assert!(world.has("a", "BOX"));
    });
}

#[test]
fn another_runs_work_is_not_overwritten_by_a_new_staging() {
    both_ways(|world| {
        world.stage_repo(&[]);
        world.exec(0, "echo BOX >>a");
        let over = |existing| ["stage", "--id", "next", "--sandbox", "../box", "--existing", existing];
        for existing in ["keep", "replace"] {
            assert_eq!(world.json(1, &over(existing))["reason"], "sandbox_not_empty");
        }
        world.restore(0, &[]);
        assert!(world.has("a", "BOX"));
        world.json(0, &over("replace"));
    });
}

#[test]
fn a_saved_result_outlives_a_later_one_that_cannot_account_for_it() {
    let world = World::new(Way::Local);
    world.stage_repo(&[]);
    world.exec(0, "echo BOX >new");
    world.restore(16, &["--review"]);
    world.on_host("mkdir ../part; cp a b ../part; tar -cf ../part.tar -C ../part .; rm -r ../box");
    world.restore(0, &["--archive", "../part.tar"]);
    assert!(refusal(&world, &["discard", RUN]).contains("--from saved"));
    world.json(0, &["repair", RUN, "--from", "saved"]);
    assert!(world.has("new", "BOX"));
    world.json(0, &["discard", RUN]);
}

#[test]
fn a_later_export_of_the_same_sandbox_stands_for_the_results_that_were_undone() {
    let world = World::new(Way::Local);
    world.stage_repo(&[]);
    world.on_host("for file in a b; do copyback run --id r1 --keep -- sh -c \"echo BOX >>$file\"; done");
    world.on_host("copyback undo; copyback undo; copyback repair r1");
    refusal(&world, &["discard", RUN]);
    world.on_host("copyback undo; copyback restore; copyback discard");
    assert!(world.has("a", "BOX") && world.has("b", "BOX"));
}

#[test]
fn what_was_skipped_stays_while_only_the_saved_result_has_it() {
    let world = World::new(Way::Local);
    world.hold_on_conflict(&[]);
    world.on_host("rm -r ../box; copyback repair r1 --skip b --on-conflict markers");
    world.json(0, &["gc", "--older-than", "0s"]);
    let advice = refusal(&world, &["discard", RUN]);
    assert!(advice.contains("repair r1 --from saved"), "{advice}");
    world.on_host("copyback repair r1 --from saved");
    assert!(world.has("b", "BOX"));
}

#[test]
fn a_run_from_an_archive_keeps_a_sandbox_that_holds_more() {
    let world = World::new(Way::Local);
    world.stage_repo(&[]);
    let command = "tar -cf ../early.tar a b; echo late >late";
    let report = world.json(0, &["run", "--id", RUN, "--archive", "../early.tar", "--", "sh", "-c", command]);
    assert_eq!(report["warnings"][0]["kind"], "sandbox_kept");
    assert!(world.sandbox.join("late").exists());
}

#[test]
fn an_older_copy_of_the_sandbox_with_work_in_it_is_not_cleaned_up() {
    both_ways(|world| {
        world.stage_repo(&[]);
        world.on_host("cp -R ../box ../older; copyback restore r1; rm -r ../box; mv ../older ../box; fill ../box/late");
        refusal(world, &["discard", RUN]);
        refusal(world, &["refresh", RUN, "--fresh"]);
        assert!(world.sandbox.join("late").exists());
    });
}
