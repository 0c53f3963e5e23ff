import type { Notices } from "./backend.js";

/** Notices for a store whose users all live in one JavaScript heap. */
export class LocalNotices implements Notices {
  readonly #subscriptions = new Set<{ readonly listener: (threadId: string) => void }>();

  send(threadId: string): void {
    for (const subscription of this.#subscriptions) {
      // Deferred, so that a listener which throws cannot fail the write that it hears of.
      queueMicrotask(() => {
        if (this.#subscriptions.has(subscription)) subscription.listener(threadId);
      });
    }
  }

  listen(listener: (threadId: string) => void): () => void {
    const subscription = { listener };
    this.#subscriptions.add(subscription);
    return () => void this.#subscriptions.delete(subscription);
  }
}
