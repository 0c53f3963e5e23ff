import type { Notices } from "../../src/backend/backend.js";

/** Tells all tabs and workers that use a database when a thread changes. */
export class BroadcastNotices implements Notices {
  readonly #name: string;
  #sender: BroadcastChannel | undefined;

  static ifSupported(database: string): BroadcastNotices | undefined {
    return typeof BroadcastChannel === "undefined" ? undefined : new BroadcastNotices(database);
  }

  private constructor(database: string) {
    this.#name = `langgraph-checkpoint-edge ${JSON.stringify(database)}`;
  }

  send(threadId: string): void {
    this.#sender ??= new BroadcastChannel(this.#name);
    this.#sender.postMessage(threadId);
  }

  listen(listener: (threadId: string) => void): () => void {
    // A channel does not receive its own messages, so each listener has its own.
    const channel = new BroadcastChannel(this.#name);
    channel.onmessage = ({ data }: MessageEvent<unknown>) => {
      if (typeof data === "string") listener(data);
    };
    return () => channel.close();
  }

  /** Closes only the sending channel. Each listener stays open until it unsubscribes. */
  close(): void {
    this.#sender?.close();
    this.#sender = undefined;
  }
}
