import { equalBytes } from "../base/bytes.js";
import { type Engine, hashOfInterrupts, type ThreadStatus } from "../engine/index.js";
import { isRunning, type StoredHead, type ThreadStore } from "../threads/index.js";

/** A status, and the last checkpoint that it goes with. */
export interface ThreadSnapshot extends ThreadStatus {
  readonly checkpointId: string | undefined;
}

export type Listener = (snapshot: ThreadSnapshot) => void;

/** Keeps a snapshot of a thread fresh while anyone listens. */
export class Watcher {
  snapshot: ThreadSnapshot | undefined;
  readonly #engine: Engine;
  readonly #context: { readonly threads: ThreadStore; readonly threadId: string };
  readonly #pollMs: number;
  readonly #subscriptions = new Set<{ readonly listener: Listener }>();
  #unlisten: (() => void) | undefined;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #signature = "";
  /** The head that the snapshot was worked out from, unless a run held the thread. That case is one small read anyway. */
  #settledHead: StoredHead | undefined;
  #reading = false;
  #outdated = false;
  #failing = false;

  constructor(engine: Engine, threadId: string, pollMs: number) {
    this.#engine = engine;
    this.#context = engine.host.thread(threadId);
    this.#pollMs = pollMs;
  }

  subscribe(listener: Listener): () => void {
    const { threads, threadId } = this.#context;
    const subscription = { listener };
    this.#subscriptions.add(subscription);
    // Without notices it polls, and does not spend a read on each step of this saver's own runs.
    if (threads.backend.notices) this.#unlisten ??= threads.subscribe(threadId, () => this.refresh());
    this.refresh();
    return () => {
      this.#subscriptions.delete(subscription);
      if (this.#subscriptions.size > 0) return;
      this.#unlisten?.();
      this.#unlisten = undefined;
      this.#stopTimer();
    };
  }

  /** Reads the thread again. Many calls during one read make one more. */
  refresh(): void {
    this.#outdated = true;
    if (!this.#reading) void this.#readUntilFresh();
  }

  async #readUntilFresh(): Promise<void> {
    this.#reading = true;
    this.#stopTimer();
    while (this.#outdated && this.#subscriptions.size > 0) {
      this.#outdated = false;
      try {
        await this.#read();
        this.#failing = false;
      } catch (error) {
        if (!this.#failing) console.warn("A subscriber's thread could not be read, and will be tried again.", error);
        this.#failing = true;
      }
    }
    this.#reading = false;
    // A run that dies sends no notice.
    const mustPoll = !this.#unlisten || this.#failing || this.snapshot?.state === "running";
    if (mustPoll && this.#subscriptions.size > 0) this.#timer = setTimeout(() => this.refresh(), this.#pollMs);
  }

  async #read(): Promise<void> {
    if (await this.#isUnchanged()) return;
    const { status, head, context } = await this.#engine.view(this.#context.threadId);
    this.#settledHead = status.state === "running" ? undefined : head;
    const signature = JSON.stringify([
      status.state,
      status.error,
      status.waitingFor,
      await hashOfInterrupts(context, status),
      head?.incarnation,
      head?.history.latest,
      head?.history.topRank,
      head?.history.pruned,
    ]);
    if (signature === this.#signature) return;
    this.#signature = signature;
    const snapshot = { ...status, checkpointId: head?.history.latest };
    this.snapshot = snapshot;
    for (const subscription of this.#subscriptions) {
      // On its own, so that a listener that throws is reported as such, and silences no other.
      queueMicrotask(() => this.#subscriptions.has(subscription) && subscription.listener(snapshot));
    }
  }

  /** The status follows from the head, and from whether the run that it names is alive. */
  async #isUnchanged(): Promise<boolean> {
    const { threads, threadId } = this.#context;
    const settled = this.#settledHead;
    if (!settled) return false;
    const head = await threads.readHead(threadId);
    return equalBytes(head?.bytes, settled.bytes) && !(await isRunning(threads.backend.locks, threadId, settled));
  }

  #stopTimer(): void {
    if (this.#timer !== undefined) clearTimeout(this.#timer);
    this.#timer = undefined;
  }
}
