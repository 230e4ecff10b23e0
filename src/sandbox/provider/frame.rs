//! What one poll brings back: a line about the script, and the next bytes of its two outputs.

use crate::sandbox::Ending;

pub(super) enum ScriptState {
    Running,
    /// All of its output has now come.
    Ended(Ending),
    /// It was killed, with whatever would have recorded its end.
    Killed,
    /// A piece of its input arrived damaged.
    InputCut,
    /// Its output could not be written.
    DiskFull,
}

pub(super) struct Frame {
    pub(super) state: ScriptState,
    /// How many pieces of input the script has yet to read.
    pub(super) unread: u32,
    pub(super) output: Vec<u8>,
    pub(super) errors: Vec<u8>,
}

impl Frame {
    /// `None` if it is cut or damaged.
    pub(super) fn parse(mut bytes: Vec<u8>) -> Option<Self> {
        let mut output = bytes.split_off(memchr::memchr(b'\n', &bytes)? + 1);
        let words: Vec<_> = str::from_utf8(&bytes).ok()?.split_whitespace().collect();
        let [state, unread, output_size, errors_size] = words[..] else { return None };
        let errors = output.split_off(output_size.parse().ok().filter(|&size| size <= output.len())?);
        if errors_size.parse() != Ok(errors.len()) {
            return None;
        }
        let state = match state {
            "running" => ScriptState::Running,
            "killed" => ScriptState::Killed,
            "cut" => ScriptState::InputCut,
            "full" => ScriptState::DiskFull,
            _ => ScriptState::Ended(state.strip_prefix("ended:")?.parse().map_or(Ending::Lost, Ending::Exited)),
        };
        Some(Self { state, unread: unread.parse().ok()?, output, errors })
    }

    pub(super) fn size(&self) -> usize {
        self.output.len() + self.errors.len()
    }
}
