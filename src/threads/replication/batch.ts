import { encodeKey, ordinal } from "../../backend/keys.js";
import { requireId, toId } from "../../base/arguments.js";
import { asCount, asList, asText, malformed, optional, type Wire } from "../../codec/cbor.js";
import { visitReferences } from "../../codec/wire.js";
import { asCounter, type JournalEntry, parseEntry } from "../schema/journal.js";
import { ThreadKeys } from "../schema/keys.js";
import {
  type CheckpointRecord,
  parseCheckpoint,
  parseWrites,
  valuesOf,
  valuesOfWrites,
  type WritesRecord,
} from "../schema/records.js";
import { parseVersion, type Version, versionToWire } from "./journal.js";

// What one store sends another of a thread. Records travel as they are stored, with the same positions, ranks and
// commit numbers, but neither chunked nor encrypted. The parsers check all that can be checked without a store.

/** The most records, blobs or journal entries in one batch. */
export const MAX_ITEMS: number = 2048;
/** The most old blobs that a receiver asks for, before it takes the whole thread instead. */
export const MAX_NEEDED: number = 512;

/** Where an upload of a whole thread has got to. */
export interface Resume {
  /** The sender's incarnation and epoch. Its rows at `tip` cannot change while this stays the same. */
  readonly source: string;
  readonly tip: Version;
  /** The last key sent, without the incarnation. */
  readonly after: string;
}

/** What a receiver asks for next. */
export interface Want {
  /** The whole thread, and not the changes since the receiver's tip. */
  readonly whole?: boolean | undefined;
  readonly resume?: Resume | undefined;
  /** The receiver has stored the blobs below `from`, from a sender that had this tag. */
  readonly ahead?: { readonly tag: string; readonly from: number } | undefined;
  /** Old blobs that the receiver lacks. */
  readonly needs?: readonly number[] | undefined;
}

/** What a receiver takes from the sender's head. */
export interface Header {
  readonly largestValue: number;
  /** The sender's `maxValueBytes`, which only a fan-out can exceed. */
  readonly maxSize: number;
  readonly commits: number;
  readonly count: number;
  readonly pruned: number;
  readonly topEnclosing: string | undefined;
  readonly createdAt: number;
  readonly usedAt: number;
}

export interface BlobItem {
  readonly position: number;
  readonly wire: Wire;
}

export interface RecordItem {
  /** Without the incarnation. */
  readonly key: string;
  readonly wire: Wire;
  readonly record: CheckpointRecord | WritesRecord;
}

interface Contents {
  readonly header: Header;
  readonly blobs: readonly BlobItem[];
  readonly items: readonly RecordItem[];
  readonly entries: readonly JournalEntry[];
}

/** The commits that follow `base`, or if they have too many blobs, only some of those. */
export interface Delta extends Contents {
  readonly kind: "delta";
  readonly base: Version;
  readonly senderTag: string;
  /** It has all of the sender's blobs from the first of these positions up to the second. */
  readonly span: readonly [from: number, to: number];
  /** If it ends at the sender's tip, the sender's latest checkpoint, which the receiver must then have too. */
  readonly latest: string | undefined;
}

/** A part of a whole thread, which goes blobs first, then writes, checkpoints and the journal. */
export interface Part extends Contents, Resume {
  readonly kind: "part";
  readonly next: number;
  /** The `after` of the next part, unless this is the last. */
  readonly upTo: string | undefined;
}

export type Batch = Delta | Part;

/** The compartments of a whole thread, in the order in which they are sent. */
export const COMPARTMENTS: string = "bwsz";

const ANY = /* @__PURE__ */ new ThreadKeys("");

export function isCheckpoint(record: RecordItem["record"]): record is CheckpointRecord {
  return "rank" in record;
}

export function wiresOf({ record }: Pick<RecordItem, "record">): Wire[] {
  return isCheckpoint(record) ? valuesOf(record) : valuesOfWrites(record);
}

