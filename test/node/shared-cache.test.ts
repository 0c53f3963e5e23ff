// The cache that the D1 savers of one isolate share, over stores that can be copied and restored at will.
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { beforeEach, describe, expect, it } from "vitest";
import { sharedCache } from "../../src/langgraph/sharing.js";
import { sharedStoreSuite } from "../suites/shared-store.js";
import { staleKnowledgeSuite } from "../suites/stale-knowledge.js";
import { allRows, commit, EVERYTHING, wrapBackend } from "../support/backends.js";
import { at, collect, expectError, idOf, put, putChain, text, valuesAt } from "../support/checkpoints.js";
import { sharingHarness, sharingSaver } from "../support/memory.js";
import { fault, SMALL_LIMITS } from "../support/probes.js";
import { seeded } from "../support/seeded.js";

const CLEAN = { ok: true, problems: [] };
const keyOf = (byte: number) => ({ encryption: { key: new Uint8Array(32).fill(byte) } });

/** Appends an item. Ids and sizes follow the length, so diverged copies differ in nothing but their text. */
async function append(saver, seed: number, threadId = "t"): Promise<string[]> {
  const last = await saver.getTuple(at(threadId));
  const items = [...(last?.checkpoint.channel_values.items ?? []), text(seed)];
  await put(saver, last?.config ?? at(threadId), idOf(items.length), { items });
  return items;
}

const itemsOf = async (saver, threadId = "t") => (await valuesAt(saver, at(threadId)))?.items;
const texts = (...seeds: number[]) => seeds.map((seed) => text(seed));

async function restore(backend, puts) {
  await commit(backend, { deleteRanges: [EVERYTHING], puts });
  return backend;
}

/** The round trips that a new saver takes to read a thread. */
async function readsOf(backend, options = {}, threadId = "t"): Promise<number> {
  let reads = 0;
  const counted = wrapBackend(backend, { read: (request) => (reads++, backend.read(request)) });
  expect(await itemsOf(sharingSaver(counted, options), threadId)).toBeDefined();
  return reads;
}

async function filled(options = {}) {
  const backend = new MemoryBackend();
  for (const seed of [1, 2, 3]) await append(sharingSaver(backend, options), seed);
  return backend;
}

beforeEach(() => sharedCache.clear());

