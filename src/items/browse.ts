import { encodeKey, keyAfter } from "../backend/keys.js";
import { unlessDamaged } from "../base/errors.js";
import type { RecordStore } from "../storage/record-store.js";
import { type Item, loadItems, parseEntries, type Stamps } from "./items.js";
import { itemKey, tailOf } from "./keys.js";

/** A damaged item has only its path. A large one has no `item`, since that would take reads of its own. */
export interface Browsed {
  readonly path: string;
  readonly stamps: Stamps | undefined;
  readonly item: Item | undefined;
}

/**
 * Items by namespace and key, for a person to look through: expired and damaged ones too, and none is refreshed. The
 * last of `labels` may be the start of one.
 */
export async function browseItems(
  records: RecordStore,
  labels: readonly string[],
  after: string | undefined,
  limit: number,
): Promise<Browsed[]> {
  const prefix = itemKey(encodeKey(...labels).slice(0, -1));
  const [start, end] = [after && itemKey(after) > prefix ? keyAfter(itemKey(after)) : prefix, `${prefix}~~`];
  const { scans } = await records.read([], start < end ? [{ start, end, limit }] : []);
  return Promise.all(
    (scans[0] ?? []).map(async (row) => {
      const [stamps] = (await unlessDamaged(parseEntries(records, [row]))) ?? [];
      const loaded =
        stamps?.body instanceof Uint8Array ? await unlessDamaged(loadItems(records, [stamps]).next()) : undefined;
      return { path: tailOf(row.key), stamps, item: loaded?.value?.[0] };
    }),
  );
}
