import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessageChunk } from "@langchain/core/messages";
import { ChatGenerationChunk } from "@langchain/core/outputs";
import { MessagesAnnotation, START, StateGraph } from "@langchain/langgraph/web";

/** Streams a reply word by word, and calls `before` with the number of each word first. */
export class WordModel extends BaseChatModel {
  constructor(
    readonly words: string[],
    readonly before: (index: number) => unknown = () => {},
  ) {
    super({ maxRetries: 0 });
  }

  _llmType() {
    return "words";
  }

  async _generate(messages, options, manager) {
    let whole;
    for await (const chunk of this._streamResponseChunks(messages, options, manager))
      whole = whole?.concat(chunk) ?? chunk;
    return { generations: [whole] };
  }

  override async *_streamResponseChunks(_messages, _options, manager) {
    for (const [index, text] of this.words.entries()) {
      await this.before(index);
      const chunk = new ChatGenerationChunk({ text, message: new AIMessageChunk(text) });
      yield chunk;
      await manager?.handleLLMNewToken(text, undefined, undefined, undefined, undefined, { chunk });
    }
  }
}

export const WORDS = ["One ", "two ", "three ", "four."];

export function streamingChat(before?: (index: number) => unknown, { words = WORDS, state = MessagesAnnotation } = {}) {
  return new StateGraph(state)
    .addNode("model", async ({ messages }, config) => ({
      messages: [await new WordModel(words, before).invoke(messages, config)],
    }))
    .addEdge(START, "model");
}
