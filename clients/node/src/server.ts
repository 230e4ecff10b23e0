// The `copyback serve` child process: its start, its lines and its end.

import { type ChildProcessByStdio, spawn } from "node:child_process";
import { Socket } from "node:net";
import type { Readable, Writable } from "node:stream";

import { CopybackError } from "./error.js";

/** How long to wait for the last lines of a server that has exited, since its children may hold the pipe open. */
const LAST_LINES_MS = 500;

export interface ServerListener {
  line(text: string): void;
  ended(error: CopybackError): void;
}

export function engineFailed(reason: string, message: string, cause?: unknown): CopybackError {
  return new CopybackError(message, { code: "engine_failed", reason, ...(cause === undefined ? {} : { cause }) });
}

export class Server {
  /** Resolves once the process is gone. */
  readonly gone: Promise<void>;
  readonly #child: ChildProcessByStdio<Writable, Readable, null>;

  constructor(binary: string, home: string | undefined, listener: ServerListener) {
    const env = home === undefined ? process.env : { ...process.env, COPYBACK_HOME: home };
    try {
      this.#child = spawn(binary, ["serve"], { env, stdio: ["pipe", "pipe", "inherit"] });
    } catch (error) {
      throw notStarted(binary, error);
    }
    this.gone = this.#watch(binary).then((error) => listener.ended(error));
    // A write to a dead server fails, and its exit tells the callers why.
    this.#child.stdin.on("error", () => undefined);
    readLines(this.#child.stdout, listener);
  }

  get pid(): number | undefined {
    return this.#child.pid;
  }

  send(line: string): void {
    if (this.#child.stdin.writable) this.#child.stdin.write(`${line}\n`);
  }

  /** Says whether the server keeps Node running. When Node exits, the server's input ends, and so does the server. */
  keepAlive(isNeeded: boolean): void {
    const pipes = [this.#child.stdin, this.#child.stdout].filter((pipe) => pipe instanceof Socket);
    for (const handle of [this.#child, ...pipes]) {
      if (isNeeded) handle.ref();
      else handle.unref();
    }
  }

  /** Ends the server's input. It lets a running apply finish, and exits. */
  end(): void {
    this.#child.stdin.end();
  }

  /** The same, for a process that may not be reading its input. */
  terminate(): void {
    this.end();
    this.#child.kill("SIGTERM");
  }

  #watch(binary: string): Promise<CopybackError> {
    const child = this.#child;
    return new Promise((resolve) => {
      child.on("error", (error) => resolve(notStarted(binary, error)));
      child.once("exit", (status, signal) => {
        const timer = setTimeout(() => child.stdout.destroy(), LAST_LINES_MS);
        child.once("close", () => {
          clearTimeout(timer);
          const ending = signal === null ? `exited with status ${String(status)}` : `was killed by ${signal}`;
          const next = "Open a new engine and call recover(), which rolls back any interrupted restore.";
          resolve(engineFailed("died", `\`${binary} serve\` ${ending}. ${next}`));
        });
      });
    });
  }
}

function notStarted(binary: string, cause: unknown): CopybackError {
  const next = "Install the package for this platform, or name a binary with `binary` or COPYBACK_BINARY.";
  return engineFailed("not_started", `${binary} could not be started (${String(cause)}). ${next}`, cause);
}

/** Splits at newlines only. Newer versions of `node:readline` also split at U+2028, which JSON leaves unescaped. */
function readLines(stream: Readable, listener: ServerListener): void {
  let unfinished = "";
  stream.setEncoding("utf8").on("data", (chunk: string) => {
    const pieces = chunk.split("\n");
    const last = pieces.pop() ?? "";
    for (const piece of pieces) {
      listener.line(unfinished + piece);
      unfinished = "";
    }
    unfinished += last;
  });
}
