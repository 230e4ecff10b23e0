#[cfg(target_os = "linux")]
mod writers;

use tempfile::NamedTempFile;

use super::*;
use crate::intake::tar::fixture::Tar;
use crate::limits::Limit;
use crate::tree::{Entry, Record, Stamp};

const LITTER: &[u8] = b"\x00\x05\x16\x07\x00\x02\x00\x00Mac OS X";

fn path(text: &str) -> RelPath {
    RelPath::normalize(text.as_bytes()).unwrap()
}

fn tar() -> Tar {
    Tar::default()
}

fn files(names: &[&str]) -> Tar {
    names.iter().fold(tar(), |tar, name| tar.file(name, name))
}

fn plain(bytes: impl AsRef<[u8]>) -> Listed {
    Listed::File(Digest::of(bytes.as_ref()), Mode::Plain)
}

fn snapshot(files: &[&str]) -> Snapshot {
    let mut snapshot = Snapshot::default();
    let record = |entry| Some(Record { entry, sandbox: Stamp::UNKNOWN, host: Stamp::UNKNOWN });
    for file in files.iter().map(|name| path(name)) {
        for folder in file.ancestors() {
            snapshot.set(folder, record(Entry::Dir));
        }
        snapshot.set(file, record(Entry::File(Digest::default(), Mode::Plain)));
    }
    snapshot
}

fn survey_with(bytes: &[u8], root: Option<&str>, staged: &[&str], limits: &Limits) -> Result<Archive> {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    Archive::survey(file.path(), root.map(path).as_ref(), &snapshot(staged), limits, None, |name| name == b".gitignore")
}

fn survey(tar: Tar, staged: &[&str]) -> Result<Archive> {
    survey_with(&tar.end(), None, staged, &Limits::default())
}

fn names(archive: &Archive) -> String {
    archive.entries.keys().map(RelPath::to_string).collect::<Vec<_>>().join(" ")
}

fn extract(archive: &Archive, wanted: &[&[u8]]) -> Result<Vec<Vec<u8>>> {
    let mut delivered = Vec::new();
    archive.extract(&wanted.iter().map(|bytes| Digest::of(bytes)).collect(), |size, body| {
        let bytes = catalog::read_all(body)?;
        assert_eq!(bytes.len() as u64, size);
        Ok(Digest::of(delivered.push_mut(bytes)))
    })?;
    Ok(delivered)
}

#[test]
fn the_root_is_found_or_said_to_be_unclear() {
    let unclear = Err(Reason::AmbiguousArchiveRoot);
    let (marker, inner) = ("x/w/.copyback-sandbox/id", "x/w/t/.copyback-sandbox/id");
    let rows: [(&str, Tar, &[&str], _); 12] = [
        ("several top names", files(&["a", "d/b"]), &["a"], Ok("a d d/b")),
        ("one top file", files(&["new"]), &["a"], Ok("new")),
        ("nothing", tar(), &["a"], Ok("")),
        ("a top folder", files(&["w/a", "w/new"]), &["a"], Ok("a new")),
        ("the only folder was staged", files(&["src/a"]), &["src/a"], Ok("src src/a")),
        ("a top folder named like a staged one", files(&["app/app/a"]), &["app/a"], Ok("app app/a")),
        ("a root member", tar().dir("./").file("./w/a", ""), &["a"], Ok("w w/a")),
        ("the outermost marker", files(&[inner, marker, "x/w/a", "b"]), &["b"], Ok("a t t/.copyback-sandbox")),
        ("two markers", files(&["a/.copyback-sandbox/id", "b/.copyback-sandbox/id"]), &[], unclear),
        ("both match", files(&["w/a"]), &["a", "w/a"], unclear),
        ("neither matches", files(&["w/new"]), &["a"], unclear),
        ("packed with a neighbour", files(&["w/a", "other"]), &["a"], unclear),
    ];
    for (what, tar, staged, expected) in rows {
        let found = survey(tar, staged).map(|archive| names(&archive)).map_err(|error| error.reason());
        assert_eq!(found, expected.map(String::from), "{what}");
    }
}

#[test]
fn a_given_root_settles_it() {
    let bytes = files(&["w/a"]).end();
    let with = |root| survey_with(&bytes, root, &[], &Limits::default());
    assert!(with(None).unwrap_err().to_string().contains("--archive-root DIR"));
    assert_eq!([".", "w"].map(|root| names(&with(Some(root)).unwrap())), ["w w/a", "a"]);
    assert_eq!(with(Some("w/a")).unwrap_err().reason(), Reason::BadOption);
}

