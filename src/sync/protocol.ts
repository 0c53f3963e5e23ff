import { requireId } from "../base/arguments.js";
import { asCount, asList, asText, malformed, optional, type Wire } from "../codec/cbor.js";
import {
  type Acquaintance,
  type Batch,
  batchToWire,
  type Fields,
  fieldsToWire,
  parseBatch,
  parseFields,
  parseVersion,
  parseWant,
  sameVersion,
  type Version,
  versionToWire,
  type Want,
  wantToWire,
} from "../threads/replication/index.js";
import { parsePortable, type PortableRun, portableToWire } from "../runs/index.js";
import type { RunSide } from "./run-state.js";

// The messages between a device and its hub. docs/sync-protocol.md describes the exchange.

/** Far below what a reply may hold, so that the hub's own turns can go on from any push. */
const MAX_PUSHED_COUNTER = 2 ** 40;

/** A state of the hub's feed. A hub that was restored to before it no longer knows its stamp. */
export type FeedVersion = readonly [sequence: number, stamp: string];

/** How far a device has read the feed, and the last state of the feed that it has seen. */
export interface Cursor {
  readonly position: number;
  readonly version: FeedVersion;
}

export interface Change {
  readonly threadId: string;
  /** Absent if the thread has changed again, or cannot be read. */
  readonly tag: string | undefined;
  readonly usedAt: number;
}

export interface Changes {
  readonly cursor: Cursor;
  /** The hub does not know the device's cursor, and has listed from the start. */
  readonly reset: boolean;
  readonly more: boolean;
  readonly changes: readonly Change[];
}

/** A batch, and if it ends at the sender's tip, the state of the thread's run. */
export interface Parcel {
  readonly batch: Batch;
  readonly run: PortableRun | undefined;
}

interface AboutThread {
  readonly threadId: string;
  /** The device's tip, or in a deletion the version that it deletes. */
  readonly have: Version | undefined;
}

export interface Pull extends AboutThread {
  readonly kind: "pull";
  readonly want: Want;
}

/** A change to the hub's thread. It takes effect only while that has this tag, so a repeated request does nothing. */
export interface Push extends AboutThread {
  readonly kind: "push";
  readonly tag: string;
  readonly parcel?: Parcel | undefined;
  readonly fields?: Fields | undefined;
  readonly deletes?: boolean | undefined;
}

export type SyncRequest = { readonly kind: "changes"; readonly cursor: Cursor | undefined } | Pull | Push;

/** The hub's side of a thread, as it is after the request. */
export interface Status {
  readonly tag: string;
  readonly busy: boolean;
  readonly tip: Version | undefined;
  /** Whether it has no checkpoint, and so nothing that a conflict must keep. */
  readonly empty: boolean;
  readonly fields: Fields | undefined;
  /** What the hub knows of the device's tip. */
  readonly knows: Acquaintance;
  /** After a pull, what the device lacks. */
  readonly parcel?: Parcel | undefined;
  /** After a push, whether it changed the thread, and what the hub asks for next. */
  readonly accepted?: boolean | undefined;
  readonly want?: Want | undefined;
}

export function parcelOf({ live, run }: RunSide, batch: Batch): Parcel {
  const ends =
    batch.kind === "part" ? sameVersion(batch.tip, live?.tip) : batch.entries.at(-1)?.commit === live?.tip.commit;
  return { batch, run: ends ? run : undefined };
}

function parcelToWire(parcel: Parcel | undefined): Wire {
  return parcel && [batchToWire(parcel.batch), portableToWire(parcel.run)];
}

function parseParcel(wire: Wire): Parcel {
  const [batch, run] = asList(wire);
  return { batch: parseBatch(batch), run: optional(run, parsePortable) };
}

export function cursorToWire(cursor: Cursor | undefined): Wire {
  return cursor && [cursor.position, ...cursor.version];
}

export function parseCursor(wire: Wire): Cursor {
  const [position, sequence, stamp] = asList(wire);
  return { position: asCount(position), version: [asCount(sequence), asText(stamp)] };
}

const asThreadId = (wire: Wire): string => requireId(asText(wire), "The thread's id");

export function requestToWire(request: SyncRequest): Wire {
  if (request.kind === "changes") return [request.kind, cursorToWire(request.cursor)];
  const about = [request.kind, request.threadId, versionToWire(request.have)];
  if (request.kind === "pull") return [...about, wantToWire(request.want)];
  return [...about, request.tag, parcelToWire(request.parcel), fieldsToWire(request.fields), request.deletes];
}

export function parseRequest(wire: Wire): SyncRequest {
  const [kind, first, have, ...rest] = asList(wire);
  if (kind === "changes") return { kind, cursor: optional(first, parseCursor) };
  const about = { threadId: asThreadId(first), have: optional(have, parseVersion) };
  if (kind === "pull") return { kind, ...about, want: parseWant(rest[0]) };
  if (kind !== "push") malformed();
  const [tag, parcel, fields, deletes] = rest;
  const change = {
    parcel: optional(parcel, parseParcel),
    fields: optional(fields, parseFields),
    deletes: deletes === true,
  };
  const { batch } = change.parcel ?? {};
  const counters =
    batch?.kind === "part" ? [batch.next, batch.tip.commit] : [batch?.span[1], batch?.entries.at(-1)?.commit];
  if (counters.some((counter = 0) => counter > MAX_PUSHED_COUNTER)) malformed();
  return { kind, ...about, tag: asText(tag), ...change };
}

export function changesToWire({ cursor, reset, more, changes }: Changes): Wire {
  return [cursorToWire(cursor), reset, more, changes.map(({ threadId, tag, usedAt }) => [threadId, tag, usedAt])];
}

export function parseChanges(wire: Wire): Changes {
  const [cursor, reset, more, list] = asList(wire);
  const changes = asList(list)
    .map(asList)
    .map(([id, tag, usedAt]) => ({ threadId: asThreadId(id), tag: optional(tag, asText), usedAt: asCount(usedAt) }));
  return { cursor: parseCursor(cursor), reset: reset === true, more: more === true, changes };
}

export function statusToWire({ tag, busy, tip, empty, fields, knows, parcel, accepted, want }: Status): Wire {
  return [
    tag,
    busy,
    versionToWire(tip),
    empty,
    fieldsToWire(fields),
    knows,
    parcelToWire(parcel),
    accepted,
    wantToWire(want),
  ];
}

export function parseStatus(wire: Wire): Status {
  const [tag, busy, tip, empty, fields, knows, parcel, accepted, want] = asList(wire);
  if ((knows !== "has" && knows !== "deleted" && knows !== "unknown") || !tip !== !fields) malformed();
  return {
    tag: asText(tag),
    busy: busy === true,
    tip: optional(tip, parseVersion),
    empty: empty === true,
    fields: optional(fields, parseFields),
    knows,
    parcel: optional(parcel, parseParcel),
    accepted: accepted === true,
    want: optional(want, parseWant),
  };
}
