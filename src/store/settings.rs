//! The restoring options that a run remembers.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{RunId, StoredPath};
use crate::choices::{HistoryStyle, OnFailure, OutsideLinks, Policy};
use crate::error::{Error, Reason, Result};
use crate::limits::Limits;
use crate::merge::Choices;
use crate::report::HookKind;
use crate::tree::RelPath;

const RETRY_DELAYS: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(5)];
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum StoredHook {
    Shell(String),
    /// A function of the runtime's, which it must supply again.
    Function,
}

/// A restore's options. What is `None` or empty is inherited, or else has its default.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Settings {
    pub(crate) on_conflict: Option<Policy>,
    pub(crate) retry_delays: Option<Vec<Duration>>,
    pub(crate) lock_timeout: Option<Duration>,
    pub(crate) idle_timeout: Option<Duration>,
    pub(crate) review: Option<bool>,
    pub(crate) outside_links: Option<OutsideLinks>,
    pub(crate) download: Download,
    pub(crate) limits: Limits,
    pub(crate) hooks: BTreeMap<HookKind, StoredHook>,
    pub(crate) take: Vec<(StoredPath, Policy)>,
    pub(crate) skip: Vec<StoredPath>,
    /// If there are any, the changes elsewhere are left out.
    pub(crate) only: Vec<StoredPath>,
    pub(crate) events: Option<StoredPath>,
    /// The branch to land on, in place of the working files.
    pub(crate) branch: Option<String>,
    pub(crate) message: Option<String>,
    pub(crate) history: Option<HistoryStyle>,
    pub(crate) on_failure: Option<OnFailure>,
}

/// Files that stand in for the transport.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Download {
    pub(crate) archive: Option<StoredPath>,
    pub(crate) complete: bool,
    pub(crate) root: Option<StoredPath>,
    pub(crate) bundle: Option<StoredPath>,
}

impl Download {
    /// Whether part of it comes from a pipe.
    pub(crate) fn is_read_once(&self) -> bool {
        self.archive.iter().chain(&self.bundle).any(|path| path.metadata().is_ok_and(|meta| !meta.is_file()))
    }

    pub(crate) fn is_given(&self) -> bool {
        self.archive.is_some() || self.bundle.is_some()
    }
}

/// The part of a result that the caller wants.
#[derive(Clone, Debug, Default)]
pub(crate) struct PathChoice {
    pub(crate) skip: Vec<RelPath>,
    /// If there are any, all else is left out.
    pub(crate) only: Vec<RelPath>,
}

impl PathChoice {
    pub(crate) fn is_everything(&self) -> bool {
        self.skip.is_empty() && self.only.is_empty()
    }

    /// The folders that lead to a wanted path are wanted too.
    pub(crate) fn leaves_out(&self, path: &RelPath) -> bool {
        let is_wanted = |wanted: &RelPath| path.starts_with(wanted) || wanted.starts_with(path);
        let is_skipped = self.skip.iter().any(|skipped| path.starts_with(skipped));
        is_skipped || !(self.only.is_empty() || self.only.iter().any(is_wanted))
    }
}

fn relative(path: &StoredPath) -> Result<RelPath> {
    RelPath::normalize(path.as_os_str().as_encoded_bytes()).map_err(|fault| {
        Error::new(Reason::BadOption, format!("{} {fault}; give it relative to the workspace", path.display()))
    })
}

impl Settings {
    /// Fails if they make no sense.
    pub(crate) fn check(&self) -> Result<()> {
        if self.delays().len() > RETRY_DELAYS.len() {
            let message = "there are at most three attempts, so give at most two retry delays";
            return Err(Error::new(Reason::BadOption, message));
        }
        if self.message.as_ref().is_some_and(|text| text.trim().is_empty() || text.contains('\0')) {
            return Err(Error::new(Reason::BadOption, "--message needs some text, with no NUL byte; or leave it out"));
        }
        self.path_choice()?;
        self.choices(&RunId::new("run")?).map(drop)
    }

    /// Fails if they are about one result, and so cannot be a run's defaults.
    pub(crate) fn check_as_defaults(&self) -> Result<()> {
        let names_paths = !self.take.is_empty() || !self.skip.is_empty() || !self.only.is_empty();
        if names_paths || self.download != Download::default() {
            let message = "an archive, a bundle or a choice of paths is about one result; give it to the restore";
            return Err(Error::new(Reason::BadOption, message));
        }
        self.check()
    }

    /// These, with `stored` for what is not set.
    pub(crate) fn over(&self, stored: &Self) -> Self {
        let mut all = stored.clone();
        let new = self.clone();
        all.on_conflict = new.on_conflict.or(all.on_conflict);
        all.retry_delays = new.retry_delays.or(all.retry_delays);
        all.lock_timeout = new.lock_timeout.or(all.lock_timeout);
        all.idle_timeout = new.idle_timeout.or(all.idle_timeout);
        all.review = new.review.or(all.review);
        all.outside_links = new.outside_links.or(all.outside_links);
        all.events = new.events.or(all.events);
        all.branch = new.branch.or(all.branch);
        all.message = new.message.or(all.message);
        all.history = new.history.or(all.history);
        all.on_failure = new.on_failure.or(all.on_failure);
        if !new.only.is_empty() {
            all.only = new.only;
        }
        // What the caller said of one archive does not hold for another.
        all.download.complete = new.download.complete || (new.download.archive.is_none() && all.download.complete);
        all.download.archive = new.download.archive.or(all.download.archive);
        all.download.root = new.download.root.or(all.download.root);
        all.download.bundle = new.download.bundle.or(all.download.bundle);
        all.limits.extend(&new.limits);
        all.hooks.extend(new.hooks);
        all.take.extend(new.take);
        all.skip.extend(new.skip);
        all
    }

    /// Forgets what was said about one turn's result.
    pub(crate) fn start_turn(&mut self) {
        self.download = Download::default();
        self.take.clear();
        self.forget_path_choice();
    }

    pub(crate) fn forget_path_choice(&mut self) {
        self.skip.clear();
        self.only.clear();
    }

    pub(crate) fn delays(&self) -> &[Duration] {
        self.retry_delays.as_deref().unwrap_or(&RETRY_DELAYS)
    }

    pub(crate) fn lock_wait(&self) -> Duration {
        self.lock_timeout.unwrap_or(LOCK_TIMEOUT)
    }

    pub(crate) fn idle_wait(&self) -> Duration {
        self.idle_timeout.unwrap_or(IDLE_TIMEOUT)
    }

    pub(crate) fn path_choice(&self) -> Result<PathChoice> {
        let all = |paths: &[StoredPath]| paths.iter().map(relative).collect::<Result<_>>();
        Ok(PathChoice { skip: all(&self.skip)?, only: all(&self.only)? })
    }

    pub(crate) fn choices(&self, run: &RunId) -> Result<Choices> {
        // A rename on the host can lead to a skipped path, which must not block the merge.
        let skipped = self.skip.iter().map(|path| (path, Policy::Host));
        let named = self.take.iter().map(|(path, policy)| (path, *policy)).chain(skipped);
        let by_path = named.map(|(path, policy)| Ok((relative(path)?, policy))).collect::<Result<_>>()?;
        Ok(Choices { policy: self.on_conflict.unwrap_or_default(), by_path, beside: format!(".sandbox-{run}") })
    }
}
