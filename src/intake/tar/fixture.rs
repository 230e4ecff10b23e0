//! Tars made by hand, for what no real writer would produce.

use std::io::Write;

use ::tar::{EntryType, Header};
use flate2::Compression;
use flate2::write::GzEncoder;

use super::input::BLOCK;

#[derive(Clone, Default)]
pub(crate) struct Tar(pub(crate) Vec<u8>);

impl Tar {
    /// A header alone. Unlike the `tar` crate's setters, it takes any name.
    pub(crate) fn header(mut self, flag: u8, name: &str, link: &str, size: u64) -> Self {
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.as_old_mut().linkname[..link.len()].copy_from_slice(link.as_bytes());
        header.set_entry_type(EntryType::new(flag));
        header.set_mode(0o644);
        header.set_size(size);
        header.set_cksum();
        self.0.extend(header.as_bytes());
        self
    }

    pub(crate) fn data(mut self, bytes: impl AsRef<[u8]>) -> Self {
        self.0.extend(bytes.as_ref());
        self.0.resize(self.0.len().next_multiple_of(BLOCK), 0);
        self
    }

    pub(crate) fn member(self, flag: u8, name: &str, bytes: impl AsRef<[u8]>) -> Self {
        self.header(flag, name, "", bytes.as_ref().len() as u64).data(bytes)
    }

    pub(crate) fn file(self, name: &str, bytes: impl AsRef<[u8]>) -> Self {
        self.member(b'0', name, bytes)
    }

    pub(crate) fn dir(self, name: &str) -> Self {
        self.header(b'5', name, "", 0)
    }

    pub(crate) fn symlink(self, name: &str, target: &str) -> Self {
        self.header(b'2', name, target, 0)
    }

    pub(crate) fn hard_link(self, name: &str, target: &str) -> Self {
        self.header(b'1', name, target, 0)
    }

    /// A local (`x`) or global (`g`) header of `key=value` records.
    pub(crate) fn pax(self, flag: u8, records: &[&str]) -> Self {
        let line = |record: &&str| format!("{:05} {record}\n", record.len() + 7);
        self.member(flag, "pax", records.iter().map(line).collect::<String>())
    }

    pub(crate) fn end(self) -> Vec<u8> {
        self.data([0; 2 * BLOCK]).0
    }
}

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}