export function parseItem(key: string, wire: Wire): RecordItem {
  const full = ANY.absolute(key);
  const record = key.startsWith("s ") ? parseCheckpoint(wire, full) : parseWrites(wire, full);
  const { ns, id, commit } = record;
  const proper = isCheckpoint(record) ? ANY.checkpoint(ns, record.rank) : ANY.writesAt(ns, id, commit);
  if (proper !== full || (isCheckpoint(record) && id > record.rank.anchor)) malformed();
  toId(ns, "A namespace");
  for (const each of isCheckpoint(record) ? [id, record.rank.anchor, record.parent ?? id] : [id]) {
    requireId(each, "A checkpoint's id");
  }
  if (isCheckpoint(record)) asCounter(record.rank.offset);
  return { key, wire, record };
}

/** A key that sorts as a whole thread is sent. */
function placeOf(key: string): string {
  return key && COMPARTMENTS.indexOf(key.charAt(0)) + key;
}

function asPlace(wire: Wire): string {
  return /^([bwsz] [ -~]+ )?$/.test(asText(wire)) && (wire as string).length < 60_000 ? (wire as string) : malformed();
}

function asShortText(wire: Wire): string {
  return asText(wire).length <= 64 ? (wire as string) : malformed();
}

function listOf<T>(wire: Wire, max: number, parse: (fields: readonly Wire[]) => T): T[] {
  return asList(wire).length > max ? malformed() : asList(wire).map((each) => parse(asList(each)));
}

function requireRising(values: readonly (number | string)[]): void {
  if (values.some((value, i) => i > 0 && value <= (values[i - 1] as typeof value))) malformed();
}

function requireReferencesBelow(wires: readonly Wire[], limit: number): void {
  for (const wire of wires) visitReferences(wire, limit, () => {});
}

export function batchToWire(batch: Batch | undefined): Wire {
  if (!batch) return undefined;
  const { largestValue, maxSize, count, pruned, topEnclosing, createdAt, usedAt, commits } = batch.header;
  return [
    [largestValue, maxSize, count, pruned, topEnclosing, createdAt, usedAt, commits],
    batch.blobs.map(({ position, wire }) => [position, wire]),
    batch.items.map(({ key, wire }) => [key, wire]),
    batch.entries.map(({ commit, stamps, next, keys, undoes }) => [commit, stamps, next, keys, undoes]),
    ...(batch.kind === "delta"
      ? [0, versionToWire(batch.base), batch.senderTag, ...batch.span, batch.latest]
      : [1, versionToWire(batch.tip), batch.source, batch.next, batch.after, batch.upTo]),
  ];
}

function parseHeader(wire: Wire): Header {
  const [largestValue, maxSize, count, pruned, topEnclosing, createdAt, usedAt, commits] = asList(wire);
  // A `Date` cannot hold a later time.
  const asTime = (time: Wire): number => (asCount(time) <= 8.64e15 ? (time as number) : malformed());
  return {
    largestValue: asCounter(largestValue),
    maxSize: asCounter(maxSize),
    commits: asCounter(commits),
    count: asCounter(count),
    pruned: asCounter(pruned),
    topEnclosing: optional(topEnclosing, (id) => requireId(asText(id), "A checkpoint's id")),
    createdAt: asTime(createdAt),
    usedAt: asTime(usedAt),
  };
}

function parseBlob([position, wire]: readonly Wire[]): BlobItem {
  // A value starts with its tag. A negative number there would pass for the stub of a chunked record.
  if (Array.isArray(wire) && typeof wire[0] !== "string") asCount(wire[0]);
  requireReferencesBelow([wire], asCounter(position));
  return { position: position as number, wire };
}

