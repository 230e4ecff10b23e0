//! Whether a working file is the checkout of a committed entry, given all that Git converts between the two.
//!
//! No filter is ever run.

use std::cell::OnceCell;

use bstr::ByteSlice;
use gix_attributes::State;
use gix_filter::worktree::encode_to_git::RoundTripCheck;
use gix_filter::worktree::{encode_to_git, encoding};

use super::{Contents, Planning};
use crate::error::{Error, Reason, Result};
use crate::git::Repo;
use crate::git::index::Index;
use crate::scan::Attributes;
use crate::tree::{Digest, Entry, Mode, RelPath};

/// Compares the working files of one repository, the host's or the sandbox's, with its entries.
///
/// Paths are the workspace's. What cannot be read counts as different.
pub(super) struct Conversion<'a> {
    planning: &'a Planning<'a>,
    contents: &'a Contents<'a>,
    folder: &'a RelPath,
    pub(super) repo: &'a Repo,
    /// The host's attributes, and then the sandbox's if it changed any.
    attributes: OnceCell<Vec<Attributes<'a>>>,
    index: OnceCell<Option<Index>>,
}

impl<'a> Conversion<'a> {
    pub(super) fn new(planning: &'a Planning, contents: &'a Contents, folder: &'a RelPath, repo: &'a Repo) -> Self {
        Self { planning, contents, folder, repo, attributes: OnceCell::new(), index: OnceCell::new() }
    }

    /// One that goes by the sandbox's attributes alone.
    pub(super) fn of_result(
        planning: &'a Planning,
        contents: &'a Contents,
        folder: &'a RelPath,
        repo: &'a Repo,
    ) -> Result<Self> {
        let attributes = OnceCell::from(vec![planning.attributes_of_result(contents)?]);
        Ok(Self { attributes, ..Self::new(planning, contents, folder, repo) })
    }

    /// Writes the blob that `git add` would, were `committed` the file's entry. `None` if only a filter could.
    pub(super) fn store(&self, path: &RelPath, committed: Option<Entry>, working: Entry) -> Result<Option<Entry>> {
        let Some(content) = working.content() else { return Ok(None) };
        let is_off = |key| self.repo.settings().flag(key) == Some(false);
        let entry = match (committed, working) {
            (Some(Entry::Link(_)), Entry::File(..)) if is_off("core.symlinks") => Entry::Link(content),
            (Some(Entry::File(_, mode)), Entry::File(..)) if is_off("core.fileMode") => Entry::File(content, mode),
            (_, Entry::File(..)) if is_off("core.fileMode") => Entry::File(content, Mode::Plain),
            _ => working,
        };
        let missing = || Error::new(Reason::Git, format!("the sandbox's version of {path} is no longer stored"));
        let mut bytes = self.contents.read(path, content, u64::MAX)?.ok_or_else(missing)?;
        if let (Entry::File(..), Some(attributes)) = (entry, self.attributes().first()) {
            let mut steps = self.steps(attributes, path);
            // Where Git guesses what is text, it leaves a file alone that was committed with CRLF.
            if steps.line_ends == CrlfRule::PlainInText && self.has_crlf(committed)? {
                steps.line_ends = CrlfRule::Kept;
            }
            match steps.apply(bytes).filter(|_| !steps.has_filter) {
                Some(converted) => bytes = converted,
                None => return Ok(None),
            }
        }
        Ok(Some(entry.with_content(self.repo.write_blob(&bytes)?)))
    }

    fn has_crlf(&self, committed: Option<Entry>) -> Result<bool> {
        let Some(Entry::File(blob, _)) = committed else { return Ok(false) };
        let bytes = self.repo.blob(blob, self.contents.text_cap)?;
        Ok(bytes.is_some_and(|bytes| is_text_to_git(&bytes) && bytes.contains_str("\r\n")))
    }

    /// Whether Git would call `working` unmodified, were `committed` its entry.
    pub(super) fn is_checkout(&self, path: &RelPath, committed: Option<Entry>, working: Option<Entry>) -> bool {
        let is_off = |key| self.repo.settings().flag(key) == Some(false);
        match (committed, working) {
            (Some(Entry::File(blob, mode)), Some(Entry::File(content, working_mode))) => {
                (mode == working_mode || is_off("core.fileMode")) && self.has_content_of(path, blob, content)
            }
            (Some(Entry::Link(blob)), Some(Entry::Link(target))) => self.is_verbatim(path, blob, target),
            (Some(Entry::Link(blob)), Some(Entry::File(content, _))) => {
                is_off("core.symlinks") && self.is_verbatim(path, blob, content)
            }
            _ => committed == working,
        }
    }

    /// As [`Self::is_checkout`], for the content alone.
    pub(super) fn has_content_of(&self, path: &RelPath, blob: Digest, content: Digest) -> bool {
        if self.is_verbatim(path, blob, content) {
            return true;
        }
        if let Some(pointer) = self.repo.lfs_pointer(blob) {
            let read = || self.contents.read(path, content, pointer.size).ok().flatten();
            return self.contents.is_lfs_content(&pointer, content)
                || read().is_some_and(|bytes| pointer.names(&bytes[..]));
        }
        let is_converted_to_blob = |attributes| {
            let steps = self.steps(attributes, path);
            if steps.has_filter {
                return self.is_cached_in_index(path, blob, content);
            }
            let converted = || steps.apply(self.read(path, content)?);
            steps.change_anything() && converted().is_some_and(|bytes| self.blob_id(&bytes) == blob)
        };
        self.attributes().iter().any(is_converted_to_blob)
    }

