import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { describe, expect, it } from "vitest";
import { allKeys, commit } from "../support/backends.js";
import {
  at,
  collect,
  contentsOf,
  expectError,
  exportBytes,
  listIds,
  put,
  putChain,
  text,
  threadIds,
  valuesAt,
} from "../support/checkpoints.js";
import type { Harness } from "../support/harness.js";
import { pauseThread, RESUMED, resumeThread } from "../support/paused.js";
import { interceptedSaver, meteredSaver, rowsOf, SMALL_LIMITS } from "../support/probes.js";

function streamOf(bytes, chunkLength) {
  let at = 0;
  return new ReadableStream({
    pull: (controller) =>
      at < bytes.length ? controller.enqueue(bytes.slice(at, (at += chunkLength))) : controller.close(),
  });
}

export function copySuite(harness: Harness): void {
  it("makes a copy that outlives its source, and resumes", async () => {
    const store = await harness.open();
    const saver = store.saver();
    await pauseThread(saver);
    await saver.updateThread("t", { title: "Trip" });
    await put(saver, at("other"), "c");
    const contents = await contentsOf(saver, "t");
    await saver.copyThread("t", "copy");
    await saver.deleteThread("t");
    expect(await collect(saver.listThreads())).toMatchObject([{ threadId: "copy", metadata: { title: "Trip" } }, {}]);
    expect(await contentsOf(store.saver(), "copy")).toEqual(contents);
    expect(await resumeThread(store.saver(), "copy")).toEqual(RESUMED);
    expect((await saver.verify("copy")).ok).toBe(true);
  });

  it("keeps the order of a thread from a slow clock, and of what is added to the copy", async () => {
    const saver = (await harness.open()).saver();
    let config = at("t");
    for (const id of ["m", "c", "a"]) config = await put(saver, config, id, { id });
    await saver.copyThread("t", "copy");
    await put(saver, at("copy", "c"), "b");
    expect(await listIds(saver, at("copy"))).toEqual(["b", "a", "c", "m"]);
    expect(await listIds(saver, at("t"))).toEqual(["a", "c", "m"]);
  });

  it("refuses an unknown source and an existing target", async () => {
    const store = await harness.open();
    const saver = store.saver();
    for (const id of ["a", "b"]) await put(saver, at(id), id);
    const before = await rowsOf(store);
    await expectError(saver.copyThread("unknown", "c"), "thread_not_found", '"unknown"');
    await expectError(saver.copyThread("a", "b"), "thread_exists", '"b"');
    await expectError(saver.copyThread("a", "a"), "thread_exists", '"a"');
    await expectError(exportBytes(saver, "unknown"), "thread_not_found", '"unknown"');
    expect(await rowsOf(store)).toEqual(before);
  });

  it("gives way to a thread that takes the target's id meanwhile", async () => {
    const store = await harness.open();
    await putChain(store.saver(), "t", 3);
    let rival;
    const saver = interceptedSaver(store, async (_, send) => {
      rival ??= await put(store.saver(), at("copy"), "rival");
      return send();
    });
    await expectError(saver.copyThread("t", "copy"), "thread_exists");
    expect(await listIds(saver, at("copy"))).toEqual(["rival"]);
    expect((await saver.usage()).bytes).toBe((await saver.usage("t")).bytes + (await saver.usage("copy")).bytes);
  });

  it("copies a whole thread while its source is pruned", async () => {
    const store = await harness.open();
    await putChain(store.saver(), "t", 8, { keep: 1 });
    const backend = store.backend();
    const read = backend.read.bind(backend);
    let scans = 0;
    backend.read = async (request) => {
      if (request.scans.length > 0 && ++scans === 2) await store.saver().pruneThread("t", { keepLast: 2 });
      return read(request);
    };
    await meteredSaver(backend).saver.copyThread("t", "copy");
    expect(await contentsOf(store.saver(), "copy")).toEqual(await contentsOf(store.saver(), "t"));
    expect(await listIds(store.saver(), at("copy"))).toHaveLength(2);
  });

  it("names the source when that is damaged", async () => {
    const store = await harness.open();
    await putChain(store.saver(), "t", 2);
    await commit(store.backend(), { deletes: (await allKeys(store.backend())).filter((key) => key.includes(" b ")) });
    const before = await rowsOf(store);
    await expectError(store.saver().copyThread("t", "copy"), "damaged", 'Thread "t"');
    await expectError(exportBytes(store.saver(), "t"), "damaged", 'Thread "t"');
    expect(await rowsOf(store)).toEqual(before);
  });

  it("fills its commits, however large the values are", async () => {
    const store = await harness.open();
    await putChain(store.saver(), "t", 12, { itemLength: 40_000 });
    const { saver, meter } = meteredSaver(store.backend());
    await saver.copyThread("t", "copy");
    expect(meter.commits).toBe(2);
  });
}

