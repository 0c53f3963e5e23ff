import { crc32Final, crc32Update } from "@foxglove/crc";
// Version 1 of @noble/ciphers is the last that CommonJS can load.
import { createView, equalBytes as equal } from "@noble/ciphers/utils.js";

const encoder = /* @__PURE__ */ new TextEncoder();

/** CRC-32, as in zip and PNG, as an unsigned number. Pass an earlier result to continue it. */
export function crc32(bytes: Uint8Array, previous = 0): number {
  return crc32Final(crc32Update(~previous, bytes));
}

export function crc32OfText(text: string): number {
  return crc32(encoder.encode(text));
}

/** The `concatBytes` of @noble/ciphers takes the parts as arguments, and overflows the stack on 150,000 of them. */
export function concatBytes(parts: readonly Uint8Array[]): Uint8Array<ArrayBuffer> {
  const whole = new Uint8Array(parts.reduce((length, part) => length + part.length, 0));
  let at = 0;
  for (const part of parts) {
    whole.set(part, at);
    at += part.length;
  }
  return whole;
}

export function readUint32(bytes: Uint8Array, at: number): number {
  return createView(bytes).getUint32(at);
}

export function writeUint32(bytes: Uint8Array, at: number, value: number): void {
  createView(bytes).setUint32(at, value);
}

/** `undefined` stands for a missing value, and equals only itself. */
export function equalBytes(a: Uint8Array | undefined, b: Uint8Array | undefined): boolean {
  return a === b || (a !== undefined && b !== undefined && equal(a, b));
}
