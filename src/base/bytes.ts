import { crc32Final, crc32Update } from "@foxglove/crc";

const encoder = /* @__PURE__ */ new TextEncoder();
const scratch = /* @__PURE__ */ new Uint8Array(256);

/** CRC-32, as in zip and PNG, as an unsigned number. Pass an earlier result to continue it. */
export function crc32(bytes: Uint8Array, previous = 0): number {
  return crc32Final(crc32Update(~previous, bytes));
}

export function crc32OfText(text: string): number {
  // A read checks the keys of many rows, and in Chromium a new array for each takes longer than its checksum.
  const { read, written } = encoder.encodeInto(text, scratch);
  return crc32(read === text.length ? scratch.subarray(0, written) : encoder.encode(text));
}

/** Takes a list, since 150,000 parts passed as arguments overflow the stack. */
export function concatBytes(parts: readonly Uint8Array[]): Uint8Array<ArrayBuffer> {
  const whole = new Uint8Array(parts.reduce((length, part) => length + part.length, 0));
  let at = 0;
  for (const part of parts) {
    whole.set(part, at);
    at += part.length;
  }
  return whole;
}

export function viewOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

export function readUint32(bytes: Uint8Array, at: number): number {
  return viewOf(bytes).getUint32(at);
}

export function writeUint32(bytes: Uint8Array, at: number, value: number): void {
  viewOf(bytes).setUint32(at, value);
}

/** `undefined` stands for a missing value, and equals only itself. */
export function equalBytes(a: Uint8Array | undefined, b: Uint8Array | undefined): boolean {
  if (a === b) return true;
  if (!a || !b || a.length !== b.length) return false;
  for (let i = 0; i < a.length; i++) if (a[i] !== b[i]) return false;
  return true;
}
