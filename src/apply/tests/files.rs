//! What an apply does to files, and what it does when the host gets in its way.

use std::fs;
use std::os::unix::fs::MetadataExt;

use super::fixture::*;
use crate::apply::*;
use crate::disk::Disk;
use crate::disk::sim::{Quirk, Simulator, Verb};
use crate::tree::{Change, Digest, Entry, Mode};

fn program(text: &str) -> Option<Entry> {
    Some(Entry::File(Digest::of(text.as_bytes()), Mode::Executable))
}

#[test]
fn every_kind_of_change_arrives_on_the_real_disk() {
    let scene = Scene::full();
    check_writable(&scene.root(), &scene.txn).unwrap();
    scene.apply_on(&Disk::default(), &Contents::usual()).unwrap();
    let root = scene.root();
    for Change { path, new, .. } in &scene.txn.changes {
        assert_eq!(root.stat(path).unwrap().and_then(|stat| root.entry(path, &stat).unwrap()), *new, "{path}");
    }
    assert!(scene.is_committed() && !needs_recovery(&root));
    assert!(!committed(Some(&root), "another apply", &scene.keep_in));
}

#[test]
fn the_displaced_files_are_enough_to_undo() {
    for quirks in [None, Some(Quirk::PlainCallsOnly)] {
        let mut scene = Scene::scripted(
            "mkdir d; echo one > d/one; echo two > two; ln -s two link",
            vec![
                change("d", DIR, None),
                change("d/one", file("one\n"), None),
                change("two", file("two\n"), file("edited\n")),
                change("link", link("two"), None),
            ],
        );
        scene.sim = quirks.into_iter().fold(scene.sim, Simulator::with);
        let before = scene.state();
        scene.apply().unwrap();
        let displaced = Displaced::open(&scene.keep_in);
        scene.txn.changes = scene.txn.changes.iter().map(Change::reversed).collect();
        scene.keep_in.set_file_name("redo");
        scene.apply_on(&Disk::default(), &displaced).unwrap();
        assert_state(&scene, &before);
    }
}

#[test]
fn an_empty_transaction_leaves_a_receipt_and_the_workspace_alone() {
    let scene = Scene::scripted("echo same > same", vec![change("same", file("same\n"), file("same\n"))]);
    scene.apply().unwrap();
    assert!(committed(None, &scene.txn.id, &scene.keep_in));
    assert!(scene.sim.ops().iter().all(|op| op.verb == Verb::Read || !op.path.starts_with(&scene.workspace)));
}

#[test]
fn only_the_exec_bit_crosses() {
    let cases = [
        ("640", file("old\n"), file("edited\n"), 0o640),
        ("444", file("old\n"), file("edited\n"), 0o444),
        ("640", file("old\n"), program("old\n"), 0o750),
        ("751", program("old\n"), file("old\n"), 0o640),
        ("744", program("old\n"), program("edited\n"), 0o744),
        ("6755", program("old\n"), program("edited\n"), 0o755),
    ];
    for (bits, old, new, wanted) in cases {
        let scene = Scene::scripted(&format!("echo old > f; chmod {bits} f"), vec![change("f", old, new)]);
        scene.apply().unwrap();
        assert_eq!(fs::metadata(scene.workspace.join("f")).unwrap().mode() & 0o7777, wanted, "{bits}");
    }
}

#[test]
fn new_paths_follow_the_umask() {
    let changes =
        vec![change("d", None, DIR), change("d/f", None, file("added\n")), change("x", None, program("added\n"))];
    let scene = Scene::scripted("mkdir like-d; touch like-f like-x; chmod +x like-x", changes);
    scene.apply().unwrap();
    let mode = |path| fs::metadata(scene.workspace.join(path)).unwrap().mode();
    assert_eq!(["d", "d/f", "x"].map(mode), ["like-d", "like-f", "like-x"].map(mode));
}

