import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessage } from "@langchain/core/messages";
import { tool } from "@langchain/core/tools";
import { z } from "zod/v4";

/** Calls the tools in `calls` after a question, and then repeats their results. */
export class ScriptedModel extends BaseChatModel {
  readonly #calls;

  constructor(calls: { name: string; args: object }[]) {
    super({});
    this.#calls = calls;
  }

  _llmType() {
    return "scripted";
  }

  override bindTools() {
    return this;
  }

  async _generate(messages) {
    const results = messages.slice(messages.findLastIndex(({ type }) => type !== "tool") + 1);
    const tool_calls = results.length
      ? []
      : this.#calls.map((call, i) => ({ ...call, id: `c${messages.length}-${i}` }));
    const message = new AIMessage({ content: results.map(({ text }) => text).join(" | "), tool_calls });
    return { generations: [{ text: message.text, message }] };
  }
}

export function payTool(pay) {
  return tool(pay, { name: "pay", description: "Pays.", schema: z.object({ amount: z.number() }) });
}
