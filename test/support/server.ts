// What the tests of agentServer share: a chat that streams, and a stock Client that calls its server in process.
import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessageChunk, ToolMessage } from "@langchain/core/messages";
import { ChatGenerationChunk } from "@langchain/core/outputs";
import { END, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph/web";
import { Client } from "@langchain/langgraph-sdk";
import { interrupt } from "langgraph-checkpoint-edge/agent";
import { agentServer } from "langgraph-checkpoint-edge/server";

type Hook = (point: string, config) => unknown;

/** Streams a text word by word, or a call of `pay`. It awaits `before` ahead of each word. */
class StreamingModel extends BaseChatModel {
  readonly #reply;
  readonly #before;

  constructor(reply: string | { id: string }, before: (word: string) => unknown) {
    super({});
    this.#reply = reply;
    this.#before = before;
  }

  _llmType() {
    return "streaming";
  }

  override async *_streamResponseChunks(_messages, options, run) {
    const isText = typeof this.#reply === "string";
    const call = { name: "pay", args: '{"amount":20}', id: this.#reply.id, index: 0 };
    for (const text of isText ? this.#reply.split(/(?= )/) : [""]) {
      await this.#before(text.trim());
      options.signal?.throwIfAborted();
      const message = new AIMessageChunk({ content: text, tool_call_chunks: isText ? [] : [call] });
      const chunk = new ChatGenerationChunk({ text, message });
      yield chunk;
      await run?.handleLLMNewToken(text, undefined, undefined, undefined, undefined, { chunk });
    }
  }

  async _generate(messages, options, run) {
    let whole;
    for await (const chunk of this._streamResponseChunks(messages, options, run)) whole = whole?.concat(chunk) ?? chunk;
    return { generations: [whole] };
  }
}

/**
 * A chat whose course depends on the first word of the last message:
 * - "pay" calls a tool, which interrupts with `{ question: "Pay 20?" }`. The reply is "Result: <the answer>".
 * - "research" goes to the subgraph `research`, whose node `search` streams "Found: <text>". With "?" in the text, it
 *   first interrupts with `{ question: "Search?" }`.
 * - "fail" throws an Error("The model failed.").
 * - Anything else streams "You said: <text>", and writes the custom event `{ replying: true }`.
 *
 * `hook` is awaited at the start of each node with the node's name, and before each word with that word.
 */
export function chatAgent(hook: Hook = () => {}, modelOptions = {}) {
  const say = async (reply, messages, config) => ({
    messages: [await new StreamingModel(reply, (word) => hook(word, config)).invoke(messages, config)],
  });
  const research = new StateGraph(MessagesAnnotation)
    .addNode("search", async ({ messages }, config) => {
      await hook("search", config);
      const { text } = messages.at(-1);
      if (text.includes("?")) interrupt(config, { question: "Search?" });
      return say(`Found: ${text}`, messages, config);
    })
    .addEdge(START, "search")
    .compile();
  return new StateGraph(MessagesAnnotation)
    .addNode(
      "model",
      async ({ messages }, config) => {
        await hook("model", config);
        const { type, text } = messages.at(-1);
        if (type === "tool") return say(`Result: ${text}`, messages, config);
        if (/^fail\b/i.test(text)) throw new Error("The model failed.");
        if (/^pay\b/i.test(text)) return say({ id: `call-${messages.length}` }, messages, config);
        config.writer?.({ replying: true });
        return say(`You said: ${text}`, messages, config);
      },
      modelOptions,
    )
    .addNode("tools", async ({ messages }, config) => {
      await hook("tools", config);
      const answer = interrupt(config, { question: "Pay 20?" });
      const content = typeof answer === "string" ? answer : JSON.stringify(answer);
      return { messages: [new ToolMessage({ content, tool_call_id: messages.at(-1).tool_calls[0].id })] };
    })
    .addNode("research", research)
    .addConditionalEdges(START, ({ messages }) => (/^research\b/i.test(messages.at(-1).text) ? "research" : "model"), [
      "research",
      "model",
    ])
    .addConditionalEdges("model", ({ messages }) => (messages.at(-1).tool_calls?.length ? "tools" : END), [
      "tools",
      END,
    ])
    .addEdge("tools", "model");
}

/** A hook for `chatAgent`. `hold(point)` stops the next run that comes to that node or word, until it is opened. */
export function gates() {
  const held = new Map();
  return {
    hook: (point: string) => {
      const pass = held.get(point);
      held.delete(point);
      return pass?.();
    },
    hold: (point: string) => {
      let open: () => void;
      const opened = new Promise<void>((resolve) => (open = resolve));
      const reached = new Promise<void>((arrive) => held.set(point, () => (arrive(), opened)));
      return { reached, open: () => open() };
    },
  };
}

/** A `waitUntil`, and a way to wait for all the work that it is given. */
export function backgroundWork() {
  const work: Promise<unknown>[] = [];
  return {
    waitUntil: (promise: Promise<unknown>) => void work.push(promise),
    settled: async (): Promise<void> => {
      while (work.length > 0) await work.pop();
    },
  };
}

export function clientOf({ connection }): Client {
  return new Client({ ...connection, apiKey: null, callerOptions: { ...connection.callerOptions, maxRetries: 0 } });
}

/** Serves `chatAgent` as the assistant "agent". The other options are the server's. `errors` is what `onError` got. */
export function serve(
  checkpointer,
  { hook, store, modelOptions, ...options }: { hook?: Hook; [option: string]: unknown } = {},
) {
  const { hook: gated, hold } = gates();
  const errors: unknown[] = [];
  const graph = chatAgent(async (point, config) => {
    await hook?.(point, config);
    await gated(point);
  }, modelOptions).compile({ checkpointer, store });
  const server = agentServer({ agent: graph }, { onError: (error) => errors.push(error), ...options });
  /** A request that the Client would not make. A body that is not a string is sent as JSON. */
  const request = (method: string, path: string, body?: unknown, headers = {}): Promise<Response> =>
    server.connection.fetch(server.connection.apiUrl + path, {
      method,
      headers: { ...(body !== undefined && { "content-type": "application/json" }), ...headers },
      ...(body !== undefined && { body: typeof body === "string" ? body : JSON.stringify(body) }),
    });
  return { server, graph, client: clientOf(server), request, hold, errors };
}

export function userInput(content: string) {
  return { messages: [{ type: "human", content }] };
}

/** Messages, live or as JSON, as lines such as "human: Hello". */
export function transcript(values): string[] {
  const textOf = (content) => (typeof content === "string" ? content : content.map(({ text }) => text ?? "").join(""));
  return (values?.messages ?? []).map(({ type, content }) => `${type}: ${textOf(content)}`);
}

/** The status and the body of the refusal that a call of the Client, or a request, ends with. */
export async function refusal(call: Promise<unknown>) {
  const outcome = await call.catch((error) => error);
  if (outcome instanceof Response) return { status: outcome.status, ...(await outcome.json()) };
  return outcome?.status >= 400 ? { status: outcome.status, ...JSON.parse(outcome.text) } : { unexpected: outcome };
}

/** A server as a client over the network reaches it, for `clientOf` or `wire`. */
export function remote(server, user?: unknown) {
  const fetch = (url, init) => server.fetch(new Request(url, init), { user });
  // The SDK shares a read among the clients of one address.
  return { apiUrl: `http://${crypto.randomUUID()}.invalid`, fetch, callerOptions: { fetch } };
}
