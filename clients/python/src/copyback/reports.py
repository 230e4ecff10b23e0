# `just generate` makes this file from doc/report.schema.json and doc/event.schema.json.
# fmt: off
"""Reports and events. A later release may add names, so each set of names ends in `str`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from ._record import Record

Action: TypeAlias = Literal[
    "added",
    "modified",
    "deleted",
    "merged",
    "marked",
] | str
"""What happened to a file."""


Code: TypeAlias = Literal[
    "restore_failed",
    "restore_lock_timeout",
    "restore_permission_denied",
    "restore_unsafe_archive",
    "restore_conflict",
    "stop_unverified",
    "review_required",
    "stage_failed",
    "unknown_run",
    "bad_workspace",
    "bad_sandbox",
    "wrong_state",
    "bad_record",
    "usage",
] | str
"""The class of a failure. Only the first two are ever retried, and only before a host write."""


CommandEnding: TypeAlias = Literal[
    "exited",
    "stopped",
    "timed_out",
    "unknown",
] | str
"""How a command came to its end."""


ConflictKind: TypeAlias = Literal[
    "content",
    "binary",
    "both_added",
    "link",
    "submodule",
    "deleted_in_sandbox",
    "deleted_on_host",
    "renamed",
    "folder_renamed",
    "file_and_folder",
    "name_collision",
    "index",
    "other_branch",
    "branch",
    "host_busy",
    "database",
    "destination",
    "uncommitted",
    "unresolved",
] | str
"""How two changes collide."""


Effect: TypeAlias = Literal[
    "untouched",
    "applied",
    "rolled_back",
    "interrupted",
] | str
"""What the last restore did to the workspace."""


HistoryKind: TypeAlias = Literal[
    "staged",
    "turn",
    "stopped",
    "restored",
    "held",
    "review",
    "accepted",
    "undone",
    "resolved",
    "refreshed",
    "reset",
    "revised",
] | str
"""A kind of row in a run's history."""


HookKind: TypeAlias = Literal[
    "collect",
    "before_apply",
    "after_apply",
] | str
"""A point at which the caller's code runs."""


Phase: TypeAlias = Literal[
    "reading",
    "sending",
    "receiving",
] | str
"""The direction of a transfer."""


Policy: TypeAlias = Literal[
    "hold",
    "markers",
    "host",
    "sandbox",
    "git",
] | str
"""What to do where host and sandbox changed the same thing."""


Reason: TypeAlias = Literal[
    "transfer_dropped",
    "transfer_corrupt",
    "transfer_stalled",
    "transport_unavailable",
    "tool_missing",
    "sandbox_vanished",
    "foreign_sandbox",
    "still_changing",
    "sandbox_failed",
    "git",
    "bad_bundle",
    "missing_prerequisite",
    "bad_archive",
    "ambiguous_archive_root",
    "disk_full",
    "io",
    "hook_failed",
    "hook_missing",
    "cancelled",
    "owner_died",
    "rollback_failed",
    "foreign_journal",
    "workspace_locked",
    "git_locked",
    "permission_denied",
    "unsafe_member",
    "unsafe_commit",
    "outside_link",
    "limit_passed",
    "conflict",
    "host_changed",
    "no_receipt",
    "review_requested",
    "command_failed",
    "mass_deletion",
    "unproved_sandbox",
    "unfinished_operation",
    "filter_not_applied",
    "unknown_run",
    "ambiguous_run",
    "workspace_missing",
    "unsupported_repository",
    "sandbox_not_empty",
    "bad_sandbox_path",
    "run_busy",
    "run_held",
    "unrestored_work",
    "wrong_state",
    "stale_token",
    "damaged_record",
    "newer_record",
    "bad_option",
    "unproved_workspace",
    "damaged_sandbox",
    "deadline_passed",
    "setup_failed",
    "isolation_unavailable",
    "untrusted_config",
    "copy_committed",
] | str
"""The cause of a failure. Each reason refines one `Code`."""


RefAction: TypeAlias = Literal[
    "created",
    "moved",
    "merged",
    "squashed",
    "checked_out",
    "kept",
    "reverted",
    "spared",
    "rebased",
] | str
"""What happened to a ref."""


