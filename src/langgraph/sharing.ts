import { SharedCache, SharingThreadCache } from "../threads/index.js";
import { coreOf } from "./core.js";
import type { EdgeSaverOptions } from "./options.js";

/** One for the process, which in a Worker is the isolate. */
export const sharedCache: SharedCache = /* @__PURE__ */ new SharedCache();

/**
 * Lets a new saver start from what earlier ones have cached, for an adapter whose savers last one request. `place`
 * names the table. Databases need no name, since nothing is used unless the stored head has the cached bytes.
 */
export function shareCache(saver: object, place: string, options: EdgeSaverOptions): void {
  if (options.cacheBytes === 0) return;
  const { backend, cache } = coreOf(saver, "The saver").threads;
  const types = (options.types ?? []).map(({ name }) => name);
  const store = JSON.stringify([place, backend.scope, types, !options.serde, !options.encryption]);
  cache.create = (threadId) => new SharingThreadCache(threadId, sharedCache, store);
}
