// The CLI's flags in camelCase. doc/cli.md has their defaults.

import type { Event } from "./generated/event.js";
import type { State } from "./generated/report.js";
import type { Provider } from "./provider.js";

/** Lets every field be left out or `undefined`. */
type Optional<Fields> = { [Name in keyof Fields]?: Fields[Name] | undefined };

/** Milliseconds, or a number with its unit, such as `"90s"`. */
export type Duration = number | `${number}${"ms" | "s" | "m" | "h" | "d"}`;

/** A program and its arguments. A string is split into words as a shell would, but no shell runs it. */
export type Words = string | readonly string[];

/** The values of a flag that may be repeated. */
type Repeated<Value = string> = Value | readonly Value[];

/** Values by name, or each as `"NAME=VALUE"`. `null`, or a bare `"NAME"`, takes the value that the server inherited. */
export type Env = Readonly<Record<string, string | null | undefined>> | Repeated;

/** Gets each event, progress included, and the id of its run. */
export type EventListener = (event: Event, run: string) => unknown;

/** What a hook is told. */
export interface HookContext {
  /** The run's id. */
  run: string;
  /** The workspace's path. */
  workspace: string;
  /** Aborts when the restore no longer waits for the hook. */
  signal: AbortSignal;
}

/** A hook fails by throwing. */
export type Hook = (context: HookContext) => unknown;

/** What every operation takes. */
export type CallOptions = Optional<{
  /** Cancels the call. An apply that has begun finishes, and the call then succeeds. */
  signal: AbortSignal;
  /** Gets this call's events. */
  onEvent: EventListener;
}>;

/** For `Engine.open`. */
export type EngineOptions = Optional<{
  /** The state folder. The default is `$COPYBACK_HOME`, or else `~/.local/state/copyback`. */
  home: string;
  /** The program to start. The default is `$COPYBACK_BINARY`, or else the one in this package. */
  binary: string;
  /** Gets the events of every call. */
  onEvent: EventListener;
}>;

/** The way to a sandbox. */
type Reach = Optional<{
  /** The folder in the sandbox. */
  sandbox: string;
  /** A hosted sandbox. It cannot be stored, so give it again after a restart. */
  provider: Provider;
  /** A command that leads into the sandbox, such as `docker exec -i box`. */
  via: Words;
  /** The same for the command alone. */
  execVia: Words;
  /** Reach the sandbox over ssh. */
  ssh: string;
  /** An ssh option, such as `Port=2222`. */
  sshOption: Repeated;
}>;

/** Each hook is a function, or a shell command that runs on the host. */
export type Hooks = Optional<{
  /** Runs once, after the verified stop and before the restore. */
  collect: Hook | string;
  /** Runs under the lock, before the first write. Its failure stops the restore. */
  beforeApply: Hook | string;
  /** Runs after the restore has committed. */
  afterApply: Hook | string;
}>;

type EnvOption = Optional<{
  /** Variables for `setup` and the commands. No value is stored. */
  env: Env;
}>;

/** A limit's name, as in doc/limits.md. */
type Limit =
  | "entries"
  | "pathLength"
  | "pathDepth"
  | "headerSize"
  | "deltaSize"
  | "totalBytes"
  | "expansion"
  | "diskReserve"
  | "textMergeSize"
  | "stderrSize";

type Limits = Partial<Record<Limit, number | string>>;

/** The bound on a whole operation, and its log. */
type Bounds = Optional<{
  /** How long the operation may take, up to its first write. */
  deadline: Duration;
  /** Append events to this file, as JSON Lines. */
  events: string;
}>;

/** The restoring flags that `stage` takes too, as the run's defaults. */
type RestoreDefaults = Hooks &
  Bounds &
  Optional<{
    /** Land on this branch, and leave the checkout alone. */
    branch: string;
    /** The message of a commit that Copyback makes. */
    message: string;
    /** Take the settings of the trusted copyback.toml, with those of this profile. Options win over both. */
    profile: string;
    /** What to do where both sides changed the same thing. */
    onConflict: "hold" | "markers" | "git" | "host" | "sandbox";
    /** How the sandbox's commits join a branch. */
    history: "merge" | "rebase" | "squash";
    /** What becomes of the work of a command that failed or was stopped. */
    onFailure: "restore" | "review";
    /** The waits between attempts. */
    retryDelays: readonly Duration[] | "none";
    /** Save the result, and wait for `accept`. */
    review: boolean;
    /** What to do with new links that lead out of the workspace. */
    outsideLinks: "skip" | "keep" | "refuse";
    /** Change limits, such as `{ totalBytes: "100G" }`. */
    limit: Limits;
    /** How long to wait for the workspace's lock. */
    lockTimeout: Duration;
    /** How long a transfer may move nothing. */
    idleTimeout: Duration;
  }>;

