import { type Rank, sortsAfter } from "../schema/order.js";
import { type Address, addressOf } from "../schema/records.js";

/** What a prune needs to know of a checkpoint. */
export interface Outline extends Address {
  readonly parent: string | undefined;
  readonly root: string | undefined;
  readonly rank: Rank;
  readonly commit: number;
  /** Whether it cannot be read without its parent's values or writes, or they hold an approval of its calls. */
  readonly needsParent: boolean;
}

/** Which checkpoints a prune keeps. Those of each namespace are given in list order, oldest first. */
export function checkpointsToKeep<T extends Outline>(all: readonly T[], keepLast: number): Set<T> {
  const namespaces = new Map<string, T[]>([["", []]]);
  for (const checkpoint of all) {
    const siblings = namespaces.get(checkpoint.ns);
    if (siblings) siblings.push(checkpoint);
    else namespaces.set(checkpoint.ns, [checkpoint]);
  }
  const roots = namespaces.get("") ?? [];
  if (roots.length === 0) return new Set(all);
  const kept = new Set(roots.slice(-keepLast));
  const oldest = roots.at(-kept.size) as T;
  const rootIsKept = new Map<string | undefined, boolean>(roots.map((root) => [root.id, kept.has(root)]));
  // A subgraph can be under way before the checkpoint that started it is stored. Its age must then decide, or
  // its root's id, since under a slow clock a late root is ranked after the subgraphs that overtook it.
  const isCurrent = ({ root = "", rank, commit }: T): boolean =>
    rootIsKept.get(root) ?? (commit > oldest.commit || sortsAfter(rank, oldest.rank) || root > oldest.id);

  for (const [ns, checkpoints] of namespaces) {
    if (ns === "") continue;
    // A namespace with a task id serves one call, and is kept whole or not at all.
    if (ns.includes(":")) {
      if (checkpoints.some(isCurrent)) for (const checkpoint of checkpoints) kept.add(checkpoint);
      continue;
    }
    // One without is a subgraph's memory. A replay reads the last checkpoint that is listed before its own.
    const first = checkpoints.findLastIndex(({ rank }) => !sortsAfter(rank, oldest.rank));
    for (const [i, checkpoint] of checkpoints.entries()) if (i >= first || isCurrent(checkpoint)) kept.add(checkpoint);
  }

  const byAddress = new Map(all.map((checkpoint) => [addressOf(checkpoint.ns, checkpoint.id), checkpoint]));
  // The loop also visits what it adds.
  for (const { ns, parent, needsParent } of kept) {
    const needed = needsParent && parent !== undefined && byAddress.get(addressOf(ns, parent));
    if (needed) kept.add(needed);
  }
  return kept;
}
