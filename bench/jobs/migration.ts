// Takes a thread from SqliteSaver and back. It is checked here because only the benchmark installs that saver.
import assert from "node:assert/strict";
import { HumanMessage } from "@langchain/core/messages";
import {
  type BaseCheckpointSaver,
  Command,
  interrupt,
  MessagesAnnotation,
  START,
  StateGraph,
} from "@langchain/langgraph";
import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite";
import { migrate } from "langgraph-checkpoint-edge";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { assertSameMessages, chatBuilder, chatScript, expectedMessages } from "../../test/support/chat-workload.js";
import { serve } from "../hosts/serve.js";

const config = { configurable: { thread_id: "chat" } };
const verdict = (content: string) => new HumanMessage({ id: "verdict", content });

/** The chat as a subgraph, and then a subgraph that asks for a review of the third turn. */
function graphOn(checkpointer: BaseCheckpointSaver) {
  const review = new StateGraph(MessagesAnnotation)
    .addNode("ask", ({ messages }) => (messages.length < 12 ? {} : { messages: [verdict(interrupt("Right?"))] }))
    .addEdge(START, "ask");
  return new StateGraph(MessagesAnnotation)
    .addNode("chat", chatBuilder().compile())
    .addNode("review", review.compile())
    .addEdge(START, "chat")
    .addEdge("chat", "review")
    .compile({ checkpointer });
}

async function historyOf(saver: BaseCheckpointSaver) {
  const tuples = [];
  for await (const { config: own, parentConfig, checkpoint, metadata, pendingWrites } of saver.list(config)) {
    const [ns, parent] = [own.configurable?.checkpoint_ns as string, parentConfig?.configurable?.checkpoint_id];
    const plain: unknown = JSON.parse(JSON.stringify({ checkpoint, metadata, pendingWrites }));
    tuples.push({ ns, parent: parent as string | undefined, plain });
  }
  return tuples;
}

async function roundTrip(): Promise<number> {
  const source = SqliteSaver.fromConnString("source.db");
  const graph = graphOn(source);
  const ask = (turn: number, seed = 1) => ({ messages: [chatScript({ seed }).question(turn)] });
  await graph.invoke(ask(1), config);
  const fork = (await graph.getState(config)).config;
  await graph.invoke(ask(2, 2), config);
  await graph.invoke(ask(2), fork);
  await graph.invoke(ask(3), config);

  const history = await historyOf(source);
  const children = history.filter(({ parent }) => parent === fork.configurable?.checkpoint_id);
  assert.equal(children.length, 2, "The thread has a fork.");
  assert(
    history.some(({ ns }) => ns.startsWith("review:")),
    "The thread has a subgraph.",
  );

  const ours = new InMemorySaver();
  const back = SqliteSaver.fromConnString("back.db");
  await migrate(source, ours);
  await migrate(ours, back);
  for (const saver of [ours, back]) {
    assert.deepEqual(await historyOf(saver), history);
    const { tasks } = await graphOn(saver).getState(config);
    assert.equal(tasks[0]?.interrupts[0]?.value, "Right?");
    const { messages } = await graphOn(saver).invoke(new Command({ resume: "Yes." }), config);
    assertSameMessages(messages, [...expectedMessages(3), verdict("Yes.")]);
  }
  return history.length;
}

const methods = { roundTrip };
export type MigrationJob = typeof methods;
serve(methods);
