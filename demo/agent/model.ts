import type { BaseMessage } from "@langchain/core/messages";
import type { RunnableConfig } from "@langchain/core/runnables";
import { ScriptedModel } from "./scripted-model.js";
import { tools } from "./tools.js";
import { planTrip } from "./trip.js";

/** A server that speaks OpenAI's chat completions API. */
export interface Endpoint {
  readonly baseUrl: string;
  readonly model: string;
  readonly apiKey: string;
}

export type Model = (messages: BaseMessage[], config: RunnableConfig) => Promise<BaseMessage>;

/** The key stays in this function. In the graph's state or config, it could end up in a checkpoint. */
export async function askModel(
  endpoint: Endpoint | undefined,
  messages: BaseMessage[],
  config: RunnableConfig,
): Promise<BaseMessage> {
  if (!endpoint) return new ScriptedModel({}).invoke(messages, config);

  const { baseUrl, model, apiKey } = endpoint;
  const { ChatOpenAICompletions } = await import("@langchain/openai");
  const client = new ChatOpenAICompletions({
    model,
    // The client insists on a key, which a local server may not have.
    apiKey: apiKey || "none",
    configuration: { baseURL: baseUrl },
    // durableThread does the retrying.
    maxRetries: 0,
  });
  try {
    const reply = await client.bindTools([...tools, planTrip]).invoke(messages, config);
    // Once stored, a call that can get no result would make the endpoint refuse every later turn.
    if (reply.invalid_tool_calls?.length) throw new Error("The model called a tool with arguments that are not JSON.");
    return reply;
  } catch (error) {
    // A step's error is stored with its checkpoint, and some servers quote the key that they refuse.
    if (error instanceof Error && apiKey && error.message.includes(apiKey)) {
      error.message = error.message.replaceAll(apiKey, "[key]");
    }
    throw error;
  }
}
