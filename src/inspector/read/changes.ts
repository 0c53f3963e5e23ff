import { type Data, equalData, fieldOf, hashOf, Node } from "../../codec/data.js";
import { DELTA_SNAPSHOT } from "../../codec/tags.js";
import { inOrder } from "../../langgraph/tuples.js";
import { isInternalChannel } from "../../pregel/index.js";
import type { Tuple } from "../../threads/index.js";
import { entriesOf, isList, itemsOf, recordOf, unwrap } from "./shapes.js";

export interface Change {
  readonly sign: "+" | "−";
  readonly path: string;
  readonly value: Data;
}

/** The indexes of the items that `other` lacks, counting repeats. */
function missingFrom(other: readonly Data[], items: readonly Data[]): Set<number> {
  const unused = new Map<number, Data[]>();
  for (const item of other) {
    const alike = unused.get(hashOf(item)) ?? [];
    alike.push(item);
    unused.set(hashOf(item), alike);
  }
  const isMissing = (item: Data): boolean => {
    const alike = unused.get(hashOf(item)) ?? [];
    const at = alike.findLastIndex((each) => equalData(each, item));
    if (at >= 0) alike.splice(at, 1);
    return at < 0;
  };
  return new Set(items.flatMap((item, i) => (isMissing(item) ? i : [])));
}

function compareLists(before: readonly Data[], after: readonly Data[], path: string): Change[] {
  // Most steps only append, and then nothing needs a hash.
  let same = 0;
  while (same < before.length && same < after.length && equalData(before[same], after[same])) same++;
  const [old, now] = [before.slice(same), after.slice(same)];
  const [removed, added] = [missingFrom(now, old), missingFrom(old, now)];
  const changes: Change[][] = [];
  for (let i = 0; i < Math.max(old.length, now.length); i++) {
    const at = `${path}[${same + i}]`;
    const isEdit = removed.has(i) && added.has(i) && equalData(fieldOf(old[i], "id"), fieldOf(now[i], "id"));
    if (isEdit) changes.push(compare(old[i], now[i], at));
    if (!isEdit && removed.has(i)) changes.push([{ sign: "−", path: at, value: old[i] }]);
    if (!isEdit && added.has(i)) changes.push([{ sign: "+", path: at, value: now[i] }]);
  }
  return changes.flat();
}

function compareParts(before: Data, after: Data, path: string): Change[] {
  if (before === undefined && isList(after)) return compareLists([], after.values, path);
  if (!(before instanceof Node && after instanceof Node) || before.tag !== after.tag) return [];
  if (isList(after)) return compareLists(before.values, after.values, path);
  // A date or the like has changed as a whole.
  if (unwrap(after).content !== after) return [];
  const [old, now] = [new Map(entriesOf(before)), new Map(entriesOf(after))];
  const keys = [...new Set([...old.keys(), ...now.keys()])];
  return keys.flatMap((key) => compare(old.get(key), now.get(key), path ? `${path}.${key}` : key));
}

function compare(before: Data, after: Data, path: string): Change[] {
  if (equalData(before, after, true)) return [];
  const changes = compareParts(before, after, path);
  if (changes.length > 0) return changes;
  const sides = [
    { sign: "−", path, value: before },
    { sign: "+", path, value: after },
  ] as const;
  return sides.filter(({ value }) => value !== undefined);
}

/** How a checkpoint's state differs from its parent's. Without a parent, all of it is new. */
export function changesOf(tuple: Tuple, parent: Tuple | undefined): Change[] {
  const snapshots = tuple.values.filter(([, value]) => parent && value instanceof Node && value.tag === DELTA_SNAPSHOT);
  const replayed = new Set([...tuple.replayed, ...snapshots.map(([channel]) => channel)]);
  const stateOf = (of: Tuple | undefined): Node =>
    recordOf((of?.values ?? []).filter(([channel]) => !isInternalChannel(channel) && !replayed.has(channel)));
  // A DeltaChannel's value needs the graph's reducer, but its writes say what has changed.
  const written = inOrder(parent?.writes ?? [])
    .filter(({ channel }) => replayed.has(channel))
    .flatMap(({ channel, value }) => itemsOf(value).map((item): Change => ({ sign: "+", path: channel, value: item })));
  return [...compare(stateOf(parent), stateOf(tuple), ""), ...written];
}
