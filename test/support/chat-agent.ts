// An agent for chat UIs, whose model streams as a provider's does, and does what each message tells it to.
import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessageChunk } from "@langchain/core/messages";
import { ChatGenerationChunk } from "@langchain/core/outputs";
import { createAgent, tool } from "langchain";
import { interrupt } from "langgraph-checkpoint-edge/agent";
import { humanInTheLoopMiddleware, withApproval } from "langgraph-checkpoint-edge/middleware";
import { z } from "zod/v4";

type Hook = (point: string) => unknown;

const words = (text: string) => text.split(/(?= )/);

/**
 * "pay:5 look:2" calls those tools, and the reply then repeats their results. "think" reasons and draws. Anything else gets
 * "You said <text>". `hook` is awaited before each token, with its text.
 */
export class ToldModel extends BaseChatModel {
  readonly #hook;

  constructor(hook: Hook = () => {}) {
    super({});
    this.#hook = hook;
  }

  _llmType() {
    return "told";
  }

  override bindTools() {
    return this;
  }

  *#tokens(messages) {
    const results = messages.slice(messages.findLastIndex(({ type }) => type !== "tool") + 1);
    const { text } = messages.at(-1);
    const calls = results.length > 0 ? [] : [...text.matchAll(/(\w+):(\d+)/g)];
    for (const [index, [, name, amount]] of calls.entries()) {
      const id = crypto.randomUUID();
      yield [name, { content: "", tool_call_chunks: [{ index, id, name, args: `{"amount":${amount}` }] }];
      yield ["}", { content: "", tool_call_chunks: [{ index, args: "}" }] }];
    }
    if (calls.length > 0) return;
    if (text === "think") {
      for (const thinking of words("Let me see"))
        yield [thinking, { content: [{ type: "thinking", thinking, index: 0 }] }];
      yield ["draw", { content: [{ type: "image", mimeType: "image/png", data: "AAAA", index: 1 }] }];
      return yield ["Done", { content: [{ type: "text", text: "Done", index: 2 }] }];
    }
    const reply = results.length > 0 ? `Results ${results.map((each) => each.status).join()}` : `You said ${text}`;
    for (const content of words(reply)) yield [content, { content }];
  }

  override async *_streamResponseChunks(messages, options, run) {
    for (const [point, fields] of this.#tokens(messages)) {
      const word = await this.#hook(point.trim());
      options.signal?.throwIfAborted();
      const message = new AIMessageChunk(typeof word === "string" ? word : fields);
      const chunk = new ChatGenerationChunk({ text: message.text, message });
      yield chunk;
      await run?.handleLLMNewToken(chunk.text, undefined, undefined, undefined, undefined, { chunk });
    }
  }

  async _generate(messages, options, run) {
    let whole;
    for await (const chunk of this._streamResponseChunks(messages, options, run)) whole = whole?.concat(chunk) ?? chunk;
    return { generations: [whole] };
  }
}

/** `guard` says how `pay` is approved. `hook` also hears "<tool> <amount>" whenever a tool runs. */
export function toldAgent(checkpointer, hook: Hook, guard = "batched", rule?: object) {
  const define = (name, run) =>
    tool(
      async ({ amount }, config) => {
        await hook(`${name} ${amount}`);
        return run(amount, config);
      },
      { name, description: name, schema: z.object({ amount: z.number() }) },
    );
  const pay = define("pay", (amount) => `Paid ${amount}`);
  const helper = createAgent({ model: new ToldModel(), tools: [withApproval(pay)] });
  const tools = [
    guard === "withApproval" ? withApproval(pay, rule) : pay,
    define("look", (amount, config) => (config.writer?.({ looking: amount }), JSON.stringify({ found: amount }))),
    define("fail", () => Promise.reject(new Error("No such thing."))),
    define("ask", (amount, config) => `Heard ${interrupt<number>(config, { question: amount })}`),
    define("delegate", async (amount, config) => {
      return (await helper.invoke({ messages: `pay:${amount}` }, config)).messages.at(-1).text;
    }),
  ];
  const review = () => humanInTheLoopMiddleware({ interruptOn: { pay: rule ?? true }, interruptMode: guard });
  const middleware = guard === "withApproval" ? [] : [review()];
  return createAgent({ model: new ToldModel(hook), tools, middleware, checkpointer });
}

/** The AI SDK's messages as lines, such as "assistant: pay output-available | Results success". */
export function linesOf(messages): string[] {
  const textOf = ({ type, text, state }) => text ?? [type.replace("tool-", ""), state].join(" ").trim();
  const shown = (parts) => parts.filter(({ type }) => type !== "step-start");
  return messages.map(({ role, parts }) => `${role}: ${shown(parts).map(textOf).join(" | ")}`);
}
