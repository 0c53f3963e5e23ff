import { toId } from "../base/arguments.js";
import { unlessDamaged } from "../base/errors.js";
import { tooLarge } from "../codec/capture.js";
import { asCount, asList, asText, malformed, optional, type Wire } from "../codec/cbor.js";
import { sizeOf } from "../codec/data.js";
import type { RecordStore } from "../storage/record-store.js";
import { rowsOf } from "../storage/rows.js";
import { FOREIGN } from "../threads/index.js";
import { ItemCache } from "./cache.js";
import type { Change } from "./changes.js";
import { contentToWire, type Item, itemOf, loadItems, parseContent, parseEntries, parseExpiry } from "./items.js";
import { describeItem, itemKey, nameOf, pathOf } from "./keys.js";
import {
  decodeVersion,
  type ItemVersion,
  itemVersionToWire,
  nextVersion,
  parseItemVersion,
  versionKey,
} from "./versions.js";
import { applyChanges } from "./write.js";

// What sync reads and stores of items. Only sync imports this file.

/** Far below the largest safe integer, so that a store can go on from any revision that it is sent. */
const MAX_REVISION = 2 ** 40;

/** One store's side of an item. */
export interface ItemSide {
  readonly path: string;
  /** Absent if the store has never had the item. */
  readonly version: ItemVersion | undefined;
  /** The item at that version, or `null` if it is deleted or swept. Absent if only the version is told. */
  readonly item?: Item | null | undefined;
}

/** With the row that holds its version, which a change expects. */
export interface StoredItemSide extends ItemSide {
  readonly bytes: Uint8Array | undefined;
}

/** Positive if the device's version wins, negative if the hub's does, and 0 if they are level. The hub wins a tie, and between items made apart. */
export function compareVersions(device: ItemVersion | undefined, hub: ItemVersion | undefined): number {
  if (!device || !hub) return Number(Boolean(device)) - Number(Boolean(hub));
  if (device.origin !== hub.origin) return -1;
  if (device.revision !== hub.revision) return device.revision - hub.revision;
  return device.stamp === hub.stamp ? device.expiresAt - hub.expiresAt : -1;
}

function sidesOf(
  records: RecordStore,
  paths: readonly string[],
  values: readonly (Uint8Array | undefined)[],
): Promise<StoredItemSide[]> {
  return Promise.all(
    paths.map(async (path, i) => ({ path, bytes: values[i], version: await decodeVersion(records, path, values[i]) })),
  );
}

export async function readVersions(records: RecordStore, paths: readonly string[]): Promise<StoredItemSide[]> {
  return sidesOf(records, paths, (await records.read(paths.map(versionKey))).values);
}

/** The first versions of items that have none of the store's own, each with the row that it replaces. */
export async function firstVersions(
  records: RecordStore,
  paths: readonly string[],
): Promise<(StoredItemSide & { readonly version: ItemVersion })[]> {
  const { values } = await records.read([...paths.map(versionKey), ...paths.map(itemKey)]);
  const sides = (await sidesOf(records, paths, values)).map(async ({ path, version, bytes }, i) => {
    if (version && version.stamp !== FOREIGN) return [];
    const [entry] =
      (await unlessDamaged(parseEntries(records, rowsOf([itemKey(path)], [values[paths.length + i]])))) ?? [];
    return { path, bytes, version: nextVersion(version, entry) };
  });
  return (await Promise.all(sides)).flat();
}

/** The versions of some items. Those in `whole` come with their contents, until these add up to `maxBytes`. */
export async function readItemSides(
  records: RecordStore,
  paths: readonly string[],
  whole: readonly string[],
  maxBytes: number,
): Promise<StoredItemSide[]> {
  const keys = whole.map(itemKey);
  const { values } = await records.read([...paths.map(versionKey), ...keys]);
  const entries = await parseEntries(records, rowsOf(keys, values.slice(paths.length)));
  const items = new Map<string, Item | null>(whole.map((path) => [path, null]));
  for (const { path } of entries) items.delete(path);
  let room = maxBytes;
  for await (const group of loadItems(records, entries)) {
    for (const item of group) {
      if (room > 0) items.set(item.path, item);
      room -= item.size;
    }
    if (room <= 0) break;
  }
  return (await sidesOf(records, paths, values)).map((side) => ({ ...side, item: items.get(side.path) }));
}

/** Stores another store's versions, each only if this store's is still the one in `ours`. */
export async function storeItemSides(
  records: RecordStore,
  hubId: string,
  pairs: readonly (readonly [theirs: ItemSide, ours: StoredItemSide])[],
  maxSize: number,
): Promise<void> {
  const changes = pairs.flatMap(([{ path, version, item }, { bytes }]): Change | [] => {
    if (!version || item === undefined) return [];
    const arrival = { version, over: bytes, hubId };
    if (item === null) return { kind: "delete", path, arrival };
    if (sizeOf(item.content.value) > maxSize) throw tooLarge(describeItem(path), maxSize);
    return { kind: "put", path, content: item.content, ttlMs: undefined, copy: { of: item }, arrival };
  });
  await applyChanges(records, new ItemCache(0), changes);
}

/** Checks another store's path, since it becomes part of a key. */
export function parsePath(wire: Wire): string {
  const { namespace, key } = nameOf(asText(wire));
  if (namespace.length === 0 || namespace.includes("") || pathOf(namespace, key) !== wire) malformed();
  toId(namespace.join("."), "The namespace");
  toId(key, "The item's key");
  return wire as string;
}

export function itemSideToWire({ path, version, item }: ItemSide): Wire {
  const { expiry } = item ?? {};
  const body = item && [
    item.createdAt,
    item.updatedAt,
    expiry && [expiry.ttlMs, expiry.at],
    contentToWire(item.content),
  ];
  return [path, itemVersionToWire(version), body];
}

export function parseItemSide(wire: Wire): ItemSide {
  const [name, versionWire, body] = asList(wire);
  const [path, version] = [parsePath(name), optional(versionWire, parseItemVersion)];
  if (
    version &&
    (version.revision > MAX_REVISION || ![version.stamp, version.origin].every((stamp) => /^[0-9a-f]{12}$/.test(stamp)))
  )
    malformed();
  if (body === undefined || body === null) return { path, version, item: body };
  const [createdAt, updatedAt, expiry, content] = asList(body);
  // A `Date` cannot hold a later time.
  const asTime = (time: Wire): number => (asCount(time) <= 8.64e15 ? (time as number) : malformed());
  const times = { createdAt: asTime(createdAt), updatedAt: asTime(updatedAt), expiry: optional(expiry, parseExpiry) };
  const item = itemOf({ path, serial: 0, ...times }, parseContent(content));
  // One score that is no number would upset the order of a whole search.
  return item.content.vectors.every(Number.isFinite) ? { path, version, item } : malformed();
}
