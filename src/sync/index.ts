export { type SyncClient, type SyncClientOptions, type SyncResult, syncClient } from "./client.js";
export type { SyncConflict, SyncFailure, SyncProgress } from "./pass.js";
export { type SyncServer, type SyncServerOptions, syncServer } from "./server.js";
export type { SyncCause, SyncSnapshot } from "./status.js";
