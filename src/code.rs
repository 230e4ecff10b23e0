//! The names by which failures are classified.

open_names! {
    /// The class of a failure. Only the first two are ever retried, and only before a host write.
    pub enum Code {
        /// A dropped, corrupt or stalled transfer, or anything unclassified.
        RestoreFailed,
        /// The workspace's lock, or one of Git's, was not free in time.
        RestoreLockTimeout,
        /// The host refused a read or a write.
        RestorePermissionDenied,
        /// The sandbox sent something that could escape the workspace, or passed a limit.
        RestoreUnsafeArchive,
        /// Host and sandbox changed the same thing.
        RestoreConflict,
        /// The last command is not known to have stopped.
        StopUnverified,
        /// The result waits for a person.
        ReviewRequired,
        /// The sandbox could not be filled.
        StageFailed,
        /// No run, or more than one, has that name.
        UnknownRun,
        /// The workspace is missing or cannot be staged.
        BadWorkspace,
        /// The sandbox folder cannot be used.
        BadSandbox,
        /// The run's state does not allow the call.
        WrongState,
        /// The run's stored data is damaged, or comes from a newer version.
        BadRecord,
        /// An option makes no sense.
        Usage,
    }
}

impl Code {
    /// The CLI's exit status for this code.
    pub fn exit_status(self) -> u8 {
        match self {
            Self::RestoreFailed => 10,
            Self::RestoreLockTimeout => 11,
            Self::RestorePermissionDenied => 12,
            Self::RestoreUnsafeArchive => 13,
            Self::RestoreConflict => 14,
            Self::StopUnverified => 15,
            Self::ReviewRequired => 16,
            Self::Usage => 2,
            Self::StageFailed | Self::UnknownRun | Self::BadWorkspace | Self::BadSandbox => 1,
            Self::WrongState | Self::BadRecord => 1,
        }
    }

    /// Whether trying again can help, so long as nothing was written to the host.
    pub fn is_retryable(self) -> bool {
        matches!(self, Self::RestoreFailed | Self::RestoreLockTimeout)
    }
}

open_names! {
    /// The cause of a failure. Each reason refines one [`Code`].
    pub enum Reason {
        /// The sandbox's reply ended early.
        TransferDropped,
        /// The sandbox's reply was damaged.
        TransferCorrupt,
        /// Nothing moved for the idle timeout.
        TransferStalled,
        /// The transport could not be started, or was not supplied again.
        TransportUnavailable,
        /// The sandbox lacks a utility.
        ToolMissing,
        /// The sandbox folder is gone.
        SandboxVanished,
        /// The sandbox folder belongs to another run.
        ForeignSandbox,
        /// Files changed while they were being copied.
        StillChanging,
        /// A script failed in the sandbox.
        SandboxFailed,
        /// Git failed on one side.
        Git,
        /// The commits arrived cut off or damaged.
        BadBundle,
        /// The commits build on one that the host lacks.
        MissingPrerequisite,
        /// The archive is cut off, damaged or not a tar.
        BadArchive,
        /// More than one folder of the archive could be its root.
        AmbiguousArchiveRoot,
        /// A disk of the host is full.
        DiskFull,
        /// Another error of the host's file system.
        Io,
        /// The `before_apply` hook failed.
        HookFailed,
        /// The restore was asked for with a hook that has not been supplied again.
        HookMissing,
        /// The caller cancelled.
        Cancelled,
        /// The process that was restoring died.
        OwnerDied,
        /// An interrupted apply could not be rolled back.
        RollbackFailed,
        /// The workspace holds a journal that was written elsewhere, or cannot be read.
        ForeignJournal,
        /// Another process holds the workspace's lock.
        WorkspaceLocked,
        /// One of Git's lock files exists.
        GitLocked,
        /// The host refused a read or a write.
        PermissionDenied,
        /// A path is absolute, has `..` or goes through a link, or a member is a device or a hard link out.
        UnsafeMember,
        /// A commit holds `..` or a name that passes for `.git`.
        UnsafeCommit,
        /// A new link points outside the workspace, and such links are refused.
        OutsideLink,
        /// A limit was passed.
        LimitPassed,
        /// Host and sandbox changed the same thing.
        Conflict,
        /// The host changed between the plan and the write.
        HostChanged,
        /// The last command has no stop receipt.
        NoReceipt,
        /// The caller asked for a review.
        ReviewRequested,
        /// The command failed or was stopped, and the caller asked for a review of such work.
        CommandFailed,
        /// The result deletes most of the staged files.
        MassDeletion,
        /// The sandbox could not show that it is the one staged.
        UnprovedSandbox,
        /// The sandbox stopped in a rebase, merge, cherry-pick, revert, `am` or bisect.
        UnfinishedOperation,
        /// A commit changes a file whose filter, such as git-crypt or LFS, the sandbox lacks.
        FilterNotApplied,
        /// No run has that name.
        UnknownRun,
        /// Several runs fit.
        AmbiguousRun,
        /// The workspace is not a folder.
        WorkspaceMissing,
        /// The repository uses a format that cannot be restored into.
        UnsupportedRepository,
        /// The sandbox folder holds files.
        SandboxNotEmpty,
        /// The sandbox path is unusable, or overlaps the workspace.
        BadSandboxPath,
        /// Another process is working on the run.
        RunBusy,
        /// The run is held, or waits for review.
        RunHeld,
        /// Work would be dropped that was never restored.
        UnrestoredWork,
        /// The run's state does not allow the call.
        WrongState,
        /// The token is not that of the last `begin`.
        StaleToken,
        /// Stored data is damaged.
        DamagedRecord,
        /// Stored data comes from a newer version.
        NewerRecord,
        /// An option makes no sense.
        BadOption,
        /// The folder at the workspace's path could not show that it is the project that was staged.
        UnprovedWorkspace,
        /// The sandbox has lost writes, as after a power cut.
        DamagedSandbox,
        /// The call's deadline passed before its first write.
        DeadlinePassed,
        /// The `--setup` command did not succeed.
        SetupFailed,
        /// `--isolate` cannot confine a command on this machine.
        IsolationUnavailable,
        /// `copyback.toml` is not as it was trusted, or a profile is asked of one that never was.
        UntrustedConfig,
        /// A commit adds a path that `--copy-in` sent.
        CopyCommitted,
    }
}

