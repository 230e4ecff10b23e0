use std::io::{self, BufRead, BufReader};

use super::fixture::{Tar, gzip};
use super::*;

type Listing = Vec<(String, MemberKind, Vec<u8>)>;

fn read_with(input: impl BufRead, limits: &Limits, framing: Framing) -> Result<Listing> {
    let mut reader = TarReader::new(decompress(input)?, limits, framing);
    let mut listing = Vec::new();
    while let Some(member) = reader.next()? {
        let mut body = Vec::new();
        reader.body().read_to_end(&mut body).map_err(unreadable)?;
        assert_eq!(body.len() as u64, member.size);
        listing.push((member.path.to_string(), member.kind, body));
    }
    Ok(listing)
}

fn read(bytes: &[u8]) -> Result<Listing> {
    read_with(bytes, &Limits::default(), Framing::Single)
}

fn file(name: &str, body: &str) -> (String, MemberKind, Vec<u8>) {
    (name.into(), MemberKind::File, body.into())
}

fn tar() -> Tar {
    Tar::default()
}

fn limit(limit: Limit, value: u64) -> Limits {
    let mut limits = Limits::default();
    limits.set(limit, value);
    limits
}

#[track_caller]
fn assert_passes(result: Result<Listing>, limit: Limit) {
    let error = result.unwrap_err();
    assert_eq!(error.reason(), Reason::LimitPassed, "{error}");
    assert!(error.to_string().contains(&limit.to_string()), "{error}");
}

/// Repeats some bytes for ever.
struct Endless(io::Cursor<Vec<u8>>);

impl Read for Endless {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.set_position(self.0.position() % self.0.get_ref().len() as u64);
        self.0.read(buffer)
    }
}

fn endless(bytes: Vec<u8>) -> impl BufRead {
    BufReader::new(Endless(io::Cursor::new(bytes)))
}

fn sparse() -> Tar {
    let records = ["GNU.sparse.major=1", "GNU.sparse.minor=0", "GNU.sparse.name=holes", "GNU.sparse.realsize=8"];
    tar().pax(b'x', &records).header(b'0', "made-up", "", 515).data("3\n1\n2\n5\n1\n8\n0\n").data("abc")
}

#[test]
fn every_kind_of_member_is_read() {
    let links = tar().dir("./").file("./a//b", "text").symlink("s", "/etc").hard_link("h", "./a/b");
    let listing = read(&links.member(b'6', "p", "").file("old/", "").end()).unwrap();
    let kinds: Vec<_> = listing.iter().map(|(name, kind, _)| (name.as_str(), kind.clone())).collect();
    let expected = [
        (".", MemberKind::Dir),
        ("a/b", MemberKind::File),
        ("s", MemberKind::Symlink(b"/etc".into())),
        ("h", MemberKind::HardLink(RelPath::new("a/b").unwrap())),
        ("p", MemberKind::Pipe),
        ("old", MemberKind::Dir),
    ];
    assert_eq!(kinds, expected);
}

#[test]
fn extensions_apply_to_the_next_member_and_global_ones_to_all() {
    let bytes = tar()
        .pax(b'x', &["path=two\nlines", "size=3", "mtime=1.5"])
        .member(b'L', "long", "loses to pax\0")
        .header(b'0', "short", "", 0)
        .data("abc")
        .file("plain", "d")
        .pax(b'g', &["comment=any", "path=global"])
        .file("x", "e")
        .file("y", "f");
    let expected = [file("two\\nlines", "abc"), file("plain", "d"), file("global", "e"), file("global", "f")];
    assert_eq!(read(&bytes.end()).unwrap(), expected);
}

