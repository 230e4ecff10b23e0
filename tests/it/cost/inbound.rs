//! What goes into a sandbox behind a transport: each content once, and files that are the host's whoever wrote them.

use super::calls::{COUNTING, crossed};
use crate::support::{RUN, Way, World, contents};
use crate::transports::via;

/// Text that compresses to a little more than 200 KB, and 200 KB that do not compress.
const BULK: &str = "head -c 200000 /dev/urandom | od -An -tx8 >text; head -c 200000 /dev/urandom >noise; fill a b";
/// The modes of the files, and what Git makes of the index.
const VIEW: &str = "find . -name .git -prune -o -name .copyback-sandbox -prune -o -type f -exec ls -ld {} + |
    cut -c1-10 | sort | uniq -c; git ls-files -s -v; git status --porcelain; git rev-parse HEAD";

/// Stages behind a counting link, on whose far side `$TOP/bin` comes first in the `PATH`.
fn stage(world: &World, flags: &[&str]) -> (usize, u64) {
    let link = format!("PATH=$TOP/bin:$PATH HOME=$TOP/far; {COUNTING}");
    world.stage(&[&["--via", &via(world, &link)], flags].concat());
    crossed(world)
}

fn refresh(world: &World) -> (usize, u64) {
    world.json(0, &["refresh", RUN]);
    crossed(world)
}

#[track_caller]
fn assert_copy(world: &World) {
    assert_eq!(contents(&world.sandbox), contents(&world.host));
    // Without a look at any file, Git knows each that holds its blob.
    let changed = "git diff-files --name-only --ignore-submodules";
    assert_eq!(world.in_sandbox(changed), world.on_host(&format!("git status >/dev/null; {changed}")));
    assert_eq!(world.in_sandbox(VIEW), world.on_host(VIEW));
}

#[test]
fn content_crosses_once_and_a_commit_as_its_difference() {
    let world = World::new(Way::Local);
    world.on_host(&format!("{BULK}; fill old/deep/c; echo '*.o' >.gitignore; repo; yes | head -c 900000 >untracked"));
    let (calls, bytes) = stage(&world, &[]);
    assert!(calls == 3 && bytes < 520_000, "{calls} calls, {bytes} bytes");
    assert_copy(&world);

    world.in_sandbox("touch old/deep/kept.o");
    world.on_host("rm -r untracked old; echo more >>text; echo more >>noise; fill new/d; commit; edit a 1 dirty");
    let (calls, bytes) = refresh(&world);
    assert!(calls == 2 && bytes < 40_000, "{calls} calls, {bytes} bytes");
    assert_eq!(world.restore(0, &[])["changes"], serde_json::json!([]));
    world.in_sandbox("rm -r old; git fsck --no-dangling");
    assert_copy(&world);

    crossed(&world);
    world.on_host("fill e f; echo '*.tmp' >>.gitignore; commit");
    assert_eq!(refresh(&world).0, 2);
    // The listing that the sandbox keeps is older than these files.
    world.in_sandbox("rm e; edit f 1 edited");
    world.restore(0, &[]);
    assert_eq!(world.on_host("git status --porcelain"), " D e\n M f");
}

#[test]
fn no_setting_on_either_side_changes_a_byte_or_a_mode() {
    let world = World::new(Way::Local);
    world.on_host(
        r#"mkdir -p ../far/hooks; printf '#!/bin/sh\ntouch "$TOP/ran"; cat\n' >../far/hooks/post-index-change
        chmod +x ../far/hooks/*; echo '* filter=far eol=crlf' >../far/attributes
        far() { git config -f ../far/.gitconfig "$@"; }; far core.autocrlf true; far core.hooksPath "$TOP/far/hooks"
        far core.attributesFile "$TOP/far/attributes"; far filter.far.smudge "'$TOP/far/hooks/post-index-change'"
        git init -q -b main; printf 'lf eol=crlf\nid ident\n' >.gitattributes; echo '$Id$' >id; ln -s a link; : >empty
        fill a lf private frozen tool skipped assumed moved ./-n 'odd\ *' "$(printf 'new\nline\377')"
        chmod 600 private; chmod 444 frozen; chmod 750 tool; commit
        git update-index --skip-worktree skipped; git update-index --assume-unchanged assumed
        git mv moved there; fill announced; git add -N announced; edit a 1 staged; git add a
        mkdir nested; cd nested; fill n; repo"#,
    );
    let assert_same = || {
        assert_eq!(contents(&world.sandbox), contents(&world.host));
        for folder in [".", "nested"] {
            let view = format!("cd {folder}; {VIEW}");
            assert_eq!(world.in_sandbox(&view), world.on_host(&view));
        }
        assert!(!world.path("ran").exists());
    };
    assert_eq!(stage(&world, &[]).0, 3);
    assert_same();

    world.on_host(
        "git update-index --no-skip-worktree skipped; for f in lf id private tool skipped ./-n; do echo x >>$f; done
        git add lf id private tool skipped ./-n; git -c user.name=T -c user.email=t@example.com commit -qm next
        cd nested; edit n 2 next; commit",
    );
    // The look may fetch the files that are staged. An index that came out wrong would take two calls more.
    assert!(refresh(&world).0 <= 3);
    assert_same();
}

#[test]
fn files_follow_where_git_fails_or_only_says_that_it_wrote_them() {
    for status in [0, 1] {
        let world = World::new(Way::Local);
        world.on_host(&format!(
            r#"{BULK}; repo; mkdir ../bin
            printf '#!/bin/sh\n[ "$1" != checkout-index ] || exit {status}\nexec %s "$@"\n' "$(command -v git)" >../bin/git
            chmod +x ../bin/git"#
        ));
        stage(&world, &[]);
        assert_copy(&world);
        world.on_host("edit a 1 next; commit");
        let (_, bytes) = refresh(&world);
        assert!(bytes < 80_000, "{bytes} bytes");
        assert_copy(&world);
    }
}

#[test]
fn a_checkout_replaces_what_a_kept_folder_has_and_writes_into_nothing() {
    let world = World::new(Way::Local);
    world.on_host(
        "fill a b c sub/d; repo; mkdir -p ../box/c ../outside; echo precious >../outside/d
        ln ../outside/d ../box/a; ln -s ../outside/d ../box/b; ln -s ../outside ../box/sub",
    );
    stage(&world, &["--existing", "keep"]);
    assert_copy(&world);
    assert_eq!(world.on_host("cat ../outside/*"), "precious");
}

#[test]
fn a_checkout_that_advances_is_no_stall() {
    let world = World::new(Way::Local);
    world.on_host(
        r#"fill a; repo; mkdir ../bin
        slowly='for n in 1 2 3 4 5 6; do touch "$GIT_DIR/step"; sleep 1; done'
        printf '#!/bin/sh\n[ "$1" != checkout-index ] || { %s; }\nexec %s "$@"\n' "$slowly" "$(command -v git)" >../bin/git
        chmod +x ../bin/git"#,
    );
    assert_eq!(stage(&world, &["--idle-timeout", "5s"]).0, 3);
    assert_copy(&world);
}
