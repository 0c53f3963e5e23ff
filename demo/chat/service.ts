import { type EdgeSaver, newThreadId, type ThreadInfo } from "langgraph-checkpoint-edge";
import { type DurableThread, durableThread } from "langgraph-checkpoint-edge/agent";
import { type ChatGraph, createGraph } from "../agent/graph.js";
import { askModel, type Endpoint } from "../agent/model.js";
import type * as api from "./api.js";
import { startRun } from "./commands.js";
import { toRefusal } from "./errors.js";
import { readFootprint } from "./footprint.js";
import { configOf, readCheckpoint, readTimeline } from "./history.js";
import { messagesOf, presentMessage, presentQuestion, recoveryOf, show, taskOf, titleOf } from "./present.js";
import { Refusal } from "./refusal.js";

/** On D1, a dead run counts as alive until its lease runs out. The other stores have locks, and know at once. */
const LEASE_MS = 4000;

export interface ChatOptions {
  readonly saver: EdgeSaver;
  /** Whose threads and memories these are. It is part of every key, so that visitors can share a store. */
  readonly visitor: string;
  /** Asked before each call of the model. With no endpoint, the model is scripted. */
  readonly endpoint: () => Endpoint | undefined;
  readonly crash: () => void;
}

/** One visitor's chat, over any saver. The page, the Durable Object and the Worker all run this class. */
export class ChatService implements api.Chat {
  readonly #options: ChatOptions;
  readonly #saver: EdgeSaver;
  readonly #graph: ChatGraph;
  readonly #prefix: string;

  constructor(options: ChatOptions) {
    this.#options = options;
    this.#saver = options.saver;
    this.#graph = createGraph(options.saver, (messages, config) => askModel(options.endpoint(), messages, config));
    this.#prefix = `${options.visitor}/`;
  }

  /** The saver's id for a thread. No id from outside reaches the saver but through here. */
  #key(id: string): string {
    return this.#prefix + id;
  }

  #thread(id: string): DurableThread<ChatGraph> {
    return durableThread(this.#graph, this.#key(id), {
      onBusy: "reject",
      onUnfinished: "abandon",
      retry: { maxAttempts: 4 },
      leaseMs: LEASE_MS,
      pollMs: 500,
    });
  }

  async #info(id: string): Promise<ThreadInfo | undefined> {
    for await (const info of this.#saver.listThreads()) if (info.threadId === this.#key(id)) return info;
    return undefined;
  }

  async #existing(id: string): Promise<ThreadInfo> {
    const info = await this.#info(id);
    if (!info) throw new Refusal("missing", "That thread no longer exists.");
    return info;
  }

  async model(): Promise<string | null> {
    return this.#options.endpoint()?.model ?? null;
  }

  async threads(): Promise<api.ThreadSummary[]> {
    const threads: api.ThreadSummary[] = [];
    // By key, not by an owner in the metadata, which an imported file could claim.
    for await (const info of this.#saver.listThreads()) {
      if (!info.threadId.startsWith(this.#prefix)) continue;
      const id = info.threadId.slice(this.#prefix.length);
      threads.push({ id, title: titleOf(info), updatedAt: info.updatedAt.getTime() });
    }
    return threads;
  }

  async view(id: string, count: number): Promise<api.ThreadView> {
    const { state, interrupts, error } = await this.#thread(id).status();
    const latest = await this.#saver.getTuple(configOf(this.#key(id)));
    const messages = messagesOf(latest);
    return {
      state,
      error: error ? show(error.message) : null,
      checkpointId: latest?.checkpoint.id ?? null,
      earlier: Math.max(0, messages.length - count),
      messages: messages.slice(-count).map(presentMessage),
      task: taskOf(latest),
      questions: interrupts.map(presentQuestion),
      recovery: recoveryOf(latest && (await this.#info(id))),
    };
  }

  async watch(id: string, listener: () => void, signal: AbortSignal): Promise<void> {
    if (signal.aborted) return;
    const unsubscribe = this.#thread(id).subscribe(listener);
    await new Promise((resolve) => signal.addEventListener("abort", resolve));
    unsubscribe();
  }

  async run(id: string, command: api.Command, listener: (event: api.RunEvent) => void): Promise<void> {
    try {
      // Leaving this loop would stop the run, so it goes on whether or not anyone still listens.
      for await (const chunk of await startRun(this.#saver, this.#thread(id), this.#options.visitor, command)) {
        const message = chunk[0] === "messages" ? presentMessage(chunk[1][0]) : undefined;
        if (!message) listener({ type: "step" });
        else if (message.role === "assistant") listener({ type: "token", messageId: message.id, text: message.text });
      }
    } catch (error) {
      throw toRefusal(error);
    }
  }

  /** For `recoveryAlarm`, which knows a thread by the saver's id. */
  recover(key: string): Promise<void> {
    return this.run(key.slice(this.#prefix.length), { type: "recover" }, () => {});
  }

  stop(id: string): Promise<void> {
    return this.#thread(id).stop();
  }

  async crash(): Promise<void> {
    this.#options.crash();
  }

  timeline(id: string, before?: string): Promise<api.TimelinePage> {
    return readTimeline(this.#saver, this.#key(id), before);
  }

  checkpoint(id: string, checkpointId: string): Promise<api.CheckpointDetail> {
    return readCheckpoint(this.#saver, this.#key(id), checkpointId);
  }

  footprint(id: string): Promise<api.Footprint> {
    return readFootprint(this.#saver, this.#key(id));
  }

  async rename(id: string, title: string): Promise<void> {
    await this.#saver.updateThread((await this.#existing(id)).threadId, { title });
  }

  async copy(id: string): Promise<string> {
    const source = await this.#existing(id);
    const copy = newThreadId();
    await this.#saver.copyThread(source.threadId, this.#key(copy));
    await this.#saver.updateThread(this.#key(copy), { title: `Copy of ${titleOf(source)}` });
    return copy;
  }

  async export(id: string): Promise<Blob> {
    return new Response(this.#saver.exportThread((await this.#existing(id)).threadId)).blob();
  }

  async import(file: Blob): Promise<string> {
    // Never the id in the file, which could name someone else's thread.
    const id = newThreadId();
    await this.#saver.importThread(file, { threadId: this.#key(id) }).catch((error: unknown) => {
      throw toRefusal(error);
    });
    return id;
  }

  prune(id: string, keepLast: number): Promise<{ checkpoints: number; bytes: number }> {
    return this.#saver.pruneThread(this.#key(id), { keepLast });
  }

  async delete(id: string): Promise<void> {
    await this.stop(id);
    await this.#saver.deleteThread(this.#key(id));
  }
}
