//! The one transaction in repositories that keep their refs in reftables.

use crate::support::git::{PROJECT, REFTABLE, git_supports};
use crate::support::{RUN, Way, World};

/// Refs, reflogs, index and files of both repositories, and whatever a transaction could leave behind in them.
const STATE: &str = "for repo in . sub; do (cd $repo
    git for-each-ref refs/heads; git log -g --format='%H %gs' HEAD main; git ls-files -s; cat a; git fsck --no-dangling
    ); done; find . -name '*.lock' -o -name 'copyback-txn*'";

/// Two repositories, so that the first has moved its refs while Git still works for the second.
fn two_repositories(way: Way) -> World {
    let w = World::new(way);
    let init = format!("git init -qb main {REFTABLE}");
    let work = "edit a 1 box; commit; git branch side";
    w.diverge(
        &format!("mkdir sub; (cd sub; {init}; fill a; commit); {init}; fill a; commit 2>/dev/null"),
        "",
        &format!("(cd sub; {work}); {work}"),
    );
    w
}

/// Restores with a `git` that first runs `action` at the `nth` call whose arguments hold `words`. Gives the exit status.
fn restore_disturbed(w: &World, words: &str, nth: usize, action: &str) -> String {
    w.on_host(&format!(
        r#"mkdir -p ../bin; : >../calls; export REAL="$(command -v git)"
cat >../bin/git <<'END'
#!/bin/sh
case "$*" in *"{words}"*) echo >>"$TOP/calls"; if [ $(wc -l <"$TOP/calls") = {nth} ]; then {action}; fi ;; esac
exec "$REAL" "$@"
END
chmod +x ../bin/git; PATH="$TOP/bin:$PATH" copyback restore {RUN} --retry-delays none >&2 && echo 0 || echo $?"#
    ))
}

const KILL: &str = "kill -9 $PPID $$";

#[test]
fn a_kill_while_reftables_move_is_rolled_back_without_a_trace() {
    if !git_supports(REFTABLE) {
        return;
    }
    let w = two_repositories(Way::Local);
    let before = w.on_host(STATE);
    let moved = "for repo in . sub; do git -C $repo branch --list side; done | wc -l";
    for (nth, moved_repositories) in [(1, "0"), (2, "1")] {
        w.json(0, &["status", RUN]);
        assert_eq!(restore_disturbed(&w, "update-ref -m", nth, KILL), "137");
        assert_eq!(w.on_host(moved), moved_repositories);
        w.json(0, &["recover"]);
        assert_eq!(w.on_host(STATE), before);
    }
    w.restore(0, &[]);
    w.assert_followed();
    assert_eq!(w.on_host(moved), "2");
}

#[test]
fn a_rollback_keeps_what_git_wrote_after_our_lock_was_removed() {
    if !git_supports(REFTABLE) {
        return;
    }
    let w = two_repositories(Way::Shell);
    let branches = "for repo in . sub; do git -C $repo for-each-ref refs/heads; done";
    let before = w.on_host(branches);
    assert_eq!(restore_disturbed(&w, "update-ref -m", 2, KILL), "137");
    w.on_host("for repo in . sub; do (cd $repo; rm .git/reftable/*.lock; git tag mine; git pack-refs); done");
    w.json(0, &["recover"]);
    assert_eq!(w.on_host(branches), before);
    w.on_host("clean; git rev-parse mine; cd sub; clean; git rev-parse mine");
}

#[test]
fn a_linked_worktree_takes_commits_and_a_branch_that_moved_meanwhile_is_kept() {
    if !git_supports(REFTABLE) {
        return;
    }
    let w = World::new(Way::Local);
    let setup = format!(
        r#"(mkdir ../main; cd ../main; git init -qb main {REFTABLE}; {PROJECT}; git worktree add -q -b work ../host
        printf '#!/bin/sh\ntouch "$TOP/hooked"\n' >.git/hooks/reference-transaction; chmod +x .git/hooks/reference-*)"#
    );
    w.diverge(&setup, "", "git switch -qc feat; edit a 1 box; commit");
    let race = r#""$REAL" -C "$TOP/main" -c core.hooksPath=/dev/null branch feat HEAD~"#;
    assert_ne!(restore_disturbed(&w, "--include-root-refs", 1, race), "0");
    assert_eq!(w.on_host("clean; git log -1 --format=%s feat; git branch --show-current"), "first\nwork");
    w.restore(0, &[]);
    w.assert_followed();
    assert_eq!(w.on_host("git rev-parse --abbrev-ref @{-1}; git -C ../main branch --show-current"), "work\nmain");
    w.json(0, &["undo", RUN]);
    let state = "clean; test ! -e ../hooked; git log -1 --format=%s feat; git branch --show-current";
    assert_eq!(w.on_host(state), "first\nwork");
}
