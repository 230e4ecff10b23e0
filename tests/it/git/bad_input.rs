//! Bundles and commits that must be refused.

use crate::support::git::PROJECT;
use crate::support::{Way, World, both_ways};

/// `tree MODE NAME ID [TYPE]` writes a tree of one entry, unchecked, and prints its id.
const TREE: &str = r#"tree() {
    { printf '%s %s\0' "$1" "$2"; for byte in $(echo "$3" | sed 's/../& /g'); do printf "\\$(printf %o 0x$byte)"; done; } |
        git hash-object -w --literally -t "${4:-tree}" --stdin
}"#;

#[track_caller]
fn assert_nothing_arrived(w: &World) {
    let refs =
        w.on_host("clean; git for-each-ref --format='%(subject)' | sort -u; git for-each-ref refs/copyback/imported");
    assert_eq!(refs, "second");
}

#[test]
fn a_cut_or_corrupt_bundle_fails_and_a_whole_one_lands() {
    let w = World::new(Way::Local);
    let pack = "edit a 1 box; commit; git bundle create -q ../whole HEAD~..main; tar cf ../files.tar .";
    w.diverge(PROJECT, "", pack);
    let restore = |status, bundle| {
        w.json(status, &["restore", "r1", "--retry-delays", "none", "--archive", "../files.tar", "--bundle", bundle])
    };
    for damage in [
        "head -c 30 whole >bad",
        "head -c $(($(wc -c <whole) - 25)) whole >bad",
        "cp whole bad; printf junk | dd of=bad bs=1 seek=200 conv=notrunc",
        ": >bad",
    ] {
        w.on_host(&format!("cd ..; {damage}"));
        assert_eq!(restore(10, "../bad")["code"], "restore_failed", "{damage}");
        assert_nothing_arrived(&w);
    }
    restore(0, "../whole");
    w.assert_followed();
}

#[test]
fn a_commit_that_is_not_safe_to_check_out_is_refused() {
    let inner = "$(git rev-parse HEAD:d)";
    let names = ["..", ".git", ".GIT", "git~1", ".git.", "x/y"].map(|name| format!("$(tree 40000 {name} {inner})"));
    let deep = format!("$(tree 40000 sub $(tree 40000 .git {inner}))");
    for tree in names.into_iter().chain([deep]) {
        both_ways(|w| {
            // The unsafe commit is not the tip: history counts too.
            let sandbox = format!(
                "{TREE}; bad=$(git commit-tree -p HEAD -m bad {tree})
                git update-ref HEAD $(git commit-tree -p $bad -m good HEAD^{{tree}})"
            );
            w.diverge(PROJECT, "", &sandbox);
            assert_eq!(w.restore(13, &[])["code"], "restore_unsafe_archive", "{tree}");
            assert_nothing_arrived(w);
        });
    }
}

#[test]
fn a_blob_cannot_pass_for_a_tree() {
    let w = World::new(Way::Local);
    let disguised = "$(tree 40000 sub $(tree 40000 .git $(git rev-parse HEAD:d) blob))";
    w.diverge(PROJECT, "", &format!("{TREE}; git update-ref HEAD $(git commit-tree -p HEAD -m bad {disguised})"));
    w.restore(13, &[]);
    assert_nothing_arrived(&w);
}