/// Root must leave nothing of its own in another user's workspace. Anyone else can only be asked to keep their own.
#[test]
fn everything_keeps_or_inherits_its_owner() {
    let scene = Scene::full();
    scene.shell(r#"[ "$(id -u)" != 0 ] || chown -hR 1234:5678 ."#);
    let owner = fs::metadata(&scene.workspace).unwrap();
    scene.apply().unwrap();
    assert_eq!(scene.shell(&format!("find . ! -user {} -o ! -group {}", owner.uid(), owner.gid())), "");
}

#[test]
fn a_folder_that_cannot_be_written_is_found_beforehand() {
    let scene = Scene::scripted("mkdir d; chmod 555 d", vec![change("d/new", None, file("added\n"))]);
    let predicted = check_writable(&scene.root(), &scene.txn).map_err(|error| error.reason());
    assert_eq!(predicted, scene.apply().map_err(|failed| failed.error.reason()));
    assert_eq!(predicted.err(), (!rustix::process::geteuid().is_root()).then_some(Reason::PermissionDenied));
}

#[test]
fn a_host_change_between_plan_and_write_survives() {
    let cases = [
        ("echo mine > src/edit", "src/edit"),
        ("chmod +x src/edit", "src/edit"),
        ("rm src/edit", "src/edit"),
        ("rm src/edit; mkdir src/edit; echo mine > src/edit/inner", "src/edit"),
        ("echo mine > gone", "gone"),
        ("echo mine > added", "added"),
        ("echo added > added", "added"),
        ("mkdir fresh", "fresh"),
        ("ln -sfn tool link", "link"),
        ("echo mine > old/deep/new", "old/deep"),
    ];
    for (edit, path) in cases {
        let edited = Scene::lean();
        edited.shell(edit);
        let wanted = edited.state();
        assert_rolled_back(edited.apply(), Reason::HostChanged, path);
        assert_state(&edited, &wanted);

        for quirks in [None, Some(Quirk::PlainCallsOnly)] {
            let mut scene = Scene::lean();
            scene.sim = quirks.into_iter().fold(scene.sim, Simulator::with);
            scene.interfere(|op| renames_journal(op, "journal"), edit);
            assert_rolled_back(scene.apply(), Reason::HostChanged, path);
            assert_state(&scene, &wanted);
        }
    }
}

#[test]
fn an_edit_at_any_moment_of_an_apply_survives() {
    let make = || Scene::scripted("echo old > f", vec![change("f", file("old\n"), file("edited\n"))]);
    let undisturbed = make();
    undisturbed.apply().unwrap();
    for moment in 0..undisturbed.sim.ops().len() {
        let scene = make();
        scene.interfere(move |op| op.number == moment, "echo mine >> f");
        let wanted = if scene.apply().is_ok() { "edited\nmine\n" } else { "old\nmine\n" };
        assert_eq!(scene.shell("cat f; ls -A"), format!("{wanted}f\n"), "at {moment}");
    }
}

#[test]
fn a_folder_swapped_for_a_link_at_any_moment_is_not_followed() {
    let make = || {
        let changes = vec![
            change("d/edit", file("old\n"), file("edited\n")),
            change("d/gone", file("old\n"), None),
            change("d/sub", None, DIR),
            change("d/sub/new", None, file("added\n")),
        ];
        Scene::scripted("for d in d ../outside; do mkdir $d; echo old | tee $d/edit > $d/gone; done", changes)
    };
    let undisturbed = make();
    undisturbed.apply().unwrap();
    for op in undisturbed.sim.ops().into_iter().filter(|op| op.path.starts_with(undisturbed.workspace.join("d"))) {
        let scene = make();
        scene.interfere(move |now| now.number == op.number, "mv d moved; ln -s ../outside d");
        if let Err(failed) = scene.apply() {
            assert_eq!((failed.error.reason(), failed.effect), (Reason::HostChanged, Aftermath::RolledBack));
            assert_eq!(scene.shell("grep -rlx old moved d.* 2>/dev/null | wc -l").trim(), "2", "{op:?}");
        }
        assert_eq!(scene.shell("cd ../outside; ls -A; cat *"), "edit\ngone\nold\nold\n", "{op:?}");
    }
}

#[test]
fn a_rename_in_case_alone_keeps_the_content() {
    let mut scene = Scene::scripted(
        "mkdir docs; echo text > docs/readme",
        vec![
            change("Docs", None, DIR),
            change("Docs/README", None, file("text\n")),
            change("docs", DIR, None),
            change("docs/readme", file("text\n"), None),
        ],
    );
    scene.sim = scene.sim.with(Quirk::Folding);
    let before = scene.state();
    scene.die_before_commit();
    scene.recover().unwrap();
    assert_state(&scene, &before);
    scene.apply().unwrap();
    assert_eq!(scene.shell("echo */*; cat */*"), "Docs/README\ntext\n");
}

#[test]
fn names_that_collide_roll_back() {
    let added = |path| change(path, None, file("added\n"));
    let cases = [
        (vec![added("TAKEN")], "TAKEN"),
        (vec![added("caf\u{e9}"), added("cafe\u{301}")], "caf\u{e9}"),
        (vec![change("Folder", None, DIR)], "Folder"),
        (vec![change("Taken", file("added\n"), None)], "Taken"),
    ];
    for (changes, path) in cases {
        let mut scene = Scene::scripted("echo added > taken; mkdir folder", changes);
        scene.sim = scene.sim.with(Quirk::Folding);
        let before = scene.state();
        assert_rolled_back(scene.apply(), Reason::HostChanged, path);
        assert_state(&scene, &before);
    }
}

#[test]
fn content_that_is_missing_or_wrong_never_arrives() {
    let scene = Scene::scripted("", vec![change("new", None, file("right"))]);
    for blobs in [Contents::usual(), Contents::with(Digest::of(b"right"), "wrong")] {
        assert_rolled_back(scene.apply_on(&Disk::default(), &blobs), Reason::DamagedRecord, "content");
        assert_state(&scene, &Tree::new());
    }
}

#[test]
fn the_root_and_the_transaction_folder_are_not_paths_to_change() {
    for path in ["", ".copyback-txn/journal"] {
        let scene = Scene::scripted("", vec![change(path, None, file("added\n"))]);
        assert_rolled_back(scene.apply(), Reason::UnsafeMember, path);
    }
}

#[test]
fn a_change_on_another_file_system_inside_the_workspace_rolls_back() {
    let mut scene = Scene::lean();
    scene.sim = scene.sim.with(Quirk::Mount(scene.workspace.join("src")));
    let before = scene.state();
    assert_rolled_back(scene.apply(), Reason::Io, "src/edit");
    assert_state(&scene, &before);
}
