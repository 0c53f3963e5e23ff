import type { KeyRange, Row } from "../../backend/backend.js";
import { prefixRange } from "../../backend/keys.js";
import { DamageError, MISSING } from "../../base/errors.js";
import type { Tick } from "../../base/progress.js";
import type { Wire } from "../../codec/cbor-encoder.js";
import { LIST } from "../../codec/tags.js";
import { visitReferences } from "../../codec/wire.js";
import { decodeAll } from "../../storage/chunks.js";
import { pagesOf, rowsOf } from "../../storage/storage.js";
import { type Head, parseRank, recencyKeyOf } from "../schema/head.js";
import { metadataKey, pathOfKey, positionOfKey } from "../schema/keys.js";
import { naturalRank } from "../schema/order.js";
import {
  type Address,
  addressOf,
  inherits,
  parseCheckpoint,
  parseWrites,
  sourceKeys,
  valuesOf,
  valuesOfWrites,
} from "../schema/records.js";
import type { Engine } from "../session/session.js";
import { readHead, Snapshot } from "../session/snapshot.js";

/** A record that is lost or not as it was written. */
export interface Problem {
  /** For people to read: its key, or the start of that for a lost checkpoint that no record names. */
  readonly record: string;
  readonly kind: "missing" | "damaged";
  /** The checkpoints that cannot be read, or whose DeltaChannels may not be, because of it. */
  readonly checkpoints: { readonly checkpointNs: string; readonly checkpointId: string }[];
}

export interface Verification {
  readonly ok: boolean;
  readonly problems: Problem[];
}

/** The bad records that something depends on: what is wrong with each, by its key. */
type Faults = ReadonlyMap<string, string>;
const NO_FAULTS: Faults = new Map();

function join(a: Faults, b: Faults | undefined): Faults {
  return !b || b.size === 0 || a === b ? a : a.size === 0 ? b : new Map([...a, ...b]);
}

function missing(key: string): Faults {
  return new Map([[key, MISSING]]);
}

function faultOf(error: unknown): Faults {
  if (error instanceof DamageError) return new Map([[error.key, error.problem]]);
  throw error;
}

function verdict(checkpoints: Iterable<Address & { faults: Faults }>, loose: Faults): Verification {
  const problems = new Map<string, Problem>();
  const problemOf = (record: string, problem: string): Problem => {
    const kind = problem === MISSING ? "missing" : "damaged";
    if (!problems.has(record)) problems.set(record, { record, kind, checkpoints: [] });
    return problems.get(record) as Problem;
  };
  for (const { ns, id, faults } of checkpoints) {
    for (const fault of faults) problemOf(...fault).checkpoints.push({ checkpointNs: ns, checkpointId: id });
  }
  for (const fault of loose) problemOf(...fault);
  return { ok: problems.size === 0, problems: [...problems.values()] };
}

/**
 * Reads every record of a thread, and traces each fault up to the checkpoints that it reaches. A fault in a blob
 * that nothing needs is none: garbage can refer to garbage that has already gone.
 */
class Inspection {
  readonly #snapshot: Snapshot;
  /** Commits after this head are passed over. */
  readonly #head: Head;
  readonly #tick: Tick;
  readonly #blobs = new Map<number, Faults>();
  /** The last run from each position, since checkpoints repeat one run with ever later ends. */
  readonly #runs = new Map<number, { count: number; faults: Faults }>();
  readonly #writes = new Map<string, Faults>();
  readonly #writeKeys = new Set<string>();
  readonly #checkpoints = new Map<string, Address & { faults: Faults }>();

  constructor(snapshot: Snapshot, tick: Tick) {
    this.#snapshot = snapshot;
    this.#head = snapshot.head;
    this.#tick = tick;
  }

