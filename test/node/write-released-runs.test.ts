// Writes the stores of runs in test/released that are missing. It needs the code of version 0.2.0.
import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { expect, it, onTestFinished, vi } from "vitest";
import { coreOf } from "../../src/langgraph/core.js";
import { noteOf } from "../../src/runs/note.js";
import { reversingSerde, runGraph } from "../released/run-graph.js";
import { rowsToLines } from "../released/stores.js";
import { allRows, wrapBackend } from "../support/backends.js";
import { wire } from "../support/protocol.js";
import { mortal, PATIENT } from "../support/runs.js";
import { backgroundWork, clientOf, userInput } from "../support/server.js";

/** Long enough for streamed words to reach the event log of a store without notices. */
const FLUSHED_MS = 2000;

/** A process that works on one thread until it dies. With `timed`, its store has no locks. */
function processOn(backend, options, threadId, ids, timed = false) {
  let isLast;
  const watched = wrapBackend(backend, {
    ...(timed && { locks: undefined }),
    async commit(change) {
      const done = await backend.commit(change);
      const head =
        isLast && (await coreOf(new EdgeSaver(wrapBackend(backend), options), "saver").threads.readHead(threadId));
      if (done && head && isLast({ ...noteOf(threadId, head), held: head.lease?.token !== undefined })) victim.die();
      return done;
    },
  });
  const victim = mortal({ backend: () => watched }, { options });
  const traps = new Map();
  const hook = (point, config) => {
    const trap = traps.get(point);
    traps.delete(point);
    return trap?.(config);
  };
  const graph = runGraph(victim.saver, { onNode: hook, onWord: hook });
  const { waitUntil, settled } = backgroundWork();
  const server = agentServer({ agent: graph }, { waitUntil, onError: () => {} });
  const client = clientOf(server);
  const note = (id) => ((ids[threadId] ??= []).push(id), id);
  const p = {
    id: threadId,
    client,
    settled,
    note,
    die: victim.die,
    wire: wire(server.connection, threadId),
    thread: durableThread(graph, threadId, { onUnfinished: "supersede" }),
    failAt: (point) => traps.set(point, () => Promise.reject(new RangeError("The model failed."))),
    /** Makes the call, and resolves at that node or word, to a function that lets the run go on. */
    reach: (point, call) =>
      new Promise((arrive) => {
        traps.set(
          point,
          ({ signal }) =>
            new Promise((open, fail) => {
              signal.addEventListener("abort", () => fail(signal.reason));
              arrive(open);
            }),
        );
        call().catch(() => {});
      }),
    /** Makes the call, and dies after the first commit that leaves the head as `test` wants it. */
    async dieWhen(test, call) {
      isLast = test;
      Promise.resolve(call()).catch(() => {});
      await expect.poll(victim.isDead, PATIENT).toBe(true);
    },
    say: (text, config) => p.thread.invoke(userInput(text), config),
    answer: async () => p.thread.answer({ [(await p.thread.status()).interrupts[0].id]: "yes" }),
    async stream() {
      await p.reach("three", async () => note((await p.thread.start(userInput("one two three"))).runId));
      await sleep(FLUSHED_MS);
    },
    async create(text, label, more = {}) {
      const payload = {
        input: userInput(text),
        metadata: { label },
        ifNotExists: "create",
        streamMode: ["values", "messages-tuple"],
        ...more,
      };
      return note((await client.runs.create(threadId, "agent", payload)).run_id);
    },
    run: async (text, label) => client.runs.join(threadId, await p.create(text, label)).catch(() => {}),
    async serve(more) {
      await p.reach("three", () => p.create("one two three", "second", more));
      await sleep(FLUSHED_MS);
      return ids[threadId].at(-1);
    },
    async enqueue() {
      await p.create("Third", "third", given("dry", "bo"));
      await p.create("Fourth", "fourth", given("loud", "cy"));
    },
  };
  return p;
}

const given = (tone, user) => ({ config: { configurable: { tone } }, context: { user } });
const isHeld = ({ held }) => held;
const isClosing = ({ closing }) => closing;
const nth = (n) => () => --n === 0;
const crash = (p) => p.reach("model", () => p.say("Hello"));
const keepReply = (test) => async (p) => {
  await p.stream();
  await p.dieWhen(test, () => p.thread.stop({ keepReply: true }));
};
const rollBack = (test) => async (p) => {
  const runId = await p.serve();
  await p.dieWhen(test, () => p.client.runs.cancel(p.id, runId, true, "rollback"));
};

