import { EdgeSaver, EdgeStore } from "langgraph-checkpoint-edge";
import { describe, expect, it } from "vitest";
import { FORMAT_KEY, FORMAT_VERSION } from "../../src/storage/format.js";
import { ENCRYPTED, ITEM_KEY, loadSpecimen, releasedRows } from "../released/stores.js";
import { allKeys, allRows, commit, EVERYTHING, wrapBackend } from "../support/backends.js";
import { at, contentsOf, expectError, exportBytes, put, text, threadIds, valuesAt } from "../support/checkpoints.js";
import { expectWritesUpgraded, forge, formatOf, isCompressed, markAsFormat2 } from "../support/formats.js";
import type { Harness } from "../support/harness.js";
import { fault, interceptedSaver, meteredSaver, rowsOf, SMALL_LIMITS } from "../support/probes.js";
import { seeded } from "../support/seeded.js";
import { SPECIMEN } from "../support/specimen.js";

const OLDER_FORMATS = [1, 2];
const LARGE = text(1, 40_000);

/** Every kind of first write, small and staged. Each is safe to repeat. */
const FIRST_WRITES = {
  "a put": (saver) => put(saver, at(SPECIMEN, "b6"), "next", { note: text(9, 900) }),
  "a large put": (saver) => put(saver, at(SPECIMEN, "b6"), "next", { file: LARGE }),
  "a write": (saver) => saver.putWrites(at(SPECIMEN, "b6"), [["note", text(9, 900)]], "other"),
  "an update": (saver) => saver.updateThread(SPECIMEN, { title: text(9, 900) }),
  "a copy": (saver) => saver.deleteThread("copy").then(() => saver.copyThread(SPECIMEN, "copy")),
  "an item": (saver) => new EdgeStore(saver).put(["notes"], "a", { note: text(9, 900) }),
  "a large item": (saver) => new EdgeStore(saver).put(["notes"], "a", { LARGE }),
};

