//! Staging from a commit.

use crate::support::git::{REFTABLE, git_supports, ref_rows};
use crate::support::{RUN, Way, World, both_ways, contents, locally, rows};

/// Files with every conversion that Git makes by itself.
const CONVERTED: &str = r#"
    printf '%s\n' '*.bat eol=crlf' '*.c ident' '*.u16 working-tree-encoding=UTF-16LE' '*.raw binary' >.gitattributes
    fill a b run.bat run.sh x.raw d/e/run.bat d/auto; chmod +x run.sh; ln -s a link; echo '$Id$' >id.c
    echo 'e/*.bat eol=lf' >d/.gitattributes; printf 'h\000i\000\n\000' >text.u16; printf 'cache\n.env\n' >.gitignore
    repo"#;
const DIRTY: &str =
    "edit a 1 WIP; fill notes staged .env; git add staged; rm b; : >.gitattributes; echo new >.gitignore";

#[test]
fn the_sandbox_is_what_git_would_check_out_in_any_format() {
    for (way, format, autocrlf) in
        [(Way::Local, "", "false"), (Way::Shell, "--object-format=sha256", "true"), (Way::Local, REFTABLE, "input")]
    {
        if !format.is_empty() && !git_supports(format) {
            continue;
        }
        let w = World::new(way);
        w.on_host(&format!("git init -q -b main {format}; git config core.autocrlf {autocrlf}; {CONVERTED}"));
        w.on_host(&format!("git clone -q -c core.autocrlf={autocrlf} . ../clone; fill later; commit; {DIRTY}"));
        w.stage(&["--base", "HEAD~"]);
        assert_eq!(contents(&w.sandbox), contents(&w.path("clone")), "{format}");
        assert_eq!(w.in_sandbox("clean; git rev-parse main"), w.on_host("git rev-parse HEAD~"));

        // The commit's rules decide what is ignored, and nothing of the host's is lost or taken back.
        w.in_sandbox("fill new cache");
        let mut expected = contents(&w.host);
        assert_eq!(rows(&w.restore(0, &[])["skipped"], "reason"), ["cache ignored"]);
        expected.extend(contents(&w.sandbox).into_iter().filter(|(path, _)| path.ends_with("new")));
        assert_eq!(contents(&w.host), expected);
    }
}

#[test]
fn commits_from_an_older_base_merge_into_dirty_working_files() {
    both_ways(|w| {
        w.on_host("fill a b; echo .env >.gitignore; repo; git tag old; edit a 10 LATER; git rm -q b; commit");
        w.on_host("edit a 1 WIP; fill .env notes staged; git add staged");
        w.stage(&["--base", "old", "--include", ".env", "--include", "a"]);
        assert_eq!(
            w.in_sandbox("clean; grep -c WIP a || :; ls -A | grep -v -e git -e copyback | xargs"),
            "0\n.env a b"
        );
        w.in_sandbox("edit a 20 BOX; commit; fill plan");
        assert_eq!(ref_rows(&w.restore(0, &[])), ["refs/heads/main merged"]);
        assert_eq!(
            w.on_host("grep -v line a | xargs; git show HEAD:a | grep -v line | xargs"),
            "WIP LATER BOX\nLATER BOX"
        );
        assert_eq!(w.on_host("git status -sb"), "## main\n M a\nA  staged\n?? notes\n?? plan");
    });
}

#[test]
fn work_on_a_commit_that_the_checkout_lacks_lands_without_that_commit() {
    both_ways(|w| {
        w.on_host("fill a; repo; git switch -qc side; fill side; commit; git switch -q main; edit a 1 WIP");
        w.stage(&["--base", "side"]);
        assert_eq!(w.in_sandbox("git branch --show-current; fill one"), "");
        w.restore(0, &[]);
        for (line, history) in [(10, "merge"), (20, "rebase")] {
            w.in_sandbox(&format!("edit a {line} BOX; commit {history}"));
            w.restore(0, &["--history", history]);
        }
        assert_eq!(w.on_host("git log --format=%s | cut -d' ' -f1 | xargs"), "rebase Squash first");
        assert_eq!(
            w.on_host("git status -sb; ls | xargs; grep -v line a | xargs"),
            "## main\n M a\na one\nWIP BOX BOX"
        );
        assert_eq!(w.on_host("git branch --no-merged"), "  side");
    });
}

