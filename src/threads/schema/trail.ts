import { randomStamp } from "../../base/clock.js";
import { asBytes, type Wire } from "../../codec/cbor.js";

const STRETCHES = 6;

/** A random id for a series of heads that one saver wrote, each on its own last one, and how many there were. */
type Stretch = readonly [id: number, length: number];

/**
 * The recent ancestry of a head, newest first. Counters cannot show that a backup was restored once others have
 * raised them again, but a head that comes from the backup lacks the stretches that were lost.
 */
export type Trail = readonly Stretch[];

/** The trail of the next head. `isOwn` says that the same saver wrote the head that has this trail. */
export function extendTrail(trail: Trail, isOwn: boolean): Trail {
  const [last] = trail;
  if (last && isOwn) return trail.with(0, [last[0], last[1] + 1]);
  return [[randomStamp(), 1], ...trail.slice(0, STRETCHES - 1)];
}

/** Whether a head is known to be an earlier one, or to descend from it. */
export function continuesTrail(trail: Trail, [last]: Trail): boolean {
  return last !== undefined && trail.some(([id, length]) => id === last[0] && length >= last[1]);
}

/** Its size is fixed, so that a head does not grow in a full store. */
export function trailToWire(trail: Trail): Wire {
  const words = new Uint32Array(2 * STRETCHES);
  words.set(trail.flat());
  return new Uint8Array(words.buffer);
}

export function parseTrail(wire: Wire): Trail {
  const words = new Uint32Array(2 * STRETCHES);
  new Uint8Array(words.buffer).set(asBytes(wire).subarray(0, words.byteLength));
  return Array.from({ length: STRETCHES }, (_, i) => [words[2 * i] as number, words[2 * i + 1] as number]);
}
