//! The words of each notice, chosen from the facts of a hold.

use super::{Conflict, ConflictKind, Effect, Notice, State, Suggestion, Tone, count};
use crate::code::{Code, Reason, Step};

/// A command to suggest: its purpose, and its words after `copyback`.
type Next = (&'static str, &'static str);

/// What happened, who must do what, and the commands.
type Story = (String, &'static str, Vec<Next>);

const SEE: Next = ("see it", "diff RUN");
const AGAIN: Next = ("try again", "repair RUN");
const ELSEWHERE: Next = ("if it has moved", "repair RUN --sandbox PATH");
const DROP: Next = ("give it up", "discard RUN --force");
const PREFER_HOST: Next = ("prefer yours", "repair RUN --on-conflict host");
const PREFER_SANDBOX: Next = ("prefer the sandbox's", "repair RUN --on-conflict sandbox");

/// What is known of the last command's end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stop<'a> {
    /// It has a receipt, or there was no command.
    Verified,
    /// `stop` may yet verify it.
    Unverified,
    /// The runtime has not reported the end of the process with this token.
    CallerOwes(&'a str),
}

/// The facts that a notice is made from.
pub(crate) struct HoldDetails<'a> {
    pub(crate) run: &'a str,
    pub(crate) state: State,
    pub(crate) code: Code,
    pub(crate) reason: Reason,
    pub(crate) step: Option<Step>,
    pub(crate) attempts: usize,
    pub(crate) host_written: bool,
    pub(crate) effect: Effect,
    pub(crate) stop: Stop<'a>,
    pub(crate) conflicts: &'a [Conflict],
    /// The files and commits in the result that this restore saved.
    pub(crate) saved: Option<(u64, u64)>,
    pub(crate) has_earlier_result: bool,
    /// Whether the commits are to be rebased, which leaves no markers.
    pub(crate) is_rebase: bool,
    /// The branch that the work is to land on, if not in the working files.
    pub(crate) branch: Option<&'a str>,
    pub(crate) can_revise: bool,
}

