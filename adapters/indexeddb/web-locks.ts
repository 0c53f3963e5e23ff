import type { Locks } from "../../src/backend/backend.js";

// A browser releases a lock asynchronously. Callers wait for these pending releases, or they would find it still held.
let releasing: Promise<unknown> = Promise.resolve();

/** Locks that all tabs and workers of an origin share, and that the browser frees when their holder closes. */
export class WebLocks implements Locks {
  readonly #database: string;

  /** Pages served over plain HTTP have no Web Locks. */
  static ifSupported(database: string): WebLocks | undefined {
    return typeof navigator !== "undefined" && navigator.locks ? new WebLocks(database) : undefined;
  }

  private constructor(database: string) {
    this.#database = database;
  }

  async acquire(
    name: string,
    { wait, signal, onLost }: { wait: boolean; signal?: AbortSignal; onLost?: () => void },
  ): Promise<(() => void) | undefined> {
    await releasing;
    signal?.throwIfAborted();
    return request(this.#id(name), wait ? { signal } : { ifAvailable: true }, onLost);
  }

  async steal(name: string, { onLost }: { onLost?: () => void }): Promise<() => void> {
    return (await request(this.#id(name), { steal: true }, onLost)) as () => void;
  }

  async isHeld(name: string): Promise<boolean> {
    await releasing;
    const { held = [] } = await navigator.locks.query();
    return held.some((lock) => lock.name === this.#id(name));
  }

  /** JSON separates the parts, and escapes lone surrogates, which a browser would all replace with U+FFFD. */
  #id(name: string): string {
    return `langgraph-checkpoint-edge ${JSON.stringify([this.#database, name])}`;
  }
}

function request(id: string, options: LockOptions, onLost?: () => void): Promise<(() => void) | undefined> {
  return new Promise((resolve, reject) => {
    let held = false;
    const onGranted = (lock: Lock | null): Promise<void> | void => {
      if (!lock) return resolve(undefined);
      held = true;
      return new Promise((release) => {
        resolve(() => {
          held = false;
          release();
          releasing = releasing.then(() => ended).catch(() => {});
        });
      });
    };
    // Once it is granted, a request rejects only if the lock is stolen.
    const ended = navigator.locks
      .request(id, options, onGranted)
      .catch((error: unknown) => (held ? onLost?.() : reject(error)));
  });
}
