import type { Locks } from "../../src/backend/backend.js";

// A browser releases a lock asynchronously. Callers wait for these pending releases, or they would find it still held.
const releasing = new Map<string, Promise<unknown>>();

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
    { wait, signal }: { wait: boolean; signal?: AbortSignal },
  ): Promise<(() => void) | undefined> {
    const id = this.#id(name);
    await releasing.get(id);
    signal?.throwIfAborted();
    return new Promise((resolve, reject) => {
      const onGranted = (lock: Lock | null): Promise<void> | void => {
        if (!lock) return resolve(undefined);
        return new Promise((release) => {
          resolve(() => {
            release();
            trackRelease(id, ended);
          });
        });
      };
      const ended = navigator.locks.request(id, wait ? { signal } : { ifAvailable: true }, onGranted).catch(reject);
    });
  }

  async isHeld(name: string): Promise<boolean> {
    const id = this.#id(name);
    await releasing.get(id);
    const { held = [] } = await navigator.locks.query();
    return held.some((lock) => lock.name === id);
  }

  /** JSON separates the parts, and escapes lone surrogates, which a browser would all replace with U+FFFD. */
  #id(name: string): string {
    return `langgraph-checkpoint-edge ${JSON.stringify([this.#database, name])}`;
  }
}

function trackRelease(id: string, ended: Promise<unknown>): void {
  const all = Promise.all([releasing.get(id), ended]).then(() => {
    if (releasing.get(id) === all) releasing.delete(id);
  });
  releasing.set(id, all);
}
