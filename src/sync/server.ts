import { CheckpointError } from "../base/errors.js";
import type { EdgeSaver } from "../langgraph/saver.js";

export interface SyncServerOptions {
  /** Is given each error whose details a device is not shown. Default: `console.error`. */
  readonly onError?: ((error: unknown) => void) | undefined;
}

export interface SyncServer {
  readonly fetch: (request: Request) => Promise<Response>;
}

export function syncServer(_saver: EdgeSaver, _options: SyncServerOptions = {}): SyncServer {
  throw new CheckpointError("unavailable", "Sync is not available yet.");
}
