// What sync costs, with the hub on real D1. Like a Worker in a new isolate, each request gets a saver with no cache.
import { EdgeStore } from "langgraph-checkpoint-edge";
import { D1Saver } from "langgraph-checkpoint-edge/d1";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { syncServer } from "langgraph-checkpoint-edge/sync";
import { describe, expect, it } from "vitest";
import { D1Backend } from "../../adapters/d1/backend.js";
import { SQL_LIMITS } from "../../adapters/sql/table.js";
import { crc32 } from "../../src/base/bytes.js";
import { sharedCache } from "../../src/langgraph/sharing.js";
import { allRows, commit } from "../support/backends.js";
import { assertSameMessages, chat, expectedMessages, transcriptSize } from "../support/chat-workload.js";
import { at, exportBytes, put, valuesAt } from "../support/checkpoints.js";
import { metered } from "../support/d1-meter.js";
import { fill } from "../support/fill.js";
import { watchHeap } from "../support/heap.js";
import { localD1 } from "../support/local-d1.js";
import { meteredSaver } from "../support/probes.js";
import { deviceOf } from "../support/sync.js";

const connect = localD1();
const MIB = 1024 * 1024;

function hubOnD1(tablePrefix: string) {
  const hub = {
    rowsRead: 0,
    mostQueries: 0,
    onQuery: () => {},
    saver: new D1Saver(connect().database, { tablePrefix }),
    async fetch(url, init) {
      sharedCache.clear();
      const { database, cost } = metered(connect(() => hub.onQuery()).database);
      const response = await syncServer(new D1Saver(database, { tablePrefix })).fetch(new Request(url, init));
      hub.rowsRead += cost.rowsRead;
      hub.mostQueries = Math.max(hub.mostQueries, cost.roundTrips);
      return response;
    },
  };
  return hub;
}

/** One pass by a device that has just been opened. */
async function costOf(hub, backend) {
  const { saver, meter } = meteredSaver(backend);
  const device = deviceOf(hub, saver);
  hub.rowsRead = 0;
  await device.sync();
  return { requests: device.requests.length, bytes: device.bytes, hubRows: hub.rowsRead, deviceRows: meter.rowsRead };
}

const costsByLength = {};

describe.each([200, 2000])("a thread of %i turns", { timeout: 600_000 }, (turns) => {
  const messages = expectedMessages(turns + 1);
  const [writer, reader] = [new MemoryBackend(), new MemoryBackend()];
  let hub;
  let exported;

  /** Cuts the network after two batches, and then lets a new client finish. */
  async function firstSync(backend) {
    const heap = watchHeap();
    let queries = 0;
    hub.onQuery = () => ++queries % 5 === 0 && heap.sample();
    const batches = [];
    const [cut, again] = [deviceOf(hub, meteredSaver(backend).saver), deviceOf(hub, meteredSaver(backend).saver)];
    again.around = async (send, body) => {
      const response = await send();
      const reply = new Uint8Array(await response.arrayBuffer());
      for (const message of [body, reply]) if (message.length > 20_000) batches.push(crc32(message));
      for (const { requests } of [cut, again]) requests.length = 0;
      return new Response(reply, response);
    };
    cut.around = (send, body) => (batches.length < 2 ? again.around(send, body) : Promise.reject(new Error("cut")));
    await expect(cut.sync()).rejects.toMatchObject({ code: "offline" });
    await again.sync();
    hub.onQuery = () => {};
    // A push learns where to go on from the reply to its first batch.
    expect(batches.length - new Set(batches).size).toBe(backend === writer ? 1 : 0);
    // It counts both ends, and for a pull the device's store too, which is in memory.
    expect(heap.takePeak()).toBeLessThan(64 * MIB);
    expect(hub.mostQueries).toBeLessThanOrEqual(50);
    return cut.bytes + again.bytes;
  }

  it("is first pushed and pulled in at most 1.5 times its export, with a cut, in 64 MB and 50 queries a request", async () => {
    hub = hubOnD1(`turns${turns}_`);
    const { saver } = meteredSaver(writer);
    await fill(saver, messages.slice(0, -4));
    exported = (await exportBytes(saver, "t")).length;
    await saver.close();
    for (const backend of [writer, reader]) expect(await firstSync(backend)).toBeLessThanOrEqual(1.5 * exported);
    expect((await hub.saver.verify("t")).ok).toBe(true);
    assertSameMessages((await valuesAt(meteredSaver(reader).saver, at("t"))).messages, messages.slice(0, -4));
  });

  it("takes a new turn in 2 requests and twice its JSON plus 2 kB, and reads no more rows than a shorter one", async () => {
    for (const backend of [writer, reader]) await costOf(hub, backend);
    await chat(meteredSaver(writer).saver, { threadId: "t" }).turn(turns + 1);
    const costs = [await costOf(hub, writer), await costOf(hub, reader)];
    costsByLength[turns] = costs;
    for (const [i, { requests, bytes, hubRows, deviceRows }] of costs.entries()) {
      expect(requests).toBe(2);
      expect(bytes).toBeLessThanOrEqual(2 * transcriptSize(messages.slice(-4)) + 2000);
      // A long journal is looked at for packing.
      expect(hubRows).toBeLessThanOrEqual(costsByLength[200][i].hubRows + 5);
      expect(deviceRows).toBeLessThanOrEqual(costsByLength[200][i].deviceRows + 5);
      expect(hubRows).toBeLessThanOrEqual([115, 129][i]);
      expect(deviceRows).toBeLessThanOrEqual(60);
      expect(Math.min(hubRows, deviceRows)).toBeGreaterThan(0);
    }
    assertSameMessages(await chat(meteredSaver(reader).saver, { threadId: "t" }).read(), messages);
  });

  it("keeps its history on the hub if a device that has pruned sends it whole, in 50 queries a request", async () => {
    const { saver } = meteredSaver(writer);
    const before = await hub.saver.usage("t");
    // A commit with this many keys can cross only in a whole thread.
    const { config, checkpoint } = await saver.getTuple(at("t"));
    const last = await put(saver, config, `${checkpoint.id}+`, checkpoint.channel_values);
    const within = (letter) => ({ configurable: { ...last.configurable, checkpoint_ns: letter.repeat(900) } });
    await Promise.all(
      "abcdefghijklmnopqrst".split("").map((each) => saver.putWrites(within(each), [["n", 1]], "task")),
    );
    await saver.pruneThread("t", { keepLast: 1 });
    await saver.close();
    hub.mostQueries = 0;
    const { requests } = await costOf(hub, writer);
    expect(requests).toBeGreaterThan(2);
    expect(hub.mostQueries).toBeLessThanOrEqual(50);
    expect((await hub.saver.usage("t")).checkpoints).toBe(before.checkpoints + 1);
    expect((await hub.saver.verify("t")).ok).toBe(true);
  });
});

