import { throwIfAborted } from "./errors.js";

/** Resolves after `ms`, or rejects as soon as `signal` aborts. It leaves no timer or listener behind. */
export async function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  throwIfAborted(signal);
  await new Promise<void>((resolve) => {
    const wake = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, ms);
    signal?.addEventListener("abort", wake);
  });
  throwIfAborted(signal);
}

/** Doubles with each attempt, counted from 0. The upper half is random, so that competing callers drift apart. */
export function backoffMs(attempt: number, firstMs: number, maxMs: number): number {
  return (Math.min(maxMs, firstMs * 2 ** attempt) * (1 + Math.random())) / 2;
}

/** Waits for a promise, but rejects as soon as `signal` aborts. */
export async function untilAborted(promise: Promise<unknown>, signal: AbortSignal | undefined): Promise<void> {
  throwIfAborted(signal);
  let wake = (): void => {};
  const aborted = new Promise<void>((resolve) => {
    wake = resolve;
    signal?.addEventListener("abort", wake);
  });
  await Promise.race([promise, aborted]).finally(() => signal?.removeEventListener("abort", wake));
  throwIfAborted(signal);
}
