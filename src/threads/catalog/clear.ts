import { prefixRange } from "../../backend/keys.js";
import { hasCode, unlessDamaged } from "../../base/errors.js";
import type { Tick } from "../../base/progress.js";
import { PREFIX, rangesExcept } from "../../storage/keyspace.js";
import { pagesOf } from "../../storage/paging.js";
import { decodeHead } from "../schema/head.js";
import { HEADS, threadOfKey } from "../schema/keys.js";
import { THREAD_LIST } from "../session/notifier.js";
import type { Session } from "../session/session.js";
import type { ListedHead } from "./catalog.js";
import { deleteUnchanged, stepsOf } from "./delete.js";

/** Erases a store. It only deletes, so it works in a full one, and wherever it stops, what is left is whole. */
export function clearStore(session: Session, tick: Tick): Promise<void> {
  const earlier = session.drained();
  // In the queue, so that `close` waits for it.
  return session.hold(THREAD_LIST, async () => {
    await earlier;
    const left = new Set<string>();
    await shrink(session, left, tick).catch((error: unknown) => {
      // A store whose key is lost, or whose format record is damaged, must still be erasable.
      if (!hasCode(error, "wrong_key") && !hasCode(error, "damaged")) throw error;
    });
    tick(0);
    const { records } = session;
    // The alarm's record holds a time of the application's, and serves every scope.
    const deleteRanges = rangesExcept(PREFIX.alarm);
    const excess = deleteRanges.splice(0, deleteRanges.length - records.backend.limits.batchRows);
    if (excess[0]) await records.commit({ deleteRanges: excess });
    await records.commit({ deleteRanges });
    for (const threadId of left) session.cache.of(threadId).sawHead(null);
    session.cache.clear();
    for (const threadId of [...left, THREAD_LIST]) session.notifier.committed(threadId, null);
  });
}

/** Deletes threads until one commit can take the rest, since D1 limits a query's time. `left` gets the ids of the rest. */
async function shrink(session: Session, left: Set<string>, tick: Tick): Promise<void> {
  const { records } = session;
  let threads: ListedHead[] = [];
  // Only a deletion by key reaches the copy that a scope's due time has outside the scope.
  for await (const page of records.backend.scope === undefined
    ? []
    : pagesOf(records, prefixRange(`${PREFIX.due} `), { limit: 8 }))
    await records.commit({ deletes: page.map(({ key }) => key) });
  for await (const page of pagesOf(records, HEADS)) {
    for (const { key, value } of page) {
      const threadId = threadOfKey(key);
      const head = await unlessDamaged(decodeHead(records, threadId, value));
      left.add(threadId);
      if (head) threads.push({ threadId, head });
    }
    const steps = [...stepsOf(session, threads)];
    threads = steps.pop() ?? [];
    for (const step of steps) {
      const gone = await deleteUnchanged(session, step);
      for (const { threadId } of gone) left.delete(threadId);
      tick(gone.length);
    }
  }
}
