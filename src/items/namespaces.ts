import type { Row } from "../backend/backend.js";
import { decodeKey, encodeKey, prefixRange } from "../backend/keys.js";
import { crc32OfText } from "../base/bytes.js";
import { now, randomStamp, shortId, uniqueId } from "../base/clock.js";
import { asCount, asList, asText, decodeCbor, optional } from "../codec/cbor.js";
import { pagesOf } from "../storage/paging.js";
import type { RecordStore } from "../storage/record-store.js";
import { parseRecord, plainRow } from "../storage/rows.js";
import { type Entry, isExpired, parseEntries, sizeOfEntry, type Stamps, UNKNOWN_EXPIRY } from "./items.js";
import { itemRange, namespaceKey, tailOf } from "./keys.js";
import { scanEach } from "./scan.js";

/** How many changes a cache can fall behind and still catch up item by item. */
const RECENT_CHANGES = 64;

/** A namespace's record, which exists while it has items. Every change to one of them is conditional on it. */
export interface Namespace {
  readonly space: string;
  /** Names this life of the namespace, and sorts by when it began. */
  readonly id: string;
  /** Counts the changes to its items. */
  readonly version: number;
  /** The next free serial. */
  readonly next: number;
  readonly count: number;
  /** At least this many of its items never expire. */
  readonly lasting: number;
  /** One of its items lives until then, at least. */
  readonly liveUntil: number;
  /** The serials of the items that changed last, one for each version, oldest first. */
  readonly recent: readonly number[];
  /** A random mark for each of those versions and the one before. A restored backup repeats versions, but not marks. */
  readonly marks: readonly number[];
  /** No item's row has been larger than this. It is unknown once a release that does not keep it has written. */
  readonly largest: number | undefined;
  /** The stored value that it was read from, if it was. */
  readonly bytes?: Uint8Array;
}

export function newNamespace(space: string): Namespace {
  return {
    space,
    id: uniqueId(),
    version: 0,
    next: 0,
    count: 0,
    lasting: 0,
    liveUntil: 0,
    recent: [],
    marks: [],
    largest: 0,
  };
}

/** The namespace once one item has gone from `before` to `after`. */
export function afterChange(namespace: Namespace, before: Stamps | undefined, after: Entry | undefined): Namespace {
  let { next, count, lasting, liveUntil, largest } = namespace;
  if (before) {
    count--;
    const unknown = before.expiry === UNKNOWN_EXPIRY;
    if (unknown || !before.expiry) lasting = Math.max(0, lasting - 1);
    if (unknown || (before.expiry && before.expiry.at >= liveUntil)) liveUntil = 0;
  }
  if (after) {
    count++;
    if (largest !== undefined) largest = Math.max(largest, sizeOfEntry(after));
    next = Math.max(next, after.serial + 1);
    if (after.expiry) liveUntil = Math.max(liveUntil, after.expiry.at);
    else lasting++;
  }
  const serials = [...new Set([before?.serial, after?.serial])].filter((serial) => serial !== undefined);
  const recent = [...namespace.recent, ...serials].slice(-RECENT_CHANGES);
  const marks = [...namespace.marks, ...serials.map(randomStamp)].slice(-RECENT_CHANGES - 1);
  const { space, id, version } = namespace;
  return { space, id, version: version + serials.length, next, count, lasting, liveUntil, recent, marks, largest };
}

export function markOf({ marks }: Namespace): number {
  return marks.at(-1) ?? 0;
}

export function namespaceRow(namespace: Namespace): Row {
  const { space, id, version, next, count, lasting, liveUntil, recent, largest, marks } = namespace;
  // The stamp keeps two writers from writing the same bytes, so a retry can tell whether its own commit landed.
  const stamp = shortId();
  return plainRow(namespaceKey(space), [id, version, next, count, lasting, liveUntil, recent, stamp, largest, marks]);
}

export async function parseNamespaces(records: RecordStore, rows: readonly Row[]): Promise<Namespace[]> {
  const bodies = await records.open(rows);
  return rows.map(({ key, value: bytes }, i) =>
    parseRecord(key, () => {
      const [id, version, next, count, lasting, liveUntil, recent, stamp, largest, marks] = asList(
        decodeCbor(bodies[i] as Uint8Array),
      );
      return {
        space: tailOf(key),
        id: asText(id),
        version: asCount(version),
        next: asCount(next),
        count: asCount(count),
        lasting: asCount(lasting),
        liveUntil: asCount(liveUntil),
        recent: asList(recent).map(asCount),
        // Formats 1 and 2 have only the stamp, which marks the record as well.
        marks: marks === undefined ? [crc32OfText(asText(stamp))] : asList(marks).map(asCount),
        largest: optional(largest, asCount),
        bytes,
      };
    }),
  );
}

/** The namespace with these labels and all below it, in no set order. `known` spares it opening a row again. */
export async function namespacesUnder(
  records: RecordStore,
  prefix: readonly string[],
  known?: (row: Row) => Namespace | undefined,
): Promise<Namespace[]> {
  const namespaces: Namespace[] = [];
  for await (const page of pagesOf(records, prefixRange(namespaceKey(encodeKey(...prefix))))) {
    const unknown: Row[] = [];
    for (const row of page) {
      const namespace = known?.(row);
      if (namespace) namespaces.push(namespace);
      else unknown.push(row);
    }
    namespaces.push(...(await parseNamespaces(records, unknown)));
  }
  return namespaces;
}

/** The labels of the namespaces under a prefix that pass a test, and that have an item which has not expired. */
export async function liveNamespaces(
  records: RecordStore,
  prefix: readonly string[],
  accepts: (labels: readonly string[]) => boolean,
): Promise<string[][]> {
  const time = now();
  const cursors = (await namespacesUnder(records, prefix))
    .map((namespace) => ({ ...namespace, labels: decodeKey(namespace.space) }))
    .filter(({ labels }) => accepts(labels))
    .map(({ space, labels, count, lasting, liveUntil, largest }) => {
      const live = lasting > 0 || liveUntil > time;
      return { labels, live, count, largest, range: live ? undefined : itemRange(space) };
    });
  for await (const page of scanEach(records, cursors)) {
    for (const { cursor, rows } of page) {
      cursor.live = (await parseEntries(records, rows)).some((entry) => !isExpired(entry, time));
      if (cursor.live) cursor.range = undefined;
    }
  }
  return cursors.filter(({ live }) => live).map(({ labels }) => labels);
}
