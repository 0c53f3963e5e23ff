import { StringPromptValue } from "@langchain/core/prompt_values";
import { EdgeSaver, EdgeStore, migrate } from "langgraph-checkpoint-edge";
import { describe, expect, it } from "vitest";
import { FORMAT_KEY } from "../../src/storage/format.js";
import { EDITED, expectEdited, writeEdited } from "../released/edited.js";
import { allKeys, allRows, commit, EVERYTHING, wrapBackend } from "../support/backends.js";
import {
  at,
  contentsOf,
  expectError,
  exportBytes,
  idOf,
  put,
  putChain,
  text,
  threadIds,
  valuesAt,
} from "../support/checkpoints.js";
import { expectFormatCoversRows, forge, formatOf, isCompressed } from "../support/formats.js";
import type { Harness } from "../support/harness.js";
import { fault, interceptedSaver, meteredSaver, rowsOf, SMALL_LIMITS } from "../support/probes.js";
import { seeded } from "../support/seeded.js";

const ENCRYPTED = { encryption: { key: new Uint8Array(32).fill(7) } };
const LARGE = text(1, 40_000);

/** Every kind of first write, small and staged. Each is safe to repeat. */
const FIRST_WRITES = {
  "a put": (saver) => put(saver, at("t", idOf(1)), "next", { note: text(9, 900) }),
  "a large put": (saver) => put(saver, at("t", idOf(1)), "next", { file: LARGE }),
  "a write": (saver) => saver.putWrites(at("t", idOf(1)), [["note", text(9, 900)]], "other"),
  "an update": (saver) => saver.updateThread("t", { title: text(9, 900) }),
  "a copy": (saver) => saver.deleteThread("copy").then(() => saver.copyThread("t", "copy")),
  "an item": (saver) => new EdgeStore(saver).put(["notes"], "a", { note: text(9, 900) }),
  "a large item": (saver) => new EdgeStore(saver).put(["notes"], "a", { LARGE }),
};

