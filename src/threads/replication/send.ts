import type { BackendLimits, KeyRange, Row } from "../../backend/backend.js";
import { keyAfter, prefixRange } from "../../backend/keys.js";
import { DamageError } from "../../base/errors.js";
import type { Wire } from "../../codec/cbor.js";
import { type Decoded, decodeEach, decodeSound, type Source } from "../../storage/chunks.js";
import { pagesOf } from "../../storage/paging.js";
import { parseRecord, rowsOf } from "../../storage/rows.js";
import { decodeEntries, type JournalEntry, journalFrom } from "../schema/journal.js";
import { positionOfKey } from "../schema/keys.js";
import type { Snapshot } from "../session/snapshot.js";
import {
  type Batch,
  type BlobItem,
  COMPARTMENTS,
  type Delta,
  type Header,
  type Part,
  parseItem,
  type RecordItem,
  type Want,
} from "./batch.js";
import { findEntry, pack, sameVersion, standsFor, type Version, versionOf } from "./journal.js";
import type { Live, Side } from "./side.js";

const BATCH_BYTES = 1024 * 1024;
/** With the rows that a receiver adds, a batch is one commit on D1. */
const BATCH_ROWS = 900;
/** A delta has at most this many commits, since each brings its records and blobs. */
const DELTA_ENTRIES = 256;
/** A page of the journal is packed into a few rows, but takes a query to read. */
const JOURNAL_PAGE_COST = 100;

/** About the size of a batch before compression. A single record can make it larger. */
export function batchBytesOf({ batchBytes }: BackendLimits): number {
  return Math.min(BATCH_BYTES, batchBytes / 4);
}

/** What is left of a batch. */
class Room {
  rows = BATCH_ROWS;
  bytes: number;

  constructor(bytes: number) {
    this.bytes = bytes;
  }

  get isFull(): boolean {
    return this.rows <= 0 || this.bytes <= 0;
  }

  take(bytes: number, rows = 1): void {
    this.rows -= rows;
    this.bytes -= bytes;
  }
}

async function* decodeRecords(snapshot: Source, rows: readonly Row[]): AsyncGenerator<Decoded<Wire>> {
  for await (const group of decodeEach(snapshot, rows, (wire) => wire)) yield* group;
}

/** Leaves out damaged blobs. Garbage may have lost its chunks, and the receiver notices if it lacks any other. */
export async function* decodeBlobs(snapshot: Source, rows: readonly Row[]): AsyncGenerator<Decoded<Wire>> {
  let done = 0;
  try {
    for await (const blob of decodeRecords(snapshot, rows)) {
      done++;
      yield blob;
    }
  } catch (error) {
    if (!(error instanceof DamageError)) throw error;
    const ignore = (): void => {};
    for await (const group of decodeSound(snapshot, rows.slice(done), (wire) => wire, ignore)) yield* group;
  }
}

/** The records of a range, until the room is used up. Resolves to the last key taken, if the range may have more. */
async function fill(
  snapshot: Snapshot,
  range: KeyRange,
  room: Room,
  take: (key: string, wire: Wire) => void,
): Promise<string | undefined> {
  const decode = snapshot.keys.isBlob(range.start) ? decodeBlobs : decodeRecords;
  for await (const page of pagesOf(snapshot, range, { limit: Math.max(1, room.rows) })) {
    for await (const { key, value, bytes } of decode(snapshot, page)) {
      take(key, value);
      room.take(bytes);
      if (room.isFull) return key;
    }
  }
  return undefined;
}

function itemOf({ keys }: Snapshot, key: string, wire: Wire): RecordItem {
  return parseRecord(key, () => parseItem(keys.relative(key), wire));
}

function headerOf({ session }: Side, { head }: Live): Header {
  const { count, pruned, topEnclosing } = head.history;
  const { createdAt, usedAt } = head.activity;
  const { largestValue } = head.blobs;
  return {
    largestValue,
    maxSize: Math.min(session.maxSize, largestValue),
    commits: head.commits,
    count,
    pruned,
    topEnclosing,
    createdAt,
    usedAt,
  };
}

