// A query of several statements cannot have parameters, so values are written into its text, and only by this file.

import { bytesToHex } from "@noble/ciphers/utils.js";

/** An escape string means the same whatever `standard_conforming_strings` is. */
export function literal(value: string): string {
  return `E'${value.replace(/['\\]/g, "$&$&")}'`;
}

export function bytes(value: Uint8Array | undefined): string {
  return `${value ? `E'\\\\x${bytesToHex(value)}'` : "NULL"}::bytea`;
}

export function identifier(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

export function values(rows: readonly string[]): string {
  return `VALUES (${rows.join("), (")})`;
}
