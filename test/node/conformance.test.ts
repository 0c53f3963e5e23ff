import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { backendConformance } from "langgraph-checkpoint-edge/testing";
import { describe, expect, it } from "vitest";
import { LocalLocks } from "../../src/backend/local-locks.js";
import { LocalNotices } from "../../src/backend/local-notices.js";
import { get, wrapBackend } from "../support/backends.js";

const SMALLEST = { valueBytes: 4096, batchBytes: 16_384, batchRows: 16 };

/** Stores in memory, each of whose backends is changed by `change`. */
const storesWith = (change) => () => {
  const store = new MemoryBackend();
  return { backend: () => wrapBackend(store, { limits: SMALLEST, ...change(store) }) };
};

const commits = (edit) => (store) => ({ commit: (commit) => store.commit({ ...commit, ...edit(commit) }) });
const puts = (edit) => commits((commit) => ({ puts: commit.puts.map((row) => ({ ...row, ...edit(row) })) }));
const scans = (edit) => (store) => ({
  read: ({ keys, scans }) => store.read({ keys, scans: scans.map((scan) => ({ ...scan, ...edit(scan) })) }),
});
const results = (edit) => (store) => ({
  async read(request) {
    const result = await store.read(request);
    return { ...result, ...edit(result) };
  },
});
const acquires = (acquire) => (store) => ({
  locks: {
    acquire: (name, options) => acquire(store.locks, name, options),
    isHeld: (name) => store.locks.isHeld(name),
  },
});
const [globalLocks, globalNotices] = [new LocalLocks(), new LocalNotices()];

/** Each fault, the test that must find it, and a backend that has it. */
const FAULTS: [string, string, (store: MemoryBackend) => object][] = [
  ["ignores expectations", "expects another value", commits(() => ({ expect: [] }))],
  ["checks only the first expectation", "expects another value", commits((c) => ({ expect: c.expect.slice(0, 1) }))],
  ["ignores an expected absence", "no value where", commits((c) => ({ expect: c.expect.filter((e) => e.value) }))],
  ["ignores range deletes", "then deletes", commits(() => ({ deleteRanges: [] }))],
  [
    "deletes the end of a range",
    "then deletes",
    commits((c) => ({ deleteRanges: c.deleteRanges.map(({ start, end }) => ({ start, end: `${end} ` })) })),
  ],
  ["deletes after it puts", "then puts", commits((c) => ({ puts: c.puts.filter((p) => !c.deletes.includes(p.key)) }))],
  ["drops part of a large batch", "full batch of puts", commits((c) => ({ puts: c.puts.slice(0, 15) }))],
  [
    "deletes only the first 1,000 rows of a range",
    "range that is deleted",
    commits((c) => ({
      deleteRanges: c.deleteRanges.map((r) => (r.end === "k 01200 " ? { ...r, end: "k 01001 " } : r)),
    })),
  ],
  ["folds the case of keys", "fold together", puts(({ key }) => ({ key: key.toLowerCase() }))],
  ["trims keys", "fold together", puts(({ key }) => ({ key: key.trimEnd() }))],
  ["cuts long keys", "keys of 75 kB", puts(({ key }) => ({ key: key.slice(0, 3072) }))],
  ["cuts large values", "largest values", puts(({ value }) => ({ value: value.subarray(0, 4095) }))],
  ["stores a view's whole buffer", "viewed part", puts(({ value }) => ({ value: new Uint8Array(value.buffer) }))],
  ["includes the end of a scan", "both directions", scans(({ end }) => ({ end: `${end} ` }))],
  ["ignores reverse", "both directions", scans(() => ({ reverse: false }))],
  ["ignores the limit of a scan", "both directions", scans(() => ({ limit: Infinity }))],
  ["gives null for a missing key", "finds nothing", results((r) => ({ values: r.values.map((v) => v ?? null) }))],
  ["gives ArrayBuffers", "in the order asked", results((r) => ({ values: r.values.map((v) => v?.buffer) }))],
  [
    "loses an empty value",
    "an empty value,",
    results((r) => ({ values: r.values.map((v) => (v?.length ? v : undefined)) })),
  ],
  ["answers only 100 keys", "1,000 keys", results((r) => ({ values: r.values.slice(0, 100) }))],
  [
    "sorts by locale",
    "fold together",
    results((r) => ({ scans: r.scans.map((rows) => rows.toSorted((a, b) => a.key.localeCompare(b.key))) })),
  ],
  ["states limits that are too small", "large enough", () => ({ limits: { ...SMALLEST, batchRows: 15 } })],
  ["keeps rows for each connection", "shares rows", () => wrapBackend(new MemoryBackend())],
  [
    "checks outside its transaction",
    "racing writers",
    (store) => ({
      commit: async (commit) =>
        (await store.commit({ ...commit, deleteRanges: [], deletes: [], puts: [] })) &&
        store.commit({ ...commit, expect: [] }),
    }),
  ],
  [
    "commits row by row",
    "whole or not at all",
    (store) => ({
      async commit(commit) {
        for (const row of commit.puts) await store.commit({ ...commit, puts: [row] });
        return true;
      },
    }),
  ],
  [
    "resolves before it has stored",
    "whole or not at all",
    (store) => ({ commit: async (commit) => Boolean(setTimeout(() => void store.commit(commit))) }),
  ],
  [
    "reads keys and ranges apart",
    "whole or not at all",
    (store) => ({
      read: async ({ keys, scans }) => ({
        values: await Promise.all(keys.map((key) => get(store, key))),
        scans: (await store.read({ keys: [], scans })).scans,
      }),
    }),
  ],
  ["has locks for each connection", "keep out another user", () => ({ locks: new LocalLocks() })],
  ["shares locks between stores", "each store", () => ({ locks: globalLocks })],
  ["does not wait for a lock", "in order", acquires((locks, name) => locks.acquire(name, { wait: false }))],
  ["ignores an aborted signal", "already aborted", acquires((locks, name, { wait }) => locks.acquire(name, { wait }))],
  ["shares notices between stores", "neither another store", () => ({ notices: globalNotices })],
];

