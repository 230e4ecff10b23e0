//! Each limit on listings, archives and Git packs, and text from the sandbox that must stay text.

mod floods;
mod text;

use crate::support::*;

#[track_caller]
fn assert_refused(report: &serde_json::Value, limit: &str) {
    assert_eq!((&report["reason"], &report["host_written"]), (&"limit_passed".into(), &false.into()), "{limit}");
    assert_eq!(report["attempts"].as_array().unwrap().len(), 1, "{limit}");
    assert!(report["message"].as_str().unwrap().contains(limit), "{limit}: {}", report["message"]);
}

const FILES: &str = "fill $(seq 30) a/b/c/d/e/file $(printf '%0150d' 0); seq 30000 >big";
const LOW: [&str; 5] =
    ["entries=20", "path_length=100", "path_depth=4", "total_bytes=100000", "disk_reserve=9000000000000000"];

#[test]
fn the_limits_hold_for_listings_and_archives_and_can_be_raised() {
    both_ways(|world| {
        world.on_host("fill staged");
        world.stage(&[]);
        world.in_sandbox(&format!("{FILES}; tar -cf ../download ."));
        let source: &[&str] = &["--archive", "../download"];
        for (limit, source) in LOW.into_iter().flat_map(|limit| [(limit, source), (limit, &[])]) {
            assert_refused(&world.json(13, &[&["restore", RUN, "--limit", limit], source].concat()), limit);
            assert_eq!(world.on_host("ls -A . \"$COPYBACK_HOME/tmp\" | grep -v : | xargs"), "staged");
        }
        world.json(0, &["repair", RUN, "--limit", "disk_reserve=0"]);
        assert_eq!(contents(&world.host), contents(&world.sandbox));
    });
}

#[test]
fn the_limits_hold_for_what_only_the_commits_carry() {
    both_ways(|world| {
        world.on_host("fill staged; repo");
        world.stage(&[]);
        world.in_sandbox(&format!("{FILES}; commit \"$(seq 1000)\"; edit big 1 delta; commit; rm -r *; fill staged"));
        // A local sandbox's few commits come without deltas.
        let deltas = (world.way == Way::Shell).then_some("delta_size=1000");
        for limit in LOW.into_iter().chain(["header_size=3000"]).chain(deltas) {
            assert_refused(&world.json(13, &["restore", RUN, "--limit", limit]), limit);
            assert_eq!(
                world.on_host("clean; git rev-list --count --all; ls .git/objects/pack; git fsck --unreachable"),
                "1"
            );
        }
        world.restore(0, &[]);
    });
}

#[test]
fn a_workspace_larger_than_the_limits_still_takes_a_small_change() {
    both_ways(|world| {
        world.on_host("fill $(seq 60); seq 30000 >big");
        world.stage(&[]);
        world.in_sandbox("edit 1 1 sandbox; rm .copyback-sandbox/list-* || :");
        world.restore(0, &["--limit", "entries=20", "--limit", "total_bytes=100000"]);
        assert_eq!(world.on_host("head -n 1 1"), "sandbox");
    });
}

#[test]
fn a_file_too_large_to_merge_by_line_is_a_conflict() {
    let world = World::new(Way::Local);
    world.on_host("fill a");
    world.stage(&[]);
    world.on_host("edit a 20 host; edit ../box/a 1 sandbox");
    assert_eq!(rows(&world.restore(14, &["--limit", "text_merge_size=100"])["conflicts"], "kind"), ["a binary"]);
    world.json(0, &["repair", RUN, "--limit", "text_merge_size=1000"]);
    assert_eq!(world.on_host("sed -n '1p;20p' a"), "sandbox\nhost");
}

#[test]
fn a_name_that_the_host_cannot_hold_is_refused_before_any_write() {
    let world = World::new(Way::Local);
    world.on_host("fill a");
    world.stage(&[]);
    crate::archives::Crafted::default().file("a", "new").file(&format!("new/{}", "n".repeat(2000)), "x").save(&world);
    assert_refused(&world.json(13, &["restore", RUN, "--archive", "../download"]), "name");
}

#[test]
fn a_path_near_the_default_limits_comes_back() {
    both_ways(|world| {
        world.on_host("fill a");
        world.stage(&[]);
        let path = format!("{}file", "thirty-one-bytes-in-each-folder/".repeat(100));
        world.in_sandbox(&format!("fill {path}"));
        world.restore(0, &[]);
        world.on_host(&format!("cmp {path} ../box/{path}"));
    });
}
