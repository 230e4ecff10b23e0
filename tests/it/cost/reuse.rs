//! `--existing reuse`: a folder that holds files becomes a true copy, and only the difference travels.

use std::fs;

use serde_json::Value;

use crate::support::{RUN, Way, World, both_ways, contents, rows};

const REUSE: [&str; 2] = ["--existing", "reuse"];
/// What Git shows of a repository, damage and stray objects included.
const GIT_STATE: &str = "git status -sb; git log --format=%H; git for-each-ref; git stash list; git fsck --full 2>&1";
const BIG: usize = 300_000;

/// Commits a project with one large file, and clones it into the sandbox's folder. The host then commits once more.
fn image(world: &World) {
    world.on_host(&format!(
        r#"git init -q -b main && git config user.name t && git config user.email t@example.com
        mkdir -p src/deep docs && printf '*.o\ndeps/\n/build\n' >.gitignore && head -c {BIG} /dev/urandom >big
        for f in a b mode linked pipe folder src/c src/deep/d docs/e; do seq 9 >$f; done
        git add -A && git commit -qm one && git clone -q --no-hardlinks . "$TOP/box"
        git rm -q b && echo new >>a && git commit -qam two"#
    ));
}

/// Stages through a transport that runs `before` first. Gives the number of calls, and the bytes in both directions.
fn stage_counted(world: &World, id: &str, before: &str) -> (usize, usize) {
    let via = format!("echo >>\"$TOP/calls\"\ntee -a \"$TOP/bytes\" | ({before}\n\"$@\") | tee -a \"$TOP/bytes\"\n");
    fs::write(world.path("via"), via).unwrap();
    world.on_host(r#": >"$TOP/calls"; : >"$TOP/bytes""#);
    let via = format!("sh '{}'", world.path("via").display());
    world.json(0, &["stage", "--id", id, "--via", &via, "--sandbox", "../box", REUSE[0], REUSE[1]]);
    (world.lines("calls").len(), fs::read(world.path("bytes")).unwrap().len())
}

/// Compares the sandbox, less its `ignored` paths, with one that is staged into an empty folder.
#[track_caller]
fn assert_as_fresh(world: &World, ignored: &[&str]) {
    let fresh = world.path("fresh");
    if !fresh.exists() {
        world.json(0, &["stage", "--id", "fresh", "--sandbox", "../fresh"]);
    }
    let mut held = contents(&world.sandbox);
    for path in ignored {
        assert!(held.remove(std::path::Path::new(path)).is_some(), "{path} is gone");
    }
    assert!(held == contents(&fresh), "{:?}", held.keys());
    assert_eq!(world.in_sandbox(GIT_STATE), world.sh(&fresh, GIT_STATE));
}

#[track_caller]
fn refusal(world: &World, args: &[&str]) -> Value {
    let ran = world.cli(&[&["--json"], args].concat());
    assert_ne!(ran.status, 0, "{}", ran.stdout);
    serde_json::from_str::<Value>(&ran.stdout).unwrap()["reason"].clone()
}

#[test]
fn a_reused_folder_is_judged_by_content_and_nothing_of_its_own_comes_back() {
    both_ways(|world| {
        image(world);
        world.on_host("echo dirty >>src/c; mkdir notes; seq 9 >notes/n; echo odd >'notes/line\nbreak'");
        world.in_sandbox(
            r#"git config user.name t && git config user.email t@example.com
            echo x >>a && git stash -q && git commit -q --allow-empty -m own && git branch own && git replace HEAD HEAD~
            git rev-parse HEAD >.git/MERGE_HEAD && git config core.fsmonitor 'touch "$TOP/ran"'
            git config filter.f.clean 'touch "$TOP/ran"' && echo '* filter=f' >.gitattributes
            cp -p src/deep/d "$TOP/times" && seq 9 | tr 1 X >src/deep/d && touch -r "$TOP/times" src/deep/d
            chmod 666 mode && chmod 500 src/deep && ln linked "$TOP/other-name" && rm pipe folder && mkfifo pipe
            mv docs "$TOP/outside" && echo theirs >"$TOP/outside/e" && ln -s ../outside docs
            cp -R ../host/notes . && ln -s ../outside .copyback-sandbox && git init -q nested
            mkdir -p folder/deps/in deps/lib old/deep src/build locked/in && touch stray locked/in/f && chmod 0 locked
            touch folder/deps/in/f && chmod 555 folder/deps/in && chmod 777 src
            touch folder/x.o deps/lib/dep old/deep/x.o old/stray src/x.o src/build/stray src/build/y.o"#,
        );
        let inodes = "ls -i big notes/n";
        let before = world.in_sandbox(inodes);
        world.stage(&REUSE);
        let ignored = ["deps", "deps/lib", "deps/lib/dep", "old", "old/deep", "old/deep/x.o", "src/x.o"];
        assert_as_fresh(world, &[&ignored[..], &["src/build", "src/build/y.o"]].concat());
        assert_eq!(world.in_sandbox(inodes), before);
        assert_eq!(
            world.in_sandbox("find mode src -perm -002; find linked -links +1; find src -type d ! -perm -700"),
            ""
        );
        assert_eq!(world.in_sandbox(r#"ls -A "$TOP/outside"; cat "$TOP/outside/e""#), "e\ntheirs");
        assert!(!world.path("ran").exists());

        // The adopted file is in no commit, so this merge needs the base bytes that staging kept.
        world.on_host("{ echo host; seq 9; } >notes/n");
        world.in_sandbox("echo sandbox >>notes/n; : >.gitignore; echo rebuilt >src/x.o");
        assert_eq!(rows(&world.restore(0, &[])["changes"], "path").len(), 2);
        assert_eq!(world.on_host("sed -n '1p;$p' notes/n"), "host\nsandbox");
        world.json(0, &["refresh", RUN]);
        assert_eq!(world.restore(0, &[])["changes"], serde_json::json!([]));
        assert_eq!(world.on_host("git for-each-ref --format='%(refname)' | grep -v /pins/"), "refs/heads/main");
        world.json(0, &["discard", RUN]);
        world.in_sandbox("test -f big && test -f old/deep/x.o && test ! -e .copyback-sandbox");
    });
}

#[test]
fn only_the_difference_travels_from_run_to_run() {
    let world = &World::new(Way::Shell);
    image(world);
    for id in ["first", "second"] {
        let (calls, bytes) = stage_counted(world, id, "");
        assert!(calls <= 4 && bytes < BIG / 2, "{calls} calls, {bytes} bytes");
        assert_as_fresh(world, &[]);
        world.json(0, &["discard", id]);
    }
}

#[test]
fn any_clone_gives_a_right_repository() {
    let world = &World::new(Way::Shell);
    image(world);
    let cases = [
        (r#"git clone -q --depth 1 "file://$TOP/host" box"#, true),
        ("git clone -q --no-hardlinks --shared host box", false),
        ("git clone -q --separate-git-dir apart host box", false),
        ("git clone -q host box && mv box/.git moved && ln -s ../moved box/.git", false),
        ("git init -q box && cp host/big box", false),
        (
            "git clone -q --no-hardlinks host box && cd box && id=$(git rev-parse HEAD:a | sed 's#..#&/#') &&
            cp -f .git/objects/$(git rev-parse HEAD:mode | sed 's#..#&/#') .git/objects/$id",
            false,
        ),
    ];
    for (clone, has_objects) in cases {
        world.sh(&world.path(""), &format!("rm -rf box && {clone}"));
        let (_, bytes) = stage_counted(world, RUN, "");
        assert!(bytes < if has_objects { BIG / 2 } else { BIG * 3 / 2 }, "{clone}: {bytes} bytes");
        assert_as_fresh(world, &[]);
        world.json(0, &["discard", RUN, "--force"]);
    }
    world.sh(&world.path(""), "git --git-dir=moved fsck && git --git-dir=apart fsck && git -C host fsck");
}

#[test]
fn a_submodules_objects_are_found_in_the_repository_above_it() {
    let world = &World::new(Way::Shell);
    world.on_host(&format!(
        r#"mkdir ../lib && (cd ../lib && head -c {BIG} /dev/urandom >big && repo) && fill a && repo
        git -c protocol.file.allow=always submodule add -q "$TOP/lib" libs/one && commit
        git -c protocol.file.allow=always clone -q --recursive . ../box"#
    ));
    let (_, bytes) = stage_counted(world, RUN, "");
    assert!(bytes < BIG / 2, "{bytes} bytes");
    assert_as_fresh(world, &[]);
    world.in_sandbox("test ! -e .git/modules && cd libs/one && test -d .git && clean");
}

#[test]
fn a_sandbox_without_git_hashes_with_what_it_has() {
    let world = &World::new(Way::Shell);
    world.on_host(&format!("head -c {BIG} /dev/urandom >big; echo host >a; cp -R . ../box"));
    let tools = "sh cat mkdir rm rmdir mv tar xargs sort sed grep find cksum sleep head dd stat chmod gzip touch";
    world.on_host(&format!(r#"mkdir ../bin; for t in {tools}; do ln -s "$(command -v $t)" ../bin; done"#));
    let strong = r#"ln -s "$(command -v sha256sum || command -v shasum)" ../bin"#;
    for (install, is_sent) in [("", true), (strong, false)] {
        world.on_host(&format!("echo else >../box/a; {install}"));
        let (_, bytes) = stage_counted(world, RUN, "PATH=$TOP/bin");
        assert_eq!(bytes > BIG, is_sent, "{bytes} bytes");
        assert!(contents(&world.sandbox) == contents(&world.host));
        world.json(0, &["discard", RUN, "--force"]);
    }
}

#[test]
fn reuse_spares_other_runs_and_a_home_folder() {
    both_ways(|world| {
        world.on_host("echo a >a; echo deps >.gitignore");
        world.stage(&REUSE);
        world.in_sandbox("echo work >work; echo dep >deps");
        let via: &[&str] = if world.way == Way::Shell { &["--via", "env"] } else { &[] };
        let reuse = |folder| [&["stage", "--sandbox", folder], via, &REUSE].concat();
        assert_eq!(refusal(world, &reuse("../box")), "sandbox_not_empty");
        assert_eq!(refusal(world, &reuse("../home")), "bad_sandbox_path");
        assert_eq!(refusal(world, &["stage", "--id", RUN, "--existing", "replace"]), "bad_option");
        assert_eq!(refusal(world, &["refresh", RUN, "--fresh"]), "unrestored_work");

        // The folder is still reused once it has moved.
        world.on_host("mv ../box ../moved");
        world.json(0, &["refresh", RUN, "--fresh", "--force", "--sandbox", "../moved"]);
        world.json(0, &["discard", RUN]);
        assert_eq!(world.on_host("ls -A ../moved"), ".gitignore\na\ndeps");
    });
}

#[test]
fn a_folder_that_holds_the_workspaces_history_is_refused() {
    let world = &World::new(Way::Local);
    world.on_host("fill a; repo; git worktree add -q ../linked; git clone -q --shared . ../borrower");
    for workspace in ["../linked", "../borrower"] {
        let args = ["-C", workspace, "stage", "--sandbox", world.host.to_str().unwrap(), REUSE[0], REUSE[1]];
        assert_eq!(refusal(world, &args), "bad_sandbox_path");
    }
    world.on_host("clean");
}

#[test]
fn a_cut_reuse_goes_on_and_a_scratch_folder_is_not_reused() {
    let world = &World::new(Way::Shell);
    image(world);
    world.in_sandbox("touch x.o stray");
    // The third call, which follows the look, loses its input.
    let cut = r#"echo >>"$TOP/calls"; if [ $(wc -l <"$TOP/calls") = 3 ]; then exit 255; fi; exec "$@""#;
    fs::write(world.path("via"), cut).unwrap();
    let via = format!("sh '{}'", world.path("via").display());
    let stage = ["stage", "--id", RUN, "--via", &via, "--sandbox", "../box", "--retry-delays", "none"];
    refusal(world, &[&stage[..], &REUSE].concat());
    assert_eq!(refusal(world, &[&stage[..], &["--existing", "refuse"]].concat()), "bad_option");
    world.json(0, &stage);
    assert_as_fresh(world, &["x.o"]);

    let scratch = world.json(0, &["stage", "--id", "scratch", "--via", "env", REUSE[0], REUSE[1]]);
    let folder = std::path::Path::new(scratch["sandbox"].as_str().unwrap());
    world.json(0, &["refresh", "scratch", "--fresh"]);
    assert!(folder.exists());
    world.json(0, &["discard", "scratch"]);
    assert!(!folder.exists());
}

/// Arguments that reuse `folder` for a new run, this world's way.
fn reusing<'a>(world: &World, command: &'a str, folder: &'a std::path::Path) -> Vec<&'a str> {
    let via: &[&str] = if world.way == Way::Shell { &["--via", "env"] } else { &[] };
    [&[command, "--sandbox", folder.to_str().unwrap()], via, &REUSE].concat()
}

#[test]
fn a_run_that_lost_its_folder_does_not_take_the_next_runs_files_for_its_work() {
    both_ways(|world| {
        world.on_host("fill ours ../other/theirs");
        world.stage(&REUSE);
        world.json(0, &[&reusing(world, "run", &world.sandbox)[..], &["-C", "../other", "--", "true"]].concat());
        assert_eq!(refusal(world, &["exec", RUN, "--", "true"]), "foreign_sandbox");
        assert_eq!(world.restore(10, &[])["reason"], "foreign_sandbox");
        assert_eq!(world.on_host("ls"), "ours");
        world.json(0, &["discard", RUN, "--force"]);
        assert_eq!(world.in_sandbox("ls"), "theirs");
    });
}

#[test]
fn reuse_spares_the_work_of_a_run_without_a_marker_and_of_one_further_down() {
    both_ways(|world| {
        world.on_host("fill a; repo");
        world.stage(&REUSE);
        world.exec(0, "git clean -qxdf; echo work >>a");
        assert_eq!(refusal(world, &reusing(world, "stage", &world.sandbox)), "sandbox_not_empty");
        world.restore(0, &[]);
        world.json(0, &["discard", RUN]);

        let inner = world.sandbox.join("inner");
        world.json(0, &[&reusing(world, "stage", &inner)[..], &["--id", RUN]].concat());
        world.exec(0, "echo more >>a");
        assert_eq!(refusal(world, &reusing(world, "stage", &world.sandbox)), "sandbox_not_empty");
        world.restore(0, &[]);
        assert_eq!(world.on_host("tail -n 2 a"), "work\nmore");
    });
}

#[test]
fn new_work_comes_back_from_a_folder_that_the_host_no_longer_ignores() {
    both_ways(|world| {
        world.on_host("fill a ../box/gen/old; echo gen/ >.gitignore; repo");
        world.stage(&REUSE);
        world.on_host(": >.gitignore; fill gen/a; commit");
        world.json(0, &["refresh", RUN]);
        world.exec(0, "echo work >gen/b");
        assert_eq!(rows(&world.restore(0, &[])["changes"], "action"), ["gen/b added"]);
    });
}

#[test]
fn an_ignored_clone_stays_whole_though_an_include_opens_its_folder() {
    both_ways(|world| {
        world.on_host("fill a ../box/.venv/src/pkg/f; repo; cd ../box/.venv/src/pkg; repo");
        world.stage(&[&REUSE[..], &["--include", "**/*.log"]].concat());
        world.in_sandbox("cd .venv/src/pkg; test -d .git; clean");
        assert_eq!(world.restore(0, &[])["changes"], serde_json::json!([]));
    });
}
