//! A run's record: the one file that says where the run stands. Every change to it is atomic.

use std::time::{Duration, SystemTime};

pub(crate) use super::codec::StoredPath;
use super::{RunId, Scope, Settings, Superseded, WorkspaceIdentity};
use crate::error::{Code, Error, Reason, Step};
use crate::report::*;

/// How the sandbox is reached.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Route {
    #[default]
    Local,
    Via(Vec<String>),
    Ssh {
        host: String,
        options: Vec<String>,
    },
    /// The runtime's own transport, which it supplies again each time.
    Custom,
}

/// What passes one way through a channel unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Carries {
    Bytes,
    /// Short lines of ASCII.
    Text,
}

/// What a route's channel was found to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Abilities {
    pub(crate) input: Carries,
    pub(crate) output: Carries,
    /// Whether a script sees the end of its input.
    pub(crate) closes_input: bool,
    /// Whether the far end has the `gzip` and the `dd` that a compressed script needs.
    pub(crate) unpacks: bool,
}

/// How much of the sandbox's folder is ours to clean up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Claim {
    /// We made the folder.
    Folder,
    /// It was there, and empty.
    Contents,
    /// It holds others' files too.
    StagedPaths,
    /// It is reused from run to run, and only the marker is ours.
    Marker,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SandboxRecord {
    pub(crate) route: Route,
    /// `None` until a call has found them out for this route.
    pub(crate) abilities: Option<Abilities>,
    pub(crate) exec_via: Option<Vec<String>>,
    /// Empty until a remote sandbox has chosen its scratch folder.
    pub(crate) path: StoredPath,
    /// In the marker, beside the run's id: ids can be used again.
    pub(crate) token: String,
    /// The folder's inode and birth time.
    pub(crate) identity: String,
    /// `None` before the folder is claimed and after it is cleaned up.
    pub(crate) claim: Option<Claim>,
    /// What may be left of a folder whose claiming or clean-up has begun. It holds no work, and is only ever removed.
    pub(crate) remains: Option<Claim>,
    /// Whether a caller has changed the path or the way since the sandbox last proved itself.
    pub(crate) is_unconfirmed: bool,
    /// Whether only an imported file vouches for the path, so that nothing may be written there yet.
    pub(crate) is_imported: bool,
    /// Whether another run has claimed the folder since. What is there is then not this run's, though no marker says so.
    pub(crate) is_taken: bool,
    /// Whether it has `git-lfs`.
    pub(crate) has_lfs: bool,
    pub(crate) has_gzip: bool,
    /// Such as `2.39.5`. Empty if it has no Git, or if that is not known.
    pub(crate) git_version: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Starter {
    /// `exec`, whose wrapper leaves an exit record.
    Copyback,
    /// The runtime, which calls `stopped`.
    Caller,
}

/// The last `exec` or `begin`.
#[derive(Clone, Debug)]
pub(crate) struct Invocation {
    pub(crate) token: String,
    pub(crate) starter: Starter,
    /// The start of the command, for a person to know it by. It is empty if the caller ran the command.
    pub(crate) words: Vec<String>,
    pub(crate) receipt: Option<CommandOutcome>,
}

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) code: Code,
    pub(crate) reason: Reason,
    pub(crate) step: Option<Step>,
    pub(crate) message: String,
}

impl From<&Error> for Failure {
    fn from(error: &Error) -> Self {
        Self { code: error.code(), reason: error.reason(), step: error.step(), message: error.to_string() }
    }
}

/// What a plan does, as reported.
#[derive(Clone, Debug, Default)]
pub(crate) struct Summary {
    pub(crate) changes: Vec<FileChange>,
    pub(crate) conflicts: Vec<Conflict>,
    pub(crate) skipped: Vec<Skipped>,
    pub(crate) refs: Vec<RefChange>,
    pub(crate) commits: u64,
    pub(crate) warnings: Vec<Warning>,
    /// Set by a staging, in place of a plan.
    pub(crate) staging: Option<Staging>,
}

