import type { Notices } from "../../backend/backend.js";
import type { StoredHead } from "../schema/head.js";

/** Gets the new head for this saver's own commit (`null` for a deletion), and `undefined` for another saver's. */
export type ChangeListener = (head: StoredHead | null | undefined) => void;

interface Subscription {
  readonly threadId: string;
  readonly listener: ChangeListener;
  /** The backend's notices also reach their sender. This many of our own are still on their way. */
  echoes: number;
}

/** Reports changes to threads: this saver's own at once, and other savers' through the backend's notices. */
export class ChangeNotifier {
  readonly #notices: Notices | undefined;
  readonly #subscriptions = new Set<Subscription>();

  constructor(notices: Notices | undefined) {
    this.#notices = notices;
  }

  /** Returns the function that unsubscribes. The listener must not throw. */
  subscribe(threadId: string, listener: ChangeListener): () => void {
    const subscription = { threadId, listener, echoes: 0 };
    this.#subscriptions.add(subscription);
    const unlisten = this.#notices?.listen((changed) => {
      if (changed !== threadId) return;
      if (subscription.echoes > 0) subscription.echoes--;
      else listener(undefined);
    });
    return () => {
      this.#subscriptions.delete(subscription);
      unlisten?.();
    };
  }

  committed(threadId: string, head: StoredHead | null): void {
    for (const subscription of this.#subscriptions) {
      if (subscription.threadId !== threadId) continue;
      subscription.echoes++;
      subscription.listener(head);
    }
    this.#notices?.send(threadId);
  }
}
