import type { Row } from "../../backend/backend.js";
import { now, uniqueId } from "../../base/clock.js";
import type { Wire } from "../../codec/cbor-encoder.js";
import { asCount, asList, asText, optional } from "../../codec/cbor.js";
import { plainRow } from "../../storage/storage.js";
import { headKey, recencyKey } from "./keys.js";
import type { Rank } from "./order.js";

/** Who may run the thread, and how its last run ended. */
export interface Lease {
  /** A commit that carries another token is refused. Absent when no run holds the thread. */
  readonly token: string | undefined;
  /** How long the lease outlives the thread's last commit; 0 where a lock shows that the holder lives. */
  readonly ttlMs: number;
  /** When the holder last committed. */
  readonly renewedAt: number;
  /** What the agent layer keeps about the run. */
  readonly note: Wire;
}

/** The one mutable record of a thread. Every commit to the thread is conditional on it. */
export interface Head {
  /** Names this life of the thread, and prefixes its keys. */
  incarnation: string;
  /** Changes whenever a record is removed or replaced. What was known of blobs in another epoch no longer holds. */
  epoch: number;
  /** Counts checkpoints that branch off, which may need what a prune had meant to remove. */
  forks: number;
  /** The number of the last commit; 0 until one is complete. Checkpoints and writes carry theirs. */
  commits: number;
  /** The next free blob position. */
  next: number;
  /** The size of the largest value ever put, which bounds what a read will build. */
  largest: number;
  /** How many checkpoints it holds, by which `verify` notices the loss of one that no record names. */
  checkpoints: number;
  /** How many checkpoints have been pruned. */
  pruned: number;
  /** Root checkpoints put since the last prune. */
  unpruned: number;
  createdAt: number;
  updatedAt: number;
  /** With `usedTie`, the key of the thread's recency entry. */
  usedAt: number;
  usedTie: string;
  /** The id of the last checkpoint in the root namespace. */
  latest: string | undefined;
  /** The highest rank in the thread. */
  top: Rank | undefined;
  announced: string | undefined;
  lease: Lease | undefined;
}

/** A head with the bytes that a commit must expect. */
export interface StoredHead extends Readonly<Head> {
  readonly bytes: Uint8Array;
}

const COUNTS = [
  "epoch",
  "forks",
  "commits",
  "next",
  "largest",
  "checkpoints",
  "pruned",
  "unpruned",
  "createdAt",
  "updatedAt",
  "usedAt",
] as const;

export function newHead(): Head {
  const time = now();
  const incarnation = uniqueId();
  return {
    incarnation,
    epoch: 0,
    forks: 0,
    commits: 0,
    next: 0,
    largest: 0,
    checkpoints: 0,
    pruned: 0,
    unpruned: 0,
    createdAt: time,
    updatedAt: time,
    usedAt: time,
    usedTie: incarnation,
    latest: undefined,
    top: undefined,
    announced: undefined,
    lease: undefined,
  };
}

let stampPrefix: string | undefined;
let stampCount = 0;

export function headRow(threadId: string, head: Head): Row {
  const { top, lease } = head;
  // The stamp keeps any two heads from having the same bytes, so a retry can tell its own commit from a rival's.
  stampPrefix ??= uniqueId().slice(-12);
  return plainRow(headKey(threadId), [
    head.incarnation,
    head.usedTie,
    COUNTS.map((name) => head[name]),
    head.latest,
    top && rankToWire(top),
    head.announced,
    lease && [lease.token, lease.ttlMs, lease.renewedAt, lease.note],
    stampPrefix + (stampCount++).toString(36),
  ]);
}

export function parseHead(wire: Wire): Head {
  const [incarnation, usedTie, counts, latest, top, announced, lease] = asList(wire);
  const numbers = Object.fromEntries(COUNTS.map((name, i) => [name, asCount(asList(counts)[i])]));
  return {
    ...(numbers as Record<(typeof COUNTS)[number], number>),
    incarnation: asText(incarnation),
    usedTie: asText(usedTie),
    latest: optional(latest, asText),
    top: optional(top, parseRank),
    announced: optional(announced, asText),
    lease: optional(lease, parseLease),
  };
}

function parseLease(wire: Wire): Lease {
  const [token, ttlMs, renewedAt, note] = asList(wire);
  return { token: optional(token, asText), ttlMs: asCount(ttlMs), renewedAt: asCount(renewedAt), note };
}

export function rankToWire({ anchor, offset }: Rank): Wire {
  return [anchor, offset];
}

export function parseRank(wire: Wire): Rank {
  const [anchor, offset] = asList(wire);
  return { anchor: asText(anchor), offset: asCount(offset) };
}

export function recencyKeyOf(head: Head): string {
  return recencyKey(head.usedAt, head.usedTie);
}

/** What a recency entry or a staging marker points at. */
export interface ThreadPointer {
  readonly threadId: string;
  readonly incarnation: string;
}

export function recencyRow(threadId: string, head: Head): Row {
  return plainRow(recencyKeyOf(head), [threadId, head.incarnation]);
}

export function parsePointer(wire: Wire): ThreadPointer {
  const [threadId, incarnation] = asList(wire);
  return { threadId: asText(threadId), incarnation: asText(incarnation) };
}
