import type { RunnableConfig } from "@langchain/core/runnables";
import type { CheckpointTuple } from "@langchain/langgraph-checkpoint";

/**
 * Gives a function that says, from before a run's first write, whether the run has new input or continues from `start`.
 * No saver is told that. But LangGraph looks through the pending writes once it turns to the input, and after that only
 * new input makes it read `checkpoint_map` from this config, which it then replaces by a copy. A run that
 * names its checkpoint may fork, which takes one such read, where input takes more.
 */
export function watchInput({ configurable = {} }: RunnableConfig, start: CheckpointTuple): () => boolean {
  const map: unknown = configurable["checkpoint_map"];
  let [hasBegun, reads] = [false, configurable["checkpoint_id"] ? -1 : 0];
  start.pendingWrites = new Proxy(start.pendingWrites ?? [], {
    get: (list, name) => ((hasBegun = true), Reflect.get(list, name) as unknown),
  });
  Object.defineProperty(configurable, "checkpoint_map", {
    get: () => ((reads += Number(hasBegun)), map),
    enumerable: false,
  });
  return () => reads > 0;
}
