import { execFile } from "node:child_process";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { build } from "esbuild";
import { expect, it } from "vitest";
import { entries, ROOT } from "../../scripts/entries.js";
import { DRIVER } from "./driver.js";
import { testFile } from "./harness.js";

const SCRIPT = `
  import { connect } from "./test/sqlite/driver.ts";
  import { durableThread, sleep } from "langgraph-checkpoint-edge/agent";
  import { agentServer } from "langgraph-checkpoint-edge/server";
  import { SQLiteSaver } from "langgraph-checkpoint-edge/sqlite";
  import { MessagesAnnotation, START, StateGraph } from "@langchain/langgraph/web";

  const graph = new StateGraph(MessagesAnnotation)
    .addNode("nap", async (_, config) => (await sleep(config, 3000), await sleep(config, 86_400_000), {}))
    .addEdge(START, "nap")
    .compile({ checkpointer: new SQLiteSaver(connect(process.argv[2])) });
  const thread = durableThread(graph, "t");
  await agentServer({ graph }).tick();
  if ((await thread.status()).state === "empty") await thread.invoke({ messages: "Hi" });
  console.log((await thread.status()).waitingFor[0].until - Date.now() > 3_600_000 ? "long" : "short");`;

it("lets a script with a pending sleep exit, and goes on in the next", async () => {
  const outfile = join(ROOT, "node_modules/.cache/sqlite", `script-${DRIVER.replace(":", "-")}.mjs`);
  const alias = Object.fromEntries(entries.map(({ specifier, source }) => [specifier, source]));
  const stdin = { contents: SCRIPT, resolveDir: ROOT };
  await build({ stdin, outfile, bundle: true, format: "esm", platform: "node", alias });
  const { path } = testFile();
  const run = async () => (await promisify(execFile)(process.execPath, [outfile, path])).stdout.trim();
  expect(await run()).toBe("short");
  await sleep(3000);
  expect(await run()).toBe("long");
});
