import type { RunnableConfig } from "@langchain/core/runnables";
import type { Checkpoint, PendingWrite } from "@langchain/langgraph-checkpoint";
import { checkBeforeSteps, hasWorkLeft, isRunConfig } from "../pregel/index.js";
import { Footing, type ThreadStore, type Tuple, type Writer } from "../threads/index.js";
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
  /** Joins the metadata of each checkpoint. */
  readonly labels?: object | undefined;
  /** Is given each root checkpoint of the run once it is stored, so that the run need not read its own end. */
  readonly onCheckpoint?: ((checkpoint: Checkpoint) => void) | undefined;
  /** May refuse a task's writes, or a checkpoint, for which it is given nothing. */
  readonly check?: ((writes?: readonly PendingWrite[]) => void) | undefined;
  /** Lets a checkpoint share its commit. */
  readonly storeFor?: ((checkpoint: Checkpoint, config: RunnableConfig) => Writer["store"]) | undefined;
  /** Is given the error of a put that failed, which LangGraph drops if the graph has thrown too. */
  readonly onPutError?: ((error: unknown) => void) | undefined;
}

export function fenceOf(config: RunnableConfig, threadId: string): Fence | undefined {
  const fence: Fence | undefined = config.configurable?.[FENCE_KEY];
  return fence?.threadId === threadId ? fence : undefined;
}

/** A symbol, so that it stays out of whatever serializes a config. Both builds of the package share it. */
const RUN: unique symbol = /* @__PURE__ */ Symbol.for("langgraph-checkpoint-edge.run");

interface CarriedRun {
  readonly footing: Footing;
  readonly claim: () => Promise<void> | undefined;
}

function runOf({ configurable }: RunnableConfig): CarriedRun | undefined {
  return (configurable as { [RUN]?: CarriedRun } | undefined)?.[RUN];
}

/** If this read starts a run, it gives that run a footing. */
export function beginRun(config: RunnableConfig, threadId: string, threads: ThreadStore): Footing | undefined {
  if (namespaceOf(config) !== "") return undefined;
  // `configurable` is replaced and never changed, since it may be the caller's own object, which other runs share.
  if (!isRunConfig(config)) {
    // A stream of checkpoints hands out the run's config, which a caller may later give to `updateState`.
    if (runOf(config)) config.configurable = { ...config.configurable, [RUN]: undefined, [FENCE_KEY]: undefined };
    return undefined;
  }
  const footing = new Footing(threadId, checkpointIdOf(config) === undefined, config.signal);
  const isPlain = !fenceOf(config, threadId);
  let claimed: Promise<void> | undefined;
  const claim: CarriedRun["claim"] = () => (isPlain ? (claimed ??= threads.claim(footing)) : undefined);
  config.configurable = { ...config.configurable, [RUN]: { footing, claim } };
  checkBeforeSteps(config, () => {
    footing.throwIfRefused();
    footing.lastWritten &&= "";
  });
  return footing;
}

/** Throws `conflict` if a plain run has lost a race, and otherwise makes any rival that has read the thread lose. */
export async function claimThread(config: RunnableConfig): Promise<void> {
  await runOf(config)?.claim();
}

export function writerOf(config: RunnableConfig, threadId: string, checkpoint?: Checkpoint): Writer {
  const { token, storeFor } = fenceOf(config, threadId) ?? {};
  const footing = runOf(config)?.footing;
  if (footing?.threadId !== threadId) return { token };
  if (namespaceOf(config) !== "") {
    return { token, footing, isLate: footing.hasPassed(config.configurable?.checkpoint_map?.[""]) };
  }
  const goesOn = !token && !footing.signal?.aborted && checkpoint && hasWorkLeft({ checkpoint });
  return { token, footing, isLate: false, movesClaim: goesOn, store: checkpoint && storeFor?.(checkpoint, config) };
}
