//! A commit's files as Git would check them out, without a working tree. No filter is ever run.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use gix_attributes::glob::pattern::Case;
use gix_attributes::search::{MetadataCollection, Outcome};
use gix_attributes::{Search, StateRef};
use gix_filter::eol::{self, AttributesDigest};
use gix_filter::worktree::{encode_to_worktree, encoding};

use super::Repo;
use super::index::{Index, IndexEntry, State};
use super::objects::malformed;
use crate::error::{Error, IoContext, Reason, Result};
use crate::scan::{ATTRIBUTES_FILE, RULE_FILE_SIZE};
use crate::tree::{Digest, Entry, RelPath, is_git_alias};

/// The attributes that decide a working file's bytes.
const ATTRIBUTES: [&str; 6] = ["text", "crlf", "eol", "ident", "working-tree-encoding", "filter"];
const BUILT_IN: &[u8] = b"[attr]binary -diff -merge -text";

/// How a blob becomes a working file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Recipe {
    has_ident: bool,
    line_ends: LineEnds,
    encoding: Option<String>,
    /// The LFS content that takes the blob's place.
    lfs_file: Option<PathBuf>,
}

/// What becomes of LF on the way out of Git.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum LineEnds {
    #[default]
    Kept,
    Crlf,
    CrlfInText,
}

/// Finds the recipes of one commit's files, from its own attributes and the host's settings.
pub(crate) struct Recipes<'a> {
    repo: &'a Repo,
    search: Search,
    outcome: Outcome,
    case: Case,
    has_autocrlf: bool,
    /// Whether text gets CRLF where no attribute names its line ends.
    prefers_crlf: bool,
    uses_lfs: bool,
}

impl Repo {
    /// The index of a clean checkout of `commit`, which is sparse if the host's is.
    pub(crate) fn index_of(&self, commit: Digest) -> Result<Index> {
        let mut entries = Vec::new();
        let mut unsafe_path = None;
        self.visit(self.tree_of(Some(commit))?, |path, node| {
            let is_safe = RelPath::new(path.as_bytes()).is_ok() && !path.names().any(is_git_alias);
            if !is_safe {
                unsafe_path = Some(path.clone());
            }
            entries.push((path.clone(), node.entry));
            is_safe
        })?;
        if let Some(path) = unsafe_path {
            let cause = format!("the commit {commit} holds the path {path}, which is not safe to check out");
            return Err(Error::new(Reason::UnsupportedRepository, format!("{cause}; choose another --base")));
        }
        let sparse = self.sparse_checkout();
        let items = entries.iter().map(|(path, entry)| {
            let is_left_out = sparse.as_ref().is_some_and(|sparse| sparse.leaves_out(path));
            let state = if is_left_out { State::SkipWorktree } else { State::Normal };
            (IndexEntry { path: path.as_bytes(), entry: *entry, state }, None)
        });
        let format = self.object_format();
        Index::parse(Index::build(items.collect(), &BTreeMap::new(), format), format).map_err(|_| malformed(commit))
    }

    /// Each `.gitattributes` of `index` with its text, a folder's before those further in.
    pub(super) fn attribute_files(&self, index: &Index) -> Result<Vec<(RelPath, Vec<u8>)>> {
        let mut files = Vec::new();
        for item in index.iter().filter(|item| item.path.ends_with(ATTRIBUTES_FILE.as_bytes())) {
            if let (Ok(path), Entry::File(blob, _)) = (RelPath::new(item.path), item.entry)
                && path.name() == ATTRIBUTES_FILE.as_bytes()
            {
                files.push((path, self.blob(blob, RULE_FILE_SIZE)?.unwrap_or_default()));
            }
        }
        files.sort_by_key(|(path, _)| path.as_bytes().len());
        Ok(files)
    }

    /// The size of a blob that a checkout cannot do without.
    pub(crate) fn size_for_checkout(&self, blob: Digest) -> Result<u64> {
        self.check()?;
        self.blob_size(blob)
            .ok_or_else(|| if self.is_left_out(blob) { self.not_fetched(blob) } else { malformed(blob) })
    }

    /// The working file that `recipe` makes of `blob`, and its size.
    pub(crate) fn check_out(&self, blob: Digest, recipe: &Recipe) -> Result<(Box<dyn Read>, u64)> {
        if let Some(path) = &recipe.lfs_file {
            let file = File::open(path).doing("read", path)?;
            let size = file.metadata().doing("read", path)?.len();
            return Ok((Box::new(file), size));
        }
        let bytes = recipe.convert(blob, self.read(blob)?);
        let size = bytes.len() as u64;
        Ok((Box::new(Cursor::new(bytes)), size))
    }
}

