use std::fs;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use super::sim::{Fault, Loss, Quirk, Simulator};
use super::*;
use crate::tree::{Digest, Entry, Mode, RelPath};

fn rel(path: &str) -> RelPath {
    RelPath::new(path).unwrap()
}

/// With `openat2`, and with the walk that stands in for it.
fn both_disks() -> [Disk; 2] {
    [Disk::default(), Simulator::new().with(Quirk::PlainCallsOnly).disk()]
}

#[test]
fn a_root_follows_no_link() {
    let top = super::sim::folder();
    fs::create_dir_all(top.path().join("real/inner")).unwrap();
    fs::write(top.path().join("real/inner/file"), "text").unwrap();
    symlink("real", top.path().join("link")).unwrap();
    symlink("real/inner/file", top.path().join("alias")).unwrap();
    for disk in both_disks() {
        let root = disk.root(top.path()).unwrap();
        assert_eq!(root.stat(&rel("real/inner/file")).unwrap().unwrap().size, 4);
        for absent in ["link/inner", "link/inner/file", "real/inner/file/below", "nothing/here", &"n".repeat(300)] {
            assert_eq!(root.stat(&rel(absent)).unwrap(), None, "{absent}");
        }
        assert!(root.open(&rel("link/inner/file")).is_err() && root.open(&rel("alias")).is_err());
        assert!(is_absent(&root.list(&rel("link")).unwrap_err()));
        assert_eq!(root.read_link(&rel("link")).unwrap(), b"real");
    }
}

