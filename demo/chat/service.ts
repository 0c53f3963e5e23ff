import { type EdgeSaver, newThreadId, type ThreadInfo } from "langgraph-checkpoint-edge";
import { type DurableThread, type DurableThreadOptions, durableThread } from "langgraph-checkpoint-edge/agent";
import { inspectorServer } from "langgraph-checkpoint-edge/inspector/server";
import { type AgentServer, agentServer } from "langgraph-checkpoint-edge/server";
import { type ChatGraph, createGraph } from "../agent/graph.js";
import { askModel, type Endpoint } from "../agent/model.js";
import * as api from "./api.js";
import { startRun } from "./commands.js";
import { toRefusal } from "./errors.js";
import { configOf, previewPrune } from "./history.js";
import {
  messagesOf,
  presentMessage,
  presentQuestion,
  presentThread,
  recoveryOf,
  show,
  taskOf,
  titleOf,
} from "./present.js";
import { Refusal } from "./refusal.js";

export const RUN_OPTIONS = {
  // A visitor is waiting, so a long Retry-After fails the run, which can be resumed later.
  retry: { maxAttempts: 4, maxRetryAfterMs: 10_000 },
  // Visitors are invited to crash a step again and again, which must not pass for a crash loop.
  maxRecoveries: 100,
  // On D1, a dead run counts as alive for this long. The other stores have locks, and know at once.
  leaseMs: 4000,
} satisfies DurableThreadOptions;

/** Metadata travels with a copy or an import, which is not itself a side of a sync conflict. */
const NO_CONFLICT = { conflictOf: undefined };

export interface ChatOptions {
  /** A store that is this visitor's alone. */
  readonly saver: EdgeSaver;
  /** Asked before each call of the model. With no endpoint, the model is scripted. */
  readonly endpoint: () => Endpoint | undefined;
  readonly crash: () => void;
  /** A Durable Object has a server already. */
  readonly server?: AgentServer;
  /** In a Worker, the path of LangGraph's own API, and what keeps a run alive after its request. */
  readonly basePath?: string;
  readonly waitUntil?: (work: Promise<unknown>) => void;
}

export function graphOn(saver: EdgeSaver, endpoint: ChatOptions["endpoint"]): ChatGraph {
  return createGraph(saver, (messages, config) => askModel(endpoint(), messages, config));
}

/** One visitor's chat, over any saver. The page, the Durable Object and the Worker all run this class. */
export class ChatService implements api.Chat {
  /** The same threads over LangGraph's HTTP API, for its stock clients. */
  readonly server: AgentServer;
  readonly #options: ChatOptions;
  readonly #saver: EdgeSaver;
  readonly #graph: ChatGraph;

