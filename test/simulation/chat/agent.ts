// The chat under test: an agent with parallel tools, one of which needs approval and one of which is a subagent.
import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessage, AIMessageChunk, HumanMessage } from "@langchain/core/messages";
import { ChatGenerationChunk } from "@langchain/core/outputs";
import { tool } from "@langchain/core/tools";
import { MessagesDeltaValue, ReducedValue, StateSchema } from "@langchain/langgraph";
import { createAgent } from "langchain";
import { humanInTheLoopMiddleware, withApproval } from "langgraph-checkpoint-edge/middleware";
import { z } from "zod/v4";
import { collect } from "../../support/runs.js";
import { requireToolResults } from "../../support/tool-chat.js";
import { OLDEST } from "../../support/versions.js";

/** Each way to guard `pay`. `withApproval` needs no middleware. */
export const GUARDS = {
  batch: () => [humanInTheLoopMiddleware({ interruptOn: { pay: true } })],
  perCall: () => [humanInTheLoopMiddleware({ interruptOn: { pay: true }, interruptMode: "per_call" })],
  withApproval: () => [],
};

const ARGS = z.object({ ref: z.string(), task: z.string().optional() });
const notes = new ReducedValue(
  z.array(z.string()).default(() => []),
  // LangChain's middleware hooks write the whole state back, so a list is no update.
  { inputSchema: z.any(), reducer: (old, added) => (Array.isArray(added) ? old : [...old, added]) },
);
// An agent on the oldest LangGraph cannot keep its messages in a DeltaChannel.
const delta = OLDEST ? {} : { messages: MessagesDeltaValue };
const STATES = { plain: new StateSchema({ notes }), delta: new StateSchema({ notes, ...delta }) };

const wordsFor = (name) => [`re ${name}`, " and", " more"];
export const replyTo = (name) => wordsFor(name).join("");

/** "<name-1> pay ask:look,pay" calls `pay`, and has the subagent call `look` and `pay`. Then it replies. */
class StrictModel extends BaseChatModel {
  #world;
  #tab;

  constructor(world, tab) {
    super({});
    this.#world = world;
    this.#tab = tab;
  }

  _llmType() {
    return "strict";
  }

  override bindTools() {
    return this;
  }

  async _generate(messages) {
    const parts = await collect(this.#parts(messages));
    const content = parts.map((part) => part.content).join("");
    const message = new AIMessage({ content, tool_calls: parts[0].tool_calls });
    return { generations: [{ text: content, message }] };
  }

  override async *_streamResponseChunks(messages, _options, runManager) {
    for await (const { content, tool_calls = [] } of this.#parts(messages)) {
      const tool_call_chunks = tool_calls.map((call, index) => ({ ...call, args: JSON.stringify(call.args), index }));
      const chunk = new ChatGenerationChunk({
        text: content,
        message: new AIMessageChunk({ content, tool_call_chunks }),
      });
      yield chunk;
      await runManager?.handleLLMNewToken(content, undefined, undefined, undefined, undefined, { chunk });
    }
  }

  async *#parts(messages) {
    await this.#tab.turn();
    try {
      requireToolResults(messages);
    } catch (error) {
      this.#world.fail(`The model refused a history: ${error.message}`);
      throw error;
    }
    const fault = this.#tab.modelFaults.shift();
    const [name, ...words] = messages.findLast(({ type }) => type === "human").text.split(" ");
    const tool_calls = (messages.at(-1).type === "human" ? words : []).map((word) => {
      const [name, task = ""] = word.split(":");
      const id = this.#world.newName();
      return { id, name, args: { ref: id, task: task.replaceAll(",", " ") } };
    });
    const parts =
      tool_calls.length > 0 ? [{ content: "", tool_calls }] : wordsFor(name).map((content) => ({ content }));
    for (const part of parts.slice(0, fault?.afterParts)) {
      yield part;
      await this.#tab.turn();
    }
    if (!fault) return;
    this.#world.trouble("model");
    throw fault.error;
  }
}

export function chatAgent(world, tab, checkpointer) {
  const { guard, state } = world.setup;
  const define = (name, work) =>
    tool(
      async (args, config) => {
        await tab.turn();
        return work(args, config);
      },
      { name, description: name, schema: ARGS },
    );
  const pay = define("pay", ({ ref }) => {
    if (!world.isApproved(ref)) world.fail(`The call ${ref} ran without approval.`);
    return "paid";
  });
  const agent = (tools, checkpointer) =>
    createAgent({
      model: new StrictModel(world, tab),
      tools: [define("look", () => "seen"), guard === "withApproval" ? withApproval(pay) : pay, ...tools],
      middleware: GUARDS[guard](),
      stateSchema: STATES[state],
      checkpointer,
    });
  let subagent;
  const ask = define("ask", async ({ ref, task }, config) => {
    subagent ??= agent([], true);
    // With two calls of `look` it runs out of steps, and its error goes to the agent's model.
    const limited = task === "look look" ? { ...config, recursionLimit: 1 } : config;
    const { messages } = await subagent.invoke({ messages: [new HumanMessage(`${ref} ${task}`.trim())] }, limited);
    const texts = messages.map(({ text }) => text);
    if (texts.at(-1) !== replyTo(ref)) world.fail(`The subagent gave no reply to ${ref}: ${texts.join(" | ")}`);
    const count = texts.filter((text) => text.startsWith(ref)).length;
    if (count !== 1) world.fail(`The subagent has the input ${ref} ${count} times.`);
    return texts.at(-1);
  });
  return agent([ask], checkpointer);
}
