import type { RunnableConfig } from "@langchain/core/runnables";
import type { BaseCheckpointSaver } from "@langchain/langgraph-checkpoint";
import { requireCount, requireDelay, requireId } from "../base/arguments.js";
import { invalidArgument } from "../base/errors.js";
import { coreOf } from "../langgraph/core.js";
import { type RetryOptions, retryPolicy } from "../runs/retry.js";
import { toAnswer, toRecover, toResume, toStart } from "./decisions.js";
import type { Graph } from "./graph.js";
import { readRunState, type RunContext, type ThreadStatus } from "./run-state.js";
import { type Request, Runner } from "./runner.js";
import type { Output, StreamMethod } from "./stream-types.js";
import { type Listener, type ThreadSnapshot, Watcher } from "./watcher.js";

export interface DurableThreadOptions {
  /** What a call does while another run holds the thread. Default: `"queue"`. */
  readonly onBusy?: "queue" | "reject" | undefined;
  /** What new input does to a run that has not come to its end. Default: `"reject"`. */
  readonly onUnfinished?: "reject" | "abandon" | undefined;
  /** Goes on from the last checkpoint after a transient error. Default: off. */
  readonly retry?: RetryOptions | boolean | undefined;
  /** How often `recover()` continues one step before the run fails. Default: 5. */
  readonly maxRecoveries?: number | undefined;
  /** Where the store has no locks, how long a silent run counts as alive. Default: 15,000. */
  readonly leaseMs?: number | undefined;
  /** How often a subscriber looks for changes that nothing tells it of. Default: 1,000. */
  readonly pollMs?: number | undefined;
}

type InvokeConfig<G extends Graph> = Parameters<G["invoke"]>[1];

/** One thread of a graph. Its methods need no `this`, so they can be passed around. */
export interface DurableThread<G extends Graph = Graph> {
  readonly threadId: string;
  /** The graph's own `invoke`, on this thread. With a `checkpoint_id` it forks from there. */
  readonly invoke: G["invoke"];
  /** The graph's own `stream`, on this thread. Cancelling the stream stops the run. */
  readonly stream: G["stream"];
  readonly status: () => Promise<ThreadStatus>;
  /** Stores answers to open questions, by their ids, and runs on. Any other id is refused. */
  readonly answer: (answers: Record<string, unknown>, config?: InvokeConfig<G>) => Promise<Output<G>>;
  /** Continues a crashed run. In any other state it resolves to `undefined`, so call it on every page load. */
  readonly recover: (config?: InvokeConfig<G>) => Promise<Output<G> | undefined>;
  /** Continues a paused, stopped, failed or crashed run. With none, it resolves to `undefined`. */
  readonly resume: (config?: InvokeConfig<G>) => Promise<Output<G> | undefined>;
  readonly streamAnswer: StreamMethod<G, [answers: Record<string, unknown>]>;
  readonly streamRecover: StreamMethod<G>;
  readonly streamResume: StreamMethod<G>;
  /** Aborts the run, also in another tab or isolate. Once this resolves, that run can write no more. */
  readonly stop: () => Promise<void>;
  /** Calls the listener whenever `getSnapshot` has changed, until the function that it returns is called. */
  readonly subscribe: (listener: Listener) => () => void;
  /** The same object until the thread changes; `undefined` until a subscriber's first read has ended. */
  readonly getSnapshot: () => ThreadSnapshot | undefined;
}

function oneOf<T extends string>(value: T | undefined, name: string, ...allowed: [T, T]): T {
  if (value === undefined || allowed.includes(value)) return value ?? allowed[0];
  throw invalidArgument(`${name} must be "${allowed[0]}" or "${allowed[1]}".`);
}

/**
 * Runs a graph on one thread so that the run survives a reload or an eviction, one run at a time. It takes a compiled
 * graph, an agent or an entrypoint whose checkpointer is from this package, and does no I/O until it is used.
 *
 * @example
 * const thread = durableThread(graph, threadId, { retry: true });
 * await thread.recover();
 * await thread.invoke({ messages: "Hello" });
 */
export function durableThread<G extends Graph>(
  graph: G,
  threadId: string,
  options: DurableThreadOptions = {},
): DurableThread<G> {
  const context: RunContext = {
    ...coreOf(graph?.checkpointer, "The graph's checkpointer"),
    graph,
    saver: graph.checkpointer as BaseCheckpointSaver,
    threadId: requireId(threadId, "threadId"),
  };
  const onBusy = oneOf(options.onBusy, "onBusy", "queue", "reject");
  const abandons = oneOf(options.onUnfinished, "onUnfinished", "reject", "abandon") === "abandon";
  const maxRecoveries = requireCount(options.maxRecoveries ?? 5, "maxRecoveries", 0);
  const watcher = new Watcher(context, requireDelay(options.pollMs ?? 1000, "pollMs"));
  const runner = new Runner(context, {
    leaseMs: requireDelay(options.leaseMs ?? 15_000, "leaseMs"),
    retry: retryPolicy(options.retry),
    onChange: () => watcher.refresh(),
  });

  const start =
    (input: unknown): Request =>
    (config) => ({ onBusy, decide: toStart(context, input, config, abandons) });
  const answer =
    (answers: Record<string, unknown>): Request =>
    (config) => ({ onBusy, decide: toAnswer(context, answers, config) });
  const recover: Request = () => ({ onBusy: "skip", decide: toRecover(maxRecoveries) });
  const resume: Request = (config) => ({ onBusy, decide: toResume(context, config) });

  const thread = {
    threadId: context.threadId,
    invoke: (input: unknown, config?: RunnableConfig) => runner.invoke(start(input), config),
    stream: (input: unknown, config?: RunnableConfig) => runner.stream(start(input), config),
    status: async () => (await readRunState(context)).status,
    answer: (answers: Record<string, unknown>, config?: RunnableConfig) => runner.invoke(answer(answers), config),
    recover: (config?: RunnableConfig) => runner.invoke(recover, config),
    resume: (config?: RunnableConfig) => runner.invoke(resume, config),
    streamAnswer: (answers: Record<string, unknown>, config?: RunnableConfig) => runner.stream(answer(answers), config),
    streamRecover: (config?: RunnableConfig) => runner.stream(recover, config),
    streamResume: (config?: RunnableConfig) => runner.stream(resume, config),
    stop: () => runner.stop(),
    subscribe: (listener: Listener) => watcher.subscribe(listener),
    getSnapshot: () => watcher.snapshot,
  } satisfies Record<keyof DurableThread, unknown>;
  // Input, config and output pass through untouched, so the graph's own types lock.
  return thread as unknown as DurableThread<G>;
}
