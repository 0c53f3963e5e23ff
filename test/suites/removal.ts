// What a prune or a deletion removes must be in no row, export or cache.
import { HumanMessage } from "@langchain/core/messages";
import { MessagesAnnotation } from "@langchain/langgraph/web";
import { describe, expect, it } from "vitest";
import { coreOf } from "../../src/langgraph/core.js";
import { loadSpecimen } from "../released/stores.js";
import { allKeys, allRows } from "../support/backends.js";
import { at, contentsOf, idOf, put, putChain, stopClock, text, valuesAt } from "../support/checkpoints.js";
import { sequence } from "../support/graphs.js";
import type { Harness } from "../support/harness.js";
import { fault, interceptedSaver, meteredSaver, SMALL_LIMITS, sizeOfRows } from "../support/probes.js";
import { decodedRows, leaks, secret, textIn, tracesOf } from "../support/secrets.js";
import { SPECIMEN } from "../support/specimen.js";

const WHOLE = { ok: true, problems: [] };
const around = (middle, length = 3000) => text(1, length) + middle + text(2, length);

/** Each makes a value with this in it, of which the next version is stored as an edit. */
const SHAPES = {
  "a message": (middle) => [new HumanMessage({ id: "m", content: around(middle, 1500) })],
  "a message's field": (key) => [new HumanMessage({ id: "m", content: text(1), additional_kwargs: { key } })],
  "a string": around,
  "a string with a lone surrogate": (middle) => `${around(middle)}\ud800`,
  "a string in chunks": (middle) => around(middle, 70_000),
  "the end of a string": (end) => text(1, 3000) + end,
  bytes: (middle) => new TextEncoder().encode(around(middle)),
  "an object whose text stays": (key) => (key ? { text: text(1), key } : text(1)),
  "a file among many": (middle) =>
    Object.fromEntries(Array.from({ length: 40 }, (_, i) => [i, i ? text(i) : around(middle)])),
};

async function putAll(saver, values, parent = at("t"), first = 0) {
  for (const [i, value] of values.entries()) parent = await put(saver, parent, idOf(first + i), { value });
  return parent;
}

const valueOf = async (saver, config = at("t")) => (await valuesAt(saver, config)).value;

function cachedBy(saver): string {
  const cache = coreOf(saver, "saver").threads.cache.of("t");
  const blobs = cache.lastSeen && cache.epochOf(cache.lastSeen).blobs;
  return textIn([blobs?.positions().map(blobs.at), cache.captureCache.get("value")]);
}

