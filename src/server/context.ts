import type { BaseCheckpointSaver, BaseStore } from "@langchain/langgraph-checkpoint";
import { CheckpointError, invalidArgument, quote } from "../base/errors.js";
import { Engine, type EngineOptions } from "../engine/index.js";
import { coreOf, type SaverCore } from "../langgraph/core.js";
import type { ThreadInfo } from "../langgraph/options.js";
import type { EdgeSaver } from "../langgraph/saver.js";
import { compiledOf, type Graph } from "../pregel/index.js";
import { askApplication, HttpError, publicError } from "./http/errors.js";
import type { Settings } from "./options.js";

/** What every route works with. */
export interface ServerContext {
  /** By assistant id. There is at least one. */
  readonly graphs: ReadonlyMap<string, Graph>;
  readonly saver: EdgeSaver;
  readonly core: SaverCore;
  readonly store: BaseStore | undefined;
  readonly engine: Engine;
  readonly settings: Settings;
}

export function engineOn(saver: unknown, graphs: ReadonlyMap<string, Graph>, settings: Settings): Engine {
  const { context, waitUntil, onError, retry, leaseMs, maxRecoveries } = settings;
  const serving: EngineOptions["serving"] = {
    context: async (threadId, assistantId, user) =>
      typeof context === "function" ? askApplication(() => context({ threadId, assistantId, user })) : context,
    keepAlive(work) {
      const reported = work.catch(onError);
      waitUntil?.(reported);
    },
    shown(error) {
      const shown = publicError(error, onError);
      return shown.status < 500 ? error : shown;
    },
  };
  return new Engine({ saver, graphs, retry, leaseMs, maxRecoveries, supersedes: true, serving });
}

export function serverContext(given: Readonly<Record<string, Graph>>, settings: Settings): ServerContext {
  const graphs = new Map(Object.entries(given ?? {}));
  const [first] = graphs.values();
  if (graphs.size === 0 || typeof given.invoke === "function") {
    throw invalidArgument("agentServer needs graphs by their assistant ids, such as { agent: graph }.");
  }
  let store: BaseStore | undefined;
  for (const [id, graph] of graphs) {
    coreOf(graph?.checkpointer, `The checkpointer of ${quote(id)}`);
    const own = compiledOf(graph).store;
    store ??= own;
    if (graph.checkpointer !== first?.checkpointer || (own && own !== store)) {
      throw invalidArgument(`The graphs of a server must share one checkpointer and one store; ${quote(id)} does not.`);
    }
  }
  const saver = first?.checkpointer as EdgeSaver;
  return {
    graphs,
    saver,
    core: coreOf(saver, "The checkpointer"),
    store,
    engine: engineOn(saver, graphs, settings),
    settings,
  };
}

export function requireGraph({ graphs }: ServerContext, assistantId: string): Graph {
  const graph = graphs.get(assistantId);
  if (graph) return graph;
  throw new HttpError(404, "assistant_not_found", `There is no assistant ${quote(assistantId)}.`);
}

export async function requireThread(
  { saver }: { readonly saver: BaseCheckpointSaver },
  threadId: string,
): Promise<ThreadInfo> {
  const thread = await (saver as EdgeSaver).getThread(threadId);
  if (thread) return thread;
  throw new CheckpointError("thread_not_found", "There is no such thread.", { threadId });
}
