import { now } from "../../base/clock.js";
import { perSaver } from "../../runs/index.js";
import type { ThreadStore } from "../../threads/index.js";

/** A timer does not count the time for which its machine sleeps, so the clock is read again this often. */
const MAX_DELAY_MS = 60_000;

/** A timer would keep an object awake, and would not outlast a Worker's request. Those have an alarm, or a cron job. */
export function keepsTimers(): boolean {
  return (globalThis as { navigator?: { userAgent?: string } }).navigator?.userAgent !== "Cloudflare-Workers";
}

/** Sets a timer that does not hold a finished script open, and returns the function that clears it. */
export type IdleTimer = (callback: () => void, ms: number) => () => void;

/** It keeps today's timer functions, so that a saver which outlives its test stays off a later test's fake clock. */
export function idleTimer(): IdleTimer {
  const [set, clear] = [setTimeout, clearTimeout];
  return (callback, ms) => {
    const timer = set(callback, ms);
    (timer as { unref?(): void }).unref?.();
    return () => clear(timer);
  };
}

/** The times at which a saver has work, on one timer. Closing the saver drops them. */
export class Timers {
  readonly #threads: ThreadStore;
  readonly #set = new Map<string, { readonly time: number; readonly ring: () => void }>();
  readonly #setTimer = idleTimer();
  #clearTimer: (() => void) | undefined;
  /** No later than any time in the set, so that a change need not look through them all. */
  #earliest = Infinity;

  constructor(threads: ThreadStore) {
    this.#threads = threads;
  }

  /** Replaces the time of this name, or without one removes it. */
  set(name: string, time: number | undefined, ring: () => void): void {
    if (!keepsTimers()) return;
    if (time !== undefined) this.#set.set(name, { time, ring });
    else if (!this.#set.delete(name)) return;
    this.#earliest = Math.min(this.#earliest, time ?? Infinity);
    this.#arm();
  }

  readonly #clear = async (): Promise<void> => {
    this.#set.clear();
    this.#arm();
  };

  #arm(): void {
    const { beforeClose } = this.#threads;
    this.#clearTimer?.();
    this.#clearTimer = undefined;
    if (this.#set.size === 0) {
      this.#earliest = Infinity;
      return void beforeClose.delete(this.#clear);
    }
    beforeClose.add(this.#clear);
    const delayMs = Math.min(MAX_DELAY_MS, this.#earliest - now());
    this.#clearTimer = this.#setTimer(() => this.#ring(), Math.max(0, delayMs));
  }

  #ring(): void {
    const due = [...this.#set].filter(([, { time }]) => time <= now());
    for (const [name] of due) this.#set.delete(name);
    this.#earliest = [...this.#set.values()].reduce((least, { time }) => Math.min(least, time), Infinity);
    this.#arm();
    for (const [, { ring }] of due) ring();
  }
}

export const timersOf: (threads: ThreadStore) => Timers = /* @__PURE__ */ perSaver((threads) => new Timers(threads));