#[test]
fn reserved_names_are_left_out_and_look_alikes_listed_empty() {
    let tar = files(&[".git/config", ".git/m/.git/x", "sub/.git", ".GIT/hooks/x", ".copyback-txn/journal", "a"]);
    let archive = survey(tar.file(".copyback-sandbox/id", "run").file(".git/.gitignore", ""), &[]).unwrap();
    assert_eq!(names(&archive), ".GIT .copyback-txn a sub");
    assert_eq!(archive.repositories, [path("."), path("sub")]);
    assert_eq!(archive.marker.as_deref(), Some(&b"run"[..]));
    assert!(archive.kept.is_empty());
}

#[test]
fn litter_is_dropped_unless_it_is_staged_or_only_named_so() {
    let tar = tar().file("._w", LITTER).file("w/._a", LITTER).file("w/._staged", LITTER).file("w/._text", "text");
    let archive = survey(tar.file("w/a", LITTER).file("w/._.", LITTER), &["a", "._staged"]).unwrap();
    assert_eq!(names(&archive), "._staged ._text a");
}

#[test]
fn the_last_duplicate_wins_and_a_hard_link_copies_what_was_there() {
    let tar = tar().file("a", "old").hard_link("b", "a").file("a", "new").file(".git/x", "x").hard_link("c", ".git/x");
    let archive = survey(tar.dir("d").symlink("d", "a").hard_link("e", "d"), &[]).unwrap();
    let link = || Listed::Link(b"a".into());
    assert!(archive.entries.values().eq(&[plain("new"), plain("old"), plain("x"), link(), link()]));
    assert_eq!(extract(&archive, &[b"x", b"old"]).unwrap(), [&b"old"[..], b"x"]);
}

#[test]
fn members_below_links_and_hard_links_to_nothing_are_unsafe() {
    for tar in [
        tar().symlink("l", "/tmp").file("l/deep/x", ""),
        tar().file("l/x", "").symlink("l", "/tmp"),
        tar().symlink("l", "/tmp").file("l/x", "").dir("l"),
        files(&["f", "f/x"]),
        tar().symlink(".", "/tmp"),
        tar().hard_link("h", "later").file("later", ""),
        tar().dir("d").hard_link("h", "d"),
    ] {
        assert_eq!(survey(tar, &[]).unwrap_err().reason(), Reason::UnsafeMember);
    }
}

#[test]
fn small_files_are_kept_by_name_even_as_hard_links() {
    let tar = tar().file(".gitignore", "one").file("rules", "two").hard_link("a/.gitignore", "rules");
    let archive = survey(tar.file("big/.gitignore", vec![b'#'; (1 << 20) + 1]), &[]).unwrap();
    assert_eq!(archive.kept, [(path(".gitignore"), b"one".into()), (path("a/.gitignore"), b"two".into())].into());
}

#[test]
fn copies_implied_folders_and_long_names_count_against_the_limits() {
    let long = |tar: Tar, n| tar.member(b'L', "long", format!("{n:04000}")).file("x", "");
    for (tar, limit, most) in [
        (tar().file("a", "123").hard_link("b", "a"), Limit::TotalBytes, 5),
        (files(&["a/b/c/d"]), Limit::Entries, 3),
        ((0..400).fold(tar(), long), Limit::Entries, 1000),
    ] {
        let mut limits = Limits::default();
        limits.set(limit, most);
        assert_eq!(survey_with(&tar.end(), Some("."), &[], &limits).unwrap_err().reason(), Reason::LimitPassed);
    }
}

#[test]
fn extraction_gives_each_content_once_and_notices_a_changed_file() {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, tar().file("a", "same").file("b", "other").file("c", "same").end()).unwrap();
    let archive =
        Archive::survey(file.path(), None, &Snapshot::default(), &Limits::default(), None, |_| false).unwrap();
    assert_eq!(extract(&archive, &[b"same"]).unwrap(), [b"same"]);
    for changed in [tar().file("a", "same").file("b", "OTHER"), tar().file("a", "same")] {
        fs::write(&file, changed.end()).unwrap();
        assert_eq!(extract(&archive, &[b"other"]).unwrap_err().reason(), Reason::BadArchive);
    }
}
