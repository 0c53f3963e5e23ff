// The same commands go to our server and to LangChain's embed server, and their protocol v2 events are compared.
import { MemorySaver } from "@langchain/langgraph-checkpoint";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { expect, it } from "vitest";
import { embedConnection } from "../support/embed.js";
import { wire } from "../support/protocol.js";
import { chatAgent, serve, transcript } from "../support/server.js";

const THREAD = "0190a000-0000-7000-8000-000000000001";

/** An event without its ids and times, and with messages as text, since the embed server leaves out empty fields. */
function essence({ method, params: { namespace, node, data } }) {
  const where = namespace.map((segment) => segment.split(":")[0]).join("/");
  const parts = {
    values: () => transcript(data),
    // We send `{ node, values }`, as @langchain/protocol defines it. The embed server sends the values alone.
    updates: () => [node, transcript(data.values ?? data)],
    messages: () => [data.event, data.delta, data.content],
    checkpoints: () => [data.step, data.source, "parent_id" in data],
    tasks: () => [data.name, "result" in data],
    "input.requested": () => data.payload,
    "input.answered": () => data.interrupt_ids.length,
  };
  return [method, where, parts[method]?.() ?? data];
}

async function converse(connection, text: string) {
  const { listen, start, command } = wire(connection, THREAD);
  const stream = await listen();
  expect(await start(text)).toMatchObject({ type: "success", id: 7, result: { run_id: expect.any(String) } });
  await stream.ended();
  for (const { interrupt_id } of stream.data("input.requested")) {
    expect(await command("input.respond", { interrupt_id, namespace: [], response: "yes" })).toMatchObject({
      type: "success",
    });
    await stream.ended(2);
  }
  const events = stream.events.map(essence);
  // We report an interrupt later, when the thread is free to take its answer.
  const isRequest = ([method]: unknown[]) => method === "input.requested";
  return { requests: events.filter(isRequest), others: events.filter((event) => !isRequest(event)) };
}

it.each(["hello there", "pay", "research cats", "research cats?", "fail"])(
  "gives the same events for %j",
  async (text) => {
    const theirs = await converse(embedConnection({ agent: chatAgent().compile() }, new MemorySaver()), text);
    const ours = await converse(serve(new InMemorySaver()).server.connection, text);
    if (text === "fail") {
      // We add the saved state, which replaces whatever was streamed in vain, and the error's message.
      const failed = theirs.others.pop()[2];
      theirs.others.push(["values", "", ["human: fail"]], ["lifecycle", "", { ...failed, error: "The model failed." }]);
    }
    expect(ours).toEqual(theirs);
  },
);