it("finds nothing new among 1,000 threads in 1 request that reads at most 7 rows", { timeout: 600_000 }, async () => {
  // The first sync runs in memory, with the limits of D1. A store's rows are the same on every adapter.
  const [store, backend] = [new MemoryBackend(), new MemoryBackend()];
  const { saver } = meteredSaver(store);
  for (let i = 0; i < 1000; i++) await put(saver, at(`thread ${i}`), "a", { i });
  const inMemory = {
    async fetch(url, init) {
      const { saver: own, meter } = meteredSaver(store, { limits: SQL_LIMITS });
      const response = await syncServer(own).fetch(new Request(url, init));
      expect(meter.reads + meter.commits).toBeLessThanOrEqual(50);
      return response;
    },
  };
  const device = deviceOf(inMemory, meteredSaver(backend).saver);
  expect((await device.sync()).pulled).toHaveLength(1000);

  const rows = await allRows(store);
  const copy = new D1Backend(connect().database, "many_");
  for (let i = 0; i < rows.length; i += 1000) await commit(copy, { puts: rows.slice(i, i + 1000) });
  const { requests, hubRows } = await costOf(hubOnD1("many_"), backend);
  expect(requests).toBe(1);
  expect(hubRows).toBeGreaterThan(0);
  expect(hubRows).toBeLessThanOrEqual(7);
});

describe("10,000 items", { timeout: 600_000 }, () => {
  const NOTES = ["notes"];
  const [writer, reader] = [new MemoryBackend(), new MemoryBackend()];
  const storeOn = (backend) => new EdgeStore(meteredSaver(backend).saver);
  let hub;

  it("are first pushed and pulled in 50 queries a request", async () => {
    hub = hubOnD1("items_");
    const puts = Array.from({ length: 10_000 }, (_, i) => ({ namespace: NOTES, key: `note ${i}`, value: { i } }));
    await storeOn(writer).batch(puts);
    for (const backend of [writer, reader]) await costOf(hub, backend);
    expect(hub.mostQueries).toBeLessThanOrEqual(50);
    expect(await storeOn(reader).search(NOTES, { limit: 20_000 })).toHaveLength(10_000);
  });

  it.each([
    ["an edit", "note 5000", { i: "edited" }],
    ["a new item", "one more", { i: "new" }],
    ["a deletion", "note 7", null],
  ])("take %s in 2 requests and 50 rows, on the hub and the device together", async (_, key, value) => {
    await storeOn(writer).batch([{ namespace: NOTES, key, value }]);
    for (const backend of [writer, reader]) {
      const { requests, hubRows, deviceRows } = await costOf(hub, backend);
      expect(requests).toBeLessThanOrEqual(2);
      expect(hubRows + deviceRows).toBeLessThanOrEqual(50);
      expect(Math.min(hubRows, deviceRows)).toBeGreaterThan(0);
    }
    expect((await storeOn(reader).get(NOTES, key))?.value ?? null).toEqual(value);
  });
});
