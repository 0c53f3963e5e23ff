// For tests of the two storage formats, and of stores that hold both.
import { expect } from "vitest";
import { crc32, crc32OfText, writeUint32 } from "../../src/base/bytes.js";
import { decodeCbor } from "../../src/codec/cbor.js";
import { FORMAT_KEY } from "../../src/storage/format.js";
import { allRows, get } from "./backends.js";

/** Goes by the byte that docs/format.md calls the encoding. */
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

/** The format record must never understate what the store holds. */
export async function expectFormatCoversRows(backend, where?) {
  const compressed = (await allRows(backend)).filter(isCompressed);
  if (compressed.length > 0) expect(await formatOf(backend), where).toBe(2);
}

/** Stands in for a saver that is upgraded after so many puts, so that its threads hold rows of both formats. */
export function upgradedAfter(puts: number, saverWith) {
  const [before, after] = [saverWith({ format: 1 }), saverWith({ format: 2 })];
  return {
    put: (...args) => (puts-- > 0 ? before : after).put(...args),
    putWrites: (...args) => (puts >= 0 ? before : after).putWrites(...args),
    updateThread: (...args) => after.updateThread(...args),
  };
}
