import { invalidArgument } from "../base/errors.js";
import { asCount, asList, asText, malformed, optional, type Wire } from "../codec/cbor.js";
import { type ItemSide, itemSideToWire, parseItemSide } from "../items/index.js";
import type { ThreadStore } from "../threads/index.js";
import {
  type Acquaintance,
  type Batch,
  batchToWire,
  type Claimant,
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
import { asThreadId, parseSubject, type Subject, subjectToWire } from "./subject.js";

// The messages between a device and its hub. docs/internals/sync-protocol.md describes the exchange.

/** Far below what a reply may hold, so that the hub's own turns can go on from any push. */
const MAX_PUSHED_COUNTER = 2 ** 40;
/** The items in one request. At 32 kB each, they fit one read. */
export const MAX_ITEM_SIDES: number = 200;

/** A state of the hub's feed. A hub that was restored to before it no longer knows its stamp. */
export type FeedVersion = readonly [sequence: number, stamp: string];

/** How far a device has read the feed, and the last state of the feed that it has seen. */
export interface Cursor {
  readonly position: number;
  readonly version: FeedVersion;
}

export interface Change {
  readonly subject: Subject;
  /** Absent if it has changed again, or cannot be read. */
  readonly tag: string | undefined;
  readonly usedAt: number;
}

export interface Changes {
  readonly hubId: string;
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
  /** Set while a plain run on the device is continuing the thread's step. */
  readonly claimant?: Claimant | undefined;
}

/** A device names no hub until it has met one. */
export interface ChangesRequest {
  readonly kind: "changes";
  readonly hubId: string | undefined;
  readonly cursor: Cursor | undefined;
}

/** The device's side of some items. The reply has the hub's, in the same order. */
export interface ItemsRequest {
  readonly kind: "items";
  readonly hubId: string;
  readonly sides: readonly ItemSide[];
}

interface AboutThread {
  readonly hubId: string;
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
  /** Claims the thread's step, or with `null` gives the claim up. */
  readonly claim?: Claimant | null | undefined;
}

export type SyncRequest = (ChangesRequest | ItemsRequest | Pull | Push) & {
  /** Whose data the device holds, if it knows. */
  readonly user?: string | undefined;
};

/** The `error` of a hub that serves another user than the request names. */
export const WRONG_USER = "wrong_user";

/** Whose data a side holds: its option `user`, or else its saver's scope. */
export function userOf(given: unknown, { backend }: ThreadStore): string | undefined {
  if (given === undefined) return backend.scope;
  if (typeof given === "string" && given !== "") return given;
  throw invalidArgument("user must be the user's id, as a string that is not empty.");
}

/** The hub's side of a thread, as it is after the request. */
export interface Status {
  readonly tag: string;
  readonly busy: boolean;
  readonly tip: Version | undefined;
  /** Whether it has nothing that a conflict must keep. */
  readonly empty: boolean;
  readonly fields: Fields | undefined;
  /** What the hub knows of the device's tip. */
  readonly knows: Acquaintance;
  /** The store that has claimed a step of the thread. */
  readonly claimedBy: string | undefined;
  /** If a thread of this id has expired on the hub, which now lacks the tip, the commit that it had come to. */
  readonly expiredAt: number | undefined;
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

function claimantToWire(claimant: Claimant | null | undefined): Wire {
  return claimant && [claimant.by, claimant.step];
}

/** Both fields go into the head, which must fit one row. */
function parseClaimant(wire: Wire): Claimant {
  const [by, step] = asList(wire);
  return asText(by).length > 64 || asText(step).length > 1024
    ? malformed()
    : { by: by as string, step: step as string };
}

function parcelToWire(parcel: Parcel | undefined): Wire {
  return parcel && [batchToWire(parcel.batch), portableToWire(parcel.run), claimantToWire(parcel.claimant)];
}

function parseParcel(wire: Wire): Parcel {
  const [batch, run, claimant] = asList(wire);
  return { batch: parseBatch(batch), run: optional(run, parsePortable), claimant: optional(claimant, parseClaimant) };
}

export function cursorToWire(cursor: Cursor | undefined): Wire {
  return cursor && [cursor.position, ...cursor.version];
}

export function parseCursor(wire: Wire): Cursor {
  const [position, sequence, stamp] = asList(wire);
  return { position: asCount(position), version: [asCount(sequence), asText(stamp)] };
}

export function parseItemSides(wire: Wire): ItemSide[] {
  const sides = asList(wire).length > MAX_ITEM_SIDES ? malformed() : asList(wire).map(parseItemSide);
  return new Set(sides.map(({ path }) => path)).size < sides.length ? malformed() : sides;
}

export function requestToWire(request: SyncRequest): Wire {
  const { kind, hubId, user } = request;
  const to = user === undefined ? [hubId] : [hubId, user];
  if (kind === "changes") return [kind, cursorToWire(request.cursor), ...to];
  if (kind === "items") return [kind, request.sides.map(itemSideToWire), ...to];
  const about = [kind, request.threadId, versionToWire(request.have)];
  if (kind === "pull") return [...about, wantToWire(request.want), ...to];
  const { tag, parcel, fields, deletes, claim } = request;
  return [...about, tag, parcelToWire(parcel), fieldsToWire(fields), deletes, claimantToWire(claim), ...to];
}

export function parseRequest(wire: Wire): SyncRequest {
  const [kind, first, second, ...rest] = asList(wire);
  const [hubId, named] = kind === "push" ? rest.slice(5) : kind === "pull" ? rest.slice(1) : [second, rest[0]];
  const user = optional(named, asText);
  if (kind === "changes") return { kind, cursor: optional(first, parseCursor), hubId: optional(hubId, asText), user };
  if (kind === "items") return { kind, sides: parseItemSides(first), hubId: asText(hubId), user };
  const about = { threadId: asThreadId(first), have: optional(second, parseVersion), hubId: asText(hubId), user };
  if (kind === "pull") return { kind, ...about, want: parseWant(rest[0]) };
  if (kind !== "push") malformed();
  const [tag, parcel, fields, deletes, claim] = rest;
  const change = {
    parcel: optional(parcel, parseParcel),
    fields: optional(fields, parseFields),
    deletes: deletes === true,
    claim: claim === null ? null : optional(claim, parseClaimant),
  };
  const { batch } = change.parcel ?? {};
  const counters =
    batch?.kind === "part" ? [batch.next, batch.tip.commit] : [batch?.span[1], batch?.entries.at(-1)?.commit];
  if ([...counters, batch?.header.commits].some((counter = 0) => counter > MAX_PUSHED_COUNTER)) malformed();
  return { kind, ...about, tag: asText(tag), ...change };
}

export function changesToWire({ hubId, cursor, reset, more, changes }: Changes): Wire {
  const list = changes.map(({ subject, tag, usedAt }) => [subjectToWire(subject), tag, usedAt]);
  return [hubId, cursorToWire(cursor), reset, more, list];
}

export function parseChanges(wire: Wire): Changes {
  const [hubId, cursor, reset, more, list] = asList(wire);
  if (asText(hubId).length > 64) malformed();
  const changes = asList(list)
    .map(asList)
    .map(([subject, tag, usedAt]) => ({
      subject: parseSubject(subject),
      tag: optional(tag, asText),
      usedAt: asCount(usedAt),
    }));
  return { hubId: hubId as string, cursor: parseCursor(cursor), reset: reset === true, more: more === true, changes };
}

export function statusToWire(status: Status): Wire {
  const { tag, busy, tip, empty, fields, knows, claimedBy, expiredAt, parcel, accepted, want } = status;
  const about = [tag, busy, versionToWire(tip), empty, fieldsToWire(fields), knows, claimedBy, expiredAt];
  return [...about, parcelToWire(parcel), accepted, wantToWire(want)];
}

export function parseStatus(wire: Wire): Status {
  const [tag, busy, tip, empty, fields, knows, claimedBy, expiredAt, parcel, accepted, want] = asList(wire);
  if ((knows !== "has" && knows !== "deleted" && knows !== "unknown") || !tip !== !fields) malformed();
  return {
    tag: asText(tag),
    busy: busy === true,
    tip: optional(tip, parseVersion),
    empty: empty === true,
    fields: optional(fields, parseFields),
    knows,
    claimedBy: optional(claimedBy, asText),
    expiredAt: optional(expiredAt, asCount),
    parcel: optional(parcel, parseParcel),
    accepted: accepted === true,
    want: optional(want, parseWant),
  };
}
