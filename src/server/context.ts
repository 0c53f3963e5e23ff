import type { BaseStore } from "@langchain/langgraph-checkpoint";
import { requireId } from "../base/arguments.js";
import { CheckpointError, invalidArgument, quote } from "../base/errors.js";
import { Engine, type EngineOptions, leaseMsOf, Refusal, Reports } from "../engine/index.js";
import { coreOf, type SaverCore } from "../langgraph/core.js";
import type { ThreadInfo } from "../langgraph/options.js";
import type { EdgeSaver } from "../langgraph/saver.js";
import { loadListedThread } from "../langgraph/tuples.js";
import { compiledOf, type Graph } from "../pregel/index.js";
import type { StoredHead, ThreadEntry } from "../threads/index.js";
import { Requester, runAction } from "./access.js";
import { AssistantStore } from "./assistants/store.js";
import { PrivateFields } from "./audience/private-fields.js";
import { askApplication, HttpError, publicError } from "./http/errors.js";
import type { Settings } from "./options.js";
import { endedRunOf } from "./run-ends.js";

type Serving = NonNullable<EngineOptions["serving"]>;

/** What every route works with. */
export interface ServerContext {
  /** By name. There is at least one. */
  readonly graphs: ReadonlyMap<string, Graph>;
  readonly saver: EdgeSaver;
  readonly core: SaverCore;
  readonly store: BaseStore | undefined;
  readonly assistants: AssistantStore;
  readonly privateFields: PrivateFields;
  readonly reports: Reports;
  readonly engine: Engine;
  readonly settings: Settings;
}

function engineOn(saver: unknown, server: Omit<ServerContext, "engine">, isStateless: boolean): Engine {
  const { graphs, privateFields, reports, settings } = server;
  const { context, waitUntil, onError, retry, leaseMs, maxRecoveries } = settings;
  const deliver = (threadId: string): Promise<void> =>
    isStateless ? reports.takeFrom(coreOf(saver, "The saver"), threadId) : reports.deliver(threadId);
  const serving: Serving = {
    async context({ graph, ...run }) {
      if (typeof context !== "function") return context;
      return askApplication(() => context({ ...run, ...(graph !== run.assistantId && { graphId: graph }) }));
    },
    authorize: (threadId, { user, isAnswer }) =>
      new Requester(user, settings).require(runAction(isAnswer), { threadId: isStateless ? undefined : threadId }),
    isStateless,
    keepAlive(work) {
      const reported = work.catch(onError);
      waitUntil?.(reported);
    },
    isBrief: waitUntil !== undefined,
    shown(error) {
      const { status, message } = publicError(error, onError);
      return status < 500 && !(error instanceof HttpError) ? error : new Refusal(message);
    },
    onFailure: onError,
    isPrivate: privateFields.has,
    reports: reports.isListening ? { deliver } : undefined,
  };
  return new Engine({ saver, graphs, retry, leaseMs, maxRecoveries, supersedes: true, serving });
}

/** An engine for one stateless run, on a saver in memory. */
export function statelessEngine(server: ServerContext, saver: unknown): Engine {
  return engineOn(saver, server, true);
}

function sharedStoreOf(graphs: ReadonlyMap<string, Graph>): BaseStore | undefined {
  const [first] = graphs.values();
  let store: BaseStore | undefined;
  for (const [id, graph] of graphs) {
    coreOf(graph?.checkpointer, `The checkpointer of ${quote(id)}`);
    const own = compiledOf(graph).store;
    store ??= own;
    if (graph.checkpointer !== first?.checkpointer || (own && own !== store)) {
      throw invalidArgument(`The graphs of a server must share one checkpointer and one store; ${quote(id)} does not.`);
    }
  }
  return store;
}

export function serverContext(
  given: Readonly<Record<string, Graph>>,
  settings: Settings,
  defaultStore?: () => BaseStore,
): ServerContext {
  const graphs = new Map(Object.entries(given ?? {}));
  if (graphs.size === 0 || typeof given.invoke === "function") {
    throw invalidArgument("agentServer needs graphs by their assistant ids, such as { agent: graph }.");
  }
  const store = sharedStoreOf(graphs) ?? defaultStore?.();
  const saver = [...graphs.values()][0]?.checkpointer as EdgeSaver;
  const core = coreOf(saver, "The checkpointer");
  const { onRunEnd, onError } = settings;
  const reports = new Reports(core, {
    listener: onRunEnd ? (end) => onRunEnd(endedRunOf(end)) : undefined,
    onError,
    leaseMs: leaseMsOf(settings),
  });
  const assistants = new AssistantStore(core.records);
  const privateFields = new PrivateFields(settings.privateFields, [...graphs.values()]);
  const parts = { graphs, saver, core, store, assistants, privateFields, reports, settings };
  const engine = engineOn(saver, parts, false);
  return { ...parts, engine };
}

/** A thread with the head that came with it, which spares reading that again. */
export interface StoredThread extends ThreadInfo {
  readonly head: StoredHead;
}

export function storedThreadOf({ core }: ServerContext, entry: ThreadEntry): StoredThread {
  return { ...loadListedThread(core.values, entry), head: entry.head };
}

export async function findThread(server: ServerContext, threadId: string): Promise<StoredThread | undefined> {
  const entry = await server.core.threads.getThread(requireId(threadId, "threadId"));
  return entry && storedThreadOf(server, entry);
}

export function noThread(threadId: string): CheckpointError {
  return new CheckpointError("thread_not_found", "There is no such thread.", { threadId });
}

export async function requireThread(server: ServerContext, threadId: string): Promise<StoredThread> {
  const thread = await findThread(server, threadId);
  if (!thread) throw noThread(threadId);
  return thread;
}