/** The next free position at `base`, and the entries that follow. Nothing, if they do not say what has changed. */
async function entriesAfter({ snapshot, tip }: Live, base: Version): Promise<[number, JournalEntry[]] | undefined> {
  if (base.commit >= tip.commit) return undefined;
  const scan = { start: snapshot.keys.journal(base.commit), end: keyAfter(snapshot.keys.journal(tip.commit)) };
  const { scans } = await snapshot.read([], [{ ...scan, limit: DELTA_ENTRIES }]);
  const found = await decodeEntries(snapshot.records, scans[0] ?? []);
  const [first] = found;
  if (!first || !standsFor(first, base)) return undefined;
  // A prune may have folded the base into a later entry.
  const [next, entries] = first.commit === base.commit ? [first.next, found.slice(1)] : [base.next, found];
  const isPlain = ({ keys, undoes = Infinity }: JournalEntry): boolean => keys !== undefined && undoes > base.commit;
  return next !== undefined && entries.every(isPlain) ? [next, entries] : undefined;
}

async function readDelta(side: Side, live: Live, base: Version, want: Want, room: Room): Promise<Delta | undefined> {
  const { snapshot } = live;
  const { keys } = snapshot;
  const [start = 0, candidates] = (await entriesAfter(live, base)) ?? [];
  if (!candidates) return undefined;
  const blobs: BlobItem[] = [];
  const takeBlob = (key: string, wire: Wire): void => void blobs.push({ position: positionOfKey(key), wire });
  const from = Math.max(start, want.ahead?.tag === side.tag ? want.ahead.from : 0);

  const needed = [...new Set(want.needs)].filter((position) => position < from).sort((a, b) => a - b);
  if (needed.length > 0) {
    const neededKeys = needed.map((position) => keys.blob(position));
    const rows = rowsOf(neededKeys, (await snapshot.read(neededKeys)).values);
    for await (const { key, value, bytes } of decodeBlobs(snapshot, rows)) {
      takeBlob(key, value);
      room.take(bytes, 0);
      if (room.isFull) return undefined;
    }
    if (blobs.length < needed.length) return undefined;
  }

  // Blobs get half of the room, and the commits whose blobs are all there get the rest.
  const blobRoom = new Room(room.bytes / 2);
  blobRoom.rows /= 2;
  const end = candidates.at(-1)?.next ?? from;
  const last = await fill(snapshot, { start: keys.blob(from), end: keys.blob(end) }, blobRoom, takeBlob);
  const reached = last === undefined ? end : positionOfKey(last) + 1;
  const recordRoom = new Room(room.bytes / 2);
  recordRoom.rows /= 2;
  // A blob that is larger than a batch goes alone, since the records or the run's input may be as large again.
  const complete = blobRoom.bytes < -room.bytes ? [] : candidates.filter(({ next }) => next <= reached);
  const read = await readCommits(snapshot, complete, recordRoom);
  const { entries, items } = read.entries.at(-1)?.commit === live.tip.commit ? read : wholeRuns(read);

  const to = entries.at(-1)?.next ?? reached;
  if (to < from) return undefined;
  const contents = {
    header: headerOf(side, live),
    blobs: blobs.filter(({ position }) => position < to),
    items,
    entries,
  };
  const latest = entries.at(-1)?.commit === live.tip.commit ? live.head.history.latest : undefined;
  return { kind: "delta", ...contents, base, senderTag: side.tag, span: [from, to], latest };
}

interface Commits {
  readonly entries: JournalEntry[];
  readonly items: RecordItem[];
}

/**
 * Leaves out the steps of the last run, if an earlier one is complete, since the next batch may never arrive. A run
 * begins with a commit that puts no record.
 */
function wholeRuns({ entries, items }: Commits): Commits {
  const end = entries.findLast(({ keys }) => keys?.length === 0)?.commit ?? Infinity;
  return {
    entries: entries.filter(({ commit }) => commit <= end),
    items: items.filter(({ record }) => record.commit <= end),
  };
}

