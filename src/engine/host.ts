import type { RunnableConfig } from "@langchain/core/runnables";
import type { BaseCheckpointSaver } from "@langchain/langgraph-checkpoint";
import { type OptionNames, requireCount, requireDelay } from "../base/arguments.js";
import { uniqueId } from "../base/clock.js";
import { invalidArgument, quote } from "../base/errors.js";
import { coreOf } from "../langgraph/core.js";
import type { Graph } from "../pregel/index.js";
import { type RetryOptions, type RetryPolicy, retryPolicy, type Run, tellOfCommits } from "../runs/index.js";
import type { Head } from "../threads/index.js";
import type { RunContext, ThreadContext } from "./context.js";
import { graphOfThread, type Graphs, namesFor } from "./graphs.js";
import { isOutage } from "./outage.js";
import { LABELS_KEY, type RunRequest, STATELESS_KEY, type StoredConfig } from "./request.js";
import { schedulerOf } from "./time/scheduler.js";

/** The options that `durableThread` and `agentServer` share. */
export interface RunOptions {
  /** Continues a run from its last checkpoint after a transient error. Default: off, but on for a server. */
  readonly retry?: RetryOptions | boolean | undefined;
  /** How often a crashed step is continued before its run fails. Default: 5. */
  readonly maxRecoveries?: number | undefined;
  /** Where the store has no locks, how long a silent run counts as alive. Default: 15,000. */
  readonly leaseMs?: number | undefined;
}

export const RUN_OPTIONS: OptionNames<RunOptions> = { retry: true, maxRecoveries: true, leaseMs: true };

export function leaseMsOf({ leaseMs }: RunOptions): number {
  return requireDelay(leaseMs ?? 15_000, "leaseMs");
}

/** What an engine that serves its graphs to clients needs. It runs what is queued or crashed without being told to. */
export interface Serving {
  /** The application's part of a run's `context`. It is asked at each start and recovery, and so is never stored. */
  context(run: { threadId: string; graph: string; assistantId: string; user: unknown }): Promise<object | undefined>;
  /** Throws if a user may no longer have the run that they started. */
  authorize(threadId: string, request: Pick<RunRequest, "user" | "isAnswer">): Promise<void>;
  /** Whether its store is in memory, and lasts for one run. */
  readonly isStateless: boolean;
  /** Is given the work that no call waits for. */
  keepAlive(work: Promise<unknown>): void;
  /** Whether the platform ends that work soon after the request's response. */
  readonly isBrief: boolean;
  /** What a client may know of an error that kept a run from starting. */
  shown(error: unknown): unknown;
  /** Is given the error of each run that has failed. */
  onFailure(error: unknown): void;
  /** Whether a field of the state is kept from clients. */
  readonly isPrivate: (field: string) => boolean;
  /** Present if the application is told of each run's end. `deliver` is called whenever a thread's runs may have ended. */
  readonly reports?: { deliver(threadId: string): Promise<void> } | undefined;
}

export interface EngineOptions extends RunOptions {
  readonly saver: unknown;
  readonly graphs: Graphs;
  /** Whether new input closes unfinished work, which a subgraph's then is too. */
  readonly supersedes: boolean;
  readonly serving?: Serving | undefined;
  /** Called when this engine starts or ends a run. */
  readonly onChange?: (() => void) | undefined;
  /** Is given a head that it has read, if it does not serve, since it then continues nothing by itself. */
  readonly onHead?: ((head: Head | null | undefined) => void) | undefined;
}

/** An engine's graphs and settings. */
export class Host {
  readonly graphs: Graphs;
  readonly supersedes: boolean;
  readonly serving: Serving | undefined;
  readonly onChange: () => void;
  readonly onHead: EngineOptions["onHead"];
  readonly leaseMs: number;
  readonly maxRecoveries: number;
  readonly retry: RetryPolicy;
  readonly #store: Omit<ThreadContext, "threadId">;
  #id: string | undefined;

  constructor(options: EngineOptions) {
    this.#store = { ...coreOf(options.saver, "The graph's checkpointer"), saver: options.saver as BaseCheckpointSaver };
    this.graphs = options.graphs;
    this.supersedes = options.supersedes;
    this.serving = options.serving;
    this.onChange = options.onChange ?? ((): void => {});
    this.onHead = options.onHead;
    this.leaseMs = leaseMsOf(options);
    this.maxRecoveries = requireCount(options.maxRecoveries ?? 5, "maxRecoveries", 0);
    this.retry = retryPolicy(options.retry, (error) => isOutage(this.#store.threads, error));
    tellOfCommits(this.#store.threads);
  }

  /** Names this engine as the owner of its runs. A Worker can make no random value before its first request. */
  get id(): string {
    return (this.#id ??= uniqueId().slice(-8));
  }

  thread(threadId: string): ThreadContext {
    return { ...this.#store, threadId };
  }

  report(threadId: string): void {
    const { serving } = this;
    if (serving?.reports) serving.keepAlive(serving.reports.deliver(threadId));
  }

  /** Whether a graph's work is for another server of the same saver. */
  leavesToOther(graph: string | undefined): boolean {
    return (
      this.serving !== undefined &&
      !this.graphs.has(graph as string) &&
      schedulerOf(this.thread("").threads).serves(graph)
    );
  }

  /** A thread with the graph of this name. An engine that does not serve has one graph for every run. */
  named(threadId: string, name: string): RunContext {
    const graph = this.serving ? this.graphs.get(name) : [...this.graphs.values()][0];
    if (!graph) throw invalidArgument(`There is no assistant ${quote(name)}.`);
    return { ...this.thread(threadId), graph: graph as Graph };
  }

  /** The name of the graph that reads a thread, or one run of it. A deploy may have removed the run's own. */
  async graphOf(threadId: string, head: Head | null | undefined, run?: Run): Promise<string> {
    const [own, another] = this.graphs.size > 1 ? namesFor(this.graphs, run?.graph) : [];
    return own !== undefined && another === undefined ? own : graphOfThread(this.graphs, this.thread(threadId), head);
  }

  async contextOf(threadId: string, head: Head | null | undefined, run?: Run): Promise<RunContext> {
    return this.named(threadId, await this.graphOf(threadId, head, run));
  }

  /** Asks the application again before a client's run goes on without its request. It throws if that is refused. */
  async authorize(threadId: string, request: RunRequest | undefined): Promise<void> {
    // Only a client's request has a stored config.
    if (request?.config) await this.serving?.authorize(threadId, request);
  }

  /** The config of a served run. `base` is that of the call which runs it, and has what cannot be stored. */
  async servedConfig(
    threadId: string,
    { id, graph }: Pick<Run, "id" | "graph">,
    { config: stored = {}, user, assistantId = graph, labels = [] }: Partial<RunRequest> = {},
    base: RunnableConfig & StoredConfig = {},
  ): Promise<RunnableConfig> {
    const own = (await this.serving?.context({ threadId, graph, assistantId, user })) ?? base.context;
    const context = (own ?? stored.context) && { ...stored.context, ...own };
    const configurable = {
      ...stored.configurable,
      ...base.configurable,
      graph_id: graph,
      assistant_id: assistantId,
      run_id: id,
      ...(this.serving?.isStateless && { [STATELESS_KEY]: true }),
      [LABELS_KEY]: { ...Object.fromEntries(labels.map((key) => [key, stored.metadata?.[key]])), run_id: id },
    };
    const config = { ...stored, ...base, configurable, context, runId: id };
    // LangGraph lets an option that is `undefined` replace the graph's own default.
    return Object.fromEntries(Object.entries(config).filter(([, value]) => value !== undefined));
  }
}
