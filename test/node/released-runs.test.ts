// Version 0.2.0 wrote these stores, with a thread for each state that it could leave a run in. They must never be
// written again. Their clock stood at the start of 2026, so every stored lease has expired.
import { EdgeSaver, migrate } from "langgraph-checkpoint-edge";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { describe, expect, it, onTestFinished } from "vitest";
import { coreOf } from "../../src/langgraph/core.js";
import { arrivedLease } from "../../src/runs/index.js";
import { reversingSerde, runGraph } from "../released/run-graph.js";
import { rowsIn } from "../released/stores.js";
import { commit, wrapBackend } from "../support/backends.js";
import { eventually, wire } from "../support/protocol.js";
import { decodedRows, rowsOfThread } from "../support/secrets.js";
import { clientOf, transcript, userInput } from "../support/server.js";
import { deviceOf, hubOn, memorySaver } from "../support/sync.js";

const STORES = [
  { name: "format-1/runs.jsonl", options: {} },
  { name: "format-2/runs.jsonl", options: {} },
  { name: "format-2/runs-serde.jsonl", options: { serde: reversingSerde } },
];

const turn = (text, given = "") => [`human: ${text}`, `ai: You said: ${text}${given}`];
const ASKED = ["human: Pay", "ai: Paying."];
const PAID = [...ASKED, "tool: yes", "ai: Result: yes"];
const UNPAID = [...ASKED, expect.stringMatching(/^tool: This call was cancelled/), "ai: (This reply was stopped.)"];
/** A reply that was cut off after its stored words. */
const CUT = ["human: one two three", "ai: You said: one two"];
const WHOLE = turn("one two three");
const CONFIGURED = turn("one two three", " (warm) (al) (second)");
const QUEUED = [...turn("Third", " (dry) (bo) (third)"), ...turn("Fourth", " (loud) (cy) (fourth)")];
const TURN_NODES = ["prepare", "model"];

/** What `status()` gives for a thread, beside its state. */
function statusOf(state) {
  return {
    state,
    interrupts: state === "interrupted" ? [{ id: expect.any(String), value: "Pay 20?" }] : [],
    ...(state === "failed" && { error: { name: "RangeError", message: "The model failed." } }),
  };
}

const GO_ON = {
  recover: (thread) => thread.recover(),
  resume: (thread) => thread.resume(),
  answer: async (thread) => thread.answer({ [(await thread.status()).interrupts[0].id]: "yes" }),
  input: (thread) => thread.invoke(userInput("Next")),
};

/** A thread, its state, a way to go on, the nodes that then run, and what follows the thread's first turn. */
const THREADS = [
  ["idle", "idle", "input", TURN_NODES, turn("Next")],
  ["crashed", "crashed", "recover", ["model"], turn("Hello")],
  ["crashed", "crashed", "resume", ["model"], turn("Hello")],
  ["crashed", "crashed", "input", ["model", ...TURN_NODES], [...turn("Hello"), ...turn("Next")]],
  ["crashed-timed", "crashed", "recover", ["model"], turn("Hello")],
  // These died before the input's first checkpoint, and just after it.
  ["first-input", "crashed", "recover", TURN_NODES, turn("Hello")],
  ["input-stored", "crashed", "recover", TURN_NODES, turn("Hello")],
  ["input-stored", "crashed", "input", [...TURN_NODES, ...TURN_NODES], [...turn("Hello"), ...turn("Next")]],
  ["input-checkpointed", "crashed", "recover", TURN_NODES, turn("Hello")],
  ["answer-stored", "crashed", "recover", ["tools", "model"], PAID],
  ["stopped", "stopped", "resume", ["model"], turn("Hello")],
  ["stopped", "stopped", "input", TURN_NODES, ["human: Hello", ...turn("Next")]],
  ["stopped-answer", "stopped", "resume", ["tools", "model"], PAID],
  ["stopped-answer", "stopped", "input", TURN_NODES, [...UNPAID, ...turn("Next")]],
  ["failed", "failed", "resume", ["model"], turn("Hello")],
  ["failed", "failed", "input", TURN_NODES, ["human: Hello", ...turn("Next")]],
  ["interrupted", "interrupted", "answer", ["tools", "model"], PAID],
  ["interrupted", "interrupted", "input", TURN_NODES, [...UNPAID, ...turn("Next")]],
  ["paused", "paused", "resume", ["model"], turn("Hello")],
  ["background-crashed", "crashed", "recover", ["model"], WHOLE],
  ["background-crashed-timed", "crashed", "recover", ["model"], WHOLE],
  ["background-stopped", "stopped", "resume", ["model"], WHOLE],
  ["background-stopped", "stopped", "input", TURN_NODES, [...CUT, ...turn("Next")]],
  // These died while new input was superseding a crashed run, and an interrupted one.
  ["input-queued", "crashed", "recover", ["model", ...TURN_NODES], [...turn("Hello"), ...turn("Queued")]],
  ["input-queued-behind-question", "crashed", "recover", TURN_NODES, [...UNPAID, ...turn("Queued")]],
  // These died after the first, second and third commit of stop({ keepReply: true }).
  ["keep-reply-revoked", "stopped", "input", TURN_NODES, [...CUT, ...turn("Next")]],
  ["keep-reply-claimed", "crashed", "recover", [], CUT],
  ["keep-reply-saved", "crashed", "recover", [], CUT],
] as const;

