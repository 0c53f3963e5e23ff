import { ThreadWaker } from "../../agent/background/reader.js";
import { now } from "../../base/clock.js";
import { noteOf } from "../../runs/note.js";
import type { Head, ThreadStore } from "../../threads/index.js";

/** How far a read may be ahead of the cancel that was sent before it. */
const GRACE_MS = 250;
/** The longest wait for a stopped run's reply to be saved. */
const CLOSING_MS = 2000;
const POLL_MS = 100;

/** Waits a moment to see whether the run that holds a thread is stopped, and if so until its reply is saved. */
export async function awaitStop(threads: ThreadStore, threadId: string, first: Head): Promise<void> {
  const runOf = (head: Head | null): string | undefined => noteOf(threadId, head).logged.at(-1)?.id;
  const waker = new ThreadWaker({ threads, threadId });
  const start = now();
  try {
    for (let head: Head | null = first; runOf(head) === runOf(first); head = await threads.readHead(threadId)) {
      const token = head?.lease?.token;
      if (token === undefined && !noteOf(threadId, head).closing) return;
      const isStopped = token === undefined || token !== first.lease?.token;
      if (Math.abs(now() - start) >= (isStopped ? CLOSING_MS : GRACE_MS)) return;
      await waker.wait(POLL_MS, undefined);
    }
  } finally {
    waker.close();
  }
}
