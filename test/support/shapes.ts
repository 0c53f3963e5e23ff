// Threads that do more than append, for the budget tests and the benchmark.
import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { type BaseMessage, HumanMessage, RemoveMessage } from "@langchain/core/messages";
import type { ChatResult } from "@langchain/core/outputs";
import { Annotation, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph/web";
import { createAgent, createMiddleware, tool } from "langchain";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { z } from "zod";
import {
  assertSameMessages,
  chat,
  chatBuilder,
  chatScript,
  expectedMessages,
  replyTo,
  transcriptSize,
} from "./chat-workload.js";
import { prose, randomFor } from "./prose.js";

const TURNS = 200;
const config = { configurable: { thread_id: "chat" } };
const script = chatScript();
const turns = Array.from({ length: TURNS }, (_, i) => i + 1);

/** What a thread must hold at its end, and the size as JSON of each message or file that it gained or had replaced. */
interface Played {
  readonly changed: number;
  readonly messages?: BaseMessage[];
  readonly files?: Record<string, string>;
}

async function slidingWindow(saver: EdgeSaver): Promise<Played> {
  const { graph } = chat(saver);
  let messages: BaseMessage[] = [];
  for (const turn of turns) {
    const removals = messages.slice(0, -16).map(({ id }) => new RemoveMessage({ id: String(id) }));
    ({ messages } = await graph.invoke({ messages: [...removals, script.question(turn)] }, config));
  }
  const all = expectedMessages(TURNS);
  return { changed: transcriptSize(all), messages: all.slice(-20) };
}

/** Each turn rewrites a question from the first half of the thread, so the list ends up in many pieces. */
async function earlyEdit(saver: EdgeSaver): Promise<Played> {
  const { graph } = chat(saver);
  const random = randomFor(2);
  const messages = expectedMessages(TURNS);
  let changed = transcriptSize(messages);
  await chat(saver).turn(1);
  for (const turn of turns.slice(1)) {
    const place = 4 * random.below(turn >> 1);
    const edit = { id: String(messages[place].id), content: prose(random, 200) };
    messages[place] = new HumanMessage(edit);
    changed += transcriptSize([messages[place]]);
    await graph.invoke({ messages: [new HumanMessage(edit), script.question(turn)] }, config);
  }
  return { changed, messages };
}

/** Each answer is given twice, from the same checkpoint, and the thread goes on from the second. */
async function regenerate(saver: EdgeSaver): Promise<Played> {
  const first = chat(saver);
  const second = chat(saver, { seed: 2 });
  const messages = expectedMessages(TURNS);
  let changed = transcriptSize(messages);
  for (const turn of turns) {
    await first.turn(turn);
    await second.graph.invoke(null, (await saver.getTuple(config))?.parentConfig);
    messages[4 * turn - 1] = chatScript({ seed: 2 }).answer(turn);
    changed += transcriptSize([messages[4 * turn - 1]]);
  }
  return { changed, messages };
}

async function fileRecord(saver: EdgeSaver): Promise<Played> {
  const random = randomFor(3);
  const files = Object.fromEntries(Array.from({ length: 50 }, (_, i) => [`file-${i}.md`, prose(random, 20_000)]));
  let changed = JSON.stringify(files).length;
  const State = Annotation.Root({
    files: Annotation<Record<string, string>>({ reducer: (old, edits) => ({ ...old, ...edits }), default: () => ({}) }),
  });
  let steps = 0;
  const edit = () => {
    const edits = { [`file-${random.below(50)}.md`]: prose(random, 20_000) };
    Object.assign(files, edits);
    changed += JSON.stringify(edits).length;
    steps++;
    return { files: edits };
  };
  await new StateGraph(State)
    .addNode("edit", edit)
    .addEdge(START, "edit")
    .addConditionalEdges("edit", () => (steps < TURNS ? ["edit"] : []))
    .compile({ checkpointer: saver })
    .invoke({ files: { ...files } }, { ...config, recursionLimit: TURNS + 1 });
  return { changed, files };
}

async function earlyImage(saver: EdgeSaver): Promise<Played> {
  const data = Buffer.from(randomFor(4).bytes(750_000)).toString("base64");
  const image = () => new HumanMessage({ id: "image", content: [{ type: "image", mimeType: "image/png", data }] });
  const thread = chat(saver);
  await thread.graph.invoke({ messages: [image(), script.question(1)] }, config);
  await thread.play(TURNS, 2);
  const messages = [image(), ...expectedMessages(TURNS)];
  return { changed: transcriptSize(messages), messages };
}

async function subgraph(saver: EdgeSaver): Promise<Played> {
  const graph = new StateGraph(MessagesAnnotation)
    .addNode("chat", chatBuilder().compile())
    .addEdge(START, "chat")
    .compile({ checkpointer: saver });
  for (const turn of turns) await graph.invoke({ messages: [script.question(turn)] }, config);
  const messages = expectedMessages(TURNS);
  return { changed: transcriptSize(messages), messages };
}

class ScriptedModel extends BaseChatModel {
  _llmType(): string {
    return "scripted";
  }

  override bindTools(): this {
    return this;
  }

  async _generate(messages: BaseMessage[]): Promise<ChatResult> {
    const message = replyTo(messages, script);
    return { generations: [{ message, text: message.text }] };
  }
}

async function agentWithHook(saver: EdgeSaver): Promise<Played> {
  const search = tool(({ turn }) => script.result(turn).text, {
    name: "search",
    description: "Looks something up.",
    schema: z.object({ turn: z.number() }),
  });
  // A hook that hands back the state, as one that edits it does, makes the whole list a pending write.
  const hook = createMiddleware({ name: "hook", afterModel: ({ messages }) => ({ messages }) });
  const model = new ScriptedModel({});
  const agent = createAgent({ model, tools: [search], middleware: [hook], checkpointer: saver });
  for (const turn of turns) await agent.invoke({ messages: [script.question(turn)] }, config);
  return { changed: transcriptSize(expectedMessages(TURNS)), messages: expectedMessages(TURNS, { ids: "reducer" }) };
}

export const SHAPES = {
  "a sliding window of 20 messages": slidingWindow,
  "an early message edited each turn": earlyEdit,
  "a fork each turn": regenerate,
  "50 files of 20 kB, one changed each step": fileRecord,
  "a 1 MB image in an early message": earlyImage,
  "the chat as a subgraph": subgraph,
  "createAgent with an afterModel hook": agentWithHook,
};

export type ShapeName = keyof typeof SHAPES;

export interface ShapeSize {
  readonly bytes: number;
  readonly checkpoints: number;
  readonly changed: number;
  /** Three times what changed, and 1 kB for each checkpoint. */
  readonly budget: number;
}

/** Plays a shape in memory, and throws unless another saver then reads the right state. */
export async function measureShape(name: ShapeName): Promise<ShapeSize> {
  const backend = new MemoryBackend();
  const { changed, messages, files } = await SHAPES[name](new EdgeSaver(backend));
  const reader = new EdgeSaver(backend);
  const values = (await reader.getTuple(config))?.checkpoint.channel_values;
  if (messages) assertSameMessages(values?.messages as BaseMessage[], messages);
  if (JSON.stringify(values?.files) !== JSON.stringify(files)) throw new Error("The files read back differ.");
  const { bytes, checkpoints } = await reader.usage();
  return { bytes, checkpoints, changed, budget: 3 * changed + 1000 * checkpoints };
}
