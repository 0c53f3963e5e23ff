import type { RunnableConfig } from "@langchain/core/runnables";
import { oneOf, optionsOf, requireDelay, requireId, unlessEvent } from "../base/arguments.js";
import { invalidArgument } from "../base/errors.js";
import {
  actionOf,
  breakpointsIn,
  chunkFormat,
  Engine,
  eventStreamFormat,
  invokeFormat,
  type JoinOptions,
  positionIn,
  RUN_OPTIONS,
  type RunEvent,
  type RunOptions,
  type RunRequest,
  type SendEventOptions,
  type StateChange,
  type StreamOptions,
  type ThreadStatus,
} from "../engine/index.js";
import type { Graph } from "../pregel/index.js";
import { Calls, type Wish } from "./calls.js";
import { type EventOptions, streamEvents } from "./streams/events.js";
import type { Output, StreamMethod } from "./streams/types.js";
import { type Listener, type ThreadSnapshot, Watcher } from "./watcher.js";

export interface DurableThreadOptions extends RunOptions {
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
  /** How often a subscriber looks for changes that nothing tells it of. Default: 1,000. */
  readonly pollMs?: number | undefined;
}

export interface StartedRun {
  readonly runId: string;
  readonly done: Promise<void>;
}

export interface StopOptions {
  /** Saves the words that have been streamed so far as the reply, and closes the run. */
  readonly keepReply?: boolean | undefined;
}

const DEFAULT_MODES = ["messages", "custom"];

type Answers = Record<string, unknown>;
type Config = EventOptions | null | undefined;
export type InvokeConfig<G extends Graph> = Parameters<G["invoke"]>[1];

/** One thread of a graph. Its methods need no `this`, so they can be passed around. */
export interface DurableThread<G extends Graph = Graph> {
  readonly threadId: string;
  /** The graph's own `invoke`, on this thread. It takes what `start` takes, and forks from a `checkpoint_id`. */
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
  /** Continues a run that has crashed or whose wait is over. Otherwise it resolves to `undefined`, so call it on every page load. */
  readonly recover: (config?: InvokeConfig<G>) => Promise<Output<G> | undefined>;
  /** Continues a paused, stopped, failed or crashed run. With none, it resolves to `undefined`. */
  readonly resume: (config?: InvokeConfig<G>) => Promise<Output<G> | undefined>;
  /** Stores an event for `waitForEvent`. If that wakes a run, it resolves once the run has ended or waits again. */
  readonly sendEvent: (
    name: string,
    payload?: unknown,
    config?: InvokeConfig<G>,
    options?: SendEventOptions,
  ) => Promise<void>;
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
  const given = optionsOf(options, "durableThread", { ...RUN_OPTIONS, onBusy: true, onUnfinished: true, pollMs: true });
  const onBusy = oneOf(given.onBusy, "onBusy", "queue", "reject", "interrupt");
  const onUnfinished = oneOf(given.onUnfinished, "onUnfinished", "reject", "abandon", "supersede");
  const engine: Engine = new Engine({
    ...given,
    saver: graph?.checkpointer,
    graphs: new Map([["", graph]]),
    supersedes: onUnfinished === "supersede",
    serving: undefined,
    onChange: () => watcher.refresh(),
    onHead: (head) => calls.timer.follow(head),
  });
  const id = requireId(threadId, "threadId");
  const watcher = new Watcher(engine, id, requireDelay(given.pollMs ?? 1000, "pollMs"));
  const calls: Calls = new Calls(engine, id);

  const wish =
    (fields: Partial<RunRequest>, cancel?: "close"): Exclude<Wish, "recover"> =>
    (config) => ({
      graph: "",
      strategy: onBusy === "queue" ? "enqueue" : onBusy,
      cancel,
      request: { input: null, from: positionIn(config), breakpoints: breakpointsIn(config), onUnfinished, ...fields },
    });
  const run = (input: unknown): Wish => wish(actionOf(input));
  const answer =
    (answers: Answers, change: StateChange | undefined): Wish =>
    (config) => {
      const { update, goto } = optionsOf(change, "The change of an answer", { update: true, goto: true });
      return wish({ answers: answers ?? {}, change: { update, goto } })(config);
    };
  const resuming = { ifUnfinished: true, from: undefined };

  const invoke = (asked: Wish, config: Config): Promise<unknown> =>
    ((config as StreamOptions | undefined)?.streamMode ?? "values") === "values"
      ? calls.invoke(asked, config ?? {})
      : calls.collect(asked, invokeFormat(graph), config ?? {});
  const stream = async (asked: Wish, config: Config): Promise<unknown> => {
    const format = config?.encoding === "text/event-stream" ? eventStreamFormat(graph) : chunkFormat(graph);
    const { chunks, started } = calls.stream(asked, format, config ?? {});
    await started;
    return chunks;
  };
  const start = async (input: unknown, config: Config): Promise<StartedRun> => {
    const {
      streamMode = DEFAULT_MODES,
      subgraphs,
      version,
      ...rest
    } = (config ?? {}) as RunnableConfig & StreamOptions;
    if ((version ?? "v3") !== "v3")
      throw invalidArgument('start takes only version "v3". For version 2, put "events" in streamMode.');
    return calls.start(wish({ ...actionOf(input), stream: { streamMode, subgraphs, version } }), rest);
  };

  const thread = {
    threadId: id,
    invoke: (input: unknown, config: Config) => invoke(run(input), config),
    stream: (input: unknown, config: Config) => stream(run(input), config),
    streamEvents: (input: unknown, config: Config, filters?: object) =>
      streamEvents(graph, (format, full) => calls.stream(run(input), format, full), config ?? {}, filters),
    status: async () => (await engine.view(id)).status,
    answer: (answers: Answers, config: Config, change?: StateChange) => invoke(answer(answers, change), config),
    recover: (config: Config) => invoke("recover", config),
    resume: (config: Config) => invoke(wish(resuming), config),
    sendEvent: (name: string, payload: unknown, config: Config, eventOptions?: SendEventOptions) =>
      calls.sendEvent(name, payload, config ?? undefined, eventOptions),
    streamAnswer: (answers: Answers, config: Config, change?: StateChange) => stream(answer(answers, change), config),
    streamRecover: (config: Config) => stream("recover", config),
    streamResume: (config: Config) => stream(wish(resuming), config),
    start,
    join: (joinOptions?: JoinOptions) =>
      calls.join(optionsOf(joinOptions, "join", { runId: true, after: true, signal: true })),
    // A run that has stopped has ended for good. Its work is closed by one that resumes it and is cancelled at once.
    stop: async (stopOptions?: StopOptions) => {
      const { keepReply } = optionsOf(unlessEvent(stopOptions), "stop", { keepReply: true });
      return calls.stop(keepReply === true, wish(resuming, "close"));
    },
    subscribe: (listener: Listener) => watcher.subscribe(listener),
    getSnapshot: () => watcher.snapshot,
  } satisfies Record<keyof DurableThread, unknown>;
  // Input, config and output pass through untouched, so the graph's own types still apply.
  return thread as unknown as DurableThread<G>;
}
