use std::io::{BufReader, Write};
use std::process::Command;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use sha1::{Digest as _, Sha1};

use super::*;
use crate::intake::bundle::read_header;

const COMMIT: u8 = 1;
const BLOB: u8 = 3;
const OFFSET_DELTA: u8 = 6;
const ID_DELTA: u8 = 7;

fn encode_size(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

fn object(kind: u8, size: u64, base: &[u8], data: &[u8]) -> Vec<u8> {
    let start = [&[0x80 | (kind << 4) | (size as u8 & 0x0f)][..], &encode_size(size >> 4), base].concat();
    let mut encoder = ZlibEncoder::new(start, Compression::default());
    encoder.write_all(data).unwrap();
    encoder.finish().unwrap()
}

fn zeros(kind: u8, size: usize) -> Vec<u8> {
    object(kind, size as u64, &[], &vec![0; size])
}

fn delta(kind: u8, base: &[u8], base_size: u64, result_size: u64) -> Vec<u8> {
    let data = [encode_size(base_size), encode_size(result_size)].concat();
    object(kind, data.len() as u64, base, &data)
}

fn pack(objects: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = [&b"PACK\0\0\0\x02"[..], &(objects.len() as u32).to_be_bytes(), &objects.concat()].concat();
    bytes.extend(Sha1::digest(&bytes));
    bytes
}

fn check(bytes: &[u8]) -> Result<PackSummary> {
    check_pack(bytes, ObjectFormat::Sha1, &Limits::default())
}

#[test]
fn gits_bundles_measure_what_git_says_they_hold() {
    let folder = tempfile::tempdir().unwrap();
    let shell = |script: &str| {
        let mut sh = Command::new("sh");
        sh.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("GIT_CONFIG_NOSYSTEM", "1");
        let output = sh.args(["-ec", script]).current_dir(folder.path()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    };
    shell(
        "git init -q -b main; git config user.name T; git config user.email t@example.com
         for n in 1 2 3 4; do seq 2000$n >file; git add file; git commit -qm $n; done",
    );
    // The second is thin: it has deltas against objects that it does not hold.
    for (version, range, prerequisites) in [(2, "main", 0), (3, "main~2..main", 1)] {
        let sizes = shell(&format!(
            "git rev-list --objects --no-object-names {range} | git cat-file --batch-check='%(objectsize)'"
        ));
        let sizes: Vec<u64> = String::from_utf8(sizes).unwrap().lines().map(|line| line.parse().unwrap()).collect();
        let bundle = shell(&format!("git bundle create -q --version={version} - {range}"));
        for capacity in [1, 1 << 20] {
            let mut input = BufReader::with_capacity(capacity, bundle.as_slice());
            let header = read_header(&mut input, &Limits::default()).unwrap();
            assert_eq!((header.prerequisites.len(), &header.refs[0].0[..]), (prerequisites, &b"refs/heads/main"[..]));
            let summary = check_pack(input, header.format, &Limits::default()).unwrap();
            assert_eq!(summary, PackSummary { objects: sizes.len() as u32, bytes: sizes.iter().sum() });
        }
    }
}

#[test]
fn any_cut_flipped_bit_or_trailing_byte_is_refused() {
    let bytes = pack(&[zeros(COMMIT, 0), zeros(BLOB, 300), delta(ID_DELTA, &[1; 20], 5, 7)]);
    assert_eq!(check(&bytes).unwrap(), PackSummary { objects: 3, bytes: 307 });
    assert_eq!(check(&[&bytes[..], &[0]].concat()).unwrap_err().reason(), Reason::BadBundle);
    for at in 0..bytes.len() {
        assert_eq!(check(&bytes[..at]).unwrap_err().reason(), Reason::BadBundle);
        for bit in 0..8 {
            let mut flipped = bytes.clone();
            flipped[at] ^= 1 << bit;
            assert!(matches!(check(&flipped).unwrap_err().reason(), Reason::BadBundle | Reason::LimitPassed));
        }
    }
}

#[test]
fn malformed_objects_are_damage_even_under_a_right_checksum() {
    let empty_blocks = [&b"\x30\x78\x01"[..], &b"\0\0\0\xff\xff".repeat(1000), b"\x01\0\0\xff\xff\0\0\0\x01"].concat();
    for object in [
        object(BLOB, 3, &[], b"four"),
        object(BLOB, 5, &[], b"four"),
        object(ID_DELTA, 1, &[1; 20], &[5]),
        delta(OFFSET_DELTA, &[0], 1, 1),
        delta(OFFSET_DELTA, &[100], 1, 1),
        zeros(5, 1),
        vec![0xff; 30],
        empty_blocks,
    ] {
        assert_eq!(check(&pack(&[object])).unwrap_err().reason(), Reason::BadBundle);
    }
}

#[test]
fn limits_cover_objects_sizes_and_both_ends_of_a_delta() {
    let (blob, id) = (zeros(BLOB, 200_000), Digest::of(&vec![0; 200_000]).content_bytes());
    let small = zeros(BLOB, 1000);
    for (limit, most, objects) in [
        (Limit::Entries, 2, vec![zeros(BLOB, 1), zeros(BLOB, 2)]),
        (Limit::HeaderSize, 50, vec![zeros(COMMIT, 50), blob.clone()]),
        (Limit::TotalBytes, 1500, vec![small.clone(), delta(ID_DELTA, &id, 9, 500)]),
        (Limit::DeltaSize, 500, vec![small.clone(), delta(ID_DELTA, &id, 500, 9)]),
        (Limit::DeltaSize, 500, vec![delta(ID_DELTA, &id, 9, 500)]),
        // These two understate their base.
        (Limit::DeltaSize, 200_000, vec![delta(ID_DELTA, &id, 9, 9), blob]),
        (Limit::DeltaSize, 1000, vec![small.clone(), delta(OFFSET_DELTA, &[small.len() as u8], 9, 9)]),
    ] {
        let (bytes, mut limits) = (pack(&objects), Limits::default());
        limits.set(limit, most);
        assert_eq!(check_pack(&bytes[..], ObjectFormat::Sha1, &limits).unwrap().objects as usize, objects.len());
        limits.set(limit, most - 1);
        let error = check_pack(&bytes[..], ObjectFormat::Sha1, &limits).unwrap_err();
        assert!(error.reason() == Reason::LimitPassed && error.to_string().contains(&limit.to_string()), "{error}");
    }
}