// Every thread but "first-input" has a finished turn before its case. `again` kills the process and starts another.
const cases = () => ({
  idle: () => {},
  crashed: crash,
  "crashed-timed": crash,
  "first-input": (p) => p.dieWhen(isHeld, () => p.say("Hello")),
  "input-stored": (p) => p.dieWhen(isHeld, () => p.say("Hello")),
  "input-checkpointed": (p) => p.dieWhen(nth(2), () => p.say("Hello")),
  async "answer-stored"(p) {
    await p.say("Pay");
    await p.dieWhen(isHeld, p.answer);
  },
  async stopped(p) {
    await crash(p);
    await p.thread.stop();
  },
  async "stopped-answer"(p) {
    await p.say("Pay");
    await p.reach("tools", p.answer);
    await p.thread.stop();
  },
  async failed(p) {
    p.failAt("model");
    await expect(p.say("Hello")).rejects.toThrow("The model failed.");
  },
  interrupted: (p) => p.say("Pay"),
  paused: (p) => p.say("Hello", { interruptBefore: ["model"] }),
  "crashed-before-breakpoint": (p) => p.reach("prepare", () => p.say("Hello", { interruptBefore: ["model"] })),
  "background-crashed": (p) => p.stream(),
  "background-crashed-timed": (p) => p.stream(),
  async "background-stopped"(p) {
    await p.stream();
    await p.thread.stop();
  },
  async "input-queued"(p, again) {
    await crash(p);
    const next = again();
    await next.reach("model", () => next.say("Queued"));
  },
  async "input-queued-behind-question"(p) {
    await p.say("Pay");
    await p.dieWhen(isHeld, () => p.say("Queued"));
  },
  "keep-reply-revoked": keepReply(isClosing),
  "keep-reply-claimed": keepReply(nth(2)),
  "keep-reply-saved": keepReply(nth(3)),

  async "server-finished"(p) {
    p.failAt("model");
    await p.run("Fail", "second");
    await p.reach("three", () => p.create("one two three", "third"));
    await sleep(FLUSHED_MS);
    await p.client.runs.cancel(p.id, (await p.client.runs.list(p.id))[0].run_id, true);
    await p.run("Hello", "fourth");
    await p.settled();
  },
  async "server-failed"(p) {
    p.failAt("model");
    await p.run("Hello", "second");
  },
  "server-cancelled": async (p) => p.client.runs.cancel(p.id, await p.serve(), true),
  "server-interrupted": (p) => p.run("Pay", "second"),
  async "server-answer-stored"(p) {
    await p.run("Pay", "second");
    await p.reach("tools", () =>
      p.create("", "third", { input: null, command: { resume: "yes" }, ...given("warm", "al") }),
    );
    await sleep(100);
  },
  "server-crashed": (p) => p.serve(given("warm", "al")),
  "server-crashed-timed": (p) => p.serve(given("warm", "al")),
  async "server-crashed-v2"(p) {
    const more = { ...given("warm", "al"), metadata: { label: "second" } };
    await p.reach("three", async () => p.note((await p.wire.start("one two three", more)).result.run_id));
    await sleep(FLUSHED_MS);
  },
  async "server-crashed-queue"(p) {
    await p.serve(given("warm", "al"));
    await p.enqueue();
  },
  async "server-queue"(p) {
    const open = await p.reach("three", () => p.create("one two three", "second", given("warm", "al")));
    await sleep(100);
    await p.enqueue();
    await p.dieWhen(({ held }) => !held, open);
  },
  "server-rollback-revoked": rollBack(isClosing),
  "server-rollback-claimed": rollBack(nth(2)),
  "server-rollback-removed": rollBack(nth(3)),
});

const STORES = {
  "format-1/runs.jsonl": { format: 1 },
  "format-2/runs.jsonl": {},
  "format-2/runs-serde.jsonl": { serde: reversingSerde },
};

for (const [name, options] of Object.entries(STORES)) {
  const path = join(import.meta.dirname, "../released", name);
  it.skipIf(existsSync(path))(
    `writes ${name}`,
    async () => {
      // The leases must have expired by the time that any test loads the store.
      vi.useFakeTimers({ toFake: ["Date"], now: Date.UTC(2026, 0, 1), shouldAdvanceTime: true });
      onTestFinished(() => void vi.useRealTimers());
      const backend = new MemoryBackend();
      const ids = {};
      const write = async ([threadId, play]) => {
        let p;
        const again = () => {
          p?.die();
          return (p = processOn(backend, options, threadId, ids, threadId.endsWith("-timed")));
        };
        again();
        if (threadId.startsWith("server-")) await p.run("Hi", "first").then(p.settled);
        else if (threadId !== "first-input") await p.say("Hi");
        await play(p, again);
        p.die();
      };
      await Promise.all(Object.entries(cases()).map(write));
      const { client } = processOn(backend, options, "run-ids", {});
      await client.threads.create({ threadId: "run-ids", metadata: ids });
      await writeFile(path, rowsToLines(await allRows(backend)));
    },
    60_000,
  );
}
