/** The time and the count in the last id. */
let [idTime, idCount] = [0, 0];

const hex = (value: number, digits: number): string => value.toString(16).padStart(digits, "0");

/**
 * 32 hex digits: the time, a count, and 12 that cannot be predicted by another process. Ids rise within a process,
 * also while a Worker's clock stands still, unless the clock is set back by over ten seconds.
 */
export function uniqueId(): string {
  const time = now();
  if (time > idTime || time < idTime - 10_000) [idTime, idCount] = [time, randomStamp() >>> 2];
  const random = Array.from(crypto.getRandomValues(new Uint16Array(3)), (word) => hex(word, 4));
  return hex(idTime, 12) + hex(idCount++, 8) + random.join("");
}

/** The time in whole milliseconds, never negative, which is what a record can store. */
export function now(): number {
  return Math.max(0, Math.floor(Date.now()));
}

/** A random number that tells a few recent writes apart. Its top bit is set, so its stored size never varies. */
export function randomStamp(): number {
  return ((crypto.getRandomValues(new Uint32Array(1))[0] as number) | 0x8000_0000) >>> 0;
}