    /// The bytes that `git add` would store on the host. `None` if they are too many, or only a filter knows them.
    pub(super) fn stored_form(&self, path: &RelPath, content: Digest) -> Option<Vec<u8>> {
        let steps = self.steps(self.attributes().first()?, path);
        if steps.has_filter { None } else { steps.apply(self.read(path, content)?) }
    }

    /// The id that `bytes` have as a blob of this repository.
    pub(super) fn blob_id(&self, bytes: &[u8]) -> Digest {
        self.repo.object_format().blob_id(bytes)
    }

    /// Whether `blob` holds exactly the bytes of `content`.
    fn is_verbatim(&self, path: &RelPath, blob: Digest, content: Digest) -> bool {
        self.contents.is_blob_of(path, blob, content)
    }

    fn read(&self, path: &RelPath, content: Digest) -> Option<Vec<u8>> {
        let cap = self.contents.text_cap;
        self.contents.read(path, content, cap).ok().flatten().or_else(|| self.planning.displaced_earlier(content, cap))
    }

    /// Whether the host's file holds `content`, and has not changed since Git's filter found it to be `blob`.
    fn is_cached_in_index(&self, path: &RelPath, blob: Digest, content: Digest) -> bool {
        let root = self.planning.root;
        let is_cached = || {
            let index = self.index.get_or_init(|| self.repo.index().ok()).as_ref()?;
            let stat = root.stat(path).ok()??;
            let entry = index.entry_with_stat(&path.strip_prefix(self.folder)?, &stat)?;
            Some(entry.content()? == blob && root.entry(path, &stat).ok()??.content()? == content)
        };
        is_cached().unwrap_or(false)
    }

    fn attributes(&self) -> &[Attributes<'a>] {
        self.attributes.get_or_init(|| {
            let of_host = || {
                let mut attributes = Attributes::new(self.planning.root);
                attributes.add_repository(self.folder.clone(), self.repo.outer_attributes());
                attributes
            };
            let mut of_sandbox = None;
            for change in self.planning.saved.changes.iter().filter(|change| change.path.name() == b".gitattributes") {
                let text = change.new.and_then(|entry| self.read(&change.path, entry.content()?));
                of_sandbox.get_or_insert_with(of_host).replace_file(change.path.parent(), text.unwrap_or_default());
            }
            [of_host()].into_iter().chain(of_sandbox).collect()
        })
    }

    fn steps(&self, attributes: &Attributes, path: &RelPath) -> AddSteps {
        let state = |name| attributes.state(path, name);
        let value = |name| match state(name) {
            State::Value(value) => Some(value.as_ref().as_bstr().to_string()),
            _ => None,
        };
        let settings = self.repo.settings();
        let is_defined = |filter: String| {
            ["clean", "process"].iter().any(|kind| settings.text(&format!("filter.{filter}.{kind}")).is_some())
        };
        let has_autocrlf =
            || settings.flag("core.autocrlf").unwrap_or_else(|| settings.text("core.autocrlf").is_some());
        let line_ends = match [state("text"), state("crlf")].into_iter().find(|state| *state != State::Unspecified) {
            Some(State::Unset) => CrlfRule::Kept,
            Some(State::Value(value)) if value.as_ref().as_bstr() == "auto" => CrlfRule::PlainInText,
            Some(_) => CrlfRule::Plain,
            None if value("eol").is_some() => CrlfRule::Plain,
            None if has_autocrlf() => CrlfRule::PlainInText,
            None => CrlfRule::Kept,
        };
        AddSteps {
            has_filter: value("filter").is_some_and(is_defined),
            encoding: value("working-tree-encoding"),
            line_ends,
            has_ident: state("ident") == State::Set,
        }
    }
}

/// Git's guess for line endings: no NUL, no CR on its own, and few control characters.
fn is_text_to_git(bytes: &[u8]) -> bool {
    let bytes = bytes.strip_suffix(b"\x1a").unwrap_or(bytes);
    let has_lone_cr = memchr::memchr_iter(b'\r', bytes).any(|at| bytes.get(at + 1) != Some(&b'\n'));
    let line_ends = memchr::memchr2_iter(b'\r', b'\n', bytes).count();
    let controls = bytes.iter().filter(|byte| byte.is_ascii_control() && !b"\x08\t\x1b\x0c\r\n".contains(byte)).count();
    !has_lone_cr && !bytes.contains(&0) && (bytes.len() - line_ends - controls) / 128 >= controls
}

/// What becomes of CRLF on the way into Git.
#[derive(Clone, Copy, PartialEq, Eq)]
enum CrlfRule {
    Kept,
    Plain,
    PlainInText,
}

/// What Git does to one file on the way in, in this order.
struct AddSteps {
    has_filter: bool,
    encoding: Option<String>,
    line_ends: CrlfRule,
    has_ident: bool,
}

impl AddSteps {
    fn change_anything(&self) -> bool {
        self.encoding.is_some() || self.line_ends != CrlfRule::Kept || self.has_ident
    }

    /// `None` if the bytes are not in the file's encoding.
    fn apply(&self, mut bytes: Vec<u8>) -> Option<Vec<u8>> {
        if let Some(label) = &self.encoding {
            let mut decoded = Vec::new();
            encode_to_git(&bytes, encoding::for_label(label.as_str()).ok()?, &mut decoded, RoundTripCheck::Skip)
                .ok()?;
            bytes = decoded;
        }
        if self.line_ends == CrlfRule::Plain || (self.line_ends == CrlfRule::PlainInText && is_text_to_git(&bytes)) {
            bytes = bytes.replace("\r\n", "\n");
        }
        let mut collapsed = Vec::new();
        if self.has_ident && gix_filter::ident::undo(&bytes, &mut collapsed).ok()? {
            bytes = collapsed;
        }
        Some(bytes)
    }
}
