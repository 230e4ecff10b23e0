use fastrand::Rng;

use super::*;

const ID: &str = "0123456789abcdef0123456789abcdef01234567";

fn read(mut bytes: &[u8]) -> Result<BundleHeader> {
    read_header(&mut bytes, &Limits::default())
}

/// A header, and one way of writing it.
fn arbitrary(rng: &mut Rng) -> (BundleHeader, Vec<u8>) {
    let mut header = BundleHeader::default();
    let mut text = String::from("# v2 git bundle\n");
    if rng.bool() {
        header.format = rng.choice(ObjectFormat::ALL).unwrap();
        text = format!("# v3 git bundle\n@object-format={}\n", header.format.name());
    }
    for _ in 0..rng.u8(..6) {
        let id = header.format.blob_id(&[rng.u8(..)]);
        let name = format!("refs/heads/{}\u{e9}", rng.alphanumeric());
        if rng.bool() {
            text += &format!("-{id}{}\n", rng.choice(["", " ", " a subject"]).unwrap());
            header.prerequisites.push(id);
        } else {
            text += &format!("{id} {name}\n");
            header.refs.push((name.into(), id));
        }
    }
    (header, (text + "\n").into())
}

#[test]
fn any_header_reads_back_and_no_part_of_one_does() {
    let mut rng = Rng::with_seed(4);
    for _ in 0..200 {
        let (header, text) = arbitrary(&mut rng);
        let mut input: &[u8] = &[&text[..], b"PACK\n"].concat();
        assert_eq!(read_header(&mut input, &Limits::default()).unwrap(), header);
        assert_eq!(input, b"PACK\n");
        for length in 0..text.len() {
            assert_eq!(read(&text[..length]).unwrap_err().reason(), Reason::BadBundle);
        }
    }
}

#[test]
fn a_mutated_header_puts_no_control_byte_in_a_name_or_message() {
    let mut rng = Rng::with_seed(5);
    for _ in 0..5000 {
        let (_, mut text) = arbitrary(&mut rng);
        let at = rng.usize(..text.len());
        text[at] = rng.u8(..);
        match read(&text) {
            Ok(header) => assert!(!header.refs.iter().flat_map(|(name, _)| name).any(u8::is_ascii_control)),
            Err(error) => assert!(error.reason() == Reason::BadBundle && !error.to_string().contains(char::is_control)),
        }
    }
}

#[test]
fn what_cannot_be_imported_is_refused() {
    for (text, says) in [
        ("# v4 git bundle\n\n".to_owned(), "version"),
        ("# v3 git bundle\n@object-format=sha512\n\n".to_owned(), "sha512"),
        (format!("# v3 git bundle\n@object-format=sha256\n{ID} HEAD\n\n"), "malformed"),
        (format!("# v3 git bundle\n{ID} HEAD\n@object-format=sha256\n\n"), "malformed"),
        ("# v3 git bundle\n@filter=blob:none\n\n".to_owned(), "--filter"),
        ("# v2 git bundle\n@object-format=sha1\n\n".to_owned(), "malformed"),
        (format!("# v2 git bundle\n{ID}\n\n"), "malformed"),
        (format!("# v2 git bundle\n-{ID}00\n\n"), "malformed"),
    ] {
        let error = read(text.as_bytes()).unwrap_err();
        assert!(error.reason() == Reason::BadBundle && error.to_string().contains(says), "{error}");
    }
}

#[test]
fn limits_hold_to_the_byte_and_stop_an_endless_line() {
    let text = format!("# v2 git bundle\n-{ID}\n{ID} HEAD\n\n");
    for (limit, most) in [(Limit::HeaderSize, text.len() as u64), (Limit::Entries, 2)] {
        let mut limits = Limits::default();
        limits.set(limit, most);
        assert_eq!(read_header(&mut text.as_bytes(), &limits).unwrap().refs.len(), 1);
        limits.set(limit, most - 1);
        assert_eq!(read_header(&mut text.as_bytes(), &limits).unwrap_err().reason(), Reason::LimitPassed);
    }
    let mut endless = std::io::BufReader::new(V2.chain(std::io::repeat(b'a')));
    assert_eq!(read_header(&mut endless, &Limits::default()).unwrap_err().reason(), Reason::LimitPassed);
}
