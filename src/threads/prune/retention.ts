import type { Session } from "../session/session.js";
import { pruneThread } from "./prune.js";

/** A prune reads the whole thread, so retention lets at least this many checkpoints pile up first. */
const MIN_PRUNE_INTERVAL = 32;

export interface Retention {
  /** As for `pruneThread`. Up to this many more, or 32, pile up between two prunes. */
  readonly keepLast: number;
  /** Gets the error of a prune that failed, which does not fail the put that set it off. Default: `console.warn`. */
  readonly onError?: ((error: unknown) => void) | undefined;
}

/** Prunes a thread if enough checkpoints have piled up. Call it after a put, which leaves the head in the cache. */
export async function applyRetention(session: Session, threadId: string, retention: Retention): Promise<void> {
  const { keepLast, onError = console.warn } = retention;
  const piledUp = session.cache.of(threadId).head?.history.sincePrune ?? 0;
  if (piledUp < Math.max(keepLast, MIN_PRUNE_INTERVAL)) return;
  await session.settled(threadId);
  await pruneThread(session, threadId, keepLast, () => {}).catch(onError);
}
