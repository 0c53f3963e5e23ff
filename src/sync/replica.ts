import { CheckpointError } from "../base/errors.js";
import type { ThreadStore } from "../threads/index.js";
import type { HubOptions, Replica } from "./pass.js";

export function openReplica(_threads: ThreadStore, _options: HubOptions): Replica {
  throw new CheckpointError("unavailable", "Sync is not available yet.");
}
