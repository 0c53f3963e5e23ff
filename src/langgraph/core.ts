import { invalidArgument } from "../base/errors.js";
import { RecordStore } from "../storage/record-store.js";
import type { ThreadStore } from "../threads/index.js";
import { ValueCodec } from "./values.js";

/** What the rest of this package builds on, given a saver. It is not public. */
export interface SaverCore {
  readonly threads: ThreadStore;
  /** For data that lives beside the threads, such as an `EdgeStore`'s items. */
  readonly records: RecordStore;
  readonly values: ValueCodec;
}

const cores = new WeakMap<object, SaverCore>();

export function attachCore(saver: object, core: SaverCore): void {
  cores.set(saver, core);
}

/** `undefined` for a saver from another package. */
export function findCore(saver: unknown): SaverCore | undefined {
  return cores.get(saver as object);
}

/** `what` names the argument in the error. */
export function coreOf(saver: unknown, what: string): SaverCore {
  const core = findCore(saver);
  if (core) return core;
  throw invalidArgument(`${what} must be a saver from langgraph-checkpoint-edge.`);
}
