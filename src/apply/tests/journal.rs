//! The journal's encoding.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use xxhash_rust::xxh3::xxh3_64;

use super::fixture::*;
use crate::apply::Recovery;
use crate::apply::folder::TxnFolder;
use crate::apply::journal::{Journal, is_ref_name, may_change};
use crate::error::Reason;

/// Magic, version and checksum.
const HEADER: usize = 16;

fn written() -> Vec<u8> {
    let scene = Scene::lean();
    scene.apply().unwrap();
    std::fs::read(scene.keep_in.join("receipt")).unwrap()
}

#[test]
fn a_journal_reads_back_with_paths_that_are_not_text() {
    let journal =
        Journal { keep_in: OsString::from_vec(b"/\xff".into()).into(), ..Journal::decode(&written()).unwrap() };
    assert_eq!(Journal::decode(&journal.encode().unwrap()).unwrap(), journal);
}

#[test]
fn any_cut_or_flipped_bit_is_refused() {
    let bytes = written();
    for at in 0..bytes.len() {
        let mut flipped = bytes.clone();
        flipped[at] ^= 1 << (at % 8);
        let reason = if (6..8).contains(&at) { Reason::NewerRecord } else { Reason::DamagedRecord };
        assert_eq!(Journal::decode(&flipped).unwrap_err().reason(), reason, "at {at}");
        assert_eq!(Journal::decode(&bytes[..at]).unwrap_err().reason(), Reason::DamagedRecord, "at {at}");
    }
}

#[test]
fn whatever_passes_for_a_journal_names_only_what_an_apply_may_change() {
    let (original, mut dice, mut accepted) = (written(), fastrand::Rng::with_seed(7), 0);
    for _ in 0..3000 {
        let mut bytes = original.clone();
        for _ in 0..dice.usize(1..4) {
            let at = dice.usize(HEADER..bytes.len());
            match dice.u8(..4) {
                0 => drop(bytes.remove(at)),
                1 => bytes.insert(at, 0xff),
                2 => bytes[at] = b"./\0"[dice.usize(..3)],
                _ => bytes[at] = dice.u8(..),
            }
        }
        let sum = xxh3_64(&bytes[HEADER..]).to_le_bytes();
        bytes[HEADER - 8..HEADER].copy_from_slice(&sum);
        let Ok(journal) = Journal::decode(&bytes) else { continue };
        accepted += 1;
        assert!(journal.steps.iter().all(|step| may_change(&step.path)));
        assert!(journal.repos.iter().flat_map(|repo| &repo.edit.refs).all(|edit| is_ref_name(&edit.name)));
        assert_eq!(Journal::decode(&journal.encode().unwrap()).unwrap(), journal);
    }
    assert!(accepted > 100, "only {accepted} mutations reached the checks");
}

#[test]
fn a_version_that_never_was_is_damage() {
    let mut bytes = written();
    bytes[6..8].copy_from_slice(b"00");
    assert_eq!(Journal::decode(&bytes).unwrap_err().reason(), Reason::DamagedRecord);
}

/// Binds a stored journal to the folder that it was unpacked in. Its body starts with three short strings, each
/// after its length, and the third is the folder's identity.
fn rehome(scene: &Scene, journal: &str, version: u8) {
    let path = scene.workspace.join(journal);
    let bytes = std::fs::read(&path).unwrap();
    let (header, body) = bytes.split_at(HEADER);
    assert_eq!(&header[..8], format!("CBJRNL0{version}").as_bytes());
    let ((run, id, _), rest) = postcard::take_from_bytes::<(&str, &str, &str)>(body).unwrap();
    let home = TxnFolder::open_all(&scene.root()).unwrap()[0].identity().unwrap();
    let body = [&postcard::to_stdvec(&(run, id, home)).unwrap(), rest].concat();
    std::fs::write(path, [&header[..8], &xxh3_64(&body).to_le_bytes(), &body].concat()).unwrap();
}

#[test]
fn a_crash_that_left_a_journal_of_any_version_is_rolled_back() {
    for (version, journal) in [(1, ".copyback-txn/journal"), (2, ".git/copyback-txn/journal")] {
        let unpack = format!("tar -xozf '{}/testdata/crash-{version}.tar.gz'", env!("CARGO_MANIFEST_DIR"));
        let scene = Scene::scripted(&unpack, Vec::new());
        let look = "git log --format=%s; head -n 1 edited; readlink link; echo */*";
        assert_eq!(scene.shell(look), "second\nfirst\nfrom the sandbox\ntool\nnew/file\n");
        rehome(&scene, journal, version);
        assert_eq!(scene.recover().unwrap().unwrap().outcome, Recovery::RolledBack);
        assert_eq!(scene.shell(look), "first\nline 1 of edited\nedited\nold/file\n");
        assert_eq!(scene.shell("git status --porcelain; find . -name '*.lock' -o -name '*copyback-txn'"), "");
    }
}
