import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, watch } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";

import { Engine } from "copyback";

import { built, failure, textProvider, until, world } from "./support.mjs";

/** A zombie has ended. It stays for good in a container whose first process reaps nothing. */
function hasEnded(pid: number): boolean {
  assert.ok(pid > 0);
  try {
    process.kill(pid, 0);
    return existsSync("/proc/self") && readFileSync(`/proc/${pid}/stat`, "utf8").includes(") Z ");
  } catch {
    return true;
  }
}

function pidIn(file: string): number {
  return existsSync(file) ? Number(readFileSync(file, "utf8")) : 0;
}

/** Plays a scene of client.mts, waits until its server has ended too, and gives the client's ending. */
async function play(scene: string, home: string, workspace: string): Promise<unknown> {
  const client = spawn(process.execPath, [built("client.mjs"), scene, home, workspace], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  const [server] = await Promise.all([text(client.stdout), once(client, "exit")]);
  await until(() => hasEnded(Number(server)));
  return client.signalCode ?? client.exitCode;
}

test("an idle engine lets Node exit, and goes with it", async (t) => {
  const { home, workspace } = await world(t);
  assert.equal(await play("idle", home, workspace), 0);
});

test("a killed client leaves no command running", async (t) => {
  const { top, home, workspace, engine } = await world(t);
  assert.equal(await play("command", home, workspace), "SIGKILL");
  assert.ok(hasEnded(pidIn(join(top, "pid"))));
  assert.equal((await (await engine.find("r")).status()).command?.ending, "stopped");
});

for (const [scene, files] of Object.entries({ hook: 1, apply: 201 })) {
  test(`a client killed in the ${scene} leaves no half apply`, async (t) => {
    const { home, workspace } = await world(t);
    assert.equal(await play(scene, home, workspace), "SIGKILL");
    assert.equal(readdirSync(workspace).length, files);
  });
}

test("a server killed in the apply fails every call, and the next engine recovers", async (t) => {
  const { workspace, engine, open, worked } = await world(t);
  const [run, other] = await Promise.all([worked("for n in $(seq 200); do echo $n >new$n; done"), worked("true")]);
  const watcher = watch(workspace, (_, name) => {
    if (!name?.startsWith("new")) return;
    watcher.close();
    process.kill(engine.pid, "SIGKILL");
  });
  t.after(() => watcher.close());
  const waiting = failure(other.restore({ collect: () => new Promise(() => undefined) }));
  await run.restore().catch(() => undefined);
  for (const error of [await waiting, await failure(run.status())]) {
    assert.deepEqual([error.code, error.reason], ["engine_failed", "died"]);
    assert.match(error.message, /SIGKILL/);
  }
  const next = await open();
  await next.recover();
  const found = await next.find(run.id);
  // On a busy machine the kill can come after the apply has committed.
  if ((await found.status()).state !== "restored") {
    assert.deepEqual(readdirSync(workspace), ["a"]);
    await found.repair();
  }
  assert.equal(readdirSync(workspace).length, 201);
});

test("a killed server's command can still be stopped", async (t) => {
  const { top, workspace, engine, open } = await world(t);
  const run = await engine.stage({ workspace });
  const file = join(top, "pid");
  const script = 'echo $$ >"$0"; kill -KILL $1; exec sleep 120';
  assert.equal((await failure(run.exec(["sh", "-c", script, file, String(engine.pid)]))).reason, "died");
  await (await (await open()).find(run.id)).stop();
  assert.ok(hasEnded(pidIn(file)));
});

test("close stops a command behind a provider, and refuses further calls", async (t) => {
  const { top, workspace, engine } = await world(t);
  const run = await engine.stage({ workspace, provider: textProvider(top), sandbox: join(top, "box") });
  const file = join(top, "pid");
  const running = run.exec(["sh", "-c", 'echo $$ >"$0"; exec sleep 120', file]).catch(() => undefined);
  await until(() => pidIn(file) > 0);
  await Promise.all([engine.close(), engine.close(), running]);
  assert.deepEqual([hasEnded(engine.pid), hasEnded(pidIn(file))], [true, true]);
  assert.equal((await failure(run.status())).reason, "closed");
});

test("a binary that is missing, exits or speaks something else is refused", async (t) => {
  const { top } = await world(t);
  const binary = join(top, "binary");
  assert.equal((await failure(Engine.open({ binary }))).reason, "not_started");
  const scripts = {
    "exit 2": "died",
    "echo hello; exec sleep 120": "bad_protocol",
    [`read _; echo '{"id": 1, "result": {"protocol": 2}}'; read _`]: "bad_protocol",
  };
  for (const [script, reason] of Object.entries(scripts)) {
    await writeFile(binary, `#!/bin/sh\n${script}\n`, { mode: 0o755 });
    assert.equal((await failure(Engine.open({ binary }))).reason, reason);
  }
});
