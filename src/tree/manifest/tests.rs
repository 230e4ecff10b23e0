use fastrand::Rng;

use super::*;
use crate::tree::Mode;

type Model = BTreeMap<RelPath, Record>;

/// Names that sort on both sides of `/`, where order by path and order by folder part ways.
fn any_path(rng: &mut Rng, model: &Model) -> RelPath {
    let folders: Vec<_> = model.iter().filter(|(_, record)| record.entry == Entry::Dir).map(|(path, _)| path).collect();
    let folder = folders.get(rng.usize(..=folders.len())).map_or(RelPath::ROOT, |&folder| folder.clone());
    folder.join([&b"a"[..], b"a.", b"a0", b"a\n", b"b", b"\xff"][rng.usize(..6)])
}

fn any_record(rng: &mut Rng) -> Record {
    let digest = Digest::of(&[rng.u8(..)]);
    let files = [Mode::Plain, Mode::Executable].map(|mode| Entry::File(digest, mode));
    let entry = [Entry::Dir, Entry::Dir, Entry::Link(digest), files[0], files[1]][rng.usize(..5)];
    Record { entry, sandbox: Stamp(rng.u64(..)), host: Stamp(rng.u64(..)) }
}

/// A tree that went through random changes, and through its stored form now and then.
fn any_tree(rng: &mut Rng) -> (Snapshot, Model) {
    let (mut tree, mut model) = (Snapshot::default(), Model::new());
    for _ in 0..rng.usize(..60) {
        let path = any_path(rng, &model);
        for (gone, _) in model.extract_if(.., |known, _| known.starts_with(&path)) {
            tree.set(gone, None);
        }
        if rng.u8(..5) > 0 {
            let record = any_record(rng);
            tree.set(path.clone(), Some(record));
            model.insert(path, record);
        }
        if rng.u8(..12) == 0 {
            let manifest = Manifest::from_bytes(tree.compacted().manifest.as_bytes().into()).unwrap();
            tree = Snapshot { manifest: Arc::new(manifest), overlay: BTreeMap::new() };
        }
    }
    (tree, model)
}

#[test]
fn any_tree_answers_as_a_plain_map_does() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let (tree, model) = any_tree(&mut rng);
        let mut all: Vec<_> = tree.iter().map(|(path, record)| (RelPath::new(path).unwrap(), record)).collect();
        all.sort_by(|a, b| a.0.cmp(&b.0));
        assert_eq!(all, Vec::from_iter(model.clone()), "seed {seed}");
        assert_eq!(Model::from_iter(tree.descendants(&RelPath::ROOT)), model, "seed {seed}");
        assert_eq!(tree.folders().len(), 1 + model.values().filter(|record| record.entry == Entry::Dir).count());
        for folder in tree.folders() {
            let inside = model.iter().filter(|(path, _)| path.parent() == folder);
            let wanted: Vec<_> = inside.map(|(path, record)| (path.name(), *record)).collect();
            assert_eq!(tree.children(&folder), wanted, "seed {seed}, {folder}");
        }
        for path in std::iter::repeat_with(|| any_path(&mut rng, &model)).take(30) {
            assert_eq!(tree.get(&path), model.get(&path).copied(), "seed {seed}, {path}");
        }
    }
}

#[test]
fn any_cut_or_flipped_bit_is_refused() {
    let bytes = any_tree(&mut Rng::with_seed(1)).0.compacted().manifest.as_bytes().to_vec();
    assert!(bytes.len() > HEADER + ROW);
    for at in 0..bytes.len() {
        let mut flipped = bytes.clone();
        flipped[at] ^= 1 << (at % 8);
        assert!(Manifest::from_bytes(flipped).is_err() && Manifest::from_bytes(bytes[..at].into()).is_err(), "{at}");
    }
}

#[test]
fn damage_under_a_right_checksum_never_yields_a_path_that_escapes() {
    for seed in 0..1000 {
        let mut rng = Rng::with_seed(seed);
        let mut bytes = any_tree(&mut rng).0.compacted().manifest.as_bytes().to_vec();
        for _ in 0..4 {
            let at = rng.usize(16..bytes.len());
            bytes[at] = b"./\0\x01\xff"[rng.usize(..5)];
        }
        let sum = xxh3_64(&bytes[16..]);
        bytes[8..16].copy_from_slice(&sum.to_le_bytes());
        let Ok(manifest) = Manifest::from_bytes(bytes) else { continue };
        let tree = Snapshot { manifest: Arc::new(manifest), overlay: BTreeMap::new() };
        for path in tree.descendants(&RelPath::ROOT).into_iter().map(|(path, _)| path).chain(tree.folders()) {
            assert_eq!(RelPath::new(path.as_bytes()).as_ref(), Ok(&path), "seed {seed}");
        }
    }
}