#[test]
fn a_refresh_follows_refs_and_keeps_to_other_revisions() {
    let head = "clean; git branch --show-current; git log -1 --format=%s; ls | xargs";
    for (flags, refresh, expected) in [
        (&["--base", "main"][..], &[][..], "third\na c"),
        (&["--base", "HEAD"], &["--fresh"], "other\nelsewhere\na b d"),
        (&["--base", "HEAD~"], &[], "other\nfirst\na"),
        (&["--branch", "new"], &[], "new\nthird\na c"),
        (&["--branch", "other"], &["--fresh"], "other\nelsewhere\na b d"),
        (&["--branch", "other", "--base", "main"], &[], "other\nthird\na c"),
    ] {
        let w = World::new(Way::Local);
        w.on_host("fill a; repo; fill b; commit second; git branch other");
        w.stage(flags);
        w.on_host("rm b; fill c; commit third; git switch -q other; fill d; commit elsewhere; fill wip");
        w.json(0, &[&["refresh", RUN], refresh].concat());
        assert_eq!(w.in_sandbox(head), expected, "{flags:?}");
    }
}

#[test]
fn each_turn_on_a_branch_starts_from_the_last_one() {
    both_ways(|w| {
        w.on_host("fill a; repo; fill wip");
        w.stage(&["--base", "main", "--branch", "job"]);
        for (turn, files) in [("one", "a one"), ("two", "a one two")] {
            w.in_sandbox(&format!("fill {turn}"));
            w.restore(0, &[]);
            w.json(0, &["refresh", RUN]);
            assert_eq!(w.in_sandbox("clean; ls | xargs"), files);
            assert_eq!(w.in_sandbox("git rev-parse HEAD"), w.on_host("git rev-parse job"));
        }
    });
}

#[test]
fn a_branch_that_lacks_the_base_gets_its_changes_too() {
    locally(|w| {
        w.on_host("fill a; repo; git switch -qc job; fill old; commit; git switch -q main; fill newer; commit");
        w.stage(&["--base", "main", "--branch", "job"]);
        w.in_sandbox("test ! -e old; fill work");
        w.restore(0, &[]);
        assert_eq!(w.on_host("git ls-tree --name-only job | xargs"), "a newer old work");
    });
}

#[test]
fn a_resumed_staging_resolves_its_base_anew() {
    locally(|w| {
        w.on_host("fill a; repo");
        let sandbox = w.sandbox.to_str().unwrap();
        let stage = |flags: &[&str]| w.cli(&[&["stage", "--id", RUN, "--sandbox", sandbox], flags].concat()).status;
        assert_ne!(stage(&["--base", "main", "--via", "false"]), 0);
        w.on_host("fill b; commit; fill wip");
        assert_eq!(stage(&["--base", "nowhere", "--via", "env"]), 2);
        assert_eq!(stage(&["--via", "env"]), 0);
        assert_eq!(w.in_sandbox("clean; ls | xargs"), "a b");
    });
}

#[test]
fn a_refresh_whose_base_is_gone_leaves_the_sandbox() {
    locally(|w| {
        w.on_host("fill a; repo; git branch side");
        w.stage(&["--base", "side"]);
        w.on_host("git branch -qD side");
        assert!(w.cli(&["refresh", RUN, "--fresh"]).stderr.contains("refs/heads/side, which names no commit any more"));
        assert_eq!(w.status()["state"], "staged");
        w.in_sandbox("clean; test -f a");
    });
}

