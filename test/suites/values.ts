import { AIMessage, HumanMessage } from "@langchain/core/messages";
import { Command, MemorySaver, Overwrite, Send } from "@langchain/langgraph/web";
import { DeltaSnapshot } from "@langchain/langgraph-checkpoint";
import { expect, it } from "vitest";
import { at, checkpoint, collect, expectError, idOf, put, text, valuesAt } from "../support/checkpoints.js";
import { counter, run } from "../support/graphs.js";
import type { Harness } from "../support/harness.js";
import { everyMessage, liveFields } from "../support/messages.js";

const VIEWS = [Uint8Array, Int8Array, Uint8ClampedArray, Uint16Array, Int16Array, Uint32Array, Int32Array];

const SAMPLES = {
  "JSON and undefined": () => [null, true, false, "", "é😀", {}, [], undefined, { absent: undefined }],
  numbers: () => [
    [0, -0, 0.1, Number.NaN, Infinity, -Infinity, Number.MIN_VALUE, Number.MAX_VALUE],
    [31, 32, 53, 64].flatMap((bits) => [-1, 0, 1].flatMap((near) => [2 ** bits + near, -(2 ** bits) + near])),
    [0n, -1n, 2n ** 64n, -(2n ** 200n)],
  ],
  "dates, patterns and URLs": () => [new Date(-1), new Date(Number.NaN), /a\/b/giu, new URL("https://a.example/?q#h")],
  "maps and sets": () => [new Map().set({ key: 1 }, new Set([1n, [2]])).set(Number.NaN, undefined), new Set()],
  "binary data": () => [
    [...VIEWS, Float32Array, Float64Array].map((View) => View.of(1, 2, 3).subarray(1)),
    [BigInt64Array.of(-1n), BigUint64Array.of(1n), new Uint8Array()],
    [Uint8Array.of(1, 2).buffer, new DataView(Uint8Array.of(1, 2, 3).buffer, 1)],
  ],
  "blobs and files": () => [
    new Blob([text(1)], { type: "text/plain" }),
    new File([Uint8Array.of(0, 255)], "a.bin", { type: "image/png", lastModified: 5 }),
  ],
  errors: () => [
    Object.assign(new TypeError("outer", { cause: new RangeError("inner", { cause: 1n }) }), { status: 404 }),
    new AggregateError([new Error("one")], "all"),
    Object.assign(new Error("named"), { name: "ToolError" }),
  ],
  "odd keys": () => [{ "": 1, 2: 2, 1: 3, id: 4 }, Object.assign(Object.create(null), { a: 1 })],
  messages: everyMessage,
  "LangGraph's classes": () => [
    new Send("node", { messages: [new HumanMessage("hi")] }),
    new Overwrite([new Date(1)]),
    new DeltaSnapshot([new AIMessage("hi")]),
    new Command({ update: { a: 1n }, goto: [new Send("node", 1)], resume: "yes" }),
  ],
};

/** A value as plain data that tells every class, key order and byte apart. */
async function describeValue(value) {
  if (typeof value !== "object" || value === null) return value;
  const all = (items) => Promise.all([...items].map(describeValue));
  const kind = Object.getPrototypeOf(value)?.constructor;
  if (value instanceof Blob) return [kind, value.type, value.name, value.lastModified, await value.bytes()];
  if (value instanceof ArrayBuffer) return [kind, ...new Uint8Array(value)];
  if (ArrayBuffer.isView(value)) return [kind, ...new Uint8Array(value.buffer, value.byteOffset, value.byteLength)];
  if (value instanceof Date) return [kind, value.getTime()];
  if (value instanceof RegExp || value instanceof URL) return [kind, String(value)];
  if (Symbol.iterator in value) return [kind, await all(value)];
  if (value instanceof Error)
    return [kind, await all([value.name, value.message, value.cause, value.errors, Object.entries(value)])];
  const { class: _, ...fields } = "lc_kwargs" in value ? liveFields(value) : value;
  const entries = Object.entries(fields);
  return [
    kind,
    await all("lc_kwargs" in value ? entries.filter(([, field]) => field !== undefined).sort(byKey) : entries),
  ];
}

