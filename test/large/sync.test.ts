// What sync costs, with the hub on real D1. Like a Worker in a new isolate, each request gets a saver with no cache.
import { D1Saver } from "langgraph-checkpoint-edge/d1";
import { syncServer } from "langgraph-checkpoint-edge/sync";
import { describe, expect, it } from "vitest";
import { sharedCache } from "../../src/langgraph/sharing.js";
import { assertSameMessages, chat, expectedMessages, transcriptSize } from "../support/chat-workload.js";
import { at, exportBytes, put, valuesAt } from "../support/checkpoints.js";
import { metered } from "../support/d1-meter.js";
import { fill } from "../support/fill.js";
import { watchHeap } from "../support/heap.js";
import { localD1 } from "../support/local-d1.js";
import { meteredSaver } from "../support/probes.js";
import { deviceOf, memorySaver } from "../support/sync.js";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";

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

  /** Cuts the network once half of the export's size has crossed it, and then lets a new client finish. */
  async function firstSync(backend, shareOfHeap = 0) {
    const heap = watchHeap();
    hub.onQuery = heap.sample;
    const cut = deviceOf(hub, meteredSaver(backend).saver);
    cut.around = (send) => (cut.bytes > exported / 4 ? Promise.reject(new Error("cut")) : send());
    await expect(cut.sync()).rejects.toMatchObject({ code: "offline" });
    const { bytes } = await costOf(hub, backend);
    hub.onQuery = () => {};
    console.log(turns, { exported, cut: cut.bytes, bytes, heap: heap.peak() / MIB, queries: hub.mostQueries });
    expect(cut.bytes + bytes).toBeLessThanOrEqual(1.5 * exported);
    expect(hub.mostQueries).toBeLessThanOrEqual(50);
    // It counts both ends, and for a pull the device's store too, which is in memory.
    expect(heap.peak()).toBeLessThan(64 * MIB);
    return { resumed: bytes };
  }

  it("is first pushed and pulled in at most 1.5 times its export, with a cut, in 64 MB and 50 queries a request", async () => {
    hub = hubOnD1(`turns${turns}_`);
    const { saver } = meteredSaver(writer);
    await fill(saver, messages.slice(0, -4));
    exported = (await exportBytes(saver, "t")).length;
    await saver.close();
    const [push, pull] = [await firstSync(writer), await firstSync(reader)];
    const { bytes: whole } = turns > 200 ? await costOf(hub, new MemoryBackend()) : { bytes: Infinity };
    expect(Math.max(push.resumed, pull.resumed)).toBeLessThan(0.9 * whole);
    expect((await hub.saver.verify("t")).ok).toBe(true);
    assertSameMessages((await valuesAt(meteredSaver(reader).saver, at("t"))).messages, messages.slice(0, -4));
  });

  it("takes a new turn in 2 requests and twice its JSON plus 2 kB, and reads no more rows than a shorter one", async () => {
    for (const backend of [writer, reader]) await costOf(hub, backend);
    await chat(meteredSaver(writer).saver, { threadId: "t" }).turn(turns + 1);
    const costs = [await costOf(hub, writer), await costOf(hub, reader)];
    console.log(turns, costs, transcriptSize(messages.slice(-4)));
    costsByLength[turns] = costs;
    for (const [i, { requests, bytes, hubRows, deviceRows }] of costs.entries()) {
      expect(requests).toBe(2);
      expect(bytes).toBeLessThanOrEqual(2 * transcriptSize(messages.slice(-4)) + 2000);
      // A long journal is looked at for packing.
      expect(hubRows).toBeLessThanOrEqual(costsByLength[200][i].hubRows + 5);
      expect(deviceRows).toBeLessThanOrEqual(costsByLength[200][i].deviceRows + 5);
      expect(Math.min(hubRows, deviceRows)).toBeGreaterThan(0);
    }
    assertSameMessages(await chat(meteredSaver(reader).saver, { threadId: "t" }).read(), messages);
  });
});

it("finds nothing new among 1,000 threads in 1 request that reads at most 10 rows", { timeout: 600_000 }, async () => {
  const hub = hubOnD1("many_");
  const backend = new MemoryBackend();
  await Promise.all(
    Array.from({ length: 10 }, async (_, part) => {
      for (let i = 0; i < 100; i++) await put(hub.saver, at(`thread ${part} ${i}`), "a", { i });
    }),
  );
  expect((await costOf(hub, backend)).requests).toBeGreaterThan(1000);
  await costOf(hub, backend);
  const { requests, hubRows } = await costOf(hub, backend);
  console.log({ requests, hubRows, q: hub.mostQueries });
  expect(requests).toBe(1);
  expect(hubRows).toBeLessThanOrEqual(10);
  expect(hub.mostQueries).toBeLessThanOrEqual(50);
});
