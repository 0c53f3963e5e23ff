import type { CallbackManagerForLLMRun } from "@langchain/core/callbacks/manager";
import type { BaseMessage } from "@langchain/core/messages";
import type { ChatResult } from "@langchain/core/outputs";
import type { RunnableConfig } from "@langchain/core/runnables";
import { ChatOpenAICompletions, type OpenAIClient } from "@langchain/openai";
import { Completion } from "./completion.js";
import { explain } from "./endpoint-errors.js";
import type { Endpoint } from "./model.js";
import { TIMEOUT_SECONDS } from "./replies.js";
import { tools } from "./tools.js";
import { planTrip } from "./trip.js";
import { wholeReply } from "./whole-reply.js";

/** LangChain's client for one call. It always streams, and its chunks pass through `completion`. */
class Client extends ChatOpenAICompletions {
  readonly #completion: Completion;

  constructor({ baseUrl, model, apiKey }: Endpoint, completion: Completion) {
    super({
      model,
      // The client insists on a key, which a local server may not have.
      apiKey: apiKey || "none",
      configuration: { baseURL: baseUrl.replace(/\/chat\/completions\/?$/, "") },
      // The server does the retrying.
      maxRetries: 0,
    });
    this.#completion = completion;
  }

  override async completionWithRetry(request: object, options?: OpenAIClient.RequestOptions): Promise<never> {
    const streaming = request as OpenAIClient.ChatCompletionCreateParamsStreaming;
    const open = (signal: AbortSignal) => super.completionWithRetry(streaming, { ...options, signal });
    // Only the streaming overload is ever called.
    return this.#completion.read(open, options?.signal) as never;
  }

  override _generate(
    messages: BaseMessage[],
    options: this["ParsedCallOptions"],
    run?: CallbackManagerForLLMRun,
  ): Promise<ChatResult> {
    return wholeReply(this._streamResponseChunks(messages, options, run));
  }
}

/** Resolves to a reply that is safe to store. One that was cut short says why, in `response_metadata.cut`. */
export async function askEndpoint(
  endpoint: Endpoint,
  messages: BaseMessage[],
  config: RunnableConfig,
): Promise<BaseMessage> {
  const completion = new Completion(endpoint.timeoutSeconds || TIMEOUT_SECONDS);
  const options = { ...config, tools: [...tools, planTrip] };
  try {
    const reply = await new Client(endpoint, completion).invoke(messages, options);
    if (completion.cut) Object.assign(reply.response_metadata, { cut: completion.cut });
    return reply;
  } catch (error) {
    throw config.signal?.aborted ? error : explain(error, endpoint.apiKey);
  }
}
