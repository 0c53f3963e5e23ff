import type { Row } from "../backend/backend.js";
import { encodeKey } from "../backend/keys.js";
import { CheckpointError } from "../base/errors.js";
import { asBytes, asCount, asList, decodeCbor, optional, type Wire } from "../codec/cbor.js";
import type { Cipher } from "./cipher.js";
import { openRows, sealRows, wrongKey } from "./envelope.js";
import { PREFIX } from "./keyspace.js";
import { parseRecord, plainRow } from "./rows.js";

// The format record is never encrypted, so that any release can read it, with or without the key.

/** The format that this release writes. It also reads all earlier ones. */
export const FORMAT_VERSION: number = 3;
export const FORMAT_KEY: string = encodeKey(PREFIX.format);

/** What holds for a whole store. Every commit expects this record, so no writer can miss a change to it. */
export interface StoreFormat {
  /** No record in the store has a newer encoding. */
  readonly version: number;
  /** In an encrypted store, an empty ciphertext to check keys against. */
  readonly keyCheck: Uint8Array | undefined;
  /** The store's part in sync, `hub` or `device`. Once it has one, every change to a thread is journaled. */
  readonly role?: Wire;
}

export interface StoredFormat extends StoreFormat {
  readonly bytes: Uint8Array;
}

export async function newFormat(cipher: Cipher | undefined): Promise<StoreFormat> {
  return { version: FORMAT_VERSION, keyCheck: await cipher?.encrypt(FORMAT_KEY, new Uint8Array()) };
}

export async function sealFormat(format: StoreFormat): Promise<StoredFormat> {
  const [row] = await sealRows(
    [plainRow(FORMAT_KEY, [format.version, format.keyCheck, ...(format.role ? [format.role] : [])])],
    undefined,
  );
  return { ...format, bytes: (row as Row).value };
}

/** Throws unless this release, with this key, can use a store that has this format record. */
export async function openFormat(bytes: Uint8Array, cipher: Cipher | undefined): Promise<StoredFormat> {
  const [body] = await openRows([{ key: FORMAT_KEY, value: bytes }], undefined);
  const format = parseRecord(FORMAT_KEY, (): StoredFormat => {
    const fields = asList(decodeCbor(body as Uint8Array));
    const version = asCount(fields[0]);
    if (version > FORMAT_VERSION) throw newerFormat("The store", version, FORMAT_VERSION);
    return { version, keyCheck: optional(fields[1], asBytes), role: fields[2], bytes };
  });
  const { keyCheck } = format;
  if (!keyCheck !== !cipher) throw wrongKey(`The store is ${keyCheck ? "" : "not "}encrypted`);
  if (keyCheck) {
    await cipher?.decrypt(FORMAT_KEY, keyCheck).catch((cause: unknown) => {
      throw cause instanceof CheckpointError ? cause : wrongKey("The store is encrypted with another key", cause);
    });
  }
  return format;
}

export function newerFormat(what: string, version: number, newest: number): CheckpointError {
  const message = `${what} has format ${version}, newer than ${newest}. Update this package.`;
  return new CheckpointError("newer_format", message);
}
