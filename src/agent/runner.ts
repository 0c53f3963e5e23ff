import type { RunnableConfig } from "@langchain/core/runnables";
import { toId } from "../base/arguments.js";
import { inThread, invalidArgument, quote } from "../base/errors.js";
import { type BusyPolicy, revokeRun, RunLock } from "../runs/lock.js";
import type { RetryPolicy } from "../runs/retry.js";
import type { Decide } from "./decisions.js";
import { Relay } from "./relay.js";
import { encodeOutcome, readRunState, type RunContext, runStateOf } from "./run-state.js";
import { type Drive, execute } from "./run.js";

/** What one method of a durable thread wants. It is made at the call, and may throw. */
export type Request = (config: RunnableConfig) => { readonly onBusy: BusyPolicy; readonly decide: Decide };

export interface RunnerOptions {
  readonly leaseMs: number;
  readonly retry: RetryPolicy;
  /** Called when a run starts or ends. */
  readonly onChange: () => void;
}

interface Call {
  readonly abort: AbortController;
  readonly ended: Promise<unknown>;
}

/** Takes each call on a durable thread from its wait for the thread to its end. */
export class Runner {
  readonly #context: RunContext;
  readonly #options: RunnerOptions;
  readonly #calls = new Set<Call>();

  constructor(context: RunContext, options: RunnerOptions) {
    this.#context = context;
    this.#options = options;
  }

  invoke(request: Request, config: RunnableConfig = {}): Promise<unknown> {
    const { graph } = this.#context;
    return this.#call(request, config, new AbortController(), (input, full) => graph.invoke(input, full));
  }

  /** Resolves once the run has the thread. Cancelling the stream stops the run, as it does in LangGraph. */
  stream(request: Request, config: RunnableConfig = {}): Promise<AsyncIterable<unknown>> {
    const { graph } = this.#context;
    const abort = new AbortController();
    return new Promise((resolve, reject) => {
      const relay = new Relay<unknown>(async (reason) => {
        abort.abort(reason);
        await ended;
      });
      const drive: Drive<void> = async (input, full) => {
        resolve(relay.stream);
        for await (const chunk of await graph.stream(input, full)) relay.push(chunk);
      };
      const ended = this.#call(request, config, abort, drive).then(
        () => {
          relay.close();
          resolve(relay.stream);
        },
        (error: unknown) => {
          relay.fail(error);
          reject(error);
        },
      );
    });
  }

  /** Stops the thread's run wherever it is, and the calls that wait here. */
  async stop(): Promise<void> {
    const calls = [...this.#calls];
    for (const { abort } of calls) abort.abort();
    await revokeRun(this.#context.threads, this.#context.threadId);
    await Promise.all(calls.map(({ ended }) => ended));
    this.#options.onChange();
  }

  #call<T>(request: Request, config: RunnableConfig, abort: AbortController, drive: Drive<T>): Promise<T | undefined> {
    const forward = (): void => abort.abort(config.signal?.reason);
    if (config.signal?.aborted) forward();
    config.signal?.addEventListener("abort", forward);
    const result = this.#run(request, config, abort, drive).finally(() => {
      config.signal?.removeEventListener("abort", forward);
      this.#calls.delete(call);
      this.#options.onChange();
    });
    const call = { abort, ended: result.catch(() => {}) };
    this.#calls.add(call);
    return result;
  }

  async #run<T>(
    request: Request,
    config: RunnableConfig,
    abort: AbortController,
    drive: Drive<T>,
  ): Promise<T | undefined> {
    const context = this.#context;
    const { threadId } = context;
    const { leaseMs, retry, onChange } = this.#options;
    const lock = new RunLock(context.threads, threadId, leaseMs, abort);
    try {
      const named = toId(config.configurable?.thread_id ?? threadId, "configurable.thread_id");
      if (named !== threadId)
        throw invalidArgument(`The config names another thread, ${quote(named)}. Leave that out.`);
      const { onBusy, decide } = request(config);
      // With nothing to recover, no lock is taken, which would make the thread look busy.
      if (onBusy === "skip" && (await readRunState(context)).head?.lease?.token === undefined) return undefined;
      const claim = await lock.acquire(onBusy, async (run) => {
        const decision = await decide(await runStateOf(context, run));
        return decision && { ...(await encodeOutcome(context, decision)), ends: decision.ends, decision };
      });
      if (!claim) return undefined;
      onChange();
      return await execute({ context, lock, config, signal: abort.signal, retry, drive }, claim.decision.intent);
    } catch (error) {
      throw inThread(error, threadId);
    } finally {
      await lock.close();
    }
  }
}
