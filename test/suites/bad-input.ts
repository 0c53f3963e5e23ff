import { expect, it } from "vitest";
import { encodeCbor } from "../../src/codec/cbor.js";
import { sealRows } from "../../src/storage/envelope.js";
import { FORMAT_KEY, FORMAT_VERSION } from "../../src/storage/format.js";
import { commit } from "../support/backends.js";
import {
  at,
  collect,
  contentsOf,
  expectError,
  put,
  putChain,
  text,
  threadIds,
  valuesAt,
} from "../support/checkpoints.js";
import type { Harness } from "../support/harness.js";
import { rowsOf } from "../support/probes.js";

class Purse {
  #cents = 5;
  get cents() {
    return this.#cents;
  }
}

class Vault {
  #cents = 5;
  open() {
    return this.#cents;
  }
}

function nested(depth: number) {
  let value = [text(1)];
  for (let level = 1; level < depth; level++) value = level % 2 ? { value } : [value];
  return value;
}

function cyclic() {
  const node = { children: [] };
  node.children.push(node);
  return node;
}

/** Small in memory, and 2^60 items when written out. */
function doubled() {
  let value = [text(1, 10_000)];
  for (let level = 0; level < 60; level++) value = [value, value];
  return value;
}

const BAD_VALUES = [
  ["a function", () => ({ tools: [{ run() {} }] }), "unsupported_value", "bad.tools[0].run is a function"],
  ["a symbol", () => ({ "a b": Symbol("s") }), "unsupported_value", 'bad["a b"] is a symbol'],
  ["a cycle", cyclic, "unsupported_value", "bad.children[0] is part of a cycle"],
  ["private fields", () => new Purse(), "unsupported_value", "bad is a Purse, whose data is hidden"],
  ["private fields and no getter", () => new Vault(), "unsupported_value", "bad is a Vault, whose data is hidden"],
  ["inherited private fields", () => new (class Safe extends Vault {})(), "unsupported_value", "bad is a Safe"],
  ["a promise", () => [Promise.resolve()], "unsupported_value", "bad[0] is a Promise"],
  ["nesting of 257", () => nested(257), "limit_exceeded", "256"],
  ["nesting of 100,000", () => nested(100_000), "limit_exceeded", "256"],
  ["a value over 32 MiB", () => "x".repeat(32 * 2 ** 20 + 1), "limit_exceeded", "maxValueBytes"],
  ["a value that multiplies", doubled, "limit_exceeded", "maxValueBytes"],
  ["a huge sparse list", () => Object.assign([], { length: 2 ** 31 }), "limit_exceeded", "maxValueBytes"],
];

const LONG_ID = "é".repeat(4097);

const BAD_CALLS = [
  ["no thread id", (saver) => put(saver, { configurable: {} }, "d"), "invalid_argument", "thread_id is missing"],
  ["no config", (saver) => put(saver, undefined, "d"), "invalid_argument", "thread_id is missing"],
  ["an empty thread id", (saver) => put(saver, at(""), "d"), "invalid_argument", "thread_id is empty"],
  ["an object as thread id", (saver) => put(saver, at({}), "d"), "invalid_argument", "thread_id is of type object"],
  ["no checkpoint", (saver) => saver.put(at("t"), undefined, {}, {}), "invalid_argument", "checkpoint.id"],
  [
    "writes for no checkpoint",
    (saver) => saver.putWrites(at("t"), [["a", 1]], "a"),
    "invalid_argument",
    "checkpoint_id",
  ],
  ["writes of no task", (saver) => saver.putWrites(at("t", "c"), [["a", 1]]), "invalid_argument", "taskId"],
  ["writes that are no pairs", (saver) => saver.putWrites(at("t", "c"), [1], "a"), "invalid_argument", "pairs"],
  ["a long thread id", (saver) => put(saver, at(LONG_ID), "d"), "limit_exceeded", "8192"],
  ["a long namespace", (saver) => put(saver, at("t", undefined, LONG_ID), "d"), "limit_exceeded", "checkpoint_ns"],
  ["a long checkpoint id", (saver) => put(saver, at("t"), LONG_ID), "limit_exceeded", "checkpoint.id"],
  ["a negative limit", (saver) => collect(saver.list(at("t"), { limit: -1 })), "invalid_argument", "limit"],
  ["deleting no thread", (saver) => saver.deleteThread(undefined), "invalid_argument", "threadId"],
  ["keeping nothing", (saver) => saver.pruneThread("t", { keepLast: 0 }), "invalid_argument", "keepLast"],
  ["an expiry with no time", (saver) => saver.deleteIdleThreads({}), "invalid_argument", "idleMs"],
  ["null as metadata", (saver) => saver.updateThread("t", null), "invalid_argument", "metadata"],
  ["a Map as metadata", (saver) => saver.updateThread("t", new Map([["a", 1]])), "invalid_argument", "metadata"],
  ["huge metadata", (saver) => saver.updateThread("t", { title: text(1, 20_000) }), "limit_exceeded", "metadata"],
];

