import assert from "node:assert/strict";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";

import type { RestoreOptions } from "copyback";

import { execute, failure, paths, world } from "./support.mjs";

const COMMIT = "git add -A && git -c user.name=T -c user.email=t@example.com commit -qm";

test("a run is reviewed, revised, accepted in part, undone and refreshed", async (t) => {
  const { top, workspace, engine, read } = await world(t);
  await execute("sh", ["-c", `git init -q && ${COMMIT} First`], { cwd: workspace });
  const run = await engine.stage({ workspace, id: "first-run", limit: { totalBytes: "1G" }, lockTimeout: 5000 });
  const [stdin, stdout] = [join(top, "in"), join(top, "out")];
  await writeFile(stdin, "two\n");
  const ran = await run.exec(["sh", "-c", `tee a && ${COMMIT} 'Second \u2028 line'; exit 3`], { stdin, stdout });
  assert.equal(ran.command?.exit, 3);
  assert.equal(await readFile(stdout, "utf8"), "two\n");
  assert.equal((await run.stop()).run, "first-run");

  const [commit] = (await run.log({ patch: true })).log;
  assert.equal(commit?.message.trim(), "Second \u2028 line");
  assert.match(commit.patch ?? "", /^\+two$/m);
  const diff = await run.diff();
  assert.match(diff.patch, /^-one\n\+two$/m);
  assert.deepEqual(diff.files, [{ path: "a", added: 1, removed: 1 }]);

  assert.equal((await failure(run.restore({ review: true }))).code, "review_required");
  await run.revise();
  assert.equal((await failure(run.run("touch b c", { keep: true }))).report?.state, "review");
  assert.deepEqual(paths(await run.accept({ skip: "c" })), ["a", "b"]);
  assert.equal((await run.undo()).state, "undone");
  assert.equal(await read("a"), "one\n");
  assert.equal((await run.refresh({ fresh: true, force: true, deadline: "5m" })).generation, run.report.generation + 1);
  assert.equal((await (await engine.find("first")).discard({ force: true }))?.run, "first-run");
});

test("conflicts are held, compared, repaired and resolved", async (t) => {
  const { workspace, engine, read, worked } = await world(t);
  const [first, second] = await Promise.all([worked("echo first >a"), worked("echo second >a")]);
  assert.match((await first.diff({ other: second })).patch, /^-first\n\+second$/m);
  await writeFile(join(workspace, "a"), "host\n");
  const error = await failure(first.restore());
  assert.deepEqual([error.code, error.reason, error.report?.conflicts[0]?.path], ["restore_conflict", "conflict", "a"]);
  assert.match(error.stack ?? "", /operations\.test/);
  const held = await engine.status({ workspace, state: "held", limit: 5 });
  assert.deepEqual([held.runs.length, held.runs[0]?.run], [1, first.id]);

  await first.repair({ take: "sandbox:a" });
  assert.equal(await read("a"), "first\n");

  await failure(second.restore());
  assert.equal((await second.resolve("merged by hand")).state, "resolved");
  assert.equal((await engine.gc({ olderThan: 0, force: true, dryRun: true })).runs.length, 2);
  assert.equal((await engine.status()).runs.length, 2);
});

test("the host's work that a sandbox removes is rescued", async (t) => {
  const { top, workspace, engine } = await world(t);
  await execute("sh", ["-c", `git init -q && ${COMMIT} First && echo mine >notes`], { cwd: workspace });
  const { run } = await engine.run("git clean -fq", { workspace });
  assert.deepEqual((await engine.rescued({ workspace }))[0]?.files, [{ path: "notes" }]);
  await engine.rescued({ id: run, to: join(top, "rescued") });
  assert.equal(await readFile(join(top, "rescued/notes"), "utf8"), "mine\n");
});

test("another engine imports a run and restores it", async (t) => {
  const { top, workspace, open, worked } = await world(t);
  const run = await worked("touch b", { via: "env", sandbox: join(top, "box") });
  await run.export(join(top, "run"));
  const other = await open(join(top, "other"));
  await assert.rejects(other.import(join(top, "run"), { workspace, limit: { totalBytes: 1 } }), /total_bytes/);
  const imported = await other.import(join(top, "run"), { workspace });
  await run.discard({ exported: join(top, "run") });
  assert.match(JSON.stringify(imported.report.commands), /env/);
  assert.deepEqual(paths(await imported.restore()), ["b"]);
});

test("many runs go at once, and one that waits holds up no other", async (t) => {
  const { workspace, engine, worked } = await world(t);
  const names = ["b", "c", "d", "e"];
  const others = () => Promise.all(names.map((name) => engine.run(["touch", name], { workspace, lockTimeout: "5m" })));
  const waiting = await worked("touch z");
  const collect = async () => assert.deepEqual((await others()).flatMap(paths), names);
  const report = await waiting.restore({ collect });
  assert.deepEqual([paths(report), report.hooks[0]?.ok], [["z"], true]);
});

test("a turn fences restores, gives its value, and records a failure", async (t) => {
  const { workspace, engine } = await world(t);
  const run = await engine.stage({ workspace });
  assert.equal((await run.turn(() => failure(run.restore({ dryRun: true })))).code, "stop_unverified");
  const thrown = new Error("the agent broke");
  await assert.rejects(
    run.turn(() => Promise.reject(thrown)),
    (error) => error === thrown,
  );
  assert.equal((await run.status()).command?.exit, 1);
  const controller = new AbortController();
  await run.turn(
    (turn) => {
      turn.exit = 7;
      controller.abort();
    },
    { signal: controller.signal },
  );
  assert.equal((await run.status()).command?.exit, 7);
});

test("a relative path follows the current folder", async (t) => {
  const { top, workspace, engine } = await world(t);
  const before = process.cwd();
  process.chdir(top);
  const staging = engine.stage({ workspace: "project" });
  process.chdir(before);
  assert.equal((await staging).report.workspace, workspace);
});

test("a bad option is named, and changes nothing", async (t) => {
  const { engine, worked } = await world(t);
  const run = await worked("touch b");
  const cases: [unknown, RegExp][] = [
    [{ onConflit: "host" }, /on_conflit/],
    [{ onConflict: "mine" }, /on_conflict/],
    [{ beforeAply: () => undefined }, /before_aply/],
    [{ lockTimeout: -1 }, /lock_timeout/],
    [{ limit: { entries: NaN } }, /entries/],
    [{ only: new Set(["a"]) }, /only/],
    [{ signal: new AbortController() }, /signal/],
    [{ onEvent: "log" }, /onEvent/],
    [{ provider: { exec: () => "" } }, /upload/],
    [{ archive: "" }, /empty/],
    ["markers", /object/],
    [null, /object/],
  ];
  for (const [options, message] of cases) {
    const error = await failure(run.restore(options as RestoreOptions));
    assert.equal(error.code, "usage");
    assert.match(error.message, message);
  }
  // @ts-expect-error The option is `force`.
  assert.match((await failure(run.discard({ forced: true }))).message, /forced/);
  assert.equal((await failure(engine.find("no\ud800ne"))).report, null);
  assert.deepEqual(paths(await run.restore()), ["b"]);
});