#[test]
fn a_body_that_is_left_unread_is_skipped() {
    let bytes = sparse().file("big", [7; 2000]).file("last", "z").end();
    let mut reader = TarReader::new(bytes.as_slice(), &Limits::default(), Framing::Single);
    assert_eq!(reader.next().unwrap().unwrap().size, 8);
    reader.body().read_exact(&mut [0; 2]).unwrap();
    assert_eq!(reader.next().unwrap().unwrap().size, 2000);
    assert_eq!(reader.next().unwrap().unwrap().path.to_string(), "last");
    assert_eq!([reader.next().unwrap(), reader.next().unwrap()], [None, None]);
}

#[test]
fn holes_are_filled_and_maps_that_do_not_fit_are_refused() {
    assert_eq!(read(&sparse().end()).unwrap(), [file("holes", "\0ab\0\0c\0\0")]);
    for map in ["0,2,1,1", "7,3", "0,2", "0,3,5", "18446744073709551615,3", "0,x"] {
        let bytes = tar().pax(b'x', &["GNU.sparse.size=8", &format!("GNU.sparse.map={map}")]).file("f", "abc").end();
        assert_eq!(read(&bytes).unwrap_err().reason(), Reason::BadArchive, "{map}");
    }
}

#[test]
fn members_that_could_escape_are_unsafe() {
    for bytes in [
        tar().file("/etc/passwd", ""),
        tar().file("a/../../b\x1b", ""),
        tar().pax(b'x', &["path=../b"]).file("fine", ""),
        tar().member(b'L', "long", "/b\0").file("fine", ""),
        tar().hard_link("h", "/etc/passwd"),
        tar().hard_link("h", "../b"),
        tar().member(b'3', "tty", ""),
        tar().member(b'4', "disk", ""),
    ] {
        let error = read(&bytes.end()).unwrap_err();
        assert_eq!(error.reason(), Reason::UnsafeMember);
        assert!(!error.to_string().contains('\x1b'));
    }
}

#[test]
fn every_cut_is_noticed() {
    let plain = sparse().member(b'L', "long", "name\0").file("x", [1; 700]).end();
    for bytes in [gzip(&plain), plain] {
        assert_eq!(read(&bytes).unwrap().len(), 2);
        for length in 0..bytes.len() {
            assert_eq!(read(&bytes[..length]).unwrap_err().reason(), Reason::BadArchive, "{length}");
        }
    }
}

#[test]
fn only_concatenated_framing_reads_past_an_end_marker() {
    let bytes = [tar().file("a", "1").end(), tar().file("b", "2").0].concat();
    let concatenated = |bytes| read_with(bytes, &Limits::default(), Framing::Concatenated);
    assert_eq!(read(&bytes).unwrap_err().reason(), Reason::BadArchive);
    assert_eq!(concatenated(&bytes[..]).unwrap(), [file("a", "1"), file("b", "2")]);
    assert_eq!(concatenated(&[]).unwrap(), []);
    let promise = tar().member(b'L', "long", "name\0").0;
    for cut in [&bytes[..100], &bytes[..512], &bytes[..600], &bytes[..1100], &promise] {
        assert_eq!(concatenated(cut).unwrap_err().reason(), Reason::BadArchive);
    }
}

#[test]
fn limits_are_checked_before_any_body() {
    let two = tar().file("a/b/cd", "12").pax(b'x', &["comment=0123456789"]).file("e", "3").end();
    for (which, most) in [
        (Limit::Entries, 2),
        (Limit::PathLength, 6),
        (Limit::PathDepth, 3),
        (Limit::HeaderSize, 25),
        (Limit::TotalBytes, 3),
    ] {
        assert_eq!(read_with(&two[..], &limit(which, most), Framing::Single).unwrap().len(), 2);
        assert_passes(read_with(&two[..], &limit(which, most - 1), Framing::Single), which);
    }
    // The first size needs base 256.
    assert_passes(read(&tar().header(b'0', "huge", "", 1 << 40).0), Limit::TotalBytes);
    assert_passes(read(&tar().header(b'L', "long", "", 1 << 40).0), Limit::HeaderSize);
    assert_passes(read(&tar().pax(b'x', &["GNU.sparse.size=99999999999999"]).file("f", "").0), Limit::TotalBytes);
}

