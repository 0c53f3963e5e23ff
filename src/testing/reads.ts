import { compareKeys } from "../backend/keys.js";
import { assertEqual } from "./assert.js";
import { accept, assertHolds, type Checks, EVERYTHING, row } from "./fixture.js";

export const READS: Checks = {
  async "finds nothing in a new store"(fixture) {
    const backend = await fixture.backendWith();
    const result = await backend.read({ keys: ["a"], scans: [{ ...EVERYTHING, limit: 1 }] });
    assertEqual(result, { values: [undefined], scans: [[]] }, "result");
  },

  async "accepts an empty request"(fixture) {
    const backend = await fixture.backendWith();
    assertEqual(await backend.read({ keys: [], scans: [] }), { values: [], scans: [] }, "result");
  },

  async "answers keys in the order asked, repeats included"(fixture) {
    const [a, b] = [row("a", 1), row("b", 2)];
    const backend = await fixture.backendWith([a, b]);
    const { values } = await backend.read({ keys: ["b", "missing", "a", "b"], scans: [] });
    assertEqual(values, [b.value, undefined, a.value, b.value], "values");
  },

  async "scans from the start up to but without the end, in both directions"(fixture) {
    const backend = await fixture.backendWith(["a", "b", "c", "d", "e", "f"].map((key) => row(key)));
    const scans = [false, true].flatMap((reverse) =>
      [1, 3, 4, 5, Number.MAX_SAFE_INTEGER].map((limit) => ({ start: "b", end: "f", limit, reverse })),
    );
    const result = await backend.read({ keys: [], scans });
    const found = result.scans.map((rows) => rows.map(({ key }) => key).join(""));
    assertEqual(found.join(" "), "b bcd bcde bcde bcde e edc edcb edcb edcb", "the keys of the scans from b to f");
  },

  async "keeps apart and orders keys that a store might fold together"(fixture) {
    const printable = Array.from({ length: 95 }, (_, index) => String.fromCharCode(32 + index));
    const keys = [...printable, "a ", "a  ", "007", "7.0", "1e3", "null", "__proto__", "'; --", '\\"', "\\u0041"];
    const puts = keys.map((key, index) => row(key, index));
    const backend = await fixture.backendWith();
    for (const put of puts) await accept(backend, { puts: [put] });
    const { values } = await backend.read({ keys, scans: [] });
    const expected = puts.map(({ value }) => value);
    assertEqual(values, expected, "values");
    puts.sort((a, b) => compareKeys(a.key, b.key));
    await assertHolds(backend, puts);
  },

  async "returns every byte, an empty value, and only the viewed part of a buffer"(fixture) {
    const all = { key: "all", value: Uint8Array.from({ length: 256 }, (_, index) => index) };
    const backend = await fixture.backendWith([all, row("empty"), { key: "view", value: all.value.subarray(7, 10) }]);
    await assertHolds(backend, [all, row("empty"), row("view", 7, 8, 9)]);
    assertEqual((await backend.read({ keys: ["empty"], scans: [] })).values, [new Uint8Array()], "values");
  },

  async "returns an empty value that has no memory behind it, which a driver may take for NULL"(fixture) {
    const backend = await fixture.backendWith([{ key: "empty", value: new Uint8Array(new ArrayBuffer(0)) }]);
    await assertHolds(backend, [row("empty")]);
  },

  async "shares rows among the backends of a store, and with no other store"(fixture) {
    const [writer, reader] = await fixture.twoUsers();
    await assertHolds(reader, []);
    await accept(writer, { puts: [row("a", 1)] });
    await assertHolds(reader, [row("a", 1)]);
    await assertHolds(await fixture.backendWith(), []);
  },

  async "works again after close"(fixture) {
    const backend = await fixture.backendWith([row("a", 1)]);
    await backend.close?.();
    await accept(backend, { puts: [row("b", 2)] });
    await assertHolds(backend, [row("a", 1), row("b", 2)]);
  },
};