describe("a new saver", () => {
  it.each([{}, keyOf(1), { scope: "a" }])("reads in one round trip what another has left, with %j", async (options) => {
    const backend = await filled(options);
    expect(await readsOf(backend, structuredClone(options))).toBe(1);
    sharedCache.clear();
    expect([await readsOf(backend, options), await readsOf(backend, options)]).toEqual([3, 1]);
  });

  it("takes nothing from a saver with other types, nor with a cache of no bytes", async () => {
    const backend = await filled();
    const types = [{ name: "Own", test: () => false, encode: String, decode: String }];
    expect([await readsOf(backend, { types }), await readsOf(backend, { cacheBytes: 0 })]).toEqual([3, 3]);
  });

  it("lists a whole thread though its cache is evicted, and another database has left a head", async () => {
    const backend = new MemoryBackend();
    await putChain(new EdgeSaver(backend), "t", 20);
    const saver = sharingSaver(backend);
    const listing = saver.list(at("t"));
    await listing.next();
    for (let i = 0; i < 300; i++) await saver.getTuple(at(`other ${i}`));
    await filled();
    expect(await collect(listing)).toHaveLength(19);
  });

  it("keeps the threads of two scopes apart", async () => {
    const backend = await filled({ scope: "a" });
    expect(await itemsOf(sharingSaver(backend, { scope: "b" }))).toBeUndefined();
    await append(sharingSaver(backend, { scope: "b" }), 9);
    expect([await readsOf(backend, { scope: "a" }), await readsOf(backend, { scope: "b" })]).toEqual([1, 1]);
    expect(await itemsOf(sharingSaver(backend, { scope: "b" }))).toEqual(texts(9));
  });

  it("fails with a wrong key or none, even in a store that has lost its format record", async () => {
    const backend = await filled(keyOf(1));
    for (const options of [keyOf(2), {}]) await expectError(itemsOf(sharingSaver(backend, options)), "wrong_key");
    await commit(backend, { deletes: ["f "] });
    await expectError(itemsOf(sharingSaver(backend, keyOf(2))), "damaged");
  });

  it("gets objects of its own", async () => {
    const backend = new MemoryBackend();
    const values = () => ({ items: [{ body: text(1), bytes: new Uint8Array(500) }] });
    await put(sharingSaver(backend), at("t"), "c", values());
    const [item] = await itemsOf(sharingSaver(backend));
    item.body = "";
    item.bytes.fill(1);
    expect(await valuesAt(sharingSaver(backend), at("t"))).toEqual(values());
  });

  it("sees a restored backup, also once others have taken it to the same length again", async () => {
    const backend = await filled();
    const backup = await allRows(backend);
    await append(sharingSaver(backend), 4);
    await restore(backend, backup);
    expect(await itemsOf(sharingSaver(backend))).toEqual(texts(1, 2, 3));
    await append(sharingSaver(backend), 5);
    await restore(backend, backup);
    await append(new EdgeSaver(backend), 6);
    expect(await itemsOf(sharingSaver(backend))).toEqual(texts(1, 2, 3, 6));
  });

  it("is not misled by an old saver that has outlived a restore", async () => {
    const backend = await filled();
    const backup = await allRows(backend);
    const old = sharingSaver(backend);
    await append(old, 4);
    await restore(backend, backup);
    for (const seed of [5, 6]) await append(new EdgeSaver(backend), seed);
    await itemsOf(old);
    await old.updateThread("t", { title: "Old" });
    expect(await itemsOf(sharingSaver(backend))).toEqual(texts(1, 2, 3, 5, 6));
  });

  it("never mixes a database with its copy, though both start from the same cached head", async () => {
    const first = await filled();
    const second = await restore(new MemoryBackend(), await allRows(first));
    const savers = [sharingSaver(first), sharingSaver(second)];
    for (const saver of savers) await itemsOf(saver);
    await Promise.all([append(savers[0], 4), append(savers[1], 5)]);
    await Promise.all([append(savers[0], 5), append(savers[1], 4)]);
    for (const open of [sharingSaver, (backend) => new EdgeSaver(backend)]) {
      expect(await itemsOf(open(first))).toEqual(texts(1, 2, 3, 4, 5));
      expect(await itemsOf(open(second))).toEqual(texts(1, 2, 3, 5, 4));
    }
  });

  it("does not count on blobs that were written after the head of a backup", async () => {
    const backend = await filled();
    const items = Array.from({ length: 200 }, (_, i) => text(100 + i));
    let backup;
    const failing = wrapBackend(backend, {
      limits: SMALL_LIMITS,
      async commit(change) {
        if (change.puts.some(({ key }) => key.endsWith(" last "))) throw fault("permanent");
        const accepted = await backend.commit(change);
        backup ??= await allRows(backend);
        return accepted;
      },
    });
    await expectError(put(sharingSaver(failing), at("t", idOf(3)), "last", { items }), "storage_failed");
    await restore(backend, backup);
    await put(sharingSaver(backend), at("t", idOf(3)), "last", { items });
    expect(await itemsOf(new EdgeSaver(backend))).toEqual(items);
  });

  it("takes none of the blobs that another database's saver is adding", async () => {
    const first = await filled();
    const second = await restore(new MemoryBackend(), await allRows(first));
    const items = Array.from({ length: 200 }, (_, i) => text(100 + i));
    const slow = wrapBackend(first, {
      limits: SMALL_LIMITS,
      async commit(change) {
        const isLast = change.puts.some(({ key }) => key.endsWith(" last "));
        if (isLast) await put(sharingSaver(second), at("t", idOf(3)), "last", { items });
        return first.commit(change);
      },
    });
    const saver = sharingSaver(slow);
    await itemsOf(saver);
    await put(saver, at("t", idOf(3)), "last", { items });
    for (const backend of [first, second]) expect(await itemsOf(new EdgeSaver(backend))).toEqual(items);
  });

  it("still finds a lost blob with verify", async () => {
    const backend = await filled();
    const { key } = (await allRows(backend)).find((row) => /^t \S+ b /.test(row.key));
    await commit(backend, { deletes: [key] });
    expect((await sharingSaver(backend).verify("t")).ok).toBe(false);
  });

  it.each([1, 2, 3])("reads what each database holds, among copies, prunes and other isolates: %i", async (seed) => {
    const { below } = seeded(seed);
    const stores = [0, 1, 2].map(() => ({ backend: new MemoryBackend(), items: undefined }));
    for (let step = 0; step < 200; step++) {
      const [store, other] = [stores[below(3)], stores[below(3)]];
      const saver = below(4) === 0 ? new EdgeSaver(store.backend) : sharingSaver(store.backend);
      const action = below(20);
      if (action < 4) {
        await restore(store.backend, await allRows(other.backend));
        store.items = other.items;
      } else if (action === 4) {
        await saver.deleteThread("t");
        store.items = undefined;
      } else if (action === 5 && store.items) await saver.pruneThread("t", { keepLast: 1 });
      else if (action < 10) expect(await itemsOf(saver)).toEqual(store.items);
      else {
        // Few texts, so that a saver would often refer to a blob that only another database has.
        const item = below(30);
        store.items = [...(store.items ?? []), text(item)];
        expect(await append(saver, item)).toEqual(store.items);
        expect(await new EdgeSaver(store.backend).verify("t")).toEqual(CLEAN);
      }
    }
  });
});

