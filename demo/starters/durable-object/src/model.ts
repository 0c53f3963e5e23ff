// A stand-in that needs no key. Replace it with any chat model, such as `new ChatAnthropic({ model, maxRetries: 0 })`.
import type { CallbackManagerForLLMRun } from "@langchain/core/callbacks/manager";
import { AIMessageChunk, type BaseMessage } from "@langchain/core/messages";
import { ChatGenerationChunk } from "@langchain/core/outputs";
import { FakeListChatModel } from "@langchain/core/utils/testing";

class StandIn extends FakeListChatModel {
  override bindTools = () => this;

  override async *_streamResponseChunks(messages: BaseMessage[], _: unknown, run?: CallbackManagerForLLMRun) {
    const { type, text } = messages[messages.length - 1];
    const sends = type === "human" && /email/i.test(text);
    const reply = type === "tool" ? text : sends ? "I need your approval." : `You said: ${text}. Ask me for an email.`;
    for (const word of reply.split(/(?= )/)) {
      await this._sleep();
      const chunk = this._createResponseChunk(word);
      yield chunk;
      await run?.handleLLMNewToken(word, undefined, undefined, undefined, undefined, { chunk });
    }
    const call = { index: 1, id: crypto.randomUUID(), name: "send_email", args: JSON.stringify({ body: text }) };
    if (sends) yield new ChatGenerationChunk({ text: "", message: new AIMessageChunk({ tool_call_chunks: [call] }) });
  }
}

export const model = new StandIn({ responses: [], sleep: 100 });