const runAll = (tests) => Promise.all(tests.map(({ run }) => run()));

describe("backendConformance", () => {
  it.each(FAULTS)("fails a backend that %s", async (_, title, change) => {
    const find = (change) => backendConformance(storesWith(change)).find(({ name }) => name.includes(title));
    await find(() => ({})).run();
    await expect(find(change).run()).rejects.toThrow(/^Expected /);
  });

  it("passes a backend with only the required members, and keeps to its small limits", async () => {
    const strict = (store) => ({
      locks: undefined,
      notices: undefined,
      commit({ expect: expected, deleteRanges, deletes, puts }) {
        const bytes = puts.reduce((sum, { key, value }) => sum + key.length + value.length, 0);
        expect(bytes).toBeLessThanOrEqual(SMALLEST.batchBytes);
        expect(deleteRanges.length + deletes.length + puts.length).toBeLessThanOrEqual(SMALLEST.batchRows);
        return store.commit({ expect: expected, deleteRanges, deletes, puts });
      },
    });
    await runAll(backendConformance(storesWith(strict)));
  });

  it("passes a backend that reports contention as a transient error", async () => {
    let busy = false;
    const contended = (store) => ({
      classify: () => "passing",
      async commit(commit) {
        if (busy) throw new Error("could not serialize access");
        busy = true;
        return store.commit(commit).finally(() => (busy = false));
      },
    });
    for (const { name, run } of backendConformance(storesWith(contended))) if (name.includes("racing")) await run();
  });

  it("says what differed, and cleans up after a failure without hiding it", async () => {
    const events = [];
    const [first] = backendConformance(async () => ({
      backend: async () =>
        wrapBackend(new MemoryBackend(), {
          read: async () => ({ values: [Uint8Array.of(7)], scans: [[]] }),
          close: () => Promise.reject(new Error(String(events.push("close")))),
        }),
      dispose: () => events.push("dispose"),
    }));
    await expect(first.run()).rejects.toThrow("Expected result.values[0] to be undefined, but got Uint8Array(1) [7].");
    expect(events).toEqual(["close", "dispose"]);
  });

  it("refuses a backend in place of a function, or of a store", async () => {
    const refusal = expect.objectContaining({ code: "invalid_argument" });
    expect(() => backendConformance(new MemoryBackend())).toThrow(refusal);
    await expect(backendConformance(() => new MemoryBackend())[0].run()).rejects.toThrow(refusal);
  });
});
