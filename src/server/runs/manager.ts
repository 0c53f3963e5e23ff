import type { RunnableConfig } from "@langchain/core/runnables";
import type { Send } from "@langchain/langgraph/web";
import type { Graph } from "../../agent/graph.js";
import type { ThreadStatus } from "../../agent/state/run-state.js";
import { durableThread } from "../../agent/thread.js";
import { notSupported } from "../http/errors.js";
import type { AgentServerOptions } from "../options.js";

type Fields = Record<string, unknown>;

export interface RunSpec {
  assistantId: string;
  input?: unknown;
  command?: { resume?: unknown; update?: unknown; goto?: string | Send | (string | Send)[] };
  checkpoint?: { checkpoint_id: string; checkpoint_ns?: string; checkpoint_map?: Record<string, string> };
  config: {
    configurable?: Fields;
    context?: Fields;
    tags?: string[];
    metadata?: Fields;
    recursionLimit?: number;
    interruptBefore?: "*" | string[];
    interruptAfter?: "*" | string[];
    durability?: "sync" | "async" | "exit";
  };
  stream: { streamMode?: string[]; subgraphs?: boolean; version?: "v3" };
  strategy: "reject" | "interrupt" | "rollback" | "enqueue";
  metadata?: Fields;
  extra?: Fields;
  threadMetadata?: Fields;
}

export interface RunRecord extends Pick<RunSpec, "assistantId" | "strategy" | "metadata" | "extra" | "stream"> {
  runId: string;
  threadId: string;
  createdAt: Date;
  updatedAt: Date;
  status: "pending" | "running" | "success" | "error" | "interrupted";
  error?: { name: string; message: string };
}

export interface RunEvent {
  id: string;
  runId: string | undefined;
  namespace: string[];
  mode: string;
  data: unknown;
  node?: string;
}

/** The interface that the routes use. It does not run anything yet. */
export class RunManager {
  readonly #graphs: ReadonlyMap<string, Graph>;

  constructor(graphs: ReadonlyMap<string, Graph>, _options: AgentServerOptions) {
    this.#graphs = graphs;
  }

  create(_threadId: string, _spec: RunSpec): Promise<RunRecord> {
    throw notSupported("runs");
  }

  list(_threadId: string): Promise<RunRecord[]> {
    throw notSupported("runs");
  }

  get(_threadId: string, _runId: string): Promise<RunRecord | undefined> {
    throw notSupported("runs");
  }

  join(_threadId: string, _runId: string, _options: { after?: string; signal?: AbortSignal }): AsyncIterable<RunEvent> {
    throw notSupported("runs");
  }

  follow(_threadId: string, _options: { signal?: AbortSignal }): AsyncIterable<RunEvent> {
    throw notSupported("runs");
  }

  cancel(_threadId: string, _runId: string, _action: "interrupt" | "rollback"): Promise<void> {
    throw notSupported("runs");
  }

  async wake(threadId: string): Promise<{ busy: boolean; assistantId?: string }> {
    return { busy: ["running", "crashed"].includes((await this.status(threadId)).state) };
  }

  recover(_threadId: string): Promise<void> {
    throw notSupported("runs");
  }

  status(threadId: string): Promise<ThreadStatus> {
    return durableThread([...this.#graphs.values()][0] as Graph, threadId).status();
  }

  updateState(
    _threadId: string,
    _assistantId: string,
    _config: RunnableConfig,
    _values: unknown,
    _asNode?: string,
  ): Promise<RunnableConfig> {
    throw notSupported("runs");
  }
}
