// The main entry has only a default export, which Node and bundlers import from CommonJS in different ways.
import { BTreeEx } from "sorted-btree/extended/index.js";
import type { Backend, BackendLimits, Commit, Locks, Notices, ReadRequest, ReadResult, Row, Scan } from "./backend.js";
import { compareKeys } from "./keys.js";
import { equalBytes } from "../base/bytes.js";
import { LocalLocks } from "./local-locks.js";
import { LocalNotices } from "./local-notices.js";

/**
 * A store that lives as long as this object. Savers that share one behave like tabs that share a database.
 *
 * @example
 * const backend = new MemoryBackend();
 * const saver = new EdgeSaver(backend);
 * const afterRestart = new EdgeSaver(backend);
 */
export class MemoryBackend implements Backend {
  readonly limits: BackendLimits = { valueBytes: 1024 * 1024, batchBytes: 16 * 1024 * 1024, batchRows: 10_000 };
  readonly locks: Locks = new LocalLocks();
  readonly notices: Notices = new LocalNotices();
  readonly #rows = new BTreeEx<string, Uint8Array>(undefined, compareKeys);

  async read({ keys, scans }: ReadRequest): Promise<ReadResult> {
    return { values: keys.map((key) => this.#rows.get(key)), scans: scans.map((scan) => this.#scan(scan)) };
  }

  async commit({ expect, deleteRanges, deletes, puts }: Commit): Promise<boolean> {
    if (!expect.every(({ key, value }) => equalBytes(this.#rows.get(key), value))) return false;
    for (const { start, end } of deleteRanges) this.#rows.deleteRange(start, end, false);
    for (const key of deletes) this.#rows.delete(key);
    for (const { key, value } of puts) this.#rows.set(key, value);
    return true;
  }

  #scan({ start, end, limit, reverse }: Scan): Row[] {
    const rows: Row[] = [];
    for (const [key, value] of reverse ? this.#rows.entriesReversed(end) : this.#rows.entries(start)) {
      if (reverse && key >= end) continue;
      if (key < start || key >= end || rows.length >= limit) break;
      rows.push({ key, value });
    }
    return rows;
  }
}