SkipReason: TypeAlias = Literal[
    "ignored",
    "outside_link",
    "special_file",
    "reserved_name",
    "unreadable",
    "still_changing",
    "missing_from_archive",
    "kept_on_host",
    "preexisting",
    "requested",
    "commits_not_restored",
    "repository_removed",
    "lfs_object_missing",
    "damaged",
    "git_folder",
    "linked_worktree",
    "uncommitted_worktree",
    "left_in_git_folder",
    "ignored_by_git",
    "filter_not_applied",
    "nested_repository",
] | str
"""Why a path did not travel."""


State: TypeAlias = Literal[
    "staging",
    "staged",
    "running",
    "restoring",
    "restored",
    "review",
    "held",
    "waiting",
    "escalated",
    "undone",
    "resolved",
] | str
"""Where a run stands."""


Step: TypeAlias = Literal[
    "stop_fence",
    "workspace_transfer",
    "workspace_extract",
    "git_export",
    "git_import",
    "save_result",
    "lock",
    "recovery",
    "directory_merge",
    "git_integration",
    "before_apply",
    "apply",
] | str
"""A step of a restore attempt."""


Tone: TypeAlias = Literal[
    "info",
    "warning",
    "error",
] | str
"""How urgent a notice is."""


WarningKind: TypeAlias = Literal[
    "commits_not_restored",
    "lfs_incomplete",
    "merge_unfinished",
    "handed_back",
    "branch_moved_on",
    "list_shortened",
    "sandbox_kept",
    "host_work_rescued",
    "ignored_not_sent",
    "preexisting_committed",
    "file_kept",
    "git_stays_behind",
    "commit_unsigned",
    "hooks_not_run",
    "filter_not_applied",
    "merge_base_missing",
    "history_incomplete",
    "commits_hold_more",
    "left_behind",
    "dangling_link",
    "uses_host_files",
    "not_one_way",
    "nothing_copied",
    "copy_committed",
    "variable_missing",
    "config_ignored",
    "rules_unreadable",
] | str
"""A kind of trouble that does not fail the call."""


@dataclass(frozen=True, kw_only=True)
class Attempt(Record):
    """One attempt of a restore."""
    code: Code | None = None
    """`None` if it succeeded."""
    imported_ref: str | None = None
    """Its ref in a Git workspace, which is gone by now."""
    step: Step | None = None
    """The innermost step that failed."""
    temp: str
    """The name of its temp folder, which is gone by now."""


@dataclass(frozen=True, kw_only=True)
class CommandOutcome(Record):
    """How the last command ended."""
    ending: CommandEnding
    """By what."""
    exit: int | None = None
    """Its exit status; 128 plus the number, if a signal ended it."""


@dataclass(frozen=True, kw_only=True)
class Conflict(Record):
    """A place where host and sandbox collide."""
    kind: ConflictKind
    """How they collide."""
    path: str
    """The path, with U+FFFD for bytes that are not UTF-8."""
    path_hex: str | None = None
    """The exact bytes in hexadecimal, only if they are not UTF-8."""
    resolution: Policy | None = None
    """The policy that decided it; `None` while it is open."""


@dataclass(frozen=True, kw_only=True)
class FileChange(Record):
    """One changed file or link."""
    action: Action
    """What happened to it."""
    path: str
    """The path, with U+FFFD for bytes that are not UTF-8."""
    path_hex: str | None = None
    """The exact bytes in hexadecimal, only if they are not UTF-8."""


@dataclass(frozen=True, kw_only=True)
class HistoryRow(Record):
    """One thing that happened to a run."""
    at: int
    """When, in seconds since 1970."""
    code: Code | None = None
    """The failure's code, in a `held` or `review` row."""
    generation: int
    """The run's generation by then."""
    kind: HistoryKind
    """What."""
    note: str | None = None
    """The person's note, in a `resolved` row."""
    turn: int
    """The run's turn by then."""


@dataclass(frozen=True, kw_only=True)
class HookOutcome(Record):
    """How one hook went."""
    error: str | None = None
    """Why not."""
    hook: HookKind
    """Which one."""
    ok: bool
    """Whether it succeeded."""


@dataclass(frozen=True, kw_only=True)
class Notice(Record):
    """A message for a person, made of fixed sentences: no host path, process id or output of the sandbox."""
    body: str
    """Where the work is, and who must do what."""
    details: str
    """The code, reason and step."""
    next: list[Suggestion]
    """The commands to choose from."""
    title: str
    """Whether any file changed, and what happened."""
    tone: Tone
    """How urgent it is."""


