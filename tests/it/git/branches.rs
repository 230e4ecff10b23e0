//! Where the sandbox's commits and refs land.

use crate::support::git::{PROJECT, ref_rows};
use crate::support::{Way, World, both_ways, locally};

const OTHER_RUN: &str = "copyback stage --id other --sandbox \"$TOP/other\"";

#[test]
fn the_host_follows_commits_an_amend_and_a_rebase() {
    both_ways(|w| {
        w.diverge(PROJECT, "", "edit a 1 one; commit one; git rm -q b; commit two; edit d/c 1 loose");
        assert_eq!(ref_rows(&w.restore(0, &[])), ["refs/heads/main moved"]);
        w.assert_followed();
        w.on_host("git reflog main | grep copyback; git reflog HEAD | grep copyback");
        for rewrite in
            ["git commit -qa --amend -m again", "git rebase -q --onto HEAD~2 HEAD~1", "git reset -q --hard HEAD~2"]
        {
            w.in_sandbox(rewrite);
            w.restore(0, &[]);
            w.assert_followed();
        }
    });
}

#[test]
fn the_host_follows_to_a_new_branch_and_back() {
    both_ways(|w| {
        w.diverge(PROJECT, "", "edit a 1 one; commit; git checkout -qb topic; fill new; commit; edit b 1 loose");
        w.restore(0, &[]);
        w.assert_followed();
        assert_eq!(w.on_host("git rev-parse main"), w.in_sandbox("git rev-parse main"));
        for step in ["git checkout -q main; git merge -q topic", "git checkout -q --detach; commit"] {
            w.in_sandbox(step);
            w.restore(0, &[]);
            w.assert_followed();
        }
    });
}

#[test]
fn commits_on_both_sides_are_merged_host_first_turn_after_turn() {
    both_ways(|w| {
        w.diverge(PROJECT, "edit a 1 host; commit host", "edit a 9 box; commit box");
        for next in ["edit a 9 amended; git commit -qa --amend -m amended", "edit a 9 third; commit", ""] {
            let parents = [w.on_host("git rev-parse HEAD"), w.in_sandbox("git rev-parse HEAD")].join(" ");
            assert_eq!(ref_rows(&w.restore(0, &[])), ["refs/heads/main merged"]);
            assert_eq!(w.on_host("clean; git log -1 --format='%P %an'"), format!("{parents} Copyback"));
            assert_eq!(w.on_host("sed -n '1p;9p' a"), format!("host\n{}", w.in_sandbox("sed -n 9p a")));
            w.in_sandbox(next);
        }
        assert_eq!(ref_rows(&w.restore(0, &[])), [""; 0]);
    });
}

#[test]
fn a_merge_commit_carries_the_users_identity() {
    let w = World::new(Way::Local);
    w.diverge(PROJECT, "commit host", "commit box");
    w.on_host("export GIT_CONFIG_GLOBAL=\"$TOP/config\"; git config --global user.name Ada; copyback restore r1");
    assert_eq!(w.on_host("git log -1 --format=%an"), "Ada");
}

#[test]
fn what_a_rewrite_dropped_stays_dropped_in_the_merge() {
    both_ways(|w| {
        let setup = format!("{PROJECT}; fill mistake; commit");
        w.diverge(&setup, "edit a 1 host; commit", "git reset -q --hard HEAD~; edit b 1 box; commit");
        w.restore(0, &[]);
        w.on_host("clean; test ! -e mistake; grep host a; grep box b");
    });
}

#[test]
fn an_unrelated_history_becomes_one_commit_and_later_turns_go_on() {
    both_ways(|w| {
        w.diverge(PROJECT, "edit a 1 host; commit host", "rm -rf .git b; git init -qb fresh; commit; fill n; commit");
        assert_eq!(ref_rows(&w.restore(0, &[]))[0], "refs/heads/main squashed");
        assert_eq!(w.on_host("clean; grep -q host a; test ! -e b; git rev-list --count main"), "4");
        w.in_sandbox("edit n 1 loose");
        w.restore(0, &[]);
        assert_eq!(w.on_host("git status --porcelain"), " M n");
        w.in_sandbox("commit");
        w.restore(0, &[]);
        assert_eq!(w.on_host("clean; git branch; git rev-list --count main"), "* main\n5");
    });
}

