import { prefixRange } from "../../backend/keys.js";
import { unlessDamaged } from "../../base/errors.js";
import type { Wire } from "../../codec/cbor.js";
import { decodeAll } from "../../storage/chunks.js";
import type { RecordStore } from "../../storage/record-store.js";
import type { Head } from "../schema/head.js";
import { ThreadKeys } from "../schema/keys.js";
import { foldWrites, parseWrites, type Write } from "../schema/records.js";

/** The commits of writes that are looked at in each thread, the last first. */
const COMMITS = 16;

/**
 * The writes at the latest checkpoint of each of a page of threads, in one round trip and without their blobs. It is a
 * hint: a thread that is damaged, or has just changed, has none.
 */
export async function latestWrites(records: RecordStore, heads: readonly Head[]): Promise<Write<Wire>[][]> {
  const threads = heads.map(({ incarnation, history }) => ({
    keys: new ThreadKeys(incarnation),
    id: history.latest ?? "",
  }));
  const ranges = threads.map(({ keys, id }) => ({
    ...prefixRange(keys.writes("", id)),
    limit: COMMITS,
    reverse: true,
  }));
  const { scans } = await records.read([], ranges);
  return Promise.all(
    threads.map(async ({ keys }, i) => {
      const source = { records, keys, read: records.read.bind(records) };
      const found = await unlessDamaged(decodeAll(source, scans[i]?.toReversed() ?? [], parseWrites));
      return foldWrites(found?.flatMap(({ calls }) => calls) ?? []);
    }),
  );
}