@dataclass(frozen=True, kw_only=True)
class RefChange(Record):
    """A ref that was moved, or kept aside."""
    action: RefAction
    """What happened to it."""
    kept_as: str | None = None
    """Where the sandbox's ref is kept."""
    name: str
    """The ref's full name, or `HEAD`."""
    new: str | None = None
    """The object that it, or `kept_as`, names now."""
    old: str | None = None
    """The object that it named before."""
    repository: str
    """The repository's folder in the workspace; `.` is the workspace itself."""


@dataclass(frozen=True, kw_only=True)
class Skipped(Record):
    """A path that was left out on purpose."""
    path: str
    """The path, with U+FFFD for bytes that are not UTF-8."""
    path_hex: str | None = None
    """The exact bytes in hexadecimal, only if they are not UTF-8."""
    reason: SkipReason
    """Why."""


@dataclass(frozen=True, kw_only=True)
class Staging(Record):
    """What a staging or a refresh did."""
    changes: list[FileChange]
    """The files that a refresh added, replaced or removed. A copied-in folder stands for all that is in it."""
    commits: int
    """How many commits were sent."""
    stayed_home: list[WorkspacePath]
    """The ignored folders and `.env` files that a new sandbox did not get, but for tools' caches."""


@dataclass(frozen=True, kw_only=True)
class Stats(Record):
    """What one call cost, over all its attempts. It is never stored, so a later `status` shows zeros."""
    bytes_received: int
    """The bytes that came from the sandbox."""
    bytes_sent: int
    """The bytes that went to the sandbox, scripts included."""
    calls: int
    """How many scripts and commands were started in the sandbox."""
    steps_ms: dict[str, int]
    """The milliseconds spent in each step that was reached. No time is counted twice."""


@dataclass(frozen=True, kw_only=True)
class Suggestion(Record):
    """A command that gets the run further."""
    command: str
    """What to type."""
    purpose: str
    """What it is for."""


@dataclass(frozen=True, kw_only=True)
class WaitingWork(Record):
    """How much work a saved result holds."""
    commits: int
    """How many commits it made."""
    files: int
    """How many files the sandbox changed."""


@dataclass(frozen=True, kw_only=True)
class Warning(Record):
    """Trouble that did not fail the call."""
    kind: WarningKind
    """What kind."""
    message: str
    """In words, with the next step if there is one."""


@dataclass(frozen=True, kw_only=True)
class WorkspacePath(Record):
    """A path below the workspace. It displays with control characters escaped."""
    path: str
    """The path, with U+FFFD for bytes that are not UTF-8."""
    path_hex: str | None = None
    """The exact bytes in hexadecimal, only if they are not UTF-8."""


@dataclass(frozen=True, kw_only=True)
class Report(Record):
    """A run as it stands, with the outcome of its latest restore."""
    attempts: list[Attempt]
    """The attempts of the latest restore."""
    base: str | None = None
    """The revision that was staged; `None` for the working files."""
    branch: str | None = None
    """The branch that the work lands on; `None` for the working files."""
    bytes_received: int
    """The bytes that came from the sandbox, over all attempts."""
    can_undo: bool = False
    """Whether a restore of this run changed the workspace, and can still be reversed."""
    changes: list[FileChange]
    """The files that it changed or, if it wrote nothing, would change."""
    code: Code | None = None
    """The class of the failure, if there is one."""
    command: CommandOutcome | None = None
    """How the last command ended."""
    command_line: list[str] = field(default_factory=list)
    """The first 400 bytes of that command's words. It is empty if the runtime ran the command itself."""
    commits: int
    """How many commits the sandbox made."""
    conflicts: list[Conflict]
    """Its conflicts, open or decided by a policy."""
    dry_run: bool
    """Whether this tells what a restore would do, not what one did."""
    generation: int
    """How many times the sandbox was reset."""
    history: list[HistoryRow]
    """Everything that happened to the run, oldest first. Rows are only ever added."""
    hooks: list[HookOutcome]
    """The hooks that ran."""
    host_written: bool
    """Whether the latest restore reached `before_apply`."""
    message: str | None = None
    """The failure in words. It may hold host paths and the sandbox's standard error."""
    notice: Notice | None = None
    """What a person should know or do, if anything."""
    reason: Reason | None = None
    """The cause of the failure, if there is one."""
    refs: list[RefChange]
    """The refs that were moved, or kept aside."""
    run: str
    """The run's id."""
    sandbox: str | None = None
    """The folder in the sandbox; `None` once it is cleaned up."""
    schema: int
    """The version of this layout. Fields and names are added without changing it."""
    skipped: list[Skipped]
    """What was left out on purpose."""
    staging: Staging | None = None
    """What the sandbox was sent, until its next turn begins."""
    state: State
    """Where the run stands."""
    stats: Stats
    """What the call that gave this report cost."""
    turn: int
    """How many turns have begun."""
    waiting: WaitingWork | None = None
    """The size of the saved result that has not landed, if there is one."""
    warnings: list[Warning]
    """What went wrong without failing the call."""
    workspace: str
    """The workspace's path."""
    workspace_effect: Effect
    """What the latest restore did to the workspace."""