#[test]
fn amending_the_oldest_commit_shipped_drops_no_history() {
    both_ways(|w| {
        w.on_host(PROJECT);
        w.stage(&["--depth", "1"]);
        w.in_sandbox("edit a 1 box; git commit -qa --amend -m amended");
        w.restore(0, &[]);
        assert_eq!(w.on_host("clean; grep -q box a; git log --format=%s | tail -2"), "second\nfirst");
    });
}

#[test]
fn a_branch_with_its_own_root_is_a_branch_like_any_other() {
    let pages = format!("{PROJECT}; git switch -q --orphan pages; fill index; commit; git switch -q main");
    both_ways(|w| {
        w.diverge(&pages, "", "git switch -q pages; edit index 1 box; commit");
        w.restore(0, &[]);
        w.assert_followed();
        assert_eq!(w.on_host("git log -1 --format=%s main"), "second");
    });
    let w = World::new(Way::Local);
    w.diverge(&pages, "git switch -q pages", "edit a 1 box; commit box");
    w.restore(0, &[]);
    assert_eq!(w.on_host("clean; ls; git log -1 --format=%s main"), "index\nbox");
}

#[test]
fn commits_land_on_their_own_branch_when_the_host_cannot_follow() {
    for host in ["edit b 1 host; commit", "git checkout -qb mine", OTHER_RUN] {
        locally(|w| {
            w.diverge(PROJECT, host, "git checkout -qb topic; edit a 1 box; git mv d e; commit");
            let head = w.on_host("git rev-parse HEAD --symbolic-full-name HEAD");
            for _ in 0..2 {
                w.restore(0, &[]);
                assert_eq!(w.on_host("clean; test ! -e e; git rev-parse HEAD --symbolic-full-name HEAD"), head);
                assert_eq!(w.on_host("git rev-parse topic"), w.in_sandbox("git rev-parse HEAD"));
                w.in_sandbox("fill more; commit");
            }
        });
    }
}

#[test]
fn work_that_landed_aside_reaches_the_files_once_the_sandbox_merges_it() {
    both_ways(|w| {
        w.diverge(PROJECT, OTHER_RUN, "git checkout -qb topic; edit a 1 box; git mv d e; fill n/n; commit");
        w.restore(0, &[]);
        w.in_sandbox("git checkout -q main; git merge -q topic; edit b 1 loose");
        w.restore(0, &[]);
        w.assert_followed();
    });
}

#[test]
fn commits_that_were_kept_aside_are_merged_once_both_sides_are_on_their_branch() {
    let leave_main = "edit a 1 box; commit; git checkout -qb topic";
    let on_side = "git checkout -q side; edit b 1 host; commit; git checkout -q main";
    for (first, then) in [
        (["edit b 1 host; commit", leave_main], ["", "git checkout -q main"]),
        ([on_side, "git checkout -q side; edit a 1 box; commit"], ["git checkout -q side", "commit"]),
    ] {
        locally(|w| {
            w.diverge(&format!("{PROJECT}; git branch side"), first[0], first[1]);
            w.restore(0, &["--on-conflict", "host"]);
            w.on_host(then[0]);
            w.in_sandbox(then[1]);
            w.restore(0, &[]);
            assert_eq!(
                w.on_host("clean; head -qn1 a b; git rev-parse HEAD^2"),
                w.in_sandbox("echo box; echo host; git rev-parse HEAD")
            );
        });
    }
}

#[test]
fn both_sides_can_move_to_the_same_other_branch() {
    both_ways(|w| {
        let setup = format!("{PROJECT}; git checkout -qb dev; edit a 1 dev; fill n; commit; git checkout -q main");
        w.diverge(&setup, "git checkout -q dev", "git checkout -q dev; edit a 1 box; rm n; commit");
        w.restore(0, &[]);
        w.assert_followed();
    });
}

