// What operations on large values cost in memory, and in round trips and bytes on D1.
import { createCipheriv } from "node:crypto";
import { createReadStream, createWriteStream } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { AIMessage, HumanMessage } from "@langchain/core/messages";
import { Annotation, MessagesAnnotation } from "@langchain/langgraph/web";
import { EdgeSaver, EdgeStore } from "langgraph-checkpoint-edge";
import { D1Saver } from "langgraph-checkpoint-edge/d1";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { beforeAll, describe, expect, it, onTestFinished, vi } from "vitest";
import { sharedCache } from "../../src/langgraph/sharing.js";
import { wrapBackend } from "../support/backends.js";
import { at, idOf, put, valuesAt } from "../support/checkpoints.js";
import { sequence } from "../support/graphs.js";
import { liveBytes, watchHeap } from "../support/heap.js";
import { localD1 } from "../support/local-d1.js";

vi.setConfig({ testTimeout: 300_000, hookTimeout: 300_000 });

const MB = 1e6;
/** A page of 8 MB as hex. D1 refuses a reply of 50 MB. */
const MAX_REPLY = 18 * MB;
const d1 = localD1();

/** Seeded text that hardly compresses. */
function noise(seed: number, length: number): string {
  const stream = createCipheriv("aes-128-ctr", Buffer.alloc(16, `${seed} `), Buffer.alloc(16));
  return stream.update(Buffer.alloc(length * 0.75)).toString("base64");
}

const megabytes = (bytes: number): string => `${(bytes / MB).toFixed(1)} MB`;

const ORIGINAL = noise(0, MB);
const DOCUMENTS = {
  "unrelated documents": (step) => noise(step + 1, MB),
  "edits of a document": (step) => ORIGINAL.slice(0, step * 3000) + idOf(step) + ORIGINAL.slice(step * 3000 + 5),
  "documents that compress well": (step) => `${idOf(step)} and so on `.repeat(MB / 16),
};

describe.for(Object.keys(DOCUMENTS))("a history of 250 %s of 1 MB", (kind) => {
  const VERSIONS = 250;
  let store: MemoryBackend;
  beforeAll(async () => {
    store = new MemoryBackend();
    const saver = new EdgeSaver(store);
    let config = at("t");
    for (let step = 0; step < VERSIONS; step++) {
      config = await put(saver, config, idOf(step), { document: DOCUMENTS[kind](step) }, { step });
    }
    return () => void (store = undefined);
  });

  /** A real store hands out copies. */
  function watchedSaver(options = {}) {
    const heap = watchHeap();
    let reads = 0;
    const read = async (request) => {
      const { values, scans } = await store.read(request);
      const result = {
        values: values.map((value) => value?.slice()),
        scans: scans.map((rows) => rows.map(({ key, value }) => ({ key, value: value.slice() }))),
      };
      // The first few reads, and then ever fewer.
      if (Number.isInteger(Math.log2(++reads))) heap.sample();
      return result;
    };
    return { heap, saver: new EdgeSaver(wrapBackend(store, { read }), options) };
  }

  it("is read in under 64 MB, and leaves no more in the cache than its budget", async ({ annotate }) => {
    const start = liveBytes();
    const { saver, heap } = watchedSaver({ cacheBytes: 4 * MB });
    const State = Annotation.Root({ document: Annotation() });
    const graph = sequence(State, { edit: () => ({}) }).compile({ checkpointer: saver });
    let step = VERSIONS;
    for await (const { values } of graph.getStateHistory(at("t"))) {
      expect(values.document === DOCUMENTS[kind](--step)).toBe(true);
      if (step % 61 === 0) heap.sample();
    }
    const kept = liveBytes() - start;
    await saver.close();
    const peak = heap.takePeak();
    await annotate(`${megabytes(peak)} at the peak, ${megabytes(kept)} kept`);
    expect(step).toBe(0);
    expect(peak).toBeLessThan(64 * MB);
    expect(kept).toBeLessThan(10 * MB);
  });

  const OPERATIONS = {
    async list(saver, heap) {
      let count = 0;
      for await (const _ of saver.list(at("t"))) if (++count % 61 === 0) heap.sample();
      expect(count).toBe(VERSIONS);
    },
    verify: async (saver) => expect((await saver.verify("t")).ok).toBe(true),
    async exportThread(saver) {
      for await (const chunk of saver.exportThread("t")) expect(chunk.length).toBeLessThan(12 * MB);
    },
    pruneThread: async (saver) => expect((await saver.pruneThread("t", { keepLast: 200 })).checkpoints).toBe(50),
  };

  it.for(Object.keys(OPERATIONS))("%s stays under 64 MB", async (name, { annotate }) => {
    const { saver, heap } = watchedSaver();
    await OPERATIONS[name](saver, heap);
    const peak = heap.takePeak();
    await annotate(megabytes(peak));
    expect(peak).toBeLessThan(64 * MB);
  });
});

