import { now } from "../../base/clock.js";
import {
  hasUnfinished,
  holdSchedules,
  isResting,
  listSchedules,
  noteOf,
  planSchedule,
  type RunChange,
  type RunError,
  type ScheduleChange,
  type StoredSchedule,
  sameHead,
  storeSchedule,
  watchHead,
} from "../../runs/index.js";
import type { Head, ThreadStore } from "../../threads/index.js";
import type { Engine, ThreadView } from "../engine.js";
import { KeyTakenError } from "../idempotency.js";
import { holdsSchedules } from "../state/status.js";
import { type Order, Submission } from "../submission.js";
import { submit } from "../submit.js";

export { type Schedule, ScheduleChangedError, type StoredSchedule } from "../../runs/index.js";

/** The runs that a server is to start later. A schedule changes in the commit that stores its run, so that starts once. */
export class Schedules {
  readonly #engine: Engine;
  readonly #threads: ThreadStore;

  constructor(engine: Engine) {
    this.#engine = engine;
    this.#threads = engine.host.thread("").threads;
  }

  /** Those of one thread, or else all. The empty id gives those without a thread. */
  list(threadId?: string): AsyncGenerator<StoredSchedule> {
    return listSchedules(this.#threads.internals.session.records, threadId);
  }

  /** Those of a thread that have a time, the earliest first. If its head shows none, that takes no read. */
  async timed(threadId: string, head?: Head | null): Promise<(StoredSchedule & { readonly due: number })[]> {
    const found: (StoredSchedule & { due: number })[] = [];
    if (head !== undefined && !noteOf(threadId, head).scheduled) return found;
    for await (const { due, ...schedule } of this.list(threadId))
      if (due !== undefined) found.push({ ...schedule, due });
    return found.sort((a, b) => a.due - b.due);
  }

  /** `seen` has the head at which the caller has found no earlier copy of a request with a key. */
  store(change: ScheduleChange, seen?: { readonly head: Head | undefined }): Promise<void> {
    return storeSchedule(this.#threads, change, ({ tx }) => {
      if (seen && !sameHead(tx.snapshot?.head, seen.head)) throw new KeyTakenError();
    });
  }

  /** Whether a run can start on a thread now, or is `busy` until its runs have ended, or is `held` for some time. */
  turnAt({ context: { threadId }, head, status }: ThreadView): "free" | "busy" | "held" {
    if (hasUnfinished(threadId, head)) return isResting(threadId, head) ? "held" : "busy";
    return holdsSchedules(status, noteOf(threadId, head)) ? "held" : "free";
  }

  /** Leaves a thread's schedules alone until a run ends, or until the next of them that is not due yet. */
  async hold({ context: { threadId }, head }: ThreadView, all: readonly StoredSchedule[]): Promise<void> {
    if (head) await holdSchedules(this.#threads, threadId, head, all);
  }

  /** Runs a schedule's run to its end or its first wait. Resolves to `false` if the thread was not free after all. */
  async fire(threadId: string, runId: string, order: Order, changes: readonly ScheduleChange[]): Promise<boolean> {
    const also = async (change: RunChange): Promise<void> => {
      for (const each of changes) await planSchedule(this.#threads, change, each);
    };
    const { accepted, result } = submit(
      this.#engine.host,
      threadId,
      { ...order, firing: { id: runId, due: now(), also } },
      {},
    );
    await result;
    return (await accepted) !== undefined;
  }

  /** Replaces a delayed run's schedule by the record of a run that was cancelled, or with `error` refused. */
  async end(
    from: StoredSchedule,
    order: Order,
    how: { readonly error: RunError } | "close" | "rollback",
  ): Promise<void> {
    const { host } = this.#engine;
    const own = new Submission(host, from.threadId, { ...order, firing: { id: from.id, due: now() } }, {}, false);
    const end =
      typeof how === "string"
        ? ({ outcome: how === "close" ? "cancelled" : "rolledBack", cancel: how } as const)
        : ({ outcome: "failed", ...how } as const);
    await storeSchedule(this.#threads, { from }, (change) => own.addEnded(change, end));
    host.report(from.threadId);
  }

  /** Resolves once a schedule has become a run, or is gone. A reader who waits for it starts it when it is due. */
  async untilStarted(
    { threadId, id }: Pick<StoredSchedule, "threadId" | "id">,
    signal: AbortSignal | undefined,
    beforeWait?: () => void,
  ): Promise<void> {
    let commits: number | undefined;
    for await (const head of watchHead(this.#threads, threadId, signal, { beforeWait })) {
      if (head?.commits !== commits && !(await this.timed(threadId, head)).some((each) => each.id === id)) return;
      if (!head) return;
      ({ commits } = head);
      await this.#engine.wake(threadId, head, "first");
    }
  }
}
