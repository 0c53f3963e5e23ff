import { backoffMs, sleep } from "./backoff.js";
import { CheckpointError, isStoreFailure } from "./errors.js";

/** Every lost race is another writer's win, so only a crowd of writers comes near this. */
const MAX_ATTEMPTS = 200;
const IMMEDIATE_RETRIES = 3;

/** What a call read has since changed, so it must start again. A user sees this only when the retries run out. */
export class StaleError extends CheckpointError {
  constructor(what = "It", options: { threadId?: string } = {}) {
    super("conflict", `${what} was changed by others throughout the call. Try again.`, options);
  }
}

/** The retry loop of optimistic concurrency: runs `attempt` until it no longer throws `StaleError`. */
export async function retryIfStale<T>(attempt: () => Promise<T>): Promise<T> {
  for (let failures = 1; ; failures++) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof StaleError) || failures === MAX_ATTEMPTS) throw error;
      if (failures > IMMEDIATE_RETRIES) await sleep(backoffMs(failures - IMMEDIATE_RETRIES - 1, 2, 100));
    }
  }
}

/** Whether a change was refused on its merits, and not because it lost a race or the store failed. */
export function isRefusal(error: unknown): boolean {
  return !(error instanceof StaleError || isStoreFailure(error));
}
