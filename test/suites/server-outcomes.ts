// Each run has one record, whoever started it, and its outcome and result are its own for good.
import { createAgent, FakeToolCallingModel, tool } from "langchain";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { durableThread, interrupt } from "langgraph-checkpoint-edge/agent";
import { withApproval } from "langgraph-checkpoint-edge/middleware";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { describe, expect, it } from "vitest";
import { z } from "zod/v4";
import { sleep } from "../../src/base/backoff.js";
import { wrapBackend } from "../support/backends.js";
import { chatServer, COORDINATIONS, mortalServer, oneServer, reading, shownBy } from "../support/classic.js";
import type { Harness } from "../support/harness.js";
import {
  chain,
  collect,
  CONFIG,
  expectState,
  expireLease,
  failureOf,
  mortal,
  PATIENT,
  THREAD,
} from "../support/runs.js";
import { chatAgent, clientOf, gates, transcript, userInput } from "../support/server.js";

const turn = (text) => [`human: ${text}`, `ai: You said: ${text}`];

/** A store like D1: far away, with no locks and no notices. */
function remote(store, options = {}) {
  const backend = store.backend();
  const slow = (name) => async (request) => (await sleep(2), backend[name](request));
  const overrides = { locks: undefined, notices: undefined, read: slow("read"), commit: slow("commit") };
  return new EdgeSaver(wrapBackend(backend, overrides), options);
}

