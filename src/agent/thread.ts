import type { RunnableConfig } from "@langchain/core/runnables";
import { uuidv7 } from "uuidv7";
import type { BaseCheckpointSaver } from "@langchain/langgraph-checkpoint";
import { oneOf, requireCount, requireDelay, requireId } from "../base/arguments.js";
import { invalidArgument } from "../base/errors.js";
import { coreOf } from "../langgraph/core.js";
import { type RetryOptions, retryPolicy } from "../runs/retry.js";
import type { RunEvent, StreamOptions } from "./background/events.js";
import { join, type JoinOptions } from "./background/reader.js";
import type { Graph, RunContext } from "./graph.js";
import { continuesRun, inBackground, toAnswer, toRecover, toResume, toRunOn, toStart } from "./run/decisions.js";
import type { StateChange } from "./run/state-change.js";
import { Runner, type RunRequest, type StopOptions } from "./runner.js";
import { readRunState, type ThreadStatus } from "./state/run-state.js";
import { type EventOptions, streamEvents } from "./streams/events.js";
import { chunkFormat, eventStreamFormat } from "./streams/formats.js";
import type { Output, StreamMethod } from "./streams/types.js";
import { type Listener, type ThreadSnapshot, Watcher } from "./watcher.js";

export interface DurableThreadOptions {
  /**
   * What a call does while another run holds the thread. With `"interrupt"`, new input stops that run and supersedes
   * it, and other calls wait. Default: `"queue"`.
   */
  readonly onBusy?: "queue" | "reject" | "interrupt" | undefined;
  /**
   * What new input does to a run that has not come to its end. A chat should use `"supersede"`, which finishes a
   * crashed run and closes any other, giving its open tool calls an error result. Default: `"reject"`.
   */
  readonly onUnfinished?: "reject" | "abandon" | "supersede" | undefined;
  /** Continues from the last checkpoint after a transient error. Default: off. */
  readonly retry?: RetryOptions | boolean | undefined;
  /** How often `recover()` continues one step before the run fails. Default: 5. */
  readonly maxRecoveries?: number | undefined;
  /** Where the store has no locks, how long a silent run counts as alive. Default: 15,000. */
  readonly leaseMs?: number | undefined;
  /** How often a subscriber looks for changes that nothing tells it of. Default: 1,000. */
  readonly pollMs?: number | undefined;
}

export interface StartedRun {
  readonly runId: string;
  readonly done: Promise<void>;
}

const DEFAULT_MODES = ["messages", "custom"];

type Answers = Record<string, unknown>;
type Config = EventOptions | null | undefined;
type InvokeConfig<G extends Graph> = Parameters<G["invoke"]>[1];

/** One thread of a graph. Its methods need no `this`, so they can be passed around. */
export interface DurableThread<G extends Graph = Graph> {
  readonly threadId: string;
  /** The graph's own `invoke`, on this thread. With a `checkpoint_id` it forks from there. */
  readonly invoke: G["invoke"];
  /** The graph's own `stream`, on this thread. Cancelling the stream stops the run. */
  readonly stream: G["stream"];
  /** The graph's own `streamEvents`, on this thread, under the same lock, retry and recovery as `stream`. */
  readonly streamEvents: G extends { streamEvents: infer Method } ? Method : never;
  readonly status: () => Promise<ThreadStatus>;
  /** Stores answers to open interrupts, by their ids, with any change to the state, and continues the run. */
  readonly answer: (
    answers: Record<string, unknown>,
    config?: InvokeConfig<G>,
    change?: StateChange,
  ) => Promise<Output<G>>;
  /** Continues a crashed run. In any other state it resolves to `undefined`, so call it on every page load. */
  readonly recover: (config?: InvokeConfig<G>) => Promise<Output<G> | undefined>;
  /** Continues a paused, stopped, failed or crashed run. With none, it resolves to `undefined`. */
  readonly resume: (config?: InvokeConfig<G>) => Promise<Output<G> | undefined>;
  readonly streamAnswer: StreamMethod<G, [answers: Record<string, unknown>], [change?: StateChange]>;
  readonly streamRecover: StreamMethod<G>;
  readonly streamResume: StreamMethod<G>;
  /**
   * Starts a run that goes on whether or not anyone reads it, and resolves once its input is stored. The input may also
   * be a `Command` with answers by id, or `null` to resume. `done` is for a Worker's `waitUntil`, and never rejects.
   *
   * @example
   * await thread.start({ messages: "Hello" });
   * for await (const { mode, data } of thread.join()) render(mode, data);
   */
  readonly start: (input: Parameters<G["invoke"]>[0], config?: InvokeConfig<G> & StreamOptions) => Promise<StartedRun>;
  /** The events of the current run, or else of the last, in any tab, isolate or request. The last one is `end`. */
  readonly join: (options?: JoinOptions) => AsyncIterable<RunEvent>;
  /** Aborts the run, also in another tab or isolate. Once this resolves, that run can write no more. */
  // The second form lets it be passed as an event handler.
  readonly stop: { (options?: StopOptions): Promise<void>; (): Promise<void> };
  /** Calls the listener whenever `getSnapshot` has changed, until the function that it returns is called. */
  readonly subscribe: (listener: Listener) => () => void;
  /** The same object until the thread changes; `undefined` until a subscriber's first read has ended. */
  readonly getSnapshot: () => ThreadSnapshot | undefined;
}