/// How the latest restore went.
#[derive(Clone, Debug, Default)]
pub(crate) struct Outcome {
    pub(crate) failure: Option<Failure>,
    pub(crate) host_written: bool,
    pub(crate) effect: Effect,
    pub(crate) attempts: Vec<Attempt>,
    pub(crate) summary: Summary,
    pub(crate) hooks: Vec<HookOutcome>,
    pub(crate) bytes_received: u64,
}

/// A saved result, by its folder's name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ResultRef {
    pub(crate) name: String,
    /// The number of the baseline that it differs from.
    pub(crate) baseline: u64,
    pub(crate) files: u64,
    pub(crate) commits: u64,
    /// How many rows the history had when it was exported.
    pub(crate) history_rows: u64,
}

/// An apply that can be undone.
#[derive(Clone, Debug)]
pub(crate) struct ApplyRef {
    pub(crate) name: String,
    pub(crate) result: ResultRef,
    /// Whether a refresh came after it. Undoing it then leaves the baseline as it is.
    pub(crate) refreshed_since: bool,
    /// Whether a policy overrode content that exists only in this apply's data.
    pub(crate) overrode: bool,
    /// Whether it changed a file, a ref or the index. It did not if the host had all of the work already.
    pub(crate) wrote: bool,
    /// Whether part of the result was left out, and so is only in the result and the sandbox.
    pub(crate) withheld: bool,
    pub(crate) at: u64,
}

/// What a commit of the journal means for the record.
#[derive(Clone, Debug)]
pub(crate) enum Intent {
    /// `apply` is `None` if there is nothing to undo.
    Restore {
        baseline: u64,
        apply: Option<ApplyRef>,
        superseded: Superseded,
    },
    Undo,
}

/// The engine's own note that `before_apply` was reached. It stays until the apply's fate is recorded.
#[derive(Clone, Debug)]
pub(crate) struct Mark {
    pub(crate) apply: String,
    pub(crate) intent: Intent,
}

/// Who named a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum IdOrigin {
    /// The caller. Such ids often share a prefix, as `job-1` and `job-12` do.
    #[default]
    Chosen,
    Generated,
}

#[derive(Clone, Debug)]
pub(crate) struct RunRecord {
    pub(crate) id: RunId,
    pub(crate) id_origin: IdOrigin,
    pub(crate) workspace: StoredPath,
    /// As of the last staging or refresh. Version 1 did not record it.
    pub(crate) workspace_identity: Option<WorkspaceIdentity>,
    pub(crate) scope: Scope,
    pub(crate) sandbox: SandboxRecord,
    pub(super) state: State,
    pub(crate) turn: u32,
    pub(crate) generation: u32,
    /// `None` until the sandbox is first filled.
    pub(crate) baseline: Option<u64>,
    pub(crate) invocation: Option<Invocation>,
    /// How `collect` went, once it has begun in this turn.
    pub(crate) collected: Option<HookOutcome>,
    /// The restoring options from staging, which hold wherever a restore sets none.
    pub(crate) defaults: Settings,
    /// The options in force: those of the last restore, with what a replay of it added.
    pub(crate) settings: Settings,
    /// The options without what `repair`, `accept` or `recover` added. The next turn goes back to them.
    pub(crate) settings_before_replay: Option<Settings>,
    pub(crate) outcome: Outcome,
    /// The result that the latest restore saved.
    pub(crate) result: Option<ResultRef>,
    /// Unrestored results of earlier restores, oldest first.
    pub(super) earlier_results: Vec<ResultRef>,
    /// Whether a person accepted `result`.
    pub(crate) accepted: bool,
    /// Whether the run was revised after a review, so that its next result waits for one too.
    pub(crate) owes_review: bool,
    /// The branch that a revised result was meant for, and that the next restore lands on unless it names another.
    pub(crate) revised_for: Option<String>,
    /// The paths that a revised result was to leave out, and that the next restore leaves out too.
    pub(crate) revised_skip: Vec<StoredPath>,
    /// Whether the sandbox may hold part of what a `revise` was writing. The run's `revise-notes` then say what.
    pub(crate) is_half_revised: bool,
    pub(crate) mark: Option<Mark>,
    /// The last marked apply that was given up. Its journal may still turn up, when its volume is mounted again.
    pub(crate) abandoned_apply: Option<String>,
    /// The workspace's files that a rollback put back under another name.
    pub(crate) kept_files: Vec<StoredPath>,
    /// The codes of the restores that failed in a row since the last success or acceptance.
    pub(crate) failures: Vec<Code>,
    pub(crate) applies: Vec<ApplyRef>,
    /// The repositories in which the run has refs of its own: pins, and the sandbox's that are kept aside.
    pub(crate) pinned: Vec<StoredPath>,
    pub(crate) recent_notices: RecentNotices,
    pub(crate) history: Vec<HistoryRow>,
}

