// A few forged bytes must not make a huge read, and honest threads that repeat much must still move.
import { AIMessage } from "@langchain/core/messages";
import { Send } from "@langchain/langgraph/web";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { InMemorySaver, MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { describe, expect, it } from "vitest";
import { encodeKey, ordinal } from "../../src/backend/keys.js";
import { concatBytes } from "../../src/base/bytes.js";
import { BLOB, GROUP, JOINED_BYTES, JOINED_TEXT, LIST, RECORD, RUN, SLICE, TEXT } from "../../src/codec/tags.js";
import { open, seal } from "../../src/sync/envelope.js";
import { writeArchive } from "../../src/threads/transfer/archive.js";
import { at, collect, expectError, exportBytes, idOf, put, text, valuesAt } from "../support/checkpoints.js";
import { randomFor } from "../support/prose.js";
import { deviceOf, hubOn, memorySaver, post } from "../support/sync.js";

const MIB = 2 ** 20;
const times = (length, make) => Array.from({ length }, (_, i) => make(i));
const channels = (count, make) => times(count, (i) => [`c${i}`, make(i)]);

/** Blobs that each join 16 of the one before. The last of them, at position 4, has 16 MiB. */
function joins(tag, leaf) {
  const join = (i) => [tag, 256 * 16 ** (i + 1), [LIST, ...times(16, () => [SLICE, i, 0, 256 * 16 ** i])]];
  return [leaf, ...times(4, join)];
}

/** The same with lists. The last has 65,536 times the items of the first. */
const lists = (...items) => [[LIST, ...items], ...times(4, (i) => [LIST, ...times(16, () => [GROUP, i])])];

const BYTES = joins(JOINED_BYTES, new Uint8Array(256));
const TEXTS = joins(JOINED_TEXT, "a".repeat(256));
const again = (tag) => times(18, () => [tag, 16 * MIB, [LIST, [SLICE, 4, 0, 16 * MIB]]]);
const view = (bytes) => [64, "bytes", bytes];
/** As many plain objects would be taken. */
const instances = (count, wire) => ({ blobs: lists(...times(count, () => wire)), values: [["c", [BLOB, 4]]] });

/** `writes` has a list for each checkpoint, and `values` belongs to the last. */
const FORGERIES = {
  "channels that are joins of joins of bytes": {
    blobs: [...BYTES, ...again(JOINED_BYTES)],
    values: channels(18, (i) => view([BLOB, 5 + i])),
  },
  "channels that are joins of joins of text": {
    blobs: [...TEXTS, ...again(JOINED_TEXT)],
    values: channels(18, (i) => [BLOB, 5 + i]),
  },
  "channels that each hold one join": { blobs: BYTES, values: channels(18, () => view([BLOB, 4])) },
  "channels that each hold a slice": { blobs: BYTES, values: channels(18, () => view([SLICE, 4, 0, 16 * MIB])) },
  "channels that repeat one text": { blobs: TEXTS, values: channels(18, () => [LIST, [TEXT, 4]]) },
  "short slices of many joins": {
    blobs: [...BYTES, ...again(JOINED_BYTES)],
    values: [["c", [LIST, ...times(18, (i) => [SLICE, 5 + i, 0, 1])]]],
  },
  "a list that repeats one object": { blobs: lists(...times(100, () => [RECORD])), values: [["c", [BLOB, 4]]] },
  "a list that repeats one message": instances(6, [33, "content", ""]),
  "a list that repeats one Blob": instances(3, [17, "type", "", "bytes", new Uint8Array()]),
  "a list that repeats one Error": instances(2, [
    14,
    "hidden",
    [RECORD, "name", "Error", "message", ""],
    "own",
    [RECORD],
  ]),
  "a list that repeats one URL": instances(12, [11, "value", "a:"]),
  "channels that repeat one list": { blobs: lists(...times(100, () => 0)), values: channels(9, () => [BLOB, 4]) },
  "a chain of groups": {
    blobs: [...lists(...times(100, () => 0)), ...times(50, (i) => [LIST, [GROUP, 4 + i]])],
    values: [["c", [BLOB, 54]]],
  },
  "many writes": { blobs: BYTES, writes: [channels(18, () => view([BLOB, 4]))] },
  "the writes that a DeltaChannel is rebuilt from": { blobs: BYTES, writes: times(18, () => [["c", view([BLOB, 4])]]) },
};

/** The records of a forged thread, as `[key, wire]`. They follow `parent`, in the commit `commit`. */
function recordsOf({ values = [], writes = [[]] }, commit, parent?) {
  const checkpoints = writes.map((_, i) => {
    const before = i > 0 ? `f${idOf(i - 1)}` : parent;
    const own = i === writes.length - 1 ? values : [];
    const wire = [commit, undefined, before, Number(Boolean(before)), undefined, [], [RECORD], [RECORD], own, []];
    return [encodeKey("s", "", `f${idOf(i)}`), wire];
  });
  const calls = writes.map((list, i) => [
    encodeKey("w", "", `f${idOf(i)}`, ordinal(commit)),
    [["task", "", ...list.map((write, index) => [index, ...write])]],
  ]);
  return { checkpoints, calls, latest: `f${idOf(writes.length - 1)}` };
}

async function fileOf(forgery, largestValue = 32 * MIB, next = forgery.blobs.length) {
  const { checkpoints, calls, latest } = recordsOf(forgery, 1);
  const blobs = forgery.blobs.map((wire, i) => [encodeKey("b", ordinal(i)), wire]).toReversed();
  const header = ["t", [RECORD], latest, undefined, [1, next, largestValue, 0, 0]];
  return concatBytes(
    await collect(writeArchive([{ items: [header] }, { items: [...checkpoints, ...calls, ...blobs] }])),
  );
}

/** A hub that has the thread, and the next push to it, decoded. */
async function nextPush(isFirst) {
  const backend = new MemoryBackend();
  const hub = hubOn(() => new EdgeSaver(backend));
  const device = deviceOf(hub, memorySaver());
  await put(device.saver, at("t"), "a");
  if (!isFirst) {
    await device.sync();
    await put(device.saver, at("t", "a"), "b");
  }
  device.around = (send) => (device.requests.length > 1 ? Promise.reject(new Error("held")) : send());
  await device.sync().catch(() => {});
  return { hub, push: open(device.requests[1], Infinity, (wire) => wire) };
}

/** Puts a forgery in the place of a batch's contents. The thread has no blobs of its own. */
function forgeBatch(batch, forgery) {
  const isDelta = batch[4] === 0;
  const entry = batch[3].at(-1);
  const { checkpoints, calls, latest } = recordsOf(forgery, entry[0], isDelta ? "a" : undefined);
  batch[0][0] = batch[0][1] = 32 * MIB;
  batch[1] = forgery.blobs.map((wire, i) => [i, wire]);
  batch[2] = [...calls, ...checkpoints];
  entry[2] = batch[isDelta ? 8 : 7] = forgery.blobs.length;
  if (isDelta) [entry[3], batch[9]] = [batch[2].map(([key]) => key), latest];
}

async function expectRefused(hub, push) {
  const response = await post(hub, seal(push));
  expect([response.status, (await response.json()).message]).toEqual([413, expect.stringContaining("would expand")]);
}

describe.each(Object.entries(FORGERIES))("a forgery with %s", (_, forgery) => {
  it("is refused at the import", async () => {
    const [saver, file] = [new InMemorySaver(), await fileOf(forgery)];
    expect(file.length).toBeLessThan(6000);
    await expectError(saver.importThread(file), "limit_exceeded", "would expand", "maxValueBytes");
    expect(await saver.usage()).toEqual({ bytes: 0, checkpoints: 0 });
  });

  it.each([true, false])("is refused at a push (the first: %s)", async (isFirst) => {
    const { hub, push } = await nextPush(isFirst);
    forgeBatch(push[4][0], forgery);
    await expectRefused(hub, push);
    expect((await hub.saver.usage()).checkpoints).toBe(isFirst ? 0 : 1);
  });

  it("is refused at a push whose blobs went ahead", async () => {
    const { hub, push } = await nextPush(false);
    const [batch] = push[4];
    forgeBatch(batch, forgery);
    const ahead = batch.with(2, []).with(3, []).with(9, undefined);
    const reply = await post(hub, seal(push.with(4, [ahead])));
    const tag = open(new Uint8Array(await reply.arrayBuffer()), Infinity, (wire) => wire[0]);
    await expectRefused(hub, push.with(3, tag).with(4, [batch.with(1, []).with(7, forgery.blobs.length)]));
  });
});

it("takes the same forms while they stay small", async () => {
  const forgery = { blobs: TEXTS.slice(0, 3), values: channels(18, () => [BLOB, 2]) };
  const saver = new InMemorySaver();
  await saver.importThread(await fileOf(forgery));
  const { hub, push } = await nextPush(false);
  forgeBatch(push[4][0], forgery);
  expect((await post(hub, seal(push))).status).toBe(200);
  for (const each of [saver, hub.saver]) expect((await valuesAt(each, at("t"))).c17).toBe("a".repeat(65_536));
});

it("refuses a file that understates its largest value, or names millions of blobs that it lacks", async () => {
  const runs = { blobs: [], values: [["c", [LIST, ...times(500, (i) => [RUN, i * 4096, 4096])]]] };
  for (const file of [await fileOf(FORGERIES["many writes"], 1000), await fileOf(runs, MIB, 2 ** 30)]) {
    await expectError(new InMemorySaver().importThread(file), "invalid_export");
  }
});

it("refuses small pushes that each add a write of one large value, before a read expands far", async () => {
  const limits = { maxValueBytes: MIB };
  const backend = new MemoryBackend();
  const hub = hubOn(() => new EdgeSaver(backend, limits));
  const device = deviceOf(hub, memorySaver(limits));
  // Each step doubles the value, so the thread holds little more than the first.
  let [config, value] = [at("t"), new TextEncoder().encode(text(1, 5000))];
  for (let step = 0; step < 7; step++) {
    if (step > 0) value = concatBytes([value, value]);
    config = await put(device.saver, config, idOf(step), { a: value });
  }
  await device.sync();
  let failed;
  for (let i = 0; i < 120 && !failed; i++) {
    await device.saver.putWrites(config, [["a", value]], `task ${i}`);
    ({ failed } = await device.client.once());
  }
  expect(failed).toMatchObject([{ threadId: "t", error: { message: expect.stringContaining("would expand") } }]);
  const { pendingWrites } = await hub.saver.getTuple(at("t"));
  expect(pendingWrites.length).toBeGreaterThan(0);
  // An import measures the whole thread at once.
  expect(await memorySaver(limits).importThread(await exportBytes(hub.saver, "t"))).toBe("t");
});

const LIMITED = { maxValueBytes: 100_000 };
const DOCUMENT = text(1, 90_000);
const edited = (step) => `${DOCUMENT.slice(0, 50_000)}${step}${DOCUMENT.slice(50_000)}`;
const NOISE = randomFor(1).bytes(90_000);
const SEED = NOISE.slice(0, 2000);

/** Each gives a step's values and writes. A read takes several times `maxValueBytes`, or the thread holds very little. */
const HONEST = {
  "the same bytes in 30 channels": () => [Object.fromEntries(channels(30, () => NOISE))],
  "bytes that repeat an earlier value": (step) => [{ a: concatBytes(times(1 + 14 * step, () => SEED)) }],
  "a list of zeros": (step) => [{ a: times(30_000 + step, () => 0) }],
  "a list that repeats one object": (step) => [{ a: times(3000 + step, () => ({ done: false })) }],
  "a fan-out of an edited text": (step) => [{ __pregel_tasks: times(16, (i) => new Send("a", [i, edited(step)])) }],
  "a fan-out of a whole chat": (step) => {
    const messages = times(40 + step, (i) => new AIMessage({ id: idOf(i), content: text(i, 80) }));
    return [{ messages, __pregel_tasks: times(50, (i) => new Send("a", { i, messages })) }];
  },
  "100 writes of an edited text": (step) => [{}, times(100, () => ["a", edited(step)])],
};

it.each(Object.entries(HONEST))("imports and syncs %s", async (_, make) => {
  const backend = new MemoryBackend();
  const hub = hubOn(() => new EdgeSaver(backend, LIMITED));
  const [first, second] = [deviceOf(hub, memorySaver(LIMITED)), deviceOf(hub, memorySaver(LIMITED))];
  let config = at("t");
  for (let step = 0; step < 4; step++) {
    const [values, writes = []] = make(step);
    config = await put(first.saver, config, idOf(step), values);
    await first.saver.putWrites(config, writes, "task");
    await first.sync();
  }
  await second.sync();
  const imported = memorySaver(LIMITED);
  await imported.importThread(await exportBytes(first.saver, "t"));
  for (const saver of [hub.saver, second.saver, imported]) expect((await saver.usage("t")).checkpoints).toBe(4);
});

it("imports a long history of edits, though all its versions together are huge", async () => {
  const source = memorySaver(LIMITED);
  let config = at("t");
  for (let step = 0; step < 30; step++) {
    config = await put(source, config, idOf(step), {
      a: concatBytes([...times(step && 44, () => SEED), SEED.with(0, step)]),
    });
    await source.putWrites(config, [["a", (await valuesAt(source, config)).a]], "task");
  }
  expect(await memorySaver(LIMITED).importThread(await exportBytes(source, "t"))).toBe("t");
});
