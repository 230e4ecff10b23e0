import assert from "node:assert/strict";
import { mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { inspect } from "node:util";

import type { Env } from "copyback";

import { execute, failure, paths, world } from "./support.mjs";

test("copied-in files reach the set-up, and never come back", async (t) => {
  const { workspace, engine, read } = await world(t);
  const script = "mkdir cache; touch .env key cache/x; printf '.env\nkey\ncache\n' >.gitignore; echo key >list";
  await execute("sh", ["-c", script], { cwd: workspace });
  const events: string[] = [];
  const options = { copyIn: ".env", copyInFrom: "list", setup: "ls .env key >seen" };
  const run = await engine.stage({ workspace, ...options, onEvent: ({ event }) => events.push(event) });
  assert.deepEqual(run.report.staging?.stayed_home, [{ path: "cache" }]);
  assert.ok(events.includes("setup_started"));
  assert.deepEqual(paths(await run.run(["sh", "-c", "echo changed >.env"], { keep: true })), ["seen"]);
  assert.equal(await read(".env"), "");
});

test("a run keeps its variables, and a call adds its own", async (t) => {
  const { top, workspace, engine } = await world(t);
  const show = 'echo "$to $myName $PATH" >seen';
  const sandbox = join(top, "box");
  const saw = async (values: string) => {
    assert.equal(await readFile(join(sandbox, "seen"), "utf8"), `${values} ${String(process.env.PATH)}\n`);
  };
  // An option with one of these names would be converted.
  const env = { to: "a=b", myName: "kept", PATH: null };
  const run = await engine.stage({ workspace, sandbox, setup: show, env });
  env.to = "later";
  await saw("a=b kept");
  await run.exec(["sh", "-c", show], { env: ["myName=own=1", "PATH"] });
  await saw("a=b own=1");
  await run.refresh({ fresh: true, force: true, env: { myName: "fresh", to: undefined } });
  await saw("a=b fresh");
  await run.run(["sh", "-c", show], { keep: true });
  await saw("a=b kept");

  const forgetful = await engine.find(run.id);
  assert.equal((await forgetful.exec("true")).warnings[0]?.kind, "variable_missing");
  await (await engine.find(run.id, { env: ["to=x", "myName=y"] })).exec(["sh", "-c", show]);
  await saw("x y");
});

test("no value shows in a run or an error", async (t) => {
  const { workspace, engine } = await world(t);
  const run = await engine.stage({ workspace, env: { TOKEN: "hunter2" } });
  for (const env of [{ A: "hunter2\0" }, "hunter2!", ["A=hunter2", 1], new Map([["A", "hunter2"]]), 1]) {
    const error = await failure(run.exec("true", { env: env as Env }));
    assert.equal(error.code, "usage");
    assert.doesNotMatch(inspect([run, error], { depth: null, showHidden: true }), /hunter2/);
  }
});

test("an isolated command writes only where it may", async (t) => {
  const { top, workspace, engine, read } = await world(t);
  const outside = join(top, "outside");
  await mkdir(join(outside, "cache"), { recursive: true });
  const before = process.cwd();
  process.chdir(outside);
  const command = ["sh", "-c", 'pwd >where; touch "$0/cache/x" "$0/y"', outside];
  const running = engine.run(command, { workspace, isolate: true, writable: ["cache"], noNetwork: true });
  process.chdir(before);
  await running;
  assert.equal(await read("where"), `${workspace}\n`);
  assert.deepEqual(await readdir(outside, { recursive: true }), ["cache", "cache/x"]);
});

test("the settings file counts once it is trusted and asked for", async (t) => {
  const { workspace, engine } = await world(t);
  await writeFile(join(workspace, "copyback.toml"), 'setup = "touch b"\n[profile.careful]\nreview = true\n');
  assert.equal((await engine.stage({ workspace, config: true })).report.warnings[0]?.kind, "config_ignored");
  assert.deepEqual(await engine.trust(workspace), { workspace, files: ["copyback.toml"] });
  assert.deepEqual(paths(await engine.run("true", { workspace })), []);
  const options = { workspace, config: true, env: { NAME: "c" }, dryRun: true };
  const report = await engine.run(["sh", "-c", 'touch "$NAME"'], options);
  assert.deepEqual(paths(report), ["b", "c"]);
  const run = await engine.find(report.run);
  assert.equal((await failure(run.restore({ profile: "careful" }))).code, "review_required");
});