  constructor(options: ChatOptions) {
    this.#options = options;
    this.#saver = options.saver;
    this.#graph = graphOn(options.saver, options.endpoint);
    const { basePath, waitUntil } = options;
    this.server = options.server ?? agentServer({ agent: this.#graph }, { ...RUN_OPTIONS, basePath, waitUntil });
  }

  #thread(id: string, onBusy: "reject" | "interrupt" = "reject"): DurableThread<ChatGraph> {
    return durableThread(this.#graph, id, { ...RUN_OPTIONS, onUnfinished: "supersede", onBusy });
  }

  async #existing(id: string): Promise<ThreadInfo> {
    const info = await this.#saver.getThread(id);
    if (!info) throw new Refusal("missing", "That thread no longer exists.");
    return info;
  }

  async model(): Promise<string | null> {
    return this.#options.endpoint()?.model ?? null;
  }

  async threads(): Promise<api.ThreadSummary[]> {
    const threads: api.ThreadSummary[] = [];
    for await (const info of this.#saver.listThreads()) {
      // A stock client may choose an id that the page's address cannot hold.
      if (api.THREAD_ID.test(info.threadId)) threads.push(presentThread(info));
    }
    // A conflict is over once its other side is deleted or moved.
    const ids = new Set<string | undefined>(threads.map(({ id }) => id));
    return threads.map((thread) => (ids.has(thread.conflictOf) ? thread : { ...thread, conflictOf: undefined }));
  }

  async view(id: string, from = Infinity): Promise<api.ThreadView> {
    const { state, interrupts, error } = await this.#thread(id).status();
    const latest = await this.#saver.getTuple(configOf(id));
    const all = messagesOf(latest);
    const earlier = Math.max(0, Math.min(from, all.length - api.VIEW_MESSAGES));
    const messages = all.slice(earlier, earlier + api.VIEW_MESSAGES).map(presentMessage);
    return {
      state,
      error: error ? show(error.message) : null,
      checkpointId: latest?.checkpoint.id ?? null,
      messages,
      earlier,
      later: all.length - earlier - messages.length,
      task: taskOf(latest),
      questions: interrupts.map(presentQuestion),
      recovery: recoveryOf(await this.#saver.getThread(id)),
    };
  }

  async watch(id: string, listener: () => void, signal: AbortSignal): Promise<void> {
    if (signal.aborted) return;
    const unsubscribe = this.#thread(id).subscribe(listener);
    await new Promise((resolve) => signal.addEventListener("abort", resolve));
    unsubscribe();
  }

  async run(
    id: string,
    command: api.Command,
    listener?: (event: api.RunEvent) => void,
    signal?: AbortSignal,
  ): Promise<void> {
    try {
      const thread = this.#thread(id, command.type === "send" && command.overrides === "any" ? "interrupt" : "reject");
      const run = await startRun(this.#saver, thread, this.server.recover, command);
      if (!run) return;
      this.#options.waitUntil?.(run.done);
      if (!listener) return await run.done;
      listener({ type: "step" });
      const reading = this.join(id, listener, signal);
      // A recovery that fails to start would leave the reader waiting.
      await Promise.race([reading, run.done.then(() => reading)]);
    } catch (error) {
      throw toRefusal(error);
    }
  }

  /** Starts to recover the threads that were used last, and does not wait for their runs. */
  async recoverLatest(): Promise<void> {
    for await (const { threadId } of this.#saver.listThreads({ limit: 5 })) {
      const thread = this.#thread(threadId);
      if ((await thread.status()).state !== "crashed") continue;
      (await startRun(this.#saver, thread, this.server.recover, { type: "recover" }))?.done.catch(console.error);
    }
  }

  async join(id: string, listener: (event: api.RunEvent) => void, signal?: AbortSignal): Promise<void> {
    try {
      for await (const { mode, data } of this.#thread(id).join({ signal })) {
        const message = mode === "messages" && Array.isArray(data) ? presentMessage(data[0]) : undefined;
        if (message?.role === "assistant") listener({ type: "token", messageId: message.id, text: message.text });
        else if (mode === "values") listener({ type: "step" });
        else if (mode === "restart") listener({ type: "step", restart: true });
        else if (mode === "end" && data.error) throw new Refusal("failed", show(data.error.message));
        else if (mode === "end" && data.state === "stopped") throw new Refusal("stopped", "The run was stopped.");
      }
    } catch (error) {
      if (!signal?.aborted) throw error;
    }
  }

  stop(id: string, keepReply: boolean): Promise<void> {
    return this.#thread(id).stop({ keepReply });
  }

  async crash(): Promise<void> {
    this.#options.crash();
  }

  /** Answers the page's inspector. */
  inspect(request: Request): Promise<Response> {
    return inspectorServer(this.#saver).fetch(request);
  }

  async rename(id: string, title: string): Promise<void> {
    await this.#saver.updateThread((await this.#existing(id)).threadId, { title });
  }

  async copy(id: string): Promise<string> {
    const source = await this.#existing(id);
    const copy = newThreadId();
    await this.#saver.copyThread(source.threadId, copy);
    await this.#saver.updateThread(copy, { ...NO_CONFLICT, title: `Copy of ${titleOf(source)}` });
    return copy;
  }

  async export(id: string): Promise<Blob> {
    return new Response(this.#saver.exportThread((await this.#existing(id)).threadId)).blob();
  }

  async import(file: Blob): Promise<string> {
    // Not the id in the file, which may be in use here, and is whatever the file's author chose.
    const id = await this.#saver.importThread(file, { threadId: newThreadId() }).catch((error: unknown) => {
      throw toRefusal(error);
    });
    if ((await this.#saver.getThread(id))?.metadata.conflictOf) await this.#saver.updateThread(id, NO_CONFLICT);
    return id;
  }

  previewPrune(id: string, keepLast: number): Promise<api.PrunePreview> {
    return previewPrune(this.#saver, id, keepLast);
  }

  prune(id: string, keepLast: number): Promise<{ checkpoints: number; bytes: number }> {
    return this.#saver.pruneThread(id, { keepLast });
  }

  async delete(id: string): Promise<void> {
    await this.stop(id, false);
    await this.#saver.deleteThread(id);
  }
}
