/** The remainder of each byte, and then of each byte with one, two and three zeros after it. */
const CRC_TABLE = new Int32Array(4 * 256).map((_, index) => {
  let crc = index & 255;
  for (let bit = 8 + 8 * (index >> 8); bit > 0; bit--) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  return crc;
});

/**
 * CRC-32, as in zip and PNG. Pass an earlier result to continue it. Every byte that is read comes through here, so it
 * takes four at a time.
 */
export function crc32(bytes: Uint8Array, previous = 0): number {
  let crc = ~previous;
  let i = 0;
  for (; i + 4 <= bytes.length; i += 4) {
    crc =
      CRC_TABLE[768 + ((crc ^ bytes[i]!) & 255)]! ^
      CRC_TABLE[512 + (((crc >>> 8) ^ bytes[i + 1]!) & 255)]! ^
      CRC_TABLE[256 + (((crc >>> 16) ^ bytes[i + 2]!) & 255)]! ^
      CRC_TABLE[(crc >>> 24) ^ bytes[i + 3]!]!;
  }
  for (; i < bytes.length; i++) crc = (crc >>> 8) ^ CRC_TABLE[(crc ^ bytes[i]!) & 255]!;
  return ~crc >>> 0;
}

/** The CRC-32 of text that is known to be ASCII, such as a key. */
export function crc32OfAscii(text: string): number {
  let crc = -1;
  for (let i = 0; i < text.length; i++) crc = (crc >>> 8) ^ CRC_TABLE[(crc ^ text.charCodeAt(i)) & 255]!;
  return ~crc >>> 0;
}

export function concatBytes(parts: readonly Uint8Array[]): Uint8Array<ArrayBuffer> {
  const whole = new Uint8Array(parts.reduce((length, part) => length + part.length, 0));
  let at = 0;
  for (const part of parts) {
    whole.set(part, at);
    at += part.length;
  }
  return whole;
}

/** The bytes of a string that is known to be ASCII, such as a key. */
export function asciiBytes(text: string): Uint8Array<ArrayBuffer> {
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

export function readUint32(bytes: Uint8Array, at: number): number {
  let value = 0;
  for (let i = 0; i < 4; i++) value = value * 256 + (bytes[at + i] ?? 0);
  return value;
}

export function writeUint32(bytes: Uint8Array, at: number, value: number): void {
  for (let i = 0; i < 4; i++) bytes[at + i] = value >>> (24 - 8 * i);
}

export function equalBytes(a: Uint8Array | undefined, b: Uint8Array | undefined): boolean {
  if (a === b) return true;
  if (!a || !b || a.length !== b.length) return false;
  for (let i = 0; i < a.length; i++) if (a[i] !== b[i]) return false;
  return true;
}
