import type { Wire } from "../../codec/cbor.js";
import { hashOf } from "../../codec/data.js";
import { GROUP, RUN } from "../../codec/tags.js";

/** A reference counts for more than its bytes, so that a group holds about 16. */
export const MIN_PART: number = 24;
const GROUP_BYTES = { min: 128, mean: 256, max: 1024 };

/** Some items of a list, entries of an object or pieces of a text, up to the index `end`, in wire form. */
export interface Part {
  readonly end: number;
  readonly wire: readonly Wire[];
  readonly weight: number;
  readonly hash: number;
}

/** The parts that no group holds yet, on each level of a tree, lowest level first. */
export type Levels = readonly (readonly Part[])[];

/** A place to end a group. The lower its score, the better. */
interface Cut {
  readonly after: number;
  readonly score: number;
  /** Whether its last part is small or repeated. Such parts have too few hashes, so those before it count too. */
  readonly isCommon: boolean;
}

/** Stores the parts from the index `start` up to `end` as a blob, and returns its position. */
type StoreGroup = (start: number, end: number, wire: readonly Wire[]) => number;

/**
 * Builds a tree over a long list of parts, with a blob for each group. A change then rewrites one group on each level,
 * and not a list of parts that grows with the thread. To append to a tree, add the parts to its lowest level.
 */
export function growTree([parts = [], ...above]: Levels, store: StoreGroup): Levels {
  const isShort = parts.length <= 4 || parts.reduce((sum, part) => sum + part.weight, 0) < 2 * GROUP_BYTES.mean;
  if (isShort && above.length === 0) return [parts];
  const groups = [...(above[0] ?? [])];
  let start = endOf(above);
  let first = 0;
  for (let cut = findCut(parts, first); cut; first = cut.after, cut = findCut(parts, first)) {
    const { end, hash } = parts[cut.after - 1] as Part;
    const position = store(start, end, wireOf([parts.slice(first, cut.after)]));
    groups.push({ end, wire: [[GROUP, position]], weight: MIN_PART, hash: hashOf(cut.isCommon ? position : hash) });
    start = end;
  }
  return start > 0 ? [parts.slice(first), ...growTree([groups, ...above.slice(1)], store)] : [parts];
}

/** Ends the group that starts at `first`, if it is complete. Nearby parts decide, so an edit moves no distant cut. */
function findCut(parts: readonly Part[], first: number): Cut | undefined {
  let best: Cut | undefined;
  let [weight, rolling] = [0, 0];
  for (let i = first; i < parts.length; i++) {
    const part = parts[i] as Part;
    // A run that is growing at the end would rewrite its group with each item.
    if (i === parts.length - 1 && (runOf(part)?.[2] ?? 1) > 1) break;
    const before = rolling;
    // The shift makes it forget all but the last `GROUP_BYTES.min` of weight.
    rolling = (Math.imul(rolling, 2 ** Math.ceil(part.weight / 4)) + part.hash) | 0;
    weight += part.weight;
    if (weight < GROUP_BYTES.min) continue;
    const isCommon = part.weight < MIN_PART || parts.slice(first, i).some(({ hash }) => hash === part.hash);
    const hash = isCommon ? hashOf(rolling) : part.hash;
    // Within a stretch of equal parts, no place is better than another.
    const score = rolling === before ? Infinity : ((hash >>> 0) % GROUP_BYTES.mean) / part.weight;
    if (!best || !isCommon || score < best.score || best.score === Infinity) best = { after: i + 1, score, isCommon };
    // At the limit it takes the best place so far, which in periodic parts is the same after an insertion.
    if (score < 1 || weight >= GROUP_BYTES.max) return best;
  }
  return undefined;
}

export function wireOf(levels: Levels): Wire[] {
  return levels.toReversed().flatMap((parts) => parts.flatMap((part) => part.wire));
}

/** The reference that a part consists of, if it is a run of blobs. */
export function runOf(part: Part | undefined): [tag: number, position: number, count: number] | undefined {
  const wire = part?.wire[0];
  return Array.isArray(wire) && wire[0] === RUN ? (wire as [number, number, number]) : undefined;
}

/** The index after the last part. */
export function endOf(levels: Levels): number {
  return levels.find((parts) => parts.length > 0)?.at(-1)?.end ?? 0;
}
