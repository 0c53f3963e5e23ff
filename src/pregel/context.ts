import type { RunnableConfig } from "@langchain/core/runnables";
import { AsyncLocalStorageProviderSingleton as provider } from "@langchain/core/singletons";
import { invalidArgument } from "../base/errors.js";
import { changedPart } from "./internals.js";

/** Where LangChain looks for its AsyncLocalStorage. */
const STORAGE = Symbol.for("ls:tracing_async_local_storage");

/** Holds a context for one synchronous call. Holding it across an await would hand it to other graphs. */
class CallStorage {
  #store: unknown;

  getStore(): unknown {
    return this.#store;
  }

  run<T>(store: unknown, call: () => T): T {
    const outer = this.#store;
    this.#store = store;
    try {
      return call();
    } finally {
      this.#store = outer;
    }
  }

  enterWith(store: unknown): void {
    this.#store = store;
  }
}

/** What a node, a tool or a middleware hook is given beside its input. */
export interface NodeConfig {
  readonly configurable?: Record<string, unknown> | undefined;
}

/**
 * Calls `fn` so that LangGraph's own `interrupt()`, `task()` and the like find the node's config, with or without
 * AsyncLocalStorage. Without it, that lasts only until the first `await` in `fn`.
 *
 * @example
 * const summary = await withConfig(config, () => summarize(text));
 */
export function withConfig<T>(config: NodeConfig, fn: () => T): T {
  if (typeof config?.configurable !== "object") {
    throw invalidArgument("Pass the config that the node or tool was called with, as in (state, config) => …");
  }
  const globals = globalThis as { [STORAGE]?: unknown };
  const borrowed = globals[STORAGE] === undefined;
  if (borrowed) globals[STORAGE] = new CallStorage();
  try {
    return provider.runWithConfig(config, () => {
      if ((provider.getRunnableConfig() as RunnableConfig | undefined) === config) return fn();
      throw changedPart("where @langchain/core keeps its context");
    });
  } finally {
    if (borrowed) delete globals[STORAGE];
  }
}

/** With AsyncLocalStorage, a graph that a node calls becomes its subgraph, whatever thread it is given. */
export function outsideGraph<T>(fn: () => T): T {
  const ambient = provider.getRunnableConfig() as RunnableConfig | undefined;
  return ambient?.configurable?.checkpoint_ns === undefined ? fn() : provider.runWithConfig({}, fn, true);
}
