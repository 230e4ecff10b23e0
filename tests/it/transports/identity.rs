//! A folder at the sandbox's path that is not the sandbox that was staged.

use crate::support::*;

fn stage(world: &World) {
    world.on_host("fill a b dir/c");
    world.stage(&[]);
}

#[test]
fn a_vanished_sandbox_fails_and_can_be_named_anew() {
    both_ways(|world| {
        stage(world);
        world.in_sandbox("edit a 1 sandbox; mv ../box ../moved");
        assert_eq!(world.restore(10, &[])["reason"], "sandbox_vanished");
        world.json(0, &["repair", RUN, "--sandbox", world.path("moved").to_str().unwrap()]);
        assert_eq!(contents(&world.host), contents(&world.path("moved")));
    });
}

#[test]
fn an_emptied_or_replaced_sandbox_waits_for_review() {
    for change in ["rm -r box/* box/.copyback-sandbox", "rm -r box; mkdir box", "rm -r box; fill box/a box/other"] {
        both_ways(|world| {
            stage(world);
            let before = contents(&world.host);
            world.sh(&world.path(""), change);
            assert_eq!(world.restore(16, &[])["reason"], "unproved_sandbox", "{change}");
            assert_eq!(contents(&world.host), before);
        });
    }
}

#[test]
fn an_older_copy_of_the_sandbox_waits_for_review() {
    both_ways(|world| {
        stage(world);
        world.in_sandbox("cp -Rp . ../older; fill new");
        world.restore(0, &[]);
        world.on_host("rm -r ../box; mv ../older ../box");
        assert_eq!(world.restore(16, &[])["reason"], "unproved_sandbox");
        assert!(world.host.join("new").exists());
    });
}

#[test]
fn another_runs_sandbox_fails_and_is_never_cleaned_up() {
    both_ways(|world| {
        stage(world);
        world.on_host("rm -r ../box; copyback stage --sandbox ../box; rm ../box/a");
        assert_eq!(world.restore(10, &[])["reason"], "foreign_sandbox");
        world.json(0, &["discard", RUN, "--force"]);
        assert!(world.host.join("a").exists() && world.sandbox.join("b").exists());
    });
}

#[test]
fn a_program_that_removes_or_spoils_the_marker_only_costs_time() {
    let changes = [
        "rm -r .copyback-sandbox",
        "for list in .copyback-sandbox/list-*; do echo junk >\"$list\"; done",
        "rm -r .copyback-sandbox; mkdir ../outside; ln -s ../outside .copyback-sandbox",
    ];
    for change in changes {
        both_ways(|world| {
            stage(world);
            world.in_sandbox(&format!("{change}; edit a 1 sandbox; rm b"));
            assert_eq!(rows(&world.restore(0, &[])["changes"], "action"), ["a modified", "b deleted"], "{change}");
            assert_eq!(world.on_host("find .. -path '../outside/*'"), "");
        });
    }
}

#[test]
fn a_folder_turned_into_a_link_is_not_read_through() {
    both_ways(|world| {
        stage(world);
        world.in_sandbox("mkdir ../outside; echo secret >../outside/c; rm -r dir; ln -s ../outside dir");
        assert_eq!(rows(&world.restore(0, &[])["skipped"], "reason"), ["dir outside_link"]);
        world.on_host("test ! -L dir; test -z \"$(grep -rl secret .)\"");
    });
}