export function serverOutcomesSuite(harness: Harness): void {
  describe("a rollback that is accepted", () => {
    it.each(["enqueue", "reject", "interrupt", "rollback"])(
      "removes its run, and a message sent at once with %s gets its reply",
      async (multitaskStrategy) => {
        const chat = chatServer(remote(await harness.open()));
        await chat.wait("Hi");
        const { runId } = await chat.startUntil("one two", "two");
        const cancelled = chat.runs.cancel(THREAD, runId, false, "rollback");
        expect(transcript(await chat.wait("Next", { multitaskStrategy }))).toEqual([...turn("Hi"), ...turn("Next")]);
        await cancelled;
        expect([await chat.statuses(), chat.errors]).toEqual([["success", "success"], []]);
      },
    );

    it.each(["sync", "async", "exit"])("removes a run and its subgraph with %s durability", async (durability) => {
      const { store, ...chat } = await oneServer(harness);
      await chat.wait("research first");
      const before = await collect(store.saver().list(CONFIG));
      const { runId } = await chat.startUntil("research one two", "two", { durability });
      await chat.runs.cancel(THREAD, runId, true, "rollback");
      expect(await collect(store.saver().list(CONFIG))).toEqual(before);
      expect((await store.saver().verify(THREAD)).problems).toEqual([]);
    });

    it("removes a long run that retention and a prune have cut into", async () => {
      const store = await harness.open();
      const { hook, hold } = gates();
      const steps = Object.fromEntries(Array.from({ length: 40 }, (_, i) => [`n${i}`, null]));
      const graph = chain({ ...steps, last: () => hook("last") }).compile({
        checkpointer: store.saver({ retention: { keepLast: 1 } }),
      });
      const { runs, threads } = clientOf(agentServer({ agent: graph }));
      const payload = (text) => ({ input: { log: [text] }, config: { recursion_limit: 50 }, ifNotExists: "create" });
      const first = await runs.wait(THREAD, "agent", payload("one"));
      const last = hold("last");
      const { run_id } = await runs.create(THREAD, "agent", payload("two"));
      await last.reached;
      await store.saver().pruneThread(THREAD, { keepLast: 1 });
      await runs.cancel(THREAD, run_id, true, "rollback");
      expect(await threads.getState(THREAD)).toMatchObject({ values: first, next: [] });
      expect((await store.saver().verify(THREAD)).problems).toEqual([]);
    });

    it("opens the approval again that its run had superseded", async () => {
      const chat = await oneServer(harness);
      await chat.wait("pay");
      const { runId } = await chat.startUntil("one two", "two");
      await chat.runs.cancel(THREAD, runId, true, "rollback");
      expect(transcript(await chat.wait(null, { command: { resume: "yes" } })).at(-1)).toBe("ai: Result: yes");
    });

    it("leaves a thread failed that was so before, and gives its waiter nobody's reply", async () => {
      const chat = await oneServer(harness);
      await chat.wait("Hi");
      await expect(chat.wait("fail")).rejects.toThrow("The model failed.");
      const { runId } = await chat.startUntil("one two", "two");
      const joined = chat.runs.join(THREAD, runId);
      await reading(chat.join(runId)).until("one");
      await chat.runs.cancel(THREAD, runId, true, "rollback");
      expect(await joined).toEqual({});
      expect((await chat.client.threads.get(THREAD)).error.message).toBe("The model failed.");
    });
  });

  it("never changes an outcome, whoever runs the thread next", async () => {
    const chat = await oneServer(harness);
    const thread = durableThread(chat.graph, THREAD, { onUnfinished: "supersede" });
    const failed = await chat.start("fail");
    await expect(chat.runs.join(THREAD, failed)).resolves.toMatchObject({ __error__: { error: "Error" } });
    await thread.invoke(userInput("Hi"));
    const { runId } = await chat.startUntil("one two", "two");
    await thread.stop();
    await thread.resume();
    await chat.graph.invoke(userInput("Plain"), CONFIG);
    await failureOf(thread.invoke(userInput("fail")));
    expect(await chat.statuses()).toEqual(["error", "success", "interrupted", "success", "error"]);
    expect(await chat.statusOf(runId)).toBe("interrupted");
    expect((await chat.runs.join(THREAD, failed)).__error__.message).toBe("The model failed.");
  });

  it("gives each run's own result and events after later runs, an answer and an update", async () => {
    const { store, ...first } = await oneServer(harness);
    const ids = [];
    const results = [];
    for (const [text, more] of [["a"], ["pay"], [null, { command: { resume: "yes" } }], ["b"]]) {
      ids.push(await first.start(text, more));
      results.push(await first.runs.join(THREAD, ids.at(-1)));
    }
    await first.client.threads.updateState(THREAD, { values: userInput("edit"), asNode: "model" });
    // Closing deletes the logs at once.
    await first.graph.checkpointer.close();
    expect(results.map((values) => transcript(values).length)).toEqual([2, 4, 6, 8]);
    const chat = chatServer(store.saver());
    const thread = durableThread(chat.graph, THREAD);
    for (const [i, runId] of ids.entries()) {
      expect(await chat.runs.join(THREAD, runId)).toEqual(results[i]);
      expect((await shownBy(await collect(chat.join(runId)))).at(-1)).toEqual(transcript(results[i]));
      const [values, end] = await collect(thread.join({ runId }));
      expect([transcript(values.data), end.data.state]).toEqual([
        transcript(results[i]),
        i === 1 ? "interrupted" : "idle",
      ]);
    }
    await store.saver().pruneThread(THREAD, { keepLast: 1 });
    expect((await chat.runs.join(THREAD, ids[0])).__error__.message).toContain("pruned");
  });

  describe.each(COORDINATIONS)("%s", (_, saverOf) => {
    it("serves durableThread's calls and a client's from one queue, each with its own config and result", async () => {
      const store = await harness.open();
      const seen = [];
      const hook = (point, { context }) => point === "model" && seen.push(context?.from);
      const chat = chatServer(saverOf(store), { hook, context: { from: "server" } });
      const thread = durableThread(chatAgent(hook).compile({ checkpointer: saverOf(store) }), THREAD);
      const { open } = await chat.startUntil("one two", "two");
      const invoked = thread.invoke(userInput("A"), { context: { from: "invoke" } });
      await expect.poll(chat.statuses, PATIENT).toEqual(["running", "pending"]);
      const served = await chat.start("B");
      const { runId, done } = await thread.start(userInput("C"), { context: { from: "start" } });
      const events = collect(thread.join());
      open();
      expect(transcript(await invoked)).toEqual(["one two", "A"].flatMap(turn));
      expect(transcript(await chat.runs.join(THREAD, served))).toEqual(["one two", "A", "B"].flatMap(turn));
      expect(transcript(await chat.runs.join(THREAD, runId))).toEqual(["one two", "A", "B", "C"].flatMap(turn));
      expect((await events).at(-1)).toMatchObject({ runId, data: { state: "idle" } });
      await done;
      expect([seen, chat.errors]).toEqual([["server", "invoke", "server", "start"], []]);
    });

    it("lets a client cancel a run that durableThread has invoked", async () => {
      const store = await harness.open();
      const { hook, hold } = gates();
      const chat = chatServer(saverOf(store));
      const model = hold("model");
      const thread = durableThread(chatAgent(hook).compile({ checkpointer: saverOf(store) }), THREAD);
      const invoked = failureOf(thread.invoke(userInput("Hi")));
      await model.reached;
      const [run] = await chat.runs.list(THREAD);
      expect(run).toMatchObject({ status: "running", assistant_id: "agent" });
      await chat.runs.cancel(THREAD, run.run_id, true, "rollback");
      model.open();
      expect([(await invoked).code, await chat.saved()]).toEqual(["aborted", []]);
    });
  });

  it("keeps the calls that waited in a tab that has died", async () => {
    const store = await harness.open();
    const { hook, hold } = gates();
    const victim = mortal(store);
    const model = hold("model");
    const dying = durableThread(chatAgent(hook).compile({ checkpointer: victim.saver }), THREAD);
    for (const text of ["a", "b", "c"]) await dying.start(userInput(text));
    await model.reached;
    victim.die();
    await expireLease(store.saver());
    const thread = durableThread(chatAgent().compile({ checkpointer: store.saver() }), THREAD);
    await expectState(thread, "crashed");
    expect(transcript(await thread.recover())).toEqual(["a", "b", "c"].flatMap(turn));
  });

  it("keeps every word that was shown when it is stopped from an isolate that sends no notice", async () => {
    const store = await harness.open();
    const owner = chatServer(remote(store), { hook: () => sleep(20) });
    const runId = await owner.start(Array.from({ length: 400 }, (_, i) => `w${i}`).join(" "));
    const shown = reading(owner.join(runId));
    await shown.until("w20");
    const other = chatServer(remote(store));
    await other.runs.cancel(THREAD, runId);
    const words = (await shown.done).flatMap(({ event, data }) => (event === "messages" ? data[0].content : []));
    expect(words.length).toBeLessThan(400);
    expect((await other.saved()).at(-1)).toBe(`ai: ${words.join("")}`);
  });

  it("keeps the words of a stream that is stopped from an isolate that sends no notice", async () => {
    const store = await harness.open();
    const open = () => durableThread(chatAgent(() => sleep(20)).compile({ checkpointer: remote(store) }), THREAD);
    const input = userInput(Array.from({ length: 400 }, (_, i) => `w${i}`).join(" "));
    let text = "";
    let stopped: Promise<unknown> | undefined;
    const read = async () => {
      for await (const [chunk] of await open().stream(input, { streamMode: "messages" })) {
        text += chunk.text;
        if (text.includes("w20")) stopped ??= open().stop({ keepReply: true });
      }
    };
    expect(await failureOf(read())).toMatchObject({ code: "aborted" });
    await stopped;
    expect((await chatServer(store.saver()).saved()).at(-1)).toBe(`ai: ${text}`);
  });

  it.each([0, 400])(
    "shows the kept reply to a read that overtakes its cancel, which takes %i ms to store",
    async (ms) => {
      const chat = await oneServer(harness);
      // A Worker has a saver for each request.
      const backend = chat.store.backend();
      const commit = async (change) => (await sleep(ms), backend.commit(change));
      const other = chatServer(new EdgeSaver(wrapBackend(backend, { commit })));
      const { runId } = await chat.startUntil("one two", "two");
      const left = new AbortController();
      await reading(chat.join(runId, { signal: left.signal })).until("one");
      left.abort();
      const saved = chat.saved();
      await sleep(30);
      await other.runs.cancel(THREAD, runId);
      expect(await saved).toEqual(["human: one two", "ai: You said: one"]);
    },
  );

  it("completes a cancel whose caller has died, for the next reader", async () => {
    const store = await harness.open();
    const doomed = mortalServer(store);
    const { runId } = await doomed.startUntil("one two", "two");
    await doomed.crash();
    await failureOf(
      chatServer(mortal(store, { at: 1, landed: true }).saver).runs.cancel(THREAD, runId, true, "rollback"),
    );
    const chat = chatServer(store.saver());
    expect([await chat.saved(), await chat.statuses()]).toEqual([[], []]);
  });

  describe("a thread's graph", () => {
    const asking = (name) => chain({ [name]: (config) => `${name} ${interrupt<string>(config, "?")}` });
    const agentWith = (name, checkpointer) =>
      createAgent({
        model: new FakeToolCallingModel({ toolCalls: [[{ id: "1", name, args: {} }], []] }),
        tools: [withApproval(tool(() => `${name} ran`, { name, description: name, schema: z.object({}) }))],
        checkpointer,
      });
    const respond = async ({ connection }, response) => {
      const { interrupts } = await clientOf({ connection }).threads.get(THREAD);
      const params = { interrupt_id: Object.values(interrupts)[0][0].id, response };
      const reply = await connection.fetch(`${connection.apiUrl}/threads/${THREAD}/commands`, {
        method: "POST",
        headers: { "content-type": "application/json" },
        body: JSON.stringify({ id: 1, method: "input.respond", params }),
      });
      return clientOf({ connection }).runs.join(THREAD, (await reply.json()).result.run_id);
    };

    it.each([
      ["durableThread", (b) => durableThread(b, THREAD).invoke({ log: [] })],
      ["its own invoke", (b) => b.invoke({ log: [] }, CONFIG)],
    ])("is the one that %s has run, even after another assistant's run", async (_, run) => {
      const checkpointer = (await harness.open()).saver();
      const [a, b] = [chain({ a: null }), asking("b")].map((builder) => builder.compile({ checkpointer }));
      const server = agentServer({ a, b });
      await clientOf(server).runs.wait(THREAD, "a", { input: { log: [] }, ifNotExists: "create" });
      await run(b);
      expect(await respond(server, "yes")).toEqual({ log: ["a", "b yes"] });
    });

    it("is told from another agent by its tools", async () => {
      const checkpointer = (await harness.open()).saver();
      const [a, b] = ["mail", "pay"].map((name) => agentWith(name, checkpointer));
      await durableThread(b, THREAD).invoke({ messages: "Go" });
      const values = await respond(agentServer({ a, b }), { decisions: [{ type: "approve" }] });
      expect(transcript(values)).toContain("tool: pay ran");
    });
  });
}
