import type { RunnableConfig } from "@langchain/core/runnables";
import { toId } from "../base/arguments.js";
import { backoffMs, sleep, untilAborted } from "../base/backoff.js";
import { inThread, invalidArgument, quote } from "../base/errors.js";
import {
  type Call,
  type Engine,
  isResume,
  join,
  type JoinOptions,
  type Order,
  type Result,
  type RunEvent,
  type SendEventOptions,
  type StreamFormat,
  ThreadTimer,
  type Ticket,
  withoutWaits,
} from "../engine/index.js";
import { type Head, leaseLeftMs } from "../threads/index.js";
import { Relay } from "./streams/relay.js";

/** A page that is being replaced can hold its locks a moment longer than the new page takes to start. */
const HANDOVER_MS = 250;

/** What a method asks of the engine: a new run, or else the recovery of a crashed one. */
export type Wish = ((config: RunnableConfig) => Order) | "recover";

export interface RunStream {
  readonly chunks: AsyncIterable<unknown>;
  /** Resolves once the run is stored or turns out to have nothing to do, and rejects if it is refused. */
  readonly started: Promise<unknown>;
  readonly abort: AbortController;
}

interface OpenCall extends Pick<Ticket, "accepted" | "result"> {
  readonly id?: string | undefined;
  readonly abort: AbortController;
}

function valueOf({ value, thrown }: Result): unknown {
  if (thrown) throw thrown.error;
  return value;
}

/** Streams the graph, and shows its chunks without the waits among them. */
function readingInto(format: StreamFormat, show: (chunk: unknown) => void): NonNullable<Call["streamTo"]> {
  return async (input, config, onChunk) => {
    for await (const raw of format.open(input, config)) {
      const decoded = format.decode ? format.decode(raw) : raw;
      onChunk(decoded);
      const withoutWait = withoutWaits(decoded);
      if (withoutWait !== undefined || decoded === undefined) show(format.decode ? raw : withoutWait);
    }
  };
}

/** The calls in progress on one durable thread. */
export class Calls {
  readonly timer: ThreadTimer;
  readonly #engine: Engine;
  readonly #threadId: string;
  readonly #open = new Set<OpenCall>();
  /** A `recover()` that found the thread busy. A dead run looks so until its lease expires, so new input tries again. */
  #early: { readonly config: RunnableConfig; readonly head: Head | null; known?: Promise<void> } | undefined;
  #lastStarted: Parameters<typeof join>[3];

  constructor(engine: Engine, threadId: string) {
    this.#engine = engine;
    this.#threadId = threadId;
    this.timer = new ThreadTimer(engine, threadId);
  }

