//! `diff` prints a patch that takes the workspace to where a restore would.

use crate::support::{RUN, Way, World, both_ways, contents, rows};

/// Applies the patch to a copy of the workspace, restores with `then`, and compares the two.
#[track_caller]
fn assert_patch_matches(world: &World, then: &[&str]) {
    let before = contents(&world.host);
    world.on_host("copyback diff r1 >../patch; cp -RPp . ../copy; cd ../copy; git apply --whitespace=nowarn ../patch");
    assert_eq!(contents(&world.host), before);
    world.json(0, then);
    assert_ne!(contents(&world.host), before);
    assert_eq!(contents(&world.path("copy")), contents(&world.host));
}

#[test]
fn git_applies_every_kind_of_change() {
    both_ways(|world| {
        world.on_host(
            r"fill text gone mode both to-link to-folder folder/in merged moved emptied
            printf 'a\0b' >binary; cp binary binary-gone; cp binary to-text; printf 'one\r\ntwo' >crlf; : >empty-gone
            ln -s text link; ln -s text link-gone; ln -s text to-file; repo",
        );
        world.stage(&[]);
        world.on_host("edit merged 1 HOST; edit moved 1 HOST");
        world.in_sandbox(
            r"edit text 5 '@@ -1 +1 @@'; rm gone binary-gone empty-gone link-gone; chmod +x mode both; edit both 1 BOX
            printf 'c\0d' >binary; printf '\0\377' >binary-new; echo text >to-text; printf 'one\r\n2' >crlf
            ln -sf mode link; ln -s text link-new; rm to-link to-file to-folder; ln -s text to-link; echo x >to-file
            fill to-folder/in; rm -r folder; echo x >folder; : >empty-new; : >emptied; printf '\351\n' >latin
            edit merged 20 BOX; mv moved arrived; commit",
        );
        assert_patch_matches(world, &["restore", RUN]);
    });
}

#[test]
fn git_applies_odd_names() {
    let names = r#"'a b' 'ends ' ' starts' 'x b/y' -dash 'qu"ote' 'back\slash' "$(printf 't\tab')" "$(printf 'new\nline')" 'é ü'"#;
    let names = if cfg!(target_os = "linux") { format!(r#"{names} "$(printf 'bad\377')""#) } else { names.into() };
    let each = |body| format!("for n in {names}; do {body}; done");
    both_ways(|world| {
        world.on_host(&each(r#"for d in text mode binary gone; do mkdir -p "$d/x b"; echo old >"$d/$n"; done"#));
        world.on_host("for d in gone new empty; do mkdir -p \"$d/x b\"; touch \"$d/x b/stays\"; done");
        world.stage(&[]);
        world.in_sandbox(&each(
            r#"echo new >"text/$n"; chmod +x "mode/$n"; printf '\0' >"binary/$n"; rm "gone/$n"; echo x >"new/$n"; : >"empty/$n""#,
        ));
        assert_patch_matches(world, &["restore", RUN]);
    });
}

#[test]
fn a_held_run_shows_its_saved_result_with_markers() {
    let world = World::new(Way::Shell);
    world.hold_on_conflict(&[]);
    world.on_host("rm -rf ../box");
    let stat = world.json(0, &["diff", RUN, "--stat"]);
    assert_eq!(rows(&stat["conflicts"], "kind"), ["a content"]);
    assert_eq!((&stat["files"][1]["added"], &stat["files"][1]["removed"]), (&1.into(), &1.into()));
    assert_patch_matches(&world, &["repair", RUN, "--on-conflict", "markers"]);
}

#[test]
fn conflicts_that_markers_cannot_express_are_in_the_patch_too() {
    let world = World::new(Way::Local);
    world.on_host(r"fill kept dropped; printf 'a\0' >binary");
    world.stage(&[]);
    world.on_host(r"edit kept 1 HOST; rm dropped; printf 'b\0' >binary; echo HOST >new");
    world.in_sandbox(r"rm kept; edit dropped 1 BOX; printf 'c\0' >binary; echo BOX >new");
    assert_patch_matches(&world, &["restore", RUN, "--on-conflict", "markers"]);
}

#[test]
fn a_new_repository_shows_its_files_and_not_its_insides() {
    let world = World::new(Way::Local);
    world.stage_repo(&[]);
    world.in_sandbox("fill inner/c; cd inner; repo");
    assert_patch_matches(&world, &["restore", RUN]);
}

#[test]
fn a_result_in_review_is_what_is_shown() {
    let world = World::new(Way::Local);
    world.stage_repo(&[]);
    world.in_sandbox("edit a 1 REVIEWED");
    world.restore(16, &["--review"]);
    world.in_sandbox("edit a 1 LATER");
    assert_patch_matches(&world, &["accept", RUN]);
    assert!(world.cli(&["diff", RUN]).stdout.contains("-REVIEWED\n+LATER\n"));
}
