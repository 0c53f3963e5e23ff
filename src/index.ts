import { uuidv7 } from "uuidv7";

export type {
  Backend,
  BackendLimits,
  Commit,
  KeyRange,
  Locks,
  Notices,
  ReadRequest,
  ReadResult,
  Row,
  Scan,
} from "./backend/backend.js";
export { CheckpointError, type CheckpointErrorCode } from "./base/errors.js";
export type { LongOptions, Progress } from "./base/progress.js";
export type { Swept } from "./items/index.js";
export type { LeftBehind } from "./langgraph/migrate-store.js";
export { type MigrateOptions, type Migration, migrate } from "./langgraph/migrate.js";
export type {
  DeleteIdleOptions,
  EdgeSaverOptions,
  ImportOptions,
  ListScopesOptions,
  ListThreadsOptions,
  PruneOptions,
  SubscribeThreadsOptions,
  ThreadInfo,
} from "./langgraph/options.js";
export { EdgeSaver } from "./langgraph/saver.js";
export type { EdgeStoreOptions, PutOptions, StoreIndex, StoreTtl, SweepOptions } from "./langgraph/store/options.js";
export { EdgeStore } from "./langgraph/store/store.js";
export type { CustomType } from "./langgraph/values.js";
export type { EncryptionKey } from "./storage/cipher.js";
export type { Expiry, ExportSource, Problem, Pruned, Retention, Usage, Verification } from "./threads/index.js";

/**
 * A new thread id: a UUID of version 7, which sorts by time. In a Worker, call it inside a handler.
 *
 * @example
 * await graph.invoke(input, { configurable: { thread_id: newThreadId() } });
 */
export function newThreadId(): string {
  return uuidv7();
}
