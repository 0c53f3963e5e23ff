import { CheckpointError, type CheckpointErrorCode, messageOf } from "../../base/errors.js";
import { RefusedError } from "../device/errors.js";
import type { SyncConflict, SyncProgress } from "../device/pass.js";

/** Why a pass, or one thread or item, could not sync. */
export interface SyncCause {
  readonly code: CheckpointErrorCode;
  readonly message: string;
  /** The HTTP status, if the code is `refused`. */
  readonly status?: number;
  /** The thread, if the others did sync. */
  readonly threadId?: string;
}

/** The state of sync on this device, whichever tab does the work. */
export interface SyncSnapshot {
  /** It is `pending` before the first pass, and while changes wait for the next. */
  readonly state: "pending" | "syncing" | "synced" | "offline" | "failed";
  /** Why the last pass failed, or else the first of `failed`. */
  readonly error: SyncCause | undefined;
  /** The threads and items that the last pass could not sync. */
  readonly failed: readonly SyncCause[];
  /** Set while the state is `syncing`. */
  readonly progress: SyncProgress | undefined;
  /** How many threads and items are not level with the hub. */
  readonly waiting: number;
  /** When a pass last reached its end, in milliseconds since the epoch. */
  readonly syncedAt: number | undefined;
  /** The conflicts that this client has heard of, oldest first. */
  readonly conflicts: readonly SyncConflict[];
}

/** How a pass ended. It is plain data, since it goes to other tabs. */
export interface Outcome {
  readonly error?: SyncCause | undefined;
  readonly failed: readonly SyncCause[];
  readonly waiting: number;
  readonly syncedAt?: number | undefined;
}

interface Facts extends Outcome {
  readonly progress?: SyncProgress | undefined;
  readonly conflicts: readonly SyncConflict[];
  /** How many commits this saver has made, and how many of them `waiting` is sure to include. */
  readonly commits: number;
  readonly counted: number;
}

export function causeOf(error: unknown, threadId?: string): SyncCause {
  return {
    code: error instanceof CheckpointError ? error.code : "storage_failed",
    message: messageOf(error),
    ...(error instanceof RefusedError && { status: error.status }),
    ...(threadId !== undefined && { threadId }),
  };
}

function stateOf({ progress, error, failed, waiting, syncedAt }: Facts): SyncSnapshot["state"] {
  if (progress) return "syncing";
  if (error?.code === "offline") return "offline";
  if (error || failed.length > 0) return "failed";
  return syncedAt === undefined || waiting > 0 ? "pending" : "synced";
}

function snapshotOf(facts: Facts): SyncSnapshot {
  const { error, failed, progress, syncedAt, conflicts } = facts;
  // A count takes a read, and can arrive after a commit that it missed. Such a commit is taken to be waiting.
  const waiting = Math.max(facts.waiting, Number(facts.commits > facts.counted));
  return {
    state: stateOf({ ...facts, waiting }),
    error: error ?? failed[0],
    failed,
    progress,
    waiting,
    syncedAt,
    conflicts,
  };
}

/** A snapshot that keeps its identity until it changes, and those who listen to it. */
export class Status {
  facts: Facts = { failed: [], waiting: 0, conflicts: [], commits: 0, counted: 0 };
  readonly initial: SyncSnapshot = snapshotOf(this.facts);
  snapshot: SyncSnapshot = this.initial;
  readonly subscriptions: Set<{ readonly listener: (snapshot: SyncSnapshot) => void }> = new Set();

  update(changes: Partial<Facts>): void {
    this.facts = { ...this.facts, ...changes };
    const snapshot = snapshotOf(this.facts);
    if (JSON.stringify(snapshot) === JSON.stringify(this.snapshot)) return;
    this.snapshot = snapshot;
    for (const subscription of this.subscriptions) {
      // On its own, so that a listener that throws is reported as such, and fails no pass.
      queueMicrotask(() => this.subscriptions.has(subscription) && subscription.listener(snapshot));
    }
  }
}
