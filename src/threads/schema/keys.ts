import type { KeyRange } from "../../backend/backend.js";
import { decodeKey, encodeKey, ordinal, parseOrdinal, prefixRange } from "../../backend/keys.js";
import type { Rank } from "./order.js";

// The keys of threads. Those of an EdgeStore are in store/keys.ts. docs/format.md describes the records.

export const FORMAT_VERSION: number = 1;
export const FORMAT_KEY: string = encodeKey("f");

/** In a Durable Object, who wants its one alarm for when. */
export const ALARM_KEY: string = encodeKey("k");

export const HEADS: KeyRange = prefixRange(encodeKey("h"));
export const RECENCY: KeyRange = prefixRange(encodeKey("r"));
export const ACTIVE_RUNS: KeyRange = prefixRange(encodeKey("a"));
export const STAGING: KeyRange = prefixRange(encodeKey("g"));
export const CHUNKS: KeyRange = prefixRange(encodeKey("c"));
/** The first part of every key of an `EdgeStore`. Its chunks stand under this in place of an incarnation. */
export const STORE: string = "s";

export function headKey(threadId: string): string {
  return encodeKey("h", threadId);
}

export function metadataKey(threadId: string): string {
  return encodeKey("m", threadId);
}

export function activeRunKey(threadId: string): string {
  return encodeKey("a", threadId);
}

export function recencyKey(usedAt: number, ...tie: [] | [string]): string {
  return encodeKey("r", ordinal(usedAt), ...tie);
}

export function stagingKey(threadId: string, ...incarnation: [] | [string]): string {
  return encodeKey("g", threadId, ...incarnation);
}

/** The thread that a head, an active run or a staging marker belongs to. */
export function threadOfKey(key: string): string {
  return decodeKey(key)[1] as string;
}

export function isCheckpointKey(key: string): boolean {
  return /^t \S+ s /.test(key);
}

/** The keys of one incarnation of a thread. They hold neither its id, which may be long, nor an earlier life's rows. */
export class ThreadKeys {
  readonly #prefix: string;
  readonly #chunks: string;

  constructor(incarnation: string) {
    this.#prefix = encodeKey("t", incarnation);
    this.#chunks = encodeKey("c", incarnation);
  }

  /** Chunks are far larger than other rows, so they stand apart and are read in smaller pages. */
  get ranges(): [records: KeyRange, chunks: KeyRange] {
    return [prefixRange(this.#prefix), prefixRange(this.#chunks)];
  }

  /** Without a rank, the prefix of a namespace; without that too, of the compartment. */
  checkpoint(ns?: string, rank?: Rank): string {
    return `${this.#prefix}s ${ns === undefined ? "" : encodeKey(ns)}${rank ? rankKey(rank) : ""}`;
  }

  /** Where a checkpoint that does not sort by its id notes its rank. */
  order(...idAndNs: [] | [id: string] | [id: string, ns: string]): string {
    return `${this.#prefix}o ${encodeKey(...idAndNs)}`;
  }

  writes(...path: [] | [ns: string, id: string]): string {
    return `${this.#prefix}w ${encodeKey(...path)}`;
  }

  writesAt(ns: string, id: string, commit: number): string {
    return `${this.writes(ns, id)}${ordinal(commit)} `;
  }

  blob(position: number): string {
    return `${this.#prefix}b ${ordinal(position)} `;
  }

  chunks(position: number): string {
    return `${this.#chunks}${ordinal(position)} `;
  }

  /** A key without the incarnation, as an export file holds it. */
  relative(key: string): string {
    return key.slice(this.#prefix.length);
  }

  absolute(relative: string): string {
    return this.#prefix + relative;
  }

  /** What the thread's unfinished run was asked to do. */
  get intent(): string {
    return `${this.#prefix}i `;
  }
}

/** Sorts as the ranks do. */
export function rankKey({ anchor, offset }: Rank): string {
  return offset === 0 ? encodeKey(anchor) : encodeKey(anchor, ordinal(offset));
}

/** The parts of a thread's key that follow its compartment. */
export function pathOfKey(key: string): string[] {
  return decodeKey(key).slice(3);
}

export function positionOfKey(key: string): number {
  const parts = key.split(" ");
  return parseOrdinal(parts[parts[0] === "c" ? 2 : 3] ?? "");
}