export function badInputSuite(harness: Harness): void {
  async function refuses(calls, code, ...words) {
    const store = await harness.open();
    const saver = store.saver();
    const { config } = await putChain(saver, "t", 2);
    const before = await rowsOf(store);
    for (const call of calls) await expectError(() => call(saver, config), code, ...words);
    expect(await rowsOf(store)).toEqual(before);
    await put(saver, config, "e", { fine: text(3) });
    expect(await valuesAt(store.saver(), at("t"))).toEqual({ fine: text(3) });
  }

  it.each(BAD_VALUES)("refuses %s, and changes nothing", (_, make, code, words) => {
    const bad = make();
    const calls = [
      (saver, config) => put(saver, config, "d", { fine: text(3), bad }),
      (saver, config) => put(saver, config, "d", {}, { bad }),
      (saver, config) => saver.putWrites(config, Object.entries({ fine: text(3), bad }), "task"),
    ];
    return refuses(calls, code, words, 'Thread "t"');
  });

  it.each(BAD_CALLS)("refuses %s, and changes nothing", (_, call, code, words) => refuses([call], code, words));

  it("takes ids and nesting right at their limits, and moves them", async () => {
    const store = await harness.open();
    const id = "é".repeat(4096);
    const saver = store.saver();
    const first = await put(saver, at(id, undefined, id), id, { deep: nested(256) });
    await saver.putWrites(first, [["deep", nested(256)]], id, id);
    await put(saver, first, "è".repeat(4096), {}, { parents: { "": id } });
    await put(saver, at(id), id);
    await saver.importThread(saver.exportThread(id), { threadId: "copy" });
    const { checkpoint, pendingWrites } = await store.saver().getTuple(at("copy", id, id));
    expect([checkpoint.channel_values.deep, pendingWrites]).toEqual([nested(256), [[id, "deep", nested(256)]]]);
    expect(await contentsOf(store.saver(), "copy")).toEqual(await contentsOf(store.saver(), id));
  });

  it("applies maxValueBytes to Blobs and imports, but not to what is already stored", async () => {
    const store = await harness.open();
    await put(store.saver(), at("t"), "c", { large: text(1, 2000) });
    const strict = store.saver({ maxValueBytes: 1000 });
    await expectError(put(strict, at("u"), "c", { file: new Blob([text(1, 1001)]) }), "limit_exceeded", "file");
    await expectError(strict.importThread(strict.exportThread("t"), { threadId: "u" }), "limit_exceeded", "1000");
    expect(await valuesAt(strict, at("t"))).toEqual({ large: text(1, 2000) });
  });

  it.each([
    [{ cacheBytes: -1 }, "cacheBytes"],
    [{ maxValueBytes: "1" }, "maxValueBytes"],
    [{ retention: {} }, "retention.keepLast"],
    [{ types: {} }, "types must be a list"],
    [{ types: [{ name: "Money" }] }, "types[0]"],
    [{ encryption: { key: "password" } }, "encryption.key"],
    [{ encryption: { key: new Uint8Array(5) } }, "encryption.key"],
  ])("refuses the options %j", async (options, words) => {
    const store = await harness.open();
    await expectError(() => store.saver(options), "invalid_argument", words);
  });

  it("leaves a store of a newer format alone", async () => {
    const store = await harness.open();
    const warm = store.saver();
    const { config } = await putChain(warm, "t", 2);
    const puts = await sealRows([{ key: FORMAT_KEY, value: encodeCbor([FORMAT_VERSION + 1]) }], undefined);
    await commit(store.backend(), { puts });
    const before = await rowsOf(store);
    const saver = store.saver();
    for (const call of [
      () => put(warm, config, "d"),
      () => saver.getTuple(config),
      () => put(saver, config, "d"),
      () => put(saver, at("new"), "d"),
      () => threadIds(saver),
      () => saver.pruneThread("t", { keepLast: 1 }),
      () => saver.deleteThread("t"),
      () => saver.deleteIdleThreads({ idleMs: 0 }),
    ]) {
      await expectError(call, "newer_format", "Update this package");
    }
    expect(await rowsOf(store)).toEqual(before);
  });
}
