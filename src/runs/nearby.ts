import { now } from "../base/clock.js";
import type { StoredHead, ThreadStore } from "../threads/index.js";

// A Worker makes a D1 saver for each request, and D1 sends no notices. But one client's requests mostly reach one isolate,
// where they can tell each other of a change. That is only a hint, and whoever waits for one also polls.

/** Longer than any wait. An older entry is that of a request which was ended under it. */
export const ABANDONED_MS: number = 60_000;

/** A head that the teller has just read, or `undefined` if there is something new. */
type Hint = StoredHead | undefined;

/** By topic: the function that ends each wait, and the time at which that began. */
const waits = /* @__PURE__ */ new Map<string, Map<(hint: Hint) => void, number>>();
let sweptAt = 0;

export function isPerRequest({ backend }: ThreadStore): boolean {
  return backend.shared.quota !== undefined;
}

/** It is negative if the request's real limit has proved higher. */
export function queriesLeft({ backend }: ThreadStore): number {
  const { limit = Infinity, used = 0 } = backend.shared.quota ?? {};
  return limit - used;
}

/** The factor by which a run spaces out its flushes and renewals. Within the last 25 queries it doubles every four, up to 8. */
export function thriftOf(threads: ThreadStore): number {
  const left = queriesLeft(threads);
  return left < 0 ? 1 : 2 ** Math.min(3, Math.max(0, Math.ceil((26 - left) / 4)));
}

function topicOf({ backend }: ThreadStore, threadId: string, about: "head" | "log"): string {
  return JSON.stringify([backend.scope, threadId, about]);
}

function sweep(): void {
  if (Math.abs(now() - sweptAt) < ABANDONED_MS) return;
  sweptAt = now();
  for (const [topic, own] of waits) {
    for (const [wake, since] of own) if (Math.abs(sweptAt - since) > ABANDONED_MS) own.delete(wake);
    if (own.size === 0) waits.delete(topic);
  }
}

/** Calls the listener once, at the next hint. Returns the function that stops it. */
export function listenNearby(
  threads: ThreadStore,
  threadId: string,
  about: "head" | "log",
  listener: (hint: Hint) => void,
): () => void {
  if (!isPerRequest(threads)) return () => {};
  sweep();
  const topic = topicOf(threads, threadId, about);
  const own = waits.get(topic) ?? new Map<(hint: Hint) => void, number>();
  let isStopped = false;
  let wake!: (hint: Hint) => void;
  // Through a promise, since workerd then runs the listener in its own request, and not in the teller's.
  void new Promise<Hint>((resolve) => (wake = resolve)).then((hint) => isStopped || listener(hint));
  waits.set(topic, own.set(wake, now()));
  return () => {
    isStopped = true;
    own.delete(wake);
    if (own.size === 0 && waits.get(topic) === own) waits.delete(topic);
  };
}

export function tellNearby(threads: ThreadStore, threadId: string, about: "head" | "log", hint?: Hint): void {
  if (waits.size === 0 || !isPerRequest(threads)) return;
  const topic = topicOf(threads, threadId, about);
  const own = waits.get(topic);
  waits.delete(topic);
  for (const wake of own?.keys() ?? []) wake(hint);
}

const telling = /* @__PURE__ */ new WeakSet<ThreadStore>();

/** Has a saver tell of each of its commits from now on. */
export function tellOfCommits(threads: ThreadStore): void {
  if (!isPerRequest(threads) || telling.has(threads)) return;
  telling.add(threads);
  threads.internals.session.notifier.commitListeners.add((threadId) => tellNearby(threads, threadId, "head"));
}
