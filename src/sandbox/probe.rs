//! Finding out what a channel carries, from what `probe.sh` prints after the reply of the first call.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use memchr::memmem;

use crate::error::{Error, Reason, Result};
use crate::store::{Abilities, Carries};

/// Bytes that are no UTF-8, and that mean nothing to a terminal.
pub(super) const INPUT_SAMPLE: &[u8] = b"\xfe\x80\xc3(";
/// How much output is kept.
const KEPT: usize = 1024;

/// What is known of a channel. Its clones learn together.
#[derive(Clone, Default)]
pub(crate) struct KnownAbilities(Arc<Mutex<Option<Abilities>>>);

impl KnownAbilities {
    pub(crate) fn get(&self) -> Option<Abilities> {
        *self.lock()
    }

    /// What is known already stays.
    pub(crate) fn learn(&self, abilities: Abilities) {
        self.lock().get_or_insert(abilities);
    }

    /// The sandbox's program may remove a utility that the probe found.
    pub(super) fn give_up_compression(&self) {
        if let Some(abilities) = &mut *self.lock() {
            abilities.unpacks = false;
        }
    }

    fn lock(&self) -> MutexGuard<'_, Option<Abilities>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What suits any channel.
pub(super) const LEAST: Abilities =
    Abilities { input: Carries::Text, output: Carries::Text, closes_input: false, unpacks: false };

/// Every byte, and what a filter of line ends or of colours would change.
fn output_sample() -> Vec<u8> {
    (0..=255).chain(*b"\r\n\x1b[0m\n").collect()
}

/// The sample, as a format for `printf`.
pub(super) fn output_sample_format() -> String {
    let spell = |&byte: &u8| match byte {
        b'A'..=b'Z' | b'a'..=b'z' => char::from(byte).to_string(),
        _ => format!("\\{byte:o}"),
    };
    output_sample().iter().map(spell).collect()
}

/// The part of a call's output that tells about the channel: the probe's findings, or else its end.
#[derive(Default)]
pub(super) struct Overheard {
    /// What the findings begin with, if the call has a probe.
    marker: Option<Vec<u8>>,
    has_found: bool,
    kept: Vec<u8>,
}

impl Overheard {
    pub(super) fn expect_findings(&mut self, nonce: &str) {
        self.marker = Some(format!("\ncopyback-channel-{nonce} ").into_bytes());
    }

    pub(super) fn hear(&mut self, bytes: &[u8]) {
        let passed = if self.marker.is_some() { 0 } else { bytes.len().saturating_sub(KEPT) };
        self.kept.extend(&bytes[passed..]);
        if !self.has_found {
            let end = self.marker.as_ref().and_then(|marker| Some(memmem::find(&self.kept, marker)? + marker.len()));
            self.has_found = end.is_some();
            self.kept.drain(..end.unwrap_or(self.kept.len().saturating_sub(KEPT)));
        }
        self.kept.truncate(KEPT);
    }

    pub(super) fn text(&self) -> &[u8] {
        if self.has_found { &[] } else { &self.kept }
    }

    /// `None` if the findings did not arrive. It fails if the sandbox lacks what such a channel needs.
    pub(super) fn findings(&self) -> Result<Option<Abilities>> {
        let Some(end) = memchr::memchr(b'\n', &self.kept).filter(|_| self.has_found) else { return Ok(None) };
        let (line, sample) = (String::from_utf8_lossy(&self.kept[..end]), &self.kept[end + 1..]);
        let [input, ending, encoder, packer] = line.split_whitespace().collect::<Vec<_>>()[..] else { return Ok(None) };
        let carries = |is_intact| if is_intact { Carries::Bytes } else { Carries::Text };
        let (input, output) = (carries(input == "bytes"), carries(sample.starts_with(&output_sample())));
        if encoder != "base64" && [input, output].contains(&Carries::Text) {
            let cause = "the channel carries only text, and the sandbox has no `base64`";
            return Err(Error::new(Reason::ToolMissing, format!("{cause}; install it there, or use no terminal (-t)")));
        }
        Ok(Some(Abilities { input, output, closes_input: ending == "closed", unpacks: packer == "gzip" }))
    }
}

/// Whether a channel's complaints say that it gave up on the probe's bytes, as a strict decoder does.
pub(super) fn choked_on_bytes(complaints: &str) -> bool {
    let complaints = complaints.to_lowercase();
    ["utf-8", "utf8", "decode", "illegal input sequence"].iter().any(|sign| complaints.contains(sign))
}
