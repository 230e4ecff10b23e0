/// <reference lib="esnext.disposable" preserve="true" />

import { join } from "node:path";

import { Call, HOOKS } from "./call.js";
import { Connection } from "./connection.js";
import type { Report } from "./generated/report.js";
import type {
  CallOptions,
  EngineOptions,
  EventListener,
  FindOptions,
  GcOptions,
  ImportOptions,
  RecoverOptions,
  RescuedOptions,
  RunOptions,
  StageOptions,
  StatusOptions,
  Words,
} from "./options.js";
import type { Imported, Rescued, Sweep, Trusted } from "./results.js";
import { CONTROLS, REACH, Run } from "./run.js";
import { engineFailed } from "./server.js";
import { variables } from "./variables.js";
import { absolute, refuseOthers, split, STREAMS } from "./wire.js";

const PROTOCOL = 1;
const PACKED_BINARY = join(__dirname, "..", "bin", "copyback");
const KEPT = [...REACH, ...HOOKS, "provider", "env"] as const;
const SOURCE = ["assumeStopped", "archive", "archiveComplete", "archiveRoot", "bundle"] as const;
/** The options of `run` that `stage` does not take. */
const AFTER_STAGING = [...STREAMS, ...SOURCE, "timeout", "keep", "dryRun", "only", "skip"] as const;

interface Hello {
  protocol: number;
  version: string;
  home: string;
}

/** One `copyback serve` child process. Any number of calls may run on it at once. While idle, it lets Node exit. */
export class Engine {
  /** The binary's version. */
  readonly version: string;
  /** The state folder. */
  readonly home: string;
  readonly #connection: Connection;
  readonly #onEvent: EventListener | undefined;

  private constructor(connection: Connection, hello: Hello, onEvent: EventListener | undefined) {
    this.version = hello.version;
    this.home = hello.home;
    this.#connection = connection;
    this.#onEvent = onEvent;
  }

  /** Starts the child process. */
  static async open(options: EngineOptions = {}): Promise<Engine> {
    const [{ home, binary, onEvent }, rest] = split(options, ["home", "binary", "onEvent"]);
    refuseOthers("open", rest);
    const program = binary ?? (process.env.COPYBACK_BINARY || PACKED_BINARY);
    const connection = new Connection(program, home === undefined ? undefined : absolute(home));
    try {
      const hello = await connection.request<Hello>(new Call("hello", {}));
      if (hello.protocol === PROTOCOL) return new Engine(connection, hello, onEvent);
      const message = `${program} speaks protocol ${hello.protocol}, not ${PROTOCOL}. Use this package's own binary.`;
      throw engineFailed("bad_protocol", message);
    } catch (error) {
      await connection.close();
      throw error;
    }
  }

  /** The child's process id. */
  get pid(): number {
    return this.#connection.pid ?? NaN;
  }

  /** It is `false` once the engine is closed or its child has died. */
  get isOpen(): boolean {
    return this.#connection.isOpen;
  }

  /** Records the baseline and fills the sandbox. The restoring options become the run's defaults. */
  async stage(options: StageOptions = {}): Promise<Run<Report>> {
    const [controls, { provider, workspace = ".", ...flags }] = split(options, CONTROLS);
    const env = variables(flags.env);
    const stageFlags = { workspace, ...flags, env };
    const report = await this.request<Report>(
      this.call("stage", controls).withProvider(provider).withFlags(stageFlags),
    );
    // The run's record holds the rest.
    const functions = HOOKS.filter((name) => typeof options[name] === "function");
    const [kept] = split(options, [...functions, "provider"]);
    return new Run(this, report.run, report, { ...kept, env });
  }

  /** Stages, runs a command in the sandbox, and restores its work. */
  async run(command: Words, options: StageOptions & RunOptions = {}): Promise<Report> {
    const [own, staging] = split(options, AFTER_STAGING);
    const [shared] = split(options, [...CONTROLS, "deadline"]);
    const run = await this.stage(staging);
    return run.run(command, { ...own, ...shared });
  }

  /** The stored run with this id, or this prefix of one. */
  async find(name: string, options: FindOptions = {}): Promise<Run> {
    const [kept, rest] = split(options, KEPT);
    const env = variables(kept.env);
    const { run } = await this.#plain<{ run: string }>("find", rest, { name });
    return new Run(this, run, undefined, { ...kept, env });
  }

  /** Takes in a run that `Run.export` wrote. Its `report` lists the commands that it holds. */
  async import(file: string, options: ImportOptions = {}): Promise<Run<Imported>> {
    const [kept, { workspace, limit, ...rest }] = split(options, KEPT);
    const env = variables(kept.env);
    const report = await this.#plain<Imported>("import", rest, { file, workspace, limit });
    return new Run(this, report.run, report, { ...kept, env });
  }

  /** Vouches for the workspace's copyback.toml as it is now. That file can run commands on this machine. */
  async trust(workspace = ".", options: CallOptions = {}): Promise<Trusted> {
    return this.#plain("trust", options, { workspace });
  }

  /** Lists the runs. */
  async status(options: StatusOptions = {}): Promise<Sweep> {
    const [{ state, ...own }, rest] = split(options, ["workspace", "state", "limit"]);
    return this.#plain("runs", rest, { ...own, states: typeof state === "string" ? [state] : state });
  }

  /** Rolls back interrupted restores, and retries stranded runs once. */
  async recover(options: RecoverOptions = {}): Promise<Sweep> {
    const [controls, { workspace, providers = {}, ...flags }] = split(options, CONTROLS);
    const call = this.call("recover", controls).withFlags(flags);
    return this.request(call.with({ workspace, providers: call.offerByRun(providers) }));
  }

  /** Drops finished runs and undo data that are past their retention. */
  async gc(options: GcOptions = {}): Promise<Sweep> {
    const [controls, { providers = {}, ...flags }] = split(options, CONTROLS);
    const [own, rest] = split(flags, ["workspace", "olderThan", "force", "dryRun"]);
    refuseOthers("gc", rest);
    const call = this.call("gc", controls);
    return this.request(call.with({ ...own, providers: call.offerByRun(providers) }));
  }

  /** Lists the host's work that restores removed and kept, or writes one entry's files to a folder. */
  async rescued(options: RescuedOptions = {}): Promise<Rescued[]> {
    const all: CallOptions & Partial<Record<"workspace" | "id" | "to", string | undefined>> = options;
    const [{ id, ...own }, rest] = split(all, ["workspace", "id", "to"]);
    const { rescued } = await this.#plain<{ rescued: Rescued[] }>("rescued", rest, { ...own, run: id });
    return rescued;
  }

  /** Cancels every call, lets a running apply finish, and waits for the child to exit. The runs stay stored. */
  async close(): Promise<void> {
    await this.#connection.close();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.close();
  }

  /** @internal */
  call(method: string, controls: CallOptions): Call {
    return new Call(method, controls, this.#onEvent);
  }

  /** @internal */
  request<Result>(call: Call): Promise<Result> {
    return this.#connection.request(call);
  }

  #plain<Result>(method: string, options: CallOptions, params: object): Promise<Result> {
    const [controls, rest] = split(options, CONTROLS);
    refuseOthers(method, rest);
    return this.request(this.call(method, controls).with(params));
  }
}
