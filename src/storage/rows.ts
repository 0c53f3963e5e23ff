import type { Row } from "../backend/backend.js";
import { CheckpointError, DamageError } from "../base/errors.js";
import { encodeCbor, type Wire } from "../codec/cbor.js";

/** Encodes a record. The row must still be sealed before it is committed. */
export function plainRow(key: string, wire: Wire): Row {
  return { key, value: encodeCbor(wire) };
}

export function sizeOfRows(rows: readonly Row[]): number {
  return rows.reduce((bytes, { key, value }) => bytes + key.length + value.length, 0);
}

/** Runs a parser, and reports its failure as damage to the record `key`. */
export function parseRecord<T>(key: string, parse: () => T): T {
  try {
    return parse();
  } catch (cause) {
    throw cause instanceof CheckpointError ? cause : new DamageError(key, "is malformed", cause);
  }
}

/** The rows among these keys that exist. */
export function rowsOf(keys: readonly string[], values: readonly (Uint8Array | undefined)[]): Row[] {
  return keys.flatMap((key, i) => (values[i] ? [{ key, value: values[i] }] : []));
}
