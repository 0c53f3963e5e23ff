import { AIMessage, type BaseMessage, HumanMessage } from "@langchain/core/messages";
import { emptyCheckpoint } from "@langchain/langgraph-checkpoint";
import { InMemorySaver } from "../../../../adapters/memory/index.js";

/** An export of a thread that has these states, one checkpoint for each. */
export async function exportOf(title: unknown, states: Iterable<Record<string, unknown>>): Promise<Buffer> {
  const saver = new InMemorySaver();
  let config: object = { configurable: { thread_id: "file" } };
  let step = 0;
  for (const channel_values of states) {
    const checkpoint = { ...emptyCheckpoint(), channel_values };
    config = await saver.put(config, checkpoint, { source: "loop", step: step++, parents: {} }, {});
  }
  await saver.updateThread("file", { title });
  return Buffer.from(await new Response(saver.exportThread("file")).arrayBuffer());
}

/** The state of a chat after each of its turns. Replies differ in height, as real ones do. */
export function* turns(count: number): Generator<{ messages: BaseMessage[] }> {
  const messages: BaseMessage[] = [];
  for (let turn = 1; turn <= count; turn++) {
    messages.push(new HumanMessage({ id: `q${turn}`, content: `Question ${turn}` }));
    messages.push(new AIMessage({ id: `a${turn}`, content: `Answer ${turn}.${"\nAnd more.".repeat(turn % 4)}` }));
    yield { messages };
  }
}