/** For `Engine.stage`. */
export type StageOptions = CallOptions &
  Reach &
  EnvOption &
  RestoreDefaults &
  Optional<{
    /** The folder to copy. The default is the current one. */
    workspace: string;
    /** Your own name for the run. Repeating the call resumes or returns it. */
    id: string;
    /** Stage this commit in place of the working files. */
    base: string;
    /** What to do if the sandbox's folder holds files. */
    existing: "refuse" | "keep" | "replace" | "reuse";
    /** Leave out untracked paths that match a .gitignore pattern. */
    exclude: Repeated;
    /** Take paths that match a pattern, whatever ignores them. */
    include: Repeated;
    /** Lift the ignore rule on a folder. */
    unignore: Repeated;
    /** From a subfolder, stage the whole repository. */
    wholeRepo: boolean;
    /** How many commits of history the sandbox gets; 0 for all. */
    depth: number;
    /** Copy files only. */
    noGit: boolean;
    /** Neither take a spare sandbox nor leave one. */
    noRecycle: boolean;
    /** Send the ignored paths that match a pattern, such as `.env`. They never come back. */
    copyIn: Repeated;
    /** The same for each line of a file in the workspace, such as `.worktreeinclude`. */
    copyInFrom: Repeated;
    /** A shell command to run once in the new sandbox. Its failure fails the staging. */
    setup: string;
    /** Confine programs with bubblewrap: they see the copy at the workspace's path, and the rest read-only. */
    isolate: boolean;
    /** With `isolate`, let them write to this path of the host. */
    writable: Repeated;
    /** With `isolate`, give them no network. */
    noNetwork: boolean;
    /** Take the settings of the trusted copyback.toml. Without this or `profile`, it is not read. */
    config: boolean;
  }>;

/** What every operation on a run takes. */
export type ReachOptions = CallOptions & Reach;

/** For `Engine.find` and `Engine.import`: what the run needs and cannot store. */
export type FindOptions = ReachOptions & Hooks & EnvOption;

/** For `exec`. The files are on the host. */
export type ExecOptions = ReachOptions &
  EnvOption &
  Optional<{
    /** Stop the command after this long. */
    timeout: Duration;
    /** The file that the command reads. By default it reads nothing. */
    stdin: string;
    /** The file for its output. The default is this process's standard error. */
    stdout: string;
    /** The file for its errors, with the same default. */
    stderr: string;
  }>;

/** For `restore` and `accept`. */
export type RestoreOptions = ReachOptions &
  RestoreDefaults &
  Optional<{
    /** Report what would happen, and change nothing. */
    dryRun: boolean;
    /** Only these files and folders, from the workspace's root. */
    only: Repeated;
    /** Leave these out. Their changes stay unrestored. */
    skip: Repeated;
    /** Vouch that the last command has stopped, though it left no receipt. */
    assumeStopped: boolean;
    /** Take the files from a tar of the whole sandbox folder. */
    archive: string;
    /** Vouch that the archive lacks nothing, so that what is missing from it is deleted. */
    archiveComplete: boolean;
    /** The archive's folder that is the sandbox's root. */
    archiveRoot: string;
    /** Take the commits from a Git bundle. */
    bundle: string;
  }>;

/** For `Run.run`. `Engine.run` takes these and {@link StageOptions}. */
export type RunOptions = ExecOptions &
  RestoreOptions &
  Optional<{
    /** Keep the sandbox for another turn. */
    keep: boolean;
  }>;

/** For `repair`. */
export type RepairOptions = RestoreOptions &
  Optional<{
    /** Let one side win the conflicts at or below a path. */
    take: Repeated<`${"host" | "sandbox"}:${string}`>;
    /** Where to take the work from. */
    from: "saved" | "sandbox";
  }>;

/** For `diff`. */
export type DiffOptions = RestoreOptions &
  Optional<{
    /** Another run, or its id: show how its result differs from this run's. */
    other: string | { readonly id: string };
  }>;

/** For `log`. */
export type LogOptions = ReachOptions &
  Pick<RestoreOptions, "assumeStopped" | "archive" | "archiveComplete" | "archiveRoot" | "bundle"> &
  Optional<{
    /** Also tell what each commit changes. */
    patch: boolean;
  }>;

/** For `discard`. */
export type DiscardOptions = ReachOptions &
  Optional<{
    /** Go ahead even if that drops unrestored work. */
    force: boolean;
    /** Drop only this copy of a run that the file holds, and leave its sandbox to whoever imported it. */
    exported: string;
  }>;

/** For `revise`. */
export type ReviseOptions = ReachOptions & Pick<RestoreOptions, "retryDelays"> & Bounds;

/** For `refresh`. */
export type RefreshOptions = ReviseOptions &
  EnvOption &
  Pick<DiscardOptions, "force"> &
  Optional<{
    /** Start a new generation from a clean copy. */
    fresh: boolean;
  }>;

/** For `Engine.import`. */
export type ImportOptions = FindOptions &
  Optional<{
    /** Where the workspace is on this machine. */
    workspace: string;
    /** Change the limits on the file, such as `{ totalBytes: "100G" }`. */
    limit: Limits;
  }>;

/** What every operation on many runs takes. */
type SweepOptions = CallOptions &
  Optional<{
    /** Only the runs of this workspace. */
    workspace: string;
  }>;

/** For `Engine.status`. */
export type StatusOptions = SweepOptions &
  Optional<{
    /** Only runs in these states. */
    state: Repeated<State>;
    /** Only this many of the newest. */
    limit: number;
  }>;

/** For `Engine.recover`. */
export type RecoverOptions = SweepOptions &
  Omit<RestoreDefaults, "branch" | "message" | "profile"> &
  Optional<{
    /** Report what would happen, and change nothing. */
    dryRun: boolean;
    /** A provider for each run's id. A run that needs one is left alone without it. */
    providers: Readonly<Record<string, Provider>>;
  }>;

/** For `Engine.gc`. */
export type GcOptions = SweepOptions &
  Optional<{
    /** The retention. */
    olderThan: Duration;
    /** Also drop runs of that age that have unrestored work. */
    force: boolean;
    /** A provider for each run's id. Without its provider, a sandbox is neither checked nor cleaned up. */
    providers: Readonly<Record<string, Provider>>;
    /** Only list what would go. */
    dryRun: boolean;
  }>;

/** For `Engine.rescued`: a list, or one entry to write to the folder `to`. */
export type RescuedOptions = SweepOptions | (CallOptions & { id: string; to: string });