impl<'a> Recipes<'a> {
    /// `index` is the commit's.
    pub(crate) fn new(repo: &'a Repo, index: &Index, sandbox_has_lfs: bool) -> Result<Self> {
        let [global, info] = repo.outer_attributes();
        let top = RelPath::ROOT.join(ATTRIBUTES_FILE);
        let mut weakest_first = vec![(top.clone(), BUILT_IN.to_vec()), (top.clone(), global)];
        weakest_first.extend(repo.attribute_files(index)?);
        weakest_first.push((top, info));

        let mut search = Search::default();
        let mut names = MetadataCollection::default();
        for (path, text) in weakest_first {
            // Git takes no macro from a subfolder.
            let has_macros = path.parent().is_root();
            let added =
                search.add_patterns_buffer(&text, path.as_path().into(), Some(Path::new("")), &mut names, has_macros);
            added.doing("read the committed", path.as_path())?;
        }
        let mut outcome = Outcome::default();
        outcome.initialize_with_selection(&names, ATTRIBUTES);

        let says = |key, word: &str| repo.setting(key).is_some_and(|value| value.eq_ignore_ascii_case(word));
        let has_autocrlf = repo.settings.flag("core.autocrlf") == Some(true);
        Ok(Self {
            repo,
            search,
            outcome,
            case: if repo.settings.ignores_case() { Case::Fold } else { Case::Sensitive },
            has_autocrlf,
            prefers_crlf: has_autocrlf || (says("core.eol", "crlf") && !says("core.autocrlf", "input")),
            // Without LFS on either side, Git would take the content for a change.
            uses_lfs: sandbox_has_lfs || repo.drivers_on_host(false).contains("lfs"),
        })
    }

    /// The recipe for the file at `path`, which holds `blob`.
    pub(crate) fn of(&mut self, path: &RelPath, blob: Digest) -> Recipe {
        self.outcome.reset();
        self.search.pattern_matching_relative_path(
            path.as_bytes().as_bstr(),
            self.case,
            Some(false),
            &mut self.outcome,
        );
        let mut states = self.outcome.iter_selected().map(|found| found.assignment.state);
        let [text, crlf, eol, ident, encoding, filter] =
            ATTRIBUTES.map(|_| states.next().unwrap_or(StateRef::Unspecified));
        let text = if text == StateRef::Unspecified { crlf } else { text };
        let is_lfs = self.uses_lfs && value(filter) == Some("lfs");
        Recipe {
            has_ident: ident == StateRef::Set,
            line_ends: self.line_ends(text, eol),
            encoding: value(encoding).map(String::from),
            lfs_file: if is_lfs { self.lfs_file(blob) } else { None },
        }
    }

    fn line_ends(&self, text: StateRef, eol: StateRef) -> LineEnds {
        let is_auto = value(text) == Some("auto");
        let crlf = if is_auto { LineEnds::CrlfInText } else { LineEnds::Crlf };
        match (text, value(eol)) {
            (StateRef::Unset, _) | (_, Some("lf")) => LineEnds::Kept,
            (_, Some("crlf")) => crlf,
            _ if value(text) == Some("input") => LineEnds::Kept,
            _ if (is_auto || text == StateRef::Set) && self.prefers_crlf => crlf,
            _ if self.has_autocrlf => LineEnds::CrlfInText,
            _ => LineEnds::Kept,
        }
    }

    /// Where the host keeps the content that `blob` points to, if it has all of it.
    fn lfs_file(&self, blob: Digest) -> Option<PathBuf> {
        let pointer = self.repo.lfs_pointer(blob)?;
        let path = self.repo.lfs_file(&pointer);
        path.metadata().is_ok_and(|file| file.is_file() && file.len() == pointer.size).then_some(path)
    }
}

impl Recipe {
    /// Whether the working file surely holds the blob's own bytes.
    pub(crate) fn is_verbatim(&self) -> bool {
        *self == Self::default()
    }

    /// As in Git, a step that cannot be taken leaves the bytes as they are.
    fn convert(&self, blob: Digest, mut bytes: Vec<u8>) -> Vec<u8> {
        if self.has_ident {
            bytes = bytes.replace("$Id$", format!("$Id: {blob} $"));
        }
        let line_ends = match self.line_ends {
            LineEnds::Kept => AttributesDigest::Binary,
            LineEnds::Crlf => AttributesDigest::TextCrlf,
            LineEnds::CrlfInText => AttributesDigest::TextAutoCrlf,
        };
        let mut with_crlf = Vec::new();
        if eol::convert_to_worktree(&bytes, line_ends, &mut with_crlf, Default::default()).unwrap_or(false) {
            bytes = with_crlf;
        }
        let mut encoded = Vec::new();
        let encoding = self.encoding.as_deref().and_then(|label| encoding::for_label(label).ok());
        if encoding.is_some_and(|encoding| encode_to_worktree(&bytes, encoding, &mut encoded).is_ok()) {
            bytes = encoded;
        }
        bytes
    }
}

fn value(state: StateRef<'_>) -> Option<&str> {
    match state {
        StateRef::Value(value) => value.as_bstr().to_str().ok(),
        _ => None,
    }
}
