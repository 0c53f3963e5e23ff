import { Timer } from "../timer.js";

/**
 * Runs `work`, and rejects once `outer` aborts or the work has not called `advance` for `ms`. It does not rely on the
 * work to stop, since an application's `fetch` or `headers` may ignore the signal.
 */
export async function unlessStalled<T>(
  ms: number,
  outer: AbortSignal | undefined,
  work: (signal: AbortSignal, advance: () => void) => Promise<T>,
): Promise<T> {
  const controller = new AbortController();
  const { signal } = controller;
  const timer = new Timer(() => controller.abort(new Error(`it timed out after ${ms} ms`)));
  const advance = (): void => {
    if (!signal.aborted) timer.set(ms);
  };
  const abort = (): void => controller.abort(outer?.reason);
  const aborted = new Promise<never>((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));
  outer?.addEventListener("abort", abort);
  advance();
  try {
    return await Promise.race([aborted, work(signal, advance)]);
  } finally {
    timer.clear();
    outer?.removeEventListener("abort", abort);
  }
}
