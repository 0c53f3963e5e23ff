import { describe, expect, it } from "vitest";
import { loadSpecimen } from "../released/stores.js";
import { allRows, commit } from "../support/backends.js";
import { at, exportBytes, text } from "../support/checkpoints.js";
import { isCompressed } from "../support/formats.js";
import { counter, deltaLog, run } from "../support/graphs.js";
import { seeded } from "../support/seeded.js";
import { addPieces, SPECIMEN, specimenReads, writeSpecimen } from "../support/specimen.js";

const HARMS = {
  "a flipped bit": (value, { below }) => {
    const place = below(value.length);
    return value.map((byte, i) => (i === place ? byte ^ (1 << below(8)) : byte));
  },
  "a cut": (value, { below }) => value.slice(0, below(value.length)),
  "a loss": () => undefined,
};

/** Rows that no other names: the format record, and the writes of the last checkpoint. */
const UNNAMED = /^f | w {2}b6 /;

/** Checkpoints without a child, whose loss shows only in the thread's count of them. */
const LEAVES = / s (child:7|.*c4 $)/;

/** The specimen's b5 and b6 are out of id order. A record that names one knows only its id, and misses it there. */
function atItsId(key) {
  return key.replace(/ (o b5 |s {2}c4 A1) $/, " s  b5 ").replace(/ (o b6 |s {2}c4 A2) $/, " s  b6 ");
}

function outcomeOf(promise) {
  return promise.then(
    (value) => ({ value }),
    (error) => ({ error }),
  );
}

export function damageSuite(harness) {
  it("rebuilds a DeltaChannel from its snapshot, whatever is damaged before that", async () => {
    const store = await harness.open();
    const graph = () => counter(store.saver(), deltaLog(4));
    for (const word of "abcdefghi") await graph().invoke({ log: [word] }, run());
    const { values } = await graph().getState(run());
    const { key, value } = (await allRows(store.backend())).find((row) => /^t \S+ s /.test(row.key));
    await commit(store.backend(), { puts: [{ key, value: value.slice(1) }] });
    expect([(await store.saver().verify("t")).ok, (await graph().getState(run())).values]).toEqual([false, values]);
  });

  describe.each([
    ["a plain store that was upgraded", {}, 1],
    ["an encrypted store", { encryption: { key: new Uint8Array(32) } }, undefined],
  ])("in %s", (_, options, releasedFormat) => {
    it.each(Object.keys(HARMS))("%s in any record is reported by its key, and never read as a state", async (harm) => {
      const store = await harness.open();
      const backend = store.backend();
      await (releasedFormat ? loadSpecimen(store, releasedFormat) : writeSpecimen(store.saver(options)));
      await addPieces(store.saver(options));
      // Format 1 has no compressed rows of its own.
      const notes = [1, 2].map((seed) => ["notes", text(seed, 900)]);
      await store.saver(options).putWrites(at(SPECIMEN, "b6"), notes, "writer");
      const reads = Object.entries(specimenReads());
      const right = await Promise.all(reads.map(([, read]) => read(store.saver(options))));
      const lost = harm === "a loss";
      const random = seeded(1);
      const rows = (await allRows(backend)).filter(({ key }) => !(lost && UNNAMED.test(key)));
      expect(rows.length).toBeGreaterThan(40);
      if (options.encryption) expect(rows.filter(isCompressed)).toEqual([]);
      else expect(rows.filter(isCompressed).length).toBeGreaterThan(3);

      for (const row of rows) {
        const { key } = row;
        const value = HARMS[harm](row.value, random);
        await commit(backend, value ? { puts: [{ key, value }] } : { deletes: [key] });
        const saver = store.saver(options);
        const { ok, problems } = await saver.verify(SPECIMEN);
        const reported = lost && LEAVES.test(key) ? key.replace(/ s .*/, " s ") : key;
        expect([ok, problems.filter(({ record }) => record === reported).length], key).toEqual([false, 1]);
        const { kind, checkpoints } = problems.find(({ record }) => record === reported);
        const names = (lost ? [key, atItsId(key)] : [key]).map((name) => JSON.stringify(name));
        expect(kind, key).toBe(lost ? "missing" : "damaged");

        for (const [i, [name, read]] of reads.entries()) {
          const { value: found, error } = await outcomeOf(read(saver));
          const where = `${name} with ${key}`;
          if (error) {
            expect([error.code, names.some((name) => error.message.includes(name))], `${where}: ${error}`).toEqual([
              "damaged",
              true,
            ]);
            if (/^[bc]\d$/.test(name) && /^[ct] /.test(key)) {
              expect(
                checkpoints.map(({ checkpointId }) => checkpointId),
                where,
              ).toContain(name);
            }
          } else if (!(lost && isBlindSpot(key, name))) expect(found, where).toEqual(right[i]);
        }
        if (/^c |^t \S+ [bsw] /.test(key)) {
          const { error } = await outcomeOf(exportBytes(saver, SPECIMEN));
          if (!(lost && LEAVES.test(key))) expect(error?.code, `export with ${key}`).toBe("damaged");
        }
        await commit(backend, { puts: [row] });
      }
    });
  });
}

/** A read that starts from the lost record, or that does not reach the one which names it, sees only an absence. */
function isBlindSpot(key, name) {
  const [compartment, , part, , id] = atItsId(key).split(" ");
  if (compartment === "r") return name === "threads";
  if (name === "list") return part === "w" || LEAVES.test(key);
  return ["s", "o", "w"].includes(part) && name.endsWith(id);
}