export function removalSuite(harness: Harness): void {
  describe.each([
    ["the saver that wrote it", {}, true],
    ["a new saver, with encryption and a scope", { encryption: { key: new Uint8Array(32) }, scope: "s" }, false],
  ])("a prune by %s", (_, options, isWarm) => {
    it.each(Object.entries(SHAPES))("erases what was edited out of %s", async (_, shape) => {
      const store = await harness.open();
      const writer = store.saver(options);
      const tip = await putAll(writer, [shape(secret(1)), shape("")]);
      expect(leaks(await decodedRows(writer))).toEqual(["1"]);
      expect(leaks(cachedBy(writer))).toEqual(["1"]);

      await (isWarm ? writer : store.saver(options)).pruneThread("t", { keepLast: 1 });
      expect(leaks(await tracesOf(store.saver(options), "t"))).toEqual([]);
      for (const saver of [writer, store.saver(options)]) expect(await valueOf(saver)).toEqual(shape(""));
      expect(leaks(cachedBy(writer))).toEqual([]);

      // What is gone is stored anew if it comes back.
      await putAll(writer, [shape(secret(1))], tip, 2);
      await writer.importThread(writer.exportThread("t"), { threadId: "copy" });
      for (const id of ["t", "copy"]) {
        expect(await valueOf(store.saver(options), at(id))).toEqual(shape(secret(1)));
        expect(await writer.verify(id)).toEqual(WHOLE);
      }
    });
  });

  it("erases a password that updateState has edited out of a chat", async () => {
    const checkpointer = (await harness.open()).saver();
    const graph = sequence(MessagesAnnotation, { reply: () => ({}) }).compile({ checkpointer });
    const [{ id }] = (await graph.invoke({ messages: around(secret(1), 1500) }, at("t"))).messages;
    await graph.updateState(at("t"), { messages: [new HumanMessage({ id, content: around("", 1500) })] });
    await checkpointer.pruneThread("t", { keepLast: 1 });
    expect(leaks(await tracesOf(checkpointer, "t"))).toEqual([]);
    expect((await graph.getState(at("t"))).values.messages).toMatchObject([{ content: around("", 1500) }]);
  });

  it.each([1, 2])("leaves the last checkpoint of a store that format %i wrote as it was", async (format) => {
    const store = await harness.open();
    await loadSpecimen(store, format);
    const before = await store.saver().getTuple(at(SPECIMEN));
    await store.saver().pruneThread(SPECIMEN, { keepLast: 1 });
    expect((await store.saver().getTuple(at(SPECIMEN))).checkpoint).toEqual(before.checkpoint);
    expect(await store.saver().verify(SPECIMEN)).toEqual(WHOLE);
  });

  it("keeps what any kept version has, and erases the rest in turn", async () => {
    const store = await harness.open();
    const saver = store.saver();
    const version = (...names) => [1, 2, 3].map((i) => text(i, 2000) + (names.includes(i) ? secret(i) : "")).join("");
    await putAll(saver, [version(1, 2, 3), version(2), version(3), version()]);
    for (const [keepLast, left] of [
      [3, ["2", "3"]],
      [2, ["3"]],
      [1, []],
    ]) {
      const kept = (await contentsOf(saver, "t")).slice(0, keepLast);
      await saver.pruneThread("t", { keepLast });
      expect(leaks(await tracesOf(saver, "t"))).toEqual(left);
      expect(await contentsOf(store.saver(), "t")).toEqual(kept);
    }
    const rows = await allRows(store.backend());
    await store.saver().pruneThread("t", { keepLast: 1 });
    expect(await allRows(store.backend())).toEqual(rows);
  });

  it("stores an edit at about its size after a prune, and a text that is an edit as one", async () => {
    const store = await harness.open();
    const saver = store.saver();
    const quoting = (i) => [{ text: around(`${i}`, 20_000), key: secret(i) }, around(`${i}`, 20_000)];
    const tip = await putAll(saver, [0, 1].flatMap(quoting));
    await saver.pruneThread("t", { keepLast: 1 });
    expect(leaks(await tracesOf(saver, "t"))).toEqual([]);
    await putAll(saver, [around("another", 20_000)], tip, 4);
    expect(await valueOf(store.saver(), tip)).toBe(around("1", 20_000));
    expect(sizeOfRows(await allRows(store.backend()))).toBeLessThan(35_000);
  });

  it("spares what another saver takes from a blob just before it is trimmed", async () => {
    const store = await harness.open();
    const other = store.saver();
    const tip = await putAll(other, [around(text(3, 1000)), around("")]);
    let child;
    const saver = interceptedSaver(store, async ({ puts }, send) => {
      if (puts.some(({ key }) => / b /.test(key))) child ??= await putAll(other, [`${around(text(3, 1000))}!`], tip, 2);
      return send();
    });
    await saver.pruneThread("t", { keepLast: 1 });
    expect(await valueOf(store.saver(), child)).toBe(`${around(text(3, 1000))}!`);
  });

  it("leaves a whole thread wherever it fails, and the next prune finishes it", async () => {
    const files = (middle) => [1, 2, 3, 4, 5, 6].map((i) => text(i, i === 1 ? 20_000 : 2500) + middle);
    for (let failAt = 1, hasFailed = true; hasFailed; failAt++) {
      const store = await harness.open();
      await putAll(store.saver(), [files(secret(1)), files("")]);
      let commits = 0;
      const failing = (_, send) => (++commits >= failAt ? Promise.reject(fault("permanent")) : send());
      await interceptedSaver(store, failing, { limits: SMALL_LIMITS })
        .pruneThread("t", { keepLast: 1 })
        .catch(() => {});
      hasFailed = commits >= failAt;
      if (!hasFailed) expect(failAt).toBeGreaterThan(5);
      expect([await valueOf(store.saver()), await store.saver().verify("t")]).toEqual([files(""), WHOLE]);
      await meteredSaver(store.backend(), { limits: SMALL_LIMITS }).saver.pruneThread("t", { keepLast: 1 });
      expect(leaks(await decodedRows(store.saver()))).toEqual([]);
    }
  });

  it("erases it in a store where not a byte is free", async () => {
    const store = await harness.open();
    await putAll(store.saver(), [around(secret(1), 30_000), around("", 30_000)]);
    const capacity = sizeOfRows(await allRows(store.backend()));
    const saver = interceptedSaver(store, async ({ puts, deletes, deleteRanges }, send) => {
      const goes = (key) =>
        [...deletes, ...puts.map((row) => row.key)].includes(key) ||
        deleteRanges.some(({ start, end }) => start <= key && key < end);
      const staying = (await allRows(store.backend())).filter(({ key }) => !goes(key));
      if (sizeOfRows([...staying, ...puts]) > capacity) throw fault("full");
      return send();
    });
    await saver.pruneThread("t", { keepLast: 1 });
    expect(leaks(await decodedRows(saver))).toEqual([]);
  });

  it("erases it under retention, and a failed put's blobs even if every checkpoint stays", async () => {
    const store = await harness.open();
    const saver = store.saver({ retention: { keepLast: 1 } });
    await putAll(saver, [around(secret(1)), ...Array(31).fill(around(""))]);
    expect(leaks(await decodedRows(saver))).toEqual([]);

    const { config } = await putChain(saver, "u", 1);
    const noRecord = ({ puts }, send) =>
      puts.some(({ key }) => / s /.test(key)) ? Promise.reject(fault("permanent")) : send();
    const failing = interceptedSaver(store, noRecord, { limits: SMALL_LIMITS });
    await expect(put(failing, config, "lost", { value: around(secret(2), 20_000) })).rejects.toThrow("permanent");
    expect(leaks(await decodedRows(saver))).toEqual(["2"]);
    await putAll(store.saver({ retention: { keepLast: 32 } }), Array(31).fill(""), config, 1);
    expect([leaks(await decodedRows(saver)), (await saver.usage("u")).checkpoints]).toEqual([[], 32]);
  });

  it("erases writes whose checkpoint has not come by the time that the thread has been quiet for ten minutes", async () => {
    const store = await harness.open();
    const saver = store.saver();
    const advance = stopClock();
    await saver.putWrites(at("t", idOf(0)), [["value", secret(1)]], "task");
    await putAll(saver, [""], at("t"), 1);
    await saver.pruneThread("t", { keepLast: 1 });
    expect(leaks(await decodedRows(saver))).toEqual(["1"]);
    advance(601_000);
    await saver.pruneThread("t", { keepLast: 1 });
    expect(leaks(await decodedRows(saver))).toEqual([]);
  });

  describe("a copy that has crashed", () => {
    it.each([
      ["a prune", (saver) => saver.pruneThread("t", { keepLast: 1 })],
      ["a deletion", (saver) => saver.deleteThread("t")],
      ["an expiry", (saver) => saver.deleteIdleThreads({ idleMs: 0 })],
    ])("goes with %s of its source", async (_, remove) => {
      const store = await harness.open();
      await putAll(store.saver(), [secret(1), ""]);
      let isDead = false;
      const dying = ({ puts }, send) => {
        isDead ||= puts.some(({ key }) => key === "h copy ");
        return isDead ? Promise.reject(fault("permanent")) : send();
      };
      await expect(interceptedSaver(store, dying).copyThread("t", "copy")).rejects.toThrow("permanent");
      expect((await allKeys(store.backend())).filter((key) => key.startsWith("g "))).toHaveLength(1);
      await remove(store.saver());
      expect(leaks(await decodedRows(store.saver()))).toEqual([]);
    });
  });

  it("starts a live copy again that a prune has discarded", async () => {
    const store = await harness.open();
    await putAll(store.saver(), [secret(1), "kept"]);
    let pruned;
    const saver = interceptedSaver(store, async ({ puts }, send) => {
      if (puts.some(({ key }) => key === "h copy ")) pruned ??= await store.saver().pruneThread("t", { keepLast: 1 });
      return send();
    });
    await saver.copyThread("t", "copy");
    expect([await valueOf(saver, at("copy")), leaks(await decodedRows(saver))]).toEqual(["kept", []]);
  });

  it("drops a deleted thread from a saver's cache as soon as that saver sees the deletion", async () => {
    const store = await harness.open();
    const saver = store.saver();
    await putAll(saver, [[around(secret(1))]]);
    await store.saver().deleteThread("t");
    expect(await saver.getThread("t")).toBeUndefined();
    expect(leaks(cachedBy(saver))).toEqual([]);
  });
}
