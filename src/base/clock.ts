let lastTime = 0;
let count = 0;

function hex(value: number, digits: number): string {
  return value.toString(16).padStart(digits, "0");
}

/**
 * 32 hex digits: the time, a counter with a random start, and 12 random ones. Ids rise within a process, also while a
 * Worker's clock stands still, unless the clock is set back by over ten seconds.
 */
export function uniqueId(): string {
  const time = now();
  if (time > lastTime || time < lastTime - 10_000) [lastTime, count] = [time, randomStamp() - 0x8000_0000];
  return hex(lastTime, 12) + hex(count++, 8) + shortId();
}

/** Twelve random hex digits, for an id that needs no order. */
export function shortId(): string {
  return Array.from(crypto.getRandomValues(new Uint16Array(3)), (part) => hex(part, 4)).join("");
}

/** The time in whole milliseconds, never negative, which is what a record can store. */
export function now(): number {
  return Math.max(0, Math.floor(Date.now()));
}

/** A random number that tells a few recent writes apart. Its top bit is set, so its stored size never varies. */
export function randomStamp(): number {
  return ((crypto.getRandomValues(new Uint32Array(1))[0] as number) | 0x8000_0000) >>> 0;
}
