import type { Backend, Commit, KeyRange, Row } from "../backend/backend.js";
import { invalidArgument } from "../base/errors.js";
import { assertEqual } from "./assert.js";

/** A store for one test. It is empty at first, and shares nothing with any other. */
export interface ConformanceStore {
  /** A backend on this store. Each call stands for another user, so open a new connection if the database has them. */
  backend(): Backend | Promise<Backend>;
  /** Removes the store. It is called when the test ends, after `close` on each backend. */
  dispose?(): unknown;
}

export type Check = (fixture: Fixture) => Promise<void>;
export type Checks = Readonly<Record<string, Check>>;

type Cleanup = () => unknown;

/** Opens stores for one test, and cleans up after it. */
export class Fixture {
  readonly #createStore: () => ConformanceStore | Promise<ConformanceStore>;
  readonly #cleanups: Cleanup[] = [];

  constructor(createStore: () => ConformanceStore | Promise<ConformanceStore>) {
    this.#createStore = createStore;
  }

  /** A new store, as the function that connects another user to it. */
  async store(): Promise<() => Promise<Backend>> {
    const store = await this.#createStore();
    if (typeof store?.backend !== "function") {
      throw invalidArgument("The function passed to backendConformance must return { backend() { … } }.");
    }
    this.defer(() => store.dispose?.());
    return async () => {
      const backend = await store.backend();
      this.defer(() => backend.close?.());
      return backend;
    };
  }

  async twoUsers(): Promise<[Backend, Backend]> {
    const connect = await this.store();
    return [await connect(), await connect()];
  }

  /** A backend on a new store that holds these rows. */
  async backendWith(puts: readonly Row[] = []): Promise<Backend> {
    const connect = await this.store();
    const backend = await connect();
    if (puts.length > 0) await accept(backend, { puts });
    return backend;
  }

  defer(cleanup: Cleanup): void {
    this.#cleanups.push(cleanup);
  }

  /** Runs every cleanup, last first, even if one fails. */
  async dispose(): Promise<void> {
    const errors: unknown[] = [];
    for (const cleanup of this.#cleanups.splice(0).reverse()) {
      try {
        await cleanup();
      } catch (error) {
        errors.push(error);
      }
    }
    if (errors.length > 0) throw errors[0];
  }
}

/** Every key that a backend can hold. */
export const EVERYTHING: KeyRange = { start: " ", end: "\x7f" };

export function row(key: string, ...bytes: number[]): Row {
  return { key, value: Uint8Array.from(bytes) };
}

export function commit(backend: Backend, parts: Partial<Commit>): Promise<boolean> {
  return backend.commit({ expect: [], deleteRanges: [], deletes: [], puts: [], ...parts });
}

/** A commit that must succeed. */
export async function accept(backend: Backend, parts: Partial<Commit>): Promise<void> {
  assertEqual(await commit(backend, parts), true, "the result of a commit whose expectations hold");
}

export async function assertHolds(backend: Backend, rows: readonly Row[]): Promise<void> {
  const { scans } = await backend.read({ keys: [], scans: [{ ...EVERYTHING, limit: Number.MAX_SAFE_INTEGER }] });
  assertEqual(scans[0], rows, "the store's rows");
}