#[test]
fn streams_that_never_reach_a_member_are_stopped() {
    let limits = limit(Limit::HeaderSize, 1 << 16);
    let costly_member = tar().member(b'L', "long", [0; 60_000]).dir("d").0;
    for bytes in [tar().end(), tar().pax(b'g', &[]).0, tar().pax(b'x', &["a=b"]).0, costly_member] {
        for framing in [Framing::Single, Framing::Concatenated] {
            assert_passes(read_with(endless(bytes.clone()), &limits, framing), Limit::HeaderSize);
        }
    }
    let start = gzip(&tar().end());
    let error = read_with(start.chain(endless(vec![0; 4096])), &limits, Framing::Single).unwrap_err();
    assert_eq!(error.reason(), Reason::BadArchive);
}

#[test]
fn gzip_may_have_several_members_and_padding_but_no_damage() {
    let plain = tar().file("a", "text").end();
    let joined = [gzip(&plain[..514]), gzip(b""), gzip(&plain[514..]), vec![0; 999]].concat();
    let trickle = BufReader::with_capacity(1, joined.as_slice());
    assert_eq!(read_with(trickle, &Limits::default(), Framing::Single).unwrap(), [file("a", "text")]);

    let mut bad_crc = gzip(&plain);
    let crc = bad_crc.len() - 8;
    bad_crc[crc] ^= 1;
    for bytes in [bad_crc, [&joined[..], b"trailing text"].concat()] {
        assert_eq!(read(&bytes).unwrap_err().reason(), Reason::BadArchive);
    }
}

#[test]
fn other_formats_are_named() {
    for (magic, name) in
        [(&b"\xfd7zXZ\0"[..], "xz"), (b"\x28\xb5\x2f\xfd", "zstd"), (b"BZh9", "bzip2"), (b"PK\x03\x04", "zip")]
    {
        assert!(read(magic).unwrap_err().to_string().contains(name));
    }
    assert_eq!(read(&tar().file("BZh9", "").end()).unwrap(), [file("BZh9", "")]);
}

#[test]
fn an_error_of_the_source_comes_out_whole() {
    struct Stalled;
    impl Read for Stalled {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(Error::new(Reason::TransferStalled, "stalled").into())
        }
    }
    let mut rng = fastrand::Rng::with_seed(2);
    let plain = tar().file("a", (0..2000).map(|_| rng.u8(..)).collect::<Vec<_>>()).end();
    for bytes in [gzip(&plain), plain] {
        let result = read_with(BufReader::new(bytes[..1000].chain(Stalled)), &Limits::default(), Framing::Single);
        assert_eq!(result.unwrap_err().reason(), Reason::TransferStalled);
    }
}

#[test]
fn mutated_tars_fail_only_as_bad_input() {
    let records = ["GNU.sparse.size=9", "GNU.sparse.map=1,2,4,1", "path=a/b"];
    let original = sparse().pax(b'x', &records).file("f", "abc").member(b'K', "long", "to\0").symlink("s", "t").end();
    let used: Vec<_> = (0..original.len()).filter(|&at| original[at] != 0).collect();
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..3000 {
        let mut bytes = original.clone();
        let at = rng.choice(&used).copied().unwrap();
        bytes[at] = rng.choice(*b"0179 \n\0/.,=SLgx\x80\xff").unwrap();
        // A mended checksum lets the change reach the code behind it.
        let block = &mut bytes[at / BLOCK * BLOCK..][..BLOCK];
        if Header::from_byte_slice(block).as_gnu().is_some() {
            let mut header = Header::from_byte_slice(block).clone();
            header.set_cksum();
            block.copy_from_slice(header.as_bytes());
        }
        if let Err(error) = read_with(&bytes[..], &limit(Limit::TotalBytes, 1 << 16), Framing::Single) {
            assert!(matches!(error.reason(), Reason::BadArchive | Reason::UnsafeMember | Reason::LimitPassed));
        }
    }
}
