import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { Command, interrupt, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { PostgresSaver as OldSaver } from "@langchain/langgraph-checkpoint-postgres";
import { PostgresSaver } from "langgraph-checkpoint-edge/postgres";
import { Miniflare } from "miniflare";
import { expect, it, onTestFinished } from "vitest";
import { fileIn } from "../docs/examples.js";
import { assertSameMessages, chat, expectedMessages } from "../support/chat-workload.js";
import { bundle, FOLDER } from "./bundle.js";
import { newDatabase, testPool } from "./harness.js";

const urlOf = ({ user, password, port, database }) =>
  `postgres://${user}:${password}@127.0.0.1:${port}/${database}?sslmode=disable`;

async function example(page, name, options) {
  mkdirSync(FOLDER, { recursive: true });
  writeFileSync(join(FOLDER, "graph.ts"), await fileIn("README.md", "graph.ts"));
  writeFileSync(join(FOLDER, name), await fileIn(page, name));
  return bundle(join(FOLDER, name), name, options);
}

async function script(page, name, address, variables = {}) {
  const program = await example(page, name, { packages: "external" });
  const env = { ...process.env, DATABASE_URL: urlOf(address), NO_COLOR: "1", ...variables };
  return async () => (await promisify(execFile)(process.execPath, [program], { env })).stdout.trim();
}

it("has a script whose chat goes on each time it runs", async () => {
  const run = await script("docs/savers.md", "postgres-script.js", await newDatabase());
  expect([await run(), await run()]).toEqual(["Message 2", "Message 4"]);
});

it("has a server that reports its runs before it shuts down", async () => {
  const program = await example("docs/production.md", "postgres-server.js", { packages: "external" });
  const env = { ...process.env, DATABASE_URL: urlOf(await newDatabase()), PORT: "0", NO_COLOR: "1" };
  const child = spawn(process.execPath, [program], { env, stdio: ["ignore", "pipe", "inherit"] });
  onTestFinished(() => child.kill("SIGKILL"));
  const port = Number(await once(child.stdout, "data"));
  let output = "";
  child.stdout.on("data", (text) => (output += text));
  const response = await fetch(`http://127.0.0.1:${port}/threads/chat/runs`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ assistant_id: "agent", input: { messages: "Hello" }, if_not_exists: "create" }),
  });
  expect(response.status).toBe(200);
  child.kill("SIGTERM");
  expect([await once(child, "close"), output]).toEqual([[0, null], "chat success\n"]);
});

it("has a Worker that keeps a chat through Hyperdrive", async () => {
  const address = await newDatabase();
  const options = { conditions: ["workerd", "worker"], external: ["cloudflare:*"] };
  const worker = new Miniflare({
    modules: [{ type: "ESModule", path: await example("docs/savers.md", "hyperdrive-worker.js", options) }],
    compatibilityDate: "2026-04-01",
    compatibilityFlags: ["nodejs_compat"],
    hyperdrives: { HYPERDRIVE: urlOf(address) },
    cf: false,
  });
  onTestFinished(() => worker.dispose());
  const turn = async (body = "Hello") =>
    (await worker.dispatchFetch("http://localhost/", { method: "POST", body })).text();
  expect([await turn(), await turn("é".repeat(400_000))]).toEqual(["Message 2", "Message 4"]);

  // The isolate's cache must not hide what another process has done.
  const saver = new PostgresSaver(testPool(address));
  expect((await chat(saver).read()).map(({ text }) => text.length)).toEqual([5, 9, 400_000, 9]);
  await saver.deleteThread("chat");
  expect(await turn()).toBe("Message 2");
});

it("has a script that moves in from LangGraph's PostgresSaver, and can run again", async () => {
  const address = await newDatabase();
  const pool = testPool(address);
  const old = new OldSaver(pool);
  await old.setup();
  await chat(old).play(10);
  await chat(old, { threadId: "other" }).play(1);
  const around = (node) => new StateGraph(MessagesAnnotation).addNode("ask", node).addEdge(START, "ask");
  const asking = around(around(() => ({ messages: interrupt("Name?") })).compile());
  const config = { configurable: { thread_id: "asking" } };
  await asking.compile({ checkpointer: old }).invoke({ messages: "Hello" }, config);

  const run = await script("docs/savers.md", "move-in-postgres.js", address);
  expect(await run()).toBe("{ threads: 3, checkpoints: 59 }");
  await chat(old, { threadId: "other" }).turn(2);
  expect(await run()).toBe("{ threads: 3, checkpoints: 64 }");

  const saver = new PostgresSaver(pool);
  assertSameMessages(await chat(saver).turn(11), expectedMessages(11));
  assertSameMessages(await chat(saver, { threadId: "other" }).read(), expectedMessages(2));
  assertSameMessages(await chat(old).read(), expectedMessages(10));
  const { messages } = await asking.compile({ checkpointer: saver }).invoke(new Command({ resume: "Ada" }), config);
  expect(messages.map(({ text }) => text)).toEqual(["Hello", "Ada"]);
});

it("moves in from another schema, without the threads that were deleted between its runs", async () => {
  const [address, schema] = [await newDatabase(), "agents"];
  const pool = testPool(address);
  const [old, saver] = [new OldSaver(pool, undefined, { schema }), new PostgresSaver(pool, { schema })];
  await old.setup();
  for (const threadId of ["kept", "erased", "reused"]) await chat(old, { threadId }).play(2);
  const run = await script("docs/savers.md", "move-in-postgres.js", address, { DATABASE_SCHEMA: schema });
  await run();
  for (const threadId of ["erased", "reused"]) await old.deleteThread(threadId);
  await chat(old, { threadId: "reused" }).play(1);
  await chat(saver, { threadId: "new" }).play(1);

  await expect(run()).rejects.toThrow(/Thread "reused".*thread_exists/s);
  await saver.deleteThread("reused");
  await run();
  const threadIds = [];
  for await (const { threadId } of saver.listThreads()) threadIds.push(threadId);
  expect(new Set(threadIds)).toEqual(new Set(["kept", "new", "reused"]));
  assertSameMessages(await chat(saver, { threadId: "reused" }).read(), expectedMessages(1));
});
