import { isOutage, Refusal, type Run, type ThreadApi } from "./api.js";
import { historyOf, lastReplyOf } from "./messages.js";
import { Reading } from "./reading.js";
import { type Submission, submit } from "./requests.js";
import type { Chunk, Thread } from "./shapes.js";
import { type AttachedChat, View } from "./view.js";
import { Watch } from "./watch.js";

/** A request of the AI SDK that has not ended. */
interface Turn {
  /** The same for a request that only repeats this one. */
  readonly key: string | undefined;
  readonly reading: Reading;
  outcome: Promise<void>;
  /** Once it is aborted, whether a person has stopped it. */
  isStop?: Promise<boolean>;
  /** Whether the server refused its message. No run began, so the next request has none to rejoin. */
  isRefused?: boolean;
}

/** One chat's requests. Only the latest of them writes to the chat. */
export class Session {
  readonly #api: ThreadApi;
  #view: View | undefined;
  #watch: Watch | undefined;
  #turn: Turn | undefined;
  /** Starts and cancels reach the server in the order in which they were asked for. */
  #line: Promise<unknown> = Promise.resolve();
  /** The runs that a stop cancels. */
  #runIds: string[] = [];
  #resumes = 0;
  #isRetry = false;

  constructor(api: ThreadApi) {
    this.#api = api;
  }

  attach(chat: AttachedChat): () => void {
    // `useChat` returns a new object from each render, with the same `resumeStream`.
    const isKnown = this.#view?.chat.resumeStream === chat.resumeStream;
    if (this.#view && !isKnown) this.#detach();
    const view = (this.#view ??= new View(chat));
    view.holders++;
    // React may undo an effect and run it again at once, so both ends wait for a microtask.
    queueMicrotask(() => {
      if (this.#view !== view || this.#watch || view.holders === 0) return;
      this.#watch = new Watch(this.#api, view, () => this.#turn !== undefined);
      this.#watch.notice();
    });
    return () => {
      view.holders--;
      queueMicrotask(() => this.#view === view && view.holders === 0 && this.#detach());
    };
  }

  #detach(): void {
    this.#watch?.close();
    this.#turn?.reading.leave();
    this.#view = this.#watch = this.#turn = undefined;
    this.#runIds = [];
  }

  #inLine<T>(job: () => Promise<T>): Promise<T> {
    const result = this.#line.then(job);
    this.#line = result.catch(() => {});
    return result;
  }

  #find(job: () => Promise<Run | undefined>): Promise<Run | undefined> {
    return this.#inLine(async () => {
      const run = await job();
      if (run) this.#runIds.unshift(run.id);
      return run;
    });
  }

  /** The AI SDK aborts for `stop()`, but also for an unmount and for a second resume. Those show within the same task. */
  #aborted(turn: Turn): void {
    if (this.#turn !== turn) return;
    const [view, resumes] = [this.#view, this.#resumes];
    turn.isStop = Promise.resolve().then(() => view !== undefined && view.holders > 0 && this.#resumes === resumes);
    turn.reading.leave();
    this.#turn = undefined;
    void this.#inLine(async () => {
      if (!(await turn.isStop)) return;
      // If a cancel fails, the chat rejoins its run, and so shows that it has not stopped.
      for (const runId of this.#runIds.splice(0)) await this.#api.cancel(runId).catch(() => {});
      if (this.#watch) this.#watch.shown = undefined;
      this.#watch?.notice();
    });
  }

  #begin(key: string | undefined, reading: Reading, signal: AbortSignal | undefined, work: () => Promise<void>): Turn {
    this.#turn?.reading.leave();
    const turn: Turn = { key, reading, outcome: Promise.resolve() };
    this.#turn = turn;
    signal?.addEventListener("abort", () => this.#aborted(turn));
    turn.outcome = work()
      .catch((error: unknown) => {
        // The end of any stream sets the chat's status, so one that is replaced ends with its successor.
        if (reading.signal.aborted) return this.#turn?.outcome ?? Promise.reject(reading.signal.reason);
        if (!turn.isRefused) this.#isRetry = true;
        throw error;
      })
      .finally(() => {
        if (this.#turn !== turn) return;
        [this.#turn, this.#runIds] = [undefined, []];
        // The AI SDK first sets the chat's status, and may send answers by itself.
        setTimeout(() => void this.#watch?.check());
      });
    reading.endWith(turn.outcome);
    return turn;
  }

  #shown(thread: Thread): void {
    this.#isRetry = false;
    if (this.#watch) this.#watch.shown = thread;
  }

  async #read(api: ThreadApi, reading: Reading, run: Run | undefined): Promise<void> {
    const failure = run && (await reading.follow(run));
    reading.signal.throwIfAborted();
    const thread = await api.thread();
    await reading.finish(thread, run !== undefined);
    this.#shown(thread);
    const error = failure ?? thread.error;
    if (error !== undefined) throw new Error(error);
  }

  send(
    key: string,
    request: Omit<Submission, "isRetry" | "isAttached">,
    signal: AbortSignal | undefined,
  ): ReadableStream<Chunk> {
    const { api, message } = request;
    const [view, earlier] = [this.#view, this.#turn];
    const reading = new Reading(view, message.role === "user" ? undefined : message);
    if (earlier?.key === key) {
      signal?.addEventListener("abort", () => this.#aborted(earlier));
      reading.endWith(earlier.outcome);
      return reading.stream;
    }
    if (view && message.role === "user") view.sentId = message.id;
    // In strict mode, ai 7 stops what a mounting effect has sent, and the effect then sends it again.
    const start = async (): Promise<Run | undefined> =>
      (await turn.isStop) ? undefined : submit({ ...request, isRetry: this.#isRetry, isAttached: view !== undefined });
    const turn: Turn = this.#begin(key, reading, signal, async () => {
      const run = await this.#find(start).catch(async (error: unknown) => {
        if (!(error instanceof Refusal) || isOutage(error)) throw error;
        turn.isRefused = message.role === "user";
        // The person can then decide again.
        if (reading.isAnswer) await reading.finish(await api.thread(), false);
        throw error;
      });
      await this.#read(api, reading, run);
    });
    return reading.stream;
  }

  /** Shows the thread, and resolves to the stream of its run, if it has one. */
  resume(api: ThreadApi, signal: AbortSignal | undefined): Promise<ReadableStream<Chunk> | null> {
    this.#resumes++;
    const reading = new Reading(this.#view);
    return new Promise((resolve, reject) => {
      const { outcome } = this.#begin(undefined, reading, signal, async () => {
        let thread = await this.#inLine(() => api.thread());
        reading.signal.throwIfAborted();
        const run = thread.isBusy ? await this.#find(() => api.running()) : undefined;
        if (thread.isBusy && !run) thread = await api.thread();
        reading.signal.throwIfAborted();
        this.#view?.show(historyOf(thread.messages), lastReplyOf(thread.messages, thread.interrupts));
        if (run) return (resolve(reading.stream), this.#read(api, reading, run));
        this.#shown(thread);
        if (thread.error !== undefined) throw new Error(thread.error);
      });
      outcome.then(() => resolve(null), reject);
    });
  }
}
