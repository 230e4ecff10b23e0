//! What a sandbox's repositories hold beyond their branches: operations, worktrees, submodules and odd refs.

use serde_json::Value;

use crate::support::git::{PROJECT, ref_rows, warnings};
use crate::support::{RUN, World, both_ways, locally, rows};

/// Leaves `side` and `main` with conflicting commits.
const FORK: &str =
    "git checkout -qb side; edit a 1 side; commit side; git checkout -q main; edit a 1 main; commit main";

fn skipped(report: &Value) -> Vec<String> {
    rows(&report["skipped"], "reason").into_iter().filter(|row| !row.ends_with(" ignored")).collect()
}

#[track_caller]
fn assert_needs_force(w: &World, command: &str) {
    assert_eq!(w.json(1, &[command, RUN])["reason"], "unrestored_work");
}

#[test]
fn every_unfinished_operation_waits_for_review_until_it_is_ended() {
    both_ways(|w| {
        w.diverge(&format!("{PROJECT}; mkdir inner; cd inner; fill a; repo; {FORK}; cd ..; {FORK}"), "", "");
        for (start, end) in [
            ("git rebase side", "git rebase --abort"),
            ("git merge side", "git merge --abort"),
            ("git cherry-pick side", "git cherry-pick --abort"),
            ("git revert --no-edit side", "git revert --abort"),
            ("git format-patch -1 --stdout side | git am", "git am --abort"),
            ("git bisect start", "git bisect reset"),
            ("cd inner; git rebase --apply side", "cd inner; git rebase --abort"),
        ] {
            w.in_sandbox(&format!("{start} || true"));
            assert_eq!(w.restore(16, &[])["reason"], "unfinished_operation", "{start}");
            w.in_sandbox(end);
        }
        w.follow_notice("once it is finished");
        assert_eq!(w.status()["state"], "restored");
        w.assert_followed();
    });
}

#[test]
fn accepting_an_operation_keeps_its_autostash_and_the_commits_that_only_it_leads_to() {
    for start in [
        "git checkout -q --detach; fill only; git add only; git commit -qm only; git rebase --autostash side",
        "git checkout -q --detach side; fill only; git add only; git commit -qm only; git checkout -q main; git merge --autostash HEAD@{1}",
    ] {
        both_ways(|w| {
            w.diverge(
                &format!("{PROJECT}; {FORK}; edit b 1 HOSTWIP"),
                "",
                &format!("edit b 9 BOXWIP; {start} || true"),
            );
            w.restore(16, &[]);
            w.follow_notice("take it as it stands");
            w.on_host("git log -p -m --glob=refs/copyback/runs >../log; for word in HOSTWIP BOXWIP 'of only'; do grep \"$word\" ../log; done");
            w.restore(0, &[]);
            w.json(0, &["refresh", RUN]);
            w.in_sandbox("test ! -e .git/rebase-merge; test ! -e .git/MERGE_HEAD; test ! -e .git/MERGE_AUTOSTASH");
            w.restore(0, &[]);
            assert_needs_force(w, "discard");
        });
    }
}

#[test]
fn a_worktree_with_uncommitted_work_keeps_the_sandbox_and_never_lands() {
    both_ways(|w| {
        w.stage_repo(&[]);
        w.in_sandbox(
            "for tree in cache/new cache/edited cache/staged cache/hidden cache/old plain cache/clean gone ../outside; do
                git worktree add -q --detach $tree
            done
            fill cache/new/n plain/n ../outside/n cache/old/n cache/clean/cache/built; mv cache/old cache/moved; rm -r gone
            edit cache/edited/a 1 box
            (cd cache/hidden; git update-index --assume-unchanged a; edit a 1 box)
            (cd cache/staged; edit a 1 box; git add a; git show HEAD:a >a)
            (cd cache/clean; edit a 1 detached; commit; touch b; echo '* filter=x' >../../.git/info/attributes)
            git config filter.x.clean 'touch \"$TOP/ran\"; cat'",
        );
        let unproved = |path| format!("{path} uncommitted_worktree");
        let mut expected = [
            ".git/worktrees/outside",
            "cache/edited",
            "cache/hidden",
            "cache/moved",
            "cache/new",
            "cache/staged",
            "plain",
        ]
        .map(unproved)
        .to_vec();
        expected.insert(1, "cache/clean linked_worktree".into());
        assert_eq!(skipped(&w.restore(0, &[])), expected);
        w.on_host("clean; test ! -e plain; test ! -e ../ran; git log -p --glob='refs/copyback/runs/r1/detached' | grep +detached");
        assert_needs_force(w, "discard");
        assert_needs_force(w, "refresh");

        w.json(0, &["refresh", RUN, "--force"]);
        w.in_sandbox("clean; test ! -e plain; test ! -e cache/new");
        assert_eq!(skipped(&w.restore(0, &[])), [""; 0]);
    });
}

