import fc from "fast-check";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { InMemorySaver, MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { expect, it, onTestFinished, vi } from "vitest";
import { liveLogsOf } from "../../src/engine/events/live.js";
import { sleep } from "../../src/base/backoff.js";
import { decodeCbor, encodeCbor } from "../../src/codec/cbor.js";
import { toWire } from "../../src/codec/wire.js";
import { coreOf } from "../../src/langgraph/core.js";
import { DeltaDecoder, DeltaEncoder, UNAVAILABLE } from "../../src/runs/log/delta.js";
import { wrapBackend } from "../support/backends.js";
import { liveBytes } from "../support/heap.js";
import { HI, pausingChat } from "../support/readers.js";
import { chain, collect, gate, THREAD } from "../support/runs.js";

const { values } = coreOf(new InMemorySaver(), "saver");
const capture = (value) => values.capture(value, "event");

// Few names and few leaves, so that fields often repeat or extend their last value.
const name = fc.constantFrom("messages", "a", "a.0", "a.1", "");
const leaf = fc.constantFrom(
  "x".repeat(30),
  "y".repeat(30),
  "z",
  -2,
  -3,
  null,
  undefined,
  new Date(0),
  new Uint8Array(30),
);
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    leaf,
    fc.array(leaf, { maxLength: 8 }),
    fc.array(tie("value"), { maxLength: 3 }),
    fc.dictionary(name, tie("value"), { maxKeys: 3 }),
    fc.array(tie("value"), { maxLength: 2 }).map((items) => new Set(items)),
  ),
}));
const fields = fc.dictionary(name, value, { maxKeys: 3 });

it("decodes any series of events as it was, and without its base gives no wrong one", () => {
  const seen = { shortened: 0, unavailable: 0 };
  const property = fc.property(fields, fc.array(fc.oneof(fields, value), { maxLength: 12 }), (state, events) => {
    const base = Object.entries(state).map(([key, each]) => [key, capture(each)]);
    const [encoder, decoder, pruned] = [new DeltaEncoder(base), new DeltaDecoder(base), new DeltaDecoder([])];
    for (const event of [...events, state].map(capture)) {
      const bytes = encodeCbor(encoder.encode(event));
      expect(toWire(decoder.decode(decodeCbor(bytes)))).toEqual(toWire(event));
      const partial = pruned.decode(decodeCbor(bytes));
      if (partial === UNAVAILABLE) seen.unavailable++;
      else expect(toWire(partial)).toEqual(toWire(event));
      if (bytes.length < encodeCbor(toWire(event)).length) seen.shortened++;
    }
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
  expect(Math.min(seen.shortened, seen.unavailable)).toBeGreaterThan(50);
});

it.each([
  ["events with names of their own", 4000, (i) => ({ [`key ${i}`]: Buffer.alloc(5000, `${i}`).toString("hex") })],
  ["large events", 200, (i) => Buffer.alloc(100_000, `${i}`).toString("hex")],
])("does not keep 40 MB of %s in memory for a reader that never reads", async (_, count, eventAt) => {
  const backend = new MemoryBackend();
  // The store forgets the log, so that what is measured is the run and its reader.
  let flushes = 0;
  const commit = (change) => {
    const puts = change.puts.filter(({ key }) => !/^t \S+ e /.test(key));
    if (puts.length < change.puts.length) flushes++;
    return backend.commit({ ...change, puts });
  };
  const [begin, end] = [gate(), gate()];
  const builder = chain({
    async write(config) {
      await begin.pass();
      for (let i = 0; i < count; i++) {
        config.writer(eventAt(i));
        if (i % (count / 200) === 0) await sleep(1);
      }
      await end.pass();
    },
  });
  const checkpointer = new EdgeSaver(wrapBackend(backend, { commit }));
  onTestFinished(() => checkpointer.close());
  const thread = durableThread(builder.compile({ checkpointer }), THREAD);
  await thread.start({ log: [] });
  await begin.reached;
  const stalled = thread.join()[Symbol.asyncIterator]();
  await stalled.next();
  const before = liveBytes();
  begin.open();
  await end.reached;
  // The log has caught up when a whole interval has passed with no flush.
  for (let seen = -1; seen !== flushes; await sleep(300)) seen = flushes;
  const grown = liveBytes() - before;
  expect(grown).toBeLessThan(10_000_000);
  await stalled.return();
  await thread.stop();
});

it("leaves no timer or listener, even for a reader that is dropped", async () => {
  const checkpointer = new InMemorySaver();
  const { threads } = coreOf(checkpointer, "saver");
  let listeners = 0;
  for (const [owner, method] of [
    [threads, "subscribe"],
    [liveLogsOf(threads), "listen"],
  ]) {
    const listen = owner[method].bind(owner);
    owner[method] = (...args) => {
      const stop = listen(...args);
      listeners++;
      return () => (listeners--, stop());
    };
  }
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "setInterval", "clearInterval"], shouldAdvanceTime: true });
  onTestFinished(() => void vi.useRealTimers());
  const { middle, builder } = pausingChat();
  const thread = durableThread(builder.compile({ checkpointer }), THREAD);
  const { done } = await thread.start(HI);
  await thread.join()[Symbol.asyncIterator]().next();
  middle.open();
  await collect(thread.join());
  await done;
  expect([listeners, vi.getTimerCount()]).toEqual([0, 0]);
});
