import { AsyncLocalStorage } from "node:async_hooks";

import { badOption } from "./error.js";
import type { Duration } from "./options.js";

/** A hosted sandbox. Copyback does the framing, encoding and chunking over these three calls. */
export interface Provider {
  /** Runs a shell command to its end, and gives its output if there is any. */
  exec(command: string): Promise<string | null | undefined> | Promise<void> | string | null | undefined;
  /** Copies a file from the host into the sandbox. */
  upload(local: string, remote: string): unknown;
  /** Copies a file from the sandbox to the host. */
  download(remote: string, local: string): unknown;
  /** The largest file to upload or download, in bytes. */
  maxFile?: number | undefined;
  /** The longest command, in bytes. */
  maxCommand?: number | undefined;
  /** How long the provider lets a command run. */
  commandTimeout?: Duration | undefined;
  /** The folder in the sandbox for temp files. */
  scratch?: string | undefined;
}

const signals = new AsyncLocalStorage<AbortSignal>();
const ids = new WeakMap<Provider, string>();
const known = new Map<string, WeakRef<Provider>>();
const forgotten = new FinalizationRegistry((id: string) => known.delete(id));
let lastId = 0;

/**
 * Inside a provider's function, a signal that aborts when Copyback no longer wants the answer.
 *
 * It is no argument, so that a function with further parameters, such as `copyFile`, can serve as it is.
 */
export function providerSignal(): AbortSignal | undefined {
  return signals.getStore();
}

/** @internal The same object always has the same id, so that the calls which share it take turns. */
export function providerId(provider: Provider): string {
  for (const name of ["exec", "upload", "download"] as const) {
    if (typeof provider[name] !== "function") {
      throw badOption(`The provider has no function \`${name}\`. It needs exec, upload and download.`);
    }
  }
  return ids.get(provider) ?? register(provider);
}

function register(provider: Provider): string {
  const id = String(++lastId);
  ids.set(provider, id);
  known.set(id, new WeakRef(provider));
  forgotten.register(provider, id);
  return id;
}

/** @internal For the server's clean-up in the sandbox, which can come after a failed call has answered. */
export function knownProvider(id: string): Provider {
  const provider = known.get(id)?.deref();
  if (!provider) throw new Error("the provider is no longer in use");
  return provider;
}

/** @internal */
export function callProvider(
  provider: Provider,
  method: string,
  { command, local, remote }: Record<"command" | "local" | "remote", string>,
  signal: AbortSignal,
): Promise<string | null> {
  return signals.run(signal, async () => {
    if (method === "provider.exec") return output(await provider.exec(command));
    if (method === "provider.upload") await provider.upload(local, remote);
    else if (method === "provider.download") await provider.download(remote, local);
    else throw new Error(`this package has no call back named ${method}`);
    return null;
  });
}

function output(value: unknown): string | null {
  if (value === undefined || value === null) return null;
  if (typeof value === "string") return value;
  if (value instanceof Uint8Array) return new TextDecoder().decode(value);
  throw new TypeError(`the provider's exec must give the output as a string, or nothing, but gave a ${typeof value}`);
}
