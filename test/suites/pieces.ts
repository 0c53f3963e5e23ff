// Long strings and byte arrays are shared by piece. Costs are taken in every adapter's own rows.
import { AIMessage, ToolMessage } from "@langchain/core/messages";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { expect, it } from "vitest";
import { loadSpecimen } from "../released/stores.js";
import { allKeys } from "../support/backends.js";
import { at, contentsOf, expectError, exportBytes, idOf, put, valuesAt } from "../support/checkpoints.js";
import { editBytes, editText, TEXTS } from "../support/edits.js";
import type { Harness } from "../support/harness.js";
import { prose, randomFor } from "../support/prose.js";
import { SPECIMEN } from "../support/specimen.js";

const LENGTH = 40_000;
/** What a step may add: an edit, its checkpoint, and a group on each level. */
const MAX_STEP = 1500;
/** An encrypted store also repeats the rest of each segment that is edited, and compresses nothing. */
const MAX_ENCRYPTED_STEP = 2 * MAX_STEP;
const ENCRYPTED = { encryption: { key: new Uint8Array(32) } };

/** The first value, and the results of some edits one after another. */
function versionsOf(first, edit, edits = 4) {
  const random = randomFor(1);
  const versions = [first];
  while (versions.length <= edits) versions.push(edit(random, versions.at(-1)));
  return versions;
}

const texts = (edits?) => versionsOf(prose(randomFor(2), LENGTH), editText, edits);

/** Puts each value with a new saver, and resolves to the mean bytes that a step after the first has added. */
async function putAll(store, values, options?) {
  let first;
  for (const [step, value] of values.entries()) {
    await put(store.saver(options), at("t", step > 0 ? idOf(step - 1) : undefined), idOf(step), { value });
    first ??= (await store.saver(options).usage()).bytes;
  }
  return ((await store.saver(options).usage()).bytes - first) / (values.length - 1);
}

async function readAll(saver, threadId = "t") {
  return (await contentsOf(saver, threadId)).map(({ checkpoint }) => checkpoint.channel_values.value).toReversed();
}

/** Text compares far faster than bytes do. */
async function describeBinary(value) {
  const bytes = new Uint8Array(await new Blob([value]).arrayBuffer());
  return [value.constructor.name, value.name, value.type, bytes.join()];
}

const PLACES = {
  "a message": (content) => [new AIMessage({ id: "m", content })],
  "a block of a message": (text) => [new AIMessage({ id: "m", content: [{ type: "text", text }] })],
  "a record": (content) => ({ "/a.md": { content, modified: content.length }, "/b.md": { content: "b" } }),
  "a record with another long text": (text) => ({ text, other: prose(randomFor(3), 2 * LENGTH) }),
  "a list": (text) => ["title", text, 1],
  "a Map": (text) => new Map([["a.md", text]]),
  "a list of lines": (text) => text.split(". "),
};

const BINARY = {
  ...Object.fromEntries(
    [Uint8Array, Int8Array, Uint8ClampedArray, Uint16Array, Int16Array, Uint32Array, Int32Array, Float32Array]
      .concat([Float64Array, BigUint64Array, BigInt64Array, DataView] as [])
      .map((View) => [View.name, ({ buffer }) => new View(buffer)]),
  ),
  ArrayBuffer: ({ buffer }) => buffer,
  Blob: (bytes) => new Blob([bytes], { type: "audio/wav" }),
  File: (bytes) => new File([bytes], "a.wav", { lastModified: 1 }),
};

