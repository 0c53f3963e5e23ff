import type { BaseCallbackHandler } from "@langchain/core/callbacks/base";
import { mergeConfigs, type RunnableConfig } from "@langchain/core/runnables";
import { compiledOf, type Graph } from "./internals.js";
import { mergesCallbacks } from "./versions.js";

/** Adds a handler to a call. Where a call's callbacks replace those of `withConfig`, it must not be the cause of that. */
export function withHandler<Config extends RunnableConfig & { version?: string }>(
  graph: Graph,
  config: Config,
  handler: BaseCallbackHandler,
): Config {
  const merges = mergesCallbacks() || config.version === "v1" || config.version === "v2";
  const given = config.callbacks ?? (merges ? undefined : compiledOf(graph).config?.callbacks);
  return { ...config, callbacks: mergeConfigs({ callbacks: given }, { callbacks: [handler] }).callbacks };
}
