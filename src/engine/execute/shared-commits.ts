import type { RunnableConfig } from "@langchain/core/runnables";
import { START } from "@langchain/langgraph/web";
import type { Checkpoint } from "@langchain/langgraph-checkpoint";
import { isStoreFailure } from "../../base/errors.js";
import type { Fence } from "../../langgraph/writer.js";
import { hasNode, isAtEnd } from "../../pregel/index.js";
import type { Hold, SharedCommit } from "../../runs/index.js";
import { type CheckpointCall, hasPending } from "../../threads/index.js";
import type { RunContext } from "../context.js";

/** Stores a run's end in the commit that it is given. */
export type EndWith = (commit: SharedCommit) => Promise<void>;

interface Holding extends Pick<Fence, "onPutError"> {
  readonly context: RunContext;
  readonly hold: Hold;
  readonly signal: AbortSignal;
}

type Put = (call: CheckpointCall) => Promise<void>;

/**
 * Spares one call of the graph two commits. The checkpoint of its input waits for the next one, which loses nothing, since
 * the plan has that input and no node runs between the two. And the run's end joins its last checkpoint.
 */
export class SharedCommits {
  readonly #run: Holding;
  readonly #endWith: EndWith | undefined;
  #held:
    | { readonly call: CheckpointCall; readonly put: Put; readonly timer: ReturnType<typeof setTimeout> }
    | undefined;
  #flushed: Promise<void> | undefined;
  #puts = 0;

  constructor(run: Holding, endWith: EndWith | undefined) {
    this.#run = run;
    this.#endWith = endWith;
  }

  readonly storeFor: NonNullable<Fence["storeFor"]> = (checkpoint, config) => async (call, put) => {
    if (this.#puts++ === 0 && this.#mayHold(call)) {
      // A conditional edge from the start can take any time.
      this.#held = { call, put, timer: setTimeout(() => void this.#flush().catch(() => {})) };
      return;
    }
    const held = this.#take();
    const both = { ...call, input: held?.call.checkpoint };
    const endWith = this.#isLast(checkpoint, config) && this.#endWith;
    if (this.#flushed) await this.#flushed;
    try {
      await (endWith ? endWith((also) => put({ ...both, also })) : put(both));
    } catch (error) {
      // Without its checkpoint, the input would pass for the reason.
      if (held && !isStoreFailure(error)) await held.put(held.call).catch(() => {});
      throw error;
    }
  };

  /** Calls the graph, and leaves nothing held back. */
  async around<T>(call: () => Promise<T>): Promise<T> {
    try {
      const value = await call();
      await this.#flush();
      return value;
    } catch (error) {
      await this.#flush().catch(() => {});
      throw error;
    }
  }

  /** Stores the input's checkpoint, if no other has followed it. */
  async #flush(): Promise<void> {
    const held = this.#take();
    this.#flushed ??= held?.put(held.call).catch((error: unknown) => {
      this.#run.onPutError?.(error);
      throw error;
    });
    await this.#flushed;
  }

  #take(): { readonly call: CheckpointCall; readonly put: Put } | undefined {
    const held = this.#held;
    if (held) clearTimeout(held.timer);
    this.#held = undefined;
    return held;
  }

  #mayHold(call: CheckpointCall): boolean {
    const { context, hold, signal } = this.#run;
    const isInPlan = call.checkpoint.cause === "input" && hold.head.lease?.pendingInput === true;
    // An entrypoint runs at its input's checkpoint.
    return isInPlan && !hasPending(call) && !signal.aborted && hasNode(context.graph, START);
  }

  /** LangGraph fails a run that has used up its steps, even if it has come to its end. */
  #isLast({ channel_values }: Checkpoint, { recursionLimit = 0 }: RunnableConfig): boolean {
    const { context, signal } = this.#run;
    if (!this.#endWith || signal.aborted || this.#puts >= recursionLimit) return false;
    return isAtEnd(context.graph, channel_values);
  }
}
