import { parseOrdinal, prefixRange } from "../../backend/keys.js";
import { backoffMs, sleep } from "../../base/backoff.js";
import { StaleError } from "../../base/conflict.js";
import { hasCode } from "../../base/errors.js";
import type { Tick } from "../../base/progress.js";
import { countPerCommit } from "../../storage/budget.js";
import { decodeAll } from "../../storage/chunks.js";
import { pagesOf } from "../../storage/paging.js";
import { rowsOf, sizeOfRows } from "../../storage/rows.js";
import { versionOf } from "../checkpoints/plan.js";
import { readField } from "../checkpoints/read.js";
import type { Head, StoredHead } from "../schema/head.js";
import { headKey, pathOfKey } from "../schema/keys.js";
import { type Address, addressOf, checkpointToWire, inherits, parseCheckpoint } from "../schema/records.js";
import type { Session } from "../session/session.js";
import type { Snapshot } from "../session/snapshot.js";
import type { Transaction } from "../session/transaction.js";
import { collectGarbage } from "./garbage.js";
import { checkpointsToKeep, type Outline } from "./keep.js";

/** Writes can come long before their checkpoint. They are given up on only after this many further commits. */
const ORPHAN_COMMITS = 1000;
/** Records are rewritten this many at a time, which fits any backend's commit. */
const REWRITE_ROWS = 2;
/** A checkpoint, its order record and the range of its writes. */
const ROWS_PER_VICTIM = 3;
/** A browser can take a moment to notice room that was made. */
const FULL_ATTEMPTS = 4;

/** What a prune removed. */
export interface Pruned {
  checkpoints: number;
  /** The size of the keys and values removed. */
  bytes: number;
}

/** A checkpoint with its writes, or writes that never got one. */
interface Victim extends Address {
  readonly checkpoint: Outline | undefined;
  readonly bytes: number;
}

interface Plan {
  /** The head that it was made under. */
  readonly head: StoredHead;
  /** Newest first, so that whatever is left at any moment has its ancestors. */
  readonly victims: readonly Victim[];
  /** The keys of kept checkpoints whose parent goes. */
  readonly heirs: string[];
}

type Change = (tx: Transaction, now: Snapshot) => Promise<void>;

async function outlinesOf(snapshot: Snapshot, tick: Tick): Promise<(Outline & { bytes: number })[]> {
  const outlines: (Outline & { bytes: number })[] = [];
  let replayed = new Set<string>();
  for await (const page of pagesOf(snapshot, prefixRange(snapshot.keys.checkpoint()))) {
    const records = await decodeAll(snapshot, page, parseCheckpoint);
    const fields = await readField(snapshot, records, "checkpointFields");
    records.forEach((record, i) => {
      const { ns, id, parent, root, rank, commit, values } = record;
      // A channel that an earlier checkpoint names as replayed is so here too, even if this one does not say it.
      replayed = new Set([...(outlines.at(-1)?.ns === ns ? replayed : []), ...record.replayed]);
      const lacks = (channel: string): boolean =>
        versionOf(fields[i], channel) !== undefined && !values.some(([held]) => held === channel);
      const needsParent = inherits(record) || [...replayed].some(lacks);
      outlines.push({ ns, id, parent, root, rank, commit, needsParent, bytes: sizeOfRows(page.slice(i, i + 1)) });
    });
    tick(page.length);
  }
  return outlines;
}

/** The size and the last commit of each checkpoint's writes. */
async function writesOf(snapshot: Snapshot, tick: Tick): Promise<Map<string, Victim & { commit: number }>> {
  const writes = new Map<string, Victim & { commit: number }>();
  for await (const page of pagesOf(snapshot, prefixRange(snapshot.keys.writes()))) {
    for (const row of page) {
      const [ns = "", id = "", commit = ""] = pathOfKey(row.key);
      const bytes = sizeOfRows([row]) + (writes.get(addressOf(ns, id))?.bytes ?? 0);
      writes.set(addressOf(ns, id), { ns, id, checkpoint: undefined, bytes, commit: parseOrdinal(commit) });
    }
    tick(page.length);
  }
  return writes;
}

async function planPrune(snapshot: Snapshot, keepLast: number, tick: Tick): Promise<Plan> {
  await snapshot.read([]);
  const { head } = snapshot;
  const outlines = await outlinesOf(snapshot, tick);
  const writes = await writesOf(snapshot, tick);
  const kept = checkpointsToKeep(outlines, keepLast);
  const victims: Victim[] = [];
  for (const checkpoint of outlines.toReversed()) {
    const { ns, id } = checkpoint;
    const bytes = checkpoint.bytes + (writes.get(addressOf(ns, id))?.bytes ?? 0);
    writes.delete(addressOf(ns, id));
    if (!kept.has(checkpoint)) victims.push({ ns, id, checkpoint, bytes });
  }
  const doomed = new Set(victims.map(({ ns, id }) => addressOf(ns, id)));
  const heirs = [...kept].filter(({ ns, parent }) => parent !== undefined && doomed.has(addressOf(ns, parent)));
  const oldestId = [...kept].find(({ ns }) => ns === "")?.id ?? "";
  for (const orphan of writes.values()) {
    if (orphan.id < oldestId && orphan.commit + ORPHAN_COMMITS < head.commits) victims.push(orphan);
  }
  return { head, victims, heirs: heirs.map(({ ns, rank }) => snapshot.keys.checkpoint(ns, rank)) };
}

