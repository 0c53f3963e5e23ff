import type { Fence } from "../../langgraph/writer.js";
import { isAtEnd } from "../../pregel/index.js";
import type { SharedCommit } from "../../runs/index.js";
import type { RunContext } from "../context.js";

/** Stores a run's end in the commit that it is given. */
export type EndWith = (commit: SharedCommit) => Promise<void>;

/** For one call of the graph: has the run's end join its last checkpoint, which spares a commit. */
export function endingInLastCommit({ graph }: RunContext, signal: AbortSignal, endWith: EndWith): Fence["storeFor"] {
  let puts = 0;
  return ({ channel_values }, { recursionLimit = 0 }) =>
    (call, put) => {
      // LangGraph fails a run that has used up its steps, even if it has come to its end.
      const isLast = ++puts < recursionLimit && !signal.aborted && isAtEnd(graph, channel_values);
      return isLast ? endWith((also) => put({ ...call, also })) : put(call);
    };
}
