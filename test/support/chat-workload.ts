// The chat that the tests and the benchmark share. A turn adds a question, a tool call, its result and an answer.
import { AIMessage, type BaseMessage, HumanMessage, ToolMessage } from "@langchain/core/messages";
import {
  Annotation,
  type BaseCheckpointSaver,
  DeltaChannel,
  END,
  MessagesAnnotation,
  messagesDeltaReducer,
  START,
  StateGraph,
} from "@langchain/langgraph/web";
import { prose, randomFor, uuid } from "./prose.js";

export interface ChatOptions {
  /** Picks the text and the ids. Default: 1. */
  readonly seed?: number;
  /** With "reducer", messages are written without ids, as ToolNode's are. */
  readonly ids?: "given" | "reducer";
  /** Keeps the messages in a DeltaChannel, which needs given ids. */
  readonly delta?: boolean;
}

let drafted: { seed: number; turn: number; parts: { id: string; content: string }[] } | undefined;

/** A turn's text is all made with its question, so that a clock started after that does not count the writing. */
function draft(seed: number, turn: number): { id: string; content: string }[] {
  if (drafted?.seed !== seed || drafted.turn !== turn) {
    const parts = [200, 0, 2000, 800, 0].map((length, place) => {
      const random = randomFor(seed, turn, place);
      return { id: uuid(random), content: prose(random, length) };
    });
    drafted = { seed, turn, parts };
  }
  return drafted.parts;
}

/** The messages of each turn, counted from 1. They depend on nothing but the seed and the turn. */
export function chatScript({ seed = 1, ids = "given" }: ChatOptions = {}) {
  const fields = (turn: number, place: number) => {
    const { id, content } = draft(seed, turn)[place];
    return ids === "given" ? { content, id } : { content };
  };
  const callId = (turn: number): string => `call_${draft(seed, turn)[4].id.slice(-12)}`;
  return {
    question: (turn: number) => new HumanMessage(fields(turn, 0)),
    call: (turn: number) =>
      new AIMessage({ ...fields(turn, 1), tool_calls: [{ id: callId(turn), name: "search", args: { turn } }] }),
    result: (turn: number) => new ToolMessage({ ...fields(turn, 2), tool_call_id: callId(turn) }),
    answer: (turn: number) => new AIMessage(fields(turn, 3)),
  };
}

/** The last turn with a tool call. It is read from the call, so that a list which lost its start still tells. */
export function lastTurnOf(messages: readonly BaseMessage[]): number {
  const call = messages.findLast((message) => (message as AIMessage).tool_calls?.length) as AIMessage | undefined;
  return (call?.tool_calls?.[0]?.args.turn as number | undefined) ?? 0;
}

/** What the model says next: a tool call after a question, and an answer after a result. */
export function replyTo(messages: readonly BaseMessage[], script: ReturnType<typeof chatScript>): AIMessage {
  const turn = lastTurnOf(messages);
  return messages.at(-1)?.type === "tool" ? script.answer(turn) : script.call(turn + 1);
}

/** The graph, not yet compiled. Its nodes keep no state, so a thread can go on in another graph or isolate. */
export function chatBuilder(options: ChatOptions = {}) {
  const script = chatScript(options);
  // Both states hold the same values, so one type serves for both graphs.
  const delta = Annotation.Root({ messages: new DeltaChannel(messagesDeltaReducer) });
  const state = options.delta ? (delta as unknown as typeof MessagesAnnotation) : MessagesAnnotation;
  return new StateGraph(state)
    .addNode("model", ({ messages }) => ({ messages: [replyTo(messages, script)] }))
    .addNode("tools", ({ messages }) => ({ messages: [script.result(lastTurnOf(messages))] }))
    .addEdge(START, "model")
    .addConditionalEdges("model", ({ messages }) => (messages.at(-1)?.text ? END : "tools"), ["tools", END])
    .addEdge("tools", "model");
}

/** One thread of the chat on a saver. */
export function chat(checkpointer: BaseCheckpointSaver, options: ChatOptions & { readonly threadId?: string } = {}) {
  const { threadId = "chat" } = options;
  const graph = chatBuilder(options).compile({ checkpointer });
  const config = { configurable: { thread_id: threadId } };
  const script = chatScript(options);
  const input = (turn: number) => ({ messages: [script.question(turn)] });
  const turn = async (turn: number): Promise<BaseMessage[]> => (await graph.invoke(input(turn), config)).messages;
  return {
    graph,
    threadId,
    config,
    input,
    turn,
    /** Plays the turns from `first` to `last`, and resolves to the messages after them. */
    play: async (last: number, first = 1): Promise<BaseMessage[]> => {
      for (let next = first; next < last; next++) await turn(next);
      return turn(last);
    },
    /** The messages as the saver has them. */
    read: async (): Promise<BaseMessage[]> => (await graph.getState(config)).values.messages ?? [],
  };
}

/** What a thread holds after so many turns. */
export function expectedMessages(turns: number, options: ChatOptions = {}): BaseMessage[] {
  const { question, call, result, answer } = chatScript(options);
  return Array.from({ length: turns }, (_, i) => [question, call, result, answer].map((make) => make(i + 1))).flat();
}

/** The size that storage is compared with. */
export function transcriptSize(messages: readonly BaseMessage[]): number {
  return JSON.stringify(messages).length;
}

/** Throws unless the lists agree in class, text, tool calls, and id where one is expected. */
export function assertSameMessages(actual: readonly BaseMessage[], expected: readonly BaseMessage[]): void {
  if (actual.length !== expected.length) throw new Error(`Found ${actual.length} messages of ${expected.length}.`);
  expected.forEach((wanted, i) => {
    const describe = (message: BaseMessage | undefined): string => {
      const { type, content, id, tool_calls, tool_call_id } = message as AIMessage & Pick<ToolMessage, "tool_call_id">;
      const calls = tool_calls?.map((call) => [call.id, call.name, call.args]);
      return JSON.stringify([
        message instanceof wanted.constructor,
        type,
        wanted.id && id,
        calls,
        tool_call_id,
        content,
      ]);
    };
    const [found, right] = [describe(actual[i]), describe(wanted)];
    if (found !== right) throw new Error(`Message ${i} is ${found.slice(0, 200)}, not ${right.slice(0, 200)}.`);
  });
}
