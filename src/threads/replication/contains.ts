import { prefixRange } from "../../backend/keys.js";
import { equalData } from "../../codec/data.js";
import { decodeAll } from "../../storage/chunks.js";
import { pagesOf } from "../../storage/paging.js";
import type { RecordStore } from "../../storage/record-store.js";
import { findCheckpoints, type Tuple, toTuples } from "../checkpoints/read.js";
import type { Head } from "../schema/head.js";
import { parseCheckpoint, valuesOf } from "../schema/records.js";
import { ThreadCache } from "../session/cache.js";
import { Snapshot } from "../session/snapshot.js";

const PAGE_CHECKPOINTS = 64;

function covers(theirs: Tuple | undefined, ours: Tuple): boolean {
  if (!theirs || theirs.parent !== ours.parent) return false;
  const namesOf = ({ values }: Tuple): string => JSON.stringify(values.map(([channel]) => channel));
  const values = valuesOf(theirs);
  const slots = new Map(theirs.writes.map((write) => [`${write.index} ${write.taskId}`, write]));
  return (
    namesOf(theirs) === namesOf(ours) &&
    valuesOf(ours).every((value, i) => equalData(value, values[i])) &&
    ours.writes.every(({ index, taskId, channel, value }) => {
      const write = slots.get(`${index} ${taskId}`);
      return write?.channel === channel && equalData(write.value, value);
    })
  );
}

/** Reads a thread that no head names yet. Nothing else writes to it. */
export function snapshotOfStaged(records: RecordStore, staged: Head): Snapshot {
  const snapshot = new Snapshot(records, new ThreadCache(""), { ...staged, bytes: new Uint8Array() });
  snapshot.read = (keys, scans) => records.read(keys, scans);
  return snapshot;
}

/**
 * Whether one thread has every checkpoint and write of another, although their journals are unrelated. That is so for a
 * thread that was imported or migrated into both stores. It reads the newest first, where a conflict shows.
 */
export async function contains(other: Snapshot, snapshot: Snapshot): Promise<boolean> {
  const { keys } = snapshot;
  const options = { limit: PAGE_CHECKPOINTS, reverse: true };
  for await (const page of pagesOf(snapshot, prefixRange(keys.checkpoint()), options)) {
    const own = await decodeAll(snapshot, page, parseCheckpoint);
    const found = (await findCheckpoints(other, own)).found.filter((record) => record !== undefined);
    if (found.length < own.length) return false;
    const [ours, theirs] = [await toTuples(snapshot, own), await toTuples(other, found)];
    if (!ours.every((tuple, i) => covers(theirs[i], tuple))) return false;
  }
  return true;
}
