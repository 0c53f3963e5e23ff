import type { BaseCheckpointSaver } from "@langchain/langgraph-checkpoint";
import type { Backend } from "../backend/backend.js";
import { sharedByCopies } from "../base/copies.js";
import { invalidArgument } from "../base/errors.js";
import type { RecordStore } from "../storage/record-store.js";
import type { StepRequest, ThreadStore, Tuple } from "../threads/index.js";
import { ValueCodec } from "./values.js";

/** What the rest of this package builds on, given a saver. It is not public. */
export interface SaverCore {
  readonly threads: ThreadStore;
  /** For data that lives beside the threads, such as an `EdgeStore`'s items. */
  readonly records: RecordStore;
  readonly values: ValueCodec;
  /** The step that follows a root checkpoint, as claims name it. */
  readonly stepAfter: (threadId: string, stored: Tuple) => Promise<StepRequest>;
  /** A saver on another backend that takes the same values. */
  readonly twin: (backend: Backend) => BaseCheckpointSaver;
}

const cores = sharedByCopies("savers", new WeakMap<object, SaverCore>());

export function attachCore(saver: object, core: SaverCore): void {
  cores.set(saver, core);
}

/** `undefined` for a saver from another package. */
export function findCore(saver: unknown): SaverCore | undefined {
  const core = cores.get(saver as object);
  // Each copy would take the other's values for plain objects.
  if (core === undefined || core.values instanceof ValueCodec) return core;
  throw invalidArgument(
    "The saver comes from another copy of langgraph-checkpoint-edge. " +
      "Load the package in one way, with import or with require, and install only one version of it.",
  );
}

/** `what` names the argument in the error. */
export function coreOf(saver: unknown, what: string): SaverCore {
  const core = findCore(saver);
  if (core) return core;
  throw invalidArgument(`${what} must be a saver from langgraph-checkpoint-edge.`);
}
