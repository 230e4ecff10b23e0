// The results that have no schema. Like a report, they keep the JSON's field names.

import type { Code, Reason, Report, WorkspacePath } from "./generated/report.js";

/** The lines added to and removed from a file. Both are `null` for a binary one. */
export interface FileStat extends WorkspacePath {
  added: number | null;
  removed: number | null;
}

/** What a restore would do. */
export interface Diff {
  /** The patch as text. */
  readonly patch: string;
  /** Its exact bytes, which `git apply` needs if a file is not UTF-8. */
  bytes: Uint8Array;
  files: FileStat[];
  report: Report;
}

/** One of the sandbox's new commits. */
export interface LoggedCommit {
  /** The repository's folder in the workspace; `.` is the workspace itself. */
  repository: string;
  id: string;
  parents: string[];
  refs: string[];
  author: string;
  /** The author's time, in seconds since 1970. */
  at: number;
  message: string;
  /** Empty without the option `patch`. */
  files: FileStat[];
  patch?: string;
}

/** A report, with each commit before its parents. */
export interface Log extends Report {
  log: LoggedCommit[];
}

/** A report, with the commands that the imported run can start on this machine. */
export interface Imported extends Report {
  commands: string[];
}

/** The outcome of an operation on many runs. One that fails holds up no other. */
export interface Sweep {
  runs: Report[];
  errors: { run: string; code: Code; reason: Reason; message: string }[];
  /** How many spare sandboxes a `gc` removed, or would remove. Absent if none. */
  spares?: number;
}

/** What `trust` recorded. */
export interface Trusted {
  workspace: string;
  /** copyback.toml and the files that it names. There are none if it is gone, and was forgotten. */
  files: string[];
}

/** The host's work that the restores of one run removed and kept. */
export interface Rescued {
  /** The run's id. */
  id: string;
  workspace: string;
  /** When the latest of those restores was, in seconds since 1970. */
  at: number;
  /** From when on `gc` removes it. It is `null` while the run exists. */
  expires_at: number | null;
  files: WorkspacePath[];
  refs: { repository: string; name: string; commit: string; kept_as: string }[];
}
