import { setTimeout as sleep } from "node:timers/promises";
import { AIMessage } from "@langchain/core/messages";
import { interrupt, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { Client } from "@langchain/langgraph-sdk";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { agentServer } from "langgraph-checkpoint-edge/server";

const builder = new StateGraph(MessagesAnnotation)
  .addNode("reply", async ({ messages }, { signal }) => {
    const { text } = messages.at(-1);
    if (text === "fail") throw new Error("It broke.");
    if (text === "hang") await sleep(60_000, undefined, { signal });
    if (text === "ask") for (const question of ["First?", "Second?"]) interrupt(question);
    return { messages: [new AIMessage(`re ${text}`)] };
  })
  .addEdge(START, "reply");

/** A server in memory, whose default agent replies, or does as its message says: "fail", "hang" or "ask". */
export function setUp(options = {}, graph = builder) {
  const agent = graph.compile({ checkpointer: new InMemorySaver() });
  const { connection } = agentServer({ agent }, { retry: false, onError: () => {}, ...options });
  return { agent, connection, client: new Client(connection) };
}
