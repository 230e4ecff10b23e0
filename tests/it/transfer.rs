//! `export` and `import`: a run moves to another state folder and another clone.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::formats::unpack;
use crate::support::git::{git_supports, warnings};
use crate::support::{RUN, Way, World, contents, rows};

const FILE: &str = "../run";

/// Exports [`RUN`], loses the state folder, and puts what `replace` makes in the workspace's place.
fn leave(world: &World, replace: &str) {
    world.json(0, &["export", RUN, FILE]);
    world.sh(&world.path(""), &format!("rm -rf state old; mv host old; {replace}"));
}

/// The members of an export, read as `doc/formats.md` lays them out.
fn members(file: &[u8]) -> Vec<(String, Vec<u8>)> {
    let (mut rest, mut all) = (&file[8..], Vec::new());
    let mut take = |count: usize| rest.split_off(..count).unwrap();
    loop {
        let length = u16::from_le_bytes(take(2).try_into().unwrap());
        if length == 0 {
            return all;
        }
        let name = String::from_utf8(take(length.into()).into()).unwrap();
        let size = u64::from_le_bytes(take(8).try_into().unwrap());
        all.push((name, take(size as usize).into()));
    }
}

fn file_of(members: &[(String, Vec<u8>)]) -> Vec<u8> {
    let mut file = b"CBEXPT\x01\0".to_vec();
    for (name, bytes) in members {
        let (length, size) = ((name.len() as u16).to_le_bytes(), (bytes.len() as u64).to_le_bytes());
        file.extend([&length[..], name.as_bytes(), &size, bytes].concat());
    }
    file.extend([0, 0]);
    file.extend(xxh3_64(&file).to_le_bytes());
    file
}

fn with_record(file: &[u8], change: impl Fn(&mut Value)) -> Vec<u8> {
    let mut all = members(file);
    let mut record = serde_json::from_slice(&all[0].1).unwrap();
    change(&mut record);
    all[0].1 = serde_json::to_vec(&record).unwrap();
    file_of(&all)
}

/// Replaces text of the same length in the frame whose member's name has `part`, and mends its checksum.
fn with_frame(file: &[u8], part: &str, old: &str, new: &str) -> Vec<u8> {
    let mut all = members(file);
    let is_it = |(name, bytes): &&mut (String, Vec<u8>)| name.contains(part) && bytes[6..8] == [2, 0];
    let (_, frame) = all.iter_mut().find(is_it).unwrap();
    let at = frame.windows(old.len()).position(|window| window == old.as_bytes()).unwrap();
    frame[at..at + old.len()].copy_from_slice(new.as_bytes());
    let sum = xxh3_64(&frame[16..]);
    frame[8..16].copy_from_slice(&sum.to_le_bytes());
    file_of(&all)
}

#[test]
fn a_fresh_clone_merges_by_line_against_unpushed_and_uncommitted_bases() {
    let world = World::new(Way::Shell);
    world.on_host(
        r#"fill a; head -c 300000 /dev/urandom >pushed; repo; git clone -q --bare . "$TOP/origin"
        git remote add origin "$TOP/origin"; git fetch -q; fill b; commit unpushed; fill draft"#,
    );
    world.stage(&["--after-apply", "echo ran >>../hook", "--events", "../events"]);
    world.exec(0, "for f in a b draft; do sed -i.old 1s/.*/BOX/ $f; done; rm *.old");
    world.in_sandbox("git add a; git -c user.name=T -c user.email=t@t commit -qm box");
    leave(&world, "mkdir host; rm -f events");
    let meta = world.path("run").metadata().unwrap();
    assert_eq!(meta.permissions().mode() & 0o777, 0o600);
    assert!(meta.len() < 100_000, "the file repeats what was pushed");

    let objects = world.on_host("fill other; repo; find .git/objects -type f");
    assert_eq!(world.json(1, &["import", FILE, "-C", "."])["reason"], "unproved_workspace");
    assert_eq!(world.on_host("find .git/objects -type f"), objects);

    world.sh(&world.path(""), "rm -rf host; git clone -q origin host");
    world.on_host("fill b draft; for f in a b draft; do edit $f 20 HOST; done");
    let imported = world.json(0, &["import", FILE]);
    assert_eq!(imported["commands"], json!(["--via env", "--after-apply 'echo ran >>../hook'"]));
    assert_eq!(world.json(1, &["import", FILE])["reason"], "wrong_state");
    world.on_host("git gc -q --prune=now");
    world.status();
    assert_eq!(world.json(0, &["recover"])["runs"], json!([]));
    world.json(0, &["diff", RUN]);
    let recovered = &world.json(0, &["recover"])["runs"][0];
    assert_eq!(rows(&recovered["changes"], "action"), ["a merged", "b merged", "draft merged"], "{recovered}");
    assert_eq!(world.on_host("git fsck --no-dangling; cat a b draft | grep -c 'BOX\\|HOST'"), "6");
    assert_eq!((world.lines("hook").len(), world.path("events").exists()), (1, false));
    world.json(0, &["discard", RUN, "--force"]);
    assert_eq!((world.on_host("git for-each-ref refs/copyback"), world.sandbox.exists()), (String::new(), false));
}

