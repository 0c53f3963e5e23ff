import { AsyncLocalStorage } from "node:async_hooks";
import { AsyncLocalStorageProviderSingleton } from "@langchain/core/singletons";

/**
 * Makes LangGraph's own `interrupt()` and `task()`, and LangChain's stock middleware, work in a Worker. It needs the
 * compatibility flag `nodejs_als` or `nodejs_compat`. Call it once, at the top of the module; more calls do nothing.
 *
 * @example
 * enableAsyncContext();
 */
export function enableAsyncContext(): void {
  AsyncLocalStorageProviderSingleton.initializeGlobalInstance(new AsyncLocalStorage());
}