export function exportSuite(harness: Harness): void {
  it("moves a paused thread from memory to this store and back", async () => {
    const [first, last] = [new InMemorySaver(), new InMemorySaver()];
    const store = await harness.open();
    await pauseThread(first);
    await first.updateThread("t", { title: "Trip" });
    expect(await store.saver().importThread(first.exportThread("t"))).toBe("t");
    expect(await last.importThread(store.saver().exportThread("t"), { threadId: "back" })).toBe("back");
    expect(await contentsOf(last, "back")).toEqual(await contentsOf(first, "t"));
    const [{ createdAt, metadata }] = await collect(first.listThreads());
    expect(await collect(last.listThreads())).toMatchObject([{ createdAt, metadata }]);
    expect([await resumeThread(store.saver()), await resumeThread(last, "back")]).toEqual([RESUMED, RESUMED]);
  });

  it("keeps the sharing, in the file and in what is added after", async () => {
    const source = new InMemorySaver();
    const { config, items } = await putChain(source, "t", 50, { itemLength: 2000 });
    const file = await exportBytes(source, "t");
    expect(file.length).toBeLessThan(1.3 * 50 * 2000);
    const saver = (await harness.open()).saver();
    await saver.importThread(file);
    await put(saver, config, "d", { items: [...items, "one more"] });
    expect((await saver.usage("t")).bytes).toBeLessThan(1.3 * 50 * 2000);
  });

  it("takes bytes, a buffer, a Blob and a stream in any pieces, under any limits", async () => {
    const source = new InMemorySaver();
    await put(source, at("t"), "c", { large: text(1, 70_000) });
    const file = await exportBytes(source, "t");
    const padded = Uint8Array.from([0, ...file, 0]).subarray(1, -1);
    const { saver } = meteredSaver((await harness.open()).backend(), { limits: SMALL_LIMITS });
    for (const [n, form] of [padded, file.buffer, new Blob([file]), streamOf(file, 97)].entries()) {
      await saver.importThread(form, { threadId: n });
      expect(await valuesAt(saver, at(n))).toEqual({ large: text(1, 70_000) });
    }
    await expectError(saver.importThread("thread.bin"), "invalid_argument", "Blob");
  });

  it("exports the thread as it was when reading began", async () => {
    const store = await harness.open();
    const { config, items } = await putChain(store.saver(), "t", 3);
    const before = await contentsOf(store.saver(), "t");
    const reader = store.saver().exportThread("t").getReader();
    const parts = [(await reader.read()).value];
    await store.saver().putWrites(config, [["items", [text(8)]]], "task");
    await put(store.saver(), config, "d", { items: [...items, text(8)] });
    for (let next = await reader.read(); !next.done; next = await reader.read()) parts.push(next.value);
    const target = new InMemorySaver();
    await target.importThread(new Blob(parts));
    expect(await contentsOf(target, "t")).toEqual(before);
  });

  describe("changes nothing for", () => {
    async function refuses(spoil, code, words, length = 2) {
      const source = new InMemorySaver();
      await putChain(source, "t", length, { itemLength: 2000 });
      const file = await exportBytes(source, "t");
      const store = await harness.open();
      const { saver } = meteredSaver(store.backend(), { limits: SMALL_LIMITS });
      await put(saver, at("other"), "c");
      const before = await rowsOf(store);
      for (const bad of spoil(file)) await expectError(saver.importThread(bad), code, words);
      expect(await rowsOf(store)).toEqual(before);
      await saver.importThread(file);
      expect(await threadIds(saver)).toEqual(["t", "other"]);
    }
    /** The first and last bytes of a file, and some in between. */
    const places = ({ length }) => [
      10,
      13,
      14,
      17,
      18,
      30,
      length >> 3,
      length >> 1,
      length - 14,
      length - 13,
      length - 1,
    ];

    it("a file that is cut", () =>
      refuses((file) => places(file).map((end) => file.slice(0, end)), "invalid_export", "cut short"));

    it("a file with a changed bit", () =>
      refuses((file) => places(file).map((at) => file.with(at, file[at] ^ 4)), "invalid_export", "damaged"));

    it("a long file that is cut after some of it was written", () =>
      refuses((file) => [file.slice(0, -1)], "invalid_export", "cut short", 30));

    it("a file with more after its end", () =>
      refuses((file) => [new Blob([file, file])], "invalid_export", "after its end"));

    it("a foreign file, or one that was saved as text", () =>
      refuses(
        (file) => ["", '{"messages":[]}', new TextDecoder().decode(file)].map((content) => new Blob([content])),
        "invalid_export",
        "is not an exported thread",
      ));

    it("a newer file", () => refuses((file) => [file.with(9, 3)], "newer_format", "Update this package"));

    it("a stream that fails", () =>
      refuses(
        () => [new ReadableStream({ pull: (controller) => controller.error(new Error("offline")) })],
        "invalid_export",
        "offline",
      ));

    it("an existing target", async () => {
      const store = await harness.open();
      await putChain(store.saver(), "t", 2);
      const before = await rowsOf(store);
      await expectError(store.saver().importThread(await exportBytes(store.saver(), "t")), "thread_exists", '"t"');
      expect(await rowsOf(store)).toEqual(before);
    });
  });
}
