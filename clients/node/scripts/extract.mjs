// Copies the code blocks of doc/node.md to test/manual, where the tests check and run them as they are written.

import { mkdir, readFile, writeFile } from "node:fs/promises";
import { URL } from "node:url";

const page = await readFile(new URL("../../../doc/node.md", import.meta.url), "utf8");
const folder = new URL("../test/manual/", import.meta.url);

await mkdir(folder, { recursive: true });
for (const [name, heading] of Object.entries({ start: "# Node", paperclip: "## Paperclip" })) {
  const [, code] = /```ts\n(.*?)```/s.exec(page.slice(page.indexOf(`${heading}\n`)));
  await writeFile(new URL(`${name}.mts`, folder), code);
}
