import type { Row } from "../backend/backend.js";
import { compareKeys, ordinal } from "../backend/keys.js";
import { crc32OfText } from "../base/bytes.js";
import { now } from "../base/clock.js";
import type { Tick } from "../base/progress.js";
import { asCount } from "../codec/cbor.js";
import type { Data } from "../codec/data.js";
import { markKey, readMarks } from "../storage/marks.js";
import type { RecordStore } from "../storage/record-store.js";
import { putRows } from "../storage/put-rows.js";
import { plainRow } from "../storage/rows.js";
import { ItemCache } from "./cache.js";
import type { Put } from "./changes.js";
import { isExpired, loadItems, readEntries, type Stamps } from "./items.js";
import { orderRange, parseOrderKey } from "./keys.js";
import { namespacesUnder } from "./namespaces.js";
import { scanEach } from "./scan.js";
import { applyChanges } from "./write.js";

/** A mark holds the time of the version that was brought. It outlives its item, so it names it only by two checksums. */
function keyOf({ path }: Stamps): string {
  return markKey("i", ...[path, path.split("").reverse().join("")].map((text) => ordinal(crc32OfText(text))));
}

/**
 * Copies items to another store in their order, with their vectors, times and expiry. It leaves alone those that the
 * target has put or deleted itself. `convert` gives a value in the form that the target reads.
 */
export async function copyItems(
  from: RecordStore,
  to: RecordStore,
  convert: (value: Data) => Promise<Data>,
  tick: Tick,
): Promise<void> {
  const namespaces = (await namespacesUnder(from, [])).sort((a, b) => compareKeys(a.id, b.id));
  const cursors = namespaces.map(({ space, count }) => ({ range: orderRange(space), count }));
  const cache = new ItemCache(0);
  for await (const page of scanEach(from, cursors)) {
    const paths = page.flatMap(({ rows }) => rows.map(({ key }) => parseOrderKey(key).path));
    for await (const entries of readEntries(from, paths)) {
      const times = await readMarks(to, entries.map(keyOf), asCount);
      const brought = new Map(entries.map((entry, i) => [keyOf(entry), times[i]]));
      const wanted = entries.filter((entry, i) => times[i] !== entry.updatedAt && !isExpired(entry, now()));
      for await (const items of loadItems(from, wanted)) {
        const puts: Put[] = [];
        const marks: Row[] = [];
        for (const item of items) {
          const content = { ...item.content, value: await convert(item.content.value) };
          const copy = { of: item, replaces: brought.get(keyOf(item)) };
          puts.push({ kind: "put", path: item.path, content, ttlMs: undefined, copy });
          marks.push(plainRow(keyOf(item), item.updatedAt));
        }
        await applyChanges(to, cache, puts);
        await putRows(to, marks);
        tick(0);
      }
    }
  }
}
