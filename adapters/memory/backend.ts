import type {
  Backend,
  BackendLimits,
  Commit,
  KeyRange,
  Locks,
  Notices,
  ReadRequest,
  ReadResult,
} from "../../src/backend/backend.js";
import { keyAfter } from "../../src/backend/keys.js";
import { equalBytes } from "../../src/base/bytes.js";
import { LocalLocks } from "../shared/locks.js";
import { LocalNotices } from "../shared/notices.js";
import { SortedKeys } from "./sorted-keys.js";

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
  readonly #values = new Map<string, Uint8Array>();
  readonly #keys = new SortedKeys();

  async read({ keys, scans }: ReadRequest): Promise<ReadResult> {
    return {
      values: keys.map((key) => this.#values.get(key)),
      scans: scans.map((scan) => this.#keys.scan(scan).map((key) => ({ key, value: this.#values.get(key)! }))),
    };
  }

  async commit({ expect, deleteRanges, deletes, puts }: Commit): Promise<boolean> {
    if (!expect.every(({ key, value }) => equalBytes(this.#values.get(key), value))) return false;
    for (const range of deleteRanges) this.#delete(range);
    for (const key of deletes) this.#delete({ start: key, end: keyAfter(key) });
    for (const { key, value } of puts) {
      if (!this.#values.has(key)) this.#keys.add(key);
      this.#values.set(key, value);
    }
    return true;
  }

  #delete(range: KeyRange): void {
    for (const key of this.#keys.remove(range)) this.#values.delete(key);
  }
}
