// `npm run generate` makes this file from doc/report.schema.json.

/**
 * The class of a failure. Only the first two are ever retried, and only before a host write.
 */
export type Code =
  | "restore_failed"
  | "restore_lock_timeout"
  | "restore_permission_denied"
  | "restore_unsafe_archive"
  | "restore_conflict"
  | "stop_unverified"
  | "review_required"
  | "stage_failed"
  | "unknown_run"
  | "bad_workspace"
  | "bad_sandbox"
  | "wrong_state"
  | "bad_record"
  | "usage"
  | (string & {});
/**
 * A step of a restore attempt.
 */
export type Step =
  | "stop_fence"
  | "workspace_transfer"
  | "workspace_extract"
  | "git_export"
  | "git_import"
  | "save_result"
  | "lock"
  | "recovery"
  | "directory_merge"
  | "git_integration"
  | "before_apply"
  | "apply"
  | (string & {});
/**
 * What happened to a file.
 */
export type Action = "added" | "modified" | "deleted" | "merged" | "marked" | (string & {});
/**
 * How a command came to its end.
 */
export type CommandEnding = "exited" | "stopped" | "timed_out" | "unknown" | (string & {});
/**
 * How two changes collide.
 */
export type ConflictKind =
  | "content"
  | "binary"
  | "both_added"
  | "link"
  | "submodule"
  | "deleted_in_sandbox"
  | "deleted_on_host"
  | "renamed"
  | "folder_renamed"
  | "file_and_folder"
  | "name_collision"
  | "index"
  | "other_branch"
  | "branch"
  | "host_busy"
  | "database"
  | "destination"
  | "uncommitted"
  | "unresolved"
  | (string & {});
/**
 * What to do where host and sandbox changed the same thing.
 */
export type Policy = "hold" | "markers" | "host" | "sandbox" | "git" | (string & {});
/**
 * A kind of row in a run's history.
 */
export type HistoryKind =
  | "staged"
  | "turn"
  | "stopped"
  | "restored"
  | "held"
  | "review"
  | "accepted"
  | "undone"
  | "resolved"
  | "refreshed"
  | "reset"
  | "revised"
  | (string & {});
/**
 * A point at which the caller's code runs.
 */
export type HookKind = "collect" | "before_apply" | "after_apply" | (string & {});
/**
 * How urgent a notice is.
 */
export type Tone = "info" | "warning" | "error" | (string & {});
/**
 * The cause of a failure. Each reason refines one [`Code`].
 */
export type Reason =
  | "transfer_dropped"
  | "transfer_corrupt"
  | "transfer_stalled"
  | "transport_unavailable"
  | "tool_missing"
  | "sandbox_vanished"
  | "foreign_sandbox"
  | "still_changing"
  | "sandbox_failed"
  | "git"
  | "bad_bundle"
  | "missing_prerequisite"
  | "bad_archive"
  | "ambiguous_archive_root"
  | "disk_full"
  | "io"
  | "hook_failed"
  | "hook_missing"
  | "cancelled"
  | "owner_died"
  | "rollback_failed"
  | "foreign_journal"
  | "workspace_locked"
  | "git_locked"
  | "permission_denied"
  | "unsafe_member"
  | "unsafe_commit"
  | "outside_link"
  | "limit_passed"
  | "conflict"
  | "host_changed"
  | "no_receipt"
  | "review_requested"
  | "command_failed"
  | "mass_deletion"
  | "unproved_sandbox"
  | "unfinished_operation"
  | "filter_not_applied"
  | "unknown_run"
  | "ambiguous_run"
  | "workspace_missing"
  | "unsupported_repository"
  | "sandbox_not_empty"
  | "bad_sandbox_path"
  | "run_busy"
  | "run_held"
  | "unrestored_work"
  | "wrong_state"
  | "stale_token"
  | "damaged_record"
  | "newer_record"
  | "bad_option"
  | "unproved_workspace"
  | "damaged_sandbox"
  | "deadline_passed"
  | "setup_failed"
  | "isolation_unavailable"
  | "untrusted_config"
  | "copy_committed"
  | (string & {});
/**
 * What happened to a ref.
 */
export type RefAction =
  | "created"
  | "moved"
  | "merged"
  | "squashed"
  | "checked_out"
  | "kept"
  | "reverted"
  | "spared"
  | "rebased"
  | (string & {});
/**
 * Why a path did not travel.
 */
export type SkipReason =
  | "ignored"
  | "outside_link"
  | "special_file"
  | "reserved_name"
  | "unreadable"
  | "still_changing"
  | "missing_from_archive"
  | "kept_on_host"
  | "preexisting"
  | "requested"
  | "commits_not_restored"
  | "repository_removed"
  | "lfs_object_missing"
  | "damaged"
  | "git_folder"
  | "linked_worktree"
  | "uncommitted_worktree"
  | "left_in_git_folder"
  | "ignored_by_git"
  | "filter_not_applied"
  | "nested_repository"
  | (string & {});