impl HoldDetails<'_> {
    pub(crate) fn notice(&self) -> Notice {
        let files = match self.effect {
            Effect::Untouched | Effect::Applied => "Nothing was changed",
            Effect::RolledBack => "Nothing was changed (a partial write was rolled back)",
            Effect::Interrupted => "Some files may be half restored",
        };
        let (what, advice, mut next) = self.story();
        self.offer_revise(&mut next);
        let place = match self.saved {
            Some((files, commits)) => {
                format!("The sandbox's work is saved ({}, {}).", count(files, "file"), count(commits, "commit"))
            }
            None if self.has_earlier_result => {
                next.push(("use the older copy", "repair RUN --from saved"));
                "This restore saved nothing; the copy that an earlier one saved is kept.".into()
            }
            None if self.reason == Reason::SandboxVanished => "No copy of its work was saved.".into(),
            None => "The work is still in the sandbox.".into(),
        };
        let (tone, standing) = match self.state {
            State::Review => (Tone::Info, "waits until then"),
            State::Waiting => (Tone::Warning, "waits, and `copyback recover` goes on once the lock is free"),
            State::Escalated => (Tone::Error, "keeps failing, so `copyback recover` leaves it to you"),
            _ if self.code.is_retryable() && !self.host_written => (Tone::Warning, "is held until then"),
            _ => (Tone::Error, "is held until then"),
        };
        let suggest = |(purpose, command): (&str, &str)| Suggestion {
            purpose: purpose.into(),
            command: format!("copyback {}", self.complete(command)),
        };
        let step = self.step.map(|step| format!(", step {step}")).unwrap_or_default();
        Notice {
            tone,
            title: format!("{files}: {what}."),
            // With its run's id, one run's notice never passes for a repeat of another's.
            body: format!("{place} {advice} Run {} {standing}.", self.run),
            next: next.into_iter().map(suggest).collect(),
            details: format!("{} ({}){step}, {}", self.code, self.reason, count(self.attempts as u64, "attempt")),
        }
    }

    /// Adds `revise` where it can work, ahead of the command that gives the work up.
    fn offer_revise(&self, next: &mut Vec<(&str, &str)>) {
        if !self.can_revise {
            return;
        }
        let purpose = if self.state == State::Review { "ask for changes" } else { "hand it back" };
        let at = next.iter().position(|(_, command)| command.starts_with("discard")).unwrap_or(next.len());
        next.insert(at, (purpose, "revise RUN"));
    }

    /// Fills in what is known of a command's blanks, so that it works as typed.
    fn complete(&self, command: &str) -> String {
        let token = if let Stop::CallerOwes(token) = self.stop { token } else { "" };
        let command = command.replace("TOKEN", token).replacen("RUN", self.run, 1);
        // The restore got this far with `--assume-stopped`, which a replay does not inherit and so must repeat.
        let was_vouched_for = self.stop != Stop::Verified && self.code != Code::StopUnverified;
        let replays = command.starts_with("repair") || command.starts_with("accept");
        if was_vouched_for && replays { command + " --assume-stopped" } else { command }
    }

    fn story(&self) -> Story {
        let review = |what| (what, "You decide whether it lands.", vec![SEE, ("apply it", "accept RUN"), DROP]);
        let again = |what, advice| (what, advice, vec![AGAIN]);
        let (what, advice, next) = match self.reason {
            Reason::Conflict => return self.conflict_story(),
            Reason::HostChanged => again("a file was edited while it was being restored", "You can merge it in again."),
            Reason::ReviewRequested => review("this restore waits for the review that was asked for"),
            Reason::CommandFailed => review("the command failed or was stopped, so its work waits for review"),
            Reason::MassDeletion => review("the sandbox deleted more than half of the files"),
            Reason::UnprovedSandbox => {
                review("the sandbox cannot show that it is the one staged, and may have been reset")
            }
            Reason::UnprovedWorkspace => (
                "the folder at the workspace's path does not look like the project that was staged",
                "You must put the project back first, unless this folder is meant to get the work.",
                vec![SEE, ("apply it", "accept RUN"), DROP],
            ),
            Reason::DamagedSandbox => (
                "the sandbox has lost writes, as after a power cut",
                "Files that it shows as empty or missing are left out, and others may be cut short. You decide whether the rest lands.",
                vec![SEE, ("take the rest", "accept RUN"), DROP],
            ),
            Reason::UnfinishedOperation => (
                "the sandbox stopped in the middle of a rebase, merge, cherry-pick, revert, `git am` or bisect",
                "You must finish or abort that in the sandbox, or take its files as they stand.",
                vec![SEE, ("take it as it stands", "accept RUN"), ("once it is finished", "restore RUN"), DROP],
            ),
            Reason::FilterNotApplied => (
                "the sandbox committed a file without its filter, such as git-crypt or LFS",
                "Its plain content would enter your history. You must undo those commits in the sandbox with `git reset`, which keeps the files, or take them as they are.",
                vec![SEE, ("once they are undone", "restore RUN"), ("take them as they are", "accept RUN"), DROP],
            ),
            Reason::CopyCommitted => (
                "the sandbox committed a file that --copy-in sent",
                "It would enter your history, with any secret in it. You must undo those commits in the sandbox with `git reset`, which keeps the files, or take them as they are.",
                vec![SEE, ("once they are undone", "restore RUN"), ("take them as they are", "accept RUN"), DROP],
            ),
            Reason::NoReceipt => {
                const UNKNOWN: &str = "the last command is not known to have stopped";
                let after =
                    |first| vec![first, ("then restore", "repair RUN"), ("or vouch", "repair RUN --assume-stopped")];
                match self.stop {
                    Stop::Verified => {
                        again("the last command had not stopped, but has now", "You can restore its work.")
                    }
                    Stop::Unverified => {
                        (UNKNOWN, "You must stop it, or vouch that it has.", after(("stop it", "stop RUN")))
                    }
                    Stop::CallerOwes(_) => (
                        UNKNOWN,
                        "Whoever started it must report its end.",
                        after(("report it", "stopped RUN TOKEN --exit N")),
                    ),
                }
            }
            Reason::WorkspaceMissing => again("the workspace's folder is gone", "You must put it back."),
            Reason::WorkspaceLocked => {
                again("another process holds the workspace's lock", "You can retry once it is done.")
            }
            Reason::GitLocked => again(
                "a Git lock file is in the way",
                "You can retry once Git is done; if no Git is running, delete its `.lock` file first.",
            ),
            Reason::PermissionDenied => {
                again("a file or folder on the host is off limits", "You must fix its permissions.")
            }
            Reason::DiskFull => again("a disk on the host is full", "You must free some space."),
            Reason::LimitPassed => (
                "the sandbox sent more than a limit allows",
                "You must trim its work, or raise the limit.",
                vec![("leave a path out", "repair RUN --skip PATH"), ("raise it", "repair RUN --limit NAME=N"), DROP],
            ),
            Reason::OutsideLink => (
                "the sandbox made a link that leads out of the workspace",
                "You decide whether it may land.",
                vec![
                    ("leave it out", "repair RUN --outside-links skip"),
                    ("allow it", "repair RUN --outside-links keep"),
                ],
            ),
            Reason::UnsafeMember | Reason::UnsafeCommit => (
                "the sandbox sent a path that is not safe to write",
                "You must remove it there.",
                vec![("then", "repair RUN --from sandbox"), DROP],
            ),
            Reason::SandboxVanished => {
                ("the sandbox's folder is gone", "You must find it, or give it up.", vec![ELSEWHERE, DROP])
            }
            Reason::ForeignSandbox => {
                ("the sandbox's folder belongs to another run", "You must name the right one.", vec![ELSEWHERE, DROP])
            }
            Reason::TransferDropped
            | Reason::TransferCorrupt
            | Reason::TransferStalled
            | Reason::TransportUnavailable => (
                "the transfer from the sandbox did not complete",
                "You can retry once it is reachable.",
                vec![AGAIN, ("by another way", "repair RUN --via PREFIX")],
            ),
            Reason::ToolMissing => again("the sandbox lacks a basic utility", "You must install it there."),
            Reason::BadArchive | Reason::BadBundle | Reason::MissingPrerequisite => (
                "what came from the sandbox is cut off or damaged",
                "You must fetch it again.",
                vec![AGAIN, ("from a new download", "repair RUN --archive FILE --bundle FILE")],
            ),
            Reason::AmbiguousArchiveRoot => (
                "the archive's root is ambiguous",
                "You must say which folder it is.",
                vec![("name it", "repair RUN --archive-root DIR")],
            ),
            Reason::HookFailed => again("the before-apply hook failed", "You must fix or replace the hook."),
            Reason::HookMissing => {
                again("a hook of this restore was not supplied again", "Its runtime must repair it.")
            }
            Reason::DeadlinePassed => again("the restore's deadline passed", "You can start it again with more time."),
            Reason::Cancelled | Reason::OwnerDied => again("the restore was interrupted", "You can start it again."),
            Reason::RollbackFailed | Reason::ForeignJournal => again(
                "an earlier, interrupted restore could not be rolled back",
                "You must clear the cause that `copyback status` names.",
            ),
            _ => again("the restore failed", "You can retry once the cause that `copyback status` names is cleared."),
        };
        (what.into(), advice, next)
    }

    fn conflict_story(&self) -> Story {
        let has_open = |kind| self.open().any(|conflict| conflict.kind == kind);
        if self.has_markers_to_remove() {
            let take = self.branch.is_none().then_some(("take the markers", "repair RUN --on-conflict markers"));
            let next = [Some(SEE), take, Some(DROP)].into_iter().flatten().collect();
            return (self.collision(), "The sandbox must remove them, and commit that if it committed them.", next);
        }
        if has_open(ConflictKind::Destination) {
            let what = format!("the branch {} is checked out, or cannot be made", self.branch.unwrap_or_default());
            let next = vec![("once it is free", "repair RUN"), ("use another", "repair RUN --branch NAME")];
            return (what, "You must switch away from it, or name another branch.", next);
        }
        if has_open(ConflictKind::Uncommitted) {
            let next = vec![
                SEE,
                ("take your lines too", "repair RUN --on-conflict sandbox"),
                ("drop that change", "repair RUN --on-conflict host"),
            ];
            return (self.collision(), "You choose whether it lands with the lines of yours that it needs.", next);
        }
        if self.branch.is_some() {
            let next = vec![
                SEE,
                ("prefer the branch's", "repair RUN --on-conflict host"),
                PREFER_SANDBOX,
                ("land it apart", "repair RUN --branch NAME"),
            ];
            return (
                self.collision(),
                "Markers cannot be committed to a branch, so you choose how to settle it.",
                next,
            );
        }
        if has_open(ConflictKind::HostBusy) {
            let what = "work must land, but you are in the middle of a merge or rebase";
            return (what.into(), "You must finish or abort it.", vec![AGAIN]);
        }
        if self.is_rebase {
            let merge = ("merge it", "repair RUN --on-conflict markers --history merge");
            let advice = "`--history rebase` cannot stop halfway, as `--on-conflict markers` and `git` need. You choose a side, or a merge.";
            return (self.collision(), advice, vec![SEE, merge, PREFER_HOST, PREFER_SANDBOX]);
        }
        let merge = ("merge it", "repair RUN --on-conflict markers");
        (self.collision(), "You choose how to combine the two.", vec![SEE, merge, PREFER_HOST, PREFER_SANDBOX])
    }

    /// Whether the conflict is about markers from `revise`, and nothing keeps the sandbox from removing them.
    fn has_markers_to_remove(&self) -> bool {
        self.can_revise && self.open().any(|conflict| conflict.kind == ConflictKind::Unresolved)
    }

    fn open(&self) -> impl Iterator<Item = &Conflict> {
        self.conflicts.iter().filter(|conflict| conflict.resolution.is_none())
    }

    fn collision(&self) -> String {
        use ConflictKind::{Branch, Content, Database, OtherBranch, Unresolved};
        let open: Vec<_> = self.open().collect();
        let Some(first) = open.first() else { return "you and the sandbox both changed the same thing".into() };
        let more = if open.len() > 1 {
            format!(" (and {})", count(open.len() as u64 - 1, "more conflict"))
        } else {
            String::new()
        };
        let path = &first.path;
        match first.kind {
            ConflictKind::Uncommitted => {
                format!(
                    "the sandbox's change to {path} builds on your uncommitted work, which stays off the branch{more}"
                )
            }
            Unresolved => format!("the sandbox left conflict markers in {path}{more}"),
            _ if let Some(branch) = self.branch => {
                format!("the branch {branch} and the sandbox both changed {path}{more}")
            }
            Content => format!("you and the sandbox both edited the same lines of {path}{more}"),
            Database => format!("the sandbox changed the database {path}, whose log holds data{more}"),
            Branch => format!("the branch that the sandbox ended on cannot move here{more}"),
            OtherBranch => format!("the sandbox left {path} uncommitted on a branch that you are not on{more}"),
            _ => format!("you and the sandbox both changed {path}{more}"),
        }
    }
}