describe("the shared cache", () => {
  it("stays within 16 MiB, and drops the thread that was used longest ago", async () => {
    const backend = new MemoryBackend();
    const items = [text(1, 500_000)];
    for (let i = 0; i < 40; i++) await put(sharingSaver(backend), at(`t${i}`), "c", { items });
    expect(sharedCache.weight).toBeGreaterThan(8 * 2 ** 20);
    expect(sharedCache.weight).toBeLessThanOrEqual(16 * 2 ** 20);
    expect(await readsOf(backend, {}, "t39")).toBe(1);
    expect(await readsOf(backend, {}, "t0")).toBeGreaterThan(1);
  });

  it("keeps nothing of a deleted thread, nor of one beyond the saver's cacheBytes", async () => {
    const backend = await filled();
    expect(sharedCache.weight).toBeGreaterThan(0);
    await sharingSaver(backend).deleteThread("t");
    await append(sharingSaver(backend, { cacheBytes: 10 }), 1, "other");
    expect(sharedCache.weight).toBe(0);
  });

  it("keeps a turn's blobs while another saver polls the head", async () => {
    const backend = await filled();
    const poller = sharingSaver(backend);
    await append(new EdgeSaver(backend), 4);
    await poller.getThread("t");
    await itemsOf(sharingSaver(backend));
    await poller.getThread("t");
    expect(await readsOf(backend)).toBe(1);
  });
});

describe("with a shared cache", () => {
  sharedStoreSuite(sharingHarness);
  staleKnowledgeSuite(sharingHarness);
});

it.each([
  ["a prune by a saver that has met another's commits", (saver) => saver.pruneThread("t", { keepLast: 1 })],
  ["a deletion", (saver) => saver.deleteThread("t")],
  ["an expiry", (saver) => saver.deleteIdleThreads({ idleMs: 0 })],
  ["clear", (saver) => saver.clear()],
])("keeps nothing of what %s removes", async (_, remove) => {
  const backend = new MemoryBackend();
  const remover = sharingSaver(backend);
  const first = await put(remover, at("t"), idOf(0), { items: [text(1, 50_000)] });
  await put(sharingSaver(backend), first, idOf(1), { items: [] });
  expect(sharedCache.weight).toBeGreaterThan(50_000);
  await remove(remover);
  expect(sharedCache.weight).toBeLessThan(10_000);
});
