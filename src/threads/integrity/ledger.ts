import { asCount, malformed, type Wire } from "../../codec/cbor.js";
import { parseRecord } from "../../storage/rows.js";
import { References } from "../blobs/load.js";
import type { Head } from "../schema/head.js";
import { positionOfKey, ThreadKeys } from "../schema/keys.js";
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
  type WritesRecord,
} from "../schema/records.js";
import { PositionSet } from "./position-set.js";

/** A record that the ledger has accepted. */
export interface LedgerEntry {
  readonly key: string;
  /** The values in it, which may refer to blobs. */
  readonly values: readonly Wire[];
  readonly checkpoint?: CheckpointRecord;
  readonly writes?: WritesRecord;
}

/**
 * The rules for a whole thread, shared by verify, export and import. It is given the records in
 * order: checkpoints, then writes, then each blob after a record that needs it. It does no I/O.
 */
export class Ledger {
  topRank: Rank | undefined;
  readonly #keys: ThreadKeys;
  readonly #head: Head;
  readonly #namedBlobs = new PositionSet();
  readonly #foundBlobs = new Set<number>();
  readonly #references = new References((position) => this.#namedBlobs.add(position));
  readonly #checkpoints = new Set<string>();
  readonly #neededParents: Address[] = [];
  readonly #neededWrites = new Set<string>();
  #lastKey = "";
  #latest: string | undefined;

  constructor(keys: ThreadKeys, head: Head) {
    this.#keys = keys;
    this.#head = head;
  }

  get checkpoints(): number {
    return this.#checkpoints.size;
  }

  needsBlob(position: number): boolean {
    return this.#namedBlobs.has(position) && !this.#foundBlobs.has(position);
  }

  /** Whether this checkpoint or writes record was committed after the ledger's head. */
  isNewer(key: string, wire: Wire): boolean {
    const isCheckpoint = key.startsWith(this.#keys.checkpoint());
    return (isCheckpoint ? parseCheckpoint(wire, key) : parseWrites(wire, key)).commit > this.#head.commits;
  }

  /** Throws `DamageError` if the record is malformed or out of place. */
  add(key: string, wire: Wire): LedgerEntry {
    return parseRecord(key, () => {
      if (key.startsWith(this.#keys.checkpoint())) return this.#addCheckpoint(key, parseCheckpoint(wire, key));
      if (key.startsWith(this.#keys.writes())) return this.#addWrites(key, parseWrites(wire, key));
      return this.#addBlob(key, wire);
    });
  }

  /** The keys of records that another record or the head refers to, but that were never added. */
  *missing(): Generator<string> {
    const keys = this.#keys;
    const { latest } = this.#head.history;
    for (const position of this.#namedBlobs) if (this.needsBlob(position)) yield keys.blob(position);
    yield* this.#neededWrites;
    if (latest !== this.#latest) yield keys.checkpoint("", naturalRank(latest ?? ""));
    for (const { ns, id } of this.#neededParents) {
      if (!this.#checkpoints.has(addressOf(ns, id))) yield keys.checkpoint(ns, naturalRank(id));
    }
  }

  #addCheckpoint(key: string, checkpoint: CheckpointRecord): LedgerEntry {
    const { ns, id, parent, rank } = checkpoint;
    const values = valuesOf(checkpoint);
    if (this.#checkpoints.has(addressOf(ns, id)) || id > rank.anchor) malformed();
    this.#addRecord(key, this.#keys.checkpoint(ns, rank), checkpoint.commit, values);
    this.#checkpoints.add(addressOf(ns, id));
    if (checkpoint.parentStored) this.#neededParents.push({ ns, id: parent ?? malformed() });
    for (const source of sourceKeys(this.#keys, checkpoint)) this.#neededWrites.add(source);
    if (sortsAfter(rank, this.topRank)) this.topRank = rank;
    if (ns === "") this.#latest = id;
    return { key, values, checkpoint };
  }

  #addWrites(key: string, record: WritesRecord): LedgerEntry {
    const values = valuesOfWrites(record);
    this.#addRecord(key, this.#keys.writesAt(record.ns, record.id, record.commit), record.commit, values);
    this.#neededWrites.delete(key);
    return { key, values, writes: record };
  }

  #addBlob(key: string, wire: Wire): LedgerEntry {
    const position = asCount(positionOfKey(key));
    if (key !== this.#keys.blob(position) || !this.needsBlob(position)) malformed();
    this.#foundBlobs.add(position);
    this.#references.add(key, wire, position);
    return { key, values: [wire] };
  }

  #addRecord(key: string, expectedKey: string, commit: number, values: readonly Wire[]): void {
    if (key !== expectedKey || key <= this.#lastKey || commit > this.#head.commits) malformed();
    this.#lastKey = key;
    for (const value of values) this.#references.add(key, value, this.#head.blobs.next);
  }
}
