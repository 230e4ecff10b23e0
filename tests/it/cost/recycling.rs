//! Default local sandboxes that are kept as spares.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::support::runs::Background;
use crate::support::*;

fn spares(world: &World) -> usize {
    fs::read_dir(world.state.join("spares")).map_or(0, Iterator::count)
}

/// The files that `pattern` matches, each told from any copy by its inode and mtime.
#[track_caller]
fn files(world: &World, sandbox: &Path, pattern: &str) -> BTreeSet<String> {
    world.sh(sandbox, &format!("stat -c '%n %i %y' {pattern}")).lines().map(String::from).collect()
}

/// The names of the files that are the same ones in both lists.
fn kept(before: &BTreeSet<String>, after: &BTreeSet<String>) -> Vec<String> {
    before.intersection(after).map(|line| line.split(' ').next().unwrap().into()).collect()
}

#[test]
fn unchanged_files_are_kept_and_nothing_else_of_the_earlier_run_shows() {
    let world = World::on_disk();
    world.on_host(
        "fill top same/a same/deep/b dirty/a dirty/deep/b mode/a mode/b marked/a marked/b linked/a gone/a kind/a hard
        echo '*.out' >.gitignore; ln -s top link; mkdir ../outside; echo safe >../outside/a; repo",
    );
    let all = "top same/a same/deep/b dirty/a dirty/deep/b mode/a mode/b marked/a marked/b linked/a hard link";
    let sandbox = world.stage_as_new("first", &[]);
    let before = files(&world, &sandbox, all);
    world.sh(
        &sandbox,
        r#"mkdir dirty/x.out; fill dirty/x.out/secret .copyback-sandbox/note .git/hooks/pre-commit; mkfifo dirty/pipe.out
        chmod 500 dirty/x.out; chmod 1700 mode .; chmod 600 mode/a; ln hard "$TOP/hard"
        git config old.key 1; echo OLD | git hash-object -w --stdin; git update-ref refs/old/ref HEAD"#,
    );
    for path in ["", "marked", "marked/a"] {
        // A file system without such attributes cannot show them either.
        let _ = rustix::fs::setxattr(sandbox.join(path), "user.old", b"1", rustix::fs::XattrFlags::empty());
    }
    world.json(0, &["restore", "first"]);
    world.json(0, &["discard", "first"]);
    assert_eq!(world.sh(&world.state, "find spares -name '*.out' -o -name note -o -name hooks -o -name config"), "");

    // A spare is not trusted while it waits either.
    world.sh(&world.state, r#"cd spares/*/files; rm -r linked; ln -s "$TOP/outside" linked"#);
    world.on_host("rm -r gone kind; fill kind new/a; touch same/a; chmod 750 same/deep; chmod 640 mode/b");
    world.on_host("edit linked/a 1 HOST; edit hard 1 HOST");
    let sandbox = world.stage_as_new("second", &[]);
    let same = ["dirty/a", "dirty/deep/b", "link", "marked/b", "same/a", "same/deep/b", "top"];
    let kept = kept(&before, &files(&world, &sandbox, all));
    assert_eq!(Vec::from_iter(kept.iter().filter(|name| *name != "marked/a")), same);
    assert_eq!(world.on_host("cat ../outside/a; head -n 1 ../hard"), "safe\nline 1 of hard");
    assert_eq!(world.sh(&sandbox, "git diff-files --name-only -- top same dirty"), "", "the index knows their stats");
    assert_eq!(rows(&world.json(0, &["restore", "second"])["changes"], "action"), [""; 0]);
}

#[test]
fn a_spare_keeps_no_included_path_and_other_options_give_what_a_new_sandbox_has() {
    let world = World::on_disk();
    world.on_host(
        "fill a sub/a; printf '.env\nkeys\n' >.gitignore; repo; edit a 1 two; commit; mkdir keys
        echo HUSH | tee .env sub/.env keys/key; fill sub/loose; edit sub/a 1 dirty",
    );
    world.json(0, &["run", "--include", ".env", "--include", "keys", "--", "sh", "-c", "cp keys/key .git/copy"]);
    assert_eq!(spares(&world), 1);
    assert_eq!(world.sh(&world.state, "find spares -name keys; ! grep -r HUSH spares"), "");
    for flags in ["--exclude loose", "--base HEAD~", "--depth 1", "--no-git", "--whole-repo -C sub"] {
        world.stage_as_new("next", &Vec::from_iter(flags.split(' ')));
        world.json(0, &["discard", "next"]);
    }
    assert_eq!(world.on_host("umask 077; copyback run -q -- stat -c %a a sub"), "600\n700");
}

#[test]
fn a_file_from_a_spare_is_not_kept_again_by_a_run_that_includes_it() {
    let world = World::on_disk();
    world.on_host("fill a/b/kept a/b/secret.json; copyback run -- true; copyback run --include '*.json' -- true");
    assert_eq!(world.sh(&world.state, "find spares -name '*.json'"), "");
    world.on_host("rm a/b/secret.json");
    world.stage_as_new("last", &[]);
}

#[test]
fn the_wrapper_of_a_command_leaves_no_process_in_its_folder() {
    let world = World::on_disk();
    // This is long enough for the wrapper's watcher to be in its first one-second sleep.
    world.on_host("fill a; copyback run -- sleep 0.2");
    assert_eq!(spares(&world), 1);
}

#[test]
fn packs_are_kept_only_while_a_new_sandbox_would_have_all_their_objects() {
    let world = World::on_disk();
    world.on_host("for n in $(seq 520); do echo $n >f$n; done; repo; git repack -qad");
    let packs_after = |change: &str| {
        world.on_host(change);
        let packs = files(&world, &world.stage_as_new("next", &["--depth", "3"]), ".git/objects/pack/*.pack");
        world.json(0, &["discard", "next"]);
        packs
    };
    let first = packs_after("true");
    let ahead = packs_after("echo new >new; commit; echo SECRET >staged; git add staged");
    assert_eq!((kept(&first, &ahead).len(), ahead.len()), (2, 3));
    let amended = packs_after("git rm -qf staged; git reset -q --soft HEAD~; echo other >new; commit");
    assert_eq!((kept(&ahead, &amended).len(), amended.len()), (2, 3));
    // The first commit leaves the sandbox's history, and takes its tree along.
    let slid = packs_after("edit f1 1 a; commit; edit f1 1 b; commit");
    assert_eq!(kept(&first, &slid).len(), 0);
    assert_eq!(kept(&slid, &packs_after("edit f1 1 c; commit")).len(), 1, "the pack with most files lasts");
}

#[test]
fn files_that_were_not_sent_again_still_have_a_base_to_merge_from() {
    for setup in ["repo; edit dirty 10 uncommitted; fill loose", "fill loose"] {
        let world = World::on_disk();
        world.on_host(&format!("fill clean dirty; {setup}; sleep 0.05"));
        // The base bytes go with a run that is discarded, and stay with one that is only cleaned up.
        for (line, earlier) in [(1, "copyback stage --id old; copyback discard old"), (3, "copyback run -- true")] {
            let edit = |line, text| format!("for file in clean dirty loose; do edit $file {line} {text}; done");
            world.on_host(&format!("{earlier}; copyback stage --id r1; {}", edit(line, "HOST")));
            world.sh(&world.state.join("sandboxes/r1"), &edit(line + 15, "BOX"));
            assert_eq!(rows(&world.restore(0, &[])["changes"], "action").len(), 3);
            let lines = world.on_host(&format!("sed -sn '{line}p;{}p' clean dirty loose | xargs", line + 15));
            assert_eq!(lines, "HOST BOX HOST BOX HOST BOX");
            world.json(0, &["discard", RUN]);
        }
    }
}

#[test]
fn a_folder_that_a_process_uses_or_that_is_in_doubt_is_not_recycled() {
    let world = World::on_disk();
    world.on_host("fill a sub/b; repo");
    for hold in [r#"cd "$0/sub""#, r#"exec 3>>"$0/a""#] {
        world.json(0, &["stage", "--id", RUN]);
        let mut user = world.command("sh");
        user.args(["-c", &format!("{hold}; {}", world.gate())]).arg(world.state.join("sandboxes/r1"));
        let _user = Background::spawn(user);
        world.at_gate();
        world.json(0, &["discard", RUN]);
        assert_eq!(world.sh(&world.state, "ls -A sandboxes tmp | xargs"), "sandboxes: tmp:");
        assert_eq!(spares(&world), 0);
    }
    for damage in [": >inventory", "rm -r files; ln -s \"$TOP/host\" files", "touch -d '8 days ago' ."] {
        world.json(0, &["stage", "--id", RUN]);
        let before = files(&world, &world.state.join("sandboxes/r1"), "a");
        world.on_host(&format!(r#"copyback discard r1; cd "$COPYBACK_HOME"/spares/*; {damage}"#));
        let report = world.json(0, &["stage", "--id", RUN]);
        assert_eq!(report["warnings"], serde_json::json!([]));
        assert!(kept(&before, &files(&world, &world.state.join("sandboxes/r1"), "a")).is_empty());
        assert_eq!(contents(&world.state.join("sandboxes/r1")), contents(&world.host));
        assert_eq!(spares(&world), 0);
    }
    // An empty canary shows a power cut.
    world.on_host(r#"cd "$COPYBACK_HOME"; truncate -s 0 sandboxes/r1/.copyback-sandbox/canary-*; copyback discard r1"#);
    assert_eq!(spares(&world), 0);
}

#[test]
fn spares_are_few_never_shared_and_removed_on_request() {
    let world = World::on_disk();
    world.on_host(
        "fill a sub/b; mkdir ../other; copyback run --no-recycle -- true; copyback run --sandbox ../box -- true",
    );
    assert_eq!(spares(&world), 0);
    world.on_host("copyback run -- rm -r .copyback-sandbox; copyback run --no-recycle -- true");
    assert_eq!(spares(&world), 1);

    let staging = ["r1", "r2", "r3"].map(|id| world.start(&["--json", "stage", "--id", id]));
    for sandbox in staging.map(|child| child.report(0)["sandbox"].clone()) {
        assert_eq!(contents(sandbox.as_str().unwrap().as_ref()), contents(&world.host));
    }
    assert_eq!(spares(&world), 0);
    world.on_host("copyback discard r1 r2 r3; copyback run -C ../other -- true");
    assert_eq!(spares(&world), 3);

    assert_eq!(world.cli(&["gc", "--dry-run"]).stderr, "Would remove 3 spare sandboxes.\n");
    world.on_host("copyback stage --id r1; copyback discard r1 --force");
    assert_eq!(spares(&world), 1);
    assert!(world.json(0, &["gc", "-C", "."])["spares"].is_null());
    assert_eq!(world.json(0, &["gc"])["spares"], 1);
    assert_eq!(spares(&world), 0);
}

#[cfg(feature = "system-tests")]
mod on_a_disk_of_its_own {
    use super::*;
    use crate::crashes::volume::Volume;

    #[test]
    fn spares_give_way_on_a_full_disk_and_outlast_no_mount() {
        let mut world = World::on_disk();
        let volume = Volume::image(&world, "volume", "mkfs.ext4 -q -m 0");
        world.state = volume.path.join("state");
        world.on_host("fill a sub/b; copyback stage --id r1");
        let sandbox = world.state.join("sandboxes/r1");
        let before = files(&world, &sandbox, "a");
        world.json(0, &["discard", RUN]);
        volume.remount(&world);
        world.json(0, &["stage", "--id", RUN]);
        assert!(kept(&before, &files(&world, &sandbox, "a")).is_empty());

        // A mount elsewhere leads into the sandbox.
        let mut user = world.command("unshare");
        let bind = format!(r#"mount --bind "$0/sub" "$TOP/home"; {}"#, world.gate());
        user.args(["-m", "sh", "-ec", &bind]).arg(&sandbox);
        let user = Background::spawn(user);
        world.at_gate();
        world.json(0, &["discard", RUN]);
        assert_eq!(spares(&world), 0);
        user.kill();

        // 40 MiB are more than a tenth of the disk, and too little for the other workspace.
        world.on_host("head -c 25M /dev/zero >large; mkdir ../other; head -c 45M /dev/zero >../other/large");
        world.on_host("copyback run -- true");
        let leave =
            |mib| format!("rm -f filler; fallocate -l $(($(df -m --output=avail . | tail -n 1) - {mib}))M filler");
        world.sh(&volume.path, &leave(40));
        assert_eq!(spares(&world), 1);
        world.json(0, &["stage", "--id", "big", "-C", "../other"]);
        assert_eq!(spares(&world), 0);
        world.on_host("copyback discard big --force; copyback run -- true");
        assert_eq!(spares(&world), 1);
        world.sh(&volume.path, &leave(10));
        world.on_host("mkdir ../empty; copyback stage -C ../empty");
        assert_eq!(spares(&world), 0);
    }
}