/// The time since 1970.
pub(crate) fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

impl RunRecord {
    pub(crate) fn new(id: RunId, workspace: StoredPath, scope: Scope, sandbox: SandboxRecord) -> Self {
        Self {
            id,
            id_origin: IdOrigin::Chosen,
            workspace,
            workspace_identity: None,
            scope,
            sandbox,
            state: State::Staging,
            turn: 0,
            generation: 0,
            baseline: None,
            invocation: None,
            collected: None,
            defaults: Settings::default(),
            settings: Settings::default(),
            settings_before_replay: None,
            outcome: Outcome::default(),
            result: None,
            earlier_results: Vec::new(),
            accepted: false,
            owes_review: false,
            revised_for: None,
            revised_skip: Vec::new(),
            is_half_revised: false,
            mark: None,
            abandoned_apply: None,
            kept_files: Vec::new(),
            failures: Vec::new(),
            applies: Vec::new(),
            pinned: Vec::new(),
            recent_notices: RecentNotices::default(),
            history: Vec::new(),
        }
    }

    /// The folder that the run was staged from: its workspace, or the subfolder where its commands start.
    pub(crate) fn origin(&self) -> std::path::PathBuf {
        match &self.scope.subfolder {
            Some(subfolder) => self.workspace.join(&**subfolder),
            None => self.workspace.to_path_buf(),
        }
    }

    pub(crate) fn state(&self) -> State {
        self.state
    }

    /// Only the transitions of `lifecycle` call this.
    pub(crate) fn set_state(&mut self, state: State) {
        self.state = state;
    }

    /// The result of the latest restore, unless it has landed.
    pub(crate) fn waiting_result(&self) -> Option<&ResultRef> {
        self.result.as_ref().filter(|_| !matches!(self.state, State::Restored | State::Resolved))
    }

    /// The number of the baseline that a saved result differs from, or else that a new export will.
    pub(crate) fn baseline_of(&self, result: Option<&ResultRef>) -> u64 {
        result.map(|result| result.baseline).or(self.baseline).unwrap_or_default()
    }

    /// Whether the sandbox is cleaned up, and no archive stands in for it.
    pub(crate) fn has_nothing_to_export(&self) -> bool {
        self.sandbox.claim.is_none() && self.settings.download.archive.is_none()
    }

    /// Adds a row to the history, and lends it for a note.
    pub(crate) fn log(&mut self, kind: HistoryKind) -> &mut HistoryRow {
        let (turn, generation) = (self.turn, self.generation);
        self.history.push_mut(HistoryRow { kind, at: now().as_secs(), turn, generation, code: None, note: None })
    }

    /// Whether a turn has begun since the sandbox was last filled or refreshed.
    pub(crate) fn has_turn(&self) -> bool {
        use HistoryKind::{Refreshed, Reset, Staged, Turn};
        self.history
            .iter()
            .rfind(|row| matches!(row.kind, Staged | Refreshed | Reset | Turn))
            .is_some_and(|row| row.kind == Turn)
    }

    /// Whether the last command is yet to be heard from, through a record in the run's own folder.
    pub(crate) fn keeps_receipt_on_host(&self) -> bool {
        let is_ours = self.invocation.as_ref().is_some_and(|invocation| invocation.starter == Starter::Copyback);
        is_ours && self.is_fenced_off() && self.sandbox.route == Route::Local && self.sandbox.exec_via.is_none()
    }

    pub(crate) fn is_fenced_off(&self) -> bool {
        self.invocation.as_ref().is_some_and(|invocation| invocation.receipt.is_none())
    }
}
