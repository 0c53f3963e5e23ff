// What pieces and groups do whatever the adapter: round trips, forged references, and the work of splitting.
import fc from "fast-check";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { describe, expect, it, vi } from "vitest";
import { encodeCbor } from "../../src/codec/cbor.js";
import { hashOf, Node } from "../../src/codec/data.js";
import { GROUP, JOINED_BYTES, JOINED_TEXT, LIST, RUN, SLICE } from "../../src/codec/tags.js";
import { fromWire } from "../../src/codec/wire.js";
import { sealRows } from "../../src/storage/envelope.js";
import { BlobSplitter } from "../../src/threads/blobs/splitter.js";
import { BlobTable } from "../../src/threads/blobs/table.js";
import { allKeys, commit } from "../support/backends.js";
import { at, expectError, idOf, put, text, valuesAt } from "../support/checkpoints.js";
import { TEXTS } from "../support/edits.js";
import { liveBytes } from "../support/heap.js";
import { randomFor } from "../support/prose.js";

it("reads back every version of a text and of its bytes, however it is edited", async () => {
  const stretch = fc
    .tuple(fc.constantFrom(...Object.values(TEXTS)), fc.nat(3), fc.constantFrom(0, 1, 31, 200, 1024, 2049, 9000))
    .map(([make, seed, length]) => make(randomFor(seed), length));
  const edit = fc.record({
    place: fc.nat(),
    removed: fc.constantFrom(0, 1, 300, 5000),
    added: fc.oneof(stretch, fc.constant("\ufeff")),
    repeats: fc.boolean(),
    newSaver: fc.boolean(),
  });
  const bytesOf = (value) => new Uint8Array(Buffer.from(value, "utf16le"));
  const property = fc.asyncProperty(fc.array(edit, { minLength: 2, maxLength: 12 }), async (edits) => {
    const backend = new MemoryBackend();
    const versions = [];
    let [saver, config, value] = [new EdgeSaver(backend), at("t"), ""];
    for (const { place, removed, added, repeats, newSaver } of edits) {
      const start = place % (value.length + 1);
      value = value.slice(0, start) + added + value.slice(repeats ? Math.max(0, start - removed) : start + removed);
      if (newSaver) saver = new EdgeSaver(backend);
      config = await put(saver, config, idOf(versions.push(value)), { value, bytes: bytesOf(value) });
    }
    for (const [i, version] of versions.entries()) {
      const found = await valuesAt(new EdgeSaver(backend), at("t", idOf(i + 1)));
      expect([found.value === version, Buffer.compare(found.bytes, bytesOf(version))]).toEqual([true, 0]);
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

describe("a forged reference", () => {
  const blobs = ["abcdef", Uint8Array.of(1, 2, 3), new Node(LIST, undefined, ["abc", "def"])];
  const read = (wire) => fromWire(wire, (position) => blobs[position], 12);

  it("differs from these, which are read", () => {
    expect(read([JOINED_TEXT, 12, [LIST, [SLICE, 0, 1, 5], "-", [GROUP, 2]]])).toBe("bcdef-abcdef");
    expect(read([JOINED_BYTES, 3, [LIST, Uint8Array.of(9), [SLICE, 1, 1, 2]]])).toEqual(Uint8Array.of(9, 2, 3));
  });

  it.each([
    ["ends beyond its blob", [SLICE, 0, 2, 5]],
    ["starts before its blob", [SLICE, 0, -1, 2]],
    ["states another length", [JOINED_TEXT, 2, [LIST, "abc"]]],
    ["joins bytes as text", [JOINED_TEXT, 3, [LIST, [SLICE, 1, 0, 3]]]],
    ["joins text as bytes", [JOINED_BYTES, 3, [LIST, "abc"]]],
    ["joins what is no list", [JOINED_TEXT, 3, "abc"]],
    ["joins more than the largest value", [JOINED_TEXT, 18, [LIST, [GROUP, 2], [GROUP, 2], [GROUP, 2]]]],
  ])("is refused if it %s", (_, wire) => {
    expect(() => read(wire)).toThrow("it is not in the expected form");
  });

  it("is refused before many joins have each filled the largest value", async () => {
    const backend = new MemoryBackend();
    const list = Array.from({ length: 100 }, (_, n) => text(n));
    await put(new EdgeSaver(backend), at("t"), "a", { bytes: randomFor(1).bytes(100_000), list });
    const [, ...keys] = (await allKeys(backend)).filter((key) => /^t \S+ b /.test(key));
    const value = encodeCbor([JOINED_BYTES, 100_000, [LIST, [SLICE, 0, 0, 100_000]]]);
    await commit(backend, { puts: await sealRows(keys.map((key) => ({ key, value }))) });
    // The checkpoint has four values, so the fifth join cannot be part of it.
    await expectError(new EdgeSaver(backend).getTuple(at("t")), "damaged", keys[4]);
  });
});

describe("a list that grows at its end", () => {
  /** Appends items one by one, with a transaction's draft for each. A gap after each item keeps runs from forming. */
  function growingList(gap) {
    const table = new BlobTable();
    const wires = new Map();
    let [next, list] = [0, new Node(LIST, undefined, [])];
    const split = (node, acknowledged = true) => {
      const draft = new BlobTable(table);
      const wire = new BlobSplitter(draft, (stored) => wires.set(next, stored) && next++).share(node);
      if (acknowledged) table.adopt(draft);
      return wire;
    };
    const extended = (item) => new Node(LIST, undefined, [...list.values, item], list);
    const append = (acknowledged?) => {
      next += gap;
      list = extended(text(list.values.length, 60));
      return split(list, acknowledged);
    };
    return { table, split, extended, append, current: () => list };
  }

  it.each([0, 1])("is hashed and split only where it is new, with gaps of %i", (gap) => {
    const { split, extended, append } = growingList(gap);
    for (let i = 0; i < 2000; i++) append();
    const list = extended(text(-1, 60));
    const touched = vi.fn(Reflect.get);
    Object.assign(list, { values: new Proxy(list.values, { get: touched }) });
    split(list);
    expect(touched.mock.calls.filter(([, key]) => /^\d/.test(String(key))).length).toBeLessThan(50);
    expect(hashOf(list)).toBe(hashOf(new Node(LIST, undefined, [...list.values])));
  });

  it("never refers to the blobs of a transaction that failed, or of another branch", () => {
    const { table, split, extended, append, current } = growingList(1);
    for (let i = 0; i < 300; i++) {
      if (i % 7 === 0) split(extended(text(-i, 60)));
      const wire = append(i % 5 !== 0);
      if (i % 5 !== 0) expect(fromWire(wire, table.at).values).toEqual(current().values);
    }
  });

  it("is one run if nothing is stored between its items", () => {
    const { append } = growingList(0);
    for (let i = 0; i < 99; i++) append();
    expect(append()).toEqual([LIST, [RUN, 0, 100]]);
  });
});

it("holds no more than cacheBytes of the versions of a text, even after prunes", async () => {
  const saver = new EdgeSaver(new MemoryBackend(), { cacheBytes: 4_000_000 });
  let [config, value] = [at("t"), text(0, 500_000)];
  const before = liveBytes();
  for (let step = 1; step <= 60; step++) {
    value += text(step, 1100);
    config = await put(saver, config, idOf(step), { value });
    if (step > 30) await saver.pruneThread("t", { keepLast: 1 });
    if (step % 30 === 0) expect(liveBytes() - before).toBeLessThan(10_000_000);
  }
});