#[test]
fn uncommitted_work_on_another_branch_is_a_conflict() {
    both_ways(|w| {
        w.diverge(PROJECT, "commit host", "git checkout -qb topic; edit a 1 box; commit; edit b 1 loose");
        w.assert_held(&["b other_branch"]);
        w.repair_with("sandbox");
        assert_eq!(w.on_host("git show topic:a | head -1; git status --porcelain"), "box\n M b");
    });
}

#[test]
fn a_branch_that_cannot_move_is_a_conflict_only_if_the_sandbox_ended_on_it() {
    let diverged = "git checkout -q side; commit host; git checkout -q main";
    for host in [diverged, "git worktree add -q ../linked side"] {
        locally(|w| {
            w.diverge(&format!("{PROJECT}; git branch side"), host, "git checkout -q side; fill n; commit box");
            let side = w.on_host("git rev-parse side");
            w.assert_held(&[". branch"]);
            w.in_sandbox("git checkout -q main");
            w.json(0, &["repair", "r1", "--from", "sandbox"]);
            assert_eq!(w.on_host("clean; git rev-parse side"), side);
            assert_eq!(w.on_host("git log -1 --format=%s refs/copyback/runs/r1/heads/side"), "box");
        });
    }
}

#[test]
fn side_branches_move_and_tags_and_stashes_are_kept() {
    both_ways(|w| {
        let work = "git checkout -q old; commit; git checkout -qb new; commit; git checkout -q main
            git tag -am note v1 new; git symbolic-ref refs/heads/alias refs/heads/new
            edit a 1 first; git stash -q; edit a 1 second; git stash -q";
        w.diverge(&format!("{PROJECT}; git branch old"), "", work);
        assert_eq!(w.restore(0, &[])["refs"].as_array().unwrap().len(), 5);
        assert_eq!(w.on_host("clean; git branch; git tag; git stash list"), "* main\n  new\n  old");
        let kept = w.on_host("git rev-parse old new; git for-each-ref --format='%(objectname)' refs/copyback/runs");
        let sent = w.in_sandbox("git rev-parse old new; git rev-parse stash@{0} stash@{1} | sort; git rev-parse v1");
        assert_eq!(kept, sent);
        assert_eq!(ref_rows(&w.restore(0, &[])), [""; 0]);
    });
}

#[test]
fn a_branch_that_the_sandbox_deleted_stays_and_is_reported() {
    both_ways(|w| {
        w.diverge(&format!("{PROJECT}; git branch old"), "", "git branch -qD old");
        assert_eq!(ref_rows(&w.restore(0, &[])), ["refs/heads/old spared"]);
        w.on_host("git rev-parse --verify old");
    });
}

#[test]
fn a_host_in_the_middle_of_a_merge_takes_neither_files_nor_commits() {
    both_ways(|w| {
        let merging = "git checkout -qb side; edit b 1 side; commit; git checkout -q main
            git -c user.name=T -c user.email=t@example.com merge -q --no-ff --no-commit side";
        w.diverge(PROJECT, merging, "edit a 1 box");
        w.assert_held(&[". host_busy"]);
        w.in_sandbox("commit");
        w.assert_held(&[". host_busy"]);
        w.on_host("commit merged");
        w.repair_with("hold");
        w.on_host("clean; grep box a; grep side b");
    });
}

#[test]
fn a_history_long_enough_to_be_packed_with_deltas_arrives() {
    locally(|w| {
        let commit = r"commit refs/heads/long\ncommitter T <t@example.com> 0 +0000\ndata 0\n";
        let import = format!(r#"seq 20000 | awk '{{ print "{commit}" }}' | git fast-import --quiet"#);
        w.diverge(PROJECT, "", &import);
        w.restore(0, &[]);
        assert_eq!(w.on_host("git rev-list --count long"), "20000");
    });
}
