import type { KeyRange, Row } from "../../backend/backend.js";
import { keyAfter } from "../../backend/keys.js";
import type { Tick } from "../../base/progress.js";
import { decodeEach, PAGE_CHUNKS } from "../../storage/chunks.js";
import { pagesOf, rowsOf, sizeOfRows } from "../../storage/storage.js";
import { walkThread } from "../integrity/walk.js";
import type { Head } from "../schema/head.js";
import { positionOfKey } from "../schema/keys.js";
import type { Engine } from "../session/session.js";
import { type Snapshot, StaleError } from "../session/snapshot.js";

/** Rows to delete, with neighbours joined into ranges. */
class Garbage {
  readonly ranges: KeyRange[] = [];
  bytes = 0;

  /** Takes a page of rows that lie side by side, lowest first. */
  add(page: readonly Row[], isDead: (row: Row) => boolean): void {
    let start: string | undefined;
    for (const row of page) {
      if (!isDead(row)) {
        start = undefined;
        continue;
      }
      if (start !== undefined) this.ranges.pop();
      start ??= row.key;
      this.ranges.push({ start, end: keyAfter(row.key) });
      this.bytes += sizeOfRows([row]);
    }
  }
}

async function findGarbage(snapshot: Snapshot, fence: Head, tick: Tick): Promise<Garbage> {
  const { keys } = snapshot;
  const garbage = new Garbage();
  const chunked = new Set<number | undefined>();
  const sortOut = (page: readonly Row[], needed: ReadonlySet<Row>): void =>
    garbage.add(page.toReversed(), (row) => !needed.has(row));
  for await (const group of walkThread(snapshot, fence, sortOut)) {
    for (const { chunks } of group) chunked.add(chunks);
    tick(group.length);
  }
  const intent = rowsOf([keys.intent], (await snapshot.read([keys.intent])).values);
  for await (const group of decodeEach(snapshot, intent, () => undefined)) chunked.add(group[0]?.chunks);

  const range = { start: keys.chunks(0), end: keys.chunks(fence.next) };
  for await (const page of pagesOf(snapshot, range, { limit: PAGE_CHUNKS })) {
    garbage.add(page, ({ key }) => !chunked.has(positionOfKey(key)));
    tick(page.length);
  }
  return garbage;
}

/**
 * Deletes the blobs and chunks that no record needs, and resolves to their size. `fence` is the head that began the
 * present epoch. Since then a writer can refer only to what it has read from a record or written above the fence,
 * so what is unreachable below it stays so, and can be deleted with no condition.
 */
export async function collectGarbage(engine: Engine, threadId: string, fence: Head, tick: Tick): Promise<number> {
  const garbage = await engine.view(threadId, async (snapshot) => {
    await snapshot.read([]);
    const { incarnation, epoch } = snapshot.head;
    return incarnation === fence.incarnation && epoch === fence.epoch ? findGarbage(snapshot, fence, tick) : undefined;
  });
  if (!garbage) throw new StaleError();
  const { batchRows } = engine.records.backend.limits;
  for (let i = 0; i < garbage.ranges.length; i += batchRows) {
    await engine.records.commit({ deleteRanges: garbage.ranges.slice(i, i + batchRows) });
  }
  return garbage.bytes;
}
