import type { RunnableConfig } from "@langchain/core/runnables";
import { START, type StateSnapshot } from "@langchain/langgraph/web";
import type { BaseCheckpointSaver, CheckpointListOptions } from "@langchain/langgraph-checkpoint";
import type { ThreadStatus as ApiStatus } from "@langchain/langgraph-sdk";
import { channelType, type Graph, pregelOf } from "../../agent/graph.js";
import { type RunState, readRunState, type ThreadState } from "../../agent/state/run-state.js";
import type { ThreadInfo } from "../../langgraph/options.js";
import { loadTuple } from "../../langgraph/tuples.js";
import { noteOf } from "../../runs/note.js";
import type { StoredHead } from "../../threads/index.js";
import { requireThread, type ServerContext } from "../context.js";

/** The methods that every compiled graph has for reading a thread. */
export interface StateReader {
  getState(config: RunnableConfig, options?: { subgraphs?: boolean }): Promise<StateSnapshot>;
  getStateHistory(config: RunnableConfig, options: CheckpointListOptions): AsyncIterable<StateSnapshot>;
}

/** A thread, with the graph that reads it. */
export interface OpenThread {
  readonly info: ThreadInfo;
  readonly assistantId: string;
  readonly graph: Graph;
  /** Whether the server has a run for it that has not ended. */
  readonly busy: boolean;
}

/** A thread at one moment. */
export interface ThreadView {
  readonly status: ApiStatus;
  readonly run: RunState;
  /** LangGraph knows nothing of stored input or answers. This corrects a state of the latest step, and no older one. */
  readonly correct: (state: StateSnapshot) => StateSnapshot;
  readonly latest: (subgraphs?: boolean) => Promise<StateSnapshot>;
}

const STATUSES: Record<ThreadState, ApiStatus> = {
  empty: "idle",
  idle: "idle",
  running: "busy",
  crashed: "busy",
  interrupted: "interrupted",
  paused: "interrupted",
  stopped: "idle",
  failed: "error",
};

export function readerOf(graph: Graph): StateReader {
  return pregelOf(graph) as unknown as StateReader;
}

/** A thread that was not run through the server names no assistant. It gets the one that knows most of its channels. */
async function assistantOf({ graphs, saver }: ServerContext, info: ThreadInfo, running?: string): Promise<string> {
  const ids = [...graphs.keys()];
  const named = [running, info.metadata.graph_id, info.metadata.assistant_id, ids.length === 1 && ids[0]];
  const known = named.find((id) => graphs.has(id as string));
  if (known !== undefined) return known as string;
  const tuple = await saver.getTuple({ configurable: { thread_id: info.threadId } });
  const channels = Object.keys(tuple?.checkpoint.channel_versions ?? {});
  const scores = [...graphs.values()].map((graph) => channels.filter((name) => channelType(graph, name)).length);
  return ids[scores.indexOf(Math.max(...scores))] as string;
}

/** For a thread in a list, whose records of runs are not read. */
export async function listedThread(
  server: ServerContext,
  info: ThreadInfo,
  runs: { busy: boolean; assistantId?: string | undefined } = { busy: false },
): Promise<OpenThread> {
  const assistantId = await assistantOf(server, info, runs.assistantId);
  return { info, assistantId, graph: server.graphs.get(assistantId) as Graph, busy: runs.busy };
}

/** Finds a thread that a request names, and continues any run of it that has crashed. */
export async function openThread(
  server: ServerContext,
  threadId: string,
  afterStop: boolean = false,
): Promise<OpenThread> {
  const info = await requireThread(server, threadId);
  return listedThread(server, info, await server.runs.wake(threadId, afterStop));
}

function withInterrupts(state: StateSnapshot, open: ReadonlySet<string | undefined>): StateSnapshot {
  const tasks = state.tasks.map((task) => ({
    ...task,
    interrupts: task.interrupts.filter(({ id }) => open.has(id)),
    ...(task.state && "values" in task.state && { state: withInterrupts(task.state, open) }),
  }));
  return { ...state, tasks };
}

/** `guess` is the head, if the caller has just read it. */
export async function viewOf(
  { core, saver }: ServerContext,
  { info, graph, busy }: OpenThread,
  guess?: StoredHead,
): Promise<ThreadView> {
  const { threadId } = info;
  const run = await readRunState({ ...core, graph, saver, threadId }, { guess });
  const status = busy || noteOf(threadId, run.head).hasQueue ? "busy" : STATUSES[run.status.state];
  const open = new Set(status === "busy" ? [] : run.status.interrupts.map(({ id }) => id));

  const current = (state: StateSnapshot): StateSnapshot => {
    // Clients take a thread with no next node for finished, and would not follow its run.
    const next = status === "busy" && state.next.length === 0 ? [START] : state.next;
    return { ...withInterrupts(state, open), next };
  };
  const correct = (state: StateSnapshot): StateSnapshot => {
    const { checkpoint_id, checkpoint_ns, checkpoint_map } = state.config.configurable ?? {};
    const root = checkpoint_ns ? checkpoint_map?.[""] : checkpoint_id;
    if (root !== run.head?.history.latest) return state;
    return checkpoint_ns ? withInterrupts(state, open) : current(state);
  };
  // The graph is handed the checkpoint that the status came from, so that the two agree and it is read only once.
  const reader: Partial<BaseCheckpointSaver> = {
    async getTuple(config) {
      if (config.configurable?.checkpoint_ns || run.status.state === "running") return saver.getTuple(config);
      return run.root && (run.root.tuple ?? loadTuple(core.values, threadId, run.root.stored));
    },
    getDeltaChannelHistory: (options) => saver.getDeltaChannelHistory(options),
  };
  const config = { configurable: { thread_id: threadId, __pregel_checkpointer: reader } };
  const latest = async (subgraphs = false): Promise<StateSnapshot> =>
    current(await readerOf(graph).getState(config, { subgraphs }));
  return { status, run, correct, latest };
}

/** The fields of a thread that need none of its checkpoints. */
export function summaryJson({ threadId, createdAt, updatedAt, metadata }: ThreadInfo): object {
  const times = { created_at: createdAt, updated_at: updatedAt, state_updated_at: updatedAt };
  return { thread_id: threadId, ...times, metadata, config: {} };
}

/** The fields of a thread that come from its state. */
export async function detailJson(view: ThreadView): Promise<{ status: ApiStatus; values: unknown }> {
  const { values, tasks } = await view.latest();
  const waiting = tasks.filter(({ interrupts }) => interrupts.length > 0);
  const { error } = view.run.status;
  const interrupts = Object.fromEntries(waiting.map(({ id, interrupts }) => [id, interrupts]));
  const rest = {
    interrupts,
    ...(view.status === "error" && { error: { error: error?.name, message: error?.message } }),
  };
  return { status: view.status, values, ...rest };
}
