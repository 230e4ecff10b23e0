// One call to the server, with the functions that it may call back.

import { badOption, CopybackError, describe, type ErrorDetails } from "./error.js";
import type { Event } from "./generated/event.js";
import type { CallOptions, EventListener, Hook, Hooks } from "./options.js";
import { callProvider, type Provider, providerId } from "./provider.js";
import { wire, wireName } from "./wire.js";

export const HOOKS = ["collect", "beforeApply", "afterApply"] as const;

/** The faults that `copyback/testing` has put on a provider or a run. */
export const faults = new WeakMap<object, object>();

export interface RpcError {
  message: string;
  data?: ErrorDetails | null;
}

/** The params of all calls back. Each method has some of them. */
export interface CallBack {
  call: number;
  provider: string;
  command: string;
  local: string;
  remote: string;
  hook: string;
  run: string;
  workspace: string;
  event: Event;
}

/** What a hook or provider threw, and the reasons of the failures that it can lead to. */
interface Thrown {
  value: unknown;
  reasons: readonly string[];
}

export class Call {
  readonly params: Record<string, unknown> = {};
  readonly signal: AbortSignal | undefined;
  readonly #listeners: EventListener[];
  readonly #hooks = new Map<string, Hook>();
  readonly #providers = new Map<string, Provider>();
  readonly #thrown: Thrown[] = [];

  constructor(
    readonly method: string,
    { signal, onEvent }: CallOptions,
    engineListener?: EventListener,
  ) {
    if (signal !== undefined && typeof signal.addEventListener !== "function") {
      throw badOption("`signal` must be an AbortSignal, such as a controller's `signal`.");
    }
    this.signal = signal;
    this.#listeners = [engineListener, onEvent].filter((listener) => listener !== undefined);
    if (this.#listeners.some((listener) => typeof listener !== "function")) {
      throw badOption("`onEvent` must be a function.");
    }
    if (this.#listeners.length > 0) this.params.events = true;
  }

  /** Adds params, given by their names in JavaScript. */
  with(params: object): this {
    Object.assign(this.params, wire(params));
    return this;
  }

  /** Adds flags as `options`. The hooks among them that are functions stay here, and the server gets their names. */
  withFlags(flags: Hooks): this {
    const options = wire(flags);
    for (const name of HOOKS) {
      const hook = flags[name];
      if (typeof hook !== "function") continue;
      this.#hooks.set(wireName(name), hook);
      options[wireName(name)] = undefined;
    }
    this.params.options = options;
    if (this.#hooks.size > 0) this.params.hooks = [...this.#hooks.keys()];
    return this;
  }

  withProvider(provider: Provider | undefined): this {
    if (!provider) return this;
    this.params.provider = this.offer(provider);
    this.params.faults = faults.get(provider);
    return this;
  }

  /** Lets the server call a provider back, and gives its description. */
  offer(provider: Provider): object {
    const id = providerId(provider);
    this.#providers.set(id, provider);
    const { maxFile, maxCommand, commandTimeout, scratch } = provider;
    return wire({ id, maxFile, maxCommand, commandTimeout, scratch });
  }

  /** As `offer`, for a provider to each run's id. */
  offerByRun(providers: Readonly<Record<string, Provider>>): object {
    return Object.fromEntries(Object.entries(providers).map(([run, provider]) => [run, this.offer(provider)]));
  }

  throwIfAborted(): void {
    if (!this.signal?.aborted) return;
    const code = this.method === "stage" ? "stage_failed" : "restore_failed";
    const message = `Nothing was changed: \`${this.method}\` was cancelled before it started.`;
    throw new CopybackError(message, { code, reason: "cancelled", cause: this.signal.reason });
  }

  /** A listener only watches, so its failure is a warning and stops no restore. */
  notify({ event, run }: CallBack): void {
    for (const listener of this.#listeners) {
      new Promise((resolve) => resolve(listener(event, run))).catch((thrown: unknown) => {
        process.emitWarning(`onEvent failed: ${describe(thrown)}`, "CopybackWarning");
      });
    }
  }

  async serve(method: string, params: CallBack, signal: AbortSignal): Promise<string | null> {
    try {
      if (method !== "hook") return await callProvider(given(this.#providers, params.provider), method, params, signal);
      await given(this.#hooks, params.hook)({ run: params.run, workspace: params.workspace, signal });
      return null;
    } catch (value) {
      const reasons = method === "hook" ? ["hook_failed"] : ["transport_unavailable", "transfer_dropped"];
      if (!signal.aborted) this.#thrown.push({ value, reasons });
      throw value;
    }
  }

  failure({ message, data }: RpcError): CopybackError {
    const details = data ?? { code: "usage", reason: "bad_option" };
    if (details.reason === "cancelled" && this.signal?.aborted) {
      return new CopybackError(message, { ...details, cause: this.signal.reason });
    }
    // An exception that a retry got past is not the cause of a later, different failure.
    const thrown =
      this.#thrown.findLast(({ value }) => message.includes(describe(value))) ??
      this.#thrown.findLast(({ reasons }) => reasons.includes(details.reason));
    return new CopybackError(message, thrown ? { ...details, cause: thrown.value } : details);
  }
}

function given<Value>(values: Map<string, Value>, name: string): Value {
  const value = values.get(name);
  if (value === undefined) throw new Error(`this call was given no ${name}`);
  return value;
}
