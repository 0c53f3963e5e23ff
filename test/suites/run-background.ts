import { AIMessage } from "@langchain/core/messages";
import { Command, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph/web";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { interrupt } from "langgraph-checkpoint-edge/agent";
import { describe, expect, it } from "vitest";
import { sleep } from "../../src/base/backoff.js";
import { wrapBackend } from "../support/backends.js";
import type { Harness } from "../support/harness.js";
import { CHAT, HI, keepingLogs, logRows, pausingChat, REPLY, reader, screenOf } from "../support/readers.js";
import {
  atEveryCommit,
  CONFIG,
  chain,
  collect,
  expectState,
  expireLease,
  failureOf,
  gate,
  mortal,
  opener,
  PATIENT,
  stateOf,
  THREAD,
} from "../support/runs.js";
import { streamingChat, WordModel } from "../support/streaming-chat.js";
import { transcript } from "../support/tool-chat.js";
import { DeltaMessages } from "../support/versions.js";

const encoding = "text/event-stream";
const STATES = { "a reducer": MessagesAnnotation, "a DeltaChannel": DeltaMessages };

export function runBackgroundSuite(harness: Harness): void {
  it("runs on with no reader, and gives a late one the state and the outcome", async () => {
    const store = await harness.open();
    const open = opener(store, streamingChat());
    const { runId, done } = await open().start(HI);
    await done;
    expect(await logRows(store)).toEqual([]);
    const events = await collect(open().join());
    expect(events.map(({ mode }) => mode)).toEqual(["values", "end"]);
    expect(screenOf(events)).toEqual(["Hi", REPLY]);
    expect(events[1]).toMatchObject({ runId, data: { state: "idle", interrupts: [] } });
    expect(await collect(open().join({ after: events[1].id }))).toEqual([]);
  });

  describe.each(Object.entries(STATES))("with messages in %s", (_, state) => {
    it.each([{ streamMode: ["messages", "updates", "tasks"], subgraphs: true }, { version: "v3" }])(
      "gives the same events here and elsewhere, from the start or after any id: %o",
      async (options) => {
        const store = await harness.open();
        const { middle, builder } = pausingChat({ state });
        await streamingChat(undefined, { state }).compile({ checkpointer: store.saver() }).invoke(HI, CONFIG);
        const open = opener(store, builder);
        const thread = open({}, keepingLogs(store));
        await thread.start(HI, options);
        const [here, elsewhere] = [reader(thread), reader(open())];
        await elsewhere.shows(["Hi", REPLY, "Hi", "One two "]);
        const rejoined = elsewhere.events.flatMap(({ id }, i) =>
          [thread, open()].map((each) => [i, reader(each, { after: id })]),
        );
        middle.open();
        const events = await here.done;
        const outline = (list) =>
          list.map(({ id, mode, namespace }, i) => [id, mode, namespace, screenOf(list.slice(i, i + 1))]);
        expect(outline(await elsewhere.done)).toEqual(outline(events));
        for (const [i, { done }] of rejoined) expect(outline(await done)).toEqual(outline(events.slice(i + 1)));
        expect(events.at(-1).data).toEqual({ state: "idle", interrupts: [] });
        expect(screenOf(events)).toEqual(["Hi", REPLY, "Hi", REPLY]);
        expect(events.filter(({ id }, i) => i > 0 && id <= events[i - 1].id)).toEqual([]);
      },
    );

    it("logs no more for a long chat than for a short one", async () => {
      const bytesWith = async (count) => {
        const store = await harness.open();
        const { middle, builder } = pausingChat({ state });
        const messages = Array.from({ length: count }, (_, i) => ({
          role: "user",
          content: `Message ${i} `.repeat(20),
        }));
        await streamingChat(undefined, { state }).compile({ checkpointer: store.saver() }).invoke({ messages }, CONFIG);
        const open = opener(store, builder);
        await open().start(HI, { streamMode: ["messages", "tasks", "debug", "checkpoints", "events"] });
        // A wrapped backend gets no hints from its isolate, and so shows only what is stored.
        const elsewhere = reader(open({}, new EdgeSaver(wrapBackend(store.backend()))));
        await expect.poll(() => screenOf(elsewhere.events).slice(count), PATIENT).toEqual([REPLY, "Hi", "One two "]);
        const rows = await logRows(store);
        middle.open();
        await elsewhere.done;
        return rows.reduce((sum, { value }) => sum + value.length, 0);
      };
      expect(await bytesWith(200)).toBeLessThan(1.5 * (await bytesWith(5)));
    });

    it.each(["here", "elsewhere"])("keeps the words so far when it is stopped from %s", async (where) => {
      const store = await harness.open();
      const { builder } = pausingChat({ state });
      const open = opener(store, builder);
      const thread = open();
      await thread.start(HI);
      const readers = [reader(thread), reader(open())];
      const watching = readers[where === "here" ? 0 : 1];
      await watching.shows(["Hi", "One two "]);
      await (where === "here" ? thread : open()).stop({ keepReply: true });
      const { values, next } = await builder.compile({ checkpointer: store.saver() }).getState(CONFIG);
      expect([transcript(values), next, await stateOf(open())]).toEqual([["Hi", "One two "], [], "idle"]);
      expect(values.messages[1]).toMatchObject({
        id: watching.events.findLast(({ mode }) => mode === "messages").data[0].id,
        response_metadata: { stopped: true },
      });
      for (const { done } of readers) {
        expect((await done).slice(-2)).toMatchObject([{ mode: "values" }, { mode: "end", data: { state: "stopped" } }]);
        expect(screenOf(await done)).toEqual(["Hi", "One two "]);
      }
    });
  });

  it.each([
    ["interrupts it", () => {}],
    ["follows a stop", (thread) => thread.stop()],
  ])("keeps the words for new input from elsewhere that %s", async (_, before) => {
    const open = opener(await harness.open(), pausingChat().builder);
    const thread = open();
    await thread.start(HI, { version: "v3" });
    await reader(open()).shows(["Hi", "One two "]);
    await before(thread);
    const next = open(CHAT);
    const { runId } = await next.start({ messages: "More" });
    const events = await collect(next.join());
    expect(screenOf(events)).toEqual(["Hi", "One two ", "More", REPLY]);
    expect(new Set(events.map((event) => event.runId))).toEqual(new Set([runId]));
  });

  it.each([
    ["stream", (thread) => thread.stream(HI, { streamMode: ["messages"], subgraphs: true })],
    ["streamEvents v2", (thread) => thread.streamEvents(HI, { version: "v2" })],
    ["streamEvents v3", (thread) => thread.streamEvents(HI, { version: "v3" })],
    ["an encoded stream", (thread) => thread.stream(HI, { streamMode: "messages", encoding })],
    ["encoded modes", (thread) => thread.stream(HI, { streamMode: ["values", "messages"], subgraphs: true, encoding })],
    ["encoded streamEvents v2", (thread) => thread.streamEvents(HI, { version: "v2", encoding })],
    ["encoded streamEvents v3", (thread) => thread.streamEvents(HI, { version: "v3", encoding })],
  ])("keeps the words of %s too", async (_, stream) => {
    const textOf = (chunk) => (chunk instanceof Uint8Array ? new TextDecoder().decode(chunk) : JSON.stringify(chunk));
    const store = await harness.open();
    const thread = opener(store, pausingChat().builder)();
    await failureOf(
      (async () => {
        for await (const chunk of await stream(thread))
          if (textOf(chunk).includes("two ")) await thread.stop({ keepReply: true });
      })(),
    );
    expect(transcript((await store.saver().getTuple(CONFIG)).checkpoint.channel_values)).toEqual(["Hi", "One two "]);
  });

  it("keeps the words of its own stream if the store is slow to answer after the stop", async () => {
    const store = await harness.open();
    const backend = store.backend();
    let isStopping = false;
    // The stop itself reads only the head, so this holds up the run's own end.
    const read = async (request) => {
      if (isStopping && request.scans.length > 0) {
        isStopping = false;
        await sleep(4000);
      }
      return backend.read(request);
    };
    const thread = opener(store, pausingChat().builder)({}, new EdgeSaver(wrapBackend(backend, { read })));
    const readAll = async () => {
      for await (const [{ text }] of await thread.stream(HI, { streamMode: "messages" })) {
        if (text !== "two ") continue;
        isStopping = true;
        await thread.stop({ keepReply: true });
      }
    };
    await failureOf(readAll());
    expect(isStopping).toBe(false);
    expect(transcript((await store.saver().getTuple(CONFIG)).checkpoint.channel_values)).toEqual(["Hi", "One two "]);
  });

  it("keeps the words when it also mends an older call", async () => {
    const store = await harness.open();
    const thread = opener(store, pausingChat().builder)();
    const call = new AIMessage({ content: "calling", tool_calls: [{ id: "1", name: "pay", args: {} }] });
    await thread.start({ messages: [call, "Hi"] });
    await reader(thread).shows(["calling", "Hi", "One two "]);
    await thread.stop({ keepReply: true });
    const saved = (await store.saver().getTuple(CONFIG)).checkpoint.channel_values;
    expect(transcript(saved)).toEqual(["calling", "(cancelled)", "(no reply)", "Hi", "One two "]);
  });

  it("refuses a version that it does not log", async () => {
    const thread = opener(await harness.open(), streamingChat())();
    await expect(thread.start(HI, { version: "v2" })).rejects.toThrow('"events" in streamMode');
    expect(await stateOf(thread)).toBe("empty");
  });

  it("does not take an earlier step's words for the reply", async () => {
    const store = await harness.open();
    const slow = gate();
    const builder = new StateGraph(MessagesAnnotation)
      .addNode(
        "classify",
        async ({ messages }, config) => (await new WordModel(["question"]).invoke(messages, config), {}),
      )
      .addNode("model", slow.pass)
      .addEdge(START, "classify")
      .addEdge("classify", "model");
    const thread = opener(store, builder)();
    await thread.start(HI);
    await slow.reached;
    await thread.stop({ keepReply: true });
    expect(transcript((await store.saver().getTuple(CONFIG)).checkpoint.channel_values)).toEqual(["Hi"]);
  });

  it("voids the text of an attempt that failed", async () => {
    let calls = 0;
    const builder = streamingChat(
      (index) => index === 2 && ++calls === 1 && Promise.reject(new TypeError("fetch failed")),
    );
    const thread = opener(await harness.open(), builder)({ retry: { initialDelayMs: 1 } });
    await thread.start(HI);
    const events = await collect(thread.join());
    const restart = events.findIndex(({ mode }) => mode === "restart");
    expect(events[restart].data).toEqual({ discarded: [events[restart - 1].data[0].id] });
    expect(screenOf(events.slice(0, events.findLastIndex(({ mode }) => mode === "messages") + 1))).toEqual([
      "Hi",
      REPLY,
    ]);
  });

  it("takes a reader through a crash and the recovery, with no id used twice", async () => {
    const store = await harness.open();
    const { middle, builder } = pausingChat();
    const victim = mortal(store);
    const open = opener(store, builder);
    const dying = open({}, victim.saver);
    const { runId, done } = await dying.start(HI);
    const elsewhere = reader(open());
    await elsewhere.shows(["Hi", "One two "]);
    victim.die();
    middle.open();
    await done;
    await expireLease(store.saver());
    expect(transcript(await open({}, keepingLogs(store)).recover())).toEqual(["Hi", REPLY]);
    const events = await elsewhere.done;
    expect(events.map(({ mode }) => mode).join(" ")).toBe(
      "values messages messages restart values messages messages messages messages values end",
    );
    expect(screenOf(events.slice(0, -2))).toEqual(["Hi", REPLY]);
    expect(new Set(events.map(({ id }) => id)).size).toBe(events.length);
    expect(events.at(-1)).toMatchObject({ runId, data: { state: "idle" } });
  });

  it("ends with the saved reply, wherever the run dies", async () => {
    await atEveryCommit(harness, async (store, dying) => {
      const open = opener(store, streamingChat());
      const { stored } = await dying(async (saver) => {
        const thread = open({}, saver);
        const { done } = await thread.start(HI);
        await failureOf(collect(thread.join({ signal: AbortSignal.timeout(5000) })));
        await saver.close();
        await done;
      });
      await open().recover();
      const events = await collect(open().join());
      if (stored) expect(screenOf(events)).toEqual(["Hi", REPLY]);
      expect(events.at(-1).data.state).toBe(stored ? "idle" : "empty");
    });
  });

  it("serves a reader who falls far behind from the store", async () => {
    const store = await harness.open();
    const words = Array.from({ length: 1500 }, (_, i) => `${i} `);
    const [half, last] = [gate(), gate()];
    const builder = streamingChat((index) => (index === 1400 ? half.pass() : index === 1499 && last.pass()), { words });
    const backend = store.backend();
    let logReads = 0;
    const read = (request) => (
      (logReads += request.scans.filter(({ start }) => / e /.test(start)).length), backend.read(request)
    );
    let lastCommit;
    const commit = (change) => (lastCommit = backend.commit(change));
    const open = opener(store, builder);
    const thread = open({}, new EdgeSaver(wrapBackend(backend, { read, commit })));
    const { done } = await thread.start(HI);
    await reader(open()).shows(["Hi", words.slice(0, 1400).join("")]);
    // Another reader can see a flush before the writer hears that it is stored, and only then may it drop those events.
    await lastCommit;
    await new Promise((resolve) => setTimeout(resolve));
    half.open();
    await last.reached;
    const behind = reader(thread);
    await behind.shows(["Hi", words.slice(0, 1499).join("")]);
    expect(logReads).toBeGreaterThan(0);
    last.open();
    expect((await behind.done).filter(({ mode }) => mode === "messages")).toHaveLength(1500);
    await done;
  });

  it("logs large events, and leaves out what cannot be stored", async () => {
    const slow = gate();
    const large = "x".repeat(1_500_000);
    const open = opener(
      await harness.open(),
      chain({ a: (config) => (config.writer({ large, call() {} }), slow.pass()) }),
    );
    await open().start({ log: [] });
    const elsewhere = reader(open());
    await expect
      .poll(() => elsewhere.events.find(({ mode }) => mode === "custom")?.data.large === large, PATIENT)
      .toBe(true);
    slow.open();
    expect((await elsewhere.done).at(-1).data.state).toBe("idle");
  });

  it("still streams the words after a prune has taken the state that the run began from", async () => {
    const store = await harness.open();
    const { middle, builder } = pausingChat();
    await streamingChat().compile({ checkpointer: store.saver() }).invoke(HI, CONFIG);
    const open = opener(store, builder);
    await open().start(HI);
    await middle.reached;
    await store.saver().pruneThread(THREAD, { keepLast: 1 });
    const elsewhere = reader(open());
    await expect.poll(() => screenOf(elsewhere.events).at(-1), PATIENT).toBe("One two ");
    middle.open();
    expect(screenOf(await elsewhere.done)).toEqual(["Hi", REPLY, "Hi", REPLY]);
  });

  it("ends at an interrupt, and starts again with its answer", async () => {
    const thread = opener(await harness.open(), chain({ ask: (config) => interrupt(config, "?") }))();
    const first = await thread.start({ log: [] });
    const { data } = (await collect(thread.join())).at(-1);
    expect(data).toEqual(await thread.status());
    const second = await thread.start(
      new Command({ resume: { [data.interrupts[0].id]: "yes" }, update: { log: ["edit"] } }),
    );
    expect(second.runId).not.toBe(first.runId);
    expect((await collect(thread.join())).slice(-2)).toMatchObject([
      { data: { log: ["edit", "yes"] } },
      { runId: second.runId, data: { state: "idle" } },
    ]);
  });

  it("reports a failure in its last event, and resumes on null", async () => {
    let calls = 0;
    const open = opener(
      await harness.open(),
      chain({ a: () => (calls++ ? "a" : Promise.reject(new RangeError("broken"))) }),
    );
    const { done } = await open().start({ log: [] });
    const failed = { state: "failed", interrupts: [], error: { name: "RangeError", message: "broken" } };
    expect((await collect(open().join())).at(-1).data).toEqual(failed);
    await done;
    expect((await collect(open().join())).at(-1).data).toEqual(failed);
    await open().start(null);
    await expectState(open(), "idle");
  });

  it("lets a reader leave without stopping the run, and refuses what is no id", async () => {
    const { middle, builder } = pausingChat();
    const thread = opener(await harness.open(), builder)();
    await thread.start(HI);
    for await (const _ of thread.join()) break;
    const abort = new AbortController();
    const left = failureOf(reader(thread, { signal: abort.signal }).done);
    await middle.reached;
    abort.abort();
    expect(await left).toMatchObject({ code: "aborted" });
    expect(() => thread.join({ after: "7" })).toThrow("id of an event");
    middle.open();
    expect(screenOf(await collect(thread.join()))).toEqual(["Hi", REPLY]);
  });
}
