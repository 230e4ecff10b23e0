import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { type Call, faults, HOOKS } from "./call.js";
import type { Engine } from "./engine.js";
import { badOption } from "./error.js";
import type { Report } from "./generated/report.js";
import type {
  DiffOptions,
  DiscardOptions,
  Env,
  ExecOptions,
  FindOptions,
  LogOptions,
  ReachOptions,
  RefreshOptions,
  RepairOptions,
  RestoreOptions,
  ReviseOptions,
  RunOptions,
  Words,
} from "./options.js";
import type { Diff, Log } from "./results.js";
import { variables } from "./variables.js";
import { refuseOthers, split, STREAMS, wire } from "./wire.js";

/** @internal */
export const CONTROLS = ["signal", "onEvent"] as const;
/** @internal */
export const REACH = ["sandbox", "via", "execVia", "ssh", "sshOption"] as const;
const BOUNDS = ["deadline", "events", "retryDelays"] as const;

/** What the function of {@link Run.turn} gets. */
export interface Turn {
  /** Set it to record the agent's exit status. Left alone it is 0, or 1 if the function throws. */
  exit?: number;
}

/** One copy of a workspace in a sandbox. It keeps its provider, hook functions and `env` for every later call. */
export class Run<First extends Report | undefined = Report | undefined> {
  /** The run's whole id. */
  readonly id: string;
  /** The report of the `stage` or `import` that gave this run. {@link status} gives a current one. */
  readonly report: First;
  readonly #engine: Engine;
  readonly #kept: FindOptions;

  /** @internal */
  constructor(engine: Engine, id: string, report: First, kept: FindOptions) {
    this.id = id;
    this.report = report;
    this.#engine = engine;
    this.#kept = kept;
  }

  /** Where the run stands, with its history. */
  async status(options: ReachOptions = {}): Promise<Report> {
    return this.#plain("status", options);
  }

  /** Runs a command in the sandbox. Its exit status is in `report.command`, and is no error. */
  async exec(command: Words, options: ExecOptions = {}): Promise<Report> {
    const [{ timeout, env, ...files }, rest] = split(options, ["timeout", "env", ...STREAMS]);
    return this.#plain("exec", rest, { command: wire({ command, timeout }), env: this.#env(env), ...files });
  }

  /** Runs a command and restores its work. Without `keep`, the sandbox then goes. */
  async run(command: Words, options: RunOptions = {}): Promise<Report> {
    const [{ timeout, keep, env, ...files }, rest] = split(options, ["timeout", "keep", "env", ...STREAMS]);
    return this.#restoring("run", rest, { command: wire({ command, timeout, keep }), env: this.#env(env), ...files });
  }

  /** Ends the last command's process group, and records its verified stop. */
  async stop(options: ReachOptions = {}): Promise<Report> {
    return this.#plain("stop", options);
  }

  /**
   * Puts the stop fence around your own agent, and gives what `work` gives. No restore goes ahead meanwhile.
   *
   * When `work` returns or throws, all that it started in the sandbox must have ended.
   */
  async turn<Result>(work: (turn: Turn) => Result, options: ReachOptions = {}): Promise<Awaited<Result>> {
    if (typeof work !== "function") throw badOption("`turn` takes a function, such as `() => myAgent()`.");
    const token = await this.begin(options);
    const uncancelled = { ...options, signal: undefined };
    const turn: Turn = {};
    let result: Awaited<Result>;
    try {
      result = await work(turn);
    } catch (error) {
      // The agent's error matters more. If the stop goes unrecorded, the next restore says so.
      await this.stopped(token, turn.exit ?? 1, uncancelled).catch(() => undefined);
      throw error;
    }
    await this.stopped(token, turn.exit ?? 0, uncancelled);
    return result;
  }

  /** The first half of {@link turn}. It gives the token for {@link stopped}. */
  async begin(options: ReachOptions = {}): Promise<string> {
    const { token } = await this.#plain<{ token: string }>("begin", options);
    return token;
  }

  /** Reports that the process of {@link begin}, and all that it started, has ended. */
  async stopped(token: string, exit: number, options: ReachOptions = {}): Promise<Report> {
    return this.#plain("stopped", options, { token, exit });
  }

