// A long chat with an image, behind a server. Its client is in another process, so that only the server is timed.
import { HumanMessage } from "@langchain/core/messages";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { chat } from "../../test/support/chat-workload.js";
import { randomFor } from "../../test/support/prose.js";
import { serve } from "../hosts/serve.js";

const { graph, threadId, config, input, play } = chat(new InMemorySaver());
const server = agentServer({ agent: graph });
const thread = durableThread(graph, threadId);

const methods = {
  async start(turns: number): Promise<void> {
    await play(3);
    const url = `data:image/png;base64,${Buffer.from(randomFor(5).bytes(750_000)).toString("base64")}`;
    const image = new HumanMessage({ content: [{ type: "image_url", image_url: { url } }] });
    await graph.updateState(config, { messages: [image, ...input(0).messages] }, "model");
    await play(turns, 4);
  },

  async invoke(turn: number): Promise<number> {
    const update = input(turn);
    const start = performance.now();
    await thread.invoke(update);
    return performance.now() - start;
  },

  async fetch(url: string, init: { method: string; headers: [string, string][]; body: string }) {
    const start = performance.now();
    const response = await server.fetch(new Request(url, init));
    const body = await response.arrayBuffer();
    return { ms: performance.now() - start, headers: [...response.headers], text: Buffer.from(body).toString() };
  },
};

export type LongTurnJob = typeof methods;
serve(methods);
