import type { Row } from "../../backend/backend.js";
import { sortsAfter } from "../schema/order.js";
import { parseOrdinal, prefixRange } from "../../backend/keys.js";
import { now } from "../../base/clock.js";
import type { Tick } from "../../base/progress.js";
import { decodeEach } from "../../storage/chunks.js";
import { pagesOf } from "../../storage/paging.js";
import { sizeOfRows } from "../../storage/rows.js";
import { versionOf } from "../checkpoints/plan.js";
import { readField, readTuple } from "../checkpoints/read.js";
import type { StoredHead } from "../schema/head.js";
import { pathOfKey } from "../schema/keys.js";
import { type Address, addressOf, type CheckpointRecord, inherits, parseCheckpoint } from "../schema/records.js";
import type { FindCarriers } from "../session/session.js";
import type { Snapshot } from "../session/snapshot.js";
import { checkpointsToKeep, type Outline } from "./keep.js";

/** Writes can come long before their checkpoint. They are given up on after this many further commits, or this much quiet. */
const ORPHAN_COMMITS = 1000;
const ORPHAN_QUIET_MS = 600_000;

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
  /** The last checkpoint of the root namespace, which is always kept. */
  readonly latest: CheckpointRecord | undefined;
  /** The last page of checkpoints that was read. Under retention that is all of them. */
  readonly lastRows: readonly Row[];
}

/** Reads the thread's checkpoints and writes, which lie side by side, in one pass. */
export async function planPrune(
  snapshot: Snapshot,
  keepLast: number,
  tick: Tick,
  findCarriers?: FindCarriers,
): Promise<Plan> {
  const { keys } = snapshot;
  const outlines: (Outline & { bytes: number; needsParent: boolean })[] = [];
  // The size and the last commit of each checkpoint's writes.
  const writes = new Map<string, Victim & { commit: number }>();
  let head: StoredHead | undefined;
  let latest: CheckpointRecord | undefined;
  let beforeRun: CheckpointRecord | undefined;
  let lastRows: readonly Row[] = [];
  let replayed = new Set<string>();
  const channels: Record<string, unknown> = {};
  for await (const page of pagesOf(snapshot, { start: keys.checkpoint(), end: prefixRange(keys.writes()).end })) {
    head ??= snapshot.head;
    const rows = page.filter(({ key }) => key.startsWith(keys.checkpoint()));
    if (rows.length > 0) lastRows = rows;
    let next = 0;
    for await (const group of decodeEach(snapshot, rows, parseCheckpoint)) {
      const records = group.map(({ value }) => value);
      const replays = replayed.size > 0 || records.some((record) => record.replayed.length > 0);
      const fields = replays ? await readField(snapshot, records, "checkpointFields") : [];
      records.forEach((record, i) => {
        const { ns, id, parent, root, rank, commit, values } = record;
        // A channel that an earlier checkpoint names as replayed is so here too, even if this one does not say it.
        replayed = new Set([...(outlines.at(-1)?.ns === ns ? replayed : []), ...record.replayed]);
        const lacks = (channel: string): boolean =>
          versionOf(fields[i], channel) !== undefined && !values.some(([held]) => held === channel);
        const needsParent = inherits(record) || [...replayed].some(lacks);
        outlines.push({ ns, id, parent, root, rank, commit, needsParent, bytes: sizeOfRows([rows[next++] as Row]) });
        if (ns === "") latest = record;
        for (const [channel] of values) channels[channel] = true;
        if (ns === "" && commit < (snapshot.head.lease?.since ?? 0)) beforeRun = record;
      });
    }
    for (const row of page.filter(({ key }) => key.startsWith(keys.writes()))) {
      const [ns = "", id = "", commit = ""] = pathOfKey(row.key);
      const bytes = sizeOfRows([row]) + (writes.get(addressOf(ns, id))?.bytes ?? 0);
      writes.set(addressOf(ns, id), { ns, id, checkpoint: undefined, bytes, commit: parseOrdinal(commit) });
    }
    tick(page.length);
  }
  head ??= snapshot.head;

  for (const record of new Set([latest, beforeRun])) {
    if (!record) continue;
    const [metadata] = await readField(snapshot, [record], "metadata");
    const ids = await findCarriers?.(record, metadata, channels, (id) => readTuple(snapshot, "", id));
    for (const outline of outlines) if (outline.ns === "" && ids?.includes(outline.id)) outline.needsParent = true;
  }

  // The current run may be rolled back to the checkpoint before its own.
  const since = snapshot.head.lease?.since ?? Infinity;
  const before = since === Infinity ? [] : outlines.filter(({ commit }) => commit < since);
  const kept = new Set([...checkpointsToKeep(outlines, keepLast), ...checkpointsToKeep(before, 1)]);
  // A thread's first run has none. Its own first checkpoint, which has no parent, shows that none was pruned.
  const first = outlines.find(({ ns }) => ns === "");
  if (first && first.commit >= since) kept.add(first);
  for (const id of snapshot.head.lease?.forks ?? []) {
    const fork = outlines.find((each) => each.ns === "" && each.id === id);
    const upTo = fork ? outlines.filter(({ rank }) => !sortsAfter(rank, fork.rank)) : [];
    for (const checkpoint of checkpointsToKeep(upTo, 1)) kept.add(checkpoint);
  }
  const victims: Victim[] = [];
  for (const checkpoint of outlines.toReversed()) {
    const { ns, id } = checkpoint;
    const bytes = checkpoint.bytes + (writes.get(addressOf(ns, id))?.bytes ?? 0);
    writes.delete(addressOf(ns, id));
    if (!kept.has(checkpoint)) victims.push({ ns, id, checkpoint, bytes });
  }
  const doomed = new Set(victims.map(({ ns, id }) => addressOf(ns, id)));
  const orphans = [...kept].filter(({ ns, parent }) => parent !== undefined && doomed.has(addressOf(ns, parent)));
  const { id: oldestId = "", commit: oldestCommit = 0 } = [...kept].find(({ ns }) => ns === "") ?? {};
  const isQuiet = now() - head.activity.updatedAt > ORPHAN_QUIET_MS;
  for (const orphan of writes.values()) {
    const isGivenUp = isQuiet || orphan.commit > head.history.lastEarlyWrite;
    const limit = Math.max(head.commits - ORPHAN_COMMITS, isGivenUp ? oldestCommit : 0);
    if (orphan.id < oldestId && orphan.commit < limit) victims.push(orphan);
  }
  return { head, victims, orphans, latest, lastRows };
}