  async run(threadId: string): Promise<Verification> {
    const { keys } = this.#snapshot;
    let loose = await this.#checkLooseRows(threadId);
    for await (const [key, faults] of this.#check(
      { start: keys.blob(0), end: keys.blob(this.#head.next) },
      this.#blob,
    )) {
      this.#blobs.set(positionOfKey(key), faults);
    }
    for await (const [key, faults] of this.#check(prefixRange(keys.writes()), this.#write)) {
      const [ns = "", id = ""] = pathOfKey(key);
      this.#writes.set(addressOf(ns, id), join(faults, this.#writes.get(addressOf(ns, id))));
      this.#writeKeys.add(key);
      loose = join(loose, faults);
    }
    await this.#checkCheckpoints();
    if (this.#checkpoints.size < this.#head.checkpoints) loose = join(loose, missing(keys.checkpoint()));
    return verdict(this.#checkpoints.values(), loose);
  }

  /** Yields each row's own fault, or else those that `inspect` finds in it. */
  async *#check(range: KeyRange, inspect: (wire: Wire, key: string) => Faults): AsyncGenerator<[string, Faults]> {
    for await (const page of pagesOf(this.#snapshot, range)) {
      for (const row of page) yield [row.key, await this.#checkRow(row, inspect)];
      this.#tick(page.length);
    }
  }

  #checkRow(row: Row, inspect: (wire: Wire, key: string) => Faults): Promise<Faults> {
    return decodeAll(this.#snapshot, [row], inspect).then(([faults]) => faults ?? NO_FAULTS, faultOf);
  }

  readonly #blob = (wire: Wire, key: string): Faults => this.#faultsOf([wire], positionOfKey(key));

  readonly #write = (wire: Wire, key: string): Faults => {
    const record = parseWrites(wire, key);
    return record.commit > this.#head.commits ? NO_FAULTS : this.#faultsOf(valuesOfWrites(record), this.#head.next);
  };

  async #checkLooseRows(threadId: string): Promise<Faults> {
    const snapshot = this.#snapshot;
    const recency = recencyKeyOf(snapshot.head);
    const keys = [recency, metadataKey(threadId), snapshot.keys.intent];
    const { values } = await snapshot.read(keys);
    let faults = values[0] || recency !== recencyKeyOf(snapshot.head) ? NO_FAULTS : missing(recency);
    if (!values[1]) faults = join(faults, missing(metadataKey(threadId)));
    for (const row of rowsOf(keys, values)) faults = join(faults, await this.#checkRow(row, () => NO_FAULTS));
    return faults;
  }

  #blame(ns: string, id: string, faults: Faults): Faults {
    const all = join(faults, this.#checkpoints.get(addressOf(ns, id))?.faults);
    this.#checkpoints.set(addressOf(ns, id), { ns, id, faults: all });
    return all;
  }

  /** The faults of a checkpoint that must be there. */
  #require(ns: string, id: string): Faults {
    const known = this.#checkpoints.get(addressOf(ns, id));
    return known?.faults ?? this.#blame(ns, id, missing(this.#snapshot.keys.checkpoint(ns, naturalRank(id))));
  }

  async #checkCheckpoints(): Promise<void> {
    const { keys } = this.#snapshot;
    /** The ids of checkpoints that are out of id order, by their key. */
    const displaced = new Map<string, string>();
    const noteOrder = (wire: Wire, key: string): Faults => {
      const [id = "", ns = ""] = pathOfKey(key);
      displaced.set(keys.checkpoint(ns, parseRank(wire)), id);
      return NO_FAULTS;
    };
    for await (const [key, faults] of this.#check(prefixRange(keys.order()), noteOrder)) {
      const [id = "", ns = ""] = pathOfKey(key);
      if (faults.size > 0) this.#blame(ns, id, faults);
    }

    const children: (Address & { parent: string; heir: boolean })[] = [];
    const inspect = (wire: Wire, key: string): Faults => {
      const record = parseCheckpoint(wire, key);
      const { ns, id, parent } = record;
      const unordered = !displaced.delete(key) && record.rank.offset > 0 && !this.#checkpoints.has(addressOf(ns, id));
      if (record.commit > this.#head.commits) return NO_FAULTS;
      this.#blame(ns, id, join(this.#faultsOf(valuesOf(record), this.#head.next), this.#writes.get(addressOf(ns, id))));
      if (unordered) this.#blame(ns, id, missing(keys.order(id, ns)));
      for (const source of sourceKeys(keys, record)) {
        if (!this.#writeKeys.has(source)) this.#blame(ns, id, missing(source));
      }
      if (parent !== undefined && record.parentStored) children.push({ ns, id, parent, heir: inherits(record) });
      return NO_FAULTS;
    };
    for await (const [key, faults] of this.#check(prefixRange(keys.checkpoint()), inspect)) {
      const [ns = "", anchor = ""] = pathOfKey(key);
      if (faults.size > 0) this.#blame(ns, displaced.get(key) ?? anchor, faults);
      displaced.delete(key);
    }

    for (const [key, id] of displaced) this.#blame(pathOfKey(key)[0] ?? "", id, missing(key));
    if (this.#head.latest !== undefined) this.#require("", this.#head.latest);
    for (const { ns, id, parent, heir } of children) {
      const faults = this.#require(ns, parent);
      if (heir) this.#blame(ns, id, faults);
    }
  }

  #faultsOf(wires: readonly Wire[], limit: number): Faults {
    let all = NO_FAULTS;
    visitReferences([LIST, ...wires], limit, (start, count) => {
      const known = this.#runs.get(start);
      let { count: seen, faults } = known && known.count <= count ? known : { count: 0, faults: NO_FAULTS };
      for (; seen < count; seen++) {
        faults = join(faults, this.#blobs.get(start + seen) ?? missing(this.#snapshot.keys.blob(start + seen)));
      }
      this.#runs.set(start, { count, faults });
      all = join(all, faults);
    });
    return all;
  }
}

export function verifyThread(engine: Engine, threadId: string, tick: Tick): Promise<Verification> {
  const { records } = engine;
  return engine.attempt(threadId, async (cache) => {
    try {
      const { head } = await readHead(records, cache);
      return head
        ? await new Inspection(new Snapshot(records, cache, head), tick).run(threadId)
        : verdict([], NO_FAULTS);
    } catch (error) {
      return verdict([], faultOf(error));
    }
  });
}