const byKey = ([a], [b]) => (a < b ? -1 : 1);

/** Every mutable object that can be reached from a value. */
function objectsIn(value, found = new Set()) {
  if (typeof value !== "object" || value === null || found.has(value)) return found;
  found.add(value);
  const parts = value instanceof Map || value instanceof Set ? [...value] : Object.values(value);
  for (const part of ArrayBuffer.isView(value) ? [value.buffer] : parts) objectsIn(part, found);
  return found;
}

class Money {
  constructor(cents) {
    this.cents = cents;
  }
}

const money = {
  name: "Money",
  test: (value) => value instanceof Money,
  encode: ({ cents }) => cents,
  decode: (cents) => new Money(cents),
};

export function valuesSuite(harness: Harness): void {
  it.each(Object.keys(SAMPLES))("keeps %s at any depth, in values, writes and metadata", async (name) => {
    const store = await harness.open();
    const sample = SAMPLES[name]();
    const artifact = new AIMessage({ content: text(2), additional_kwargs: { sample } });
    const value = { sample, deep: [{ in: new Map([["map", [artifact]]]) }], long: Array(20).fill({ sample }) };
    const writer = store.saver();
    const bare = Object.fromEntries(sample.map((item, i) => [`bare${i}`, item]));
    const config = await put(writer, at("t"), "c", { value, ...bare }, { value });
    await writer.putWrites(config, [["value", value]], "task");
    const expected = await describeValue([{ value, ...bare }, value, value]);
    for (const saver of [writer, store.saver()]) {
      const tuple = await saver.getTuple(config);
      const read = [tuple.checkpoint.channel_values, tuple.pendingWrites[0][2], tuple.metadata.value];
      expect(await describeValue(read)).toEqual(expected);
    }
  });

  it("hands out no object twice, and none of the caller's", async () => {
    const saver = (await harness.open()).saver();
    const value = Object.values(SAMPLES).flatMap((make) => make());
    const config = await put(saver, at("t"), "c", { value }, { value });
    await saver.putWrites(config, [["value", value]], "task");
    const seen = objectsIn(value);
    for (const read of [
      await saver.getTuple(config),
      await saver.getTuple(config),
      await collect(saver.list(config)),
    ]) {
      const objects = [...objectsIn(read)];
      expect(objects.length).toBeGreaterThan(300);
      expect(objects.filter((object) => seen.has(object))).toEqual([]);
      for (const object of objects) seen.add(object);
    }
  });

  it("sees each edit in place, and leaves earlier checkpoints as they were", async () => {
    const store = await harness.open();
    const saver = store.saver();
    const messages = Array.from({ length: 12 }, (_, n) => new AIMessage({ content: text(n) }));
    const state = { messages, bytes: new Uint8Array(300), map: new Map(), record: { a: 1, b: 2 }, when: [new Date(0)] };
    const edits = [
      () => {},
      () => Object.assign(messages[0], { id: "given later" }),
      () => Object.assign(messages[1], { content: `${text(1, 199)}!` }),
      () => messages[2].tool_calls.push({ id: "call", name: "add", args: { a: 0 } }),
      () => Object.assign(messages[2].tool_calls[0].args, { a: -0 }),
      () => messages[2].tool_calls.pop(),
      () => Object.assign(messages[3].response_metadata, { model: "late" }),
      () => Object.assign(messages[4], { extra: 1 }),
      () => delete messages[4].extra,
      () => messages.splice(5, 1, new HumanMessage(text(5))),
      () => messages.reverse(),
      () => messages.splice(3, 2),
      () => state.bytes.fill(1, 299),
      () => state.map.set("a", 1),
      () => state.when[0].setTime(1),
      () => delete state.record.a && Object.assign(state.record, { a: 1 }),
    ];
    const expected = [];
    let config = at("t");
    for (const [step, edit] of edits.entries()) {
      edit();
      expected.unshift(await describeValue(state));
      config = await saver.put(
        config,
        checkpoint(idOf(step), state),
        {},
        step ? {} : checkpoint("", state).channel_versions,
      );
    }
    for (const reader of [saver, store.saver()]) {
      const tuples = await collect(reader.list(at("t")));
      expect(await Promise.all(tuples.map((tuple) => describeValue(tuple.checkpoint.channel_values)))).toEqual(
        expected,
      );
    }
  });

  it("keeps a message's field that hides a getter of its class", async () => {
    const store = await harness.open();
    const message = Object.defineProperty(new HumanMessage("content"), "text", { value: "own", enumerable: true });
    await put(store.saver(), at("t"), "c", { message });
    expect(liveFields((await valuesAt(store.saver(), at("t"))).message)).toEqual(liveFields(message));
  });

  it("keeps fractional and string versions", async () => {
    const store = await harness.open();
    const made = { ...checkpoint("c", { a: 1, b: 2 }), channel_versions: { a: 1.5, b: "0002.ab" } };
    await store.saver().put(at("t"), made, {}, made.channel_versions);
    expect((await store.saver().getTuple(at("t"))).checkpoint).toEqual(made);
  });

  it("revives a registered class, and names it to a saver that lacks it", async () => {
    const store = await harness.open();
    const value = { prices: new Map([["tea", [new Money(250n)]]]) };
    const config = await put(store.saver({ types: [money] }), at("t"), "c", value, { cost: new Money(1n) });
    const reader = store.saver({ types: [money] });
    expect((await valuesAt(reader, config)).prices.get("tea")[0]).toStrictEqual(new Money(250n));
    expect(await collect(reader.list(at("t"), { filter: { cost: new Money(1n) } }))).toHaveLength(1);
    await expectError(store.saver().getTuple(config), "unknown_type", '"Money"', '"t"');
  });

  it("reads any other class as its data", async () => {
    const saver = (await harness.open()).saver();
    class Reply extends AIMessage {}
    class Decimal {
      toJSON = () => "1.50";
    }
    await put(saver, at("t"), "c", { money: new Money(1n), decimal: new Decimal(), reply: new Reply("hi") });
    const { reply, ...rest } = await valuesAt(saver, at("t"));
    expect(rest).toStrictEqual({ money: { cents: 1n }, decimal: "1.50" });
    expect(liveFields(reply)).toEqual(liveFields(new AIMessage("hi")));
  });

  it("gives whole values to a serde at once, and needs it to read them", async () => {
    const store = await harness.open();
    const given = [];
    const serde = {
      async dumpsTyped(value) {
        given.push(value);
        return ["mine", new TextEncoder().encode(JSON.stringify(value))];
      },
      loadsTyped: async (type, bytes) => ({ type, ...JSON.parse(new TextDecoder().decode(bytes)) }),
    };
    const value = { list: [1] };
    const putting = put(store.saver({ serde }), at("t"), "c", { value });
    expect(given).toContain(value);
    value.list.push(2);
    await putting;
    expect(await valuesAt(store.saver({ serde }), at("t"))).toEqual({ value: { type: "mine", list: [1] } });
    await expectError(store.saver().getTuple(at("t")), "unknown_type", "serde");
    const broken = store.saver({ serde: { ...serde, dumpsTyped: () => Promise.reject(new Error("no")) } });
    await expectError(put(broken, at("t", "c"), "d", { value }), "unsupported_value", '"t"');
  });

  it("runs a graph through LangGraph's own serde", async () => {
    const store = await harness.open();
    const graph = () => counter(store.saver({ serde: new MemorySaver().serde }));
    await graph().invoke({ log: [new HumanMessage("hi")] }, run());
    const { log } = await graph().invoke({ log: ["b"] }, run());
    expect(log).toEqual([expect.any(HumanMessage), 1, "b", 3]);
    expect(await collect(graph().getStateHistory(run(), { filter: { source: "input" } }))).toHaveLength(2);
  });
}
