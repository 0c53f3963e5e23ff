import { inspect } from "langgraph-checkpoint-edge/inspector";
import type { Address } from "./address.js";
import { request } from "./http.js";

/** Shows a thread's checkpoints, wherever it is stored. Resolves to the function that removes them. */
export async function inspectThread(
  { place, threadId }: Address,
  element: Element,
  onPick: (checkpointId: string | undefined) => void,
): Promise<() => void> {
  const source = place === "browser" ? (await import("./browser-chat.js")).saver : `/api/${place}/inspector`;
  return inspect(source, element, {
    threadId,
    fetch: (url) => request("GET", url),
    // A run cannot start from within a subgraph.
    onSelect: (config) =>
      onPick(config?.configurable.checkpoint_ns === "" ? config.configurable.checkpoint_id : undefined),
  });
}
