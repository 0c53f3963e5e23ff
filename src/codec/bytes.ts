let table: Int32Array | undefined;

/** CRC-32, as in zip and PNG, of bytes or of ASCII text. Pass an earlier result to continue it. */
export function crc32(input: Uint8Array | string, previous = 0): number {
  table ??= new Int32Array(256).map((_, byte) => {
    let crc = byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
    return crc;
  });
  const entries = table;
  let crc = ~previous;
  for (let i = 0; i < input.length; i++) {
    const byte = typeof input === "string" ? input.charCodeAt(i) : (input[i] as number);
    crc = (crc >>> 8) ^ (entries[(crc ^ byte) & 255] as number);
  }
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