#[test]
fn submodules_come_at_the_recorded_commit_and_a_bare_repository_has_none() {
    both_ways(|w| {
        w.on_host("mkdir ../lib; (cd ../lib; fill x; repo); fill a; repo");
        w.on_host("git -c protocol.file.allow=always submodule -q add ../lib lib; commit");
        w.on_host("git clone -q --bare . ../bare; cd lib; fill later; commit; edit x 1 WIP");
        w.stage(&["--base", "HEAD"]);
        assert_eq!(w.in_sandbox("clean; cd lib; clean; ls; edit x 20 BOX"), "x");
        w.restore(0, &[]);
        assert_eq!(w.on_host("cd lib; ls | xargs; grep -v line x | xargs"), "later x\nWIP BOX");

        w.sh(&w.path("bare"), "copyback stage --branch job --include config --sandbox ../from-bare");
        let seen = w.sh(&w.path("from-bare"), "clean; git branch --show-current; find * | xargs");
        assert_eq!(seen, "job\na lib");
    });
}

#[test]
fn a_filter_is_not_run_and_lfs_content_comes_where_the_host_has_it() {
    locally(|w| {
        w.on_host(
            r#"pointer() { printf 'version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize 4\n' $1; }
            git init -q -b main; id=$(echo big | sha256sum | cut -c-64); pointer $id >has.bin
            pointer $(echo far | sha256sum | cut -c-64) >lacks.bin; echo stored >secret
            printf '*.bin filter=lfs\nsecret filter=crypt\n' >.gitattributes; repo; rm .gitattributes
            folder=.git/lfs/objects/$(echo $id | cut -c1-2)/$(echo $id | cut -c3-4); mkdir -p $folder; echo big >$folder/$id
            for filter in lfs crypt; do git config filter.$filter.smudge false; done"#,
        );
        w.stage(&["--base", "main"]);
        let seen = w.in_sandbox("clean; cat has.bin secret; head -c8 lacks.bin; git ls-files -t secret");
        assert_eq!(seen, "big\nstored\nversion S secret");
    });
}

#[test]
fn a_bad_source_or_branch_is_refused_before_anything_is_made() {
    locally(|w| {
        w.on_host("fill a d/b; repo; git worktree add -q ../linked; git branch fix/one; git clone -q --bare . ../bare");
        w.on_host("mkdir ../plain; git init -q ../unborn");
        for (folder, flags, complaint) in [
            ("host", "--base=nowhere", "has no revision \"nowhere\""),
            ("host", "--base=HEAD~9", "has no revision"),
            ("host", "--base=--all", "has no revision"),
            ("host", "--base=", "has no revision"),
            ("host", "--base=HEAD:a", "not a commit"),
            ("host", "--branch=a..b", "not a valid branch name"),
            ("host", "--branch=HEAD", "not a valid branch name"),
            ("host", "--branch=fix", "beside the branch fix/one"),
            ("host", "--branch=main", "is checked out in"),
            ("host", "--branch=linked", "is checked out in another worktree"),
            ("host", "--base=HEAD --no-git", "--no-git"),
            ("host/d", "--branch=job", "add --whole-repo"),
            ("plain", "--branch=job", "needs a Git repository"),
            ("unborn", "--branch=job", "HEAD has no commit"),
            ("unborn", "--base=HEAD", "HEAD has no commit"),
            ("bare", "--base=main", "with --branch"),
        ] {
            let mut stage = w.copyback(&["stage", "--id", RUN, "--sandbox", w.sandbox.to_str().unwrap()]);
            let output = stage.args(flags.split(' ')).current_dir(w.path(folder)).output().unwrap();
            let said = String::from_utf8_lossy(&output.stderr);
            assert!(!output.status.success() && said.contains(complaint), "{flags}: {said}");
            assert!(!w.sandbox.exists() && !w.state.join("runs").join(RUN).exists(), "{flags}");
        }
    });
}
