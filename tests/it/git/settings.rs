//! Where settings come from, and how like the host's a staged repository is.

use crate::support::git::{PROJECT, warnings};
use crate::support::{World, both_ways, locally};

/// Gives a snippet in the sandbox global settings that contradict the host's.
const OTHER_HOME: &str = r#"export HOME="$TOP/other"; mkdir -p "$HOME/.config/git"
    echo '* text eol=crlf' >"$HOME/.config/git/attributes"; echo loose >"$HOME/.config/git/ignore"
    git config --global core.autocrlf true; git config --global core.fileMode false
    git config --global status.showUntrackedFiles no; git config --global author.name Other"#;

/// Compares `git status`, the index flags, and the tree that `git commit -a` would make.
#[track_caller]
fn assert_alike(w: &World) {
    let probe = r#"git status --porcelain; git ls-files -v; cp .git/index "$TOP/index"
        export GIT_INDEX_FILE="$TOP/index"; git add -u; git write-tree"#;
    assert_eq!(
        w.in_sandbox(&format!("{OTHER_HOME}; find . -name .git -prune -o -exec touch {{}} +; {probe}")),
        w.on_host(probe)
    );
}

#[test]
fn every_source_of_settings_keeps_an_ignored_file_home() {
    locally(|w| {
        w.on_host(
            r#"fill a; repo; fill .env ../plain/.env; git remote add origin https://work.example/x; ln -s "$TOP" ~/link
            echo .env >~/ignore; git config -f ~/inc core.excludesFile '~/ignore'
            stays_home() { copyback run -q "$@" -- test ! -e .env; }
            (export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=include.path GIT_CONFIG_VALUE_0="$HOME/inc"
                stays_home --no-git; cd ../plain; stays_home)
            git config --global 'includeIf.hasconfig:remote.*.url:https://work.example/**.path' inc; stays_home
            rm ~/.gitconfig; git config --global 'includeIf.gitdir:~/link/.path' inc
            copyback run -q -- test -e .env; cd ~/link/host; stays_home"#,
        );
    });
}

#[test]
fn without_a_git_program_the_usual_files_count() {
    locally(|w| {
        w.on_host(
            r#"fill a; repo; fill .env; echo .env >~/ignore; git config --global core.excludesFile '~/ignore'
            git config user.name Local; mkdir ../bin; printf '#!/bin/sh\nexit 127\n' >../bin/git; chmod +x ../bin/git
            PATH="$TOP/bin:$PATH" copyback stage --sandbox ../box"#,
        );
        assert_eq!(w.in_sandbox("test ! -e .env; git config user.name"), "Local");
    });
}

#[test]
fn a_restore_of_files_alone_starts_no_git() {
    locally(|w| {
        w.diverge(PROJECT, "", "edit a 1 box; rm b; fill new");
        w.on_host(
            r#"mkdir ../bin; printf '#!/bin/sh\necho "$*" >>"$TOP/calls"\n' >../bin/git; chmod +x ../bin/git
            PATH="$TOP/bin:$PATH" copyback restore; grep box a"#,
        );
        assert_eq!(w.lines("calls"), [""; 0]);
    });
}

#[test]
fn status_and_commits_equal_the_hosts_also_after_a_refresh() {
    both_ways(|w| {
        w.on_host(
            r#"mkdir -p ~/.config/git; echo '*.bat text eol=crlf' >~/.config/git/attributes; echo 'raw.bat -text' >.gitattributes
            for file in x.bat raw.bat dos; do printf 'one\r\n' >$file; done; fill a assumed skipped; repo
            git update-index --assume-unchanged assumed; git update-index --skip-worktree skipped
            fill announced loose; git add -N announced; for file in a assumed skipped; do edit $file 1 host; done
            git config user.name User; git config user.email user@example.com; git config committer.name Committer"#,
        );
        w.stage(&[]);
        assert_alike(w);
        let people = format!("{OTHER_HOME}; git var GIT_AUTHOR_IDENT; git var GIT_COMMITTER_IDENT");
        assert_eq!(w.in_sandbox(&format!("({people}) | cut -d' ' -f1")), "User\nCommitter");

        w.in_sandbox("git config mine.kept yes");
        w.on_host(
            "git update-index --no-assume-unchanged assumed; git update-index --assume-unchanged a
            git config core.fileMode false; chmod +x dos; echo 'dos text' >.git/info/attributes; touch dos",
        );
        w.json(0, &["refresh", "r1"]);
        assert_alike(w);
        w.in_sandbox("git config mine.kept");
    });
}

#[test]
fn history_reaches_the_merge_bases_and_symbolic_refs_travel() {
    both_ways(|w| {
        w.on_host(&format!(
            "(mkdir ../up; cd ../up; {PROJECT}; git branch -m develop; git branch old HEAD~
                for n in $(seq 22); do commit $n; done)
            git clone -q ../up .; git symbolic-ref refs/heads/alias refs/heads/develop"
        ));
        w.stage(&[]);
        let names = "git rev-parse origin/HEAD @{upstream}; git symbolic-ref refs/heads/alias";
        assert_eq!(w.in_sandbox(names), w.on_host(names));
        assert_eq!(w.in_sandbox("git rev-list --count HEAD"), "20");

        w.on_host("git checkout -qb topic HEAD~22; fill t; commit; git branch -qu origin/old");
        assert!(warnings(&w.json(0, &["refresh", "r1"])).is_empty());
        let bases =
            "git merge-base HEAD origin/HEAD; git merge-base HEAD @{upstream}; git rev-list --count HEAD..develop";
        assert_eq!(w.in_sandbox(bases), w.on_host(bases));
        w.in_sandbox("git fsck; git merge -q --no-edit develop");
        w.restore(0, &[]);
        w.assert_followed();
    });
}

#[test]
fn an_explicit_depth_holds_and_every_report_of_the_staging_warns_once() {
    locally(|w| {
        w.on_host(&format!("{PROJECT}; commit third; commit fourth; git checkout -qb topic HEAD~3; commit topic"));
        assert_eq!(warnings(&w.stage(&["--depth", "2"])), ["merge_base_missing"]);
        assert_eq!(w.in_sandbox("git rev-list --count main"), "2");
        assert_eq!(warnings(&w.json(0, &["refresh", "r1"])), ["merge_base_missing"]);
        assert_eq!(
            warnings(&w.json(125, &["run", "--review", "--depth", "2", "--", "touch", "new"])),
            ["merge_base_missing"]
        );
        assert_eq!(w.cli(&["run", "--depth", "2", "--", "true"]).stderr.matches("merge base").count(), 1);
        assert!(warnings(&w.json(0, &["run", "--depth", "3", "--", "true"])).is_empty());
    });
}
