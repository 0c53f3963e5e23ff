import type { Backend } from "../../backend/backend.js";
import { parseOrdinal, prefixRange } from "../../backend/keys.js";
import { countPerCommit } from "../../storage/budget.js";
import { decodeAll } from "../../storage/chunks.js";
import { pagesOf } from "../../storage/paging.js";
import { pathOfKey } from "../schema/keys.js";
import { renewLease } from "../schema/lease.js";
import { type CheckpointRecord, parseCheckpoint } from "../schema/records.js";
import type { Session } from "../session/session.js";
import { Snapshot } from "../session/snapshot.js";
import { HEAD_ROWS } from "../session/swap.js";

/** A checkpoint with its order record, or one record of writes. */
const ROWS_PER_RECORD = 2;

interface Doomed {
  readonly key: string;
  readonly commit: number;
  readonly checkpoint?: Pick<CheckpointRecord, "ns" | "id" | "rank">;
}

/** The records of commits from `since` on, newest first, and the root ids in order. Nothing, if a prune has cut in. */
async function findSince(
  snapshot: Snapshot,
  since: number,
): Promise<{ doomed: Doomed[]; roots: string[] } | undefined> {
  const doomed: Doomed[] = [];
  const roots: string[] = [];
  for await (const page of pagesOf(snapshot, prefixRange(snapshot.keys.checkpoint()))) {
    for (const { ns, id, rank, commit, parent, parentStored } of await decodeAll(snapshot, page, parseCheckpoint)) {
      if (ns === "") roots.push(id);
      if (commit < since) continue;
      if (ns === "" && parent !== undefined && !parentStored) return undefined;
      doomed.push({ key: snapshot.keys.checkpoint(ns, rank), commit, checkpoint: { ns, id, rank } });
    }
  }
  for await (const page of pagesOf(snapshot, prefixRange(snapshot.keys.writes()))) {
    for (const { key } of page) {
      const commit = parseOrdinal(pathOfKey(key)[2] ?? "");
      if (commit >= since) doomed.push({ key, commit });
    }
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
  const found = await threads.read(threadId, (snapshot) => findSince(snapshot, since));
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
