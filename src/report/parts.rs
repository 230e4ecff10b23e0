//! The rows of a report.

use std::ffi::OsString;
use std::fmt;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::choices::Policy;
use crate::code::{Code, Step};
use crate::tree::{RelPath, SkipReason, printable};

/// Defines a struct that may grow, and that serializes.
macro_rules! row {
    ($(#[$meta:meta])* pub struct $name:ident { $($body:tt)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        #[non_exhaustive]
        pub struct $name { $($body)* }
    };
}

row! {
    /// A path below the workspace. It displays with control characters escaped.
    pub struct WorkspacePath {
        /// The path, with U+FFFD for bytes that are not UTF-8.
        path: String,
        /// The exact bytes in hexadecimal, only if they are not UTF-8.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        path_hex: Option<String>,
    }
}

impl WorkspacePath {
    /// The exact path, relative to the workspace.
    pub fn to_path_buf(&self) -> PathBuf {
        let exact = self.path_hex.as_ref().and_then(|text| hex::decode(text).ok());
        OsString::from_vec(exact.unwrap_or_else(|| self.path.clone().into())).into()
    }

    pub(crate) fn of(path: &RelPath) -> Self {
        let path_hex = str::from_utf8(path.as_bytes()).is_err().then(|| hex::encode(path.as_bytes()));
        Self { path: path.as_path().to_string_lossy().into(), path_hex }
    }
}

impl fmt::Display for WorkspacePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&printable(self.to_path_buf().as_os_str().as_encoded_bytes()))
    }
}

row! {
    /// One attempt of a restore.
    pub struct Attempt {
        /// `None` if it succeeded.
        pub code: Option<Code>,
        /// The innermost step that failed.
        pub step: Option<Step>,
        /// The name of its temp folder, which is gone by now.
        pub temp: String,
        /// Its ref in a Git workspace, which is gone by now.
        pub imported_ref: Option<String>,
    }
}

open_names! {
    /// What happened to a file.
    pub enum Action {
        /// It is new.
        Added,
        /// It took the sandbox's version.
        Modified,
        /// It is gone.
        Deleted,
        /// It combines both sides' edits.
        Merged,
        /// It holds conflict markers.
        Marked,
    }
}

row! {
    /// One changed file or link.
    pub struct FileChange {
        /// Which one.
        #[serde(flatten)]
        pub path: WorkspacePath,
        /// What happened to it.
        pub action: Action,
    }
}

row! {
    /// What a staging or a refresh did.
    #[derive(Default)]
    pub struct Staging {
        /// The files that a refresh added, replaced or removed. A copied-in folder stands for all that is in it.
        pub changes: Vec<FileChange>,
        /// How many commits were sent.
        pub commits: u64,
        /// The ignored folders and `.env` files that a new sandbox did not get, but for tools' caches.
        pub stayed_home: Vec<WorkspacePath>,
    }
}

open_names! {
    /// How two changes collide.
    pub enum ConflictKind {
        /// Both sides edited the same lines.
        Content,
        /// Both sides changed a file that is not merged by line.
        Binary,
        /// Both sides added the path, differently.
        BothAdded,
        /// Both sides changed a link, or one made a link of a file that the other edited.
        Link,
        /// Both sides moved a submodule.
        Submodule,
        /// The sandbox deleted what the host edited or renamed.
        DeletedInSandbox,
        /// The host deleted what the sandbox edited or renamed.
        DeletedOnHost,
        /// The sides gave one file different names.
        Renamed,
        /// One side added to a folder that the other renamed.
        FolderRenamed,
        /// One side has a folder where the other has something else.
        FileAndFolder,
        /// Two names are one name on the host's file system.
        NameCollision,
        /// The host staged lines that the new commits also change.
        Index,
        /// The sandbox left uncommitted work on a branch that the host is not on.
        OtherBranch,
        /// The branch that the sandbox ended on cannot move on the host.
        Branch,
        /// The host is in the middle of a merge or rebase, and commits or files must land.
        HostBusy,
        /// The sandbox changed a database whose log holds data on one side that the other lacks.
        Database,
        /// The branch to land on is checked out, or Git cannot have it. No policy settles this.
        Destination,
        /// The sandbox's change builds on the host's uncommitted work, which is not to land on a branch.
        Uncommitted,
        /// The file still holds the markers that `revise` wrote.
        Unresolved,
    }
}

row! {
    /// A place where host and sandbox collide.
    pub struct Conflict {
        /// The file or, for a conflict about refs, the repository.
        #[serde(flatten)]
        pub path: WorkspacePath,
        /// How they collide.
        pub kind: ConflictKind,
        /// The policy that decided it; `None` while it is open.
        pub resolution: Option<Policy>,
    }
}

row! {
    /// A path that was left out on purpose.
    pub struct Skipped {
        /// Which one. A folder stands for all that is in it.
        #[serde(flatten)]
        pub path: WorkspacePath,
        /// Why.
        pub reason: SkipReason,
    }
}

open_names! {
    /// What happened to a ref.
    pub enum RefAction {
        /// It is new on the host.
        Created,
        /// It follows the sandbox's.
        Moved,
        /// It points to a new merge commit.
        Merged,
        /// It points to one new commit that stands for all of the sandbox's.
        Squashed,
        /// The host is now on it.
        CheckedOut,
        /// The host's ref stays, and the sandbox's is kept under another name.
        Kept,
        /// It is back where it was before the restore.
        Reverted,
        /// The sandbox deleted its ref, and the host's stays.
        Spared,
        /// It points to the sandbox's commits, replayed on the host's.
        Rebased,
    }
}