#[test]
fn a_clean_worktree_needs_no_force_and_goes_when_its_branch_moves() {
    both_ways(|w| {
        w.diverge(PROJECT, "", "git worktree add -qb helper tree; cd tree; edit a 1 box; commit");
        let report = w.restore(0, &[]);
        assert_eq!(skipped(&report), ["tree linked_worktree"]);
        assert_eq!(ref_rows(&report), ["refs/heads/helper created"]);
        assert_eq!(warnings(&report), [""; 0]);

        w.on_host("clean; edit b 1 host; commit");
        w.json(0, &["refresh", RUN]);
        w.in_sandbox("cd tree; clean");
        w.on_host("git branch -f helper main");
        w.json(0, &["refresh", RUN]);
        w.in_sandbox("test ! -e tree; git worktree add -q tree helper; git worktree add -q --detach old HEAD~");
        w.json(0, &["discard", RUN]);
    });
}

#[test]
fn a_git_folder_that_may_hold_the_only_copy_keeps_the_sandbox() {
    both_ways(|w| {
        let add = |name| format!("git -c protocol.file.allow=always submodule -q add \"$TOP/lib\" {name}");
        let sandbox = format!(
            "{}; {}; {}; (cd libs/worked; edit l 1 box; commit); (cd used; edit l 1 used; commit); commit
            git rm -q libs/worked untouched; commit
            mkdir -p broken hollow/.git; (cd broken; fill x; repo; rm .git/HEAD); : >.git/refs/heads/emptied",
            add("libs/worked"),
            add("untouched"),
            add("used"),
        );
        w.diverge(&format!("{PROJECT}; mkdir ../lib; cd ../lib; fill l; repo"), "", &sandbox);
        let expected = [
            ".git/modules/libs/worked left_in_git_folder",
            ".git/refs left_in_git_folder",
            "broken/.git commits_not_restored",
            "hollow/.git reserved_name",
        ];
        assert_eq!(skipped(&w.restore(0, &[])), expected);
        assert_needs_force(w, "discard");
        w.json(0, &["refresh", RUN, "--force"]);
        w.json(0, &["discard", RUN]);
    });
}

#[test]
fn a_ref_whose_name_is_not_utf8_is_reported_and_kept() {
    both_ways(|w| {
        let odd =
            r#"printf '%s refs/heads/caf\351\n' "$(git commit-tree -p HEAD -m odd HEAD^{tree})" >>.git/packed-refs"#;
        w.diverge(PROJECT, "", &format!("{odd}; sort -k2 -o .git/packed-refs .git/packed-refs"));
        assert_eq!(ref_rows(&w.restore(0, &[])), ["refs/renamed/heads/caf%E9 kept"]);
        assert_eq!(w.on_host("git log -1 --format=%s refs/copyback/runs/r1/renamed/heads/caf%E9"), "odd");
        assert_needs_force(w, "discard");
    });
}

#[test]
fn no_link_in_a_local_git_folder_is_followed_and_no_pipe_is_opened() {
    locally(|w| {
        w.diverge(&format!("{PROJECT}; mkdir ../other; cd ../other; fill secret; repo; git gc -q"), "", "");
        let places = "HEAD config packed-refs refs refs/heads objects objects/pack objects/info/alternates commondir shallow \
                      worktrees modules MERGE_AUTOSTASH info/exclude logs/refs/stash";
        w.in_sandbox(&format!(
            r#"for place in {places}; do for kind in link pipe; do
                git init -q -b main "$kind/$place"; at=$kind/$place/.git/$place; mkdir -p "$(dirname $at)"; rm -rf $at
                if [ $kind = pipe ]; then mkfifo $at; else ln -s "$TOP/other/.git/$place" $at; fi
                [ -L $at -a $place = packed-refs ] || [ ! -f $kind/$place/.git/HEAD -o $place = HEAD ] ||
                    git -C ../other rev-parse HEAD >$kind/$place/.git/HEAD
            done; done
            mkdir named; echo "gitdir: $TOP/other/.git" >named/.git
            edit a 1 box; git commit -qam box; mkfifo .git/included .git/refs/heads/pipe; git config include.path included"#
        ));
        let report = w.restore(0, &[]);
        assert_eq!(report["commits"], 1);
        assert!(skipped(&report).contains(&".git/refs left_in_git_folder".into()));
        assert_eq!(w.on_host("grep -q box a; find . -mindepth 2 -name .git"), "");
    });
}
