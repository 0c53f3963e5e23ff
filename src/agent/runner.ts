import type { RunnableConfig } from "@langchain/core/runnables";
import { toId } from "../base/arguments.js";
import { untilAborted } from "../base/backoff.js";
import { inThread, invalidArgument, quote } from "../base/errors.js";
import { type BusyPolicy, revokeRun, RunLock, untilLeaseChanges } from "../runs/lock.js";
import { readRun } from "../runs/record.js";
import type { RetryPolicy } from "../runs/retry.js";
import type { Head } from "../threads/index.js";
import type { RunContext } from "./graph.js";
import type { Drive } from "./run/attempts.js";
import type { Decide } from "./run/decisions.js";
import { execute } from "./run/execute.js";
import { encodeOutcome } from "./state/intent.js";
import { runStateOf } from "./state/run-state.js";
import type { StreamFormat } from "./streams/formats.js";
import { Relay } from "./streams/relay.js";

/** What one method of a durable thread wants. */
export interface RunRequest {
  readonly kind: "start" | "continue" | "recover";
  readonly onBusy: BusyPolicy;
  /** Called at once, so that it can copy its arguments. It may throw. */
  readonly prepare: (config: RunnableConfig) => Decide;
}

export interface RunnerOptions {
  readonly leaseMs: number;
  readonly retry: RetryPolicy;
  /** Called when a run starts or ends. */
  readonly onChange: () => void;
}

export interface RunStream {
  readonly chunks: AsyncIterable<unknown>;
  /** Resolves once the run has the thread or turns out to have nothing to do, and rejects if it is refused. */
  readonly started: Promise<void>;
  readonly abort: AbortController;
}

interface DeferredRecovery {
  readonly request: RunRequest;
  readonly config: RunnableConfig;
  readonly head: Head;
  done?: Promise<void>;
}

interface Call<T> {
  readonly request: RunRequest;
  readonly config: RunnableConfig;
  readonly abort: AbortController;
  readonly drive: Drive<T>;
  readonly onStart?: () => void;
}

/** Takes each call on a durable thread from its wait for the thread to its end. */
export class Runner {
  readonly #context: RunContext;
  readonly #options: RunnerOptions;
  /** The calls in progress, each with a promise of its end. */
  readonly #calls = new Map<AbortController, Promise<unknown>>();
  /** A recovery that found the thread busy. A dead run looks so until its lease expires, so new input tries again. */
  #deferred: DeferredRecovery | undefined;

  constructor(context: RunContext, options: RunnerOptions) {
    this.#context = context;
    this.#options = options;
  }

  invoke(request: RunRequest, config: RunnableConfig): Promise<unknown> {
    const drive: Drive<unknown> = (input, full) => this.#context.graph.invoke(input, full);
    return this.#call({ request, config, abort: new AbortController(), drive });
  }

  /** Cancelling the stream stops the run, as it does in LangGraph. */
  stream(request: RunRequest, format: StreamFormat, config: RunnableConfig): RunStream {
    const abort = new AbortController();
    const relay = new Relay<unknown>(async (reason) => {
      abort.abort(reason);
      await this.#calls.get(abort);
    });
    const drive: Drive<void> = async (input, full) => {
      for await (const chunk of format.open(input, full)) relay.push(chunk);
    };
    const started = new Promise<void>((onStart, refuse) => {
      const fail = (error: unknown): void => {
        refuse(error);
        if (!format.errorChunk) return relay.fail(error);
        relay.push(format.errorChunk(error));
        relay.close();
      };
      this.#call({ request, config, abort, drive, onStart }).then(() => {
        relay.close();
        onStart();
      }, fail);
    });
    // The stream carries the same error.
    started.catch(() => {});
    return { chunks: relay.stream, started, abort };
  }

  /** Stops the thread's run wherever it is, and the calls that wait here. */
  async stop(): Promise<void> {
    const calls = [...this.#calls];
    for (const [abort] of calls) abort.abort();
    await revokeRun(this.#context.threads, this.#context.threadId);
    await Promise.all(calls.map(([, ended]) => ended));
    this.#options.onChange();
  }

  #call<T>(call: Call<T>): Promise<T | undefined> {
    const { abort, config } = call;
    const forward = (): void => abort.abort(config.signal?.reason);
    if (config.signal?.aborted) forward();
    config.signal?.addEventListener("abort", forward);
    const result = this.#run(call).finally(() => {
      config.signal?.removeEventListener("abort", forward);
      this.#calls.delete(abort);
      this.#options.onChange();
    });
    this.#calls.set(
      abort,
      result.catch(() => {}),
    );
    return result;
  }

  async #run<T>({ request, config, abort, drive, onStart }: Call<T>): Promise<T | undefined> {
    const context = this.#context;
    const { threads, threadId } = context;
    const { leaseMs, retry, onChange } = this.#options;
    const { signal } = abort;
    const lock = new RunLock(threads, threadId, leaseMs, abort);
    try {
      const named = toId(config.configurable?.thread_id ?? threadId, "configurable.thread_id");
      if (named !== threadId)
        throw invalidArgument(`The config names another thread, ${quote(named)}. Leave that out.`);
      const decide = request.prepare(config);
      // With nothing to recover, no lock is taken, which would make the thread look busy.
      const head = request.kind === "recover" ? await threads.readHead(threadId) : undefined;
      if (request.kind === "recover" && head?.lease?.token === undefined) return undefined;
      if (request.kind === "start" && request.onBusy !== "reject" && this.#deferred) {
        this.#deferred.done ??= this.#recoverNow(this.#deferred, request.onBusy, signal);
        await untilAborted(this.#deferred.done, signal);
      }

      let wasBusy = true;
      const claim = await lock.acquire(request.onBusy, async (run) => {
        wasBusy = false;
        const decision = await decide(await runStateOf(context, run), lock.interrupted);
        return decision && { ...(await encodeOutcome(context, decision)), ends: decision.ends, decision };
      });
      if (wasBusy && head) this.#deferred = { request, config, head };
      if (!claim) return undefined;
      onChange();
      onStart?.();
      const { intent, untracked } = claim.decision;
      return await execute({ context, lock, config, signal, retry, drive, untracked }, intent);
    } catch (error) {
      throw inThread(error, threadId);
    } finally {
      await lock.close();
    }
  }

  async #recoverNow(
    { request, config, head }: DeferredRecovery,
    onBusy: BusyPolicy,
    signal: AbortSignal,
  ): Promise<void> {
    const { threads, threadId } = this.#context;
    try {
      // Input that interrupts must not wait for a live run, so it only finds out whether the run is alive.
      if (onBusy === "interrupt") await untilLeaseChanges(threads, threadId, head, signal);
      if (onBusy === "interrupt" && (await readRun(threads, threadId))?.busy) return;
      await this.invoke({ ...request, onBusy: "queue" }, config);
    } catch {
      // The thread's state now tells of the failure, and the new input is refused or supersedes it.
    } finally {
      this.#deferred = undefined;
    }
  }
}
