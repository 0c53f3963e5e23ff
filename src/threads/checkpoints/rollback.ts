import { parseOrdinal, prefixRange } from "../../backend/keys.js";
import { countPerCommit } from "../../storage/budget.js";
import { decodeAll } from "../../storage/chunks.js";
import { pagesOf, pagesOfAll } from "../../storage/paging.js";
import { plainRow } from "../../storage/rows.js";
import { discardLeftovers } from "../catalog/leftovers.js";
import { collectGarbage } from "../prune/collect.js";
import { gapsOf } from "../prune/garbage.js";
import type { StoredHead } from "../schema/head.js";
import { pathOfKey } from "../schema/keys.js";
import { loseTrack, renewLease } from "../schema/lease.js";
import { type Address, type CheckpointRecord, parseCheckpoint } from "../schema/records.js";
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

/**
 * Marks where in its subgraphs a run writes, so that its rollback need not search the whole thread. A subgraph is marked
 * once, and so is each checkpoint in it that gets writes and that the run has not put itself.
 */
export function markPlaces(tx: Transaction, checkpoint: Address | undefined, writes: readonly Address[]): void {
  const { epochCache, head, keys } = tx;
  const since = head.lease?.since;
  if (since === undefined) return;
  const { latest = "", topEnclosing } = head.history;
  if (writes.some(({ ns, id }) => (ns === "" ? id < latest : topEnclosing === undefined))) loseTrack(head);
  const marked = epochCache.marked?.since === since ? epochCache.marked.places : new Set<string>();
  const added = new Set(checkpoint?.ns ? [keys.written(checkpoint.ns)] : []);
  for (const { ns, id } of writes) if (ns !== "") added.add(keys.written(ns, id));
  for (const key of added) if (!marked.has(key)) tx.putRow(plainRow(key, null));
  tx.afterCommit(() => {
    for (const key of added) marked.add(key);
    if (checkpoint?.ns) marked.add(keys.written(checkpoint.ns, checkpoint.id));
    epochCache.marked = { since, places: marked };
  });
}

/**
 * The namespaces to search, each with its marked checkpoints. Without those, any of its checkpoints may have writes.
 * A mark for the root stands for every namespace, and is left on a run that began before there were marks.
 */
async function markedPlaces(snapshot: Snapshot): Promise<Map<string, string[] | undefined>> {
  const { lease, history } = snapshot.head;
  const root = lease?.firstBlob === undefined ? undefined : [];
  const marked = new Map<string, string[] | undefined>();
  if (root && history.topEnclosing === undefined) return marked.set("", root);
  for await (const page of pagesOf(snapshot, prefixRange(snapshot.keys.written()))) {
    for (const { key } of page) {
      const [, ns = "", ...id] = pathOfKey(key);
      marked.set(ns, [...(marked.get(ns) ?? []), ...id]);
    }
  }
  if (!marked.has("")) return marked.set("", root);
  return new Map((await namespacesStartingWith(snapshot, [""])).map((ns) => [ns, undefined]));
}

/** A namespace's records from the commit `since` on, and the last checkpoint before them. */
async function findSince(
  snapshot: Snapshot,
  ns: string,
  since: number,
  marked: readonly string[] | undefined,
): Promise<[Doomed[], last?: CheckpointRecord]> {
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
  const all = prefixRange(keys.writes(ns));
  const recent = last && marked ? { ...all, start: keys.writes(ns, lowest) } : all;
  const older = (marked ?? [])
    .map((id) => prefixRange(keys.writes(ns, id)))
    .filter(({ start }) => start < recent.start);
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
  for (const [ns, marked] of await markedPlaces(snapshot)) {
    const [records, last] = await findSince(snapshot, ns, since, marked);
    for (const record of records) doomed.push(record);
    if (ns !== "") continue;
    const own = records.flatMap(({ checkpoint }) => checkpoint ?? []).reverse();
    if (!last && own[0]?.parent !== undefined) return undefined;
    roots = [...(last ? [last] : []), ...own].map(({ id }) => id);
  }
  // The sort is stable, so a checkpoint goes before the writes of its own commit, which it may be rebuilt from.
  return { doomed: doomed.sort((a, b) => b.commit - a.commit), roots };
}

/** Replaces the run's plan by one that refers to no blob, and gives the positions of the chunks that runs still need. */
export type Release = (tx: Transaction) => Promise<readonly number[]>;

/**
 * Removes the checkpoints, writes and values of all commits from `since` on, for the run that holds the thread. Every step leaves
 * a thread that reads right. Resolves to `false`, changing nothing, if the state to go back to has been pruned.
 */
export async function rollBack(
  session: Session,
  threadId: string,
  token: string,
  since: number,
  release: Release,
): Promise<boolean> {
  const found = await session.read(threadId, (snapshot) => planRollback(snapshot, since));
  if (!found) return false;
  const stepSize = countPerCommit(session.records.backend.limits, ROWS_PER_RECORD, HEAD_ROWS);
  const gone = new Set<string>();
  for (let i = 0; i < found.doomed.length; i += stepSize) {
    const step = found.doomed.slice(i, i + stepSize);
    for (const { checkpoint } of step) if (checkpoint?.ns === "") gone.add(checkpoint.id);
    await session.mutate(threadId, async (tx) => {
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
  await session.retrying(threadId, () => removeValues(session, threadId, token, since, release));
  await discardLeftovers(session.records, threadId);
  return true;
}

/** Removes the blobs and chunks of the records that have been rolled back. */
async function removeValues(
  session: Session,
  threadId: string,
  token: string,
  since: number,
  release: Release,
): Promise<void> {
  const [head, known] = await session.mutate(threadId, async (tx) => {
    const { head, keys } = tx;
    renewLease(head, token);
    const [first, end] = [head.lease?.firstBlob, head.blobs.next];
    const kept = await release(tx);
    head.epoch++;
    tx.undoes = since;
    if (first !== undefined && first < end) {
      tx.deleteRange({ start: keys.blob(first), end: keys.blob(end) });
      for (const range of gapsOf(kept, [first, end], (at) => keys.chunks(at))) tx.deleteRange(range);
    }
    return [head, first === undefined && tx.epochCache.blobs] as const;
  });
  if (known) await collectGarbage(session, threadId, head as StoredHead, known);
}
