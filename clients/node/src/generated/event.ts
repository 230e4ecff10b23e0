// `npm run generate` makes this file from doc/event.schema.json.

/**
 * A step in a run. Events hold only fixed sentences, codes and numbers, so they are safe for a shared log.
 */
export type Event =
  | {
      /**
       * Its number, from 1.
       */
      attempt: number;
      event: "attempt_started";
    }
  | {
      /**
       * The number of the one that failed.
       */
      attempt: number;
      /**
       * The class of its failure.
       */
      code: Code;
      /**
       * The wait before the next.
       */
      delay_ms: number;
      event: "retry_scheduled";
      /**
       * Its cause.
       */
      reason: Reason;
      /**
       * The step that failed.
       */
      step?: Step | null;
    }
  | {
      event: "waiting_for_lock";
      /**
       * The longest that it will last.
       */
      timeout_ms: number;
    }
  | {
      /**
       * How many so far.
       */
      bytes: number;
      event: "progress";
      /**
       * Which way.
       */
      phase: Phase;
      /**
       * How many are expected.
       */
      total: number;
    }
  | {
      event: "hook_finished";
      /**
       * Which one.
       */
      hook: HookKind;
      /**
       * Whether it succeeded.
       */
      ok: boolean;
    }
  | {
      /**
       * The class of its last failure.
       */
      code: Code;
      event: "diagnostic";
      /**
       * Its cause.
       */
      reason: Reason;
      /**
       * The step.
       */
      step?: Step | null;
    }
  | (Notice & {
      event: "notice";
    })
  | {
      /**
       * `None` if it succeeded.
       */
      code?: Code | null;
      event: "finished";
      /**
       * Where the run stands.
       */
      state: State;
    }
  | {
      event: "staging_started";
    }
  | {
      event: "setup_started";
    }
  | {
      /**
       * `None` if it succeeded.
       */
      code?: Code | null;
      event: "staging_finished";
      /**
       * The cause of its failure.
       */
      reason?: Reason | null;
    }
  | {
      /**
       * Stands for the name of any event that a later release adds, so keep a default case.
       */
      event: "(unknown)";
    };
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
 * The direction of a transfer.
 */
export type Phase = "reading" | "sending" | "receiving" | (string & {});
/**
 * A point at which the caller's code runs.
 */
export type HookKind = "collect" | "before_apply" | "after_apply" | (string & {});
/**
 * How urgent a notice is.
 */
export type Tone = "info" | "warning" | "error" | (string & {});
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
