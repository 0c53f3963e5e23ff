// The facade of this folder. Code outside it imports from here and from nowhere below.

export type { ThreadEntry } from "./catalog/catalog.js";
export type { Expiry } from "./catalog/delete.js";
export type { Usage } from "./catalog/usage.js";
export type { ListedTuple } from "./checkpoints/list.js";
export type { CheckpointPut, WritesPut } from "./checkpoints/plan.js";
export type { Writer } from "./checkpoints/put.js";
export type { Tuple } from "./checkpoints/read.js";
export type { Problem } from "./integrity/blame.js";
export type { Verification } from "./integrity/verify.js";
export type { Pruned } from "./prune/prune.js";
export type { Retention } from "./prune/retention.js";
export { type Address, addressOf, type Write } from "./schema/records.js";
export { Footing } from "./session/footing.js";
export { SharedCache, SharingThreadCache } from "./session/shared-cache.js";
export { type ClaimOutcome, type StepRequest, ThreadStore } from "./thread-store.js";
export type { ExportSource } from "./transfer/transfer.js";

// For a layer that keeps records of its own in a thread, through `ThreadStore.read` and `ThreadStore.mutate`.
export { loadBlobs } from "./blobs/load.js";
export { weigh } from "./blobs/table.js";
export { planMetadata } from "./catalog/catalog.js";
export { listNamespaces, namespacesStartingWith, readLastOf } from "./checkpoints/namespaces.js";
export { planWrites } from "./checkpoints/plan.js";
export { rollBack } from "./checkpoints/rollback.js";
export { findCheckpoints, readTuple } from "./checkpoints/read.js";
export type { Head, Lease, StoredHead } from "./schema/head.js";
export { activeRunKey, dueKey, headKey, pendingKey, ThreadKeys, threadOfKey } from "./schema/keys.js";
export { changedKey, FOREIGN } from "./schema/journal.js";
export { isRunning, leaseLeftMs, NO_RUN, renewLease, requireLease } from "./schema/lease.js";
export { sortsAfter } from "./schema/order.js";
export { DUE_NOTICE } from "./session/notifier.js";
export type { Snapshot } from "./session/snapshot.js";
export type { Transaction } from "./session/transaction.js";
export type { FindCarriers } from "./session/session.js";

// For the inspector.
export { latestWrites } from "./survey/latest-writes.js";
export { type PageBounds, readPlaces, subgraphCheckpoints, surveyCheckpoints } from "./survey/outline.js";
export { measureSpace, type Overhead } from "./survey/space.js";
