import type { RunnableConfig } from "@langchain/core/runnables";
import { earliest, isDue, leftOf, noteOf, retryTime } from "../../runs/index.js";
import type { Head } from "../../threads/index.js";
import type { Engine } from "../engine.js";
import { withoutOwnOptions } from "../request.js";
import { timersOf } from "./timers.js";

const RETRY_MS = 10_000;

/** Continues one thread's waits for an engine that does not serve, with the config of its last call. */
export class ThreadTimer {
  readonly #engine: Engine;
  readonly #threadId: string;
  /** Absent until a call has given one. A run may need its `context`, so an object that only reads continues nothing. */
  #config: RunnableConfig | undefined;
  /** The due time that it has last acted on. */
  #tried: number | undefined;
  #armed: number | undefined;

  constructor(engine: Engine, threadId: string) {
    this.#engine = engine;
    this.#threadId = threadId;
  }

  afterCall(config: RunnableConfig): void {
    const { signal: _, ...lasting } = config;
    this.#config = withoutOwnOptions(lasting);
    this.follow(this.#engine.host.thread(this.#threadId).threads.cache.of(this.#threadId).head);
  }

  /** Sets the timer by this head. */
  follow(head: Head | null | undefined): void {
    const threadId = this.#threadId;
    if (!this.#config || head === undefined || (!head?.lease?.due && this.#armed === undefined)) return;
    const { run } = noteOf(threadId, head);
    const due = earliest(run?.due, run ? undefined : leftOf(threadId, head)?.timed?.due);
    if (due === this.#armed) return;
    this.#arm(due, due !== undefined && isDue(due) && due === this.#tried ? retryTime(due, RETRY_MS) : due);
  }

  /** Runs what is due now. It never rejects. */
  async continue(config: RunnableConfig = this.#config ?? {}): Promise<void> {
    const due = (this.#tried = this.#armed);
    this.#armed = undefined;
    try {
      await this.#engine.recover(this.#threadId, { config });
      this.afterCall(config);
    } catch (error) {
      console.warn("A thread's wait could not be continued, and will be tried again.", error);
      this.#config ??= config;
      this.#arm(due ?? 0, retryTime(due ?? Date.now(), RETRY_MS));
    }
  }

  #arm(due: number | undefined, time: number | undefined): void {
    this.#armed = due;
    timersOf(this.#engine.host.thread(this.#threadId).threads).set(this.#threadId, time, () => void this.continue());
  }
}
