let idCount = 0;

/**
 * 32 hex digits: the time, a count that keeps the order while a Worker's clock stands still, and 56 random bits.
 * A uuidv7 would serve as well, but adds 1.5 kB to a gzipped bundle.
 */
export function uniqueId(): string {
  const hex = (value: number, digits: number): string => value.toString(16).padStart(digits, "0");
  const random = Array.from(crypto.getRandomValues(new Uint8Array(7)), (byte) => hex(byte, 2));
  return hex(now(), 12) + hex(idCount++ & 0xffffff, 6) + random.join("");
}

/** The time as a record holds it. */
export function now(): number {
  return Math.max(0, Math.floor(Date.now()));
}