/**
 * Where a run stands.
 */
export type State =
  | "staging"
  | "staged"
  | "running"
  | "restoring"
  | "restored"
  | "review"
  | "held"
  | "waiting"
  | "escalated"
  | "undone"
  | "resolved"
  | (string & {});
/**
 * A kind of trouble that does not fail the call.
 */
export type WarningKind =
  | "commits_not_restored"
  | "lfs_incomplete"
  | "merge_unfinished"
  | "handed_back"
  | "branch_moved_on"
  | "list_shortened"
  | "sandbox_kept"
  | "host_work_rescued"
  | "ignored_not_sent"
  | "preexisting_committed"
  | "file_kept"
  | "git_stays_behind"
  | "commit_unsigned"
  | "hooks_not_run"
  | "filter_not_applied"
  | "merge_base_missing"
  | "history_incomplete"
  | "commits_hold_more"
  | "left_behind"
  | "dangling_link"
  | "uses_host_files"
  | "not_one_way"
  | "nothing_copied"
  | "copy_committed"
  | "variable_missing"
  | "config_ignored"
  | "rules_unreadable"
  | (string & {});
/**
 * What the last restore did to the workspace.
 */
export type Effect = "untouched" | "applied" | "rolled_back" | "interrupted" | (string & {});

/**
 * A run as it stands, with the outcome of its latest restore.
 */
export interface Report {
  /**
   * The attempts of the latest restore.
   */
  attempts: Attempt[];
  /**
   * The revision that was staged; `None` for the working files.
   */
  base?: string | null;
  /**
   * The branch that the work lands on; `None` for the working files.
   */
  branch?: string | null;
  /**
   * The bytes that came from the sandbox, over all attempts.
   */
  bytes_received: number;
  /**
   * Whether a restore of this run changed the workspace, and can still be reversed.
   */
  can_undo?: boolean;
  /**
   * The files that it changed or, if it wrote nothing, would change.
   */
  changes: FileChange[];
  /**
   * The class of the failure, if there is one.
   */
  code?: Code | null;
  /**
   * How the last command ended.
   */
  command?: CommandOutcome | null;
  /**
   * The first 400 bytes of that command's words. It is empty if the runtime ran the command itself.
   */
  command_line?: string[];
  /**
   * How many commits the sandbox made.
   */
  commits: number;
  /**
   * Its conflicts, open or decided by a policy.
   */
  conflicts: Conflict[];
  /**
   * Whether this tells what a restore would do, not what one did.
   */
  dry_run: boolean;
  /**
   * How many times the sandbox was reset.
   */
  generation: number;
  /**
   * Everything that happened to the run, oldest first. Rows are only ever added.
   */
  history: HistoryRow[];
  /**
   * The hooks that ran.
   */
  hooks: HookOutcome[];
  /**
   * Whether the latest restore reached `before_apply`.
   */
  host_written: boolean;
  /**
   * The failure in words. It may hold host paths and the sandbox's standard error.
   */
  message?: string | null;
  /**
   * What a person should know or do, if anything.
   */
  notice?: Notice | null;
  /**
   * The cause of the failure, if there is one.
   */
  reason?: Reason | null;
  /**
   * The refs that were moved, or kept aside.
   */
  refs: RefChange[];
  /**
   * The run's id.
   */
  run: string;
  /**
   * The folder in the sandbox; `None` once it is cleaned up.
   */
  sandbox?: string | null;
  /**
   * The version of this layout. Fields and names are added without changing it.
   */
  schema: number;
  /**
   * What was left out on purpose.
   */
  skipped: Skipped[];
  /**
   * What the sandbox was sent, until its next turn begins.
   */
  staging?: Staging | null;
  /**
   * Where the run stands.
   */
  state: State;
  /**
   * What the call that gave this report cost.
   */
  stats?: Stats;
  /**
   * How many turns have begun.
   */
  turn: number;
  /**
   * The size of the saved result that has not landed, if there is one.
   */
  waiting?: WaitingWork | null;
  /**
   * What went wrong without failing the call.
   */
  warnings: Warning[];
  /**
   * The workspace's path.
   */
  workspace: string;
  /**
   * What the latest restore did to the workspace.
   */
  workspace_effect: Effect;
}
/**
 * One attempt of a restore.
 */
export interface Attempt {
  /**
   * `None` if it succeeded.
   */
  code?: Code | null;
  /**
   * Its ref in a Git workspace, which is gone by now.
   */
  imported_ref?: string | null;
  /**
   * The innermost step that failed.
   */
  step?: Step | null;
  /**
   * The name of its temp folder, which is gone by now.
   */
  temp: string;
}
/**
 * One changed file or link.
 */