row! {
    /// A ref that was moved, or kept aside.
    pub struct RefChange {
        /// The repository's folder in the workspace; `.` is the workspace itself.
        pub repository: String,
        /// The ref's full name, or `HEAD`.
        pub name: String,
        /// What happened to it.
        pub action: RefAction,
        /// The object that it named before.
        pub old: Option<String>,
        /// The object that it, or `kept_as`, names now.
        pub new: Option<String>,
        /// Where the sandbox's ref is kept.
        pub kept_as: Option<String>,
    }
}

open_names! {
    /// How a command came to its end.
    pub enum CommandEnding {
        /// By itself.
        Exited,
        /// `stop` ended it.
        Stopped,
        /// It ran past its timeout, and was ended.
        TimedOut,
        /// There is no receipt: it may still be running.
        Unknown,
    }
}

row! {
    /// How the last command ended.
    pub struct CommandOutcome {
        /// By what.
        pub ending: CommandEnding,
        /// Its exit status; 128 plus the number, if a signal ended it.
        pub exit: Option<i32>,
    }
}

open_names! {
    /// A point at which the caller's code runs.
    pub enum HookKind {
        /// Once, after the verified stop and before the restore.
        Collect,
        /// Under the lock, before the first write.
        BeforeApply,
        /// After the commit and the unlock.
        AfterApply,
    }
}

row! {
    /// How one hook went.
    pub struct HookOutcome {
        /// Which one.
        pub hook: HookKind,
        /// Whether it succeeded.
        pub ok: bool,
        /// Why not.
        pub error: Option<String>,
    }
}

open_names! {
    /// A kind of trouble that does not fail the call.
    pub enum WarningKind {
        /// A repository's commits did not come back.
        CommitsNotRestored,
        /// Commits came back without their Git LFS content.
        LfsIncomplete,
        /// Conflicting commits are still to be merged.
        MergeUnfinished,
        /// `revise` left something in the sandbox that no marker shows.
        HandedBack,
        /// A branch moved on since the restore, and `undo` left it there.
        BranchMovedOn,
        /// More paths were ignored than the report lists.
        ListShortened,
        /// The sandbox was not cleaned up.
        SandboxKept,
        /// The restore removes uncommitted work or commits of the host, and keeps a copy.
        HostWorkRescued,
        /// A refresh kept ignored files of the host's out of the sandbox, though a turn had brought their paths into scope.
        IgnoredNotSent,
        /// The sandbox committed files that its folder held before staging.
        PreexistingCommitted,
        /// A rollback put a file back as `NAME.copyback-kept`, because its name was taken since.
        FileKept,
        /// The workspace is a subfolder of a repository, and was staged without it.
        GitStaysBehind,
        /// `commit.gpgSign` is set, and a commit that Copyback made could not be signed.
        CommitUnsigned,
        /// The host has commit hooks, which did not run for the sandbox's commits.
        HooksNotRun,
        /// Commits change files whose filter the sandbox lacks, and may hold their plain content.
        FilterNotApplied,
        /// The depth that was asked for leaves the sandbox without a merge base.
        MergeBaseMissing,
        /// A shallow or partial clone lacks history that the depth asks for, or arrives without its remote.
        HistoryIncomplete,
        /// The sandbox's commits hold changes that `diff` does not show, and `log` does.
        CommitsHoldMore,
        /// Something of a run does not move with its export or import.
        LeftBehind,
        /// A link leads to something that the sandbox lacks.
        DanglingLink,
        /// A Python virtual environment leads programs in the sandbox to the host's files.
        UsesHostFiles,
        /// A wildcard of `--copy-in` matches a path that is not ignored, and that therefore travels both ways.
        NotOneWay,
        /// A pattern of `--copy-in` matches nothing that could be sent.
        NothingCopied,
        /// The sandbox's commits add a path that `--copy-in` sent.
        CopyCommitted,
        /// A variable that the run was staged with has no value in this call.
        VariableMissing,
        /// `copyback.toml` was passed over: it was never trusted, or lies above the workspace.
        ConfigIgnored,
        /// An ignore file is not plain UTF-8 lines, so its rules do not apply.
        RulesUnreadable,
    }
}

row! {
    /// Trouble that did not fail the call.
    pub struct Warning {
        /// What kind.
        pub kind: WarningKind,
        /// In words, with the next step if there is one.
        pub message: String,
    }
}

open_names! {
    /// A kind of row in a run's history.
    pub enum HistoryKind {
        /// The sandbox was first filled.
        Staged,
        /// A turn began.
        Turn,
        /// A command's stop was verified.
        Stopped,
        /// A restore succeeded.
        Restored,
        /// A restore failed.
        Held,
        /// A result was parked for review.
        Review,
        /// A person accepted that result.
        Accepted,
        /// A restore was reversed.
        Undone,
        /// A person repaired the run by hand.
        Resolved,
        /// The sandbox took the host's changes.
        Refreshed,
        /// A new generation began with a clean sandbox.
        Reset,
        /// A result that waited was handed back to the sandbox.
        Revised,
    }
}

row! {
    /// One thing that happened to a run.
    pub struct HistoryRow {
        /// What.
        pub kind: HistoryKind,
        /// When, in seconds since 1970.
        pub at: u64,
        /// The run's turn by then.
        pub turn: u32,
        /// The run's generation by then.
        pub generation: u32,
        /// The failure's code, in a `held` or `review` row.
        pub code: Option<Code>,
        /// The person's note, in a `resolved` row.
        pub note: Option<String>,
    }
}
