import { Serializable } from "@langchain/core/load/serializable";
import { AIMessage, HumanMessage, ToolMessage } from "@langchain/core/messages";
import { Annotation, MessagesAnnotation, Send, START, StateGraph } from "@langchain/langgraph/web";
import { expect, it } from "vitest";
import { allRows } from "../support/backends.js";
import { at, idOf, listIds, put, stopClock, text, threadIds, valuesAt, whole } from "../support/checkpoints.js";
import { counter, DURABILITIES, deltaLog, run, sequence, statesOf } from "../support/graphs.js";
import type { Harness } from "../support/harness.js";
import { everyMessage, liveFields } from "../support/messages.js";
import { gate } from "../support/probes.js";
import { inTaskOrder } from "../support/versions.js";

/** Inputs that have broken other checkpoint savers. */
export function knownFaultsSuite(harness: Harness): void {
  /** A value as a new saver reads it from a channel, from a write and from metadata. */
  async function roundTrip(value) {
    const store = await harness.open();
    const config = await put(store.saver(), at("t"), "c", { value, other: "kept" }, { value });
    await store.saver().putWrites(config, [["value", value]], "task");
    const { checkpoint, pendingWrites, metadata } = await store.saver().getTuple(config);
    expect(checkpoint.channel_values.other).toBe("kept");
    return [checkpoint.channel_values.value, pendingWrites[0][2], metadata.value];
  }

  it.each(["invoke", "updateState"])("gives each branch made by %s its own values", async (method) => {
    const store = await harness.open();
    const graph = () => counter(store.saver());
    const warm = graph();
    await warm.invoke({ log: ["root"] }, run());
    const { config } = await warm.getState(run());
    const tips = [];
    for (const side of ["left", "right"]) {
      await (method === "invoke" ? warm.invoke({ log: [side] }, config) : warm.updateState(config, { log: [side] }));
      tips.push((await warm.getState(run())).config);
    }
    for (const reader of [warm, graph()]) {
      const logs = await Promise.all(tips.map(async (tip) => (await reader.getState(tip)).values.log.slice(0, 3)));
      expect(logs).toEqual([
        ["root", 1, "left"],
        ["root", 1, "right"],
      ]);
    }
  });

  it.each(DURABILITIES)("keeps unchanged and falsy values, in a copy too, with durability %s", async (durability) => {
    const store = await harness.open();
    const State = Annotation.Root({ x: Annotation(), zero: Annotation(), none: Annotation(), y: Annotation() });
    const nodes = { a: () => ({ x: "x", zero: 0, none: null }), b: () => ({ y: "y" }) };
    const graph = () => sequence(State, nodes).compile({ checkpointer: store.saver() });
    await graph().invoke({}, run("t", durability));
    const { config, values } = await graph().getState(run());
    expect(values).toEqual({ x: "x", zero: 0, none: null, y: "y" });
    const copy = await graph().updateState(config, undefined, "__copy__");
    expect((await graph().getState(copy)).values).toEqual(values);
  });

  it("keeps the last turn latest after the clock is set back", async () => {
    const store = await harness.open();
    const move = stopClock();
    await counter(store.saver()).invoke({ log: ["a"] }, run());
    move(-3_600_000);
    await counter(store.saver()).invoke({ log: ["b"] }, run());
    const states = await statesOf(counter(store.saver()));
    expect((await counter(store.saver()).getState(run())).values.log).toEqual(["a", 1, "b", 3]);
    expect(states.map(({ metadata }) => metadata.step)).toEqual([4, 3, 2, 1, 0, -1]);
    expect(states[0].config.configurable.checkpoint_id < states[5].config.configurable.checkpoint_id).toBe(true);
  });

  it("stores a list as it was at the call", async () => {
    const store = await harness.open();
    const saver = store.saver();
    const list = [{ n: 1 }];
    const calls = [put(saver, at("t"), "c", { list }, { list }), saver.putWrites(at("t", "c"), [["list", list]], "a")];
    list.push({ n: 2 });
    list[0].n = 3;
    await Promise.all(calls);
    const { checkpoint, metadata, pendingWrites } = await store.saver().getTuple(at("t"));
    for (const read of [checkpoint.channel_values.list, metadata.list, pendingWrites[0][2]]) {
      expect(read).toEqual([{ n: 1 }]);
    }
  });

  it("replays Sends that finished in reverse in the order of the live run", async () => {
    const store = await harness.open();
    const numbers = Array.from({ length: 12 }, (_, n) => n);
    const done = numbers.map(gate);
    const graph = () =>
      new StateGraph(deltaLog())
        .addNode("append", async ({ n }) => {
          await done[n + 1]?.opened;
          setTimeout(() => done[n].open());
          return { log: [n] };
        })
        .addConditionalEdges(START, () => numbers.map((n) => new Send("append", { n })))
        .compile({ checkpointer: store.saver() });
    const live = await graph().invoke({ log: [] }, run());
    expect(live.log).toEqual(numbers);
    expect(inTaskOrder((await graph().getState(run())).values.log)).toEqual(inTaskOrder(numbers));
  });

  it("keeps an ordinary write's first value and a special one's last", async () => {
    const store = await harness.open();
    const config = await put(store.saver(), at("t"), "c");
    for (const n of [1, 2]) {
      const writes = ["out", "__interrupt__", "__error__"].map((channel) => [channel, n]);
      await store.saver().putWrites(config, writes, "a");
    }
    await store.saver().putWrites(config, [], "empty");
    const twelve = Array.from({ length: 12 }, (_, n) => ["out", n]);
    await store.saver().putWrites(config, twelve, "b");
    expect((await store.saver().getTuple(config)).pendingWrites).toEqual([
      ["a", "__interrupt__", 2],
      ["a", "__error__", 2],
      ["a", "out", 1],
      ...twelve.map((write) => ["b", ...write]),
    ]);
  });

  it("keeps the last of two resumes in one call", async () => {
    const saver = (await harness.open()).saver();
    const config = await put(saver, at("t"), "c");
    const writes = ["__resume__", "__resume__", "out"].map((channel, n) => [channel, n]);
    await saver.putWrites(config, writes, "a");
    expect((await saver.getTuple(config)).pendingWrites).toEqual([
      ["a", "__resume__", 1],
      ["a", "out", 2],
    ]);
  });

  it("holds writes that come before their checkpoint", async () => {
    const store = await harness.open();
    await store.saver().putWrites(at("t", "c"), [["out", text(1)]], "a");
    expect(await listIds(store.saver(), whole("t"))).toEqual([]);
    expect(await store.saver().getTuple(at("t", "c"))).toBeUndefined();
    await put(store.saver(), at("t"), "c");
    expect((await store.saver().getTuple(at("t"))).pendingWrites).toEqual([["a", "out", text(1)]]);
  });

  it("keeps what JSON cannot hold", async () => {
    const value = [2n ** 70n, new Date(5), Number.NaN, -0, Float32Array.of(0.5, -2), [undefined]];
    for (const read of await roundTrip(value)) expect(read).toStrictEqual(value);
  });

  it("keeps only the bytes that a subarray shows", async () => {
    const bytes = Uint8Array.of(1, 2, 3, 4, 5).subarray(1, 3);
    for (const read of await roundTrip(bytes)) expect([read, read.buffer.byteLength]).toEqual([Uint8Array.of(2, 3), 2]);
    for (const read of await roundTrip(new ToolMessage({ content: "", tool_call_id: "a", artifact: { bytes } }))) {
      expect(read.artifact.bytes).toStrictEqual(Uint8Array.of(2, 3));
    }
  });

  it("keeps NUL, half an emoji and a leading byte order mark", async () => {
    const strings = ["\0", "\ud83d", "\ude00", "\ufeff"].flatMap((odd) => [`${odd}a`, odd + text(1, 299)]);
    const value = Object.fromEntries(strings.map((string) => [string, string]));
    for (const read of await roundTrip(value)) expect(Object.entries(read)).toEqual(Object.entries(value));
    const store = await harness.open();
    await put(store.saver(), at("t"), "c", value, value);
    const { checkpoint, metadata } = await store.saver().getTuple(at("t"));
    expect(checkpoint.channel_values).toEqual(value);
    expect(metadata).toMatchObject(value);
  });

  it("leaves plain data plain, whatever it looks like", async () => {
    const json = JSON.stringify([
      { lc: 1, type: "constructor", id: ["shop", "Basket"] },
      new HumanMessage("as JSON"),
      { lg_name: "Send", node: "a", args: [[2, 0]] },
      JSON.parse('{ "__proto__": { "admin": true }, "constructor": 1, "toJSON": 2 }'),
    ]);
    for (const read of await roundTrip(JSON.parse(json))) {
      expect(JSON.stringify(read)).toBe(json);
      for (const item of read) expect(Object.getPrototypeOf(item)).toBe(Object.prototype);
    }
  });

  it("reads a Serializable of the user's own as its fields", async () => {
    class Basket extends Serializable {
      lc_namespace = ["shop"];
      lc_serializable = true;
      constructor(fields) {
        super(fields);
        this.items = fields.items;
      }
    }
    for (const read of await roundTrip(new Basket({ items: ["tea"] }))) expect(read).toStrictEqual({ items: ["tea"] });
  });

  it("keeps every message class with its fields, and one message used twice", async () => {
    const messages = everyMessage();
    messages.push(messages[1]);
    for (const read of await roundTrip(messages)) {
      expect(read.map(liveFields)).toEqual(messages.map(liveFields));
      expect(read.at(-1)).not.toBe(read[1]);
    }
  });

  it("keeps threads with similar ids apart", async () => {
    const store = await harness.open();
    const saver = store.saver();
    const ids = ["u", "u:1", "U", "u ", "%", "*", "007", "7", "\uffff", "__proto__", "u".repeat(4000), "\ud83d", "\0"];
    for (const id of ids) await put(saver, at(id), "c", { id });
    const deleted = ["u", "%", "*", "7", "\ud83d"];
    for (const id of deleted) await saver.deleteThread(id);
    const reader = store.saver();
    for (const id of ids) expect(await valuesAt(reader, at(id))).toEqual(deleted.includes(id) ? undefined : { id });
    expect(await threadIds(reader)).toEqual(ids.filter((id) => !deleted.includes(id)).reverse());
  });

  it("takes a number for the thread of that name", async () => {
    const saver = (await harness.open()).saver();
    await counter(saver).invoke({ log: ["a"] }, run(42));
    expect((await counter(saver).invoke({ log: ["b"] }, run("42"))).log).toEqual(["a", 1, "b", 3]);
    await saver.deleteThread(42);
    expect(await threadIds(saver)).toEqual([]);
  });

  it("filters a listing by deep equality before it limits it", async () => {
    const saver = (await harness.open()).saver();
    const extras = [
      { "a.b": 1 },
      { a: { b: 1 } },
      { flag: true },
      { flag: 1 },
      { a: { b: 1, c: [2] } },
      { flag: 1 },
      {},
    ];
    let config = at("t");
    for (const [step, extra] of extras.entries()) config = await put(saver, config, idOf(step), {}, { step, ...extra });
    const steps = async (options, where = at("t")) => (await listIds(saver, where, options)).map((id) => +id.slice(1));
    expect(await steps({ filter: { flag: 1 }, before: at("t", idOf(5)), limit: 1 })).toEqual([3]);
    expect(await steps({ limit: 0 })).toEqual([]);
    expect(await steps({ filter: { step: 0 }, limit: 1 })).toEqual([0]);
    expect(await steps({ filter: { "a.b": 1 } })).toEqual([0]);
    expect(await steps({ filter: { a: { b: 1 } } })).toEqual([1]);
    expect(await steps({ filter: { a: { c: [2], b: 1 } } })).toEqual([4]);
    expect(await steps({ filter: { flag: true } })).toEqual([2]);
    expect(await steps({ filter: { "') OR 1=1 --": 1 } })).toEqual([]);
    expect(await steps({}, at("t", idOf(2)))).toEqual([2]);
    expect(await steps({ filter: { step: 3 } }, at("t", idOf(2)))).toEqual([]);
  });

  it("stores 3 MB of text in rows that every store takes", async () => {
    const store = await harness.open();
    const [value, write] = [text(1, 3_000_000), text(2, 3_000_000)];
    const config = await put(store.saver(), at("t"), "c", { value });
    await store.saver().putWrites(config, [["value", write]], "a");
    const { checkpoint, pendingWrites } = await store.saver().getTuple(config);
    expect([checkpoint.channel_values.value === value, pendingWrites[0][2] === write]).toEqual([true, true]);
    const sizes = (await allRows(store.backend())).map((row) => row.key.length + row.value.length);
    expect(Math.max(...sizes)).toBeLessThan(2_000_000);
  });

  it("reads an edit of the first of many messages, and the original in the checkpoint before", async () => {
    const store = await harness.open();
    const graph = () => sequence(MessagesAnnotation, { idle: () => ({}) }).compile({ checkpointer: store.saver() });
    const contents = Array.from({ length: 60 }, (_, n) => text(n));
    const warm = graph();
    await warm.invoke({ messages: contents.map((content, n) => new AIMessage({ id: `m${n}`, content })) }, run());
    const { config } = await warm.getState(run());
    await warm.invoke({ messages: [new AIMessage({ id: "m0", content: "edited" })] }, run());
    const read = async (where) => (await graph().getState(where)).values.messages.map(({ content }) => content);
    expect(await read(run())).toEqual(contents.with(0, "edited"));
    expect(await read(config)).toEqual(contents);
  });
}
