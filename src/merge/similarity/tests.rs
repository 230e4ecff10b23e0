use std::io;

use bstr::ByteSlice;
use fastrand::Rng;

use super::tracker::RENAME_LIMIT;
use super::{Candidate, Which, pair};
use crate::error::Error;
use crate::merge::text::tests::{Git, seed_factor};
use crate::tree::Digest;

type Files = Vec<(String, Vec<u8>)>;

fn files(files: &[(&str, &str)]) -> Files {
    files.iter().map(|&(path, text)| (path.into(), text.into())).collect()
}

/// A path that ends in `@` is a link.
fn candidates(files: &Files) -> Vec<Candidate<'_>> {
    let candidates = files.iter().map(|(path, bytes)| Candidate {
        path: path.as_bytes(),
        content: Digest::of(bytes),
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
    let pairs = pair(&candidates(removed), &candidates(added), relevant, |which| {
        reads.push(which);
        Ok(Some(content(removed, added, which).to_vec()))
    });
    (pairs.unwrap(), reads)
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
    for seed in 0..10 * seed_factor() {
        let [removed, added] = relatives(&mut Rng::with_seed(seed as u64), [5, 10, 20, 40, 80][seed % 5]);
        assert_agrees_with_git(&removed, &added);
    }
}

#[test]
fn agrees_with_git_among_hundreds_of_files() {
    let [removed, added] = relatives(&mut Rng::with_seed(1), 300);
    assert_agrees_with_git(&removed, &added);
}

#[test]
fn an_irrelevant_namesake_ends_the_preference_for_a_name() {
    let added = files(&[("c/name", "1\n2\n3\n4\n5\n6\n7\n8\nx\ny\n"), ("c/other", "1\n2\n3\n4\n5\n6\n7\n8\n9\ny\n")]);
    let removed = files(&[("a/name", "1\n2\n3\n4\n5\n6\n7\n8\n9\n0\n"), ("b/name", "unrelated")]);
    assert_eq!(renames(&removed[..1].to_vec(), &added, |_| true).0, [(0, 0)]);
    assert_eq!(renames(&removed, &added, |at| at == 0).0, [(0, 1)]);
}

#[test]
fn any_name_can_be_renamed() {
    let (removed, added) = (files(&[("old", "1\n2\n3\n")]), files(&[("new", "1\n2\n4\n")]));
    for path in [&b".git"[..], b".gitattributes", b"git~1", b"a\\b", b"C:", b"...", b"\xff\n", b" "] {
        let [old, new] = [&removed, &added].map(|side| [Candidate { path, ..candidates(side)[0] }]);
        let pairs = pair(&old, &new, |_| true, |which| Ok(Some(content(&removed, &added, which).to_vec())));
        assert_eq!(pairs.unwrap(), [(0, 0)], "{}", path.as_bstr());
    }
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
    assert_eq!(pair(&removed, &added, |_| true, |_| Ok(None)).unwrap(), []);
    let only_one = |which| Ok((which == Which::Removed(0)).then(|| b"1\n2\n3\n".to_vec()));
    assert_eq!(pair(&removed, &added, |_| true, only_one).unwrap(), []);
    let failure = Error::io("read old", io::ErrorKind::PermissionDenied.into());
    let error = pair(&removed, &added, |_| true, |_| Err(failure.clone())).unwrap_err();
    assert_eq!((error.reason(), error.to_string()), (failure.reason(), failure.to_string()));
}

#[test]
fn beyond_the_limit_only_content_and_names_pair() {
    let many = |side| (0..=RENAME_LIMIT).map(move |at| (format!("{side}{at}"), format!("1\n2\n3\n{side}").into()));
    let (mut removed, mut added) =
        (files(&[("a", "same"), ("a/name", "5\n6\n7\n8\n")]), files(&[("b", "same"), ("b/name", "5\n6\n7\n9\n")]));
    removed.extend(many("x"));
    added.extend(many("y"));
    assert_eq!(renames(&removed, &added, |_| true).0, [(0, 0), (1, 1)]);
    // Irrelevant sources do not count towards the limit.
    assert_eq!(renames(&removed, &added, |at| at <= 2).0, [(0, 0), (1, 1), (2, 2)]);
}