/**
 * Runs a graph on one thread so that the run survives a reload or an eviction, one run at a time. It takes a compiled
 * graph, an agent or an entrypoint whose checkpointer is from this package, and does no I/O until it is used.
 *
 * @example
 * const thread = durableThread(graph, threadId, { retry: true, onUnfinished: "supersede", onBusy: "interrupt" });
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
    supersedes: options?.onUnfinished === "supersede",
  };
  const given = options ?? {};
  const onBusy = oneOf(given.onBusy, "onBusy", "queue", "reject", "interrupt");
  const onUnfinished = oneOf(given.onUnfinished, "onUnfinished", "reject", "abandon", "supersede");
  const maxRecoveries = requireCount(given.maxRecoveries ?? 5, "maxRecoveries", 0);
  const watcher = new Watcher(context, requireDelay(given.pollMs ?? 1000, "pollMs"));
  const runner = new Runner(context, {
    leaseMs: requireDelay(given.leaseMs ?? 15_000, "leaseMs"),
    retry: retryPolicy(given.retry),
    onChange: () => watcher.refresh(),
  });

  const start = (input: unknown): RunRequest => ({
    kind: "start",
    onBusy,
    prepare: (config) => toStart(context, input, config, { onUnfinished, maxRecoveries }),
  });
  // A second click on Approve must not stop the run that the first one started.
  const continuing = { kind: "continue", onBusy: onBusy === "interrupt" ? "queue" : onBusy } as const;
  const answer = (answers: Answers, change: StateChange | undefined): RunRequest => ({
    ...continuing,
    prepare: (config) => toAnswer(context, answers, change ?? {}, config),
  });
  const resume: RunRequest = { ...continuing, prepare: (config) => toResume(context, config) };
  const recover: RunRequest = { kind: "recover", onBusy: "skip", prepare: () => toRecover(maxRecoveries) };

  const invoke = (request: RunRequest, config: Config): Promise<unknown> => runner.invoke(request, config ?? {});
  const stream = async (request: RunRequest, config: Config): Promise<unknown> => {
    const format = config?.encoding === "text/event-stream" ? eventStreamFormat(graph) : chunkFormat(graph);
    const { chunks, started } = runner.stream(request, format, config ?? {});
    await started;
    return chunks;
  };

  const startInBackground = async (input: unknown, config: Config): Promise<StartedRun> => {
    const {
      streamMode = DEFAULT_MODES,
      subgraphs,
      version,
      ...rest
    } = (config ?? {}) as RunnableConfig & StreamOptions;
    if ((version ?? "v3") !== "v3")
      throw invalidArgument('start takes only version "v3". For version 2, put "events" in streamMode.');
    const runId = uuidv7();
    const stream = { streamMode, subgraphs, version };
    const { started, ended } = runner.background(
      {
        ...(continuesRun(input, rest) ? continuing : start(input)),
        prepare: (full) => inBackground(toRunOn(context, input, full, { onUnfinished, maxRecoveries }), runId, stream),
      },
      rest,
    );
    await started;
    return { runId, done: ended.then(() => runner.cleanedUp()) };
  };

  const thread = {
    threadId: context.threadId,
    invoke: (input: unknown, config: Config) => invoke(start(input), config),
    stream: (input: unknown, config: Config) => stream(start(input), config),
    streamEvents: (input: unknown, config: Config, filters?: object) =>
      streamEvents(graph, (format, full) => runner.stream(start(input), format, full), config ?? {}, filters),
    status: async () => (await readRunState(context)).status,
    answer: (answers: Answers, config: Config, change?: StateChange) => invoke(answer(answers, change), config),
    recover: (config: Config) => invoke(recover, config),
    resume: (config: Config) => invoke(resume, config),
    streamAnswer: (answers: Answers, config: Config, change?: StateChange) => stream(answer(answers, change), config),
    streamRecover: (config: Config) => stream(recover, config),
    streamResume: (config: Config) => stream(resume, config),
    start: startInBackground,
    join: (joinOptions?: JoinOptions) => join(context, joinOptions ?? {}),
    stop: (stopOptions?: StopOptions) => runner.stop(stopOptions ?? {}),
    subscribe: (listener: Listener) => watcher.subscribe(listener),
    getSnapshot: () => watcher.snapshot,
  } satisfies Record<keyof DurableThread, unknown>;
  // Input, config and output pass through untouched, so the graph's own types still apply.
  return thread as unknown as DurableThread<G>;
}