/** Lets these checkpoints start the history, so that their parent's absence is not taken for damage. */
async function detachFromParent(tx: Transaction, snapshot: Snapshot, keys: readonly string[]): Promise<void> {
  const rows = rowsOf(keys, (await snapshot.read(keys)).values);
  for (const record of await decodeAll(snapshot, rows, parseCheckpoint)) {
    tx.put(
      tx.keys.checkpoint(record.ns, record.rank),
      checkpointToWire({ ...record, parentStored: false, sources: [] }),
    );
  }
}

function remove(tx: Transaction, victims: readonly Victim[]): void {
  for (const { ns, id, checkpoint } of victims) {
    tx.deleteRange(prefixRange(tx.keys.writes(ns, id)));
    if (!checkpoint) continue;
    tx.delete(tx.keys.checkpoint(ns, checkpoint.rank));
    if (checkpoint.rank.offset > 0) tx.delete(tx.keys.order(id, ns));
    tx.head.history.count--;
    tx.head.history.pruned++;
  }
}

/**
 * Chromium refuses any commit with a put once it is over its quota, and every step of a prune puts the head. The
 * writes of doomed checkpoints can go without that, unless a child is rebuilt from them.
 */
async function makeRoom({ records, keys }: Snapshot, threadId: string, { head, victims }: Plan): Promise<void> {
  const needed = new Set(
    victims.map(({ ns, checkpoint }) => checkpoint?.needsParent && addressOf(ns, checkpoint.parent ?? "")),
  );
  const spare = victims.filter(({ ns, id }) => !needed.has(addressOf(ns, id)));
  const { batchRows } = records.backend.limits;
  for (let i = 0; i < spare.length; i += batchRows) {
    const deleteRanges = spare.slice(i, i + batchRows).map(({ ns, id }) => prefixRange(keys.writes(ns, id)));
    await records.commit({ expect: [{ key: headKey(threadId), value: head.bytes }], deleteRanges });
  }
}

/**
 * Removes old checkpoints, and then the blobs that nothing needs. Each step leaves a thread that reads right, and
 * changes the epoch, so that no saver goes on trusting what it knew.
 */
export async function pruneThread(session: Session, threadId: string, keepLast: number, tick: Tick): Promise<Pruned> {
  const pruned: Pruned = { checkpoints: 0, bytes: 0 };
  const stepSize = countPerCommit(session.records.backend.limits, ROWS_PER_VICTIM, REWRITE_ROWS);
  await session.read(threadId, async (snapshot) => {
    const plan = await planPrune(snapshot, keepLast, tick);
    const { victims, heirs } = plan;
    let head: Head = plan.head;
    const commit = (change: Change): Promise<Head | void> =>
      session.mutate(threadId, async (tx) => {
        // A run's next step needs nothing that the plan removes. A fork may, and so may anything after another prune.
        const { incarnation, epoch, history } = tx.head;
        if (
          !tx.snapshot ||
          incarnation !== head.incarnation ||
          epoch !== head.epoch ||
          history.forks !== head.history.forks
        ) {
          return tx.abandon();
        }
        await change(tx, tx.snapshot);
        tx.head.epoch++;
        return tx.head;
      });
    const step = async (change: Change, attempt = 1): Promise<void> => {
      try {
        const next = await commit(change);
        if (!next) throw new StaleError();
        head = next;
      } catch (error) {
        if (!hasCode(error, "storage_full") || attempt === FULL_ATTEMPTS) throw error;
        await makeRoom(snapshot, threadId, plan);
        await sleep(backoffMs(attempt, 50, 1000));
        await step(change, attempt + 1);
      }
    };

    // The last heirs are rewritten along with the first removal, which makes the room for them in a full store.
    while (heirs.length > REWRITE_ROWS) {
      const batch = heirs.splice(0, REWRITE_ROWS);
      await step((tx, now) => detachFromParent(tx, now, batch));
    }
    for (let i = 0; i === 0 || i < victims.length; i += stepSize) {
      const batch = victims.slice(i, i + stepSize);
      await step(async (tx, now) => {
        if (i === 0 && heirs.length > 0) await detachFromParent(tx, now, heirs);
        remove(tx, batch);
        // Until the last step, retention must still find the thread due.
        if (i + stepSize >= victims.length) tx.head.history.sincePrune = 0;
      });
      for (const { checkpoint, bytes } of batch) {
        pruned.checkpoints += Number(checkpoint !== undefined);
        pruned.bytes += bytes;
      }
      tick(batch.length);
    }
    pruned.bytes += await collectGarbage(session, threadId, head, tick);
  });
  return pruned;
}
