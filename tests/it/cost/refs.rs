//! Many refs, and many restores.

use crate::support::git::*;
use crate::support::*;

/// `refs PREFIX N START MESSAGE` makes a line of N commits on START, and gives each a branch and a tag.
const REFS: &str = r#"refs() {
  for n in $(seq "$2"); do
    printf 'commit refs/heads/%s\nmark :%s\ncommitter T <t@example.com> 2000000000 +0000\n' "$1$n" "$n"
    printf 'data <<END\n%s\nEND\nfrom %s\n\nreset refs/tags/v%s\nfrom :%s\n\n' "$1 $4" "${from:-$3}" "$1$n" "$n"
    from=:$n
  done | git fast-import --quiet --force
}"#;

/// The life of two runs with `count` refs of each kind. `measure` goes before each command that counts.
fn live(world: &World, init: &str, count: usize, measure: &str) {
    let via = if world.way == Way::Shell { "--via env" } else { "" };
    world.on_host(&format!(
        r#"{REFS}
        export GIT_AUTHOR_NAME=T GIT_COMMITTER_NAME=T EMAIL=t@example.com
        cb() {{ {measure} copyback -q "$@"; }}
        git init -q -b main {init}; fill a; repo; refs old {count} main host; refs gone {count} main host
        git worktree add -q --detach ../linked; git pack-refs --all
        cb stage --id r --sandbox ../box {via}
        refs later {count} main host
        cb refresh r
        (cd ../box; refs new {count} main box; refs old {count} old{count}^0 box
         git for-each-ref --format='delete %(refname)' 'refs/heads/gone*' | git update-ref --stdin
         for n in $(seq {count}); do echo "create refs/heads/at/$n later$n"; done | git update-ref --stdin
         edit a 1 box; commit)
        cb log r >/dev/null; cb restore r; cb export r ../file
        test "$(git rev-parse old1 new{count} at/2)" = "$(git -C ../box rev-parse old1 new{count} at/2)"
        git clone -q . ../clone; (cd ../clone; export COPYBACK_HOME="$TOP/other"; cb import ../file; git fsck --no-dangling)
        cb undo r
        test -z "$(git for-each-ref 'refs/heads/new*' refs/heads/at)"
        cb restore r --branch out
        status=0; cb discard r 2>/dev/null || status=$?; test $status = 1
        git for-each-ref --format='create refs/mine/%(refname:lstrip=4) %(objectname)' refs/copyback/runs | git update-ref --stdin
        cb discard r
        test -z "$(git for-each-ref refs/copyback)"; git fsck --no-dangling"#
    ));
}

#[test]
fn the_number_of_git_processes_does_not_follow_the_number_of_refs() {
    let init = if git_supports(REFTABLE) { REFTABLE } else { "--object-format=sha256" };
    let [few, many] = [6, 40].map(|count| {
        let world = World::new(Way::Shell);
        live(&world, init, count, &format!("PATH=\"{}:$PATH\"", spy(&world)));
        world.lines("started").len()
    });
    // Descent takes a walk more or fewer by the chance of the commits' ids.
    assert!(few > 50 && many < few + 30, "{few} processes for 6 refs of each kind, and {many} for 40");
}

/// A folder with a `git` that notes each start.
fn spy(world: &World) -> String {
    world.on_host(
        r#"mkdir ../spy; printf '#!/bin/sh\necho git >>"%s"\nexec "%s" "$@"\n' "$TOP/started" "$(command -v git)" >../spy/git
        chmod +x ../spy/git; echo "$TOP/spy""#,
    )
}

#[cfg(feature = "system-tests")]
#[test]
fn system_calls_grow_no_faster_than_the_number_of_refs() {
    let [few, many] = [8, 32].map(|count| {
        let world = World::new(Way::Local);
        live(&world, "", count, "strace -f -b execve -qq -A -o \"$TOP/trace\" -e trace=openat -e signal=none");
        world.lines("trace").iter().filter(|line| line.contains("refs/") && !line.contains("resumed>")).count()
    });
    assert!(few > 100 && many < few * 5, "{few} files opened for 8 refs of each kind, and {many} for 32");
}

#[test]
fn each_of_many_refs_goes_where_it_would_alone() {
    for init in ref_formats() {
        let world = World::new(Way::Local);
        world.on_host(&format!("{REFS}\ngit init -q -b main {init}; fill a; repo; refs b 6 main host"));
        world.stage(&[]);
        world.in_sandbox(&format!(
            "{REFS}\nrefs b 6 b6^0 box; git branch -f b5 main; git branch -f b6 vb6
             for name in alias dangling file/below folder; do git branch $name b1; done"
        ));
        world.on_host(
            "git worktree add -q ../linked b2; git checkout -q b3; commit diverged; git checkout -q main
             git fetch -q ../box +b6:b4; git branch file; git branch folder/below
             git symbolic-ref refs/heads/alias refs/heads/main; git symbolic-ref refs/heads/dangling refs/heads/none",
        );
        let mut rows = ref_rows(&world.restore(0, &[]));
        rows.retain(|row| row.starts_with("refs/heads/"));
        let expected = ["alias kept", "b1 moved", "b2 kept", "b3 kept", "b5 kept", "b6 moved", "dangling kept"];
        let expected = expected.into_iter().chain(["file/below kept", "folder kept"]);
        assert_eq!(rows, Vec::from_iter(expected.map(|row| format!("refs/heads/{row}"))), "{init}");
    }
}

#[test]
fn small_restores_leave_no_pack_and_a_large_one_leaves_one() {
    for init in ["", "--object-format=sha256"] {
        let world = World::new(Way::Local);
        world.on_host(&format!("git init -q -b main {init}; fill a b; repo"));
        world.stage(&[]);
        let packs = || world.on_host("clean; find .git/objects -name '*.pack' -o -name 'tmp_*' | wc -l");
        for turn in 1..=3 {
            world.in_sandbox(&format!(
                "edit a {turn} box; commit; commit more; git -c user.name=T -c user.email=t@x tag -am t t{turn}"
            ));
            world.on_host(&format!("edit b {turn} host; commit"));
            world.json(16, &["restore", RUN, "--review"]);
            world.json(0, &["accept", RUN]);
        }
        assert_eq!(world.on_host("git rev-list --merges --count HEAD"), "3");
        assert_eq!(packs().trim(), "0");
        world.in_sandbox("for n in $(seq 100); do echo $n >f$n; done; commit");
        world.restore(0, &[]);
        assert_eq!(packs().trim(), "1");
    }
}
