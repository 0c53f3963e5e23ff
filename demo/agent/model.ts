import type { BaseMessage } from "@langchain/core/messages";
import type { RunnableConfig } from "@langchain/core/runnables";
import { ScriptedModel } from "./scripted-model.js";

/** A server that speaks OpenAI's chat completions API. */
export interface Endpoint {
  readonly baseUrl: string;
  readonly model: string;
  readonly apiKey: string;
  /** How long it may be silent, before a reply or within one. */
  readonly timeoutSeconds?: number | undefined;
}

/** The key stays in this call. In the graph's state or config, it could end up in a checkpoint. */
export async function askModel(
  endpoint: Endpoint | undefined,
  messages: BaseMessage[],
  config: RunnableConfig,
): Promise<BaseMessage> {
  if (!endpoint) return new ScriptedModel({}).invoke(messages, config);
  const { askEndpoint } = await import("./endpoint.js");
  return askEndpoint(endpoint, messages, config);
}
