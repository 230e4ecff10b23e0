//! What staging says of the things that a sandbox will lack, and what a refresh says that it sent.

use crate::support::git::warnings;
use crate::support::{RUN, Way, both_ways, locally};

#[test]
fn one_line_names_the_ignored_folders_that_stayed_home() {
    locally(|world| {
        world.on_host(r"fill a; printf '/dist\n*.o\n.env\n' >.gitignore; repo; mkdir empty
            fill dist/x node_modules/x .pnpm-store/x __pycache__/x old/__pycache__/x .jj/repo/x x.o asked/x .env .mypy_cache/CACHEDIR.TAG; echo '/*' >.jj/.gitignore");
        let ran = world.cli(&["run", "--exclude", "asked", "--", "ls", "-A"]);
        assert_eq!(ran.stdout, ".copyback-sandbox\n.git\n.gitignore\na\nempty\n");
        let line =
            "Ignored, and so not sent: dist, node_modules, .env, .jj, .pnpm-store. To send one, pass --copy-in dist;";
        assert!(ran.stderr.starts_with(line), "{}", ran.stderr);
        assert!(
            world.cli(&["run", "--branch", "b", "--copy-in", "dist", "--", "true"]).stderr.contains(": node_modules, ")
        );
        assert!(world.cli(&["run", "--base", "HEAD", "--", "true"]).stderr.contains(": dist, node_modules, "));
        assert_eq!(world.cli(&["run", "-q", "--", "true"]).stderr, "");
    });
}

#[test]
fn a_folder_that_was_not_staged_takes_new_work_and_outlives_its_parent() {
    both_ways(|world| {
        world.on_host("fill a dir/b; echo '*.log' >.gitignore; repo; fill logs/x.log dir/deep/y.log");
        world.stage(&[]);
        world.in_sandbox("test ! -e logs; fill logs/note; rm -r dir");
        world.restore(0, &[]);
        assert_eq!(world.on_host("find dir logs -type f | sort | xargs"), "dir/deep/y.log logs/note logs/x.log");
    });
}

#[test]
fn links_that_will_dangle_are_named_once() {
    both_ways(|world| {
        world.on_host(r#"fill a ../shared/rules .env; echo .env >.gitignore; mkdir dir
            ln -s ../../shared/rules dir/up; ln -s .env secret; ln -s "$PWD/a" own; ln -s ../a dir/fine; ln -s gone broken
            ln -s "$TOP/shared/rules" absolute"#);
        let report = world.stage(&[]);
        assert_eq!(warnings(&report), ["dangling_link"]);
        let message = report["warnings"][0]["message"].as_str().unwrap();
        let named = ["absolute", "dir/up", "own", "secret", "dir/fine", "broken"]
            .map(|link| message.contains(&format!("{link} ->")));
        assert_eq!(named, [world.way == Way::Shell, true, true, true, false, false], "{message}");
        assert_eq!(warnings(&world.json(0, &["refresh", RUN])), [""; 0]);
    });
}

#[test]
fn a_virtual_environment_that_leads_to_the_host_is_named() {
    locally(|world| {
        world.on_host(r#"fill a .venv/pyvenv.cfg; mkdir -p .venv/lib/python3/site-packages; echo "${PWD}s" >.venv/lib/python3/site-packages/p.pth"#);
        assert_eq!(warnings(&world.json(0, &["stage", "--copy-in", ".venv"])), ["uses_host_files"]);
        assert!(world.cli(&["stage"]).stderr.contains("pass --isolate --copy-in .venv;"));
        let active = r#"VIRTUAL_ENV=$PWD/.venv copyback stage 2>&1 | grep -c 'from the host' || :"#;
        assert_eq!(world.on_host(active), "0");
        world.on_host(r#"echo "$PWD/src" >.venv/lib/python3/site-packages/p.pth"#);
        assert_eq!(world.on_host(active), "1");
    });
}

#[test]
fn an_ignore_file_in_utf_16_or_with_bare_carriage_returns_is_named() {
    locally(|world| {
        for (text, expected) in [(r"\377\376a\0\n\0", 1), (r"a\rb\r", 1), (r"Icon\r\r\nb\r\n", 0)] {
            world.on_host(&format!("printf '{text}' >.copybackignore"));
            assert_eq!(warnings(&world.json(0, &["stage"])), vec!["rules_unreadable"; expected]);
        }
    });
}

#[test]
fn a_refresh_says_what_it_sent() {
    both_ways(|world| {
        world.stage_repo(&[]);
        world.on_host("edit a 1 HOST; rm b; commit; fill dir/c");
        let rows = "  modified  a\n  deleted   b\n  added     dir/c\n";
        let sentence = "The sandbox is up to date. Sent 3 changes and 1 commit.\n";
        assert_eq!(world.cli(&["refresh", RUN]).stderr, format!("{rows}{sentence}"));
        assert_eq!(
            world.cli(&["refresh", RUN]).stderr,
            "The sandbox is up to date. No file or commit had to be sent.\n"
        );
    });
}

#[test]
fn a_restore_that_leaves_markers_ends_by_saying_so() {
    locally(|world| {
        world.hold_on_conflict(&[]);
        let said = world.cli(&["repair", RUN, "--on-conflict", "markers"]).stderr;
        assert!(said.ends_with("Settle the conflict markers in 1 file before you commit.\n"), "{said}");
    });
}
