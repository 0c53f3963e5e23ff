import type { Row } from "../backend/backend.js";
import { crc32, crc32OfText, readUint32, writeUint32 } from "../base/bytes.js";
import { CheckpointError, DamageError, quote } from "../base/errors.js";
import type { Cipher } from "./cipher.js";
import { compress, decompress } from "./compression.js";
import { parseRecord } from "./rows.js";

// A stored value is a checksum, one byte for the encoding, and the body. The checksum covers the key too.
const PLAIN = 1;
const ENCRYPTED = 2;
/** Added for a body that was compressed first. Only format 2 also encrypted such a body. */
const COMPRESSED = 2;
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

/** Checks a row's header, and tells whether its body is compressed. */
function isCompressed({ key, value }: Row, expected: number): boolean {
  if (value.length < HEADER_BYTES || readUint32(value, 0) !== checksum(key, value)) {
    throw new DamageError(key, "fails its checksum");
  }
  const encoding = value[4] as number;
  if (encoding === expected || encoding === expected + COMPRESSED) return encoding !== expected;
  if (encoding < PLAIN || encoding > ENCRYPTED + COMPRESSED) {
    throw new CheckpointError("newer_format", `The record ${quote(key)} has a newer encoding. Update this package.`);
  }
  if (expected === PLAIN) throw wrongKey(`The record ${quote(key)} is encrypted`);
  throw new DamageError(key, "is not encrypted, but the store is");
}

export function wrongKey(problem: string, cause?: unknown): CheckpointError {
  const message = `${problem}. Set the encryption option as it was when the store was made.`;
  return new CheckpointError("wrong_key", message, { cause });
}

export async function sealRows(rows: readonly Row[], cipher: Cipher | undefined, mayCompress = false): Promise<Row[]> {
  // A compressed row is smaller if a guess in it repeats part of a secret, and encryption does not hide sizes.
  if (cipher)
    return Promise.all(rows.map(async ({ key, value }) => wrap(key, ENCRYPTED, await cipher.encrypt(key, value))));
  return rows.map(({ key, value }) => {
    const packed = mayCompress ? compress(value) : undefined;
    return wrap(key, packed ? PLAIN + COMPRESSED : PLAIN, packed ?? value);
  });
}

export async function openRows(rows: readonly Row[], cipher: Cipher | undefined): Promise<Uint8Array[]> {
  // All are checked first, so that a failure leaves no decryption under way.
  const compressed = rows.map((row) => isCompressed(row, cipher ? ENCRYPTED : PLAIN));
  const opened = rows.map(({ key, value }, i) => {
    const inflate = (body: Uint8Array): Uint8Array => (compressed[i] ? parseRecord(key, () => decompress(body)) : body);
    const body = value.subarray(HEADER_BYTES);
    if (!cipher) return inflate(body);
    // The ciphertext is bound to its encoding, so that nobody can change that. Every key ends with a space.
    return cipher.decrypt(compressed[i] ? `${key}z` : key, body).then(inflate, (cause: unknown) => {
      throw new DamageError(key, "was altered, or encrypted for another place or key", cause);
    });
  });
  return cipher ? Promise.all(opened as Promise<Uint8Array>[]) : (opened as Uint8Array[]);
}
