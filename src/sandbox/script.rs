//! Putting a script together: the host's values as quoted variables, then the `.sh` files.

use std::fmt::Write as _;

use crate::tree::Time;

macro_rules! files {
    ($($name:literal),+) => { &[$(($name, include_str!(concat!("scripts/", $name, ".sh")))),+] };
}

/// Names and texts.
pub(super) type Files = &'static [(&'static str, &'static str)];

pub(super) const PREPARE: Files = files!("common", "pulse", "empty", "resolve", "prepare");
pub(super) const LOCATE: Files = files!("common", "resolve", "locate");
pub(super) const CLEAN: Files = files!("common", "pulse", "empty", "clean");
pub(super) const CLEAN_UNWRITTEN: Files = files!("common", "listing", "late", "unwritten", "pulse", "empty", "clean");
pub(super) const IDENTITY: Files = files!("common", "identity");
pub(super) const REMOVE: Files = files!("common", "clear", "remove");
pub(super) const UNPACK: Files = files!("common", "receive", "checkout", "tick", "unpack");
pub(super) const REPLACE: Files =
    files!("common", "listing", "late", "clear", "receive", "checkout", "health", "tick", "replace");
pub(super) const SURVEY: Files =
    files!("common", "listing", "repos", "worktrees", "staged", "health", "folders", "survey");
pub(super) const EXPLORE: Files = files!("common", "listing", "repos", "worktrees", "staged", "explore");
pub(super) const HOLDINGS: Files = files!("common", "listing", "objects", "pulse", "holdings");
pub(super) const CLONES: Files = files!("common", "repos", "worktrees", "pulse", "clones");
pub(super) const FETCH: Files = files!("common", "listing", "fetch");
pub(super) const RECEIPT: Files = files!("common", "group", "records", "receipt");
pub(super) const RUNNING: Files = files!("common", "group", "records", "running");
pub(super) const DEPOSIT: Files = files!("common", "deposit");
pub(super) const NOTHING: Files = files!("common", "nothing");
pub(super) const BOUNDED: Files = files!("input", "bounded");
pub(super) const DECODED: Files = files!("decoded");
pub(super) const PROBE: Files = files!("input", "probe");
pub(super) const INHERIT: Files = files!("inherit");
pub(super) const EXEC: Files = files!("group", "launcher", "exec");

/// One shell word that stands for exactly these bytes.
pub(super) fn quote(bytes: &[u8]) -> String {
    let mut word = String::from("'");
    for chunk in bytes.utf8_chunks() {
        word.push_str(&chunk.valid().replace('\'', "'\\''"));
        for byte in chunk.invalid() {
            let _ = write!(word, "'\"$(printf '\\{byte:03o}')\"'");
        }
    }
    word + "'"
}

/// One word that stands for `line` in fish and csh too, where a backslash or a `!` counts even between quotes.
pub(super) fn quote_for_any_shell(line: &str) -> String {
    let mut word = String::from("'");
    for character in line.chars() {
        match character {
            '\'' | '\\' | '!' => word.extend(['\'', '\\', character, '\'']),
            _ => word.push(character),
        }
    }
    word + "'"
}

#[derive(Clone)]
pub(super) struct Script {
    files: Files,
    variables: String,
}

impl Script {
    pub(super) fn new(files: Files) -> Self {
        Self { files, variables: String::new() }
    }

    pub(super) fn set(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        let _ = writeln!(self.variables, "{name}={}", quote(value.as_ref()));
        self
    }

    /// Sets the time that `late.sh` compares with.
    pub(super) fn since(self, time: Option<Time>) -> Self {
        self.set("since", time.map(|time| format!("{} {}", time.secs, time.nanos)).unwrap_or_default())
    }

    /// Sets `"$@"`.
    pub(super) fn arguments<'a>(mut self, words: impl Iterator<Item = &'a [u8]>) -> Self {
        let _ = writeln!(self.variables, "set -- {}", words.map(quote).collect::<Vec<_>>().join(" "));
        self
    }

    /// The name of the last file, which does the work.
    pub(super) fn name(&self) -> &'static str {
        self.files.last().map_or("", |(name, _)| name)
    }

    /// The text, with that of `inner` as the function `script`.
    pub(super) fn around(&self, inner: &Self) -> String {
        format!("script() {{\n{}}}\n{}", inner.text(), self.text())
    }

    /// The text, less comments and indentation.
    pub(super) fn text(&self) -> String {
        let lines = self.files.iter().flat_map(|(_, text)| text.lines()).map(str::trim_start);
        let code = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
        code.fold(self.variables.clone(), |text, line| text + line + "\n")
    }
}

#[cfg(test)]
mod tests {
    use super::quote;

    #[test]
    fn a_quoted_word_reaches_the_shell_unchanged() {
        let word = b"it's $(touch x) `a` \"b\" \\ \n\xff\xfe* \n";
        let output =
            std::process::Command::new("sh").arg("-c").arg(format!("printf %s {}", quote(word))).output().unwrap();
        assert_eq!(output.stdout, word);
    }
}