/** The records of as many whole commits as fit, and of at least one. Those that a prune has removed are left out. */
async function readCommits(snapshot: Snapshot, candidates: readonly JournalEntry[], room: Room): Promise<Commits> {
  const entries: JournalEntry[] = [];
  const commitOf = new Map<string, number>();
  for (const entry of candidates) {
    if (room.isFull) break;
    const own = (entry.keys ?? []).filter((key) => /^[sw] [ -~]+$/.test(key));
    for (const key of own.map((relative) => snapshot.keys.absolute(relative))) {
      // A checkpoint that was put twice goes with its later commit.
      commitOf.delete(key);
      commitOf.set(key, entry.commit);
    }
    entries.push(entry);
    room.take(0, 1 + own.length);
  }
  const keys = [...commitOf.keys()];
  const rows = keys.length > 0 ? rowsOf(keys, (await snapshot.read(keys)).values) : [];
  const items: RecordItem[] = [];
  let lastCommit = Infinity;
  for await (const { key, value, bytes } of decodeRecords(snapshot, rows)) {
    const commit = commitOf.get(key) as number;
    if (commit > lastCommit) break;
    const item = itemOf(snapshot, key, value);
    if (item.record.commit === commit) items.push(item);
    room.take(bytes, 0);
    if (room.bytes <= 0) lastCommit = commit;
  }
  return { entries: entries.filter(({ commit }) => commit <= lastCommit), items };
}

function sourceOf({ head }: Live): string {
  return `${head.incarnation} ${head.epoch}`;
}

type Place = Pick<Part, "tip" | "next" | "after">;

/** Where a transfer goes on, which is at the start unless this store still has what it was sending. */
async function placeFor(live: Live, { resume }: Want): Promise<Place> {
  const { snapshot } = live;
  const isOurs = resume?.source === sourceOf(live);
  const entry = isOurs && (await findEntry(snapshot.records, snapshot, [snapshot.keys], resume.tip));
  return entry && sameVersion(versionOf(entry), resume.tip) ? { ...resume, next: entry.next } : { ...live, after: "" };
}

async function readPart(
  side: Side,
  live: Live,
  { tip, next, after }: Place,
  room: Room,
  compartments: number = COMPARTMENTS.length,
): Promise<Part> {
  const { snapshot } = live;
  const { keys, records } = snapshot;
  const blobs: BlobItem[] = [];
  const items: RecordItem[] = [];
  const entries: JournalEntry[] = [];
  const take = (key: string, wire: Wire): void => {
    if (keys.isBlob(key)) return void blobs.push({ position: positionOfKey(key), wire });
    const item = itemOf(snapshot, key, wire);
    if (item.record.commit <= tip.commit) items.push(item);
  };
  const fillJournal = async (range: KeyRange): Promise<string | undefined> => {
    for await (const page of pagesOf(snapshot, range)) {
      const packed = pack(await decodeEntries(records, page));
      entries.push(...packed);
      room.take(
        packed.reduce((sum, { stamps }) => sum + stamps.length, 0),
        Math.max(JOURNAL_PAGE_COST, packed.length),
      );
      if (room.isFull) return page.at(-1)?.key;
    }
    return undefined;
  };

  const ranges = [
    { start: keys.blob(0), end: keys.blob(next) },
    prefixRange(keys.writes()),
    prefixRange(keys.checkpoint()),
    { ...journalFrom(keys), end: keyAfter(keys.journal(tip.commit)) },
  ];
  let last: string | undefined;
  for (let i = COMPARTMENTS.indexOf(after.charAt(0)); i < compartments && last === undefined; i++) {
    const { start, end } = ranges[i] as KeyRange;
    const resumed = COMPARTMENTS[i] === after[0] ? keyAfter(keys.absolute(after)) : "";
    const range = { start: resumed > start ? resumed : start, end };
    last = await (COMPARTMENTS[i] === "z" ? fillJournal(range) : fill(snapshot, range, room, take));
  }
  const upTo = last && keys.relative(last);
  return {
    kind: "part",
    header: headerOf(side, live),
    blobs,
    items,
    entries,
    source: sourceOf(live),
    tip,
    next,
    after,
    upTo,
  };
}

/** The records and blobs of a thread that follow a key, for use in the same store. */
export function readOwnPart(side: Side, live: Live, after: string): Promise<Part> {
  const room = new Room(batchBytesOf(side.session.records.backend.limits));
  return readPart(side, live, { ...live, after }, room, COMPARTMENTS.indexOf("z"));
}

/** The next batch for a receiver whose tip is `base`: a delta if the journal allows one, and otherwise a part. */
export async function readBatch(
  side: Side,
  live: Live,
  base: Version | undefined,
  want: Want,
  maxBytes: number = batchBytesOf(side.session.records.backend.limits),
): Promise<Batch> {
  const wantsDelta = base && !want.whole && !want.resume;
  const delta = wantsDelta && (await readDelta(side, live, base, want, new Room(maxBytes)));
  return delta || readPart(side, live, await placeFor(live, want), new Room(maxBytes));
}
