import { hasCode } from "../../base/errors.js";
import type { Session } from "../session/session.js";
import { pruneThread, resetPruneCount } from "./prune.js";

/** A prune reads every checkpoint, so retention lets at least this many checkpoints pile up first. */
const MIN_PRUNE_INTERVAL = 32;

export interface Retention {
  /** As for `pruneThread`. Up to this many more, or 32, pile up between two prunes. */
  readonly keepLast: number;
  /** Gets the error of a prune that failed, which does not fail the put that set it off. Default: `console.warn`. */
  readonly onError?: ((error: unknown) => void) | undefined;
}

/** Prunes a thread if enough checkpoints have piled up. Call it after a put, which leaves the head in the cache. */
export async function applyRetention(session: Session, threadId: string, retention: Retention): Promise<void> {
  const { keepLast, onError } = retention;
  const piledUp = session.cache.of(threadId).head?.history.sincePrune ?? 0;
  const interval = Math.max(keepLast, MIN_PRUNE_INTERVAL);
  if (piledUp < interval) return;
  await session.drained(threadId);
  try {
    await pruneThread(session, threadId, keepLast);
  } catch (error) {
    // A failure of the store may be transient, so it gets a second try at the next put.
    if (piledUp > interval || !hasCode(error, "storage_failed")) {
      // If the store refuses this too, the next put tries the prune again.
      await resetPruneCount(session, threadId).catch(() => {});
    }
    (onError ?? console.warn)(error);
  }
}
