// `node scripts/pack.mjs BINARY FOLDER` packs dist/ with a binary for this platform, and leaves the file in FOLDER.

import { execFileSync } from "node:child_process";
import { chmodSync, cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import process from "node:process";
import { fileURLToPath, URL } from "node:url";

const here = fileURLToPath(new URL("..", import.meta.url));
const [binary, destination] = process.argv.slice(2).map((path) => resolve(path));
if (destination === undefined) throw new Error("usage: pack.mjs BINARY FOLDER");

function manifest() {
  const fields = JSON.parse(readFileSync(join(here, "package.json"), "utf8"));
  // That the binary runs here is also what makes `os` and `cpu` true.
  const version = execFileSync(binary, ["--version"], { encoding: "utf8" }).trim();
  if (version !== `copyback ${fields.version}`) throw new Error(`package.json is ${fields.version}, not ${version}`);
  for (const name of ["private", "scripts", "devDependencies"]) delete fields[name];
  return { ...fields, bin: { copyback: "bin/copyback" }, os: [process.platform], cpu: [process.arch] };
}

const folder = mkdtempSync(join(tmpdir(), "copyback-npm-"));
try {
  writeFileSync(join(folder, "package.json"), JSON.stringify(manifest(), null, 2));
  cpSync(join(here, "dist"), join(folder, "dist"), { recursive: true });
  cpSync(join(here, "../../doc/node.md"), join(folder, "README.md"));
  for (const name of ["LICENSE", "NOTICE"]) cpSync(join(here, "../..", name), join(folder, name));
  cpSync(binary, join(folder, "bin/copyback"), { dereference: true });
  chmodSync(join(folder, "bin/copyback"), 0o755);
  mkdirSync(destination, { recursive: true });
  execFileSync("npm", ["pack", "--loglevel=warn", "--pack-destination", destination], {
    cwd: folder,
    stdio: "inherit",
  });
} finally {
  rmSync(folder, { recursive: true, force: true });
}
