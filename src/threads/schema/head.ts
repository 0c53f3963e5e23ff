import type { Row } from "../../backend/backend.js";
import { now, shortId, uniqueId } from "../../base/clock.js";
import { asCount, asList, asText, optional, type Wire } from "../../codec/cbor.js";
import { RecordStore } from "../../storage/record-store.js";
import { plainRow } from "../../storage/rows.js";
import { headKey } from "./keys.js";
import { parseRank, type Rank, rankToWire } from "./order.js";
import { parseTrail, type Trail, trailToWire } from "./trail.js";

/** Who may run the thread, and the state of its runs. */
export interface Lease {
  /** The fencing token: a commit that carries another is refused. Absent when no run holds the thread. */
  readonly token: string | undefined;
  /** How long the lease lasts after its last renewal; 0 where a lock shows that the holder is alive. */
  readonly ttlMs: number;
  readonly renewedAt: number;
  /** The state of its runs, which `src/runs` encodes. */
  readonly note: Wire;
  /**
   * How far the run's input has come: `true` until the run puts a checkpoint, then the id of that checkpoint if it
   * only holds the input, and absent once a step has used it.
   */
  readonly pendingInput: true | string | undefined;
  /** The first commit of the run that has the thread. A prune keeps what a rollback to there needs. */
  readonly since?: number | undefined;
  /**
   * The first position that this run has used. It is set only while a rollback would find every record that can refer
   * to a later one, and would leave no earlier one unused. The rollback then need not read the thread.
   */
  readonly firstBlob?: number | undefined;
  /** When the thread next has work, as the index of due times says too. */
  readonly due?: number | undefined;
  /** The root checkpoints that stored input has yet to fork from. A prune keeps them. */
  readonly forks?: readonly string[] | undefined;
}

export interface BlobCounters {
  /** The next free position. */
  next: number;
  /** The size of the largest value ever put. A read refuses to build a larger one. */
  largestValue: number;
}

export interface HistoryState {
  /** The id of the last checkpoint in the root namespace. */
  latest: string | undefined;
  /** The highest rank in any namespace. */
  topRank: Rank | undefined;
  /** The highest id that a subgraph's checkpoint has named as its enclosing checkpoint. */
  topEnclosing: string | undefined;
  /** How many checkpoints are stored, so that `verify` notices the loss of one that no record names. */
  count: number;
  /** How many checkpoints have branched off. A prune plans again when this changes. */
  forks: number;
  /** How many checkpoints have been pruned. */
  pruned: number;
  /** How many root checkpoints have been put since the last prune. */
  sincePrune: number;
  /** A random stamp of the last commit that put a checkpoint or writes, by which a run notices another. */
  lastPut: number;
  /** The last commit of writes whose checkpoint may come however late. That of an ordinary run is refused once it is overtaken. */
  lastEarlyWrite: number;
  /** The stamp of the last version that sync brought from another store. */
  arrived?: string | undefined;
}

export interface Activity {
  createdAt: number;
  /** The last write, which idle expiry goes by. */
  updatedAt: number;
  /** The last use, which orders the list of threads. With `usedTie`, it is the key of the recency entry. */
  usedAt: number;
  usedTie: string;
}

/** Says which store is continuing a step that several have. A hub keeps those of its devices, and any store its own. */
export interface Claim {
  /** The thread's incarnation in that store. */
  readonly by: string;
  /** The id of the root checkpoint that the step follows. */
  readonly step: string;
  /** In a store's own claim, the commit that stored it. */
  readonly commit: number;
}

/** The one mutable record of a thread. Every commit to the thread is a compare-and-swap on it. */
export interface Head {
  /** A unique id for this life of the thread, which prefixes its keys. */
  incarnation: string;
  /** Changes whenever a record is removed or replaced, which invalidates every saver's cache of the thread. */
  epoch: number;
  /** The number of the last commit; 0 until one is complete. Checkpoints and writes carry the number of theirs. */
  commits: number;
  blobs: BlobCounters;
  history: HistoryState;
  activity: Activity;
  lease: Lease | undefined;
  trail: Trail;
  /** The last commit that sync may have given to another store, or taken from one. A hub tracks it only for crashed runs. */
  sent: number;
  /** The last commit that this store has given an entry in the journal. */
  journaled: number;
  claim?: Claim | undefined;
}

/** A head with the bytes that a commit must expect. */
export interface StoredHead extends Readonly<Head> {
  readonly bytes: Uint8Array;
}

/** 72 random bits. It is in every key of the thread, so it is short. */
function newIncarnation(): string {
  return btoa(String.fromCharCode(...crypto.getRandomValues(new Uint8Array(9))));
}

