import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";

import {
  type CommandManagedRuntimeRunner,
  createCommandManagedRuntimeClient,
} from "@paperclipai/adapter-utils/command-managed-runtime";
import { runChildProcess } from "@paperclipai/adapter-utils/server-utils";
import { faulty } from "copyback/testing";

import { paperclip } from "./manual/paperclip.mjs";
import { built, execute, paths, world } from "./support.mjs";

test("the generated types are current", async () => {
  await assert.doesNotReject(execute(process.execPath, [built("../scripts/generate.mjs"), "--check"]));
});

test("the manual's first program restores", async (t) => {
  const { home, workspace } = await world(t);
  const env = { ...process.env, COPYBACK_HOME: home };
  const { stdout } = await execute(process.execPath, [built("manual/start.mjs")], { cwd: workspace, env });
  assert.equal(stdout, "added hello.txt\n");
});

test("the Paperclip adapter is short, and carries binary files through the real client", async (t) => {
  const source = await readFile(built("../test/manual/paperclip.mts"), "utf8");
  assert.ok(source.trimEnd().split("\n").length <= 15);

  const { top, workspace, engine } = await world(t);
  const runner: CommandManagedRuntimeRunner = {
    execute: ({ command, args = [], cwd = top, stdin, timeoutMs = 0 }) => {
      const options = { cwd, env: {}, timeoutSec: timeoutMs / 1000, graceSec: 1, onLog: () => Promise.resolve() };
      return runChildProcess("copyback", command, args, stdin ? { ...options, stdin } : options);
    },
  };
  const client = createCommandManagedRuntimeClient({ runner, commandCwd: top, timeoutMs: 60_000 });
  const bytes = randomBytes(100_000);
  await writeFile(join(workspace, "bytes"), bytes);
  const sandbox = join(top, "box");
  const run = await engine.stage({ workspace, provider: { ...paperclip(client), scratch: top }, sandbox });
  await run.turn(() => client.run("cat box/bytes box/bytes >box/twice", { timeoutMs: 60_000 }));
  const report = await faulty(run, { 1: "drop" }).restore({ retryDelays: [0] });
  assert.deepEqual([paths(report), report.attempts.length], [["twice"], 2]);
  assert.ok(Buffer.concat([bytes, bytes]).equals(await readFile(join(workspace, "twice"))));
});
