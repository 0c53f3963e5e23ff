import { compareKeys } from "../../backend/keys.js";
import { DamageError, MISSING } from "../../base/errors.js";
import { LIST } from "../../codec/tags.js";
import { visitReferences } from "../../codec/wire.js";
import { positionOfKey, ThreadKeys } from "../schema/keys.js";
import { type Address, addressOf, inherits, sourceKeys } from "../schema/records.js";
import type { LedgerEntry } from "./ledger.js";

/** A record that is lost or not as it was written. */
export interface Problem {
  /** For people to read: its key, or the start of that for a lost checkpoint that no record names. */
  readonly record: string;
  readonly kind: "missing" | "damaged";
  /** The checkpoints that cannot be read, or whose DeltaChannels may not be, because of it. */
  readonly checkpoints: { readonly checkpointNs: string; readonly checkpointId: string }[];
}

type Problems = ReadonlySet<Problem>;
type BlobRun = readonly [start: number, count: number];

/** A record, reduced to what it depends on. */
interface Dependent {
  readonly runs: readonly BlobRun[];
  /** The checkpoint that it is, or that its writes belong to. */
  readonly address?: Address;
  /** The keys of the writes that a checkpoint is rebuilt from, and the id of the parent that it then needs. */
  readonly sources?: readonly string[];
  readonly neededParent?: string | undefined;
}

const NONE: Problems = new Set();

function union(a: Problems, b: Problems = NONE): Problems {
  return b.size === 0 || a === b ? a : a.size === 0 ? b : new Set([...a, ...b]);
}

/** Collects a thread's records and faults, and traces each fault to the checkpoints that it reaches. It does no I/O. */
export class Blame {
  readonly #keys: ThreadKeys;
  readonly #records = new Map<string, Dependent>();
  readonly #problems = new Map<string, Problem>();

  constructor(keys: ThreadKeys) {
    this.#keys = keys;
  }

  addRecord({ key, values, checkpoint }: LedgerEntry, address: Address | undefined): void {
    const runs: BlobRun[] = [];
    visitReferences([LIST, ...values], Infinity, (start, count) => runs.push([start, count]));
    if (!address && runs.length === 0) return;
    const neededParent = checkpoint?.parentStored && inherits(checkpoint) ? checkpoint.parent : undefined;
    this.#records.set(key, { runs, address, neededParent, sources: checkpoint && sourceKeys(this.#keys, checkpoint) });
  }

  /** `error` may name a chunk of the record. Only a record's first fault counts. */
  addFault(recordKey: string, error: DamageError, address: Address | undefined): void {
    if (this.#problems.has(recordKey)) return;
    this.#problems.set(recordKey, problemOf(error));
    if (!this.#records.has(recordKey)) this.#records.set(recordKey, { runs: [], address });
  }

  trace(): Problem[] {
    if (this.#problems.size === 0) return [];
    const byBlob = new Map<number, Problems>();
    const byCheckpoint = new Map<string, { address: Address; problems: Problems }>();
    // Checkpoints repeat one run with ever later ends, so each continues from the last result for that start.
    const byRun = new Map<number, { count: number; problems: Problems }>();
    const ofRun = ([start, count]: BlobRun): Problems => {
      const known = byRun.get(start);
      let { count: seen, problems } = known && known.count <= count ? known : { count: 0, problems: NONE };
      for (; seen < count; seen++) problems = union(problems, byBlob.get(start + seen));
      byRun.set(start, { count, problems });
      return problems;
    };

    // By key, blobs come first and in rising order, and a blob refers only to lower ones.
    const records = [...this.#records].sort(([a], [b]) => compareKeys(a, b));
    for (const [key, { runs, address, sources = [] }] of records) {
      const own = new Set([key, ...sources].flatMap((each) => this.#problems.get(each) ?? []));
      const problems = runs.map(ofRun).reduce(union, own);
      if (address) {
        const name = addressOf(address.ns, address.id);
        byCheckpoint.set(name, { address, problems: union(problems, byCheckpoint.get(name)?.problems) });
      } else if (this.#keys.isBlob(key)) byBlob.set(positionOfKey(key), problems);
    }
    for (const [, { address, neededParent }] of records) {
      if (!address || neededParent === undefined) continue;
      const child = byCheckpoint.get(addressOf(address.ns, address.id));
      if (child)
        child.problems = union(child.problems, byCheckpoint.get(addressOf(address.ns, neededParent))?.problems);
    }

    for (const { address, problems } of byCheckpoint.values()) {
      for (const problem of problems) problem.checkpoints.push({ checkpointNs: address.ns, checkpointId: address.id });
    }
    return [...this.#problems.values()];
  }
}

export function problemOf({ key, problem }: DamageError): Problem {
  return { record: key, kind: problem === MISSING ? "missing" : "damaged", checkpoints: [] };
}
