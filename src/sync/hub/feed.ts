import type { Row } from "../../backend/backend.js";
import { decodeKey, ordinal, parseOrdinal, prefixRange } from "../../backend/keys.js";
import { uniqueId } from "../../base/clock.js";
import { StaleError } from "../../base/conflict.js";
import { unlessDamaged } from "../../base/errors.js";
import { asCount, asList, asText, optional } from "../../codec/cbor.js";
import { countPerCommit } from "../../storage/budget.js";
import type { RecordStore } from "../../storage/record-store.js";
import { plainRow } from "../../storage/rows.js";
import { headKey, threadOfKey } from "../../threads/index.js";
import { changedKey, decodeHead, tagOf } from "../../threads/replication/index.js";
import type { Change, Changes, Cursor, FeedVersion } from "../protocol.js";
import {
  CHANGED,
  commitState,
  decodeState,
  enrol,
  requireRole,
  STATE_KEY,
  type StoreState,
  syncKey,
} from "../state.js";

// The hub's change feed: each thread once, in the order of its last change. Writers only mark a thread as changed. The
// next request for changes gives the marked threads their numbers, so only those requests contend, and no clock counts.

/** The threads in one reply. */
const PAGE_THREADS = 500;
/** How often one request tries to bring the feed up to date, since D1 allows it few queries. */
const MAX_ROUNDS = 8;
/** A device that is more changes behind than this lists all threads again, which costs it nothing else. */
const REMEMBERED_CHANGES = 20_000;
/** A marked thread loses its mark and its old entry, and gets a new entry and a pointer to it. */
const ROWS_PER_THREAD = 4;

const entryKey = (sequence: number): string => syncKey("q", ordinal(sequence));
const pointerKey = (threadId: string): string => syncKey("p", threadId);
const stampKey = (sequence: number): string => syncKey("e", ordinal(sequence));

function versionOf({ progress }: StoreState): FeedVersion | undefined {
  return optional(progress, (pair) => [asCount(asList(pair)[0]), asText(asList(pair)[1])] as const);
}

/** Moves marked threads to the end of the feed. A writer that commits meanwhile is seen by whoever reads the entry. */
async function sequence(records: RecordStore, state: StoreState, changed: readonly Row[]): Promise<StoreState> {
  const pointers = changed.map(({ key }) => pointerKey(threadOfKey(key)));
  const { values } = pointers.length > 0 ? await records.read(pointers) : { values: [] };
  let [last] = versionOf(state) ?? [0];
  const puts: Row[] = [];
  const deletes: string[] = [];
  for (const [i, { key }] of changed.entries()) {
    const [pointer, value] = [pointers[i] as string, values[i]];
    const old = value && (await unlessDamaged(records.decode(pointer, value, asCount)));
    deletes.push(key, ...(old ? [entryKey(old)] : []));
    puts.push(plainRow(entryKey(++last), threadOfKey(key)), plainRow(pointer, last));
  }
  const stamp = uniqueId().slice(-12);
  puts.push(plainRow(stampKey(last), stamp));
  const deleteRanges =
    last > REMEMBERED_CHANGES ? [{ start: stampKey(0), end: stampKey(last - REMEMBERED_CHANGES) }] : [];
  return commitState(records, state, { ...state, progress: [last, stamp] }, { puts, deletes, deleteRanges });
}

/** Brings the feed up to date, as far as one request can. */
async function catchUp(records: RecordStore): Promise<{ state?: StoreState; behind: boolean }> {
  const { limits } = records.backend;
  const limit = Math.min(PAGE_THREADS, countPerCommit(limits, ROWS_PER_THREAD, 3));
  let state: StoreState | undefined;
  for (let round = 0; round < MAX_ROUNDS; round++) {
    try {
      const { values, scans } = await records.read([STATE_KEY], [{ ...CHANGED, limit }]);
      await requireRole(records, "hub");
      state = await decodeState(records, values[0]);
      const found = scans[0] ?? [];
      let room = limits.batchBytes / 2;
      const changed = found.filter(({ key }, i) => (room -= 2 * key.length + 100) > 0 || i === 0);
      if (changed.length > 0 || !versionOf(state)) state = await sequence(records, state, changed);
      if (state.enrolFrom !== undefined) await enrol(records, state, state.enrolFrom);
      else if (changed.length === found.length && found.length < limit) return { state, behind: false };
    } catch (error) {
      if (!(error instanceof StaleError)) throw error;
    }
  }
  return { state, behind: true };
}

async function changesIn(records: RecordStore, entries: readonly Row[]): Promise<Change[]> {
  const decoded = await Promise.all(entries.map(({ key, value }) => unlessDamaged(records.decode(key, value, asText))));
  const ids = decoded.filter((threadId) => threadId !== undefined);
  if (ids.length === 0) return [];
  const { values } = await records.read(ids.flatMap((threadId) => [headKey(threadId), changedKey(threadId)]));
  const changes = ids.map(async (threadId, i): Promise<Change> => {
    const [bytes, changedAgain] = [values[2 * i], values[2 * i + 1]];
    const head = bytes ? await unlessDamaged(decodeHead(records, threadId, bytes)) : null;
    // A tag is listed only if the cursor vouches for it, so that a device can tell when a restore has taken it back.
    return {
      threadId,
      tag: head === undefined || changedAgain ? undefined : tagOf(head),
      usedAt: head?.activity.usedAt ?? 0,
    };
  });
  return Promise.all(changes);
}

/** The threads that have changed since a cursor. With nothing new it is one read. */
export async function listChanges(records: RecordStore, cursor: Cursor | undefined): Promise<Changes> {
  const { state, behind } = await catchUp(records);
  const known = state && versionOf(state);
  if (cursor && known && cursor.position === known[0] && cursor.version.join() === known.join()) {
    return { cursor, reset: false, more: behind, changes: [] };
  }
  const cursorKey = stampKey(cursor?.version[0] ?? 0);
  for (let position = cursor?.position ?? 0; ; position = 0) {
    const scan = { start: entryKey(position + 1), end: prefixRange(syncKey("q")).end, limit: PAGE_THREADS };
    const { values, scans } = await records.read([STATE_KEY, cursorKey], [scan]);
    const version = versionOf(await decodeState(records, values[0]));
    if (!version) throw new StaleError("The store");
    const stamp = values[1] && (await unlessDamaged(records.decode(cursorKey, values[1], asText)));
    const reset = !cursor || stamp !== cursor.version[1];
    if (reset && position > 0) continue;
    const entries = scans[0] ?? [];
    const last = entries[PAGE_THREADS - 1];
    const next = { position: last ? parseOrdinal(decodeKey(last.key)[2] ?? "") : version[0], version };
    return { cursor: next, reset, more: behind || last !== undefined, changes: await changesIn(records, entries) };
  }
}
