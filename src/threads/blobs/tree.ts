import type { Wire } from "../../codec/cbor.js";
import { hashOf } from "../../codec/data.js";
import { GROUP } from "../../codec/tags.js";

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
  let first = 0;
  for (let cut = findCut(parts, first); cut; first = cut, cut = findCut(parts, first)) {
    const { end } = parts[cut - 1] as Part;
    const position = store(groups.at(-1)?.end ?? 0, end, wireOf([parts.slice(first, cut)]));
    groups.push({ end, wire: [[GROUP, position]], weight: MIN_PART, hash: hashOf(position) });
  }
  return groups.length > 0 ? [parts.slice(first), ...growTree([groups, ...above.slice(1)], store)] : [parts];
}

/** The index after the group that starts at `first`, if it is complete. Nearby parts decide, so an edit moves no distant cut. */
function findCut(parts: readonly Part[], first: number): number | undefined {
  let [weight, rolling, lowest, cut] = [0, 0, Infinity, 0];
  // The last part stays out of any group, since a run may yet grow.
  for (let i = first; i < parts.length - 1; i++) {
    const part = parts[i] as Part;
    const before = rolling;
    // It covers the last `GROUP_BYTES.min` of weight, since one boolean or repeated item has too few hashes to cut by.
    rolling = (Math.imul(rolling, 2 ** Math.ceil(part.weight / 4)) + part.hash) | 0;
    weight += part.weight;
    const score = (hashOf(rolling) >>> 0) / 2 ** 32 / part.weight;
    if (weight >= GROUP_BYTES.min && rolling !== before && score < lowest) [lowest, cut] = [score, i + 1];
    // A group that reaches the limit ends at its best place, which in repetitive parts is the same after an insertion.
    if (lowest < 1 / GROUP_BYTES.mean || weight >= GROUP_BYTES.max) return cut || i + 1;
  }
  return undefined;
}

export function wireOf(levels: Levels): Wire[] {
  return levels.toReversed().flatMap((parts) => parts.flatMap((part) => part.wire));
}