export interface FileChange {
  /**
   * What happened to it.
   */
  action: Action;
  /**
   * The path, with U+FFFD for bytes that are not UTF-8.
   */
  path: string;
  /**
   * The exact bytes in hexadecimal, only if they are not UTF-8.
   */
  path_hex?: string | null;
}
/**
 * How the last command ended.
 */
export interface CommandOutcome {
  /**
   * By what.
   */
  ending: CommandEnding;
  /**
   * Its exit status; 128 plus the number, if a signal ended it.
   */
  exit?: number | null;
}
/**
 * A place where host and sandbox collide.
 */
export interface Conflict {
  /**
   * How they collide.
   */
  kind: ConflictKind;
  /**
   * The path, with U+FFFD for bytes that are not UTF-8.
   */
  path: string;
  /**
   * The exact bytes in hexadecimal, only if they are not UTF-8.
   */
  path_hex?: string | null;
  /**
   * The policy that decided it; `None` while it is open.
   */
  resolution?: Policy | null;
}
/**
 * One thing that happened to a run.
 */
export interface HistoryRow {
  /**
   * When, in seconds since 1970.
   */
  at: number;
  /**
   * The failure's code, in a `held` or `review` row.
   */
  code?: Code | null;
  /**
   * The run's generation by then.
   */
  generation: number;
  /**
   * What.
   */
  kind: HistoryKind;
  /**
   * The person's note, in a `resolved` row.
   */
  note?: string | null;
  /**
   * The run's turn by then.
   */
  turn: number;
}
/**
 * How one hook went.
 */
export interface HookOutcome {
  /**
   * Why not.
   */
  error?: string | null;
  /**
   * Which one.
   */
  hook: HookKind;
  /**
   * Whether it succeeded.
   */
  ok: boolean;
}
/**
 * A message for a person, made of fixed sentences: no host path, process id or output of the sandbox.
 */
export interface Notice {
  /**
   * Where the work is, and who must do what.
   */
  body: string;
  /**
   * The code, reason and step.
   */
  details: string;
  /**
   * The commands to choose from.
   */
  next: Suggestion[];
  /**
   * Whether any file changed, and what happened.
   */
  title: string;
  /**
   * How urgent it is.
   */
  tone: Tone;
}
/**
 * A command that gets the run further.
 */
export interface Suggestion {
  /**
   * What to type.
   */
  command: string;
  /**
   * What it is for.
   */
  purpose: string;
}
/**
 * A ref that was moved, or kept aside.
 */
export interface RefChange {
  /**
   * What happened to it.
   */
  action: RefAction;
  /**
   * Where the sandbox's ref is kept.
   */
  kept_as?: string | null;
  /**
   * The ref's full name, or `HEAD`.
   */
  name: string;
  /**
   * The object that it, or `kept_as`, names now.
   */
  new?: string | null;
  /**
   * The object that it named before.
   */
  old?: string | null;
  /**
   * The repository's folder in the workspace; `.` is the workspace itself.
   */
  repository: string;
}
/**
 * A path that was left out on purpose.
 */
export interface Skipped {
  /**
   * The path, with U+FFFD for bytes that are not UTF-8.
   */
  path: string;
  /**
   * The exact bytes in hexadecimal, only if they are not UTF-8.
   */
  path_hex?: string | null;
  /**
   * Why.
   */
  reason: SkipReason;
}
/**
 * What a staging or a refresh did.
 */
export interface Staging {
  /**
   * The files that a refresh added, replaced or removed. A copied-in folder stands for all that is in it.
   */
  changes: FileChange[];
  /**
   * How many commits were sent.
   */
  commits: number;
  /**
   * The ignored folders and `.env` files that a new sandbox did not get, but for tools' caches.
   */
  stayed_home: WorkspacePath[];
}
/**
 * A path below the workspace. It displays with control characters escaped.
 */
export interface WorkspacePath {
  /**
   * The path, with U+FFFD for bytes that are not UTF-8.
   */
  path: string;
  /**
   * The exact bytes in hexadecimal, only if they are not UTF-8.
   */
  path_hex?: string | null;
}
/**
 * What one call cost, over all its attempts. It is never stored, so a later `status` shows zeros.
 */
export interface Stats {
  /**
   * The bytes that came from the sandbox.
   */
  bytes_received: number;
  /**
   * The bytes that went to the sandbox, scripts included.
   */
  bytes_sent: number;
  /**
   * How many scripts and commands were started in the sandbox.
   */
  calls: number;
  /**
   * The milliseconds spent in each step that was reached. No time is counted twice.
   */
  steps_ms: {
    [k: string]: number;
  };
}
/**
 * How much work a saved result holds.
 */
export interface WaitingWork {
  /**
   * How many commits it made.
   */
  commits: number;
  /**
   * How many files the sandbox changed.
   */
  files: number;
}
/**
 * Trouble that did not fail the call.
 */
export interface Warning {
  /**
   * What kind.
   */
  kind: WarningKind;
  /**
   * In words, with the next step if there is one.
   */
  message: string;
}
