export { type SyncClient, type SyncClientOptions, type SyncResult, syncClient } from "./client/client.js";
export type { SyncConflict, SyncFailure, SyncProgress } from "./device/pass.js";
export { type SyncServer, type SyncServerOptions, syncServer } from "./hub/server.js";
export type { SyncCause, SyncSnapshot } from "./client/status.js";
