export type { SyncConflict, SyncFailure, SyncProgress } from "./pass.js";
export { type SyncServer, type SyncServerOptions, syncServer } from "./server.js";
