import type { RunnableConfig } from "@langchain/core/runnables";
import { toId } from "../base/arguments.js";
import { untilAborted } from "../base/backoff.js";
import { inThread, invalidArgument, quote } from "../base/errors.js";
import { type BusyPolicy, type Revocation, RunLock, untilLeaseChanges } from "../runs/lock.js";
import { readRun } from "../runs/record.js";
import type { RetryPolicy } from "../runs/retry.js";
import type { Head } from "../threads/index.js";
import { Drafts, stepCheckpoint } from "./background/drafts.js";
import { liveRunsOf } from "./background/live.js";
import { flushAndRevoke } from "./background/revoke.js";
import { RunLogs } from "./background/logs.js";
import type { RunContext } from "./graph.js";
import { type Drive, handOver } from "./run/attempts.js";
import { type Decide, toClose } from "./run/decisions.js";
import { execute } from "./run/execute.js";
import { encodeOutcome, loggedRuns } from "./state/intent.js";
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

interface Call {
  readonly request: RunRequest;
  readonly config: RunnableConfig;
  readonly abort: AbortController;
  /** For a caller that reads the stream itself. Otherwise the graph is invoked, or a background run is logged. */
  readonly drive?: Drive<void>;
  /** Called once the run has the thread. */
  readonly onStart?: () => void;
  /** Called once it has let go, with the last head that it saw. */
  readonly onEnd?: (head: Head) => void;
}

export interface BackgroundCall {
  /** Resolves once the run is stored, or to `false` if it found nothing to do. It rejects if the run is refused. */
  readonly started: Promise<boolean>;
  /** Resolves to the last head that the run saw, once it has ended in any way. */
  readonly ended: Promise<Head | undefined>;
}

export interface StopOptions {
  /** Saves the words that have been streamed so far as the reply, and closes the run. */
  readonly keepReply?: boolean | undefined;
}

/** Takes each call on a durable thread from its wait for the thread to its end. */
export class Runner {
  readonly #context: RunContext;
  readonly #options: RunnerOptions;
  /** The calls in progress, each with a promise of its end. */
  readonly #calls = new Map<AbortController, Promise<unknown>>();
  /** Those among them that have the thread. */
  readonly #holders = new Set<AbortController>();
  /** The deletion of logs that this object's runs have left. */
  #cleanup: Promise<unknown> = Promise.resolve();
  /** A recovery that found the thread busy. A dead run looks so until its lease expires, so new input tries again. */
  #deferred: DeferredRecovery | undefined;

  constructor(context: RunContext, options: RunnerOptions) {
    this.#context = context;
    this.#options = options;
  }

  invoke(request: RunRequest, config: RunnableConfig): Promise<unknown> {
    return this.#call({ request, config, abort: new AbortController() });
  }

  /** Runs without a caller to wait for it. How it ends is in its log and in the thread's status. */
  background(request: RunRequest, config: RunnableConfig): BackgroundCall {
    let head: Head | undefined;
    let result!: Promise<unknown>;
    const started = new Promise<boolean>((resolve, reject) => {
      const hooks = { onStart: () => resolve(true), onEnd: (last: Head) => void (head = last) };
      result = this.#call({ request, config, abort: new AbortController(), ...hooks }).then(
        () => resolve(false),
        reject,
      );
    });
    return { started, ended: result.then(() => head) };
  }

  /** Resolves when the logs of the runs that have ended are deleted. */
  async cleanedUp(): Promise<void> {
    await this.#cleanup;
  }

  /** Cancelling the stream stops the run, as it does in LangGraph. */
  stream(request: RunRequest, format: StreamFormat, config: RunnableConfig): RunStream {
    const abort = new AbortController();
    const relay = new Relay<unknown>(async (reason) => {
      abort.abort(reason);
      await this.#calls.get(abort);
    });
    const drive: Drive<void> = async (input, full, lock) => {
      const drafts = new Drafts();
      liveRunsOf(this.#context.threads).keepDrafts(this.#context.threadId, lock.token, drafts);
      for await (const chunk of format.open(input, full)) {
        drafts.observe(chunk, stepCheckpoint(full, lock.head));
        relay.push(chunk);
      }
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
  async stop({ keepReply }: StopOptions): Promise<void> {
    if (keepReply) await this.close({ rollsBack: false });
    else await this.#revoke({});
    this.#options.onChange();
  }

  /** Stops the thread's run, or only the one with an id, and then closes it or rolls it back. */
  async close({ rollsBack, only }: { readonly rollsBack: boolean; readonly only?: string }): Promise<void> {
    const revoked = await this.#revoke({ closing: true, only });
    if (only === undefined || revoked)
      await this.invoke({ kind: "continue", onBusy: "ifFree", prepare: () => toClose(rollsBack) }, {});
  }

  async #revoke(revocation: Revocation): Promise<boolean> {
    const { threads, threadId } = this.#context;
    const calls = [...this.#calls];
    // A run that is to be closed must not record its own end first, or its readers would not wait for the reply.
    for (const [abort] of calls) if (!(revocation.closing && this.#holders.has(abort))) abort.abort();
    const revoked = await flushAndRevoke(threads, threadId, revocation);
    for (const [abort] of calls) abort.abort();
    await Promise.all(calls.map(([, ended]) => ended));
    return revoked;
  }

  #call(call: Call): Promise<unknown> {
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

  async #run({ request, config, abort, drive, onStart, onEnd }: Call): Promise<unknown> {
    const context = this.#context;
    const { threads, threadId } = context;
    const { leaseMs, retry, onChange } = this.#options;
    const { signal } = abort;
    const lock = new RunLock(threads, threadId, leaseMs, abort);
    let logs: RunLogs | undefined;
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
        const state = await runStateOf(context, run);
        const decision = await decide(state, lock.interrupted);
        if (!decision) return undefined;
        const { intent, ends, untracked } = decision;
        const change = { ...(await encodeOutcome(context, decision)), logged: loggedRuns(intent), ends };
        return {
          ...change,
          start: { intent, untracked, root: state.root, takeTuple: handOver(lock, state, decision) },
        };
      });
      if (wasBusy && head) this.#deferred = { request, config, head };
      if (!claim) return undefined;
      const { intent, untracked, root, takeTuple } = claim.start;
      logs = new RunLogs(context, lock, loggedRuns(intent));
      this.#holders.add(abort);
      onChange();
      onStart?.();
      const invoke: Drive<unknown> = (input, full) => context.graph.invoke(input, full);
      const run = {
        context,
        lock,
        config,
        signal,
        retry,
        untracked,
        takeTuple,
        drive: drive ?? invoke,
        logs: drive ? undefined : logs,
      };
      return await execute(run, intent, root);
    } catch (error) {
      throw inThread(error, threadId);
    } finally {
      await lock.close();
      this.#holders.delete(abort);
      if (logs) {
        this.#cleanup = Promise.all([this.#cleanup, logs.end(signal.aborted)]).then(() => {});
        onEnd?.(lock.head);
      }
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
