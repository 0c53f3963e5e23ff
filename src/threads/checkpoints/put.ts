import { randomStamp } from "../../base/clock.js";
import { isRefusal } from "../../base/conflict.js";
import { CheckpointError, hasCode, messageOf } from "../../base/errors.js";
import type { BatchPolicy } from "../../base/queue.js";
import { tooLarge } from "../../codec/capture.js";
import { type Data, isPending, resolvePending, sizeOf } from "../../codec/data.js";
import { countPerCommit } from "../../storage/budget.js";
import type { Head } from "../schema/head.js";
import { advanceInput, isRunning, loseTrack, NO_RUN, renewLease } from "../schema/lease.js";
import { addressOf, valuesOf } from "../schema/records.js";
import { type Footing, overtaken } from "../session/footing.js";
import type { Session } from "../session/session.js";
import { HEAD_ROWS } from "../session/swap.js";
import { Transaction } from "../session/transaction.js";
import { type CheckpointPut, planCheckpoint, planWrites, type WritesPut } from "./plan.js";
import { readTuple } from "./read.js";
import { markPlaces } from "./rollback.js";

const MAX_CALLS_PER_COMMIT = 64;
/** Beside one row for each call, a commit needs room for the head's rows, an order record and at least one blob. */
const RESERVED_ROWS = HEAD_ROWS + 2;

/** Who makes a call: a run has a footing, and one that holds the thread's lease also a fencing token. */
export interface Writer {
  readonly token?: string | undefined;
  readonly footing?: Footing | undefined;
  /** Whether it is a subgraph that its node has stopped waiting for. That is no rival of a later run. */
  readonly isLate?: boolean | undefined;
  /** Whether a plain run claims the step after this checkpoint, which sync may give to other stores meanwhile. */
  readonly movesClaim?: boolean | undefined;
  /** Decides what else is stored with a checkpoint. */
  readonly store?: ((call: CheckpointCall, put: (call: CheckpointCall) => Promise<void>) => Promise<void>) | undefined;
}

export interface CheckpointCall extends Writer {
  readonly checkpoint: CheckpointPut;
  /** Plans another change in the same commit. */
  readonly also?: (tx: Transaction) => Promise<void>;
  readonly writes?: undefined;
}

/** One call to `put` or `putWrites`. */
export type PutCall = CheckpointCall | (Writer & { readonly writes: WritesPut; readonly checkpoint?: undefined });

/** Stores checkpoints and writes. Calls that are in flight together, such as a step's, share one commit. */
export class CheckpointWriter {
  readonly #session: Session;
  readonly #policy: BatchPolicy<PutCall>;

  constructor(session: Session) {
    const maxCalls = Math.min(MAX_CALLS_PER_COMMIT, countPerCommit(session.records.backend.limits, 1, RESERVED_ROWS));
    const hasCheckpoint = (calls: readonly PutCall[]): boolean => calls.some((call) => call.checkpoint);
    this.#session = session;
    this.#policy = {
      joins: (calls, call) =>
        calls.length < maxCalls &&
        call.footing === calls[0]?.footing &&
        call.isLate === calls[0]?.isLate &&
        !(call.checkpoint && hasCheckpoint(calls)),
      expectsMore: (calls) => !hasCheckpoint(calls),
      retriesAlone: (error) => isRefusal(error) || hasCode(error, "storage_full"),
    };
  }

  async put(threadId: string, call: PutCall): Promise<void> {
    const { maxSize } = this.#session;
    try {
      await this.#session.mutateInBatch(threadId, call, this.#policy, async (tx, calls) =>
        planCalls(
          tx,
          calls.some(hasPending) ? await Promise.all(calls.map((each) => awaitValues(each, maxSize))) : calls,
        ),
      );
    } catch (error) {
      call.footing?.noteFailure(error);
      throw error;
    }
  }
}

/** Refuses a run that has been overtaken, and stamps the commit. All the calls of a commit are one run's. */
export async function advanceFooting(tx: Transaction, { footing, token, isLate }: Writer): Promise<void> {
  const { head, threadId, snapshot } = tx;
  footing?.throwIfRefused();
  footing?.requireSameThread(head);
  if (isLate) return;
  footing?.requireNoRival(head, token !== undefined);
  head.history.lastPut = randomStamp();
  if (!footing) return;
  const intrudes = token === undefined && footing.followsLatest && head.lease?.token !== undefined;
  if (intrudes && (await isRunning(snapshot?.records.backend.locks, threadId, head))) {
    throw overtaken("A durable run has held it");
  }
  footing.attempt(head);
  tx.afterCommit(() => footing.moveTo(head));
}

