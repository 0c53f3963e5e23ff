import { untilAborted } from "../base/backoff.js";
import { now } from "../base/clock.js";
import { idlePollMs, isDue, isPerRequest, needsWork, type Note, noteOf, watchHead } from "../runs/index.js";
import { type Head, isRunning } from "../threads/index.js";
import { allowanceOf, mayStartAnother } from "./allowance.js";
import type { Host } from "./host.js";
import type { Call } from "./submit.js";
import { continueTimed } from "./time/timeouts.js";
import { work, type Worked } from "./work.js";

/** How long a client takes to join a run, and to open a stream again that has ended. */
const JOINING_MS = 1000;
const OPENING_MS = 2500;
/** A reader that its client may replace at any time lets a more lasting one go first. */
const SECOND_CHOICE_MS = 500;

/** `first` reads for as long as its client is there. `second` may be replaced by another stream of that client. */
export type ReaderRank = "first" | "second";

/**
 * A server's work on the runs that no call waits for. A Worker ends a request's work 30 seconds after its response, so
 * there a run is first offered to the requests that read it, whose responses last.
 */
export class Background {
  /** A server's: starts one of a thread's schedules that is due by then, and resolves to whether it has done so. */
  startDue: ((threadId: string, time: number) => Promise<boolean>) | undefined;
  readonly #host: Host;
  /** The threads on which it is running, and those on which it waits for another request to. */
  readonly #working = new Set<string>();
  readonly #offering = new Set<string>();
  #isPassive = false;

  constructor(host: Host) {
    this.#host = host;
  }

  get prefersReaders(): boolean {
    return this.#host.serving?.isBrief === true && isPerRequest(this.#host.thread("").threads);
  }

  /** How long to wait for a reader. One that is `open` already may be polling slowly, in another isolate. */
  patienceFor(threadId: string, reader: "open" | "new" | undefined): number {
    const { head } = this.#host.thread(threadId).threads.cache.of(threadId);
    if (reader === "new") return JOINING_MS;
    return OPENING_MS + (head ? idlePollMs(head.activity.updatedAt) : 0);
  }

  /** Until the task ends, `wake` starts nothing. */
  async passively(task: () => Promise<void>): Promise<void> {
    this.#isPassive = true;
    await task().finally(() => (this.#isPassive = false));
  }

  /** Continues a thread's runs, if this head shows that nobody does. */
  async wake(threadId: string, head: Head | null | undefined, reader?: ReaderRank): Promise<void> {
    const { serving, onHead } = this.#host;
    onHead?.(head);
    const { threads } = this.#host.thread(threadId);
    if (!serving || this.#isPassive || !head || !needsWork(threadId, head) || this.#working.has(threadId)) return;
    if ((await isRunning(threads.backend.locks, threadId, head)) || this.#working.has(threadId)) return;
    if (!this.prefersReaders || !reader) return serving.keepAlive(this.continue(threadId));
    serving.keepAlive(this.#runOne(threadId, head, reader));
  }

  /** Runs all that stands on a thread, unless a reader takes it within `patienceMs`. */
  async continue(threadId: string, patienceMs: number = OPENING_MS): Promise<void> {
    if (this.prefersReaders) {
      if (this.#offering.has(threadId)) return;
      this.#offering.add(threadId);
      const isTaken = await this.#isTaken(threadId, patienceMs).finally(() => this.#offering.delete(threadId));
      if (isTaken) return;
    }
    await this.#alone(threadId, () => this.#work(threadId));
  }

  /** One run at a time, since a request has the queries for no more. */
  async #runOne(threadId: string, head: Head, reader: ReaderRank): Promise<void> {
    const { threads } = this.#host.thread(threadId);
    const allowance = allowanceOf(threads);
    const { last } = noteOf(threadId, head);
    const hasRun = await this.#alone(threadId, async () => {
      if (reader === "second" && (await this.#isTaken(threadId, SECOND_CHOICE_MS))) return false;
      return allowance.hasRoomForRun() && allowance.during(this.#work(threadId, (note) => note.last?.id !== last?.id));
    });
    if (hasRun && needsWork(threadId, threads.cache.of(threadId).head)) await this.continue(threadId);
  }

  async #alone(threadId: string, task: () => Promise<boolean>): Promise<boolean> {
    this.#working.add(threadId);
    return task().finally(() => this.#working.delete(threadId));
  }

  /** Resolves to `false` if another process has the thread. */
  async #work(threadId: string, isDone?: (note: Note) => boolean): Promise<boolean> {
    return !(await this.recover(threadId, {}, isDone)).isBusy;
  }

  /** Runs what has crashed, is queued or is due, until `isDone`. It leaves at once if a live process has the thread. */
  async recover(threadId: string, call: Call, isDone: (note: Note) => boolean = () => false): Promise<Worked> {
    const host = this.#host;
    const { threads } = host.thread(threadId);
    const { config = {}, signal, streamTo, configFor } = call;
    const caller = { config, signal, streamTo, configFor };
    // Otherwise a cron whose runs outlast its period would never let the caller go.
    const time = now();
    let hasCaughtUp = false;
    for (let ran: Worked["ran"]; ; ) {
      const worked = await work(host, threadId, caller, { isDone, waits: false });
      ran = worked.ran ?? ran;
      const { head } = threads.cache.of(threadId);
      if (!head || !isDue(head.lease?.due) || isDone(noteOf(threadId, head))) return { ...worked, ran };
      // A device may have been closed while its thread went on, and a run on the old version would be a conflict.
      if (threads.catchUp && !hasCaughtUp) {
        hasCaughtUp = true;
        await untilAborted(threads.catchUp(threadId), signal);
        continue;
      }
      const { scheduled } = noteOf(threadId, head);
      const timed = await continueTimed(host, threadId, head, caller);
      ran = timed ?? ran;
      // A run that is refused leaves its thread as it was, and so still due.
      if (timed?.thrown) return { ...worked, ran };
      if (!timed && !(isDue(scheduled?.due) && (await this.startDue?.(threadId, time)))) return { ...worked, ran };
      if (!timed && !(await mayStartAnother(threads))) return { ...worked, ran };
    }
  }

  async #isTaken(threadId: string, withinMs: number): Promise<boolean> {
    const { threads } = this.#host.thread(threadId);
    const late = new AbortController();
    const timer = setTimeout(() => late.abort(), withinMs);
    try {
      for await (const head of watchHead(threads, threadId, late.signal)) {
        if (!head || !needsWork(threadId, head) || (await isRunning(undefined, threadId, head))) break;
      }
      return true;
    } catch (error) {
      if (late.signal.aborted) return false;
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }
}
