// Takes the place of the recipes' model.ts, and asks the test's server for each reply.
import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessage } from "@langchain/core/messages";

class RemoteModel extends BaseChatModel {
  _llmType() {
    return "remote";
  }

  override bindTools() {
    return this;
  }

  async _generate(messages) {
    const body = JSON.stringify(messages.filter(({ type }) => type !== "system").map(({ text }) => text));
    const message = new AIMessage(await (await fetch("MODEL_URL", { method: "POST", body })).json());
    return { generations: [{ text: message.text, message }] };
  }
}

export const model = new RemoteModel({});