@dataclass(frozen=True, kw_only=True)
class Event(Record):
    """Something that happened during a call. One that this release does not know has no subclass."""
    event: str
    run: str | None = None


@dataclass(frozen=True, kw_only=True)
class AttemptStartedEvent(Event):
    """An attempt began. A staging or a refresh tells only of its second and third."""
    attempt: int
    """Its number, from 1."""
    event: Literal["attempt_started"]


@dataclass(frozen=True, kw_only=True)
class RetryScheduledEvent(Event):
    """An attempt failed, and another follows."""
    attempt: int
    """The number of the one that failed."""
    code: Code
    """The class of its failure."""
    delay_ms: int
    """The wait before the next."""
    event: Literal["retry_scheduled"]
    reason: Reason
    """Its cause."""
    step: Step | None = None
    """The step that failed."""


@dataclass(frozen=True, kw_only=True)
class WaitingForLockEvent(Event):
    """A lock is taken, and the wait for it began."""
    event: Literal["waiting_for_lock"]
    timeout_ms: int
    """The longest that it will last."""


@dataclass(frozen=True, kw_only=True)
class ProgressEvent(Event):
    """Bytes are moving. At most ten of these come in a second."""
    bytes: int
    """How many so far."""
    event: Literal["progress"]
    phase: Phase
    """Which way."""
    total: int
    """How many are expected."""


@dataclass(frozen=True, kw_only=True)
class HookFinishedEvent(Event):
    """One of the caller's hooks ended."""
    event: Literal["hook_finished"]
    hook: HookKind
    """Which one."""
    ok: bool
    """Whether it succeeded."""


@dataclass(frozen=True, kw_only=True)
class DiagnosticEvent(Event):
    """One step failed in a restore that failed in the end. It comes once for each step, not for each attempt."""
    code: Code
    """The class of its last failure."""
    event: Literal["diagnostic"]
    reason: Reason
    """Its cause."""
    step: Step | None = None
    """The step."""


@dataclass(frozen=True, kw_only=True)
class NoticeEvent(Event):
    """Something for a person. The same notice is not repeated within 3.5 seconds."""
    event: Literal["notice"]
    body: str
    """Where the work is, and who must do what."""
    details: str
    """The code, reason and step."""
    next: list[Suggestion]
    """The commands to choose from."""
    title: str
    """Whether any file changed, and what happened."""
    tone: Tone
    """How urgent it is."""


@dataclass(frozen=True, kw_only=True)
class FinishedEvent(Event):
    """The restore is over."""
    code: Code | None = None
    """`None` if it succeeded."""
    event: Literal["finished"]
    state: State
    """Where the run stands."""


@dataclass(frozen=True, kw_only=True)
class StagingStartedEvent(Event):
    """A staging or a refresh began."""
    event: Literal["staging_started"]


@dataclass(frozen=True, kw_only=True)
class SetupStartedEvent(Event):
    """The sandbox is filled, and its `--setup` command begins."""
    event: Literal["setup_started"]


@dataclass(frozen=True, kw_only=True)
class StagingFinishedEvent(Event):
    """The staging or refresh is over."""
    code: Code | None = None
    """`None` if it succeeded."""
    event: Literal["staging_finished"]
    reason: Reason | None = None
    """The cause of its failure."""


_EVENTS: dict[str, type[Event]] = {
    "attempt_started": AttemptStartedEvent,
    "retry_scheduled": RetryScheduledEvent,
    "waiting_for_lock": WaitingForLockEvent,
    "progress": ProgressEvent,
    "hook_finished": HookFinishedEvent,
    "diagnostic": DiagnosticEvent,
    "notice": NoticeEvent,
    "finished": FinishedEvent,
    "staging_started": StagingStartedEvent,
    "setup_started": SetupStartedEvent,
    "staging_finished": StagingFinishedEvent,
}
