// A runtime for the tests to kill: `node client.mjs SCENE HOME WORKSPACE`.

import { watch, writeFileSync } from "node:fs";

import { Engine } from "copyback";

const [scene, home, workspace = ""] = process.argv.slice(2);
const die = () => process.kill(process.pid, "SIGKILL");
const engine = await Engine.open({ home });
const run = await engine.stage({ workspace, id: "r" });
console.log(engine.pid);

if (scene === "command") {
  await run.exec(["sh", "-c", 'echo $$ >"$0/../pid"; kill -KILL $1; exec sleep 120', workspace, String(process.pid)]);
} else if (scene !== "idle") {
  await run.turn(() => {
    for (let n = 0; n < 200; n++) writeFileSync(`${String(run.report.sandbox)}/new${n}`, String(n));
  });
  if (scene === "apply") watch(workspace, (_, name) => name?.startsWith("new") && die());
  await run.restore({ beforeApply: scene === "hook" ? die : undefined });
}
