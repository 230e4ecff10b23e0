//! The checksums that a sandbox can take: that of `cksum`, and that of `sha1sum`.

use sha1::{Digest as _, Sha1};

/// POSIX `cksum`.
static CKSUM: crc::Crc<u32, crc::Table<16>> = crc::Crc::<u32, crc::Table<16>>::new(&crc::CRC_32_CKSUM);

#[derive(Clone)]
pub(super) enum Checksum {
    Posix(crc::Digest<'static, u32, crc::Table<16>>, u64),
    Sha1(Sha1),
}

impl Checksum {
    pub(super) fn posix() -> Self {
        Self::Posix(CKSUM.digest(), 0)
    }

    pub(super) fn sha1() -> Self {
        Self::Sha1(Sha1::new())
    }

    pub(super) fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Posix(crc, length) => {
                crc.update(bytes);
                *length += bytes.len() as u64;
            }
            Self::Sha1(hasher) => hasher.update(bytes),
        }
    }

    pub(super) fn first_word(self) -> String {
        match self {
            Self::Posix(mut crc, length) => {
                crc.update(&length.to_le_bytes()[..8 - length.leading_zeros() as usize / 8]);
                crc.finalize().to_string()
            }
            Self::Sha1(hasher) => hex::encode(hasher.finalize()),
        }
    }
}

/// Whether `line`, as `cksum` or `sha1sum` prints it, is that of `bytes`.
pub(super) fn is_checksum_of(line: &[u8], bytes: &[u8]) -> bool {
    let mut checksum = EitherChecksum::new();
    checksum.update(bytes);
    checksum.is_in(line)
}

/// Both checksums of some bytes, for when it is not known which one the sandbox takes.
pub(super) struct EitherChecksum([Checksum; 2]);

impl EitherChecksum {
    pub(super) fn new() -> Self {
        Self([Checksum::posix(), Checksum::sha1()])
    }

    pub(super) fn update(&mut self, bytes: &[u8]) {
        for checksum in &mut self.0 {
            checksum.update(bytes);
        }
    }

    /// The first words of what `cksum` and `sha1sum` print for these bytes.
    pub(super) fn words(&self) -> [String; 2] {
        self.0.clone().map(Checksum::first_word)
    }

    /// Whether `line` is what `cksum` or `sha1sum` prints for these bytes.
    pub(super) fn is_in(&self, line: &[u8]) -> bool {
        let word = line.split(u8::is_ascii_whitespace).next().unwrap_or_default();
        self.words().iter().any(|ours| ours.as_bytes() == word)
    }
}
