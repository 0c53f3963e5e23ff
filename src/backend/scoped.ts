import type { Backend, BackendLimits, Commit, KeyRange, Locks, Notices, ReadRequest, ReadResult } from "./backend.js";
import { encodeKey } from "./keys.js";

/** Starts the name of a scope's lock or notice. It is a noncharacter, which ids hardly ever start with. */
const MARK = "\uffff";
const MIN_BATCH_ROWS = 16;

/** A scope's due time `u time …` has a copy `w time … scope`, so that one read finds what is due in all scopes. */
export const DUE_IN_SCOPES: string = "w";

/** The first part of a key in a scope. Upper case keeps it apart from every range that a store without a scope reads. */
export function scopedPrefix(prefix: string): string {
  return prefix.toUpperCase();
}

/**
 * One store's view of a backend that others share. In a scope, the key `h thread` is stored as `H scope thread`, so a
 * range must stay within one first part. Without a scope, keys are stored as they are.
 */
export class ScopedBackend implements Backend {
  readonly shared: Backend;
  readonly scope: string | undefined;
  readonly limits: BackendLimits;
  readonly locks: Locks | undefined;
  readonly notices: Notices | undefined;
  /** The scope as a key part, or nothing. */
  readonly #part: string;

  constructor(shared: Backend, scope: string | undefined) {
    const { limits, locks, notices } = shared;
    const part = scope === undefined ? "" : encodeKey(scope);
    this.shared = shared;
    this.scope = scope;
    this.#part = part;
    this.limits = part ? limitsWithin(limits, part.length) : limits;

    // Without a scope, a name is the thread's id, as earlier releases have it, unless that could pass for a scope's.
    const start = MARK + part;
    const nameOf = (id: string): string => (part || id.startsWith(MARK) ? start + id : id);
    const steal = locks?.steal?.bind(locks);
    this.locks = locks && {
      acquire: (id, options) => locks.acquire(nameOf(id), options),
      steal: steal && ((id, options) => steal(nameOf(id), options)),
      isHeld: (id) => locks.isHeld(nameOf(id)),
    };
    this.notices = notices && {
      send: (id) => notices.send(nameOf(id)),
      listen: (listener) =>
        notices.listen((name) => {
          const id = name.startsWith(start) ? name.slice(start.length) : name;
          if (nameOf(id) === name) listener(id);
        }),
    };
  }

  /** The key under which a row is stored. */
  readonly storedKey = (key: string): string =>
    this.#part ? `${scopedPrefix(key.charAt(0))} ${this.#part.slice(0, -1)}${key.slice(1)}` : key;

  read(request: ReadRequest): Promise<ReadResult> {
    return this.#part ? this.#readInScope(request) : this.shared.read(request);
  }

  commit(commit: Commit): Promise<boolean> {
    if (!this.#part) return this.shared.commit(commit);
    const stored = <T extends { key: string }>(row: T): T => ({ ...row, key: this.storedKey(row.key) });
    const keysOf = (key: string): string[] => [
      this.storedKey(key),
      ...(key[0] === "u" ? [DUE_IN_SCOPES + key.slice(1) + this.#part] : []),
    ];
    return this.shared.commit({
      expect: commit.expect.map(stored),
      deleteRanges: commit.deleteRanges.map(this.#storedRange),
      deletes: commit.deletes.flatMap(keysOf),
      puts: commit.puts.flatMap(({ key, value }) => keysOf(key).map((key) => ({ key, value }))),
    });
  }

  classify(error: unknown): "passing" | "full" | "permanent" {
    return this.shared.classify?.(error) ?? "permanent";
  }

  async close(): Promise<void> {
    await this.shared.close?.();
  }

  async #readInScope({ keys, scans }: ReadRequest): Promise<ReadResult> {
    const found = await this.shared.read({ keys: keys.map(this.storedKey), scans: scans.map(this.#storedRange) });
    const ownKey = (key: string): string => key.charAt(0).toLowerCase() + key.slice(1 + this.#part.length);
    return {
      values: found.values,
      scans: found.scans.map((rows) => rows.map(({ key, value }) => ({ key: ownKey(key), value }))),
    };
  }

  readonly #storedRange = <T extends KeyRange>(range: T): T => {
    if (range.start[0] !== range.end[0]) throw new RangeError("This range would reach into other scopes.");
    return { ...range, start: this.storedKey(range.start), end: this.storedKey(range.end) };
  };
}

/** Leaves room for the scope in each key of a commit. A long scope gets fewer rows, so that values keep most of it. */
function limitsWithin({ valueBytes, batchBytes, batchRows }: BackendLimits, partBytes: number): BackendLimits {
  const rows = Math.max(MIN_BATCH_ROWS, Math.min(batchRows, Math.floor(batchBytes / 4 / partBytes)));
  return { valueBytes, batchBytes: batchBytes - rows * partBytes, batchRows: rows };
}
