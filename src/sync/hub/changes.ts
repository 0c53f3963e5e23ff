import { sleep } from "../../base/backoff.js";
import type { ThreadStore } from "../../threads/index.js";

/** A turn takes several commits, and devices need to hear of it once. */
const SETTLE_MS = 250;

/** Yields once it is listening, and then after each change to the store. While nothing changes, it holds no timer. */
export async function* hubChanges({ backend }: ThreadStore, signal: AbortSignal): AsyncGenerator<void> {
  let hasChanged = false;
  let wake = (): void => {};
  const unlisten = backend.notices?.listen(() => {
    hasChanged = true;
    wake();
  });
  signal.addEventListener("abort", () => (unlisten?.(), wake()));
  yield;
  while (!signal.aborted) {
    if (hasChanged) {
      await sleep(SETTLE_MS, signal);
      hasChanged = false;
      yield;
    } else await new Promise<void>((resolve) => (wake = resolve));
  }
}
