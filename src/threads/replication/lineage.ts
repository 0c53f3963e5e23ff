import { malformed } from "../../codec/cbor.js";
import { PAGE_ROWS, type Reader } from "../../storage/paging.js";
import type { ThreadKeys } from "../schema/keys.js";
import { naturalRank } from "../schema/order.js";
import { type CheckpointRecord, sourceKeys } from "../schema/records.js";
import { isCheckpoint, type RecordItem } from "./batch.js";

/** Far more than the checkpoints of one batch are ever rebuilt from. */
const MAX_KEYS = 16 * PAGE_ROWS;

/** Which of the records that a batch's checkpoints refer to exist, in the store or earlier in the batch. */
export class Lineage {
  readonly #keys: ThreadKeys;
  readonly #present = new Set<string>();

  constructor(keys: ThreadKeys) {
    this.#keys = keys;
  }

  async read(reader: Reader, items: readonly RecordItem[]): Promise<this> {
    const keys = this.#keys;
    const wanted = new Set<string>();
    for (const { record } of items) {
      if (!isCheckpoint(record)) continue;
      const { ns, id, parent, rank } = record;
      if (record.sources.length + wanted.size > MAX_KEYS) malformed();
      const own = [keys.checkpoint(ns, rank), ...this.#placesOf(ns, id), ...sourceKeys(keys, record)];
      for (const key of [...own, ...(parent === undefined ? [] : this.#placesOf(ns, parent))]) wanted.add(key);
    }
    // Most of these keys hold nothing, so a page of them is far from a page of bytes.
    for (const all = [...wanted]; all.length > 0; ) {
      const page = all.splice(0, 2 * PAGE_ROWS);
      const { values } = await reader.read(page);
      for (const key of page.filter((_, i) => values[i])) this.#present.add(key);
    }
    return this;
  }

  add({ key, record }: RecordItem): void {
    this.#present.add(this.#keys.absolute(key));
    if (isCheckpoint(record) && record.rank.offset > 0) this.#present.add(this.#keys.order(record.id, record.ns));
  }

  hasParent({ ns, parent }: CheckpointRecord): boolean {
    return parent !== undefined && this.#placesOf(ns, parent).some((key) => this.#present.has(key));
  }

  hasSources(record: CheckpointRecord): boolean {
    return sourceKeys(this.#keys, record).every((key) => this.#present.has(key));
  }

  /** Whether a checkpoint is `new`, `replaces` itself, or `clashes` with another that has its id or its rank. */
  standingOf({ ns, id, rank }: CheckpointRecord): "new" | "replaces" | "clashes" {
    const [natural, displaced] = this.#placesOf(ns, id).map((key) => this.#present.has(key));
    const taken = this.#present.has(this.#keys.checkpoint(ns, rank));
    if (!natural && !displaced && !taken) return "new";
    return taken && (rank.offset === 0 ? !displaced : displaced && !natural) ? "replaces" : "clashes";
  }

  /** A checkpoint has one of these two rows. */
  #placesOf(ns: string, id: string): string[] {
    return [this.#keys.checkpoint(ns, naturalRank(id)), this.#keys.order(id, ns)];
  }
}
