import type { KeyRange, Row } from "../backend/backend.js";
import { plainRow } from "../storage/rows.js";
import { type Content, type Entry, entryRow, isExpired, type Stamps } from "./items.js";
import { bodyRange, expiryKey, itemKey, orderKey } from "./keys.js";
import type { ItemVersion } from "./versions.js";

// What a change does to an item and its rows. Nothing here touches the store.

interface Target {
  readonly path: string;
  /** Set if sync brings the change. It applies only while the row of the item's version is `over`. */
  readonly arrival?: { readonly version: ItemVersion; readonly over: Uint8Array | undefined; readonly hubId: string };
}

export interface Put extends Target {
  readonly kind: "put";
  readonly content: Content;
  readonly ttlMs: number | undefined;
  /** Makes it a copy of another store's item. Unless sync brings it, it replaces only the one updated at `replaces`. */
  readonly copy?: { readonly of: Stamps; readonly replaces?: number | undefined };
}

export type Change =
  | Put
  | (Target & { readonly kind: "delete" | "refresh" })
  /** Deletes the item if it is still expired. `key` is the expiry entry that led to it. */
  | (Target & { readonly kind: "expire"; readonly key: string });

/** A change whose body, if it is a put, has been encoded. */
export type Encoded = Exclude<Change, Put> | (Put & { readonly body: Entry["body"] });

export interface Edits {
  readonly deleteRanges: KeyRange[];
  readonly deletes: string[];
  readonly puts: Row[];
}

/** A refresh that gains less than this part of the TTL is not worth a commit. */
const MIN_REFRESH = 0.01;

function expiryOf(ttlMs: number | undefined, time: number): Stamps["expiry"] {
  return ttlMs === undefined ? undefined : { ttlMs, at: Math.min(time + ttlMs, Number.MAX_SAFE_INTEGER) };
}

export function needsRefresh({ expiry }: Stamps, time: number): boolean {
  return expiry !== undefined && expiry.at > time && time + expiry.ttlMs - expiry.at > expiry.ttlMs * MIN_REFRESH;
}

/** The entry after a change; `before` itself if nothing changes. `serial` is for an item that is new. */
export function entryAfter(
  change: Encoded,
  before: Entry | undefined,
  serial: number,
  time: number,
): Entry | undefined {
  const live = before && !isExpired(before, time) ? before : undefined;
  switch (change.kind) {
    case "delete":
      return undefined;
    case "expire":
      return live;
    case "refresh":
      return live && needsRefresh(live, time) ? { ...live, expiry: expiryOf(live.expiry?.ttlMs, time) } : before;
    case "put": {
      // The body's position is unique to this put, so an earlier attempt has taken effect.
      if (before?.body === change.body) return before;
      const { copy, arrival } = change;
      if (copy && !arrival && live?.updatedAt !== copy.replaces) return before;
      return {
        path: change.path,
        serial: live?.serial ?? serial,
        createdAt: (arrival ? undefined : live?.createdAt) ?? copy?.of.createdAt ?? time,
        updatedAt: copy?.of.updatedAt ?? time,
        expiry: copy ? copy.of.expiry : expiryOf(change.ttlMs, time),
        body: change.body,
      };
    }
  }
}

/** The keys of an item's index entries: its place in the order, and then its expiry if it has one. */
export function pointersOf(entry: Stamps | undefined): string[] {
  if (!entry) return [];
  return [orderKey(entry.path, entry.serial), ...(entry.expiry ? [expiryKey(entry.expiry.at, entry.path)] : [])];
}

/** Adds the edits that turn one entry into the next, except for the rows of a new large body. */
export function addEdits(edits: Edits, before: Entry | undefined, after: Entry | undefined): void {
  const [old, fresh] = [pointersOf(before), pointersOf(after)];
  for (const key of old) if (!fresh.includes(key)) edits.deletes.push(key);
  const [from, to] = [before, after].map((entry) => (typeof entry?.body === "number" ? entry.body : undefined));
  const [order, expiry] = fresh;
  // The order entry names a large body too, so that its chunks can be freed if the item's own record is damaged.
  if (order && (from !== to || !old.includes(order))) edits.puts.push(plainRow(order, to === undefined ? [] : [to]));
  if (expiry && !old.includes(expiry)) edits.puts.push(plainRow(expiry, []));
  if (from !== undefined && from !== to) edits.deleteRanges.push(bodyRange(from));
  if (after) edits.puts.push(entryRow(after));
  else if (before) edits.deletes.push(itemKey(before.path));
}
