use std::convert::Infallible;

use bstr::ByteSlice;
use fastrand::Rng;

use super::chunks::Chunks;
use super::{Candidate, Pairing, RENAME_LIMIT, Which, pair};
use crate::merge::text::tests::Git;

type Files = Vec<(String, Vec<u8>)>;

fn files(files: &[(&str, &str)]) -> Files {
    files.iter().map(|&(path, text)| (path.into(), text.into())).collect()
}

/// A path that ends in `@` is a link.
fn candidates(files: &Files) -> Vec<Candidate<'_, &[u8]>> {
    let candidates = files.iter().map(|(path, bytes)| Candidate {
        path: path.as_bytes(),
        key: bytes.as_slice(),
        size: bytes.len() as u64,
        is_link: path.ends_with('@'),
    });
    candidates.collect()
}

fn content<'a>(removed: &'a Files, added: &'a Files, which: Which) -> &'a [u8] {
    match which {
        Which::Removed(at) => &removed[at].1,
        Which::Added(at) => &added[at].1,
    }
}

/// The renames, and the reads it took to find them.
fn renames(removed: &Files, added: &Files, relevant: impl Fn(usize) -> bool) -> (Vec<(usize, usize)>, Vec<Which>) {
    let mut reads = Vec::new();
    let Ok(pairs) = pair(&candidates(removed), &candidates(added), relevant, |which| {
        reads.push(which);
        Ok::<_, Infallible>(Some(content(removed, added, which).to_vec()))
    });
    (pairs, reads)
}

/// Removed and added files descended from a few originals, so that near misses and ties are common.
fn relatives(rng: &mut Rng, count: usize) -> [Files; 2] {
    let line = |rng: &mut Rng| format!("{}{}", "word ".repeat(rng.choice([0, 1, 1, 14]).unwrap()), rng.u8(10..60));
    let originals: Vec<Vec<String>> =
        (0..=count / 6).map(|_| (0..rng.usize(..14)).map(|_| line(rng)).collect()).collect();
    ["old", "new"].map(|side| {
        let file = |at| {
            let mut lines = rng.choice(&originals).unwrap().clone();
            for _ in 0..rng.usize(..5) {
                let start = rng.usize(..=lines.len());
                lines.splice(start..lines.len().min(start + rng.usize(..2)), rng.bool().then(|| line(rng)));
            }
            let text = lines.join(rng.choice(["\n", "\n", "\n", "\n", "\r\n", "\0\r\n"]).unwrap());
            (format!("{side}/{at:04}/{}", rng.usize(..count)), text.into_bytes())
        };
        (0..count).map(file).collect()
    })
}

fn assert_agrees_with_git(removed: &Files, added: &Files) {
    let [base, host] = [removed, added].map(|files| files.iter().map(|(path, bytes)| (path.clone(), &bytes[..])));
    let git = Git::with_trees([base.collect(), host.collect(), Vec::new()]);
    let report = git.run("diff -M --no-rename-empty --diff-filter=R --name-status base host", b"");
    let mut expected: Vec<_> = report.to_str().unwrap().lines().map(|line| line.split_once('\t').unwrap().1).collect();
    expected.sort_unstable();
    let (pairs, _) = renames(removed, added, |_| true);
    let found: Vec<_> = pairs.into_iter().map(|(old, new)| format!("{}\t{}", removed[old].0, added[new].0)).collect();
    assert_eq!(found, expected);
}

#[test]
fn agrees_with_git() {
    let mut rng = Rng::with_seed(1);
    for count in [5, 10, 20, 40, 80, 300] {
        let [removed, added] = relatives(&mut rng, count);
        assert_agrees_with_git(&removed, &added);
    }
}

#[test]
fn the_size_of_a_batch_changes_nothing() {
    let [removed, added] = relatives(&mut Rng::with_seed(2), 60);
    let (old, new) = (candidates(&removed), candidates(&added));
    let [small, whole] = [20, usize::MAX].map(|batch| {
        let mut pairing = Pairing::new(&old, &new);
        let chunks = |which| Ok::<_, Infallible>(Chunks::of(content(&removed, &added, which)));
        let Ok(()) = pairing.by_score(|_| true, chunks, batch);
        pairing.pairs
    });
    assert!(!whole.is_empty());
    assert_eq!(small, whole);
}

#[test]
fn an_irrelevant_source_pairs_only_exactly_and_is_not_read() {
    let removed = files(&[("a/x", "same"), ("a/y", "same"), ("a/z", "1\n2\n3\n4\n5\n")]);
    let added = files(&[("b/y", "same"), ("b/z", "1\n2\n3\n4\n6\n")]);
    assert_eq!(renames(&removed, &added, |_| false), (vec![(1, 0)], vec![]));
    assert_eq!(renames(&removed, &added, |_| true).0, [(1, 0), (2, 1)]);
}

#[test]
fn links_pair_only_with_identical_links_and_empty_files_never() {
    let removed = files(&[("a@", "target"), ("b@", "1\n2\n3\n"), ("empty", "")]);
    let added = files(&[("c", "target"), ("d@", "target"), ("e@", "1\n2\n4\n"), ("new/empty", "")]);
    assert_eq!(renames(&removed, &added, |_| true), (vec![(0, 1)], vec![]));
}

#[test]
fn only_files_of_comparable_size_are_read() {
    let removed = files(&[("tiny", "1"), ("old", "1\n2\n")]);
    let added = files(&[("new", "1\n2\n3\n4\n"), ("large", "1\n2\n3\n4\n5")]);
    assert_eq!(renames(&removed, &added, |_| true), (vec![(1, 0)], vec![Which::Removed(1), Which::Added(0)]));
}

#[test]
fn an_unread_file_is_no_rename_and_a_failed_read_is_an_error() {
    let (removed, added) = (files(&[("old", "1\n2\n3\n")]), files(&[("new", "1\n2\n4\n")]));
    let (removed, added) = (candidates(&removed), candidates(&added));
    assert_eq!(pair(&removed, &added, |_| true, |_| Ok::<_, &str>(None)), Ok(vec![]));
    assert_eq!(pair(&removed, &added, |_| true, |_| Err("unreadable")), Err("unreadable"));
}

#[test]
fn beyond_the_limit_only_content_and_names_pair() {
    let many = |side| (0..=RENAME_LIMIT).map(move |at| (format!("{side}{at}"), format!("1\n2\n3\n{side}").into()));
    let (mut removed, mut added) =
        (files(&[("a", "same"), ("a/name", "5\n6\n7\n8\n")]), files(&[("b", "same"), ("b/name", "5\n6\n7\n9\n")]));
    removed.extend(many("x"));
    added.extend(many("y"));
    assert_eq!(renames(&removed, &added, |_| true).0, [(0, 0), (1, 1)]);
}
