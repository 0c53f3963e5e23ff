import { parseOrdinal, prefixRange } from "../../backend/keys.js";
import type { Tick } from "../../base/progress.js";
import { decodeAll } from "../../storage/chunks.js";
import { pagesOf } from "../../storage/paging.js";
import { sizeOfRows } from "../../storage/rows.js";
import { versionOf } from "../checkpoints/plan.js";
import { readField } from "../checkpoints/read.js";
import type { StoredHead } from "../schema/head.js";
import { pathOfKey } from "../schema/keys.js";
import { type Address, addressOf, inherits, parseCheckpoint } from "../schema/records.js";
import type { Snapshot } from "../session/snapshot.js";
import { checkpointsToKeep, type Outline } from "./keep.js";

/** Writes can come long before their checkpoint. They are given up on only after this many further commits. */
const ORPHAN_COMMITS = 1000;

/** A checkpoint with its writes, or writes that never got one. */
export interface Victim extends Address {
  readonly checkpoint: Outline | undefined;
  readonly bytes: number;
}

export interface Plan {
  /** The head that it was made under. */
  readonly head: StoredHead;
  /** Newest first, so that whatever is left at any moment has its ancestors. */
  readonly victims: readonly Victim[];
  /** The kept checkpoints whose parent is removed. */
  readonly orphans: readonly Outline[];
}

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

export async function planPrune(snapshot: Snapshot, keepLast: number, tick: Tick): Promise<Plan> {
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
  const orphans = [...kept].filter(({ ns, parent }) => parent !== undefined && doomed.has(addressOf(ns, parent)));
  const oldestId = [...kept].find(({ ns }) => ns === "")?.id ?? "";
  for (const orphan of writes.values()) {
    if (orphan.id < oldestId && orphan.commit + ORPHAN_COMMITS < head.commits) victims.push(orphan);
  }
  return { head, victims, orphans };
}
