import type { Backend } from "../../backend/backend.js";
import { parseOrdinal, prefixRange } from "../../backend/keys.js";
import { countPerCommit } from "../../storage/budget.js";
import { decodeAll } from "../../storage/chunks.js";
import { pagesOf, pagesOfAll } from "../../storage/paging.js";
import { plainRow } from "../../storage/rows.js";
import { pathOfKey } from "../schema/keys.js";
import { renewLease } from "../schema/lease.js";
import { type CheckpointRecord, parseCheckpoint } from "../schema/records.js";
import type { Session } from "../session/session.js";
import type { Snapshot } from "../session/snapshot.js";
import { HEAD_ROWS } from "../session/swap.js";
import type { Transaction } from "../session/transaction.js";
import { namespacesStartingWith } from "./namespaces.js";

/** A checkpoint with its order record, or one record of writes. */
const ROWS_PER_RECORD = 2;
/** A run has few checkpoints as a rule, so a small page wastes few rows. */
const PAGE_CHECKPOINTS = 16;

interface Doomed {
  readonly key: string;
  readonly commit: number;
  readonly checkpoint?: CheckpointRecord;
}

/** Marks the subgraphs that a run writes to, so that its rollback need not search the whole thread. */
export function markNamespaces(tx: Transaction, namespaces: readonly string[]): void {
  const { epochCache, head, keys } = tx;
  const since = head.lease?.since;
  if (since === undefined) return;
  const marked = epochCache.marked?.since === since ? epochCache.marked.namespaces : new Set([""]);
  const added = new Set(namespaces.filter((ns) => !marked.has(ns)));
  for (const ns of added) tx.putRow(plainRow(keys.written(ns), null));
  tx.afterCommit(() => {
    for (const ns of added) marked.add(ns);
    epochCache.marked = { since, namespaces: marked };
  });
}

/** A mark for the root stands for every namespace, and is left on a run that began before there were marks. */
async function markedNamespaces(snapshot: Snapshot): Promise<string[]> {
  const marked: string[] = [];
  if (snapshot.head.history.topEnclosing === undefined) return [""];
  for await (const page of pagesOf(snapshot, prefixRange(snapshot.keys.written()))) {
    for (const { key } of page) marked.push(pathOfKey(key)[1] ?? "");
  }
  return marked.includes("") ? namespacesStartingWith(snapshot, [""]) : ["", ...marked];
}

/** A namespace's records from the commit `since` on, and the last checkpoint before them. */
async function findSince(snapshot: Snapshot, ns: string, since: number): Promise<[Doomed[], last?: CheckpointRecord]> {
  const { keys } = snapshot;
  const records: CheckpointRecord[] = [];
  let last: CheckpointRecord | undefined;
  for await (const page of pagesOf(snapshot, prefixRange(keys.checkpoint(ns)), {
    reverse: true,
    limit: PAGE_CHECKPOINTS,
  })) {
    const found = await decodeAll(snapshot, page, parseCheckpoint);
    records.push(...found.filter(({ commit }) => commit >= since));
    last = found.find(({ commit }) => commit < since);
    if (last) break;
  }
  const doomed: Doomed[] = records.map((checkpoint) => ({
    key: keys.checkpoint(ns, checkpoint.rank),
    commit: checkpoint.commit,
    checkpoint,
  }));
  // Writes can be stored ahead of their checkpoint, and a fork can add some to the older one that it starts from.
  const [lowest = ""] = [...records, ...(last ? [last] : [])].map(({ id }) => id).sort();
  const forked = new Set(records.flatMap(({ parent }) => (parent !== undefined && parent < lowest ? parent : [])));
  const recent = { start: last ? keys.writes(ns, lowest) : keys.writes(ns), end: prefixRange(keys.writes(ns)).end };
  const older = last ? [...forked].map((id) => prefixRange(keys.writes(ns, id))) : [];
  for await (const page of pagesOfAll(snapshot, [recent, ...older])) {
    for (const { key } of page) {
      const commit = parseOrdinal(pathOfKey(key)[2] ?? "");
      if (commit >= since) doomed.push({ key, commit });
    }
  }
  return [doomed, last];
}

/** The records to remove, newest first, and the root ids in order. Nothing, if the state before them is pruned. */
async function planRollback(
  snapshot: Snapshot,
  since: number,
): Promise<{ doomed: Doomed[]; roots: string[] } | undefined> {
  const doomed: Doomed[] = [];
  let roots: string[] = [];
  for (const ns of await markedNamespaces(snapshot)) {
    const [records, last] = await findSince(snapshot, ns, since);
    for (const record of records) doomed.push(record);
    if (ns !== "") continue;
    const own = records.flatMap(({ checkpoint }) => checkpoint ?? []).reverse();
    if (!last && own[0]?.parent !== undefined) return undefined;
    roots = [...(last ? [last] : []), ...own].map(({ id }) => id);
  }
  // The sort is stable, so a checkpoint goes before the writes of its own commit, which it may be rebuilt from.
  return { doomed: doomed.sort((a, b) => b.commit - a.commit), roots };
}

/**
 * Removes the checkpoints and writes of all commits from `since` on, for the run that holds the thread. Every step leaves
 * a thread that reads right. Resolves to `false`, changing nothing, if the state to go back to has been pruned.
 */
export async function rollBack(
  threads: Pick<Session, "read" | "mutate"> & { readonly backend: Backend },
  threadId: string,
  token: string,
  since: number,
): Promise<boolean> {
  const found = await threads.read(threadId, (snapshot) => planRollback(snapshot, since));
  if (!found) return false;
  const stepSize = countPerCommit(threads.backend.limits, ROWS_PER_RECORD, HEAD_ROWS);
  const gone = new Set<string>();
  for (let i = 0; i < found.doomed.length; i += stepSize) {
    const step = found.doomed.slice(i, i + stepSize);
    for (const { checkpoint } of step) if (checkpoint?.ns === "") gone.add(checkpoint.id);
    await threads.mutate(threadId, async (tx) => {
      const { head, keys, snapshot } = tx;
      renewLease(head, token);
      // A commit that seemed to fail may have taken effect, so count only what is still there.
      const present = (await snapshot?.read(step.map(({ key }) => key)))?.values ?? [];
      for (const { key, checkpoint } of step.filter((_, j) => present[j])) {
        tx.delete(key);
        if (checkpoint) head.history.count--;
        if (checkpoint?.rank.offset) tx.delete(keys.order(checkpoint.id, checkpoint.ns));
      }
      if (gone.has(head.history.latest ?? "")) head.history.latest = found.roots.findLast((id) => !gone.has(id));
      head.epoch++;
      tx.undoes = since;
    });
  }
  return true;
}
