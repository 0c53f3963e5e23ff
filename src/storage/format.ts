import type { Row } from "../backend/backend.js";
import { encodeKey } from "../backend/keys.js";
import { CheckpointError } from "../base/errors.js";
import { asBytes, asCount, asList, asText, decodeCbor, optional } from "../codec/cbor.js";
import type { Cipher } from "./cipher.js";
import { openRows, sealRows, wrongKey } from "./envelope.js";
import { PREFIX } from "./keyspace.js";
import { parseRecord, plainRow } from "./rows.js";

// The format record is never encrypted, so that any release can read it, with or without the key.

/** The format that this release writes. It also reads all earlier ones. */
export const FORMAT_VERSION: number = 3;
export const FORMAT_KEY: string = encodeKey(PREFIX.format);

/** A store's part in sync. A device is `astray` from when it meets another hub until it next meets its own. */
export type Role = "hub" | "device" | "astray";

/** What holds for a whole store. Every commit expects this record, so no writer can miss a change to it. */
export interface StoreFormat {
  /** No record in the store has a newer encoding. */
  readonly version: number;
  /** In an encrypted store, an empty ciphertext to check keys against. */
  readonly keyCheck: Uint8Array | undefined;
  /** Once it has one, every change to a thread or an item is marked for sync. */
  readonly role?: Role | undefined;
  /** The id of the hub that it is, or belongs to. */
  readonly hub?: string | undefined;
}

export interface StoredFormat extends StoreFormat {
  readonly bytes: Uint8Array;
}

export async function newFormat(cipher: Cipher | undefined): Promise<StoreFormat> {
  return { version: FORMAT_VERSION, keyCheck: await cipher?.encrypt(FORMAT_KEY, new Uint8Array()) };
}

export async function sealFormat(format: StoreFormat): Promise<StoredFormat> {
  const [row] = await sealRows(
    [plainRow(FORMAT_KEY, [format.version, format.keyCheck, ...(format.role ? [format.role, format.hub] : [])])],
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
    const [, keyCheck, role, hub] = fields;
    return { version, keyCheck: optional(keyCheck, asBytes), role: role as Role, hub: optional(hub, asText), bytes };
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

/** Call it after a read, and just before a commit. Another hub's data may be in a store that was cleared or adopted since. */
export function requireHubId({ format }: { readonly format: StoreFormat | undefined }, hubId: string): void {
  if (format?.hub !== hubId) throw new CheckpointError("conflict", "The store was cleared or adopted while it synced.");
}

export function newerFormat(what: string, version: number, newest: number): CheckpointError {
  const message = `${what} has format ${version}, newer than ${newest}. Update this package.`;
  return new CheckpointError("newer_format", message);
}