  async invoke(wish: Wish, config: RunnableConfig): Promise<unknown> {
    return valueOf(await this.#call(wish, config).result);
  }

  /** Lists a run's chunks, across its retries and waits. It resolves to `undefined` if there was nothing to do. */
  async collect(wish: Wish, format: StreamFormat, config: RunnableConfig): Promise<unknown[] | undefined> {
    let chunks: unknown[] | undefined;
    const call = this.#call(wish, config, (...args) => {
      chunks ??= [];
      return readingInto(format, (chunk) => chunks?.push(chunk))(...args);
    });
    const value = valueOf(await call.result);
    // A `resume()` that only finishes earlier runs has done work, but gets none of their chunks.
    return chunks ?? (value === undefined ? undefined : []);
  }

  /** Runs without a caller to wait for it. How it ends is in its record and in the thread's status. */
  async start(wish: Wish, config: RunnableConfig): Promise<{ runId: string; done: Promise<void> }> {
    const { id, accepted, result } = this.#call(wish, config);
    const done = result.then(
      ({ cleanup }) => cleanup,
      () => {},
    );
    const stored = await accepted;
    this.#lastStarted = stored && { id, number: stored.run.number, incarnation: stored.incarnation };
    return { runId: id as string, done };
  }

  /** How the run goes on is in the thread's status, and is no fault of the sender's. */
  async sendEvent(
    name: unknown,
    payload: unknown,
    config: RunnableConfig | undefined,
    options: SendEventOptions | undefined,
  ): Promise<void> {
    const wasWaiting = await this.#engine.sendEvent(this.#threadId, name, payload, options).catch((error: unknown) => {
      throw inThread(error, this.#threadId);
    });
    await this.timer.afterEvent(config, wasWaiting);
  }

  join(options: JoinOptions): AsyncIterable<RunEvent> {
    return join(this.#engine, this.#threadId, options, this.#lastStarted);
  }

  /** Cancelling the stream stops the run, as it does in LangGraph. */
  stream(wish: Wish, format: StreamFormat, config: RunnableConfig): RunStream {
    const relay = new Relay<unknown>(async (reason) => {
      call.abort.abort(reason);
      await call.result.catch(() => {});
    });
    const backend = this.#engine.host.thread(this.#threadId).threads.backend.shared;
    let shown = Promise.resolve();
    const show = (chunk: unknown): void => {
      // A chunk may say that something has been saved. The run does not wait for the store to confirm that.
      if (!backend.confirm) relay.push(chunk);
      else (shown = shown.then(() => backend.confirm?.()).then(() => relay.push(chunk))).catch(() => {});
    };
    const call = this.#call(wish, config, readingInto(format, show));
    call.result
      .finally(() => shown)
      .then(valueOf)
      .then(
        () => relay.close(),
        (error: unknown) => {
          if (!format.errorChunk) return relay.fail(error);
          relay.push(format.errorChunk(error));
          relay.close();
        },
      );
    return { chunks: relay.stream, started: call.accepted, abort: call.abort };
  }

  /** Cancels the thread's current run wherever it is, and the runs of this object that wait. */
  async stop(keepReply: boolean, closeStopped: Wish): Promise<void> {
    const calls = [...this.#open];
    const cancelled = await this.#engine
      .cancel(
        this.#threadId,
        (run) => run.phase !== "queued" || calls.some(({ id }) => id === run.id),
        keepReply ? "close" : "stop",
      )
      .finally(() => calls.forEach(({ abort }) => abort.abort()));
    await Promise.allSettled(calls.map(({ result }) => result));
    if (keepReply && cancelled.length === 0 && (await this.#engine.view(this.#threadId)).status.state === "stopped") {
      await this.#call(closeStopped, {}).result;
    }
    this.#engine.host.onChange();
  }

  #call(wish: Wish, config: RunnableConfig, streamTo?: Call["streamTo"]): OpenCall {
    const threadId = this.#threadId;
    const abort = new AbortController();
    const forward = (): void => abort.abort(config.signal?.reason);
    if (config.signal?.aborted) forward();
    config.signal?.addEventListener("abort", forward);
    let ticket: Omit<OpenCall, "abort">;
    let order: Order | undefined;
    try {
      const named = toId(config.configurable?.thread_id ?? threadId, "configurable.thread_id");
      if (named !== threadId)
        throw invalidArgument(`The config names another thread, ${quote(named)}. Leave that out.`);
      const call = { config, signal: abort.signal, streamTo };
      ticket =
        wish === "recover"
          ? { accepted: Promise.resolve(undefined), result: this.#recover(call) }
          : this.#submit((order = wish(config)), call);
    } catch (error) {
      const refused = Promise.reject(error);
      ticket = { accepted: refused, result: refused };
    }
    const name = (error: unknown): never => {
      throw inThread(error, threadId);
    };
    let hasRun = wish === "recover";
    const result = ticket.result
      .then((done) => {
        hasRun ||= Boolean(done.ending ?? done.isWaiting);
        return done.thrown ? { ...done, thrown: { error: inThread(done.thrown.error, threadId) } } : done;
      }, name)
      .finally(() => {
        config.signal?.removeEventListener("abort", forward);
        this.#open.delete(call);
        // A call that is refused must not lend its config to the run that waits.
        if (hasRun) this.timer.afterCall(config, order && !isResume(order.request) ? ticket.id : undefined);
      });
    const call = { id: ticket.id, abort, accepted: ticket.accepted.catch(name), result };
    call.accepted.catch(() => {});
    this.#open.add(call);
    return call;
  }

  #submit(order: Order, call: Call & { signal: AbortSignal }): Ticket {
    const early = order.strategy === "reject" || order.request.input === null ? undefined : this.#early;
    // Input that interrupts must not take a dead run for a live one, so it first finds out which it is.
    const after =
      early && order.strategy === "interrupt"
        ? untilAborted((early.known ??= this.#untilLeaseChanges(early.head)), call.signal)
        : undefined;
    const ticket = this.#engine.submit(this.#threadId, order, { ...call, recoverWith: early?.config, after });
    if (early) void ticket.result.catch(() => {}).then(() => this.#early === early && (this.#early = undefined));
    return ticket;
  }

  async #recover(call: Call & { config: RunnableConfig }): Promise<Result> {
    const { threads } = this.#engine.host.thread(this.#threadId);
    let worked = await this.#engine.recover(this.#threadId, call);
    if (worked.isBusy && !worked.ran && threads.backend.locks) {
      await sleep(HANDOVER_MS, call.signal);
      worked = await this.#engine.recover(this.#threadId, call);
    }
    if (worked.isBusy) this.#early = { config: call.config, head: await threads.readHead(this.#threadId) };
    return worked.ran ?? { ending: undefined };
  }

  /** Resolves when the lease in this head has expired or been renewed, which shows whether its run is dead or alive. */
  async #untilLeaseChanges(seen: Head | null): Promise<void> {
    const { threads } = this.#engine.host.thread(this.#threadId);
    for (let waits = 0; seen && leaseLeftMs(seen) > 0; waits++) {
      if ((await threads.readHead(this.#threadId))?.lease?.renewedAt !== seen.lease?.renewedAt) return;
      await sleep(Math.min(leaseLeftMs(seen) + 1, backoffMs(waits, 25, 1000)));
    }
  }
}
