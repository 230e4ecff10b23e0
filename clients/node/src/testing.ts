// Faults for a runtime's own test suite.

import { faults } from "./call.js";
import type { Engine } from "./engine.js";
import type { CallOptions } from "./options.js";
import type { Provider } from "./provider.js";
import { Run } from "./run.js";

/** What becomes of the sandbox's reply: half of it arrives, one bit flips, or half arrives and the rest never does. */
export type Fault = "drop" | "corrupt" | "stall";

/** The fault of each attempt, counted from 1, such as `{ 1: "drop" }`. */
export type Faults = Readonly<Record<number, Fault>>;

/** The same run or provider, but these attempts of every restore go wrong. Staging and commands pass untouched. */
export function faulty(run: Run, attempts: Faults): Run;
export function faulty(provider: Provider, attempts: Faults): Provider;
export function faulty(sound: Run | Provider, attempts: Faults): Run | Provider {
  const copy = sound instanceof Run ? sound.copy() : copyProvider(sound);
  faults.set(copy, attempts);
  return copy;
}

function copyProvider(provider: Provider): Provider {
  const { maxFile, maxCommand, commandTimeout, scratch } = provider;
  return {
    exec: (command) => provider.exec(command),
    upload: (local, remote) => provider.upload(local, remote),
    download: (remote, local) => provider.download(remote, local),
    maxFile,
    maxCommand,
    commandTimeout,
    scratch,
  };
}

/** A workspace's lock, held until it is released or its engine closes. */
export interface LockHolder extends AsyncDisposable {
  release(): Promise<void>;
}

/** Waits for a workspace's lock and holds it, as another restore would. */
export async function holdLock(engine: Engine, workspace: string, options: CallOptions = {}): Promise<LockHolder> {
  const { lock } = await engine.request<{ lock: unknown }>(engine.call("hold_lock", options).with({ workspace }));
  let releasing: Promise<unknown> | undefined;
  const release = async () => {
    if (engine.isOpen) releasing ??= engine.request(engine.call("release_lock", {}).with({ lock }));
    await releasing;
  };
  return { release, [Symbol.asyncDispose]: release };
}
