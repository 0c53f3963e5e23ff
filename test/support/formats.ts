// For tests of the storage formats, and of upgrades.
import { expect } from "vitest";
import { crc32, crc32OfText, equalBytes, writeUint32 } from "../../src/base/bytes.js";
import { decodeCbor, encodeCbor } from "../../src/codec/cbor.js";
import { sealRows } from "../../src/storage/envelope.js";
import { FORMAT_KEY, FORMAT_VERSION } from "../../src/storage/format.js";
import { allRows, commit, get } from "./backends.js";

/** Goes by the byte that docs/internals/format.md calls the encoding. */
export const isCompressed = ({ value }) => value[4] > 2;

/** A row as someone with access to the store could make it, with a checksum that holds. */
export function forge(key, bytes) {
  const value = bytes.slice();
  writeUint32(value, 0, crc32(value.subarray(4), crc32OfText(key)));
  return { key, value };
}

/** What the store's format record says. */
export async function formatOf(backend) {
  const value = await get(backend, FORMAT_KEY);
  return value && decodeCbor(value.subarray(5))[0];
}

/**
 * Makes a store, or an empty backend, one of format 2. That format stores threads as the current one does, so this is
 * faithful where no `durableThread` or server has run.
 */
export async function markAsFormat2(backend) {
  const value = await get(backend, FORMAT_KEY);
  const [, ...rest] = value ? decodeCbor(value.subarray(5)) : [2, undefined];
  await commit(backend, { puts: await sealRows([{ key: FORMAT_KEY, value: encodeCbor([2, ...rest]) }], undefined) });
}

/** No write may add a row to a store, or change one, and leave its format as it was `before`. */
export async function expectWritesUpgraded(backend, before, where?) {
  const known = new Map(before.map(({ key, value }) => [key, value]));
  const written = (await allRows(backend)).some(({ key, value }) => !equalBytes(known.get(key), value));
  if (written) expect(await formatOf(backend), where).toBe(FORMAT_VERSION);
}