/** Each run has its place in its thread as the `label` of its metadata. */
const LABELS = ["first", "second", "third", "fourth"];

/** A thread, its status, the statuses of its runs after the first, and what follows its first turn. */
const ENDED = [
  [
    "server-finished",
    "idle",
    ["error", "interrupted", "success"],
    ["human: Fail", ...CUT, ...turn("Hello", " (fourth)")],
  ],
  ["server-failed", "error", ["error"], ["human: Hello"]],
  ["server-cancelled", "idle", ["interrupted"], CUT],
  ["server-interrupted", "interrupted", ["success"], ASKED],
  // This died after the first commit of a rollback, which only stops the run.
  ["server-rollback-revoked", "idle", ["interrupted"], ["human: one two three"]],
] as const;

/** A thread, the statuses of its runs after the first, the nodes that are left to run, and what follows its first turn. */
const UNFINISHED = [
  ["server-crashed", ["running"], ["model"], CONFIGURED],
  ["server-crashed-timed", ["running"], ["model"], CONFIGURED],
  // Version 0.2.0 did not put the metadata of a run of protocol v2 in its config, so the label may be missing.
  ["server-crashed-v2", ["running"], ["model"], [WHOLE[0], expect.stringContaining(`${WHOLE[1]} (warm) (al)`)]],
  [
    "server-answer-stored",
    ["success", "running"],
    ["tools", "model"],
    [...ASKED, "tool: yes", "ai: Result: yes (warm) (al) (third)"],
  ],
  [
    "server-crashed-queue",
    ["running", "pending", "pending"],
    ["model", ...TURN_NODES, ...TURN_NODES],
    [...CONFIGURED, ...QUEUED],
  ],
  ["server-queue", ["success", "pending", "pending"], [...TURN_NODES, ...TURN_NODES], [...CONFIGURED, ...QUEUED]],
] as const;

