import { Annotation, START, StateGraph } from "@langchain/langgraph/web";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { describe, expect, it } from "vitest";
import { allRows, commit, textOf, wrapBackend } from "../support/backends.js";
import { chat } from "../support/chat-workload.js";
import type { Harness } from "../support/harness.js";
import { CONFIG, chain, gate, THREAD } from "../support/runs.js";
import { clientOf, refusal, serve, transcript, userInput } from "../support/server.js";

const tick = () => new Promise((resolve) => setTimeout(resolve, 3));
const idsOf = (threads) => threads.map(({ thread_id }) => thread_id);

/** The routes for threads, their state and their history, on threads that were not run through the server. */
export function serverThreadsSuite(harness: Harness): void {
  async function setUp() {
    const store = await harness.open();
    const served = serve(store.saver());
    const say = (text, id = THREAD) => durableThread(served.graph, id).invoke(userInput(text));
    return { ...served, store, say, threads: served.client.threads };
  }

  describe("a thread", () => {
    it("is created, read, patched and deleted", async () => {
      const { threads } = await setUp();
      const made = await threads.create({ metadata: { title: "Trip", tag: 1 } });
      expect(made).toMatchObject({ status: "idle", values: {}, interrupts: {}, metadata: { title: "Trip" } });
      expect(await threads.get(made.thread_id)).toEqual(made);
      expect(await threads.getState(made.thread_id)).toMatchObject({ values: {}, next: [], checkpoint: null });
      expect(await threads.getHistory(made.thread_id)).toEqual([]);
      expect((await threads.update(made.thread_id, { metadata: { tag: 2 } })).metadata).toEqual({
        title: "Trip",
        tag: 2,
      });
      expect(await threads.update(made.thread_id, { metadata: {}, returnMinimal: true })).toBeUndefined();
      await threads.delete(made.thread_id);
      expect(await threads.search()).toEqual([]);
    });

    it("is not found, and not created, by any other route", async () => {
      const { threads } = await setUp();
      for (const method of ["get", "update", "delete", "copy", "getState", "getHistory"]) {
        expect(await refusal(threads[method]("none")), method).toMatchObject({
          status: 404,
          error: "thread_not_found",
        });
      }
      expect(await refusal(threads.updateState("none", { values: {} }))).toMatchObject({ status: 404 });
      expect(await threads.count()).toBe(0);
    });

    it("is created once when two servers race, and if_exists keeps the first", async () => {
      const { threads, store } = await setUp();
      const both = [threads, serve(store.saver()).client.threads];
      const results = await Promise.allSettled(
        both.map((each, by) => each.create({ threadId: "t", metadata: { by } })),
      );
      const by = results.findIndex(({ status }) => status === "fulfilled");
      expect(results[1 - by]).toMatchObject({ reason: { status: 409 } });
      const again = await threads.create({ threadId: "t", metadata: { by: 9 }, ifExists: "do_nothing" });
      expect(again.metadata).toEqual({ by });
    });

    it("can have any text as its id", async () => {
      const { threads, say } = await setUp();
      for (const id of ["a/b?c#d", "100% é 🙂", "%2F", "search", "__proto__", "two\nlines"]) {
        await say("Hi", id);
        expect((await threads.get(id)).thread_id).toBe(id);
        expect((await threads.getState(id)).checkpoint.thread_id).toBe(id);
      }
    });

    it("is not created with an id that no URL can name", async () => {
      const { threads } = await setUp();
      for (const threadId of [".", "..", "a\ud800"]) {
        const refused = await refusal(threads.create({ threadId }));
        expect(refused).toMatchObject({ status: 422, message: expect.stringContaining("thread_id") });
      }
      for (const threadId of ["...", "🙂"]) await threads.create({ threadId });
      expect(idsOf(await threads.search()).sort()).toEqual(["...", "🙂"]);
    });

    it("gets the metadata of each run.start, even if an earlier run had the same", async () => {
      const { threads, client, request } = await setUp();
      const params = { assistant_id: "agent", input: userInput("Hi"), metadata: { unread: true } };
      for (const id of [1, 2]) {
        const started = await request("POST", `/threads/${THREAD}/commands`, { id, method: "run.start", params });
        await client.runs.join(THREAD, (await started.json()).result.run_id);
        expect((await threads.get(THREAD)).metadata.unread).toBe(true);
        await threads.update(THREAD, { metadata: { unread: false } });
      }
    });

    it("is copied with its history and metadata", async () => {
      const { threads, say } = await setUp();
      await threads.create({ threadId: THREAD, metadata: { title: "Trip" } });
      await say("Hi");
      const copy = await threads.copy(THREAD);
      await threads.delete(THREAD);
      expect([copy.metadata, transcript(copy.values)]).toEqual([{ title: "Trip" }, ["human: Hi", "ai: You said: Hi"]]);
      expect(await threads.getHistory(copy.thread_id)).toHaveLength(3);
    });

    it("that a plain graph wrote is read by the graph that fits it", async () => {
      const checkpointer = (await harness.open()).saver();
      const counter = new StateGraph(Annotation.Root({ n: Annotation() }))
        .addNode("add", ({ n }) => ({ n: n + 1 }))
        .addEdge(START, "add")
        .compile({ checkpointer });
      const delta = chat(checkpointer, { delta: true });
      await counter.invoke({ n: 1 }, CONFIG);
      await delta.play(2);
      const { threads } = clientOf(agentServer({ chat: delta.graph, counter }));
      expect((await threads.getState(THREAD)).values).toEqual({ n: 2 });
      expect((await threads.get("chat")).values.messages).toHaveLength(8);
    });
  });

  describe("the state", () => {
    it("has messages in the plain form, and can be read at any checkpoint", async () => {
      const { threads, say } = await setUp();
      await say("Hi");
      const state = await threads.getState(THREAD);
      expect(state.values.messages[1]).toMatchObject({ type: "ai", content: "You said: Hi", tool_calls: [] });
      const history = await threads.getHistory(THREAD);
      expect(history.map(({ next }) => next)).toEqual([[], ["model"], ["__start__"]]);
      expect(history[0]).toEqual(state);
      expect(state.parent_checkpoint).toEqual(history[1].checkpoint);
      expect(await threads.getState(THREAD, history[1].checkpoint)).toEqual(history[1]);
      expect(await threads.getState(THREAD, history[1].checkpoint.checkpoint_id)).toEqual(history[1]);
      expect(await refusal(threads.getState(THREAD, "none"))).toMatchObject({
        status: 404,
        error: "checkpoint_not_found",
      });
    });

    it("has a history that is paged, filtered and selected from", async () => {
      const { threads, say } = await setUp();
      await say("Hi");
      const all = await threads.getHistory(THREAD);
      expect(await threads.getHistory(THREAD, { limit: 1, before: { configurable: all[0].checkpoint } })).toEqual([
        all[1],
      ]);
      expect(await threads.getHistory(THREAD, { metadata: { source: "input" } })).toEqual([all[2]]);
      expect(await threads.getHistory(THREAD, { limit: 1, select: ["next", "values.none"] })).toEqual([
        { next: [], values: {} },
      ]);
      const selected = await threads.getState(THREAD, undefined, { select: ["values.messages", "interrupts"] });
      expect(selected).toEqual({ values: all[0].values, interrupts: [] });
    });

    it("shows an interrupt, also in a subgraph", async () => {
      const { threads, say } = await setUp();
      await say("research it?");
      const interrupts = [{ id: expect.any(String), value: { question: "Search?" } }];
      const [task] = (await threads.getState(THREAD)).tasks;
      expect(task).toMatchObject({ name: "research", interrupts, state: null });
      const inner = { next: ["search"], tasks: [{ interrupts }] };
      expect((await threads.getState(THREAD, undefined, { subgraphs: true })).tasks[0].state).toMatchObject(inner);
      expect(await threads.getState(THREAD, task.checkpoint)).toMatchObject(inner);
      expect((await threads.getHistory(THREAD, { checkpoint: task.checkpoint }))[0]).toMatchObject(inner);
      expect(await threads.get(THREAD)).toMatchObject({ status: "interrupted", interrupts: { [task.id]: interrupts } });
    });

    it("hides an interrupt once it is answered, while its node runs and after a stop", async () => {
      const { threads, say, graph, hold } = await setUp();
      const [{ id }] = (await say("research it?")).__interrupt__;
      const node = hold("Found:");
      const thread = durableThread(graph, THREAD);
      const answered = thread.answer({ [id]: "yes" }).catch(() => {});
      const shown = async () => {
        const state = await threads.getState(THREAD, undefined, { subgraphs: true });
        const inner = await threads.getState(THREAD, state.tasks[0].state.checkpoint);
        return JSON.stringify([state, inner, await threads.getHistory(THREAD), await threads.search()]);
      };
      await node.reached;
      expect(await shown()).not.toContain("Search?");
      await thread.stop();
      node.open();
      await answered;
      expect(await shown()).not.toContain("Search?");
    });

    it("fails a thread whose waiting node is no longer in the graph", async () => {
      const { say, store } = await setUp();
      await say("pay");
      const { threads } = clientOf(
        agentServer({ agent: chain({ other: null }).compile({ checkpointer: store.saver() }) }),
      );
      const error = { error: "MissingNode", message: expect.stringContaining('"tools"') };
      expect(await threads.get(THREAD)).toEqual(expect.objectContaining({ status: "error", interrupts: {}, error }));
    });

    it("has a next node while input is stored but has no checkpoint", async () => {
      const { threads, store } = await setUp();
      const saver = store.saver();
      const first = gate();
      const put = saver.put.bind(saver);
      saver.put = (...args) => first.pass().then(() => put(...args));
      const run = durableThread(serve(saver).graph, THREAD).invoke(userInput("Hi"));
      await first.reached;
      expect(await threads.getState(THREAD)).toMatchObject({ next: ["__start__"], checkpoint: null });
      expect((await threads.get(THREAD)).status).toBe("busy");
      first.open();
      await run;
      expect((await threads.getState(THREAD)).next).toEqual([]);
    });

    it("is updated, at the latest checkpoint or an earlier one", async () => {
      const { threads, say } = await setUp();
      await say("Hi");
      const earlier = (await threads.getHistory(THREAD))[1].checkpoint;
      const { checkpoint } = await threads.updateState(THREAD, { values: userInput("Note"), asNode: "model" });
      expect(Object.keys(checkpoint).sort()).toEqual(["checkpoint_id", "checkpoint_ns", "thread_id"]);
      expect((await threads.getState(THREAD)).checkpoint).toMatchObject(checkpoint);
      await threads.updateState(THREAD, { values: userInput("Fork"), checkpoint: earlier, asNode: "model" });
      expect(transcript((await threads.getState(THREAD)).values)).toEqual(["human: Hi", "human: Fork"]);
    });

    it("stays as it is after a bad update", async () => {
      const { threads, say } = await setUp();
      await say("Hi");
      const history = await threads.getHistory(THREAD);
      for (const [update, status, cause] of [
        [{ values: {}, asNode: "nobody" }, 422, "nobody"],
        [{ values: { messages: [{ type: "alien" }] }, asNode: "model" }, 422, "coerce"],
        [{ values: {}, checkpointId: "none" }, 404, "none"],
      ]) {
        expect(await refusal(threads.updateState(THREAD, update))).toMatchObject({
          status,
          message: expect.stringContaining(cause),
        });
      }
      expect(await threads.getHistory(THREAD)).toEqual(history);
    });
  });

  describe("a search", () => {
    it("lists a damaged thread as failed beside the others, and does not filter it out", async () => {
      const { store, say } = await setUp();
      for (const id of ["sound", "spoilt"]) await say(`I am the ${id} one`, id);
      const rows = (await allRows(store.backend())).filter((row) => textOf(row).includes("said: I am the spoilt one"));
      await commit(store.backend(), { deletes: rows.map(({ key }) => key) });
      const { client, errors } = serve(store.saver());
      const { threads } = client;
      expect(await threads.search({ sortBy: "thread_id", sortOrder: "asc" })).toMatchObject([
        { thread_id: "sound", status: "idle", values: { messages: [{}, {}] } },
        { thread_id: "spoilt", status: "error", error: { error: "damaged" } },
      ]);
      expect(errors).toMatchObject([{ code: "damaged" }]);
      expect(await refusal(threads.search({ status: "idle" }))).toMatchObject({ status: 500 });
    });

    it("shows a thread as busy while it has only queued runs", async () => {
      const next = gate();
      let waits = false;
      const context = () => (waits ? next.pass() : undefined);
      const { client, hold } = serve((await harness.open()).saver(), { context });
      await client.threads.create({ threadId: THREAD });
      const live = hold("said:");
      await client.runs.create(THREAD, "agent", { input: userInput("A") });
      await live.reached;
      const queued = await client.runs.create(THREAD, "agent", { input: userInput("B") });
      waits = true;
      live.open();
      await next.reached;
      expect(await client.threads.search()).toMatchObject([{ status: "busy", values: { messages: [{}, {}] } }]);
      next.open();
      await client.runs.join(THREAD, queued.run_id);
    });

    it("sorts, pages, filters and counts", async () => {
      const { threads, say } = await setUp();
      for (const [threadId, owner] of [
        ["b", 1],
        ["c", 2],
        ["a", 1],
      ]) {
        await threads.create({ threadId, metadata: { owner } });
        await tick();
      }
      await say("fail", "c").catch(() => {});
      await tick();
      await say("pay", "b");
      const found = async (query) => idsOf(await threads.search(query)).join("");
      expect(await found({})).toBe("acb");
      expect(await found({ limit: 1 })).toBe("a");
      expect(await found({ limit: 1, offset: 1 })).toBe("c");
      expect(await found({ sortOrder: "asc", limit: 2 })).toBe("bc");
      expect(await found({ sortBy: "updated_at" })).toBe("bca");
      expect(await found({ sortBy: "thread_id", sortOrder: "asc" })).toBe("abc");
      expect(await found({ metadata: { owner: 1 } })).toBe("ab");
      expect(await found({ ids: ["b", "c", "none"], metadata: { owner: 1 } })).toBe("b");
      expect(await found({ status: "interrupted" })).toBe("b");
      expect(await found({ values: (await threads.get("c")).values })).toBe("c");
      expect(await threads.search({ status: "error" })).toMatchObject([{ error: { message: "The model failed." } }]);
      expect(await threads.search({ limit: 1, select: ["thread_id", "status"] })).toEqual([
        { thread_id: "a", status: "idle" },
      ]);
      expect([await threads.count({ metadata: { owner: 1 } }), await threads.count({ status: "idle" })]).toEqual([
        2, 1,
      ]);
    });

    it("takes a few round trips for a page, however many threads there are", async () => {
      const { threads, say, store } = await setUp();
      for (let i = 0; i < 70; i++) await threads.create();
      // A search has to read on through all threads of the same millisecond as the page's last.
      await tick();
      for (let i = 0; i < 20; i++) await say(`Chat ${i} ${"x".repeat(300)}`, `chat ${i}`);
      const search = async (query) => {
        const backend = store.backend();
        let reads = 0;
        const counted = wrapBackend(backend, { read: (request) => (reads++, backend.read(request)) });
        const { client, request } = serve(new EdgeSaver(counted));
        // Where timers last, a new server looks once for what is due.
        await request("GET", "/ok");
        await tick();
        expect(reads).toBeLessThanOrEqual(1);
        reads = 0;
        const page = await client.threads.search({ limit: 20, ...query });
        return { page, reads };
      };
      expect((await search({ select: ["thread_id", "metadata"] })).reads).toBe(2);
      const { page, reads } = await search({});
      for (const { thread_id, values } of page)
        expect(values.messages[0].content.toLowerCase()).toContain(`${thread_id} `);
      expect(page).toHaveLength(20);
      // The list takes two. Then come the checkpoints, and two levels of shared values.
      expect(reads).toBeLessThanOrEqual(5);
    });
  });
}
