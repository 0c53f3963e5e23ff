import type { KeyRange } from "../../backend/backend.js";
import { decodeKey, encodeKey, ordinal, parseOrdinal, prefixRange } from "../../backend/keys.js";
import { PREFIX } from "../../storage/keyspace.js";
import type { Rank } from "./order.js";

// The keys of threads. docs/internals/format.md describes the records.

export const HEADS: KeyRange = prefixRange(encodeKey(PREFIX.head));
export const METADATA: KeyRange = prefixRange(encodeKey(PREFIX.metadata));
export const RECENCY: KeyRange = prefixRange(encodeKey(PREFIX.recency));

export function headKey(threadId: string): string {
  return encodeKey(PREFIX.head, threadId);
}

export function metadataKey(threadId: string): string {
  return encodeKey(PREFIX.metadata, threadId);
}

export function activeRunKey(threadId: string): string {
  return encodeKey(PREFIX.activeRun, threadId);
}

export function priorityKey(threadId: string): string {
  return encodeKey(PREFIX.priority, threadId);
}

/** The prefix of the events and the schedules that a thread has yet to use. */
export function pendingKey(threadId: string): string {
  return encodeKey(PREFIX.pending, threadId);
}

export function dueKey(time: number, threadId: string): string {
  return encodeKey(PREFIX.due, ordinal(time), threadId);
}

export function recencyKey(usedAt: number, ...tie: [] | [string]): string {
  return encodeKey(PREFIX.recency, ordinal(usedAt), ...tie);
}

/** The thread that a head or an active run belongs to. */
export function threadOfKey(key: string): string {
  return decodeKey(key)[1] as string;
}

export function isCheckpointKey(key: string): boolean {
  return /^t \S+ s /.test(key);
}

/** The keys of one incarnation of a thread. They leave out its id, which may be long. */
export class ThreadKeys {
  readonly #prefix: string;
  readonly #chunks: string;

  constructor(incarnation: string) {
    this.#prefix = encodeKey(PREFIX.thread, incarnation);
    this.#chunks = encodeKey(PREFIX.chunk, incarnation);
  }

  /** Chunks are far larger than other rows, so they have their own prefix and are read in smaller pages. */
  get ranges(): [records: KeyRange, chunks: KeyRange] {
    return [prefixRange(this.#prefix), prefixRange(this.#chunks)];
  }

  /** The key of a checkpoint. Without a rank it is the prefix of a namespace, and without arguments of all checkpoints. */
  checkpoint(ns?: string, rank?: Rank): string {
    return `${this.#prefix}s ${ns === undefined ? "" : encodeKey(ns)}${rank ? rankKey(rank) : ""}`;
  }

  /** The record that maps a checkpoint's id to its rank, for one that does not sort by its id. */
  order(...idAndNs: [] | [id: string] | [id: string, ns: string]): string {
    return `${this.#prefix}o ${encodeKey(...idAndNs)}`;
  }

  writes(...path: [] | [ns: string] | [ns: string, id: string]): string {
    return `${this.#prefix}w ${encodeKey(...path)}`;
  }

  writesAt(ns: string, id: string, commit: number): string {
    return `${this.writes(ns, id)}${ordinal(commit)} `;
  }

  blob(position: number): string {
    return `${this.#prefix}b ${ordinal(position)} `;
  }

  isBlob(key: string): boolean {
    return key.startsWith(`${this.#prefix}b `);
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

  /** A row of a run's event log. Without a row number it is the prefix of that log, and without arguments of all logs. */
  log(...logAndRow: [] | [log: number] | [log: number, row: number]): string {
    return `${this.#prefix}e ${encodeKey(...logAndRow.map(ordinal))}`;
  }

  /** A record that another layer keeps in the thread. Without a name, the prefix of all. */
  attachment(...name: string[]): string {
    return `${this.#prefix}x ${encodeKey(...name)}`;
  }

  /** What a run that has not ended was asked to do. Without a number, the prefix of all. */
  request(...number: [] | [number]): string {
    return this.attachment("q", ...number.map(ordinal));
  }

  /** Marks a subgraph, or a checkpoint in it, that the current run has written to. Without one, the prefix of all marks. */
  written(...place: [] | [ns: string] | [ns: string, id: string]): string {
    return this.attachment("n", ...place);
  }

  /** A row that only sync writes. docs/internals/sync-protocol.md lists them. */
  sync(name: "m" | "u" | "v"): string {
    return `${this.#prefix}${name} `;
  }

  /** An entry of the journal. It is the last compartment, so that a deletion can leave it behind. */
  journal(commit: number): string {
    return `${this.#prefix}z ${ordinal(commit)} `;
  }

  /** The plan of the thread's run, or what an ended run has left of it. */
  get intent(): string {
    return `${this.#prefix}i `;
  }
}

/** A key part that sorts as the ranks do. */
export function rankKey({ anchor, offset }: Rank): string {
  return offset === 0 ? encodeKey(anchor) : encodeKey(anchor, ordinal(offset));
}

/** The parts of a thread's key that follow its compartment. */
export function pathOfKey(key: string): string[] {
  return decodeKey(key).slice(3);
}

/** The position in a blob's key. */
export function positionOfKey(key: string): number {
  return parseOrdinal(key.slice(key.indexOf(" b ") + 3));
}