describe("one encrypted value of 30 MB on D1", () => {
  const options = { tablePrefix: "value_", encryption: { key: new Uint8Array(32).fill(7) } };
  let file: string;
  let heap;
  beforeAll(async () => {
    // One start for all, so that whatever an operation leaves behind counts against the next, and not for it.
    heap = watchHeap();
    await put(new D1Saver(d1().database, options), at("t"), "c", { value: noise(1, 30 * MB) });
    const directory = await mkdtemp(join(tmpdir(), "edge-export-"));
    file = join(directory, "thread.bin");
    return () => rm(directory, { recursive: true });
  });

  // Each resolves to the thread that it made, if any.
  const OPERATIONS = {
    exportThread: (saver) => pipeline(saver.exportThread("t"), createWriteStream(file)),
    importThread: (saver) => saver.importThread(Readable.toWeb(createReadStream(file)), { threadId: "imported" }),
    copyThread: (saver) => saver.copyThread("t", "copy").then(() => "copy"),
  };

  it.for(Object.keys(OPERATIONS))("%s stays under 100 MB", async (name, { annotate }) => {
    heap.takePeak();
    heap.sample();
    const before = heap.takePeak();
    // The peaks inside synchronous code are where a record is joined or encoded.
    const set = Reflect.get(Uint8Array.prototype, "set");
    Uint8Array.prototype.set = function (source, offset) {
      if (!offset && this.length > 4 * MB) heap.sample();
      set.call(this, source, offset);
    };
    const alloc = Reflect.get(Buffer, "alloc");
    Buffer.alloc = (...parts) => {
      const buffer = alloc(...parts);
      if (buffer.length > 4 * MB) heap.sample();
      return buffer;
    };
    onTestFinished(() => {
      delete Uint8Array.prototype.set;
      Buffer.alloc = alloc;
    });
    const { database, traffic } = d1(() => traffic.roundTrips % 3 === 0 && heap.sample());
    const made = await OPERATIONS[name](new D1Saver(database, options));
    const peak = heap.takePeak();
    await annotate(`${megabytes(peak)}, ${traffic.roundTrips} round trips`);
    expect(before).toBeLessThan(20 * MB);
    expect(peak).toBeLessThan(100 * MB);
    expect(traffic.largestReply).toBeLessThan(MAX_REPLY);
    if (!made) return;
    expect((await valuesAt(new D1Saver(d1().database, options), at(made))).value === noise(1, 30 * MB)).toBe(true);
  });
});

