import type { CallbackManagerForLLMRun } from "@langchain/core/callbacks/manager";
import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessageChunk, type BaseMessage } from "@langchain/core/messages";
import { ChatGenerationChunk, type ChatResult } from "@langchain/core/outputs";
import { nextLine } from "./script.js";
import { sleep } from "./sleep.js";
import { wholeReply } from "./whole-reply.js";

const WORD_MS = 20;

/** A chat model that needs no key or network. It streams and calls tools as a real one does, but from a script. */
export class ScriptedModel extends BaseChatModel {
  _llmType(): string {
    return "scripted";
  }

  override async *_streamResponseChunks(
    messages: BaseMessage[],
    { signal }: this["ParsedCallOptions"],
    run?: CallbackManagerForLLMRun,
  ): AsyncGenerator<ChatGenerationChunk> {
    const { text, call } = nextLine(messages);
    for (const word of text.match(/\S+\s*/g) ?? []) {
      await sleep(WORD_MS, signal);
      const chunk = new ChatGenerationChunk({ text: word, message: new AIMessageChunk(word) });
      yield chunk;
      await run?.handleLLMNewToken(word, undefined, undefined, undefined, undefined, { chunk });
    }
    if (!call) return;
    // LangChain numbers the text 0, and would lose a call with the same number.
    const part = { index: 1, id: `call_${run?.runId}`, name: call.name, args: JSON.stringify(call.args) };
    yield new ChatGenerationChunk({ text: "", message: new AIMessageChunk({ content: "", tool_call_chunks: [part] }) });
  }

  _generate(
    messages: BaseMessage[],
    options: this["ParsedCallOptions"],
    run?: CallbackManagerForLLMRun,
  ): Promise<ChatResult> {
    return wholeReply(this._streamResponseChunks(messages, options, run));
  }
}
