// Writes src/generated from the schemas in doc/. With --check, it fails if they differ instead.

import { mkdir, readFile, writeFile } from "node:fs/promises";
import process from "node:process";
import { URL } from "node:url";

import { compile } from "json-schema-to-typescript";

const folder = new URL("../src/generated/", import.meta.url);

/** A plain `string` would swallow the known names, and editors would no longer offer them. */
function keepKnownNames(schema) {
  for (const { anyOf = [] } of Object.values(schema.$defs)) {
    const other = anyOf.find((choice) => choice.type === "string" && !("const" in choice));
    if (other) other.tsType = "(string & {})";
  }
}

function makeEventsNarrow(schema) {
  schema.anyOf = schema.anyOf.map(({ $ref, ...event }) => {
    if (event.properties.event.not) {
      // With `string` here, a test of `event.event` would narrow nothing.
      const description = "Stands for the name of any event that a later release adds, so keep a default case.";
      return { ...event, type: "object", properties: { event: { const: "(unknown)", description } } };
    }
    // The generator ignores the keywords beside a `$ref`.
    return $ref ? { allOf: [{ $ref }, event] } : event;
  });
}

/** The generator makes a new type of each `$ref` that has a description of its own. */
function shareDefinitions(node) {
  if (typeof node !== "object" || node === null) return;
  Object.values(node).forEach(shareDefinitions);
  if (node.$ref && Object.keys(node).length > 1) {
    node.allOf = [{ $ref: node.$ref }];
    delete node.$ref;
  }
}

async function generate(name) {
  const schema = JSON.parse(await readFile(new URL(`../../../doc/${name}.schema.json`, import.meta.url), "utf8"));
  keepKnownNames(schema);
  if (name === "event") makeEventsNarrow(schema);
  shareDefinitions(schema);
  const bannerComment = `// \`npm run generate\` makes this file from doc/${name}.schema.json.`;
  return compile(schema, name, { bannerComment, additionalProperties: false, style: { printWidth: 120 } });
}

for (const name of ["report", "event"]) {
  const file = new URL(`${name}.ts`, folder);
  const text = await generate(name);
  if (!process.argv.includes("--check")) {
    await mkdir(folder, { recursive: true });
    await writeFile(file, text);
  } else if (text !== (await readFile(file, "utf8"))) {
    throw new Error(`src/generated/${name}.ts is out of date. Run \`npm run generate\` in clients/node.`);
  }
}
