//! The named choices that callers make. They are the same words in the library, the flags and the JSON.

open_names! {
    /// What to do where host and sandbox changed the same thing.
    #[derive(Default)]
    pub enum Policy {
        /// Write nothing, and hold the run.
        #[default]
        Hold,
        /// Write conflict markers. Where they cannot express the conflict, the sandbox's version lands beside the host's.
        Markers,
        /// The host's side of each overlap wins.
        Host,
        /// The sandbox's side of each overlap wins.
        Sandbox,
        /// As [`Self::Markers`], and Git sees the conflicts: they are unmerged in the index, and a merge of commits is under way.
        Git,
    }
}

open_names! {
    /// What to do with a sandbox folder that already holds files.
    #[derive(Default)]
    pub enum Existing {
        /// Fail, and change nothing.
        #[default]
        Refuse,
        /// Overwrite the staged paths. The rest is neither copied back nor cleaned up.
        Keep,
        /// Empty it first.
        Replace,
        /// Adopt what equals the source, and send the rest. Ignored files stay, and all else goes. Clean-up leaves the
        /// folder for the next run.
        Reuse,
    }
}

open_names! {
    /// What to do with a new link that resolves outside the workspace.
    #[derive(Default)]
    pub enum OutsideLinks {
        /// Leave it out and report it.
        #[default]
        Skip,
        /// Restore it.
        Keep,
        /// Fail the restore.
        Refuse,
    }
}

open_names! {
    /// How the sandbox's commits join a branch.
    #[derive(Default)]
    pub enum HistoryStyle {
        /// They keep their ids. If the branch has moved, a merge commit joins the two.
        #[default]
        Merge,
        /// If the branch has moved, they are replayed on it, with their authors and messages.
        Rebase,
        /// They become one commit.
        Squash,
    }
}

open_names! {
    /// What becomes of the work of a command that failed or was stopped.
    #[derive(Default)]
    pub enum OnFailure {
        /// It is restored like any other.
        #[default]
        Restore,
        /// It waits for review.
        Review,
    }
}

open_names! {
    /// One side of a conflict.
    pub enum Side {
        /// The workspace.
        Host,
        /// The sandbox.
        Sandbox,
    }
}

open_names! {
    /// Where a repair takes the work from.
    pub enum WorkSource {
        /// The newest saved result.
        Saved,
        /// A new export.
        Sandbox,
    }
}

open_names! {
    /// What a call does when it would drop work that was never restored.
    pub enum Unrestored {
        /// Refuse.
        Protect,
        /// Drop it, as `--force` does.
        Drop,
    }
}
