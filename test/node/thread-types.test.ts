import { spawnSync } from "node:child_process";
import { expect, it } from "vitest";
import { ROOT } from "../../scripts/entries.js";

it("keeps the types of a graph, an agent and an entrypoint", () => {
  const args = ["node_modules/typescript/bin/tsc", "-p", "test/types/tsconfig.thread.json"];
  expect(spawnSync(process.execPath, args, { cwd: ROOT, encoding: "utf8" })).toMatchObject({ stdout: "", status: 0 });
});
