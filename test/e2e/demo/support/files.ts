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
export function* turns(count: number, branch = ""): Generator<{ messages: BaseMessage[] }> {
  const messages: BaseMessage[] = [];
  for (let turn = 1; turn <= count; turn++) {
    messages.push(new HumanMessage({ id: `${branch}q${turn}`, content: `Question ${turn}` }));
    messages.push(
      new AIMessage({ id: `${branch}a${turn}`, content: `Answer ${turn}.${"\nAnd more.".repeat(turn % 4)}` }),
    );
    yield { messages };
  }
}

/** An export of a chat of `long` turns, which then forks at its start and goes on for `short` turns. */
export async function branchedExport(title: string, long: number, short: number): Promise<Buffer> {
  const saver = new InMemorySaver();
  const put = (config, messages, step) =>
    saver.put(
      config,
      { ...emptyCheckpoint(), channel_values: { messages } },
      { source: "loop", step, parents: {} },
      {},
    );
  const root = await put({ configurable: { thread_id: "file" } }, [], -1);
  for (const [branch, count] of Object.entries({ long, short })) {
    let [config, step] = [root, 0];
    for (const { messages } of turns(count, branch)) config = await put(config, messages, step++);
  }
  await saver.updateThread("file", { title });
  return Buffer.from(await new Response(saver.exportThread("file")).arrayBuffer());
}
