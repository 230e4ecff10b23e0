//! What can happen in a sequence.

use std::fmt;

/// The runs, named for their sandboxes. A name is used again after its run is dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Run {
    /// In a scratch folder.
    Local,
    /// Behind the link.
    Remote,
    /// Behind the link, in a folder that also holds someone else's file.
    Shared,
}

impl Run {
    pub const ALL: [Self; 3] = [Self::Local, Self::Remote, Self::Shared];
}

impl fmt::Display for Run {
    /// Writes the run's id.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Host(HostAction),
    Command(Run, Command, Option<Mishap>),
    /// Settles a conflict for one side, with `repair --on-conflict`.
    Prefer(Run, Side),
    /// `revise`, and an agent that keeps both sides of each conflict, and then a restore.
    HandBack(Run, Then),
    /// Applies the output of `diff`, then says so with `repair --resolved`.
    MergeByHand(Run),
    /// An agent stops in a rebase with an autostash. After the hold, a person finishes it and restores again.
    StopInRebase(Run),
    /// A further run, whose agent does `git reset --hard` and `git clean -fd`, and which is then dropped.
    Wipe,
    /// A further run, which starts from a commit and lands on a branch, and which is then dropped.
    OnBranch(Then),
    /// A further run litters its sandbox. The sandbox that is then staged with these flags must equal a new one.
    Recycle(&'static str),
    /// The run is exported and dropped, passes through another state folder, and is imported again.
    Move(Run),
    /// The host stops in a rebase, restores the run, and aborts the rebase.
    RestoreIntoRebase(Run),
}

#[derive(Clone, Copy, Debug)]
pub enum HostAction {
    Work(Work),
    Add,
    Stash,
    Unstash,
    Rebase,
}

#[derive(Clone, Copy, Debug)]
pub enum Command {
    Stage,
    Run {
        work: Work,
        landing: Landing,
        keep: bool,
    },
    Exec(Work),
    /// An `exec` that is killed while its command lives on.
    AbandonedExec(Work),
    Stop,
    /// `begin`, and then the work, by a process of the test's own.
    Begin(Work),
    Stopped,
    Restore(Landing),
    Diff,
    Accept(Landing),
    Repair(Landing),
    RepairFromSandbox,
    /// A restore of one of the files that everyone edits.
    RestorePart,
    Revise,
    Undo,
    Refresh {
        fresh: bool,
        force: bool,
    },
    Discard {
        force: bool,
    },
    Recover,
    Gc {
        force: bool,
    },
}

/// The restoring flags of a command.
#[derive(Clone, Copy, Debug)]
pub enum Landing {
    Plain,
    Markers,
    Review,
    DryRun,
    AssumeStopped,
    Rebase,
    Squash,
}

#[derive(Clone, Copy, Debug)]
pub enum Side {
    Host,
    Sandbox,
}

/// What the host or an agent does in its own folder.
#[derive(Clone, Copy, Debug)]
pub struct Work(pub Edit, pub Then);

#[derive(Clone, Copy, Debug)]
pub enum Edit {
    /// Adds a line to a file that everyone edits. Two at the same place are a conflict.
    Insert {
        file: u8,
        after: u8,
    },
    /// Adds a line to each of those files, and makes a folder of new ones, so that an apply has a middle.
    Spread,
    NewFile,
    /// Removes the writer's own latest line.
    Retract,
    /// An agent stashes a new file.
    Stash,
    /// An agent commits a new file on the detached head of a worktree in an ignored folder.
    Worktree,
}

#[derive(Clone, Copy, Debug)]
pub enum Then {
    Leave,
    Commit,
    Amend,
}

/// What goes wrong during a command. Calls over the link count from 1.
#[derive(Clone, Copy, Debug)]
pub enum Mishap {
    /// Only so many bytes of this call reach the sandbox.
    CutRequest { call: u8, bytes: u16 },
    /// Only so many bytes of this call's reply come back.
    CutReply { call: u8, bytes: u16 },
    /// The link fails from this call on.
    LinkDown { call: u8 },
    /// `kill -9`, once the sandbox has carried out this call.
    KillAfterCall { call: u8 },
    /// `kill -9`, once the folders that it writes to have been seen to change so many times.
    KillAfterChanges { changes: u8 },
    /// `kill -9`, so many changes after the workspace's journal has appeared.
    KillInApply { changes: u8 },
}
