// `check` runs this in an empty folder outside the checkout, where only the packed file is installed.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFile, mkdir, readFile, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { resolve } from "node:path";

import { Engine } from "copyback";
import { faulty } from "copyback/testing";

const exec = (command: string) => execFileSync("sh", ["-c", command], { encoding: "utf8" });
const require = createRequire(import.meta.url);
assert.equal(exec("command -v cargo rustc copyback || true"), "");
assert.equal((require("copyback") as { Engine: unknown }).Engine, Engine);
const { os, cpu, dependencies } = require("copyback/package.json") as Record<string, unknown>;
assert.deepEqual([os, cpu, dependencies], [[process.platform], [process.arch], undefined]);

await mkdir("project");
await writeFile("project/a", "one\n");
const engine = await Engine.open({ home: "state" });
const provider = { exec, upload: copyFile, download: copyFile };
const run = await engine.stage({ workspace: "project", provider, sandbox: resolve("box") });
await run.turn(() => exec("printf '\\377\\000' >>box/a"));
const report = await faulty(run, { 1: "drop" }).restore({ retryDelays: [0] });
await engine.close();
assert.deepEqual([report.state, report.attempts.length], ["restored", 2]);
assert.equal(await readFile("project/a", "latin1"), "one\n\xff\0");
console.log("The installed package restored a turn after a dropped transfer.");
