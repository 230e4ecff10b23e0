//! What a run's sandbox is made of, and how its programs are started.

use std::collections::BTreeMap;

use super::StoredPath;
use crate::choices::Existing;

/// Whether repositories travel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum History {
    None,
    /// The usual depth, and as much more as the merge bases need.
    #[default]
    Recent,
    Depth(u32),
}

impl History {
    pub(crate) const USUAL_DEPTH: u32 = 20;

    /// How many commits of each branch travel at the least.
    pub(crate) fn depth(self) -> Option<u32> {
        match self {
            Self::None => None,
            Self::Recent => Some(Self::USUAL_DEPTH),
            Self::Depth(commits) => Some(commits),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Scope {
    /// The revision that is staged in place of the working files, as the caller wrote it.
    pub(crate) base: Option<String>,
    /// What each staging resolves in place of `base`, or of the `HEAD` that a new branch starts from: a ref or a commit id.
    pub(crate) followed: Option<String>,
    pub(crate) exclude: Vec<String>,
    pub(crate) include: Vec<String>,
    pub(crate) unignore: Vec<String>,
    /// Where commands start, if the whole repository was staged from one of its subfolders.
    pub(crate) subfolder: Option<StoredPath>,
    pub(crate) history: History,
    pub(crate) existing: Existing,
    /// Whether the run neither takes a spare sandbox nor leaves one.
    pub(crate) is_single_use: bool,
    /// Patterns for the ignored paths that are sent, and never come back.
    pub(crate) copy_in: Vec<String>,
    /// A shell command that runs once in each new sandbox.
    pub(crate) setup: Option<String>,
    /// The variables that the run's programs get, by name. Their values are never stored.
    pub(crate) variables: BTreeMap<String, ValueSource>,
    pub(crate) isolation: Option<Isolation>,
}

/// Where a variable's value comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ValueSource {
    /// The environment of each call.
    Inherited,
    /// The caller, who must give it to each call. The host's variable of that name may be a secret that it stands in for.
    Given,
    /// `copyback.toml`, with this profile.
    Config(Option<String>),
}

/// What a confined program may do besides changing its copy.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Isolation {
    /// Absolute, and with no link in them.
    pub(crate) writable: Vec<StoredPath>,
    pub(crate) is_offline: bool,
}

/// Whether a shell takes `name` for a variable's.
pub(crate) fn is_variable_name(name: &str) -> bool {
    let starts_well = name.starts_with(|first: char| !first.is_ascii_digit());
    starts_well && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
