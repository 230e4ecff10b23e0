// JSON-RPC 2.0 in both directions, as doc/serve.md describes it.

import type { Call, CallBack, RpcError } from "./call.js";
import { badOption, CopybackError, describe } from "./error.js";
import { callProvider, knownProvider } from "./provider.js";
import { engineFailed, Server } from "./server.js";

/** How long `close` goes on answering calls back, which the server needs to stop a command behind a provider. */
const CLOSING_MS = 10_000;

type Id = number | string;

interface Message {
  id?: Id | null;
  method?: string;
  params?: CallBack & { id: Id };
  result?: unknown;
  error?: RpcError;
}

interface Pending {
  call: Call;
  resolve(result: unknown): void;
  reject(error: CopybackError): void;
}

export class Connection {
  readonly #server: Server;
  readonly #pending = new Map<Id, Pending>();
  readonly #callsBack = new Map<Id, AbortController>();
  #lastId = 0;
  /** Why no call can start any more. */
  #refusal: CopybackError | undefined;

  constructor(binary: string, home: string | undefined) {
    this.#server = new Server(binary, home, {
      line: (text) => this.#receive(text),
      ended: (error) => this.#fail(error),
    });
  }

  get pid(): number | undefined {
    return this.#server.pid;
  }

  get isOpen(): boolean {
    return this.#refusal === undefined;
  }

  async request<Result>(call: Call): Promise<Result> {
    if (this.#refusal) throw new CopybackError(this.#refusal.message, this.#refusal);
    call.throwIfAborted();
    const id = ++this.#lastId;
    this.#send({ id, method: call.method, params: call.params });
    const cancel = () => this.#cancel(id);
    call.signal?.addEventListener("abort", cancel);
    try {
      return await new Promise<Result>((resolve, reject) => {
        this.#pending.set(id, { call, resolve, reject });
        this.#server.keepAlive(true);
      });
    } catch (error) {
      // The error was made while a line was read. From here, its stack leads to the caller.
      Error.captureStackTrace(error as Error);
      throw error;
    } finally {
      call.signal?.removeEventListener("abort", cancel);
    }
  }

  /** Cancels every call, and waits for the server to exit. */
  async close(): Promise<void> {
    this.#refusal ??= engineFailed("closed", "The engine is closed. Open a new one.");
    this.#server.keepAlive(true);
    for (const id of this.#pending.keys()) this.#cancel(id);
    this.#restIfIdle();
    const timer = setTimeout(() => this.#server.end(), CLOSING_MS);
    await this.#server.gone;
    clearTimeout(timer);
  }

  /** Gives up on a process that does not speak the protocol. */
  abandon(error: CopybackError): void {
    this.#fail(error);
    this.#server.terminate();
  }

  #send(message: object): void {
    this.#server.send(JSON.stringify({ jsonrpc: "2.0", ...message }, exactValue));
  }

  #cancel(id: Id): void {
    this.#send({ method: "cancel", params: { id } });
  }

  #restIfIdle(): void {
    if (this.#pending.size > 0) return;
    if (this.isOpen) this.#server.keepAlive(false);
    else this.#server.end();
  }

  #fail(error: CopybackError): void {
    this.#refusal ??= error;
    for (const pending of this.#pending.values()) pending.reject(new CopybackError(error.message, error));
    for (const controller of this.#callsBack.values()) controller.abort(error);
    this.#pending.clear();
    this.#callsBack.clear();
  }

  #receive(line: string): void {
    try {
      this.#dispatch(JSON.parse(line) as Message);
    } catch (error) {
      const message = `The server sent a line that this package cannot use: ${line.slice(0, 200)}`;
      this.abandon(engineFailed("bad_protocol", message, error));
    }
  }

  #dispatch({ id = null, method, params, result, error }: Message): void {
    if (method === undefined) {
      if (id === null) throw new Error("an answer names no call");
      this.#settle(id, result, error);
    } else if (params === undefined) {
      throw new Error("a call back has no params");
    } else if (id !== null) {
      void this.#answer(id, method, params);
    } else if (method === "event") {
      this.#pending.get(params.call)?.call.notify(params);
    } else if (method === "cancel") {
      this.#callsBack.get(params.id)?.abort();
    }
  }

  #settle(id: Id, result: unknown, error: RpcError | undefined): void {
    const pending = this.#pending.get(id);
    if (error) pending?.reject(pending.call.failure(error));
    else pending?.resolve(result);
    this.#pending.delete(id);
    this.#restIfIdle();
  }

  async #answer(id: Id, method: string, params: CallBack): Promise<void> {
    const controller = new AbortController();
    this.#callsBack.set(id, controller);
    try {
      const call = this.#pending.get(params.call)?.call;
      const result = call
        ? await call.serve(method, params, controller.signal)
        : await callProvider(knownProvider(params.provider), method, params, controller.signal);
      this.#send({ id, result });
    } catch (thrown) {
      this.#send({ id, error: { code: -32000, message: describe(thrown) } });
    } finally {
      this.#callsBack.delete(id);
    }
  }
}

/** Refuses what JSON would silently drop or turn into `null`, and mends the lone surrogates that the server refuses. */
function exactValue(key: string, value: unknown): unknown {
  if (typeof value === "string") return value.toWellFormed();
  if (typeof value === "number" && !Number.isFinite(value)) throw badOption(`\`${key}\` cannot be ${value}.`);
  if (["function", "symbol", "bigint"].includes(typeof value) || value instanceof Map || value instanceof Set) {
    throw badOption(`\`${key}\` takes plain data or is no option. Check its name and its value.`);
  }
  return value;
}
