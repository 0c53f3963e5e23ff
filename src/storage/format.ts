import type { Row } from "../backend/backend.js";
import { encodeKey } from "../backend/keys.js";
import { CheckpointError } from "../base/errors.js";
import { asBytes, asCount, asList, decodeCbor, optional } from "../codec/cbor.js";
import { Cipher } from "./cipher.js";
import { openRows, sealRows, wrongKey } from "./envelope.js";
import { PREFIX } from "./keyspace.js";
import { parseRecord, plainRow } from "./rows.js";

// The format record is never encrypted, so that any release can read it, with or without the key.

export const FORMAT_VERSION: number = 1;
export const FORMAT_KEY: string = encodeKey(PREFIX.format);

/** The sealed format record of a new store. An encrypted store's holds an empty ciphertext, to check keys against. */
export async function newFormatRow(cipher: Cipher | undefined): Promise<Row> {
  const keyCheck = await cipher?.encrypt(FORMAT_KEY, new Uint8Array());
  return (await sealRows([plainRow(FORMAT_KEY, [FORMAT_VERSION, keyCheck])], undefined))[0] as Row;
}

/** Throws unless this release, with this key, can use a store that has this format record. */
export async function checkFormat(value: Uint8Array, cipher: Cipher | undefined): Promise<void> {
  const [body] = await openRows([{ key: FORMAT_KEY, value }], undefined);
  const keyCheck = parseRecord(FORMAT_KEY, () => {
    const [version, check] = asList(decodeCbor(body as Uint8Array));
    if (asCount(version) <= FORMAT_VERSION) return optional(check, asBytes);
    const message = `The store has format ${asCount(version)}, newer than ${FORMAT_VERSION}. Update this package.`;
    throw new CheckpointError("newer_format", message);
  });
  if (!keyCheck !== !cipher) throw wrongKey(`The store is ${keyCheck ? "" : "not "}encrypted`);
  if (!keyCheck) return;
  await cipher?.decrypt(FORMAT_KEY, keyCheck).catch((cause: unknown) => {
    throw cause instanceof CheckpointError ? cause : wrongKey("The store is encrypted with another key", cause);
  });
}
