//! The recipes of `doc/review.md`, run as they are written.

use crate::docs::snippet;
use crate::support::{Way, World};

/// Does what its prompt says, as far as the recipes need.
const AGENT: &str = r#"#!/bin/sh -e
case $1 in
  rename*) echo renamed >options.txt; git commit -qam rename ;;
  resolve*) grep -q '^<<<<<<<' options.txt; echo both >options.txt; git commit -qam resolve ;;
  fix*) echo "$1" >fix; git add fix; git commit -qm fix ;;
  *) echo "$1" >"${1##* }" ;;
esac"#;

fn follow(heading: &str) -> World {
    let world = World::new(Way::Local);
    std::fs::write(world.path("my-agent"), AGENT).unwrap();
    world.on_host("git config --global user.name T; git config --global user.email t@example.com");
    world.on_host(r#"chmod +x "$TOP/my-agent"; fill a; echo old >options.txt; repo; edit a 1 UNFINISHED"#);
    world.on_host(&format!("PATH=$PATH:$TOP\n{}", snippet("doc/review.md", heading)));
    world
}

#[test]
fn parallel_agents_each_get_a_branch() {
    let w = follow("## Parallel agents");
    for name in ["docs", "tests"] {
        assert_eq!(w.on_host(&format!("git diff --name-only HEAD agent/{name}")), name);
    }
    assert_eq!(w.on_host("git status -s; git log -1 --format=%s agent/docs"), " M a\nWrite the docs");
}

#[test]
fn the_best_of_three_lands() {
    let w = follow("## Best of three");
    assert_eq!(w.on_host("git show HEAD:fix; git status -s"), "fix the bug, try two\n M a");
    assert_eq!(w.on_host("git for-each-ref 'refs/copyback/runs'"), "");
}

#[test]
fn a_conflict_goes_back_to_the_agent() {
    let w = follow("## A conflict handed back");
    assert_eq!(w.on_host("cat options.txt; git status -s"), "both");
    assert_eq!(w.on_host("git log --format=%s | grep -c -e rename -e 'same line'"), "2");
}
