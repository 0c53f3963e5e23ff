import type { Commit, KeyRange, ReadRequest, ReadResult, Row } from "../backend/backend.js";
import { compareKeys } from "../backend/keys.js";
import { equalBytes } from "../base/bytes.js";
import { assertEqual } from "./assert.js";
import { assertHolds, type Check, type Checks, EVERYTHING } from "./fixture.js";
import { seeded } from "./seeded.js";

/** The Backend contract, as plainly as it can be written. */
class Model {
  readonly rows = new Map<string, Uint8Array>();

  rowsIn({ start, end }: KeyRange): Row[] {
    const rows = Array.from(this.rows, ([key, value]) => ({ key, value }));
    return rows.filter(({ key }) => key >= start && key < end).sort((a, b) => compareKeys(a.key, b.key));
  }

  read({ keys, scans }: ReadRequest): ReadResult {
    return {
      values: keys.map((key) => this.rows.get(key)),
      scans: scans.map((scan) => (scan.reverse ? this.rowsIn(scan).reverse() : this.rowsIn(scan)).slice(0, scan.limit)),
    };
  }

  commit({ expect, deleteRanges, deletes, puts }: Commit): boolean {
    if (!expect.every(({ key, value }) => equalBytes(this.rows.get(key), value))) return false;
    for (const { key } of deleteRanges.flatMap((range) => this.rowsIn(range))) this.rows.delete(key);
    for (const key of deletes) this.rows.delete(key);
    for (const { key, value } of puts) this.rows.set(key, value);
    return true;
  }
}

const CHARACTERS = ' "0Aa\\~';

function agreesWithModel(seed: number): Check {
  return async (fixture) => {
    const backends = await fixture.twoUsers();
    const model = new Model();
    const { below, pick, bytes, some } = seeded(seed);
    const key = (): string => [pick(CHARACTERS), ...some(2, () => pick(CHARACTERS))].join("");
    const range = (): KeyRange => {
      const [start, end] = [key(), key()].sort() as [string, string];
      return { start, end: start === end || below(2) ? `${start}~` : end };
    };
    const expected = (key: string) => (below(5) ? model.rows.get(key) : pick([undefined, bytes(below(2))]));
    const mostPuts = Math.min(20, backends[0].limits.batchRows - 6);

    for (let step = 0; step < 100; step++) {
      const change = {
        expect: some(2, key).map((key) => ({ key, value: expected(key) })),
        deleteRanges: below(4) ? [] : some(3, range),
        deletes: some(3, key),
        puts: [...new Set(some(mostPuts, key))].map((key) => ({ key, value: bytes(below(6)) })),
      };
      assertEqual(await pick(backends).commit(change), model.commit(change), `the result of commit ${step}`);

      const scans = some(6, () => ({ ...range(), limit: 1 + below(12), reverse: pick([true, false, undefined]) }));
      const request = { keys: some(6, key), scans };
      assertEqual(await pick(backends).read(request), model.read(request), `read ${step}: result`);
    }
    await assertHolds(backends[0], model.rowsIn(EVERYTHING));
  };
}

export const MODEL: Checks = {
  "agrees with a plain map through random calls (seed 1)": agreesWithModel(1),
  "agrees with a plain map through random calls (seed 2)": agreesWithModel(2),
  "agrees with a plain map through random calls (seed 3)": agreesWithModel(3),
};
