import type { RunnableConfig } from "@langchain/core/runnables";
import { earliest, isDue, type LastRun, leftOf, type Note, noteOf, retryTime, watchHead } from "../../runs/index.js";
import { type Head, isRunning } from "../../threads/index.js";
import { isShortOfQueries } from "../allowance.js";
import type { Engine } from "../engine.js";
import { impersonal, isMeantFor, lacksConfig } from "../lending.js";
import { withoutOwnOptions } from "../request.js";
import type { Call } from "../submit.js";
import { timersOf } from "./timers.js";

const RETRY_MS = 10_000;

type Lasting = Pick<Call, "configFor"> & { readonly config: RunnableConfig };

/** Continues one thread's waits for an engine that does not serve. The run of its last call gets that call's config. */
export class ThreadTimer {
  readonly #engine: Engine;
  readonly #threadId: string;
  /** Absent until there has been a call. A run may need its `context`, so an object that only reads continues nothing. */
  #call: Lasting | undefined;
  /** The due time that it has last acted on. */
  #tried: number | undefined;
  #armed: number | undefined;

  constructor(engine: Engine, threadId: string) {
    this.#engine = engine;
    this.#threadId = threadId;
  }

  /** A call that has brought no run of its own stands for those that it has found. */
  afterCall(config: RunnableConfig, runId?: string): void {
    const { signal: _, ...lasting } = config;
    const configFor = runId ? { runId } : { runId: this.#latestRun?.id, queued: this.#note.queue };
    this.#call = { config: withoutOwnOptions(lasting), configFor };
    this.follow(this.#head);
  }

  /** Sets the timer by this head. */
  follow(head: Head | null | undefined): void {
    const threadId = this.#threadId;
    const call = this.#call;
    if (!call || head === undefined || (!head?.lease?.due && this.#armed === undefined)) return;
    const { run, last } = noteOf(threadId, head);
    const due = earliest(run?.due, run ? undefined : leftOf(threadId, head)?.timed?.due);
    // A saver has one timer for a thread, which must stay with the object that has the run's config.
    if (due === this.#armed || (due && lacksConfig(this.#engine.host, call, run ?? last))) return;
    this.#arm(due, due !== undefined && isDue(due) && due === this.#tried ? retryTime(due, RETRY_MS) : due, call);
  }

  /** Runs what is due after an event, and sees a run that was waiting through, whoever continues it. It never rejects. */
  async afterEvent(config: RunnableConfig | undefined, wasWaiting: boolean): Promise<void> {
    let wasHeld = await this.#continueWith(config);
    // The sender may be a node of a run that was not waiting, and must not wait for itself.
    if (!wasWaiting) return;
    for (; await this.#untilLetGo(config?.signal, wasHeld); wasHeld = false) await this.#continueWith(config);
  }

  /** Runs what is due now, and resolves to whether another process had the thread. */
  #continueWith(config: RunnableConfig | undefined): Promise<boolean> {
    const own = !config && this.#call && isMeantFor(this.#call, this.#latestRun) ? this.#call : undefined;
    return this.#continue(own ?? { config: config ?? {} });
  }

  /**
   * Waits while another process has the run, as one that was first to continue it. Resolves to whether it has left the
   * run crashed or due, and never rejects.
   */
  async #untilLetGo(signal: AbortSignal | undefined, wasHeld: boolean): Promise<boolean> {
    const threadId = this.#threadId;
    const { threads } = this.#engine.host.thread(threadId);
    const { run } = this.#note;
    if (run?.phase !== "running") return false;
    try {
      for await (const head of watchHead(threads, threadId, signal)) {
        const latest = noteOf(threadId, head).run;
        if (!head || latest?.id !== run.id || isShortOfQueries(threads)) break;
        if (latest.phase === "waiting") return isDue(latest.due);
        if (!(await isRunning(threads.backend.locks, threadId, head))) return wasHeld;
        wasHeld = true;
      }
    } catch {
      // The event is stored, and a sender that got an error would send it again.
    }
    return false;
  }

  get #head(): Head | null | undefined {
    return this.#engine.host.thread(this.#threadId).threads.cache.of(this.#threadId).head;
  }

  get #note(): Note {
    return noteOf(this.#threadId, this.#head);
  }

  get #latestRun(): LastRun | undefined {
    const { run, last } = this.#note;
    return run ?? last;
  }

  async #continue(call: Lasting): Promise<boolean> {
    const due = (this.#tried = this.#armed);
    this.#armed = undefined;
    try {
      const { ran, isBusy = false } = await this.#engine.recover(this.#threadId, call);
      if (ran && !call.configFor) this.afterCall(call.config);
      else {
        // An event that has woken nothing must not lend its config to the run that waits.
        this.#call ??= { config: impersonal(call.config), configFor: { runId: undefined } };
        this.follow(this.#head);
      }
      return isBusy;
    } catch (error) {
      console.warn("A thread's wait could not be continued, and will be tried again.", error);
      this.#arm(due ?? 0, retryTime(due ?? Date.now(), RETRY_MS), call);
      return false;
    }
  }

  /** `call` serves unless a later one has come by then. */
  #arm(due: number | undefined, time: number | undefined, call: Lasting): void {
    const known = this.#call;
    const ring = (): void => {
      // An event's sender may have begun meanwhile, and its config must not lose a race to this one.
      if (this.#armed !== undefined) void this.#continue(this.#call && this.#call !== known ? this.#call : call);
    };
    this.#armed = due;
    timersOf(this.#engine.host.thread(this.#threadId).threads).set(this.#threadId, time, ring);
  }
}
