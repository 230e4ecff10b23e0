import assert from "node:assert/strict";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { copyFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";

import { type Event, type HookContext, type Provider, providerSignal } from "copyback";
import { faulty, holdLock } from "copyback/testing";

import { failure, paths, textProvider, until, world } from "./support.mjs";

test("each fault is retried through a provider, with hooks and events", async (t) => {
  const { top, workspace, worked } = await world(t);
  const called: string[] = [];
  const hook = (name: string) => (context: HookContext) => called.push(`${name} ${context.workspace}`);
  const events: Event[] = [];
  const onEvent = (event: Event) => events.push(event);
  // Only a transfer that takes a while shows progress.
  const download = (remote: string, local: string) => setTimeout(150).then(() => copyFile(remote, local));
  const provider = faulty({ ...textProvider(top), download }, { 1: "drop", 2: "corrupt" });
  const run = await worked("echo two >b", { provider, sandbox: join(top, "box"), collect: hook("collect"), onEvent });
  const report = await run.restore({ retryDelays: [0, "1ms"], afterApply: hook("after"), onEvent });
  assert.deepEqual([report.state, paths(report), report.attempts.length], ["restored", ["b"], 3]);
  assert.deepEqual(called, [`collect ${workspace}`, `after ${workspace}`]);
  const delays = events.flatMap((event) => (event.event === "retry_scheduled" ? [event.delay_ms] : []));
  assert.deepEqual(delays, [0, 1]);
  assert.ok(events.some((event) => event.event === "progress" && event.bytes > 0));
});

test("a stall and a held lock fail a restore, and a failing listener does not", async (t) => {
  const { workspace, engine, worked } = await world(t);
  const run = await worked("touch b", { retryDelays: [] });
  assert.equal((await failure(faulty(run, { 1: "stall" }).restore({ idleTimeout: 200 }))).reason, "transfer_stalled");
  const lock = await holdLock(engine, workspace);
  assert.equal((await failure(run.repair({ lockTimeout: 0 }))).code, "restore_lock_timeout");
  await lock.release();
  const warned = once(process, "warning");
  const onEvent = (event: Event) => assert.notEqual(event.event, "finished", "the listener broke");
  assert.deepEqual(paths(await run.repair({ onEvent })), ["b"]);
  assert.match(String(await warned), /the listener broke/);
});

test("what a hook or provider throws is the cause, unless a retry got past it", async (t) => {
  const { top, workspace, engine, worked } = await world(t);
  const sound = textProvider(top);
  const [outage, veto] = [new RangeError("the sandbox is asleep"), { veto: true }];
  let outages = 0;
  const exec = (command: string) => (outages-- > 0 ? Promise.reject(outage) : sound.exec(command));
  const run = await worked("touch b", { provider: { ...sound, exec }, sandbox: join(top, "box") });

  outages = Infinity;
  const down = await failure(run.restore({ retryDelays: [] }));
  assert.equal(down.cause, outage);
  assert.match(down.message, /asleep/);

  outages = 1;
  const lock = await holdLock(engine, workspace);
  const locked = await failure(run.repair({ retryDelays: [0], lockTimeout: 0 }));
  assert.deepEqual([locked.code, locked.cause], ["restore_lock_timeout", undefined]);
  await lock.release();

  // eslint-disable-next-line @typescript-eslint/prefer-promise-reject-errors -- Anything can be thrown.
  const vetoed = await failure(run.repair({ beforeApply: () => Promise.reject(veto) }));
  assert.deepEqual([vetoed.reason, vetoed.report?.workspace_effect], ["hook_failed", "untouched"]);
  assert.equal(vetoed.cause, veto);

  const odd = { ...sound, exec: () => ({ stdout: "" }) } as unknown as Provider;
  const refused = await failure(engine.stage({ workspace, provider: odd, sandbox: join(top, "odd"), retryDelays: [] }));
  assert.ok(refused.cause instanceof TypeError);
});

test("a signal cancels a call whose provider hangs, and recover finishes it", async (t) => {
  const { top, engine, read, worked } = await world(t);
  const provider = textProvider(top);
  const run = await worked("echo two >a", { provider, sandbox: join(top, "box") });
  const reason = new Error("the user left");
  const early = await failure(run.discard({ force: true, signal: AbortSignal.abort(reason) }));
  assert.deepEqual([early.reason, early.cause], ["cancelled", reason]);

  const controller = new AbortController();
  let signal: AbortSignal | undefined;
  const exec = () => {
    signal ??= providerSignal();
    controller.abort(reason);
    return new Promise<string>(() => undefined);
  };
  const error = await failure(run.restore({ provider: { ...provider, exec }, signal: controller.signal }));
  assert.deepEqual([error.reason, error.cause], ["cancelled", reason]);
  assert.equal(await read("a"), "one\n");

  const { runs } = await engine.recover({ providers: { [run.id]: provider } });
  assert.deepEqual([runs[0]?.state, await read("a")], ["restored", "two\n"]);
  await engine.close();
  assert.equal(signal?.aborted, true);
});

test("the provider still cleans up after a cancelled call has answered", async (t) => {
  const { top, worked } = await world(t);
  const sound = textProvider(top);
  const run = await worked("touch b", { provider: sound, sandbox: join(top, "box") });
  const controller = new AbortController();
  const temps = () => readdirSync(top).filter((name) => name.startsWith("copyback"));
  const exec = async (command: string) => {
    await sound.exec(command);
    controller.abort();
    await restoring;
  };
  const provider = { ...sound, exec };
  const restoring: Promise<unknown> = failure(run.restore({ provider, signal: controller.signal }));
  await restoring;
  await until(() => temps().length === 0);
  // Using the provider here also keeps it from being collected meanwhile.
  assert.deepEqual(readdirSync(String(provider.scratch)).sort(), ["box", "project", "state"]);
});
