import { now } from "../../base/clock.js";
import { CheckpointError, inThread, messageOf } from "../../base/errors.js";
import { Queue } from "../../base/queue.js";
import { tooLarge } from "../../codec/capture.js";
import { type Data, isPending, settle, sizeOf } from "../../codec/data.js";
import { renewLease } from "../schema/lease.js";
import { addressOf, valuesOf } from "../schema/records.js";
import { type Engine, isRefusal } from "../session/session.js";
import type { Transaction } from "../session/transaction.js";
import { type CheckpointPut, planCheckpoint, planWrites, type WritesPut } from "./plan.js";
import { readTuple } from "./read.js";

/** How far a thread's place in the list of threads may lag during one long run. */
const MAX_RECENCY_LAG_MS = 60_000;

/** One call to `put` or `putWrites`, with the fencing token of the run that made it, if any. */
export type Job = { readonly token: string | undefined } & (
  | { readonly checkpoint: CheckpointPut; readonly writes?: undefined }
  | { readonly writes: WritesPut; readonly checkpoint?: undefined }
);

/** Orders a saver's changes to each thread, and joins calls that are in flight together into one commit. */
export class Writer {
  readonly queue: Queue<Job>;
  readonly #engine: Engine;
  #lastThread: string | undefined;

  constructor(engine: Engine) {
    this.#engine = engine;
    // Each job may need a row of its own, beside the head, the recency entry and the like.
    const maxJobs = Math.min(64, engine.records.backend.limits.batchRows - 10);
    const hasCheckpoint = (batch: readonly Job[]): boolean => batch.some((job) => job.checkpoint);
    this.queue = new Queue({
      joins: (batch, job) => batch.length < maxJobs && !(job.checkpoint && hasCheckpoint(batch)),
      expectsMore: (batch) => !hasCheckpoint(batch),
      run: (threadId, batch) => this.#commit(threadId, batch),
      splits: (error) => isRefusal(error) || (error as CheckpointError).code === "storage_full",
    });
  }

  async #commit(threadId: string, waiting: readonly Job[]): Promise<void> {
    const engine = this.#engine;
    const jobs = waiting.some(hasPending) ? await this.#settle(threadId, waiting) : waiting;
    const checkpoint = jobs.find((job) => job.checkpoint)?.checkpoint;
    const writes = jobs.flatMap((job) => job.writes ?? []);
    const cache = engine.cache.of(threadId);

    const { epochCache, head } = await engine.transact(threadId, async (tx) => {
      for (const { token } of jobs) if (token !== undefined) renewLease(tx.head, token);
      await warmUp(tx, checkpoint);
      planWrites(tx, writes);
      if (checkpoint) await planCheckpoint(tx, checkpoint, writes);
      // The queue then tries the calls one by one.
      if (jobs.length > 1 && tx.overflows) throw new CheckpointError("limit_exceeded", "Too much for one commit.");
      // D1 bills each row, so the recency entry moves once a run, and not with every step.
      const sameRun = cache.midRun && this.#lastThread === threadId && (checkpoint?.cause === "step" || checkpoint?.ns);
      tx.touch(checkpoint !== undefined && (!sameRun || Math.abs(now() - tx.head.usedAt) > MAX_RECENCY_LAG_MS));
      return tx;
    });

    for (const address of new Set(writes.map(({ ns, id }) => addressOf(ns, id)))) {
      epochCache.learnWrites(address, [...epochCache.writesTo(address), head.commits]);
    }
    if (checkpoint) {
      epochCache.learn(addressOf(checkpoint.ns, checkpoint.id));
      cache.midRun = true;
      this.#lastThread = threadId;
    }
    engine.announce(threadId);
  }

  /** Says that a thread was moved to the front by something else than a put. */
  noteUse(): void {
    this.#lastThread = undefined;
  }

  /** Waits for Blobs to be read, and for a user's serializer. */
  async #settle(threadId: string, jobs: readonly Job[]): Promise<Job[]> {
    const { maxSize } = this.#engine;
    const one = async (name: string, data: Data): Promise<Data> => {
      const settled = await settle(data).catch((cause: unknown) => {
        const message = `The value at ${name} could not be read or serialized: ${messageOf(cause)}`;
        throw new CheckpointError("unsupported_value", message, { cause, threadId });
      });
      if (sizeOf(settled) > maxSize) throw inThread(tooLarge(`The value at ${name}`, maxSize), threadId);
      return settled;
    };
    return Promise.all(
      jobs.map(async ({ token, checkpoint, writes: call }): Promise<Job> => {
        if (call) {
          const writes = call.writes.map(async ([index, name, data]) => [index, name, await one(name, data)] as const);
          return { token, writes: { ...call, writes: await Promise.all(writes) } };
        }
        const [checkpointFields, metadata, values] = await Promise.all([
          one("checkpoint", checkpoint.checkpointFields),
          one("metadata", checkpoint.metadata),
          Promise.all(checkpoint.values.map(async ([name, data]) => [name, await one(name, data)] as const)),
        ]);
        return { token, checkpoint: { ...checkpoint, checkpointFields, metadata, values } };
      }),
    );
  }
}

/** New values can share only with blobs that this saver knows, so on a miss it reads what they follow. */
async function warmUp({ snapshot, epochCache }: Transaction, checkpoint: CheckpointPut | undefined): Promise<void> {
  if (!snapshot?.head.top) return;
  // Pinned, a long read would lose every race with a busy writer, and keep nothing.
  if (checkpoint?.parent !== undefined && !epochCache.knows(addressOf(checkpoint.ns, checkpoint.parent))) {
    await readTuple(snapshot.unpinned(), checkpoint.ns, checkpoint.parent);
  }
  if (!epochCache.knows() && snapshot.head.latest !== undefined) await readTuple(snapshot.unpinned(), "", undefined);
}

function hasPending({ checkpoint, writes }: Job): boolean {
  return checkpoint ? valuesOf(checkpoint).some(isPending) : writes.writes.some(([, , value]) => isPending(value));
}
