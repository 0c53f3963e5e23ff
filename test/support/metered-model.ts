import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessage, AIMessageChunk } from "@langchain/core/messages";
import { ChatGenerationChunk } from "@langchain/core/outputs";

export const tokens = (input: number, output: number) => ({
  input_tokens: input,
  output_tokens: output,
  total_tokens: input + output,
});

/** Uses 10 tokens of input and 2 of output. Streaming, it reports the first before `midway`, and the second after. */
export class MeteredModel extends BaseChatModel {
  readonly #name: string;
  readonly #midway: () => unknown;

  constructor(name = "small", midway = (): unknown => {}) {
    super({});
    this.#name = name;
    this.#midway = midway;
  }

  _llmType() {
    return "metered";
  }

  override getLsParams(options) {
    return { ...super.getLsParams(options), ls_model_name: this.#name };
  }

  override async *_streamResponseChunks(_messages, _options, run) {
    for (const usage_metadata of [tokens(10, 0), tokens(0, 2)]) {
      const chunk = new ChatGenerationChunk({
        text: "a",
        message: new AIMessageChunk({ content: "a", usage_metadata }),
      });
      yield chunk;
      await run?.handleLLMNewToken("a", undefined, undefined, undefined, undefined, { chunk });
      if (usage_metadata.input_tokens > 0) await this.#midway();
    }
  }

  async _generate() {
    return { generations: [{ text: "aa", message: new AIMessage({ content: "aa", usage_metadata: tokens(10, 2) }) }] };
  }
}
