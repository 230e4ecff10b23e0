//! Sending a script through `--via` or ssh: a short loader as the argument, and the script on standard input.
//!
//! `kubectl` puts the argument into a URL, and ssh hands it to a login shell of any kind, so it is one short line.
//! Where the sandbox can unpack them, the script and an input that is in memory travel compressed.

use std::io::{self, Cursor, Read, Write};

use flate2::Compression;
use flate2::write::GzEncoder;

use super::armor::{Encoder, encoded_length};
use super::probe::{INPUT_SAMPLE, output_sample_format};
use super::script::{self, Script, quote_for_any_shell};
use crate::store::{Abilities, Carries};

/// The line between the script and its input.
const END: &str = "copyback-script-end";
/// What the loader prints if its input ends early, before a number that is 0 if surely no byte came.
pub(super) const INPUT_ENDED: &str = "copyback-input-ended-at-";
/// The line that the loader prints if the sandbox has lost what it takes to unpack the script.
pub(super) const CANNOT_UNPACK: &str = "copyback-cannot-unpack";
/// An input is worth one more process in the sandbox if compressing it saves this many bytes.
const WORTH_SAVING: usize = 512;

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

impl Input for Cursor<Vec<u8>> {
    fn length(&mut self) -> io::Result<u64> {
        Ok(self.get_ref().len() as u64)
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
        if channel.input == Carries::Text {
            let around = Script::new(script::BOUNDED).set("length", encoded_length(input.length()?).to_string());
            return Ok(Self::load(
                script.name(),
                around.set("decoder", "base64 -d").around(&script),
                Encoder::new(input),
            ));
        }
        let packed = input.in_memory().filter(|_| channel.unpacks).map(compress_if_it_pays).transpose()?.flatten();
        match packed {
            Some(packed) => Self::of_bytes(&script, Cursor::new(packed), "gzip -dc", channel),
            None => Self::of_bytes(&script, input, "", channel),
        }
    }

    /// For a channel that carries any byte. The input goes through the command `decoder`, unless that is empty.
    fn of_bytes(script: &Script, mut input: impl Input + 'a, decoder: &str, channel: Abilities) -> io::Result<Self> {
        let text = match (channel.closes_input, decoder) {
            (true, "") => script.text(),
            (true, _) => Script::new(script::DECODED).set("decoder", decoder).around(script),
            (false, _) => {
                let around = Script::new(script::BOUNDED).set("length", input.length()?.to_string());
                around.set("decoder", decoder).around(script)
            }
        };
        if channel.unpacks {
            Self::load_packed(script.name(), &text, input)
        } else {
            Ok(Self::load(script.name(), text, input))
        }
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

    /// Neither `dd` reads past the script; the second, for where the first is unknown, takes a byte at a time. The text
    /// runs only if `gzip` has checked it, and its last line has come.
    fn load_packed(name: &str, text: &str, input: impl Read + Send + 'a) -> io::Result<Self> {
        let packed = compress(format!("{text}#{END}").as_bytes())?;
        let length = packed.len();
        let loader = format!(
            ": {name}; LC_ALL=C; if copyback_text=$({{ dd bs={length} count=1 iflag=fullblock || dd ibs=1 count={length}; }} \
             2>/dev/null | gzip -dc) && case $copyback_text in *{END}) ;; *) false ;; esac; then eval \"$copyback_text\"; \
             elif [ \"$({{ echo a | gzip | dd | gzip -dc; }} 2>/dev/null)\" = a ]; \
             then echo {INPUT_ENDED}{length}; exit 1; else echo; echo {CANNOT_UNPACK}; exit 1; fi"
        );
        Ok(Self { argument: argument(&loader), input: Box::new(Cursor::new(packed).chain(input)) })
    }
}

fn compress(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes)?;
    encoder.finish()
}

fn compress_if_it_pays(input: &[u8]) -> io::Result<Option<Vec<u8>>> {
    if input.len() <= WORTH_SAVING {
        return Ok(None);
    }
    Ok(Some(compress(input)?).filter(|packed| packed.len() + WORTH_SAVING <= input.len()))
}
