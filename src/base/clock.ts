import { V7Generator } from "uuidv7";

const generator = /* @__PURE__ */ new V7Generator();

/**
 * A UUIDv7 as 32 hex digits, of which the last 12 cannot be predicted by another process. Ids rise within a process,
 * also while a Worker's clock stands still, unless the clock is set back by over ten seconds.
 */
export function uniqueId(): string {
  return generator.generateOrResetWithTs(now()).toHex();
}

/** Twelve random hex digits, for an id that needs no order. */
export function shortId(): string {
  return uniqueId().slice(-12);
}

/** The time in whole milliseconds, never negative, which is what a record can store. */
export function now(): number {
  return Math.max(0, Math.floor(Date.now()));
}

/** A random number that tells a few recent writes apart. Its top bit is set, so its stored size never varies. */
export function randomStamp(): number {
  return ((crypto.getRandomValues(new Uint32Array(1))[0] as number) | 0x8000_0000) >>> 0;
}
