import { idIfGiven, optionsOf } from "../../base/arguments.js";
import { CheckpointError, invalidArgument } from "../../base/errors.js";
import { addEvent, addReceipt, changeRuns, supervised } from "../../runs/index.js";
import { dump, type ThreadContext } from "../context.js";

const MAX_NAME_LENGTH = 200;
const MAX_KEY_LENGTH = 255;

export interface SendEventOptions {
  /** Such as the id of a webhook's delivery. If the thread has had an event of this name and key, this one is dropped. */
  readonly idempotencyKey?: string | undefined;
}

export function requireEventName(name: unknown): string {
  if (typeof name === "string" && name !== "" && name.length <= MAX_NAME_LENGTH) return name;
  throw invalidArgument(`An event's name must be a string of 1 to ${MAX_NAME_LENGTH} characters.`);
}

function keyIn(options: SendEventOptions | undefined): string | undefined {
  const key = idIfGiven(optionsOf(options, "sendEvent", { idempotencyKey: true }).idempotencyKey, "idempotencyKey");
  if (key && key.length > MAX_KEY_LENGTH) throw invalidArgument(`idempotencyKey is over ${MAX_KEY_LENGTH} characters.`);
  return key;
}

/**
 * Stores an event for the thread's next wait of that name, and resolves to whether the thread was waiting. It creates no
 * thread, since that may just have been deleted.
 */
export async function storeEvent(
  thread: ThreadContext,
  name: unknown,
  payload: unknown,
  options: SendEventOptions | undefined,
): Promise<boolean> {
  const { threads, records, threadId } = thread;
  const own = requireEventName(name);
  const key = keyIn(options);
  // It is stored as the wait's answer. A wait that times out gives `undefined`, so no event does.
  const answer = await dump(thread, { payload: payload ?? null }, "event");
  return supervised(threads, () =>
    threads.mutate(threadId, async (tx) => {
      if (!tx.snapshot) {
        throw new CheckpointError("thread_not_found", "It is deleted or not yet created, so it takes no event.", {
          threadId,
        });
      }
      if (key && !(await addReceipt(tx, records, own, key))) return (tx.abandon(), false);
      return changeRuns(tx, (change) => addEvent(change, records, own, answer));
    }),
  );
}
