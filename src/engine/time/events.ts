import { CheckpointError, invalidArgument } from "../../base/errors.js";
import { addEvent, changeRuns, supervised } from "../../runs/index.js";
import { dump, type ThreadContext } from "../context.js";

const MAX_NAME_LENGTH = 200;

export function requireEventName(name: unknown): string {
  if (typeof name === "string" && name !== "" && name.length <= MAX_NAME_LENGTH) return name;
  throw invalidArgument(`An event's name must be a string of 1 to ${MAX_NAME_LENGTH} characters.`);
}

/** Stores an event for the thread's next wait of that name. It creates no thread, since that may just have been deleted. */
export async function storeEvent(thread: ThreadContext, name: unknown, payload: unknown): Promise<void> {
  const { threads, records, threadId } = thread;
  const own = requireEventName(name);
  // It is stored as the wait's answer. A wait that times out gives `undefined`, so no event does.
  const answer = await dump(thread, { payload: payload ?? null }, "event");
  await supervised(threads, () =>
    threads.mutate(threadId, (tx) => {
      if (tx.snapshot) return changeRuns(tx, (change) => addEvent(change, records, own, answer));
      throw new CheckpointError("thread_not_found", "It is deleted or not yet created, so it takes no event.", {
        threadId,
      });
    }),
  );
}