export function parseBatch(wire: Wire): Batch {
  const [header, blobs, items, entries, kind, version, name, number, ...rest] = asList(wire);
  const contents = {
    header: parseHeader(header),
    blobs: listOf(blobs, MAX_ITEMS + MAX_NEEDED, parseBlob),
    items: listOf(items, MAX_ITEMS, ([key, record]) => parseItem(asText(key), record)),
    entries: listOf(entries, MAX_ITEMS, ([commit, ...fields]) => parseEntry(asCounter(commit), fields)),
  };
  requireRising(contents.blobs.map(({ position }) => position));
  const [at, label, first] = [parseVersion(version), asShortText(name), asCounter(number)];
  if (kind === 0) {
    const end = { span: [first, asCounter(rest[0])] as const, latest: optional(rest[1], asText) };
    return checkDelta({ kind: "delta", ...contents, base: at, senderTag: label, ...end });
  }
  if (kind !== 1) malformed();
  const places = { after: asPlace(rest[0]), upTo: optional(rest[1], asPlace) };
  return checkPart({ kind: "part", ...contents, tip: at, source: label, next: first, ...places });
}

function checkDelta(delta: Delta): Delta {
  const { base, blobs, items, entries, span } = delta;
  requireRising([base.commit, ...entries.map(({ commit }) => commit)]);
  // The receiver relays an entry by its keys, and takes `next` as the end of what the replicas have in common.
  const ends = [...entries.map(({ next }) => next), span[1]];
  if (ends.some((end, i) => end < (ends[i - 1] ?? 0)) || span[1] < span[0]) malformed();
  if (span[1] !== (entries.at(-1)?.next ?? span[1]) || (blobs.at(-1)?.position ?? -1) >= span[1]) malformed();
  const byCommit = new Map(entries.map((entry) => [entry.commit, { ...entry, keys: new Set(entry.keys) }]));
  const seen = new Set<string>();
  for (const item of items) {
    const entry = byCommit.get(item.record.commit);
    if (!entry?.keys.has(item.key) || seen.has(item.key)) malformed();
    seen.add(item.key);
    requireReferencesBelow(wiresOf(item), entry.next);
  }
  return delta;
}

function checkPart(part: Part): Part {
  const { blobs, items, entries, tip, next, after, upTo } = part;
  const keys = [
    ...blobs.map(({ position }) => encodeKey("b", ordinal(position))),
    ...items.map(({ key }) => key),
    ...entries.map(({ commit }) => encodeKey("z", ordinal(commit))),
  ];
  requireRising([after, ...keys].map(placeOf));
  if (upTo !== undefined && (placeOf(upTo) < placeOf(keys.at(-1) ?? "") || placeOf(upTo) <= placeOf(after)))
    malformed();
  if ((blobs.at(-1)?.position ?? -1) >= next || (entries.at(-1)?.commit ?? 0) > tip.commit) malformed();
  for (const item of items) {
    if (item.record.commit > tip.commit) malformed();
    requireReferencesBelow(wiresOf(item), next);
  }
  return part;
}

export function resumeToWire(resume: Resume | undefined): Wire {
  return resume && [resume.source, versionToWire(resume.tip), resume.after];
}

export function parseResume(wire: Wire): Resume {
  const [source, tip, after] = asList(wire);
  return { source: asShortText(source), tip: parseVersion(tip), after: asPlace(after) };
}

export function wantToWire(want: Want | undefined): Wire {
  return want && [want.whole, resumeToWire(want.resume), want.ahead && [want.ahead.tag, want.ahead.from], want.needs];
}

export function parseWant(wire: Wire): Want {
  const [whole, resume, ahead, needs] = asList(wire);
  return {
    whole: whole === true,
    resume: optional(resume, parseResume),
    ahead: optional(ahead, (pair) => ({ tag: asShortText(asList(pair)[0]), from: asCounter(asList(pair)[1]) })),
    needs: optional(needs, (list) => (asList(list).length > MAX_NEEDED ? malformed() : asList(list).map(asCounter))),
  };
}