export function newHead(incarnation: string = newIncarnation()): Head {
  const time = now();
  return {
    incarnation,
    epoch: 0,
    commits: 0,
    blobs: { next: 0, largestValue: 0 },
    history: {
      latest: undefined,
      topRank: undefined,
      topEnclosing: undefined,
      count: 0,
      forks: 0,
      pruned: 0,
      sincePrune: 0,
      lastPut: 0,
      lastEarlyWrite: 0,
    },
    activity: { createdAt: time, updatedAt: time, usedAt: time, usedTie: uniqueId() },
    lease: undefined,
    trail: [],
    sent: 0,
    journaled: 0,
  };
}

/** A copy that can be changed freely. */
export function copyHead(stored: Head): Head {
  const { bytes: _, ...head } = stored as StoredHead;
  return { ...head, blobs: { ...head.blobs }, history: { ...head.history }, activity: { ...head.activity } };
}

let stampPrefix: string | undefined;
let stampCount = 0;

export function headRow(threadId: string, head: Head): Row {
  const { blobs, history, activity, lease, claim } = head;
  // The stamp keeps any two heads from having the same bytes, so a retry can tell its own commit from another's.
  stampPrefix ??= shortId();
  return plainRow(headKey(threadId), [
    head.incarnation,
    activity.usedTie,
    [
      head.epoch,
      history.forks,
      head.commits,
      blobs.next,
      blobs.largestValue,
      history.count,
      history.pruned,
      history.sincePrune,
      activity.createdAt,
      activity.updatedAt,
      activity.usedAt,
    ],
    history.latest,
    history.topRank && rankToWire(history.topRank),
    history.topEnclosing,
    lease && [
      lease.token,
      lease.ttlMs,
      lease.renewedAt,
      lease.note,
      lease.pendingInput,
      lease.since,
      lease.firstBlob,
      lease.due,
      ...(lease.forks ?? []),
    ],
    stampPrefix + (stampCount++).toString(36),
    history.arrived,
    history.lastPut,
    trailToWire(head.trail),
    history.lastEarlyWrite,
    head.sent,
    head.journaled,
    ...(claim ? [claim.by, claim.step, claim.commit] : []),
  ]);
}

export function decodeHead(records: RecordStore, threadId: string, bytes: Uint8Array): Promise<StoredHead> {
  return records.decode(headKey(threadId), bytes, (wire) => {
    const [incarnation, usedTie, numbers, latest, topRank, topEnclosing, lease, , ...rest] = asList(wire);
    const [arrived, lastPut, trail, early, sent = asList(numbers)[2], journaled = sent, by, step, claimedAt] = rest;
    const [epoch, forks, commits, next, largestValue, count, pruned, sincePrune, createdAt, updatedAt, usedAt] =
      asList(numbers);
    return {
      incarnation: asText(incarnation),
      epoch: asCount(epoch),
      commits: asCount(commits),
      blobs: { next: asCount(next), largestValue: asCount(largestValue) },
      history: {
        latest: optional(latest, asText),
        topRank: optional(topRank, parseRank),
        topEnclosing: optional(topEnclosing, asText),
        count: asCount(count),
        forks: asCount(forks),
        pruned: asCount(pruned),
        sincePrune: asCount(sincePrune),
        lastPut: optional(lastPut, asCount) ?? 0,
        lastEarlyWrite: optional(early, asCount) ?? 0,
        arrived: optional(arrived, asText),
      },
      activity: {
        createdAt: asCount(createdAt),
        updatedAt: asCount(updatedAt),
        usedAt: asCount(usedAt),
        usedTie: asText(usedTie),
      },
      lease: optional(lease, parseLease),
      trail: optional(trail, parseTrail) ?? [],
      sent: asCount(sent),
      journaled: asCount(journaled),
      claim: optional(by, () => ({ by: asText(by), step: asText(step), commit: asCount(claimedAt) })),
      bytes,
    };
  });
}

function parseLease(wire: Wire): Lease {
  const [token, ttlMs, renewedAt, note, input, since, firstBlob, due, ...forks] = asList(wire);
  return {
    token: optional(token, asText),
    ttlMs: asCount(ttlMs),
    renewedAt: asCount(renewedAt),
    note,
    pendingInput: input === true || optional(input, asText),
    since: optional(since, asCount),
    firstBlob: optional(firstBlob, asCount),
    due: optional(due, asCount),
    ...(forks.length > 0 && { forks: forks.map(asText) }),
  };
}
