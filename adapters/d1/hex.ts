// D1 sends a BLOB as a JSON array of numbers, which is several times slower than hex. Base64 would be shorter still,
// but SQLite cannot decode it, so it would also have to be stored, at a third more space.

const DIGITS = /* @__PURE__ */ new TextEncoder().encode("0123456789ABCDEF");
const decoder = /* @__PURE__ */ new TextDecoder();

export function toHex(bytes: Uint8Array): string {
  const digits = new Uint8Array(bytes.length * 2);
  for (let index = 0; index < bytes.length; index++) {
    const byte = bytes[index]!;
    digits[2 * index] = DIGITS[byte >> 4]!;
    digits[2 * index + 1] = DIGITS[byte & 15]!;
  }
  return decoder.decode(digits);
}

export function fromHex(hex: string): Uint8Array {
  const bytes = new Uint8Array(hex.length / 2);
  for (let index = 0; index < bytes.length; index++) {
    bytes[index] = (digitValue(hex.charCodeAt(2 * index)) << 4) | digitValue(hex.charCodeAt(2 * index + 1));
  }
  return bytes;
}

/** Letters have bit 6 set, and their low bits count from 1. Arithmetic, because a branch here is unpredictable. */
function digitValue(code: number): number {
  return (code & 15) + 9 * (code >> 6);
}
