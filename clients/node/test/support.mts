import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { copyFile, mkdir, mkdtemp, readFile, realpath, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { TestContext } from "node:test";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

import { CopybackError, Engine, type Provider, type Report, type StageOptions } from "copyback";

export const execute = promisify(execFile);

export function built(name: string): string {
  return fileURLToPath(new URL(name, import.meta.url));
}

/** A workspace with the file `a`, and an engine with a state folder of its own. */
export async function world(t: TestContext) {
  const top = await realpath(await mkdtemp(join(tmpdir(), "copyback-node-")));
  const workspace = join(top, "project");
  const home = join(top, "state");
  await mkdir(workspace);
  await writeFile(join(workspace, "a"), "one\n");
  const engines: Engine[] = [];
  t.after(async () => {
    await Promise.all(engines.map((engine) => engine.close()));
    await rm(top, { recursive: true, force: true });
  });
  const open = async (state = home) => {
    const engine = await Engine.open({ home: state });
    engines.push(engine);
    return engine;
  };
  const engine = await open();
  const read = (name: string) => readFile(join(workspace, name), "utf8");
  /** Stages a run, and does a turn of `script` in its sandbox. */
  const worked = async (script: string, options: StageOptions = {}) => {
    const run = await engine.stage({ workspace, ...options });
    await run.turn(() => execute("sh", ["-c", script], { cwd: String(run.report.sandbox) }));
    return run;
  };
  return { top, workspace, home, engine, open, read, worked };
}

/** A provider whose commands have no input and give lossy text. */
export function textProvider(scratch: string): Provider {
  const exec = async (command: string) => (await execute("sh", ["-c", command])).stdout;
  return { exec, upload: copyFile, download: copyFile, scratch };
}

export function paths(report: Report): string[] {
  return report.changes.map((change) => change.path);
}

export async function failure(call: Promise<unknown>): Promise<CopybackError> {
  const outcome = await call.catch((error: unknown) => error);
  assert.ok(outcome instanceof CopybackError, `expected a CopybackError, got ${JSON.stringify(outcome)}`);
  return outcome;
}

export async function until(condition: () => boolean): Promise<void> {
  while (!condition()) await setTimeout(10);
}
