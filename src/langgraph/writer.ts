import type { RunnableConfig } from "@langchain/core/runnables";
import type { Checkpoint, PendingWrite } from "@langchain/langgraph-checkpoint";
import { checkBeforeSteps, isRunConfig } from "../pregel/index.js";
import { Footing, type Tuple, type Writer } from "../threads/index.js";
import { checkpointIdOf, namespaceOf } from "./tuples.js";

// How the saver knows which run a call comes from. LangGraph hands `configurable` on to every write, subgraphs included.

/** The key in `configurable` under which a run carries its `Fence` to every `put` and `putWrites`. */
export const FENCE_KEY: string = "__edge_fence";

export interface Fence {
  /** A graph that is called from a node inherits the key, but may write another thread. */
  readonly threadId: string;
  readonly token: string;
  /** Gives the checkpoint that the run read as it took the thread: once, and only if that is the one asked for. */
  readonly takeTuple?: ((ns: string, id: string | undefined) => Tuple | undefined) | undefined;
  /** Is given each root checkpoint of the run once it is stored, so that the run need not read its own end. */
  readonly onCheckpoint?: ((checkpoint: Checkpoint) => void) | undefined;
  /** May refuse a task's writes, or a checkpoint, for which it is given nothing. */
  readonly check?: ((writes?: readonly PendingWrite[]) => void) | undefined;
  /** Is given the error of a put that failed, which LangGraph drops if the graph has thrown too. */
  readonly onPutError?: ((error: unknown) => void) | undefined;
}

export function fenceOf(config: RunnableConfig, threadId: string): Fence | undefined {
  const fence: Fence | undefined = config.configurable?.[FENCE_KEY];
  return fence?.threadId === threadId ? fence : undefined;
}

/** A symbol, so that it stays out of whatever serializes a config. */
const FOOTING = /* @__PURE__ */ Symbol("footing");

type Carrier = { [FOOTING]?: Footing };

/** If this read starts a run, it gives that run a footing. */
export function beginRun(config: RunnableConfig, threadId: string): Footing | undefined {
  if (!isRunConfig(config) || namespaceOf(config) !== "") return undefined;
  const footing = new Footing(threadId, checkpointIdOf(config) === undefined, config.signal);
  // The old `configurable` may be the caller's own object, which other runs share.
  config.configurable = { ...config.configurable, [FOOTING]: footing };
  checkBeforeSteps(config, () => footing.throwIfRefused());
  return footing;
}

export function writerOf(config: RunnableConfig, threadId: string): Writer {
  const footing = (config.configurable as Carrier)[FOOTING];
  return { token: fenceOf(config, threadId)?.token, footing: footing?.threadId === threadId ? footing : undefined };
}