export function formatsSuite(harness: Harness): void {
  async function inFormat1(options = {}) {
    const store = await harness.open();
    await putChain(store.saver({ ...options, format: 1 }), "t", 2, { itemLength: 7000 });
    return store;
  }

  it.each([0, 3, 1.5, "1", true])("refuses the format %j", async (format) => {
    const store = await harness.open();
    await expectError(() => store.saver({ format }), "invalid_argument", "format must be");
  });

  it("writes nothing of format 2 under format: 1, nor in its export files", async () => {
    const store = await inFormat1();
    const saver = store.saver({ format: 1 });
    for (const write of Object.values(FIRST_WRITES)) await write(saver);
    await writeEdited(saver);
    expect([await formatOf(store.backend()), (await allRows(store.backend())).some(isCompressed)]).toEqual([1, false]);
    expect([(await exportBytes(saver, EDITED))[9], (await exportBytes(store.saver(), EDITED))[9]]).toEqual([1, 2]);
  });

  it("upgrades no store by reading, exporting or deleting", async () => {
    const store = await inFormat1();
    await new EdgeStore(store.saver({ format: 1 })).put(["notes"], "a", {});
    const saver = store.saver();
    await Promise.all([contentsOf(saver, "t"), saver.verify("t"), exportBytes(saver, "t"), threadIds(saver)]);
    await saver.deleteThread("t");
    await new EdgeStore(saver).delete(["notes"], "a");
    expect([await formatOf(store.backend()), await allKeys(store.backend())]).toEqual([1, [FORMAT_KEY]]);
  });

  it("upgrades each scope by itself", async () => {
    const store = await harness.open();
    for (const scope of ["a", "b"]) await put(store.saver({ scope, format: 1 }), at("t"), "c");
    await put(store.saver({ scope: "a" }), at("t", "c"), "d");
    const formats = (await allRows(store.backend())).filter(({ key }) => key.startsWith("F "));
    expect(formats.map(({ value }) => value[6])).toEqual([2, 1]);
  });

  describe.each([
    ["a plain store", {}],
    ["an encrypted store", ENCRYPTED],
  ])("in %s", (_, options) => {
    it("upgrades in the commit of the first write, and rewrites nothing else", async () => {
      const store = await inFormat1(options);
      const before = await rowsOf(store);
      const { saver, meter } = meteredSaver(store.backend(), options);
      await put(saver, at("other"), "c", { note: text(9, 900) });
      const after = new Set(await rowsOf(store));
      expect(before.filter((row) => !after.has(row)).map((row) => row.split("=")[0])).toEqual([FORMAT_KEY]);
      expect([meter.commits, await formatOf(store.backend())]).toEqual([1, 2]);
      expect((await allRows(store.backend())).some(isCompressed)).toBe(true);
      await expectError(() => store.saver(options.encryption ? {} : ENCRYPTED).getTuple(at("t")), "wrong_key");
    });

    it.each(Object.keys(FIRST_WRITES))("survives a fault at each commit of an upgrade by %s", async (name) => {
      const store = await inFormat1(options);
      const backend = store.backend();
      const [puts, before] = [await allRows(backend), await contentsOf(store.saver(options), "t")];
      for (let step = 0, reached = true; reached; step++) {
        await commit(backend, { deleteRanges: [EVERYTHING], puts });
        let commits = 0;
        // Even steps fail before the commit takes effect, and odd ones after. The saver then stays cut off.
        const around = async (_, send) => {
          if (commits++ < step >> 1) return send();
          if (commits - 1 === step >> 1 && step % 2) await send();
          throw fault("permanent");
        };
        const failing = interceptedSaver(store, around, { ...options, limits: SMALL_LIMITS });
        const error = await FIRST_WRITES[name](failing).then(
          () => undefined,
          (thrown) => thrown,
        );
        reached = commits > step >> 1;
        expect(error?.code, `step ${step}`).toBe(reached ? "storage_failed" : undefined);
        expect(await formatOf(backend), `step ${step}`).toBe(step === 0 ? 1 : 2);
        await expectFormatCoversRows(backend, `step ${step}`);
        expect((await contentsOf(store.saver(options), "t")).at(-1), `step ${step}`).toEqual(before.at(-1));

        await FIRST_WRITES[name](store.saver(options));
        expect((await allRows(backend)).some(isCompressed), `step ${step}`).toBe(true);
        expect(await store.saver(options).verify("t"), `step ${step}`).toEqual({ ok: true, problems: [] });
      }
    });

    it("lets savers of both formats race for the upgrade, and never goes back", async () => {
      const store = await inFormat1(options);
      const savers = [1, 2, 2, 1].map((format) => store.saver({ ...options, format }));
      await Promise.all(savers.map((saver) => saver.getTuple(at("t"))));
      await Promise.all(savers.map((saver, i) => put(saver, at(`t${i}`), "c", { note: text(i, 900) })));
      await put(savers[0], at("t1", "c"), "d", { note: text(1, 900) });
      expect(await formatOf(store.backend())).toBe(2);
      for (const i of savers.keys()) expect(await valuesAt(savers[3], at(`t${i}`))).toEqual({ note: text(i, 900) });
    });

    it("reports a forged encoding or size as damage", async () => {
      const store = await harness.open();
      await put(store.saver(options), at("t"), "c", { note: text(1, 900) });
      const row = (await allRows(store.backend())).find(isCompressed);
      // The encoding is byte 4. In a plain row the stated size follows it.
      for (const [place, by] of [
        [4, -2],
        [5, 20],
        [5, -1],
      ]) {
        await commit(store.backend(), { puts: [forge(row.key, row.value.with(place, row.value[place] + by))] });
        await expectError(() => store.saver(options).getTuple(at("t")), "damaged", row.key);
      }
      await commit(store.backend(), { puts: [forge(row.key, row.value.with(4, 5))] });
      await expectError(() => store.saver(options).getTuple(at("t")), "newer_format", "Update this package");
    });

    it("takes no more room for an image than format 1 does", async () => {
      const image = seeded(1).bytes(30_000);
      const values = { image, base64: btoa(String.fromCharCode(...image)) };
      const sizes = [];
      // Format 2 goes first, since a counter in the head grows by a digit now and then.
      for (const format of [2, 1]) {
        const saver = (await harness.open()).saver({ ...options, format });
        await put(saver, at("t"), "c", values);
        sizes.push((await saver.usage("t")).bytes);
      }
      expect(sizes[0]).toBeLessThanOrEqual(sizes[1]);
    });
  });

  it("upgrades again if a format 1 backup is restored under a write of several commits", async () => {
    const store = await inFormat1();
    const backend = store.backend();
    const { value } = (await allRows(backend)).find(({ key }) => key === FORMAT_KEY);
    const stale = [];
    // The worst case: before every commit, only the format record has gone back.
    const restoring = wrapBackend(backend, {
      limits: SMALL_LIMITS,
      async commit(change) {
        const accepted = await backend.commit(change);
        if (accepted && change.puts.some(isCompressed)) stale.push((await formatOf(backend)) === 1);
        if (accepted) await commit(backend, { puts: [{ key: FORMAT_KEY, value }] });
        return accepted;
      },
    });
    for (const name of ["a large put", "a copy", "a large item"]) await FIRST_WRITES[name](new EdgeSaver(restoring));
    expect([stale.length > 6, stale.includes(true)]).toEqual([true, false]);
  });

  describe("under format: 1", () => {
    async function edited() {
      const source = await harness.open();
      await writeEdited(source.saver());
      return source;
    }

    it("imports a format 2 file that holds no pieces", async () => {
      const [source, store] = [await harness.open(), await harness.open()];
      await putChain(source.saver(), "t", 3, { itemLength: 900 });
      await store.saver({ format: 1 }).importThread(await exportBytes(source.saver(), "t"));
      expect(await contentsOf(store.saver(), "t")).toEqual(await contentsOf(source.saver(), "t"));
      expect(await formatOf(store.backend())).toBe(1);
    });

    it("refuses to import or export pieces, whatever version the file states", async () => {
      const [source, store] = [await edited(), await inFormat1()];
      const file = await exportBytes(source.saver(), EDITED);
      const before = await rowsOf(store);
      for (const version of [1, 2]) {
        const importing = store.saver({ format: 1 }).importThread(file.with(9, version));
        await expectError(importing, "newer_format", "format: 1", "migrate");
      }
      expect(await rowsOf(store)).toEqual(before);
      await expectError(exportBytes(source.saver({ format: 1 }), EDITED), "newer_format", "format: 1", "migrate");
    });

    it("stores a prompt as plain data, as 0.1.0 does, and revives one that format 2 has stored", async () => {
      const store = await harness.open();
      for (const format of [1, 2]) {
        await put(store.saver({ format }), at(`t${format}`), "c", { prompt: new StringPromptValue("Hello") });
      }
      expect((await valuesAt(store.saver(), at("t1"))).prompt).toStrictEqual({ value: "Hello" });
      expect((await valuesAt(store.saver({ format: 1 }), at("t2"))).prompt).toBeInstanceOf(StringPromptValue);
    });

    it.each(["state", "metadata"])("takes a prompt in a thread's %s only through migrate", async (place) => {
      const [source, store] = [await harness.open(), await harness.open()];
      const values = { prompt: new StringPromptValue("Hello") };
      await put(source.saver(), at("t"), "c", place === "state" ? values : {});
      if (place === "metadata") await source.saver().updateThread("t", values);
      const saver = store.saver({ format: 1 });
      await expectError(saver.importThread(await exportBytes(source.saver(), "t")), "newer_format", "migrate");
      await expectError(exportBytes(source.saver({ format: 1 }), "t"), "newer_format", "migrate");
      await migrate(source.saver(), saver);
      const moved = place === "state" ? await valuesAt(saver, at("t")) : (await saver.getThread("t")).metadata;
      expect(moved.prompt).toStrictEqual({ value: "Hello" });
    });

    it("takes a format 2 store back through migrate", async () => {
      const [source, store] = [await edited(), await harness.open()];
      const saver = store.saver({ format: 1 });
      expect(await migrate(source.saver(), saver)).toEqual({ threads: 1, checkpoints: 4 });
      await expectEdited(store.saver());
      expect([await formatOf(store.backend()), (await exportBytes(saver, EDITED))[9]]).toEqual([1, 1]);
    });
  });
}