impl Reason {
    pub(crate) fn code(self) -> Code {
        match self {
            Self::WorkspaceLocked | Self::GitLocked => Code::RestoreLockTimeout,
            Self::PermissionDenied => Code::RestorePermissionDenied,
            Self::UnsafeMember | Self::UnsafeCommit | Self::OutsideLink | Self::LimitPassed => {
                Code::RestoreUnsafeArchive
            }
            Self::Conflict | Self::HostChanged => Code::RestoreConflict,
            Self::NoReceipt => Code::StopUnverified,
            Self::ReviewRequested | Self::MassDeletion | Self::UnprovedSandbox => Code::ReviewRequired,
            Self::UnprovedWorkspace | Self::DamagedSandbox | Self::UnfinishedOperation => Code::ReviewRequired,
            Self::FilterNotApplied | Self::CommandFailed | Self::CopyCommitted => Code::ReviewRequired,
            Self::UnknownRun | Self::AmbiguousRun => Code::UnknownRun,
            Self::WorkspaceMissing | Self::UnsupportedRepository | Self::UntrustedConfig => Code::BadWorkspace,
            Self::SandboxNotEmpty | Self::BadSandboxPath | Self::IsolationUnavailable => Code::BadSandbox,
            Self::SetupFailed => Code::StageFailed,
            Self::RunBusy | Self::RunHeld | Self::UnrestoredWork | Self::WrongState | Self::StaleToken => {
                Code::WrongState
            }
            Self::DamagedRecord | Self::NewerRecord => Code::BadRecord,
            Self::BadOption => Code::Usage,
            _ => Code::RestoreFailed,
        }
    }
}

open_names! {
    /// A step of a restore attempt.
    pub enum Step {
        /// Checking that the last command has stopped.
        StopFence,
        /// Listing the sandbox and moving its files.
        WorkspaceTransfer,
        /// Reading and checking what arrived.
        WorkspaceExtract,
        /// Packing the sandbox's commits.
        GitExport,
        /// Checking the commits and adding their objects to the host.
        GitImport,
        /// Storing the result in the state folder.
        SaveResult,
        /// Waiting for the workspace's lock or Git's.
        Lock,
        /// Rolling back an earlier, interrupted apply.
        Recovery,
        /// Planning the files.
        DirectoryMerge,
        /// Planning commits, refs and the index.
        GitIntegration,
        /// Recording the first host write, and running the caller's hook.
        BeforeApply,
        /// Writing to the workspace.
        Apply,
    }
}