describe.each(STORES)("$name", ({ name, options }) => {
  /** Loads the store anew. With `held`, no node runs until `release` is called. */
  async function open(threadId, { held = false, migrated = false } = {}) {
    const backend = new MemoryBackend();
    await commit(backend, { puts: rowsIn(name) });
    // A timed lease belongs to a store that has no locks.
    const old = new EdgeSaver(
      threadId.endsWith("-timed") ? wrapBackend(backend, { locks: undefined }) : backend,
      options,
    );
    const saver = migrated ? memorySaver(options) : old;
    if (migrated) await migrate(old, saver, { threadIds: [threadId, "run-ids"] });
    const nodes = [];
    const errors = [];
    let release;
    const released = new Promise((resolve) => (release = resolve));
    const graph = runGraph(saver, { onNode: (node) => (nodes.push(node), held && released) });
    const server = agentServer({ agent: graph }, { onError: (error) => errors.push(error) });
    const client = clientOf(server);
    const thread = durableThread(graph, threadId, { onUnfinished: "supersede" });
    onTestFinished(async () => {
      release();
      await saver.close();
    });
    // The ids are random, so the store lists them in the metadata of a thread of its own.
    const runIds = (await saver.getThread("run-ids")).metadata[threadId];
    const firstTurn = threadId === "first-input" ? [] : turn("Hi", threadId.startsWith("server-") ? " (first)" : "");

    async function expectChat(ran, lines) {
      const { values } = await graph.getState({ configurable: { thread_id: threadId } });
      expect(transcript(values)).toEqual([...firstTurn, ...lines]);
      expect([nodes, errors]).toEqual([ran, []]);
      expect(await saver.verify(threadId)).toEqual({ ok: true, problems: [] });
    }

    async function expectRuns(statuses) {
      const runs = (await client.runs.list(threadId)).toReversed();
      expect(runs).toMatchObject(
        ["success", ...statuses].map((status, i) => ({
          run_id: runIds[i],
          thread_id: threadId,
          assistant_id: "agent",
          status,
          metadata: { label: LABELS[i] },
          multitask_strategy: "enqueue",
          created_at: expect.stringMatching(/^2026-01-01T/),
        })),
      );
      return runs;
    }

    // A request may have woken the thread first, and `recover` does not wait for a live run.
    async function recoverServer() {
      release();
      await server.recover(threadId);
      await eventually(async () => expect((await client.threads.get(threadId)).status).not.toBe("busy"));
    }

    return { saver, server, client, thread, runIds, release, expectChat, expectRuns, recoverServer };
  }

  describe("after a migration", () => {
    it.each(THREADS.filter(([, , way]) => way === "recover"))("recovers %s", async (threadId, _, __, nodes, lines) => {
      const { thread, expectChat } = await open(threadId, { migrated: true });
      await thread.recover();
      await expectChat(nodes, lines);
    });

    it.each(UNFINISHED)("finishes %s", async (threadId, _, nodes, lines) => {
      const { recoverServer, expectChat } = await open(threadId, { migrated: true });
      await recoverServer();
      await expectChat(nodes, lines);
    });
  });

  describe("durableThread", () => {
    it.each(THREADS)("finds %s %s, and goes on by %s", async (threadId, state, way, nodes, lines) => {
      const { thread, expectChat } = await open(threadId);
      expect(await thread.status()).toEqual(statusOf(state));
      if (state !== "crashed") {
        expect(await thread.recover()).toBeUndefined();
        expect(await thread.status()).toEqual(statusOf(state));
      }
      await GO_ON[way](thread);
      expect(await thread.status()).toEqual(statusOf("idle"));
      expect([await thread.recover(), await thread.resume()]).toEqual([undefined, undefined]);
      await expectChat(nodes, lines);
      await thread.invoke(userInput("Last"));
      await expectChat([...nodes, ...TURN_NODES], [...lines, ...turn("Last")]);
    });

    it("stops a recovered run at the breakpoint of its call", async () => {
      const { thread, expectChat } = await open("crashed-before-breakpoint");
      expect(await thread.status()).toEqual(statusOf("crashed"));
      await thread.recover();
      expect(await thread.status()).toEqual(statusOf("paused"));
      await expectChat(["prepare"], ["human: Hello"]);
      await thread.resume();
      await expectChat(TURN_NODES, turn("Hello"));
    });

    it("gives a reader the words of a crashed background run, and then those of its recovery", async () => {
      const { thread, runIds, release } = await open("background-crashed", { held: true });
      const recovered = thread.recover();
      await eventually(async () => expect((await thread.status()).state).toBe("running"));
      let text = "";
      for await (const { runId, mode, data } of thread.join()) {
        release();
        expect(runId).toBe(runIds[0]);
        if (mode === "messages") text += data[0].text;
        else if (mode !== "values") text += `<${mode}>`;
      }
      await recovered;
      expect(text).toBe("You said: one two<restart>You said: one two three<end>");
    });

    it("keeps the words of a crashed background run that is stopped", async () => {
      const { thread, expectChat } = await open("background-crashed");
      await thread.stop({ keepReply: true });
      expect(await thread.status()).toEqual(statusOf("idle"));
      await expectChat([], CUT);
    });
  });

  describe("agentServer", () => {
    it.each(ENDED)("finds %s %s, lists its runs, and starts none", async (threadId, status, runs, lines) => {
      const { client, expectChat, expectRuns, recoverServer } = await open(threadId);
      expect((await client.threads.get(threadId)).status).toBe(status);
      await expectRuns(runs);
      await recoverServer();
      await expectRuns(runs);
      await expectChat([], lines);
    });

    it.each([
      ["server-failed", "error", ["human: Hello"]],
      ["server-cancelled", "interrupted", CUT],
      ["server-interrupted", "success", UNPAID],
      ["server-rollback-revoked", "interrupted", CUT],
    ])("takes a new run on %s, and keeps the old records", async (threadId, status, lines) => {
      const { client, runIds, expectChat } = await open(threadId);
      await client.runs.wait(threadId, "agent", { input: userInput("Next") });
      await expectChat(TURN_NODES, [...lines, ...turn("Next")]);
      expect(await client.runs.list(threadId)).toMatchObject([
        { status: "success" },
        { run_id: runIds[1], status, metadata: { label: "second" } },
        { run_id: runIds[0], status: "success", metadata: { label: "first" } },
      ]);
    });

    it("gives the error of a failed run", async () => {
      const { client, runIds } = await open("server-failed");
      expect(await client.runs.join("server-failed", runIds[1])).toEqual({
        __error__: { error: "RangeError", message: "The model failed." },
      });
    });

    it.each([
      ["server-finished", "", ["error", "interrupted", "success"]],
      ["server-failed", "an edit", ["error"]],
      ["server-failed", "sync", ["error"]],
    ])("erases the error of %s in one prune, and keeps the outcome (%s)", async (threadId, since, statuses) => {
      const { saver, client, runIds, expectRuns } = await open(threadId);
      const stored = async () => decodedRows(saver, await rowsOfThread(saver, threadId));
      if (since)
        await runGraph(saver).updateState({ configurable: { thread_id: threadId } }, userInput("Edit"), "tools");
      if (since === "sync") {
        await coreOf(saver, "saver").threads.mutate(threadId, (tx) => {
          tx.head.lease = arrivedLease(threadId, tx.head, { state: "stopped" }, () => undefined);
        });
      }
      expect(await stored()).toContain("The model failed.");
      await saver.pruneThread(threadId, { keepLast: 1 });
      expect(await stored()).not.toContain("The model failed.");
      expect(await saver.verify(threadId)).toEqual({ ok: true, problems: [] });
      await expectRuns(statuses);
      expect((await client.runs.join(threadId, runIds[1])).__error__.message).toContain("removed by a prune");
    });

    it("keeps the error of the last run through a prune that keeps its checkpoint", async () => {
      const { saver, client, runIds } = await open("server-failed");
      await saver.pruneThread("server-failed", { keepLast: 1 });
      expect((await client.runs.join("server-failed", runIds[1])).__error__.message).toBe("The model failed.");
    });

    it("takes the answer to an interrupted run", async () => {
      const { client, expectChat } = await open("server-interrupted");
      const { tasks } = await client.threads.getState("server-interrupted");
      expect(tasks).toMatchObject([{ name: "tools", interrupts: [{ value: "Pay 20?" }] }]);
      await client.runs.wait("server-interrupted", "agent", { command: { resume: "yes" } });
      await expectChat(["tools", "model"], PAID);
    });

    it.each(UNFINISHED)(
      "finishes the runs of %s in order, each with its config",
      async (threadId, runs, nodes, lines) => {
        const { client, expectChat, expectRuns, recoverServer } = await open(threadId, { held: true });
        const listed = await expectRuns(runs);
        expect(listed.filter(({ status }) => status === "pending").map(({ kwargs }) => kwargs.input)).toMatchObject(
          runs.includes("pending") ? [userInput("Third"), userInput("Fourth")] : [],
        );
        expect((await client.threads.get(threadId)).status).toBe("busy");
        await recoverServer();
        expect((await client.threads.get(threadId)).status).toBe("idle");
        await expectRuns(runs.map(() => "success"));
        await expectChat(nodes, lines);
      },
    );

    it("recovers a crashed run, and those queued behind it, for a client that joins the last", async () => {
      const { client, runIds } = await open("server-crashed-queue");
      const values = await client.runs.join("server-crashed-queue", runIds[3]);
      expect(transcript(values).slice(2)).toEqual([...CONFIGURED, ...QUEUED]);
    });

    it("cancels a queued run, and runs the others", async () => {
      const { client, runIds, expectChat, expectRuns, recoverServer } = await open("server-crashed-queue", {
        held: true,
      });
      await client.runs.cancel("server-crashed-queue", runIds[2]);
      await recoverServer();
      await expectRuns(["success", "interrupted", "success"]);
      await expectChat(["model", ...TURN_NODES], [...CONFIGURED, ...QUEUED.slice(2)]);
    });

    it("rolls back a crashed run", async () => {
      const { client, runIds, expectChat, expectRuns } = await open("server-crashed");
      await client.runs.cancel("server-crashed", runIds[1], true, "rollback");
      await expectRuns([]);
      await expectChat([], []);
    });

    it("streams a crashed run of protocol v2 to its end", async () => {
      const { server } = await open("server-crashed-v2");
      const stream = await wire(server.connection, "server-crashed-v2").listen();
      await stream.ended();
      expect(stream.states().at(-1)).toBe("completed");
      expect(stream.text()).toContain("You said: one two three (warm) (al)");
    });

    // These died after the second and third commit of the rollback.
    it.each(["server-rollback-claimed", "server-rollback-removed"])("finishes the rollback of %s", async (threadId) => {
      const { client, expectChat, expectRuns, recoverServer } = await open(threadId);
      await recoverServer();
      await expectRuns([]);
      await expectChat([], []);
      await client.runs.wait(threadId, "agent", { input: userInput("Next") });
      await expectChat(TURN_NODES, turn("Next"));
    });
  });

  it("syncs a thread with its status, and goes on with it on another device", async () => {
    const { saver } = await open("idle");
    const hubBackend = new MemoryBackend();
    const hub = hubOn(() => new EdgeSaver(hubBackend, options));
    const [first, other] = [deviceOf(hub, saver), deviceOf(hub, memorySaver(options))];
    await first.sync();
    await other.sync();
    const graph = runGraph(other.saver);
    const cases = [
      ["interrupted", "interrupted", "answer", PAID],
      ["server-interrupted", "interrupted", "answer", PAID],
      ["stopped", "stopped", "resume", turn("Hello")],
      ["stopped-answer", "stopped", "resume", PAID],
      ["background-stopped", "stopped", "resume", WHOLE],
      ["failed", "failed", "resume", turn("Hello")],
      ["server-failed", "failed", "resume", turn("Hello")],
      // These hold input or an answer that no checkpoint has taken. Their runs crashed, which only their own store knows.
      ["first-input", "paused", "resume", turn("Hello")],
      ["input-stored", "paused", "resume", turn("Hello")],
      ["answer-stored", "paused", "resume", PAID],
      ["input-queued", "paused", "resume", ["human: Hello", ...turn("Queued")]],
      ["input-queued-behind-question", "paused", "resume", [...UNPAID, ...turn("Queued")]],
    ] as const;
    for (const [threadId, state, way, lines] of cases) {
      const thread = durableThread(graph, threadId);
      expect(await thread.status(), threadId).toEqual(statusOf(state));
      const skipped = threadId === "first-input" ? 0 : 2;
      expect(transcript(await GO_ON[way](thread)).slice(skipped), threadId).toEqual(lines);
      expect(await other.saver.verify(threadId)).toEqual({ ok: true, problems: [] });
    }
    for (const device of [other, first]) expect((await device.sync()).conflicts).toEqual([]);
    for (const [threadId] of cases) {
      expect(await durableThread(runGraph(saver), threadId).status(), threadId).toEqual(statusOf("idle"));
    }
  });
});