export function formatsSuite(harness: Harness): void {
  async function inFormat(format: number, options = {}) {
    const store = await harness.open();
    await loadSpecimen(store, format, options);
    return store;
  }

  it.each([0, 1, 2, 3, "1", false])("refuses the option format: %j, and says what to do", async (format) => {
    const store = await harness.open();
    await expectError(
      () => store.saver({ format }),
      "invalid_argument",
      `format ${FORMAT_VERSION}`,
      "Remove the option",
    );
  });

  it("makes a new store in the current format, and export files in version 2", async () => {
    const store = await harness.open();
    await put(store.saver(), at("t"), "c");
    expect([await formatOf(store.backend()), (await exportBytes(store.saver(), "t"))[9]]).toEqual([FORMAT_VERSION, 2]);
  });

  it.each(OLDER_FORMATS)("upgrades no store of format %i by reading, exporting or deleting", async (format) => {
    const store = await harness.open();
    await commit(store.backend(), { puts: releasedRows(format).filter(({ key }) => !ITEM_KEY.test(key)) });
    const saver = store.saver();
    await Promise.all([contentsOf(saver, SPECIMEN), saver.verify(SPECIMEN), exportBytes(saver, SPECIMEN)]);
    for (const threadId of await threadIds(saver)) await saver.deleteThread(threadId);
    expect([await formatOf(store.backend()), await allKeys(store.backend())]).toEqual([format, [FORMAT_KEY]]);
  });

  it("upgrades no store by deleting its last item", async () => {
    const store = await harness.open();
    await new EdgeStore(store.saver()).put(["notes"], "a", {});
    await markAsFormat2(store.backend());
    await new EdgeStore(store.saver()).delete(["notes"], "a");
    expect([await formatOf(store.backend()), await allKeys(store.backend())]).toEqual([2, [FORMAT_KEY]]);
  });

  it("upgrades each scope by itself", async () => {
    const store = await harness.open();
    const { value } = releasedRows(2).find(({ key }) => key === FORMAT_KEY);
    await commit(store.backend(), { puts: ["F a ", "F b "].map((key) => ({ key, value })) });
    for (const scope of ["a", "b"]) await store.saver({ scope }).getTuple(at("t"));
    await put(store.saver({ scope: "a" }), at("t"), "c");
    const formats = (await allRows(store.backend())).filter(({ key }) => key.startsWith("F "));
    expect(formats.map(({ value }) => value[6])).toEqual([FORMAT_VERSION, 2]);
  });

  describe.each([
    ["a plain store", {}, 1],
    ["an encrypted store", ENCRYPTED, 2],
  ])("in %s", (_, options, sweptFormat) => {
    it.each(OLDER_FORMATS)(
      "upgrades format %i in the first write's commit, and rewrites nothing else",
      async (format) => {
        const store = await inFormat(format, options);
        const before = await rowsOf(store);
        const { saver, meter } = meteredSaver(store.backend(), options);
        await put(saver, at("other"), "c", { note: text(9, 900) });
        const after = new Set(await rowsOf(store));
        expect(before.filter((row) => !after.has(row)).map((row) => row.split("=")[0])).toEqual([FORMAT_KEY]);
        expect([meter.commits, await formatOf(store.backend())]).toEqual([1, FORMAT_VERSION]);
        const added = (await allRows(store.backend())).filter(
          ({ key }) => !before.some((row) => row.startsWith(`${key}=`)),
        );
        expect(added.some(isCompressed)).toBe(!options.encryption);
        await expectError(() => store.saver(options.encryption ? {} : ENCRYPTED).getTuple(at(SPECIMEN)), "wrong_key");
      },
    );

    it.each(Object.keys(FIRST_WRITES))("survives a fault at each commit of an upgrade by %s", async (name) => {
      const store = await inFormat(sweptFormat, options);
      const backend = store.backend();
      const oldest = () => store.saver(options).getTuple(at(SPECIMEN, "c1"));
      const [puts, before] = [await allRows(backend), await oldest()];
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
        expect(await formatOf(backend), `step ${step}`).toBe(step === 0 ? sweptFormat : FORMAT_VERSION);
        await expectWritesUpgraded(backend, puts, `step ${step}`);
        expect(await oldest(), `step ${step}`).toEqual(before);

        await FIRST_WRITES[name](store.saver(options));
        expect((await allRows(backend)).some(isCompressed), `step ${step}`).toBe(true);
        expect(await store.saver(options).verify(SPECIMEN), `step ${step}`).toEqual({ ok: true, problems: [] });
      }
    });

    it.each(OLDER_FORMATS)("lets savers race for the upgrade of format %i", async (format) => {
      const store = await inFormat(format, options);
      const savers = Array.from({ length: 4 }, () => store.saver(options));
      await Promise.all(savers.map((saver) => saver.getTuple(at(SPECIMEN))));
      await Promise.all(savers.map((saver, i) => put(saver, at(`t${i}`), "c", { note: text(i, 900) })));
      expect(await formatOf(store.backend())).toBe(FORMAT_VERSION);
      for (const i of savers.keys()) expect(await valuesAt(savers[3], at(`t${i}`))).toEqual({ note: text(i, 900) });
    });

    it("reports a forged encoding or size as damage", async () => {
      // Only format 2 compressed what it encrypted.
      const store = await inFormat(2, options);
      const row = (await allRows(store.backend())).find((each) => isCompressed(each) && each.key.includes(" b "));
      const read = () => contentsOf(store.saver(options), SPECIMEN);
      // The encoding is byte 4. In a plain row the stated size follows it.
      for (const [place, by] of [
        [4, -2],
        [5, 20],
        [5, -1],
      ]) {
        await commit(store.backend(), { puts: [forge(row.key, row.value.with(place, row.value[place] + by))] });
        await expectError(read, "damaged", row.key);
      }
      await commit(store.backend(), { puts: [forge(row.key, row.value.with(4, 5))] });
      await expectError(read, "newer_format", "Update this package");
    });

    it("compresses no part of an image, as bytes or in base64", async () => {
      const store = await harness.open();
      const image = seeded(1).bytes(30_000);
      await put(store.saver(options), at("t"), "c", { image, base64: btoa(String.fromCharCode(...image)) });
      expect((await allRows(store.backend())).filter(isCompressed)).toEqual([]);
    });
  });

  it("upgrades again if an older backup is restored under a write of several commits", async () => {
    const store = await inFormat(1);
    const backend = store.backend();
    const { value } = (await allRows(backend)).find(({ key }) => key === FORMAT_KEY);
    const stale = [];
    // The worst case: before every commit, only the format record has gone back.
    const restoring = wrapBackend(backend, {
      limits: SMALL_LIMITS,
      async commit(change) {
        const accepted = await backend.commit(change);
        if (accepted && change.puts.some(isCompressed)) stale.push((await formatOf(backend)) !== FORMAT_VERSION);
        if (accepted) await commit(backend, { puts: [{ key: FORMAT_KEY, value }] });
        return accepted;
      },
    });
    for (const name of ["a large put", "a copy", "a large item"]) await FIRST_WRITES[name](new EdgeSaver(restoring));
    expect([stale.length > 6, stale.includes(true)]).toEqual([true, false]);
  });
}
