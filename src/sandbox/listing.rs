//! The lines that `scripts/listing.sh` prints.

use std::io::{BufRead, Read};

use bstr::ByteSlice;

use super::reply::corrupt;
use crate::error::{Error, Reason, Result};
use crate::limits::{Limit, Limits};
use crate::tree::{PathFault, RelPath, Stat, Time, printable};

/// Room for the fields before the path.
const FIELDS: u64 = 256;

/// Reads `//mode|size|inode|uid|gid|mtime|ctime|./path`.
pub(crate) fn parse_line(line: &[u8]) -> Result<(RelPath, Stat)> {
    let mut fields = line.strip_prefix(b"//").ok_or_else(corrupt)?.splitn(8, |&b| b == b'|');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let mut stat = || {
        Some(Stat {
            mode: mode(text()?)?,
            size: text()?.parse().ok()?,
            inode: text()?.parse().ok()?,
            uid: text()?.parse().ok()?,
            gid: text()?.parse().ok()?,
            mtime: time(text()?)?,
            ctime: time(text()?)?,
        })
    };
    let stat = stat().ok_or_else(corrupt)?;
    let path = fields.next().ok_or_else(corrupt)?;
    let path = if path.contains_str("//n") { parse_path(&path.replace("//n", "\n")) } else { parse_path(path) };
    Ok((path?, stat))
}

/// Reads `.` or `./path`.
pub(super) fn parse_path(path: &[u8]) -> Result<RelPath> {
    let parsed = match path {
        b"." => Ok(RelPath::ROOT),
        [b'.', b'/', rest @ ..] if !rest.is_empty() => RelPath::new(rest),
        _ => RelPath::new(path).and(Err(PathFault::Malformed)),
    };
    parsed.map_err(|fault| match fault {
        PathFault::Malformed => corrupt(),
        _ => Error::new(Reason::UnsafeMember, format!("the sandbox listed `{}`, which {fault}", printable(path))),
    })
}

/// `x` and `st_mode` in hexadecimal from `stat`, or a type letter and octal bits from GNU `find`.
fn mode(field: &str) -> Option<u32> {
    let (kind, bits) = field.split_at_checked(1)?;
    let kind = match kind {
        "x" => return u32::from_str_radix(bits, 16).ok(),
        "d" => 0o040_000,
        "f" => 0o100_000,
        "l" => 0o120_000,
        _ => 0o010_000,
    };
    Some(kind | (u32::from_str_radix(bits, 8).ok()? & 0o7777))
}

/// Seconds, and a fraction after the first dot, which `stat` gives only in its readable form.
fn time(field: &str) -> Option<Time> {
    let secs = field.split(['.', ' ']).next()?.parse().ok()?;
    let fraction = field.split_once('.').map_or("", |(_, fraction)| fraction);
    let digits = fraction.bytes().take_while(u8::is_ascii_digit).chain(std::iter::repeat(b'0')).take(9);
    Some(Time { secs, nanos: digits.fold(0, |nanos, digit| nanos * 10 + u32::from(digit - b'0')) })
}

/// Calls `each` with every item that `end` closes.
pub(crate) fn items(
    mut input: impl BufRead,
    end: u8,
    limits: &Limits,
    mut each: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    // An encoded newline takes three bytes.
    let longest = limits.get(Limit::PathLength).saturating_mul(3).saturating_add(FIELDS);
    let mut item = Vec::new();
    loop {
        item.clear();
        input.by_ref().take(longest).read_until(end, &mut item).map_err(|error| Error::io("read a listing", error))?;
        match item.split_last() {
            None => return Ok(()),
            Some((last, item)) if *last == end => each(item)?,
            Some(_) if item.len() as u64 == longest => return limits.check(Limit::PathLength, longest),
            Some(_) => return Err(corrupt()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_give_the_same_stat() {
        let gnu = parse_line(b"//f644|5|77|0|0|1700000000.1234567890|1700000001.5000000000|./a|b//nc").unwrap();
        let stat = b"//x81a4|5|77|0|0|1700000000 2023-11-14 22:13:20.123456789 +0000|1700000001 2023-11-14 22:13:21.500000000 +0000|./a|b//nc";
        assert_eq!(gnu, parse_line(stat).unwrap());
        assert_eq!((gnu.0.as_bytes(), gnu.1.mode, gnu.1.mtime.nanos), (&b"a|b\nc"[..], 0o100_644, 123_456_789));
    }

    #[test]
    fn paths_that_escape_are_unsafe() {
        for path in ["./../x", "/etc/passwd", "../x"] {
            let error = parse_line(format!("//f644|5|77|0|0|1|1|{path}").as_bytes()).unwrap_err();
            assert_eq!(error.reason(), Reason::UnsafeMember, "{path}");
        }
    }

    #[test]
    fn any_name_survives_and_any_damage_is_an_error_or_a_safe_path() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..20_000 {
            let mut name = || (0..random.usize(1..6)).map(|_| b"an\n|.\xff "[random.usize(..7)]).collect::<Vec<_>>();
            let Ok(path) = RelPath::new([name(), name(), name()].join(&b'/')) else { continue };
            let mut line = [&b"//l777|1|2|3|4|5.6|7.8|./"[..], &path.as_bytes().replace("\n", "//n")].concat();
            assert_eq!(parse_line(&line).unwrap().0, path);
            let at = random.usize(..line.len());
            line[at] = b"/.|\0x9"[random.usize(..6)];
            if let Ok((path, _)) = parse_line(&line) {
                assert!(path.names().all(|name| name != b".." && !name.contains(&0)), "{path}");
            }
        }
    }
}
