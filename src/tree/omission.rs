//! What is left out on purpose.

use super::RelPath;

open_names! {
    /// Why a path did not travel.
    pub enum SkipReason {
        /// The ignore rules cover this new path.
        Ignored,
        /// A new link that resolves outside the workspace.
        OutsideLink,
        /// A pipe, socket or device.
        SpecialFile,
        /// A name that passes for `.git`, or one of Copyback's own.
        ReservedName,
        /// It could not be read. The other side's copy stays.
        Unreadable,
        /// It kept changing while it was copied. The other side's copy stays.
        StillChanging,
        /// It was staged, and the archive lacks it. The host's copy stays.
        MissingFromArchive,
        /// The sandbox deleted the folder, but this is the host's own, and stays.
        KeptOnHost,
        /// It was in the sandbox's folder before staging.
        Preexisting,
        /// The caller asked to skip it.
        Requested,
        /// A repository's commits did not arrive.
        CommitsNotRestored,
        /// The program removed a repository's `.git`. The host's stays.
        RepositoryRemoved,
        /// A commit points to Git LFS content that did not arrive.
        LfsObjectMissing,
        /// A power cut in the sandbox emptied, cut or removed it. The host's copy stays.
        Damaged,
        /// A bare repository, or a file that would give a Git folder new settings or hooks.
        GitFolder,
        /// A linked worktree with nothing uncommitted. Its commits travel with its repository's.
        LinkedWorktree,
        /// A linked worktree that has uncommitted changes, or that cannot be judged.
        UncommittedWorktree,
        /// A part of a Git folder that may hold the only copy of some work, such as a removed submodule's commits.
        LeftInGitFolder,
        /// Git ignores it, so it goes into no commit on a branch.
        IgnoredByGit,
        /// Only a filter such as git-crypt or LFS, or a missing encoding, could commit it to a branch.
        FilterNotApplied,
        /// It belongs to a repository inside the workspace's, which a branch of the outer one cannot take.
        NestedRepository,
    }
}

impl SkipReason {
    /// Whether the sandbox may hold the only copy of work that was meant to come back.
    pub(crate) fn strands_work(self) -> bool {
        matches!(
            self,
            Self::Unreadable
                | Self::StillChanging
                | Self::Requested
                | Self::CommitsNotRestored
                | Self::LfsObjectMissing
                | Self::UncommittedWorktree
                | Self::LeftInGitFolder
                | Self::GitFolder
                | Self::IgnoredByGit
                | Self::FilterNotApplied
                | Self::NestedRepository
        )
    }
}

pub(crate) type Omission = (RelPath, SkipReason);
