import { AIMessageChunk } from "@langchain/core/messages";
import { ChatGenerationChunk, type ChatResult } from "@langchain/core/outputs";

/** Lets a model that always streams answer a caller who wants the reply in one piece. */
export async function wholeReply(chunks: AsyncIterable<ChatGenerationChunk>): Promise<ChatResult> {
  let whole = new ChatGenerationChunk({ text: "", message: new AIMessageChunk("") });
  for await (const chunk of chunks) whole = whole.concat(chunk);
  return { generations: [whole] };
}
