import { crc32 } from "../../base/bytes.js";
import { tellerOf } from "../../base/listener.js";
import { pagesOfAll } from "../../storage/paging.js";
import type { RecordStore } from "../../storage/record-store.js";
import { METADATA, RECENCY } from "../schema/keys.js";
import { THREAD_LIST } from "../session/notifier.js";
import type { Session } from "../session/session.js";

/** Changes that come this close together are reported once. */
const SETTLE_MS = 20;

/** A checksum of the rows that make up the list of threads. A run's steps change none of them. */
async function checksumOfList(records: RecordStore): Promise<number> {
  let sum = 0;
  // A value starts with the checksum of its key and its body.
  for await (const page of pagesOfAll(records, [RECENCY, METADATA]))
    for (const { value } of page) sum = crc32(value.subarray(0, 4), sum);
  return sum;
}

/** Calls the listener at the start, and after changes to the list of threads. Returns the function that stops it. */
export function watchThreads({ records, notifier }: Session, listener: () => unknown, pollMs: number): () => void {
  const polls = !records.backend.notices;
  let timer: ReturnType<typeof setTimeout> | undefined;
  let state: "idle" | "due" | "stopped" = "idle";
  let checks = Promise.resolve();
  let seen: number | undefined;
  const tell = tellerOf(listener, () => state === "stopped");

  const schedule = (next: "idle" | "due", delayMs?: number): void => {
    if (timer !== undefined) clearTimeout(timer);
    state = next;
    if (delayMs !== undefined) timer = setTimeout(() => void (checks = checks.then(check)), delayMs);
  };
  const changed = (): void => {
    if (state === "idle") schedule("due", SETTLE_MS);
  };
  const check = async (): Promise<void> => {
    if (state === "stopped") return;
    state = "idle";
    // A failure counts as one change, so that the listener meets the error when it reads the list.
    const sum = polls ? await checksumOfList(records).catch(() => NaN) : undefined;
    if (!polls || !Object.is(sum, seen)) tell();
    seen = sum;
    if (polls && state === "idle") schedule("idle", pollMs);
  };

  const unsubscribe = notifier.subscribe(THREAD_LIST, changed);
  changed();
  return () => {
    unsubscribe();
    schedule("idle");
    state = "stopped";
  };
}
