//! Checksums and numbers of a tar header.

use std::ops::Range;

use ::tar::Header;

use super::damaged;
use crate::error::Result;

const CHECKSUM: Range<usize> = 148..156;

/// Whether the checksum is right. It counts its own field as spaces, and some writers sum signed bytes.
pub(super) fn is_intact(header: &Header) -> bool {
    let mut bytes = *header.as_bytes();
    bytes[CHECKSUM].fill(b' ');
    let unsigned = || bytes.iter().map(|&byte| u64::from(byte)).sum::<u64>();
    let signed = || bytes.iter().map(|&byte| i64::from(byte.cast_signed())).sum::<i64>();
    number(&header.as_old().cksum).is_ok_and(|sum| sum == unsigned() || sum.try_into() == Ok(signed()))
}

/// Reads an octal or base-256 field. Unlike the `tar` crate, it refuses a value that is negative or would wrap.
pub(super) fn number(field: &[u8]) -> Result<u64> {
    match field {
        [0x80, rest @ ..] => positional(rest.iter().copied(), 256),
        _ => digits(until_nul(field).trim_ascii(), 8),
    }
}

/// Reads a number of a pax record or a sparse map.
pub(super) fn decimal(text: &[u8]) -> Result<u64> {
    if text.is_empty() { Err(damaged("a number is missing")) } else { digits(text, 10) }
}

pub(super) fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

fn digits(text: &[u8], base: u64) -> Result<u64> {
    positional(text.iter().map(|digit| digit.wrapping_sub(b'0')), base)
}

fn positional(digits: impl Iterator<Item = u8>, base: u64) -> Result<u64> {
    let append = |value: u64, digit: u64| value.checked_mul(base)?.checked_add(digit).filter(|_| digit < base);
    digits.map(u64::from).try_fold(0, append).ok_or_else(|| damaged("a header holds a malformed number"))
}