#[test]
fn unpushed_commits_come_back_and_are_not_reverted() {
    let formats = ["", "--object-format=sha256"].into_iter().filter(|flag| flag.is_empty() || git_supports(flag));
    for format in formats {
        let world = World::new(Way::Local);
        world.on_host(&format!("git init -q -b main {format}; fill a gone; commit; git clone -q . ../clone"));
        world.on_host("edit a 10 UNPUSHED; fill new/file; rm gone; commit unpushed");
        world.stage(&[]);
        world.in_sandbox("edit a 1 BOX; commit box");
        leave(&world, "mv clone host");
        world.on_host("edit a 20 HOST; commit host");
        world.json(0, &["import", FILE]);
        world.restore(0, &[]);
        assert_eq!(world.on_host("clean; echo $(git ls-files; grep -v line a)"), "a new/file BOX UNPUSHED HOST");
    }
}

#[test]
fn a_nested_repository_that_lacks_its_staged_commit_is_refused() {
    let world = World::new(Way::Local);
    world.on_host("fill a; repo; git clone -q . ../clone; fill lib/b; cd lib; repo; git clone -q . ../../clone/lib");
    world.on_host("cd lib; edit b 1 UNPUSHED; commit unpushed");
    world.stage(&[]);
    world.in_sandbox("cd lib; edit b 20 BOX; commit box");
    leave(&world, "mv clone host");
    assert_eq!(world.json(1, &["import", FILE])["reason"], "missing_prerequisite");
    world.on_host(r#"git -C lib pull -q "$TOP/old/lib" main"#);
    world.json(0, &["import", FILE]);
    world.restore(0, &[]);
    assert_eq!(world.on_host("git -C lib show HEAD:b | grep -v line"), "UNPUSHED\nBOX");
}

#[test]
fn an_export_replaces_only_an_export() {
    let world = World::new(Way::Local);
    world.stage_repo(&[]);
    world.json(2, &["export", RUN, "a"]);
    world.on_host("clean; touch ../run; copyback export r1 ../run; copyback export r1 ../run");
}

#[test]
fn a_result_moves_without_its_sandbox_and_its_undo_data_moves_on() {
    let world = World::new(Way::Local);
    world.on_host("fill a b; ln -s a link; repo");
    world.json(0, &["stage", "--id", RUN]);
    let scratch = world.state.join("sandboxes").join(RUN);
    world
        .sh(&scratch, "git checkout -q --detach; commit aside; git update-ref refs/odd/one HEAD; git checkout -q main");
    world.sh(&scratch, "edit a 1 BOX; ln -sf b link; commit box");
    world.restore(16, &["--review"]);
    leave(&world, "git clone -q --no-local old host");
    assert_eq!(warnings(&world.json(0, &["import", FILE])), ["left_behind"]);
    world.on_host("edit a 20 HOST");
    let before = contents(&world.host);
    world.json(0, &["accept", RUN]);
    let kept = world.on_host("git for-each-ref refs/copyback/runs");
    assert!(kept.contains("odd/one"), "{kept}");

    leave(&world, "git clone -q --no-local old host; cp old/a host");
    world.json(0, &["import", FILE]);
    assert_eq!(world.on_host("git fsck --no-dangling; git for-each-ref refs/copyback/runs"), kept);
    world.json(0, &["undo", RUN]);
    assert_eq!((contents(&world.host), world.on_host("git log --format=%s")), (before, "first".into()));
    assert_eq!(world.json(0, &["refresh", RUN, "--fresh", "--force"])["sandbox"], json!(scratch));
}

#[test]
fn every_run_of_version_1_moves_and_goes_on() {
    let world = unpack("state-1.tar.gz");
    let standing = || {
        let runs = world.json(0, &["status"])["runs"].take();
        let row = |run: &Value| format!("{} {} {}", run["run"], run["state"], run["waiting"]);
        runs.as_array().unwrap().iter().map(row).collect::<BTreeSet<_>>()
    };
    let before = standing();
    world.on_host(
        r#"for run in $(ls "$COPYBACK_HOME/runs"); do copyback export $run "$TOP/$run.run"; done
        rm -rf "$COPYBACK_HOME/runs" "$COPYBACK_HOME/blobs"
        git for-each-ref --format='delete %(refname)' refs/copyback | git update-ref --stdin
        for file in "$TOP"/*.run; do copyback import "$file" -C .; done"#,
    );
    assert_eq!(standing(), before);
    assert_eq!(world.json(0, &["recover"])["runs"], json!([]));
    world.on_host("edit staged 20 host; edit untracked 20 host");
    for command in ["undo restored", "accept review", "repair held --on-conflict sandbox", "restore staged"] {
        world.on_host(&format!("copyback {command}"));
    }
    assert_eq!(
        world.on_host("grep -l 'from the sandbox' restored review held staged untracked | xargs"),
        "review held staged untracked"
    );
}

#[test]
fn a_bad_file_is_refused_and_changes_nothing() {
    let world = World::new(Way::Shell);
    world.on_host("fill folder/name; repo");
    world.stage(&[]);
    world.in_sandbox("edit folder/name 1 BOX; commit box");
    world.restore(0, &[]);
    leave(&world, "git clone -q old host");
    let good = fs::read(world.path("run")).unwrap();
    let changed = |at: usize| [&good[..at], &[good[at] ^ 2], &good[at + 1..]].concat();
    let with_member = |name: &str| file_of(&[members(&good), vec![(name.into(), Vec::new())]].concat());
    let without =
        |part: &str| file_of(&Vec::from_iter(members(&good).into_iter().filter(|(name, _)| !name.contains(part))));
    let cases = [
        ("damaged_record", Vec::new()),
        ("damaged_record", good[..good.len() / 2].into()),
        ("damaged_record", good[..good.len() - 1].into()),
        ("damaged_record", [&good[..], b"x"].concat()),
        ("damaged_record", changed(10)),
        ("damaged_record", changed(good.len() / 2)),
        ("newer_record", changed(6)),
        ("newer_record", with_record(&good, |record| record["format"] = json!(99))),
        ("damaged_record", without("manifest-")),
        ("damaged_record", with_member("run.json")),
        ("unsafe_member", with_member("../../../out")),
        ("unsafe_member", with_member("command/x.group")),
        ("damaged_record", with_record(&good, |record| record["id"] = json!("../out"))),
        ("unsafe_member", with_record(&good, |record| record["applies"][0]["name"] = json!("x/../../out"))),
        ("unsafe_member", with_record(&good, |record| record["sandbox"]["token"] = json!("../../../out"))),
        ("damaged_record", with_frame(&good, "apply-", "folder/name", "../out/name")),
        ("unsafe_member", with_frame(&good, "apply-", "folder/name", ".git/config")),
        ("unsafe_member", with_frame(&good, "apply-", "refs/heads/main", "refs/../../../x")),
        ("unsafe_member", with_frame(&good, "/result", "folder/name", ".git/config")),
        ("unsafe_member", with_frame(&good, "/result", "git-", "../.")),
    ];
    let repository = world.on_host("find .git -type f | sort");
    for (number, (reason, file)) in cases.iter().enumerate() {
        fs::write(world.path("bad"), file).unwrap();
        let status = if *reason == "unsafe_member" { 13 } else { 1 };
        assert_eq!(world.json(status, &["import", "../bad"])["reason"], *reason, "case {number}");
        assert!(contents(&world.path("")).keys().all(|path| !path.starts_with("state") || path.iter().count() < 3));
    }
    assert_eq!(world.json(13, &["import", FILE, "--limit", "total_bytes=100"])["reason"], "limit_passed");
    assert_eq!(world.on_host("find .git -type f | sort"), repository);
    world.on_host("cat ../run | copyback import /dev/stdin");
}

#[test]
fn a_folder_that_only_the_file_names_is_never_written() {
    let world = World::new(Way::Local);
    world.stage_repo(&[]);
    leave(&world, "mv old host; mkdir bystander; echo mine >bystander/a");
    let good = fs::read(world.path("run")).unwrap();
    let before = contents(&world.path("bystander"));
    for (place, existing) in [("bystander", "replace"), ("bystander", "keep"), ("absent", "refuse")] {
        let file = with_record(&good, |record| {
            record["sandbox"]["path"] = json!(world.path(place));
            record["scope"]["existing"] = json!(existing);
            record["workspace"] = json!(world.path("bystander"));
            record["pinned"] = json!([world.path("bystander")]);
        });
        fs::write(world.path("run"), file).unwrap();
        assert_eq!(world.json(0, &["import", FILE])["workspace"], json!(world.host));
        assert_eq!(world.json(1, &["refresh", RUN, "--fresh", "--force"])["reason"], "bad_sandbox_path");
        assert_eq!(world.exec(125, "touch ran")["reason"], "bad_sandbox_path");
        world.json(0, &["discard", RUN, "--force"]);
        assert_eq!((contents(&world.path("bystander")), world.path("absent").exists()), (before.clone(), false));
    }
}

#[test]
fn the_exported_copy_goes_and_leaves_the_other_its_sandbox_and_refs() {
    let world = World::new(Way::Shell);
    world.on_host("fill a; repo");
    world.stage(&[]);
    let command = world.start(&["exec", RUN, "--", "sh", "-c", &format!("{}; echo BOX >>a", world.gate())]);
    world.at_gate();
    assert_eq!(world.json(0, &["export", RUN, FILE])["state"], "running");
    world.touch("go");
    command.finish(0);
    let other = |command: &str| world.on_host(&format!(r#"COPYBACK_HOME="$TOP/second" copyback {command}"#));
    assert!(other("import ../run").contains("--via env"));

    world.restore(16, &["--review"]);
    assert_eq!(world.json(1, &["discard", RUN, "--exported", FILE])["reason"], "unrestored_work");
    world.json(0, &["export", RUN, FILE]);
    world.json(0, &["discard", RUN, "--exported", FILE]);
    assert_eq!(world.json(0, &["status"])["runs"], json!([]));
    assert_ne!(world.on_host("git for-each-ref refs/copyback/pins"), "");
    other("restore r1");
    assert!(world.has("a", "BOX"));
    other("discard r1");
    assert_eq!((world.on_host("git for-each-ref refs/copyback"), world.sandbox.exists()), (String::new(), false));
}

#[test]
fn the_file_holds_nothing_of_a_project_that_shares_its_base_bytes() {
    let world = World::new(Way::Local);
    world.on_host("mkdir ../other; fill common; cp common ../other; echo 'their secret' >../other/secret");
    world.json(0, &["stage", "-C", "../other"]);
    world.stage(&[]);
    world.json(0, &["export", RUN, FILE]);
    let file = String::from_utf8_lossy(&fs::read(world.path("run")).unwrap()).into_owned();
    assert_eq!((file.contains("line 1 of common"), file.contains("their secret")), (true, false));
    for place in ["..", "/dev/null", "../no/folder", "../state/runs/r1/run.json"] {
        assert_eq!(world.json(2, &["export", RUN, place])["reason"], "bad_option");
    }
}
