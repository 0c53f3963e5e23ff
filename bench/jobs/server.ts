import { setImmediate } from "node:timers/promises";
import { MemorySaver } from "@langchain/langgraph";
import type { Client } from "@langchain/langgraph-sdk";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { embedClient } from "../../test/support/embed.js";
import { chatAgent, serve as serveChat } from "../../test/support/server.js";
import { bytesAfter, questionFor, streamTurn } from "../../test/support/server-costs.js";
import { serve } from "../hosts/serve.js";

/** Each token comes in a task of its own, as it would from a socket. */
const hook = (): Promise<void> => setImmediate();

let client: Client;

const methods = {
  async start(kind: "ours" | "embed"): Promise<void> {
    if (kind === "ours") client = serveChat(new InMemorySaver(), { hook }).client;
    else client = embedClient({ agent: chatAgent(hook).compile() }, new MemorySaver());
  },

  /** The first turn of a new thread, so that the savers' different growth does not count. */
  async reply(tokens: number, seed: number): ReturnType<typeof streamTurn> {
    return streamTurn(client, (await client.threads.create()).thread_id, questionFor(tokens, seed));
  },

  bytesAfter,
};

export type ServerJob = typeof methods;
serve(methods);
