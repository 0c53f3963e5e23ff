// The graph and the serializer that the stores of runs were written with. A stored run names its nodes and channels, so
// these must stay as they are.
import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessage, AIMessageChunk, ToolMessage } from "@langchain/core/messages";
import { ChatGenerationChunk } from "@langchain/core/outputs";
import { END, MemorySaver, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph/web";
import { interrupt } from "langgraph-checkpoint-edge/agent";

/** Streams a text word by word, and awaits `before` ahead of each. */
class WordModel extends BaseChatModel {
  readonly #text;
  readonly #before;

  constructor(text: string, before: (word: string) => unknown) {
    super({});
    this.#text = text;
    this.#before = before;
  }

  _llmType() {
    return "words";
  }

  async _generate(_messages, options, run) {
    let whole;
    for (const text of this.#text.split(/(?= )/)) {
      await this.#before(text.trim());
      options.signal?.throwIfAborted();
      const chunk = new ChatGenerationChunk({ text, message: new AIMessageChunk(text) });
      await run?.handleLLMNewToken(text, undefined, undefined, undefined, undefined, { chunk });
      whole = whole?.concat(chunk) ?? chunk;
    }
    return { generations: [whole] };
  }
}

type Hook = (point: string, config) => unknown;

/**
 * A chat that goes from `prepare` to `model`, which streams "You said: <text>". The reply ends with the run's
 * `configurable.tone`, `context.user` and `metadata.label`, if it has any. To "Pay" the model calls `tools`, which asks
 * "Pay 20?", and the reply is then "Result: <the answer>".
 *
 * `onNode` is awaited at the start of each node, and `onWord` before each word.
 */
export function runGraph(checkpointer, { onNode, onWord }: { onNode?: Hook; onWord?: Hook } = {}) {
  return new StateGraph(MessagesAnnotation)
    .addNode("prepare", async (_, config) => {
      await onNode?.("prepare", config);
      return {};
    })
    .addNode("model", async ({ messages }, config) => {
      await onNode?.("model", config);
      const { type, text } = messages.at(-1);
      if (text === "Pay") {
        const call = { id: `call-${messages.length}`, name: "pay", args: { amount: 20 } };
        return { messages: [new AIMessage({ content: "Paying.", tool_calls: [call] })] };
      }
      const given = [config.configurable?.tone, config.context?.user, config.metadata?.label].filter(Boolean);
      const reply = [type === "tool" ? "Result:" : "You said:", text, ...given.map((each) => `(${each})`)].join(" ");
      return { messages: [await new WordModel(reply, (word) => onWord?.(word, config)).invoke(messages, config)] };
    })
    .addNode("tools", async ({ messages }, config) => {
      await onNode?.("tools", config);
      const content = interrupt(config, "Pay 20?");
      return { messages: [new ToolMessage({ content, tool_call_id: messages.at(-1).tool_calls[0].id })] };
    })
    .addEdge(START, "prepare")
    .addEdge("prepare", "model")
    .addConditionalEdges("model", ({ messages }) => (messages.at(-1).tool_calls?.length ? "tools" : END), [
      "tools",
      END,
    ])
    .addEdge("tools", "model")
    .compile({ checkpointer });
}

const stock = new MemorySaver().serde;

/** LangGraph's serializer with its bytes reversed, so that nothing else can read what it wrote. */
export const reversingSerde = {
  async dumpsTyped(value: unknown): Promise<[string, Uint8Array]> {
    const [type, bytes] = await stock.dumpsTyped(value);
    return [type, bytes.toReversed()];
  },
  loadsTyped: (type: string, bytes: Uint8Array) => stock.loadsTyped(type, bytes.toReversed()),
};
