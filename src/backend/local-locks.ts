import type { Locks } from "./backend.js";

/** Locks for a store whose users all live in one JavaScript heap. */
export class LocalLocks implements Locks {
  /** Each held lock, with those who wait for it in order of arrival. */
  readonly #held = new Map<string, Set<() => void>>();

  async acquire(
    name: string,
    { wait, signal }: { wait: boolean; signal?: AbortSignal },
  ): Promise<(() => void) | undefined> {
    signal?.throwIfAborted();
    const waiters = this.#held.get(name);
    if (!waiters) this.#held.set(name, new Set());
    else if (wait) await waitInLine(waiters, signal);
    else return undefined;

    let released = false;
    return () => {
      if (!released) this.#handOver(name);
      released = true;
    };
  }

  async isHeld(name: string): Promise<boolean> {
    return this.#held.has(name);
  }

  #handOver(name: string): void {
    const [next] = this.#held.get(name) ?? [];
    if (next) next();
    else this.#held.delete(name);
  }
}

function waitInLine(waiters: Set<() => void>, signal: AbortSignal | undefined): Promise<void> {
  return new Promise((resolve, reject) => {
    const grant = (): void => {
      waiters.delete(grant);
      signal?.removeEventListener("abort", giveUp);
      resolve();
    };
    const giveUp = (): void => {
      waiters.delete(grant);
      reject(signal?.reason);
    };
    waiters.add(grant);
    signal?.addEventListener("abort", giveUp, { once: true });
  });
}
