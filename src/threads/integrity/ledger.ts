import { DamageError, MISSING } from "../../base/errors.js";
import type { Wire } from "../../codec/cbor-encoder.js";
import { asCount, malformed } from "../../codec/cbor.js";
import { parseRecord } from "../../storage/storage.js";
import { References } from "../blobs/load.js";
import type { Head } from "../schema/head.js";
import { positionOfKey, type ThreadKeys } from "../schema/keys.js";
import { naturalRank, type Rank, sortsAfter } from "../schema/order.js";
import {
  type Address,
  addressOf,
  type CheckpointRecord,
  parseCheckpoint,
  parseWrites,
  sourceKeys,
  valuesOf,
  valuesOfWrites,
} from "../schema/records.js";

/**
 * Follows a thread's records as they go by: checkpoints, then writes, then each blob after one that needs it. It
 * knows which blobs are still needed, and at the end whether the thread is whole. It does no I/O.
 */
export class Ledger {
  /** The highest rank so far. */
  top: Rank | undefined;
  readonly #keys: ThreadKeys;
  readonly #head: Pick<Head, "commits" | "next" | "latest">;
  readonly #needed = new Set<number>();
  readonly #found = new Set<number>();
  readonly #references = new References((position) => {
    if (!this.#found.has(position)) this.#needed.add(position);
  });
  readonly #checkpoints = new Set<string>();
  readonly #parents: Address[] = [];
  readonly #sources = new Set<string>();
  #lastKey = "";
  #latest: string | undefined;

  constructor(keys: ThreadKeys, head: Pick<Head, "commits" | "next" | "latest">) {
    this.#keys = keys;
    this.#head = head;
  }

  get checkpoints(): number {
    return this.#checkpoints.size;
  }

  needs(position: number): boolean {
    return this.#needed.has(position);
  }

  /** Whether a commit later than the head made this checkpoint or these writes. */
  isNewer(key: string, wire: Wire): boolean {
    const isCheckpoint = key.startsWith(this.#keys.checkpoint());
    return (isCheckpoint ? parseCheckpoint(wire, key) : parseWrites(wire, key)).commit > this.#head.commits;
  }

  /** Throws if the record does not belong here. Returns it parsed, if it is a checkpoint. */
  add(key: string, wire: Wire): CheckpointRecord | undefined {
    return parseRecord(key, () => {
      if (key.startsWith(this.#keys.checkpoint())) return this.#addCheckpoint(key, parseCheckpoint(wire, key));
      if (key.startsWith(this.#keys.writes())) {
        const record = parseWrites(wire, key);
        this.#sources.delete(key);
        this.#addRecord(key, this.#keys.writesAt(record.ns, record.id, record.commit), record, valuesOfWrites(record));
      } else {
        const position = asCount(positionOfKey(key));
        if (key !== this.#keys.blob(position) || !this.#needed.delete(position)) malformed();
        this.#found.add(position);
        this.#references.add(key, wire, position);
      }
      return undefined;
    });
  }

  /** Throws if a record that another names has not come. */
  close(): void {
    const { latest } = this.#head;
    const [blob] = this.#needed;
    if (blob !== undefined) throw new DamageError(this.#keys.blob(blob), MISSING);
    const [source] = this.#sources;
    if (source !== undefined) throw new DamageError(source, MISSING);
    const lost =
      latest === this.#latest
        ? this.#parents.find(({ ns, id }) => !this.#checkpoints.has(addressOf(ns, id)))
        : { ns: "", id: latest ?? "" };
    if (lost) throw new DamageError(this.#keys.checkpoint(lost.ns, naturalRank(lost.id)), MISSING);
  }

  #addCheckpoint(key: string, record: CheckpointRecord): CheckpointRecord {
    const { ns, id, parent, rank } = record;
    if (this.#checkpoints.has(addressOf(ns, id)) || id > rank.anchor) malformed();
    this.#addRecord(key, this.#keys.checkpoint(ns, rank), record, valuesOf(record));
    this.#checkpoints.add(addressOf(ns, id));
    if (record.parentStored) this.#parents.push({ ns, id: parent ?? malformed() });
    for (const source of sourceKeys(this.#keys, record)) this.#sources.add(source);
    if (sortsAfter(rank, this.top)) this.top = rank;
    if (ns === "") this.#latest = id;
    return record;
  }

  #addRecord(key: string, expectedKey: string, { commit }: { commit: number }, values: readonly Wire[]): void {
    if (key !== expectedKey || key <= this.#lastKey || commit > this.#head.commits) malformed();
    this.#lastKey = key;
    for (const value of values) this.#references.add(key, value, this.#head.next);
  }
}
