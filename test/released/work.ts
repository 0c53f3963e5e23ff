// A server's unfinished work, with each kind of record that format 3 added. Released stores hold it, so its graphs, its
// ids and what it stores must stay as they are.
import { MessagesAnnotation, START, StateGraph } from "@langchain/langgraph/web";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { durableThread, interrupt, sleep, waitForEvent } from "langgraph-checkpoint-edge/agent";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { expect } from "vitest";
import { gate, PATIENT } from "../support/runs.js";
import { clientOf, remote, userInput } from "../support/server.js";
import { EDITED, writeEdited } from "./edited.js";
import { runGraph } from "./run-graph.js";

export const HOUR = 3_600_000;
export const ASSISTANT = "5d1f0f0e-3c1b-4a55-9d5c-0d6c1f6b7a01";

const ERRANDS = {
  sleep: (config) => sleep(config, HOUR).then(() => "Slept."),
  event: (config) => waitForEvent(config, "paid"),
  timeout: async (config) => (await waitForEvent(config, "paid", { timeoutMs: HOUR })) ?? "Unpaid.",
  form: (config) => ["name", "town"].map((key) => interrupt(config, `${key}?`, { key })).join(" of "),
};

/** The assistant "errand" does the errand that a message names. A run's `context.user` is who made it. */
export function serverOn(backend, { scope, hooks, ...options }: { scope?: string; [option: string]: unknown } = {}) {
  const checkpointer = new EdgeSaver(backend, scope ? { scope } : {});
  const errand = new StateGraph(MessagesAnnotation)
    .addNode("errand", async ({ messages }, config) => ({
      messages: [{ type: "ai", content: await ERRANDS[messages.at(-1).text](config) }],
    }))
    .addEdge(START, "errand")
    .compile({ checkpointer });
  const graphs = { agent: runGraph(checkpointer, hooks), errand };
  const server = agentServer(graphs, { context: ({ user }) => ({ user }), ...options });
  const client = clientOf({ connection: remote(server, "al") });
  return { saver: checkpointer, server, client, threadOf: (id) => durableThread(graphs.agent, id) };
}

/** Resolves to `dump()`, taken while a run is under way, which is to a reader as if it had crashed. */
export async function writeWork(backend, dump) {
  const held = gate();
  const { saver, server, client } = serverOn(backend, {
    hooks: {
      onNode(_, { metadata }) {
        if (metadata.label === "failed") throw new RangeError("The model failed.");
      },
      onWord: (word) => word === "three" && held.pass(),
    },
    onRunEnd({ threadId }) {
      if (threadId === "unreported") throw new Error("The bill was not sent.");
    },
    onError() {},
  });
  const { runs, threads, assistants, crons } = client;
  const start = (threadId, assistant, text, more = {}) =>
    runs.create(threadId, assistant, { input: userInput(text), ifNotExists: "create", ...more });
  const finish = async (...run) => runs.join(run[0], (await start(...run)).run_id);

  await writeEdited(saver);
  await saver.pruneThread(EDITED, { keepLast: 1 });

  await finish("ended", "agent", "Hi", { metadata: { label: "first" } });
  await finish("ended", "agent", "Oh", { metadata: { label: "failed" } });
  await finish("unreported", "agent", "Hi");
  await finish("asked", "agent", "Pay");
  await finish("form", "errand", "form");
  await runs.wait("form", "errand", { command: { resume: "Al" } });

  for (const errand of ["sleep", "event", "timeout"]) await start(errand, "errand", errand);
  await threads.create({ threadId: "early" });
  await server.sendEvent("early", "paid", "Paid early.", { idempotencyKey: "hook" });

  const toned = (tone) => ({ config: { configurable: { tone } } });
  await assistants.create({ assistantId: ASSISTANT, graphId: "agent", ...toned("cold") });
  await assistants.update(ASSISTANT, toned("warm"));
  await start("later", ASSISTANT, "Remind me", { afterSeconds: 3600 });
  await threads.create({ threadId: "daily" });
  await crons.createForThread("daily", "agent", { schedule: "0 1 * * *", input: userInput("News") });
  const scoped = serverOn(backend, { scope: "bo" });
  await scoped.client.runs.create("later", "agent", {
    input: userInput("Remind Bo"),
    afterSeconds: 3600,
    ifNotExists: "create",
  });

  const cut = await start("crashed", "agent", "one two three", { ...toned("dry"), streamResumable: true });
  await held.reached;
  await start("crashed", "agent", "Next", { multitaskStrategy: "enqueue", ...toned("loud") });
  // Nothing shows when the log has been flushed, or when a wait has been stored.
  await new Promise((resolve) => setTimeout(resolve, 2000));
  const dumped = await dump();
  held.open();
  await expect.poll(async () => (await runs.get("crashed", cut.run_id)).status, PATIENT).toBe("success");
  await Promise.all([saver.close(), scoped.saver.close()]);
  return dumped;
}