export function noteClaim(head: Head, footing: Footing, step: string): void {
  head.claim = { by: head.incarnation, step, commit: (footing.claimedAt = head.commits) };
}

/** Whether writes come before their checkpoint, from a caller whom no later run can keep from putting it. */
function isEarlyWrite({ epochCache }: Transaction, { token, footing, isLate, writes }: PutCall): boolean {
  const canBeRefused = token !== undefined || (footing?.followsLatest && !isLate);
  return writes !== undefined && !canBeRefused && !epochCache.hasCheckpoint(addressOf(writes.ns, writes.id));
}

async function planCalls(tx: Transaction, calls: readonly PutCall[]): Promise<void> {
  const { checkpoint, also }: Partial<CheckpointCall> = calls.find((call) => !call.writes) ?? {};
  const writes = calls.flatMap((call) => call.writes ?? []);
  for (const { token, checkpoint: put, footing, movesClaim } of calls) {
    if (put && footing && movesClaim) noteClaim(tx.head, footing, put.id);
    if (token === undefined) continue;
    renewLease(tx.head, token);
    if (put?.ns === "" && token !== NO_RUN) advanceInput(tx.head, put.id, put.cause === "input");
  }
  await advanceFooting(tx, calls[0] as PutCall);
  if (calls.some(({ token }) => token === undefined)) loseTrack(tx.head);
  else markPlaces(tx, checkpoint, writes);
  if (calls.some((call) => isEarlyWrite(tx, call))) tx.head.history.lastEarlyWrite = tx.head.commits;
  await warmCache(tx, checkpoint);
  planWrites(tx, writes);
  if (checkpoint) await planCheckpoint(tx, checkpoint, writes);
  await also?.(tx);
  // After this refusal the queue tries the calls one by one.
  if (calls.length > 1 && tx.overflows) throw new CheckpointError("limit_exceeded", "Too much for one commit.");
  if (!checkpoint) tx.touch("write");
  else tx.touch(checkpoint.cause === "step" || checkpoint.ns !== "" ? "step" : "start");
}

/** New values can share only blobs that are in the cache, so on a miss this reads the state that they follow. */
async function warmCache({ snapshot, epochCache }: Transaction, checkpoint: CheckpointPut | undefined): Promise<void> {
  if (!snapshot?.head.history.topRank) return;
  // Read unpinned: otherwise any concurrent commit restarts the read before it fills the cache.
  if (checkpoint?.parent !== undefined && !epochCache.hasCheckpoint(addressOf(checkpoint.ns, checkpoint.parent))) {
    await readTuple(snapshot.unpinned(), checkpoint.ns, checkpoint.parent);
  }
  if (epochCache.isEmpty && snapshot.head.history.latest !== undefined) {
    await readTuple(snapshot.unpinned(), "", undefined);
  }
}

function hasPending({ checkpoint, writes }: PutCall): boolean {
  return checkpoint ? valuesOf(checkpoint).some(isPending) : writes.writes.some(([, , value]) => isPending(value));
}

/** Waits for Blobs to be read, and for a user's serializer. */
async function awaitValues({ checkpoint, writes: call, ...writer }: PutCall, maxSize: number): Promise<PutCall> {
  const one = async (name: string, data: Data): Promise<Data> => {
    if (!isPending(data)) return data;
    const settled = await resolvePending(data).catch((cause: unknown) => {
      const message = `The value at ${name} could not be read or serialized: ${messageOf(cause)}`;
      throw new CheckpointError("unsupported_value", message, { cause });
    });
    if (sizeOf(settled) > maxSize) throw tooLarge(`The value at ${name}`, maxSize);
    return settled;
  };
  if (call) {
    const writes = call.writes.map(async ([index, name, data]) => [index, name, await one(name, data)] as const);
    return { ...writer, writes: { ...call, writes: await Promise.all(writes) } };
  }
  const [checkpointFields, metadata, values] = await Promise.all([
    one("checkpoint", checkpoint.checkpointFields),
    one("metadata", checkpoint.metadata),
    Promise.all(checkpoint.values.map(async ([name, data]) => [name, await one(name, data)] as const)),
  ]);
  return { ...writer, checkpoint: { ...checkpoint, checkpointFields, metadata, values } };
}
