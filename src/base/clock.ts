import { bytesToHex } from "@noble/ciphers/utils.js";

const MAX_SETBACK_MS = 10_000;
let lastTime = 0;
let counter = 0;

/**
 * 32 hex digits: the time, a counter, and 12 that cannot be predicted by another process. Ids rise within a process,
 * also while a Worker's clock stands still, unless the clock is set back by over ten seconds.
 */
export function uniqueId(): string {
  const time = now();
  const random = bytesToHex(crypto.getRandomValues(new Uint8Array(9)));
  if (time > lastTime || time < lastTime - MAX_SETBACK_MS) {
    lastTime = time;
    counter = Number.parseInt(random.slice(12), 16);
  } else if (++counter === 2 ** 32) [lastTime, counter] = [lastTime + 1, 0];
  return lastTime.toString(16).padStart(12, "0") + counter.toString(16).padStart(8, "0") + random.slice(0, 12);
}

/** The time in whole milliseconds, never negative, which is what a record can store. */
export function now(): number {
  return Math.max(0, Math.floor(Date.now()));
}
