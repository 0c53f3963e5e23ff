import { CheckpointError, hasCode } from "../../base/errors.js";
import type { Head } from "../schema/head.js";

/**
 * What a run has last seen of its thread. Its writes are refused once that is out of date, since they would put
 * another writer's work on a side branch, or mix with it.
 */
export class Footing {
  readonly threadId: string;
  /** Whether the run continues from the latest checkpoint. A fork branches off on purpose. */
  readonly followsLatest: boolean;
  /** Gives the error that bars the run from writing and from starting a step, if there is one. */
  veto: (() => unknown) | undefined;
  /** The commit in which this plain run has last noted its claim on a step. */
  claimedAt: number | undefined;
  stopRenewing: (() => unknown) | undefined;
  /** The root checkpoint that it has last given writes, or "" if it has begun a step since. */
  lastWritten: string | undefined;
  readonly signal: AbortSignal | undefined;
  readonly #attempts = new Set<number>();
  #seen: Head | undefined;
  /** The last root checkpoint that the run has put. */
  #reached = "";
  #hasYielded = false;
  #refusal: unknown;

  constructor(threadId: string, followsLatest: boolean, signal: AbortSignal | undefined) {
    this.threadId = threadId;
    this.followsLatest = followsLatest;
    this.signal = signal;
  }

  get seen(): Head | undefined {
    return this.#seen;
  }

  /** Takes the head that the run has read, or has just written. */
  moveTo(head: Head | undefined): void {
    this.#seen = head;
    this.#attempts.clear();
  }

  reach(checkpointId: string): void {
    this.#reached = checkpointId;
  }

  /** Whether the run has gone on from the step that began at this root checkpoint. */
  hasPassed(checkpointId: string | undefined): boolean {
    return checkpointId !== undefined && checkpointId < this.#reached;
  }

  /** Takes a head that the run is about to write. A commit that seems to fail may take effect all the same. */
  attempt({ history }: Head): void {
    this.#attempts.add(history.lastPut);
  }

  /** The caller of an aborted run is free to start the next, which the last writes of this one must not then fail. */
  yieldIfAborted(): void {
    this.#hasYielded = this.signal?.aborted === true;
  }

  requireSameThread({ incarnation, history: { arrived } }: Head): void {
    if (arrived && arrived !== this.#seen?.history.arrived) throw overtaken("Sync has changed it");
    if (this.#seen && incarnation !== this.#seen.incarnation) throw overtaken("It was deleted");
  }

  /** `holdsLease` says that other writes to the run's checkpoints are its own, such as those of an earlier attempt. */
  requireNoRival({ history }: Head, holdsLease: boolean): void {
    const seen = this.#seen?.history;
    const hasMoved = history.latest !== seen?.latest || (!holdsLease && history.lastPut !== (seen?.lastPut ?? 0));
    const isOvertaken = this.followsLatest && hasMoved && !this.#attempts.has(history.lastPut);
    if (isOvertaken || this.#hasYielded) throw overtaken("Another call has changed it");
  }

  /** Takes the error that a write has ended with. A refusal is final only then, once the store has confirmed the head. */
  noteFailure(error: unknown): void {
    this.stopRenewing?.();
    if (hasCode(error, "conflict")) this.#refusal ??= error;
  }

  throwIfRefused(): void {
    const refusal = this.#refusal ?? this.veto?.();
    if (refusal) throw refusal;
  }
}

export function overtaken(cause: string): CheckpointError {
  return new CheckpointError("conflict", `${cause} during this run. Read its state to see what was stored.`);
}
