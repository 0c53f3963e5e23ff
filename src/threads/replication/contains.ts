import { prefixRange } from "../../backend/keys.js";
import { equalData } from "../../codec/data.js";
import { decodeAll } from "../../storage/chunks.js";
import { pagesOf } from "../../storage/paging.js";
import { findCheckpoints, type Tuple, toTuples } from "../checkpoints/read.js";
import type { Head } from "../schema/head.js";
import { parseCheckpoint, valuesOf } from "../schema/records.js";
import { ThreadCache } from "../session/cache.js";
import { Snapshot } from "../session/snapshot.js";
import type { Live } from "./side.js";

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

/**
 * Whether a staged thread has every checkpoint and write of a stored one, although their journals are unrelated. That
 * is so for a thread that was imported or migrated into both stores. It reads the newest first, where a conflict shows.
 */
export async function contains(staged: Head, { snapshot }: Live): Promise<boolean> {
  const { records, keys } = snapshot;
  const other = new Snapshot(records, new ThreadCache(""), { ...staged, bytes: new Uint8Array() });
  // No head names it yet, and nothing else writes to it.
  other.read = (wanted, scans) => records.read(wanted, scans);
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