#[test]
fn a_listing_is_sorted_and_its_entries_hash_as_git_blobs() {
    let top = super::sim::folder();
    fs::write(top.path().join("tool"), "#!/bin/sh\n").unwrap();
    fs::set_permissions(top.path().join("tool"), fs::Permissions::from_mode(0o755)).unwrap();
    fs::create_dir(top.path().join("folder")).unwrap();
    symlink("tool", top.path().join("link")).unwrap();
    assert!(Command::new("mkfifo").arg(top.path().join("pipe")).status().unwrap().success());

    let root = Disk::default().root(top.path()).unwrap();
    let listed = root.list(&RelPath::ROOT).unwrap();
    let entries: Vec<_> =
        listed.iter().map(|(name, stat)| root.entry(&RelPath::ROOT.join(name), stat).unwrap()).collect();
    let tool = Entry::File(Digest::of(b"#!/bin/sh\n"), Mode::Executable);
    assert_eq!(entries, [Some(Entry::Dir), Some(Entry::Link(Digest::of(b"tool"))), None, Some(tool)]);
    assert_eq!(root.open(&rel("pipe")).unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[test]
fn paths_may_be_longer_than_the_system_allows() {
    let top = super::sim::folder();
    let disk = Disk::default();
    let (mut dir, mut path) = (disk.dir(top.path()).unwrap(), RelPath::ROOT);
    for _ in 0..1500 {
        dir.make_dir(b"deep", 0o777).unwrap();
        (dir, path) = (dir.dir(b"deep").unwrap(), path.join("deep"));
    }
    dir.create(b"file", 0o666).unwrap().write_all(b"text").unwrap();
    assert_eq!(disk.root(top.path()).unwrap().stat(&path.join("file")).unwrap().unwrap().size, 4);
    disk.remove_tree(&top.path().join("deep")).unwrap();
    assert_eq!(fs::read_dir(top.path()).unwrap().count(), 0);
}

#[test]
fn removing_a_tree_enters_closed_folders_and_no_links() {
    let top = super::sim::folder();
    for folder in ["tree/read-only", "tree/closed", "outside"] {
        fs::create_dir_all(top.path().join(folder)).unwrap();
        fs::write(top.path().join(folder).join("file"), "").unwrap();
    }
    symlink("../outside", top.path().join("tree/link")).unwrap();
    fs::set_permissions(top.path().join("tree/read-only"), fs::Permissions::from_mode(0o555)).unwrap();
    fs::set_permissions(top.path().join("tree/closed"), fs::Permissions::from_mode(0o000)).unwrap();
    for path in ["tree", "tree", "tree/below"] {
        Disk::default().remove_tree(&top.path().join(path)).unwrap();
    }
    assert!(!top.path().join("tree").exists() && top.path().join("outside/file").exists());
}

#[test]
fn a_folding_file_system_is_asked_for_the_exact_spelling() {
    let top = super::sim::folder();
    fs::create_dir(top.path().join("Docs")).unwrap();
    fs::write(top.path().join("Docs/caf\u{e9}"), "").unwrap();
    let root = Simulator::new().with(Quirk::Folding).disk().root(top.path()).unwrap();
    let spelled = rel("Docs/caf\u{e9}");
    assert!(root.folds() && root.stat(&spelled).unwrap().is_some());
    assert_eq!(root.other_spelling(&spelled).unwrap(), None);
    assert_eq!(root.other_spelling(&rel("Docs/tea")).unwrap(), None);
    for other in ["docs/caf\u{e9}", "Docs/CAF\u{c9}", "Docs/cafe\u{301}"] {
        assert_eq!(root.stat(&rel(other)).unwrap(), None, "{other}");
        assert_eq!(root.other_spelling(&rel(other)).unwrap().as_ref(), Some(&spelled), "{other}");
    }
}

#[test]
fn folding_is_detected_in_an_empty_folder_too() {
    let top = super::sim::folder();
    let empty = top.path().join("empty");
    fs::create_dir(&empty).unwrap();
    assert!(Simulator::new().with(Quirk::Folding).disk().root(&empty).unwrap().folds());
    assert_eq!(Disk::default().root(&empty).unwrap().folds(), top.path().join("EMPTY").exists());
}

#[test]
fn names_fold_by_case_and_normal_form() {
    for (one, other) in [("README", "readme"), ("\u{c5}", "a\u{30a}"), ("\u{3c2}", "\u{3a3}"), ("\u{212a}", "k")] {
        assert_eq!(fold_name(one.as_bytes()), fold_name(other.as_bytes()), "{one}");
    }
    assert_ne!(fold_name("\u{e9}".as_bytes()), fold_name(b"e"));
    assert_ne!(fold_name(b"a\xff"), fold_name(b"a\xfe"));
}

#[test]
fn a_replaced_file_is_old_or_new_wherever_the_power_fails() {
    for first in 0.. {
        let mut outcomes = Vec::new();
        for loss in (0..8).map(Loss::Random).chain([Loss::Everything]) {
            let (top, sim) = (super::sim::folder(), Simulator::new());
            let path = top.path().join("record");
            fs::write(&path, "old").unwrap();
            sim.inject(Fault::From(first));
            let replaced = sim.disk().replace(&path, b"new").is_ok();
            sim.cut_power(loss);
            let found = fs::read_to_string(&path).unwrap();
            assert!(found == "new" || (found == "old" && !replaced), "{found:?} after {first} operations, {loss:?}");
            outcomes.push(replaced);
        }
        if outcomes.contains(&true) {
            break;
        }
    }
}

#[test]
fn a_power_cut_takes_only_what_was_not_synced() {
    let (top, sim) = (super::sim::folder(), Simulator::new());
    let (disk, folder) = (sim.disk(), top.path().join("a/b"));
    disk.create_dir_all(&folder).unwrap();
    let mut file = disk.create(&folder.join("log")).unwrap();
    file.write_all(b"kept, cut").and_then(|()| file.truncate(4)).and_then(|()| file.write_all(b"!")).unwrap();
    file.sync().and_then(|()| disk.sync_path(&folder)).unwrap();

    file.write_all(b" lost").unwrap();
    disk.create(&folder.join("unnamed")).unwrap().sync().unwrap();
    disk.rename(&folder.join("log"), &folder.join("moved")).unwrap();
    disk.remove_tree(&top.path().join("a")).unwrap();
    sim.cut_power(Loss::Everything);
    assert_eq!(disk.dir(&folder).unwrap().names().unwrap(), [b"log"]);
    assert_eq!(fs::read(folder.join("log")).unwrap(), b"kept!");
}

#[test]
fn identity_survives_a_rename_and_is_not_shared() {
    let top = super::sim::folder();
    let (here, there) = (top.path().join("here"), top.path().join("there"));
    fs::create_dir(&here).unwrap();
    let first = identity(&here).unwrap();
    fs::rename(&here, &there).and_then(|()| fs::create_dir(&here)).unwrap();
    assert_eq!(identity(&there).unwrap(), first);
    assert_ne!(identity(&here).unwrap(), first);
}

#[test]
fn a_precomposing_root_lists_and_finds_names_as_git_on_macos_has_them() {
    let top = super::sim::folder();
    fs::create_dir(top.path().join("cafe\u{301}")).unwrap();
    // A syllable of Hangul has three parts. The ohm sign is a character of its own, though normal form C replaces it.
    for name in ["cafe\u{301}/\u{1112}\u{1161}\u{11ab}", "caff", "\u{2126}"] {
        fs::write(top.path().join(name), "text").unwrap();
    }
    let root = Simulator::new().with(Quirk::Folding).disk().root(top.path()).unwrap().precomposing();
    let names = |folder| Vec::from_iter(root.list(&rel(folder)).unwrap().into_iter().map(|(name, _)| name));
    assert_eq!(names(""), ["caff", "caf\u{e9}", "\u{2126}"].map(str::as_bytes));
    assert_eq!(names("caf\u{e9}"), ["\u{d55c}".as_bytes()]);
    let path = rel("caf\u{e9}/\u{d55c}");
    assert!(root.stat(&path).unwrap().is_some() && root.other_spelling(&path).unwrap().is_none());
    assert_eq!(root.other_spelling(&rel("CAF\u{c9}")).unwrap(), Some(rel("caf\u{e9}")));
}

#[test]
fn a_volume_without_a_full_sync_gets_a_plain_one_and_a_failing_disk_does_not() {
    use rustix::io::Errno;
    let errors = [Errno::NOTTY, Errno::NOTSUP, Errno::IO, Errno::NOSPC];
    assert_eq!(errors.map(|errno| system::lacks_full_sync(&errno.into())), [true, true, false, false]);
}
