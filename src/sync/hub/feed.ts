import type { Row } from "../../backend/backend.js";
import { decodeKey, ordinal, parseOrdinal, prefixRange } from "../../backend/keys.js";
import { shortId } from "../../base/clock.js";
import { StaleError } from "../../base/conflict.js";
import { unlessDamaged } from "../../base/errors.js";
import { asCount, asList, asText, optional } from "../../codec/cbor.js";
import { decodeVersion, versionKey } from "../../items/index.js";
import { countPerCommit } from "../../storage/budget.js";
import { PREFIX } from "../../storage/keyspace.js";
import type { RecordStore } from "../../storage/record-store.js";
import { plainRow } from "../../storage/rows.js";
import { headKey } from "../../threads/index.js";
import { decodeHead, tagOf } from "../../threads/replication/index.js";
import { enrol } from "../enrol.js";
import type { Change, Changes, ChangesRequest, FeedVersion } from "../protocol.js";
import { commitState, decodeState, STATE_KEY, type StoreState, syncKey, wrongHub } from "../state.js";
import { MARKS, parseSubject, SubjectKeys, subjectToWire, tagOfItem } from "../subject.js";
import { requireHub } from "./identity.js";

// The hub's change feed: each thread and item once, in the order of its last change. Writers only put a mark. The
// next request for changes gives what is marked its number, so only those requests contend, and no clock counts.

/** The threads and items in one reply. */
const PAGE_CHANGES = 500;
/** How often one request tries to bring the feed up to date, since D1 allows it few queries. */
const MAX_ROUNDS = 5;
/** A device that is more changes behind than this lists everything again, which costs it nothing else. */
const REMEMBERED_CHANGES = 20_000;
/** What is marked loses its mark and its old entry, and gets a new entry and a pointer to it. */
const ROWS_PER_CHANGE = 4;

const entryKey = (sequence: number): string => syncKey("q", ordinal(sequence));
const POINTERS = /* @__PURE__ */ new SubjectKeys(PREFIX.sync, "p");
const stampKey = (sequence: number): string => syncKey("e", ordinal(sequence));

function versionOf({ progress }: StoreState): FeedVersion | undefined {
  return optional(progress, (pair) => [asCount(asList(pair)[0]), asText(asList(pair)[1])] as const);
}

/** Moves what is marked to the end of the feed. A writer that commits meanwhile is seen by whoever reads the entry. */
async function sequence(records: RecordStore, state: StoreState, changed: readonly Row[]): Promise<StoreState> {
  const pointers = changed.map(({ key }) => POINTERS.keyOf(MARKS.subjectOf(key)));
  const { values } = pointers.length > 0 ? await records.read(pointers) : { values: [] };
  let [last] = versionOf(state) ?? [0];
  const puts: Row[] = [];
  const deletes: string[] = [];
  for (const [i, { key }] of changed.entries()) {
    const [pointer, value] = [pointers[i] as string, values[i]];
    const old = value && (await unlessDamaged(records.decode(pointer, value, asCount)));
    deletes.push(key, ...(old ? [entryKey(old)] : []));
    puts.push(plainRow(entryKey(++last), subjectToWire(MARKS.subjectOf(key))), plainRow(pointer, last));
  }
  const stamp = shortId();
  puts.push(plainRow(stampKey(last), stamp));
  const deleteRanges =
    last > REMEMBERED_CHANGES ? [{ start: stampKey(0), end: stampKey(last - REMEMBERED_CHANGES) }] : [];
  return commitState(records, state, { ...state, progress: [last, stamp] }, { puts, deletes, deleteRanges });
}

/** Brings the feed up to date, as far as one request can. */
async function catchUp(
  records: RecordStore,
  { hubId, cursor }: ChangesRequest,
): Promise<{ state?: StoreState; behind: boolean }> {
  const { limits } = records.backend;
  const limit = Math.min(PAGE_CHANGES, countPerCommit(limits, ROWS_PER_CHANGE, 3));
  let state: StoreState | undefined;
  for (let round = 0; round < MAX_ROUNDS; round++) {
    try {
      const { values, scans } = await records.read([STATE_KEY], [{ ...MARKS.range, limit }]);
      await requireHub(records, hubId, hubId === undefined && !cursor);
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
  const decoded = entries.map(({ key, value }) => unlessDamaged(records.decode(key, value, parseSubject)));
  const subjects = (await Promise.all(decoded)).filter((subject) => subject !== undefined);
  if (subjects.length === 0) return [];
  const { values } = await records.read(
    subjects.flatMap((each) => [
      each.path === undefined ? headKey(each.threadId) : versionKey(each.path),
      MARKS.keyOf(each),
    ]),
  );
  const changes = subjects.map(async (subject, i): Promise<Change> => {
    // A tag is listed only if the cursor vouches for it, so that a device can tell when a restore has taken it back.
    const [bytes, changedAgain] = [values[2 * i], values[2 * i + 1]];
    if (subject.path !== undefined) {
      const tag = changedAgain ? undefined : tagOfItem(await decodeVersion(records, subject.path, bytes));
      return { subject, tag, usedAt: 0 };
    }
    const head = bytes ? await unlessDamaged(decodeHead(records, subject.threadId, bytes)) : null;
    const tag = head === undefined || changedAgain ? undefined : tagOf(head);
    return { subject, tag, usedAt: head?.activity.usedAt ?? 0 };
  });
  return Promise.all(changes);
}

/** What has changed since a cursor. With nothing new it is one read. */
export async function listChanges(records: RecordStore, request: ChangesRequest): Promise<Changes> {
  const { cursor } = request;
  const { state, behind } = await catchUp(records, request);
  const hubId = await requireHub(records, request.hubId);
  const known = state && versionOf(state);
  if (cursor && known && cursor.position === known[0] && cursor.version.join() === known.join()) {
    return { hubId, cursor, reset: false, more: behind, changes: [] };
  }
  const cursorKey = stampKey(cursor?.version[0] ?? 0);
  for (let position = cursor?.position ?? 0; ; position = 0) {
    const scan = { start: entryKey(position + 1), end: prefixRange(syncKey("q")).end, limit: PAGE_CHANGES };
    const { values, scans } = await records.read([STATE_KEY, cursorKey], [scan]);
    await requireHub(records, hubId);
    const version = versionOf(await decodeState(records, values[0]));
    if (!version) throw new StaleError("The store");
    const stamp = values[1] && (await unlessDamaged(records.decode(cursorKey, values[1], asText)));
    const reset = !cursor || stamp !== cursor.version[1];
    // A device of format 2 has no hub's id, but only its own hub knows its cursor.
    if (reset && cursor && request.hubId === undefined) throw wrongHub();
    if (reset && position > 0) continue;
    const entries = scans[0] ?? [];
    const last = entries[PAGE_CHANGES - 1];
    const next = { position: last ? parseOrdinal(decodeKey(last.key)[2] ?? "") : version[0], version };
    return {
      hubId,
      cursor: next,
      reset,
      more: behind || last !== undefined,
      changes: await changesIn(records, entries),
    };
  }
}
