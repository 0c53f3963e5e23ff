import type { Row } from "../backend/backend.js";
import { encodeKey } from "../backend/keys.js";
import { shortId } from "../base/clock.js";
import { unlessDamaged } from "../base/errors.js";
import { asCount, asList, asText, type Wire } from "../codec/cbor.js";
import type { Role } from "../storage/format.js";
import { PREFIX } from "../storage/keyspace.js";
import type { RecordStore } from "../storage/record-store.js";
import { plainRow } from "../storage/rows.js";
import { changedKey, FOREIGN } from "../threads/index.js";
import type { Change, Edits } from "./changes.js";
import type { Stamps } from "./items.js";

// What a store that has synced keeps beside each item. It outlives the item, and is then its tombstone.

export interface ItemVersion {
  /** The stamp of the item's first version. Only versions with the same origin descend from one another. */
  readonly origin: string;
  /** How many puts and deletions the item has been through. */
  readonly revision: number;
  /** Tells this put or deletion from another with the same revision. */
  readonly stamp: string;
  /** When it expires, or 0. A read that renews this raises no revision, so that it cannot win over an edit. */
  readonly expiresAt: number;
}

export function versionKey(path: string): string {
  return encodeKey(PREFIX.sync, "i") + path;
}

export function itemChangedKey(path: string): string {
  return changedKey("") + path;
}

/** The version of a put or a deletion that follows `before`. */
export function nextVersion(before: ItemVersion | undefined, item: Pick<Stamps, "expiry"> | undefined): ItemVersion {
  const stamp = shortId();
  const { origin = stamp, revision = 0 } = before ?? {};
  return { origin, revision: revision + 1, stamp, expiresAt: item?.expiry?.at ?? 0 };
}

export function itemVersionToWire(version: ItemVersion | undefined): Wire {
  return version && [version.revision, version.stamp, version.expiresAt, version.origin];
}

export function parseItemVersion(wire: Wire): ItemVersion {
  const [revision, stamp, expiresAt, origin] = asList(wire);
  return { origin: asText(origin), revision: asCount(revision), stamp: asText(stamp), expiresAt: asCount(expiresAt) };
}

export function versionRow(path: string, version: ItemVersion): Row {
  return plainRow(versionKey(path), itemVersionToWire(version));
}

/** A damaged version counts as none, so that the next change or the other side's copy replaces it. */
export async function decodeVersion(
  records: RecordStore,
  path: string,
  bytes: Uint8Array | undefined,
): Promise<ItemVersion | undefined> {
  return bytes && unlessDamaged(records.decode(versionKey(path), bytes, parseItemVersion));
}

/**
 * Adds the edits that tell sync of a change which has taken effect. Each store expires its items by itself. What
 * another user may have put stays on the device, and what they may have deleted comes back from the hub.
 */
export function addVersionEdits(
  edits: Edits,
  role: Role,
  change: Pick<Change, "kind" | "path" | "arrival">,
  before: ItemVersion | undefined,
  after: Stamps | undefined,
): void {
  const { kind, path } = change;
  const arrived = change.arrival?.version;
  if (kind === "expire" || (kind === "refresh" && !before)) return;
  if (!arrived || role === "hub") edits.puts.push(plainRow(itemChangedKey(path), 0));
  const expiresAt = after?.expiry?.at ?? 0;
  const isForeign = role === "astray" || before?.stamp === FOREIGN;
  if (arrived) edits.puts.push(versionRow(path, arrived));
  else if (kind === "refresh" && before) edits.puts.push(versionRow(path, { ...before, expiresAt }));
  else if (kind === "delete" && isForeign) edits.deletes.push(versionKey(path));
  else {
    const version = nextVersion(before, after);
    edits.puts.push(versionRow(path, isForeign ? { ...version, stamp: FOREIGN } : version));
  }
}