describe("a chat of 30 MB on D1", () => {
  const options = { tablePrefix: "chat_" };
  const MESSAGES = 1000;
  const graphOn = (checkpointer) =>
    sequence(MessagesAnnotation, { reply: () => ({ messages: [new AIMessage(noise(0, 500))] }) }).compile({
      checkpointer,
    });
  let turns = 0;
  const turn = (saver) => graphOn(saver).invoke({ messages: [new HumanMessage(noise(++turns, 500))] }, at("t"));
  async function coldTurn(more = {}) {
    sharedCache.clear();
    const { database, traffic } = d1();
    const saver = new D1Saver(database, { ...options, ...more });
    const { messages } = await turn(saver);
    await saver.close();
    expect(messages).toHaveLength(MESSAGES + 2 * turns);
    return traffic;
  }

  it("takes a cold turn that prunes at no more than 1.5 times the cost of a plain one", async ({ annotate }) => {
    const writer = new D1Saver(d1().database, options);
    const messages = Array.from({ length: MESSAGES }, (_, n) => new HumanMessage(noise(n, 30_000)));
    await graphOn(writer).updateState(at("t"), { messages }, "reply");
    while (turns < 10) await turn(writer);
    await writer.close();
    const plain = await coldTurn();
    const pruning = await coldTurn({ retention: { keepLast: 4, onError: expect.unreachable } });
    await annotate(`plain: ${JSON.stringify(plain)}, pruning: ${JSON.stringify(pruning)}`);
    expect((await writer.usage("t")).checkpoints).toBeLessThan(8);
    expect((await writer.verify("t")).ok).toBe(true);
    expect(pruning.roundTrips).toBeLessThanOrEqual(1.5 * plain.roundTrips);
    expect(pruning.bytes).toBeLessThanOrEqual(1.5 * plain.bytes);
    expect(pruning.largestReply).toBeLessThan(MAX_REPLY);
  });
});

describe("a store of 1,000 items of 30 kB on D1", () => {
  const index = {
    dims: 2,
    embeddings: { embedDocuments: async (texts) => texts.map(() => [1, 0]), embedQuery: async () => [1, 0] },
  };
  const open = () => {
    const { database, traffic } = d1();
    const saver = new D1Saver(database, { tablePrefix: "items_" });
    return { saver, store: new EdgeStore(saver, { index }), traffic };
  };
  // Small items come first, so that a page size which is learnt from them would be far too large.
  const items = [
    ...Array.from({ length: 200 }, (_, n) => ({ key: `a${n}`, value: { n: -1 } })),
    ...Array.from({ length: 1000 }, (_, n) => ({ key: `b${n}`, value: { n, text: noise(n, 30_000) } })),
  ].map((item) => ({ namespace: ["notes"], ...item }));
  beforeAll(() =>
    open()
      .store.batch(items)
      .then(() => {}),
  );

  const OPERATIONS = {
    usage: async ({ saver }) => expect((await saver.usage()).bytes).toBeGreaterThan(20 * MB),
    "search by vector": async ({ store }) =>
      expect(await store.search(["notes"], { query: "any", filter: { n: 999 } })).toHaveLength(1),
    "search by filter": async ({ store }) =>
      expect(await store.search(["notes"], { filter: { n: 999 } })).toHaveLength(1),
    batch: async ({ store }) =>
      expect(await store.batch(items.map(({ namespace, key }) => ({ namespace, key })))).not.toContain(null),
  };

  it.for(Object.keys(OPERATIONS))("%s reads it in pages", async (name, { annotate }) => {
    const opened = open();
    await OPERATIONS[name](opened);
    await annotate(JSON.stringify(opened.traffic));
    expect(opened.traffic.largestReply).toBeLessThan(MAX_REPLY);
    expect(opened.traffic.roundTrips).toBeLessThanOrEqual(25);
  });
});

describe("a server on D1", () => {
  const State = Annotation.Root({ document: Annotation() });
  const open = () => {
    const { database, traffic } = d1();
    const saver = new D1Saver(database, { tablePrefix: "server_" });
    const server = agentServer({ agent: sequence(State, { edit: () => ({}) }).compile({ checkpointer: saver }) });
    const post = async (path, body) => {
      const init = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
      return (await server.fetch(new Request(`http://server${path}`, init))).json();
    };
    return { saver, post, traffic };
  };

  it("searches threads with large states in bounded replies", async () => {
    const { saver } = open();
    const items = (thread) => Array.from({ length: 100 }, (_, n) => noise(100 * thread + n, 6000));
    for (let thread = 0; thread < 25; thread++)
      await put(saver, at(`large ${thread}`), "c", { document: items(thread) });
    sharedCache.clear();
    const { post, traffic } = open();
    const found = await post("/threads/search", { limit: 25 });
    expect(found.map(({ values }) => values.document.length)).toEqual(Array(25).fill(100));
    expect(traffic.bytes).toBeGreaterThan(15 * MB);
    expect(traffic.largestReply).toBeLessThan(MAX_REPLY);
  });
});
