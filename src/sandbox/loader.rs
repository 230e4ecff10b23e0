//! Sending a script through `--via` or ssh: a short loader as the argument, and the script on standard input.
//!
//! `kubectl` puts the argument into a URL, and ssh hands it to a login shell of any kind, so it is one short line.

use std::io::{self, Cursor, Read};

use super::armor::{Encoder, encoded_length};
use super::probe::{INPUT_SAMPLE, output_sample_format};
use super::script::{self, Script, quote_for_any_shell};
use crate::store::{Abilities, Carries};

/// The line between the script and its input.
const END: &str = "copyback-script-end";
/// What the loader prints if its input ends early, before the number of bytes that came.
pub(super) const INPUT_ENDED: &str = "copyback-input-ended-at-";

/// A script's standard input.
pub(super) trait Input: Read + Send {
    /// How many bytes it has in all. It may wait until that is known.
    fn length(&mut self) -> io::Result<u64>;

    /// All of it, if it can be sent twice.
    fn in_memory(&self) -> Option<&[u8]> {
        None
    }
}

impl Input for &[u8] {
    fn length(&mut self) -> io::Result<u64> {
        Ok(self.len() as u64)
    }

    fn in_memory(&self) -> Option<&[u8]> {
        Some(self)
    }
}

impl<R: Read + Send> Input for io::Take<R> {
    fn length(&mut self) -> io::Result<u64> {
        Ok(self.limit())
    }
}

/// An argument for `sh -c` that runs `line`, even behind a program that joins its words for another shell, as ssh does.
///
/// Kept whole, it is an assignment and an `eval`. Joined, the assignment becomes the script, and `line` its `$1`. Either
/// way it is one command, so nothing runs in front of the prefix's end. Joined twice, the rest is a comment.
pub(super) fn argument(line: &str) -> String {
    format!("copyback_word=' eval \"$1\" #' eval {}", quote_for_any_shell(line))
}

/// What one call sends.
pub(super) struct Parcel<'a> {
    pub(super) argument: String,
    pub(super) input: Box<dyn Read + Send + 'a>,
}

impl<'a> Parcel<'a> {
    /// For a channel that is known to have these abilities.
    pub(super) fn new(script: &Script, mut input: impl Input + 'a, channel: Abilities) -> io::Result<Self> {
        let script = script.clone().set("armor", if channel.output == Carries::Text { "base64" } else { "" });
        if channel.input == Carries::Bytes && channel.closes_input {
            return Ok(Self::load(script.name(), script.text(), input));
        }
        let length = input.length()?;
        let (length, decoder, input): (_, _, Box<dyn Read + Send>) = match channel.input {
            Carries::Bytes => (length, "", Box::new(input)),
            Carries::Text => (encoded_length(length), "base64", Box::new(Encoder::new(input))),
        };
        let around = Script::new(script::BOUNDED).set("length", length.to_string()).set("decoder", decoder);
        Ok(Self::load(script.name(), around.around(&script), input))
    }

    /// For a channel of which nothing is known. The script runs in a way that suits nearly any, and the probe with it.
    pub(super) fn probing(script: &Script, input: &'a [u8], nonce: &str) -> Self {
        let around = Script::new(script::PROBE).set("length", input.len().to_string()).set("decoder", "");
        let around = around.set("nonce", nonce).set("input_sample", INPUT_SAMPLE);
        let text = around.set("output_sample", output_sample_format()).around(&script.clone().set("armor", "base64"));
        Self::load(script.name(), text, INPUT_SAMPLE.chain(&b"\n"[..]).chain(input))
    }

    /// `dd` reads once, and never past the script. `read` takes what that leaves, a byte at a time. `name` is for logs.
    fn load(name: &str, text: String, input: impl Read + Send + 'a) -> Self {
        let length = text.len();
        let loader = format!(
            ": {name}; LC_ALL=C; if copyback_text=$(LC_ALL=C dd bs={length} count=1 2>/dev/null; \
             while IFS= read -r line || exit; do [ \"$line\" = {END} ] && exit; printf \"%s\\n\" \"$line\"; done); \
             then eval \"$copyback_text\"; else echo {INPUT_ENDED}${{#copyback_text}}; exit 1; fi"
        );
        Self { argument: argument(&loader), input: Box::new(Cursor::new(format!("{text}{END}\n")).chain(input)) }
    }
}
