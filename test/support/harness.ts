import type { Backend, EdgeSaver, EdgeSaverOptions } from "langgraph-checkpoint-edge";
import { onTestFinished } from "vitest";

/** One store, empty at first. */
export interface TestStore {
  /** A new saver over this store, as after a reload. */
  saver(options?: EdgeSaverOptions): EdgeSaver;
  /** A new backend over this store, to wrap, to count calls on, or to damage rows with. */
  backend(): Backend;
}

export interface DisposableStore extends TestStore {
  dispose(): Promise<void>;
}

/** One adapter in its real runtime. */
export interface Harness {
  readonly name: string;
  /** A store that is removed when the current test ends. */
  open(): Promise<TestStore>;
  /** A store that the caller disposes of: for `beforeAll`, and for tests that use very many. */
  create(): Promise<DisposableStore>;
}

export function defineHarness(name: string, newStore: () => DisposableStore): Harness {
  async function create(): Promise<DisposableStore> {
    const store = newStore();
    const opened: (EdgeSaver | Backend)[] = [];
    const track = <T extends EdgeSaver | Backend>(user: T): T => {
      opened.push(user);
      return user;
    };
    return {
      saver: (options) => track(store.saver(options)),
      backend: () => track(store.backend()),
      async dispose() {
        for (const user of opened) await user.close?.();
        await store.dispose();
      },
    };
  }

  async function open(): Promise<TestStore> {
    const store = await create();
    onTestFinished(() => store.dispose());
    return store;
  }

  return { name, open, create };
}