export function piecesSuite(harness: Harness): void {
  it.each(Object.entries(TEXTS))("stores little more than an edit to a text of %s", async (_, make) => {
    const store = await harness.open();
    const versions = versionsOf(make(randomFor(2), LENGTH), editText);
    expect(await putAll(store, versions)).toBeLessThan(MAX_STEP);
    expect(await readAll(store.saver())).toEqual(versions);
  });

  it.each(Object.entries(PLACES))("stores little more than an edit to a text in %s", async (_, place) => {
    const store = await harness.open();
    const versions = texts().map((text) => place(text));
    expect(await putAll(store, versions)).toBeLessThan(MAX_STEP);
    expect(await readAll(store.saver())).toEqual(versions);
  });

  it.each(Object.entries(BINARY))("stores little more than an edit to the bytes of a %s", async (_, make) => {
    const store = await harness.open();
    const versions = versionsOf(randomFor(2).bytes(LENGTH), editBytes, 2).map(make);
    expect(await putAll(store, versions)).toBeLessThan(MAX_STEP);
    const found = await readAll(store.saver());
    expect(await Promise.all(found.map(describeBinary))).toEqual(await Promise.all(versions.map(describeBinary)));
  });

  it.each(Object.entries({ ...TEXTS, bytes: undefined }))(
    "encrypts little more than an edit to %s",
    async (_, make) => {
      const store = await harness.open();
      const random = randomFor(2);
      const versions = make
        ? versionsOf(make(random, LENGTH), editText, 12)
        : versionsOf(random.bytes(LENGTH), editBytes, 12);
      expect(await putAll(store, versions, ENCRYPTED)).toBeLessThan(MAX_ENCRYPTED_STEP);
      expect(await readAll(store.saver(ENCRYPTED))).toEqual(versions);
    },
  );

  it.each([
    ["encryption", ENCRYPTED],
    ["a serde", { serde: new InMemorySaver().serde }],
  ])("stores little more than an edit with %s", async (_, options) => {
    const store = await harness.open();
    expect(await putAll(store, texts(), options)).toBeLessThan(MAX_STEP);
    expect(await readAll(store.saver(options))).toEqual(texts());
  });

  it("shares a text with a pending write, with a result that quotes it, and with a text that it is moved within", async () => {
    const store = await harness.open();
    const [file, edited] = texts();
    const config = await put(store.saver(), at("t"), "a", { file });
    const before = (await store.saver().usage()).bytes;
    const quote = new ToolMessage({ content: `The file:\n${edited}\nIt ends here.`, tool_call_id: "call" });
    const writes = Object.entries({ file: edited, messages: [quote], moved: file.slice(9000) + file.slice(0, 9000) });
    await store.saver().putWrites(config, writes, "task");
    expect((await store.saver().usage()).bytes - before).toBeLessThan(MAX_STEP);
    expect((await store.saver().getTuple(config)).pendingWrites.map(([, ...write]) => write)).toEqual(writes);
  });

  it("shares a text that format 1 stored", async () => {
    const store = await harness.open();
    await loadSpecimen(store, 1);
    const saver = store.saver();
    const { files } = await valuesAt(saver, at(SPECIMEN, "c4"));
    const value = `${files.file0.slice(0, 9000)} edited ${files.file0.slice(9000)}`;
    const before = (await saver.usage()).bytes;
    await put(saver, at(SPECIMEN, "c4"), "d", { value });
    expect((await saver.usage()).bytes - before).toBeLessThan(MAX_STEP);
    expect(await valuesAt(store.saver(), at(SPECIMEN, "d"))).toEqual({ value });
  });

  it("stores new content whole, in no more rows than its size needs", async () => {
    const store = await harness.open();
    const saver = store.saver();
    const first = await put(saver, at("t"), "a", { value: randomFor(1).bytes(1_000_000) });
    await put(saver, first, "b", { value: randomFor(2).bytes(1_000_000) });
    const keys = await allKeys(store.backend());
    const count = (pattern) => keys.filter((key) => pattern.test(key)).length;
    expect([count(/^t \S+ b /), count(/^c /)]).toEqual([2, 2 * Math.ceil(1_000_000 / 60_000)]);
  });

  it("copies, exports, imports, verifies and prunes a text in many pieces", async () => {
    const saver = (await harness.open()).saver();
    const versions = texts(40);
    let config = at("t");
    for (const [step, value] of versions.entries()) config = await put(saver, config, idOf(step), { value });
    await saver.copyThread("t", "copy");
    await saver.importThread(await exportBytes(saver, "t"), { threadId: "import" });
    await saver.pruneThread("t", { keepLast: 2 });
    await saver.close();
    for (const [threadId, kept] of Object.entries({ copy: versions, import: versions, t: versions.slice(-2) })) {
      expect(await saver.verify(threadId)).toEqual({ ok: true, problems: [] });
      expect(await readAll(saver, threadId)).toEqual(kept);
    }
  });

  it("lets a prune free a text of which less than half is still in use", async () => {
    const store = await harness.open();
    const random = randomFor(1);
    const bytes = random.bytes(LENGTH);
    const replaced = Uint8Array.of(...bytes.subarray(0, 0.4 * LENGTH), ...random.bytes(0.6 * LENGTH));
    await putAll(store, [bytes, replaced, editBytes(random, replaced)]);
    expect((await store.saver().usage()).bytes).toBeLessThan(2 * LENGTH + 2 * MAX_STEP);
    await store.saver().pruneThread("t", { keepLast: 1 });
    expect((await store.saver().usage()).bytes).toBeLessThan(LENGTH + 2 * MAX_STEP);
  });

  it("edits a text at the size limit, and refuses to import pieces that add up to more", async () => {
    const store = await harness.open();
    const limited = { maxValueBytes: LENGTH };
    const [file] = texts(0);
    const edited = file.replaceAll(/(.{500})./g, "$1#");
    await putAll(store, [file, edited], limited);
    expect(await valuesAt(store.saver(limited), at("t"))).toEqual({ value: edited });

    const bytes = randomFor(1).bytes(0.6 * LENGTH);
    for (const values of [
      [file, `${file}!`],
      [bytes, Uint8Array.of(...bytes, ...bytes)],
    ]) {
      const source = new InMemorySaver();
      await putAll({ saver: () => source }, values);
      const importing = store.saver(limited).importThread(await exportBytes(source, "t"), { threadId: "import" });
      await expectError(importing, "limit_exceeded");
    }
  });
}
