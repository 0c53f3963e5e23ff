import { expect, it } from "vitest";
import { FORMAT_KEY } from "../../src/storage/format.js";
import { headKey } from "../../src/threads/schema/keys.js";
import { allKeys, allRows, commit, textOf } from "../support/backends.js";
import {
  at,
  collect,
  contentsOf,
  expectError,
  idOf,
  put,
  putChain,
  text,
  threadIds,
  valuesAt,
} from "../support/checkpoints.js";
import { counter, deltaLog, run } from "../support/graphs.js";
import type { Harness } from "../support/harness.js";
import { sizeOfRows } from "../support/probes.js";

const SPOIL = {
  missing: ({ key }) => ({ deletes: [key] }),
  damaged: ({ key, value }) => ({ puts: [{ key, value: value.with(-1, value.at(-1) ^ 1) }] }),
};

async function rowWith(backend, words) {
  return (await allRows(backend)).find((row) => textOf(row).includes(words));
}

const affected = ({ checkpoints }) => checkpoints.map(({ checkpointId }) => checkpointId).sort();

export function integritySuite(harness: Harness): void {
  it("measures each thread, and the store, to the byte", async () => {
    const store = await harness.open();
    const saver = store.saver();
    expect([await saver.usage(), await saver.usage("a")]).toEqual(Array(2).fill({ bytes: 0, checkpoints: 0 }));
    await putChain(saver, "a", 3);
    await put(saver, at("a", undefined, "sub:1"), "s");
    await saver.updateThread("a", { title: "Trip" });
    const stored = async () => sizeOfRows((await allRows(store.backend())).filter(({ key }) => key !== FORMAT_KEY));
    const first = await stored();
    await putChain(saver, "b", 2, { itemLength: 100_000 });
    expect(await saver.usage("a")).toEqual({ bytes: first, checkpoints: 4 });
    expect(await saver.usage("b")).toEqual({ bytes: (await stored()) - first, checkpoints: 2 });
    expect(await saver.usage()).toEqual({ bytes: await stored(), checkpoints: 6 });
  });

  it.each(["missing", "damaged"])("names the checkpoints that a %s item reaches, and reads the rest", async (kind) => {
    const store = await harness.open();
    await putChain(store.saver(), "t", 8, { keep: 2 });
    const row = await rowWith(store.backend(), text(3));
    await commit(store.backend(), SPOIL[kind](row));
    const { ok, problems } = await store.saver().verify("t");
    expect([ok, problems]).toMatchObject([false, [{ record: row.key, kind }]]);
    // The checkpoint before the item's first holds it as a write.
    expect(affected(problems[0])).toEqual([2, 3, 4].map(idOf));
    for (const step of [2, 3, 4]) await expectError(store.saver().getTuple(at("t", idOf(step))), "damaged", "verify()");
    expect((await valuesAt(store.saver(), at("t"))).items).toHaveLength(2);
  });

  it("names the later checkpoints whose DeltaChannel rests on a damaged write", async () => {
    const store = await harness.open();
    for (const word of [text(1), "b"]) await counter(store.saver(), deltaLog()).invoke({ log: [word] }, run());
    await commit(store.backend(), SPOIL.damaged(await rowWith(store.backend(), text(1))));
    expect(affected((await store.saver().verify("t")).problems[0])).toHaveLength(6);
    await expectError(counter(store.saver(), deltaLog()).getState(run()), "damaged");
  });

  it.each(["missing", "damaged"])("notices any %s row, and can still delete the thread", async (kind) => {
    const store = await harness.open();
    const backend = store.backend();
    const { config } = await putChain(store.saver(), "t", 2);
    await put(store.saver(), config, "a slow clock", { large: text(1, 70_000) });
    await store.saver().updateThread("t", { title: "Trip" });
    const rows = (await allRows(backend)).filter(({ key }) => key !== FORMAT_KEY);
    // Nothing points at writes or at metadata, so their absence cannot be told from their never having been.
    const noticeable = rows.filter(({ key }) => kind === "damaged" || !/^(m|t \S+ w) /.test(key));
    expect(noticeable.length).toBeGreaterThan(10);
    for (const row of noticeable) {
      await commit(backend, SPOIL[kind](row));
      const { problems } = await store.saver().verify("t");
      expect(problems).toContainEqual(expect.objectContaining({ record: row.key, kind }));
      await store.saver().deleteThread("t");
      expect([row.key, await allKeys(backend)]).toEqual([row.key, [FORMAT_KEY]]);
      await commit(backend, { puts: rows });
    }
    expect(await store.saver().verify("t")).toEqual({ ok: true, problems: [] });
  });

  it("takes no lost checkpoint for the end of the history", async () => {
    const store = await harness.open();
    const backend = store.backend();
    await putChain(store.saver(), "t", 3);
    const rows = (await allRows(backend)).filter(({ key }) => /^t \S+ s /.test(key));
    expect(rows).toHaveLength(3);
    for (const row of rows) {
      await commit(backend, SPOIL.missing(row));
      await expectError(contentsOf(store.saver(), "t"), "damaged", "missing");
      if (row === rows[2]) await expectError(store.saver().getTuple(at("t")), "damaged", "missing");
      await commit(backend, { puts: [row] });
    }
  });

  it("lists threads again once one whose head was lost is deleted", async () => {
    const store = await harness.open();
    for (const id of ["lost", "whole"]) await putChain(store.saver(), id, 1);
    await commit(store.backend(), { deletes: [headKey("lost")] });
    await expectError(collect(store.saver().listThreads()), "damaged", 'Thread "lost"');
    await store.saver().deleteThread("lost");
    expect(await threadIds(store.saver())).toEqual(["whole"]);
  });
}
