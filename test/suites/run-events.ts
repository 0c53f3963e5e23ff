import { FakeListChatModel } from "@langchain/core/utils/testing";
import { MessagesAnnotation, START, StateGraph } from "@langchain/langgraph/web";
import { createAgent } from "langchain";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { describe, expect, it } from "vitest";
import type { Harness } from "../support/harness.js";
import {
  CONFIG,
  chain,
  collect,
  expectState,
  failureOf,
  gate,
  opener,
  stateOf,
  THREAD,
  trap,
} from "../support/runs.js";
import { payTool, ScriptedModel } from "../support/scripted-model.js";

const RETRY = { retry: { initialDelayMs: 1 } };
const SSE = { encoding: "text/event-stream" };
const unavailable = () => Object.assign(new Error("Service unavailable"), { status: 503 });
const textOf = async (stream) => (await collect(stream)).map((bytes) => new TextDecoder().decode(bytes)).join("");

const WAYS = {
  "stream as server-sent events": (thread, input, config) => thread.stream(input, { ...SSE, ...config }),
  "streamEvents v2": (thread, input, config) => thread.streamEvents(input, { version: "v2", ...config }),
  "streamEvents v2 as server-sent events": (thread, input, config) =>
    thread.streamEvents(input, { version: "v2", ...SSE, ...config }),
  "streamEvents v3": (thread, input, config) => thread.streamEvents(input, { version: "v3", ...config }),
  "streamEvents v3 as server-sent events": (thread, input, config) =>
    thread.streamEvents(input, { version: "v3", ...SSE, ...config }),
};

export function runEventsSuite(harness: Harness): void {
  describe.each(Object.entries(WAYS))("%s", (way, stream) => {
    const logOf = async (store) => (await store.saver().getTuple(CONFIG)).checkpoint.channel_values.log;
    /** What the reader learns of a failure: an error, or in LangGraph's own encodings a last frame. */
    const failureIn = (events) => (way.endsWith("events") ? textOf(events) : collect(events)).catch(String);

    it("takes turns with other runs", async () => {
      const store = await harness.open();
      const open = opener(store, chain({ a: null }));
      await Promise.all(["one", "two"].map((text) => collect(stream(open(), { log: [text] }))));
      expect((await logOf(store)).sort()).toEqual(["a", "a", "one", "two"]);
    });

    it("retries a transient error after its first chunk", async () => {
      const store = await harness.open();
      let calls = 0;
      const open = opener(store, chain({ a: null, b: () => (++calls < 3 ? Promise.reject(unavailable()) : "b") }));
      await collect(stream(open(RETRY), { log: [] }));
      expect([await logOf(store), calls, await stateOf(open())]).toEqual([["a", "b"], 3, "idle"]);
    });

    it("reports a failure, and records it", async () => {
      const open = opener(await harness.open(), chain({ a: null, b: () => Promise.reject(new RangeError("broken")) }));
      expect(await failureIn(stream(open(RETRY), { log: [] }))).toContain("broken");
      expect(await open().status()).toMatchObject({
        state: "failed",
        error: { name: "RangeError", message: "broken" },
      });
    });

    it("is stopped by its signal", async () => {
      const slow = gate();
      const open = opener(await harness.open(), chain({ a: null, b: slow.pass }));
      const abort = new AbortController();
      const failure = failureIn(stream(open(), { log: [] }, { signal: abort.signal }));
      await slow.reached;
      abort.abort();
      await failure;
      await expectState(open(), "stopped");
    });

    it("is stopped by its reader", async () => {
      const slow = gate();
      const open = opener(await harness.open(), chain({ a: null, b: slow.pass }));
      const events = await stream(open(), { log: [] });
      await slow.reached;
      await (events.abort ? events.abort() : events.cancel());
      await expectState(open(), "stopped");
    });

    it("is recovered after a crash", async () => {
      const store = await harness.open();
      const { spring, crash } = trap(store);
      const open = opener(store, chain({ a: null, b: spring }));
      await crash(async (saver) =>
        Promise.reject(new Error(await failureIn(stream(open({}, saver), { log: ["one"] })))),
      );
      expect((await open().recover()).log).toEqual(["one", "a", "b"]);
    });

    it("is refused on an unfinished thread", async () => {
      const open = opener(await harness.open(), chain({ a: null }), { interruptBefore: ["a"] });
      await open().invoke({ log: [] });
      expect(await failureOf(collect(stream(open(), { log: [] })))).toMatchObject({ code: "unfinished_run" });
    });
  });

  it("gives the frames of the graph's own event stream", async () => {
    const build = async () =>
      chain({ a: null, b: () => Promise.reject(new Error("broken")) }).compile({
        checkpointer: (await harness.open()).saver(),
      });
    const own = await textOf((await build()).stream({ log: [] }, { ...CONFIG, ...SSE }));
    expect(own).toContain("event: error");
    expect(await textOf(durableThread(await build(), THREAD).stream({ log: [] }, SSE))).toBe(own);
  });

  it.each(["v2", "v3"])("gives the events of an agent's own streamEvents, %s", async (version) => {
    const build = async () =>
      createAgent({
        model: new ScriptedModel([{ name: "pay", args: { amount: 1 } }]),
        tools: [payTool(() => "paid")],
        checkpointer: (await harness.open()).saver(),
      });
    const outline = async (events) =>
      (await collect(events)).map(({ event, name, method, params }) => [
        event,
        name,
        method,
        params?.node,
        params?.data?.event,
      ]);
    const input = { messages: [{ role: "user", content: "pay" }] };
    const own = await outline((await build()).streamEvents(input, { ...CONFIG, version, durability: "sync" }));
    expect(own.length).toBeGreaterThan(8);
    expect(await outline(durableThread(await build(), THREAD).streamEvents(input, { version }))).toEqual(own);
  });

  it("gives an agent's tool calls to a reader of version 3", async () => {
    const agent = createAgent({
      model: new ScriptedModel([{ name: "pay", args: { amount: 1 } }]),
      tools: [payTool(() => "paid")],
      checkpointer: (await harness.open()).saver(),
    });
    const run = await durableThread(agent, THREAD).streamEvents({ messages: "pay" }, { version: "v3" });
    const calls = await collect(run.toolCalls);
    expect(calls).toMatchObject([{ name: "pay" }]);
    await expect(calls[0].output).resolves.toBe("paid");
  });

  it("keeps the projections of version 3 through a retry, and ends the message that broke off", async () => {
    const retried = gate();
    let calls = 0;
    class Flaky extends FakeListChatModel {
      override async *_streamResponseChunks(...args) {
        if (++calls > 1) await retried.pass();
        for await (const chunk of super._streamResponseChunks(...args)) {
          if (calls === 1 && chunk.text === "l") throw unavailable();
          yield chunk;
        }
      }
    }
    const builder = new StateGraph(MessagesAnnotation)
      .addNode("model", async ({ messages }, config) => ({
        messages: [await new Flaky({ responses: ["Hello"] }).invoke(messages, config)],
      }))
      .addEdge(START, "model");
    const transformers = [() => ({ init: () => ({ mine: "here" }), process: () => true })];
    const run = await opener(
      await harness.open(),
      builder,
    )(RETRY).streamEvents({ messages: "Hi" }, { version: "v3", transformers });
    const texts = [];
    for await (const message of run.messages) {
      texts.push(await message.text);
      retried.open();
    }
    expect(texts).toEqual(["He", "Hello"]);
    expect((await run.output).messages.map(({ text }) => text)).toEqual(["Hi", "Hello"]);
    expect(run.extensions.mine).toBe("here");
  });
}
