import type { Row } from "../backend/backend.js";
import { crc32, crc32OfText, readUint32, writeUint32 } from "../base/bytes.js";
import { CheckpointError, DamageError, quote } from "../base/errors.js";
import type { Cipher } from "./cipher.js";

// A stored value is a checksum, one byte for the encoding, and the body. The checksum covers the key too.
const PLAIN = 1;
const ENCRYPTED = 2;
const HEADER_BYTES = 5;

/** The most that sealing adds: the header, an IV and an authentication tag. */
export const ENVELOPE_BYTES: number = HEADER_BYTES + 12 + 16;

function checksum(key: string, value: Uint8Array): number {
  return crc32(value.subarray(4), crc32OfText(key));
}

function wrap(key: string, encoding: number, body: Uint8Array): Row {
  const value = new Uint8Array(HEADER_BYTES + body.length);
  value[4] = encoding;
  value.set(body, HEADER_BYTES);
  writeUint32(value, 0, checksum(key, value));
  return { key, value };
}

function unwrap({ key, value }: Row, encoding: number): Uint8Array {
  if (value.length < HEADER_BYTES || readUint32(value, 0) !== checksum(key, value)) {
    throw new DamageError(key, "fails its checksum");
  }
  if (value[4] === encoding) return value.subarray(HEADER_BYTES);
  if (value[4] === PLAIN) throw new DamageError(key, "is not encrypted, but the store is");
  if (value[4] === ENCRYPTED) throw wrongKey(`The record ${quote(key)} is encrypted`);
  throw new CheckpointError("newer_format", `The record ${quote(key)} has a newer encoding. Update this package.`);
}

export function wrongKey(problem: string, cause?: unknown): CheckpointError {
  const message = `${problem}. Set the encryption option as it was when the store was made.`;
  return new CheckpointError("wrong_key", message, { cause });
}

export async function sealRows(rows: readonly Row[], cipher: Cipher | undefined): Promise<Row[]> {
  if (!cipher) return rows.map(({ key, value }) => wrap(key, PLAIN, value));
  return Promise.all(rows.map(async ({ key, value }) => wrap(key, ENCRYPTED, await cipher.encrypt(key, value))));
}

export async function openRows(rows: readonly Row[], cipher: Cipher | undefined): Promise<Uint8Array[]> {
  const bodies = rows.map((row) => unwrap(row, cipher ? ENCRYPTED : PLAIN));
  if (!cipher) return bodies;
  return Promise.all(
    rows.map(({ key }, i) =>
      cipher.decrypt(key, bodies[i] as Uint8Array).catch((cause: unknown) => {
        throw new DamageError(key, "was altered, or encrypted for another place or key", cause);
      }),
    ),
  );
}
