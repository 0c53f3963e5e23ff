import type { Notices } from "../../backend/backend.js";
import type { StoredHead } from "../schema/head.js";

/** Stands for the list of threads where a thread's id is expected. No thread has the empty id. */
export const THREAD_LIST: string = "";

/** Stands for the index of due times. A thread with this id would only cause needless looks at that. */
export const DUE_NOTICE: string = "\0";

/** How long after a notice that was taken for an echo the listener hears of it anyway. */
const RECHECK_MS = 250;

/** Gets the new head for this saver's own commit (`null` for a deletion), and `undefined` if another may have committed. */
export type ChangeListener = (head: StoredHead | null | undefined) => void;

interface Subscription {
  readonly threadId: string;
  readonly listener: ChangeListener;
  /** The backend's notices also reach their sender. This many of our own are still on their way. */
  echoes: number;
}

/** Reports changes to threads: this saver's own at once, and other savers' through the backend's notices. */
export class ChangeNotifier {
  /** These hear of this saver's own commits to any thread. */
  readonly commitListeners: Set<(threadId: string) => void> = new Set();
  readonly #notices: Notices | undefined;
  readonly #subscriptions = new Set<Subscription>();

  constructor(notices: Notices | undefined) {
    this.#notices = notices;
  }

  /** Returns the function that unsubscribes. The listener must not throw. */
  subscribe(threadId: string, listener: ChangeListener): () => void {
    const subscription = { threadId, listener, echoes: 0 };
    this.#subscriptions.add(subscription);
    let recheck: ReturnType<typeof setTimeout> | undefined;
    const unlisten = this.#notices?.listen((changed) => {
      if (changed !== threadId) return;
      if (subscription.echoes === 0) return listener(undefined);
      subscription.echoes--;
      // If our echo was lost, this is another saver's notice. One late call covers all the steps of a run until then.
      recheck ??= setTimeout(() => {
        recheck = undefined;
        subscription.echoes = 0;
        listener(undefined);
      }, RECHECK_MS);
    });
    return () => {
      this.#subscriptions.delete(subscription);
      unlisten?.();
      if (recheck !== undefined) clearTimeout(recheck);
    };
  }

  committed(threadId: string, head: StoredHead | null): void {
    for (const subscription of this.#subscriptions) {
      if (subscription.threadId !== threadId) continue;
      // The listeners of the list and the index merge calls that come close together, and so need no help with echoes.
      if (threadId > DUE_NOTICE) subscription.echoes++;
      subscription.listener(head);
    }
    for (const listener of this.commitListeners) listener(threadId);
    this.#notices?.send(threadId);
  }
}