  /** Merges the sandbox's work into the workspace, whole or not at all. A later call takes only newer work. */
  async restore(options: RestoreOptions = {}): Promise<Report> {
    return this.#restoring("restore", options);
  }

  /** Applies exactly the result that waits for review. */
  async accept(options: RestoreOptions = {}): Promise<Report> {
    return this.#restoring("accept", options);
  }

  /** Replays a held run from its saved result, or else from its sandbox. */
  async repair(options: RepairOptions = {}): Promise<Report> {
    return this.#restoring("repair", options);
  }

  /** Writes nothing, and records that the work was merged by hand. */
  async resolve(note: string, options: ReachOptions = {}): Promise<Report> {
    return this.#plain("resolve", options, { note });
  }

  /** What a restore would do. It changes nothing. */
  async diff(options: DiffOptions = {}): Promise<Diff> {
    const [given, rest] = split(options, ["other"]);
    const other = given.other instanceof Object ? given.other.id : given.other;
    const folder = await mkdtemp(join(tmpdir(), "copyback-diff-"));
    try {
      const patch = join(folder, "patch");
      const { files, report } = await this.#restoring<Diff>("diff", rest, { other, patch });
      const bytes = await readFile(patch);
      return {
        files,
        report,
        bytes,
        get patch() {
          return bytes.toString();
        },
      };
    } finally {
      await rm(folder, { recursive: true, force: true });
    }
  }

  /** The sandbox's new commits. */
  async log(options: LogOptions = {}): Promise<Log> {
    const [{ patch }, rest] = split(options, ["patch"]);
    return this.#restoring("log", rest, { patches: patch });
  }

  /** Reverses the last restore, as a merge: later edits stay. */
  async undo(options: ReachOptions = {}): Promise<Report> {
    return this.#plain("undo", options);
  }

  /** Reopens a run that is in review, or hands its conflict back to the sandbox. */
  async revise(options: ReviseOptions = {}): Promise<Report> {
    const [bounds, rest] = split(options, BOUNDS);
    return this.#plain("revise", rest, { options: wire(bounds) });
  }

  /** Brings the sandbox up to date with the workspace, for another turn. */
  async refresh(options: RefreshOptions = {}): Promise<Report> {
    const [{ env, ...own }, others] = split(options, ["fresh", "force", "env"]);
    const [bounds, rest] = split(others, BOUNDS);
    return this.#plain("refresh", rest, { ...own, env: this.#env(env), options: wire(bounds) });
  }

  /** Drops the run, with its sandbox and its saved data. It gives `null` if the run was unreadable. */
  async discard(options: DiscardOptions = {}): Promise<Report | null> {
    const [own, rest] = split(options, ["force", "exported"]);
    return this.#plain("discard", rest, own);
  }

  /** Writes the run to one file, for `Engine.import`. The file holds source code and commands. */
  async export(file: string, options: ReachOptions = {}): Promise<Report> {
    return this.#plain("export", options, { file });
  }

  /** @internal */
  copy(): Run<First> {
    return new Run(this.#engine, this.id, this.report, this.#kept);
  }

  #env(given: Env | undefined): Env {
    return { ...variables(this.#kept.env), ...variables(given) };
  }

  #plain<Result>(method: string, options: ReachOptions, params: object = {}): Promise<Result> {
    const [call, rest] = this.#call(method, options);
    refuseOthers(method, rest);
    return this.#engine.request(call.with(params));
  }

  #restoring<Result>(method: string, options: ReachOptions, params: object = {}): Promise<Result> {
    const [call, flags] = this.#call(method, options);
    const [hooks] = split(this.#kept, HOOKS);
    return this.#engine.request(call.with(params).withFlags({ ...hooks, ...flags }));
  }

  /** Starts a call, and gives the options that are left. */
  #call(method: string, options: ReachOptions): [Call, object] {
    const [given, rest] = split(options, [...CONTROLS, ...REACH, "provider"]);
    const [kept] = split(this.#kept, given.provider || given.via || given.ssh ? ["sandbox"] : [...REACH, "provider"]);
    const [reach, { provider, ...controls }] = split({ ...kept, ...given }, REACH);
    const call = this.#engine.call(method, controls).withProvider(provider);
    const reachParam = Object.keys(reach).length > 0 ? wire(reach) : undefined;
    return [call.with({ run: this.id, reach: reachParam, faults: faults.get(this) }), rest];
  }
}
