//! One folder, packed by real programs in every way they can, must always read the same.

use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, symlink};
use std::process::Command;

use tempfile::TempDir;

use super::*;
use crate::intake::tar::fixture::gzip;

struct Fixture {
    parent: TempDir,
    expected: BTreeMap<RelPath, Listed>,
    sparse: Vec<u8>,
}

impl Fixture {
    fn new() -> Self {
        let parent = TempDir::new().unwrap();
        let at = |name: &str| parent.path().join("work").join(name);
        let long = format!("{0}/{0}/{0}", "n".repeat(120));
        let split = format!("{0}/{0}", "p".repeat(70));
        let mut expected = BTreeMap::new();
        for name in ["a", "run", "two\nlines \u{e9}", &long, &split] {
            fs::create_dir_all(at(name).parent().unwrap()).unwrap();
            fs::write(at(name), name).unwrap();
            expected.extend(path(name).ancestors().map(|folder| (folder, Listed::Dir)));
            expected.insert(path(name), plain(name));
        }
        fs::set_permissions(at("run"), fs::Permissions::from_mode(0o755)).unwrap();
        fs::create_dir(at("empty")).unwrap();
        fs::hard_link(at("a"), at("hard")).unwrap();
        symlink(&split, at("link")).unwrap();
        // More extents than a GNU header and its first continuation hold, with a hole at each end.
        let holes = File::create(at("holes")).unwrap();
        for n in 1..=27 {
            holes.write_all_at(b"data", n * 8192).unwrap();
        }
        holes.set_len(250_000).unwrap();
        assert!(holes.metadata().unwrap().blocks() * 512 < 250_000, "the temp folder must support holes");
        let sparse = fs::read(at("holes")).unwrap();
        expected.extend([
            (path("run"), Listed::File(Digest::of(b"run"), Mode::Executable)),
            (path("empty"), Listed::Dir),
            (path("hard"), plain("a")),
            (path("link"), Listed::Link(split.into())),
            (path("holes"), plain(&sparse)),
        ]);
        Self { parent, expected, sparse }
    }

    fn pack(&self, command: &str, what: &str) -> Vec<u8> {
        let script = format!("{command} -cf - {what}");
        let output = Command::new("sh").args(["-c", &script]).current_dir(self.parent.path()).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    fn check(&self, command: &str) {
        let (dot, top) = (self.pack(command, "-C work ."), self.pack(command, "work"));
        let in_pieces = top.chunks(50_001).flat_map(gzip).collect();
        for bytes in [gzip(&dot), dot, top, in_pieces] {
            let archive = survey_with(&bytes, None, &["a"], &Limits::default()).unwrap();
            assert_eq!(archive.entries, self.expected, "{command}");
            assert!(extract(&archive, &[&self.sparse]).unwrap() == [&self.sparse[..]], "{command}");
        }
    }
}

#[test]
fn gnu_tar() {
    let fixture = Fixture::new();
    for format in ["gnu", "gnu -S", "oldgnu -S", "posix"] {
        fixture.check(&format!("tar --format={format}"));
    }
    for version in ["0.0", "0.1", "1.0"] {
        fixture.check(&format!("tar --format=posix -S --sparse-version={version}"));
    }
}

#[cfg(feature = "system-tests")]
#[test]
fn bsdtar() {
    let fixture = Fixture::new();
    for command in ["bsdtar", "bsdtar --format=pax", "bsdtar --format=gnutar"] {
        fixture.check(command);
    }
}

#[cfg(feature = "system-tests")]
#[test]
fn busybox_tar() {
    Fixture::new().check("busybox tar");
}

#[test]
fn a_cut_at_any_block_is_a_bad_archive() {
    let fixture = Fixture::new();
    for format in ["gnu", "posix"] {
        // One block to a record, so that nothing follows the end marker.
        let bytes = fixture.pack(&format!("tar --format={format} -b1 -S --hole-detection=raw"), "work");
        let survey = |length| survey_with(&bytes[..length], None, &["a"], &Limits::default());
        assert_eq!(survey(bytes.len()).unwrap().entries, fixture.expected);
        for length in (0..bytes.len()).step_by(512) {
            assert_eq!(survey(length).unwrap_err().reason(), Reason::BadArchive, "{format} {length}");
        }
    }
}
