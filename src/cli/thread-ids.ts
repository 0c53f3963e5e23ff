import { hasCode } from "../base/errors.js";
import type { Store } from "./stores.js";

/** The threads that have a head, and one that the list of threads shows to have lost it. */
export async function threadIdsOf(
  { core: { threads } }: Store,
  onDamage: (message: string) => void,
): Promise<string[]> {
  const ids = new Set<string>();
  for await (const id of threads.threadIds()) ids.add(id);
  try {
    for await (const { threadId } of threads.listThreads(undefined)) ids.add(threadId);
  } catch (error) {
    if (!hasCode(error, "damaged")) throw error;
    if (error.threadId === undefined) onDamage(error.message);
    else ids.add(error.threadId);
  }
  return [...ids];
}
