// A Worker on D1 with the limits of a deployed one, which local workerd does not enforce. It runs on the virtual clock.
import { Client } from "@langchain/langgraph-sdk";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { D1Backend } from "../../adapters/d1/backend.js";
import { ScopedBackend } from "../../src/backend/scoped.js";
import { chatAgent } from "./server.js";

const MAX_QUERIES = 50;
const WAIT_UNTIL_MS = 30_000;
const ROUND_TRIP_MS = 20;
const WORD_MS = 200;

export const wait = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));
const never = new Promise(() => {});

/** Calls `onEnd` when the body has ended, or its reader has left. */
function watched(response: Response, signal: AbortSignal, onEnd: () => void): Response {
  if (!response.body) return (onEnd(), response);
  const { readable, writable } = new TransformStream();
  response.body.pipeTo(writable, { signal }).then(onEnd, onEnd);
  return new Response(readable, response);
}

/** `isElsewhere` chooses the requests that reach a second isolate, and `optionsFor` gives those of the server and its `fetch`. The model takes 200 ms for each word. */
export function deployedWorker({
  isElsewhere = (_request: Request): boolean => false,
  optionsFor = (_request: Request): object[] => [],
} = {}) {
  const database = new MemoryBackend();
  const seen = { queries: 0, refusedQueries: 0, modelCalls: 0, contexts: [] as unknown[], errors: [] as unknown[] };

  async function fetch(url, init): Promise<Response> {
    const request = new Request(url, init);
    let isEnded = false;
    // The same rows under another scope's name, so that no hint passes between the two.
    const [rows, options] = isElsewhere(request)
      ? [new ScopedBackend(database, "user")]
      : [database, { scope: "user" }];
    const quota = { ...new D1Backend({ prepare() {}, batch() {} }).quota };
    const query = (name) => async (argument) => {
      if (isEnded) await never;
      seen.queries++;
      if (++quota.used > MAX_QUERIES) seen.refusedQueries++;
      if (quota.used > MAX_QUERIES) throw new Error("Too many API requests by single worker invocation.");
      await wait(ROUND_TRIP_MS);
      return rows[name](argument);
    };
    const backend = { limits: database.limits, quota, read: query("read"), commit: query("commit") };
    const hook = async (point: string, { context }) => {
      if (point === "model") seen.contexts.push(context);
      if (point === "model") seen.modelCalls++;
      await wait(WORD_MS);
      if (isEnded) await never;
    };
    const agent = chatAgent(hook).compile({ checkpointer: new EdgeSaver(backend, options) });
    const [own, caller] = optionsFor(request);
    const server = agentServer({ agent }, { ...own, waitUntil() {}, onError: (error) => seen.errors.push(error) });
    return watched(await server.fetch(request, caller), request.signal, () =>
      setTimeout(() => (isEnded = true), WAIT_UNTIL_MS),
    );
  }

  const apiUrl = `http://${crypto.randomUUID()}.invalid`;
  const client = new Client({ apiUrl, apiKey: null, callerOptions: { fetch, maxRetries: 0 } });
  return { apiUrl, fetch, client, seen };
}

/** A message whose reply takes that long, and the two as a transcript shows them. */
export function turnOf(seconds: number, first: string = "Say") {
  const text = [first, ...Array.from({ length: (seconds * 1000) / WORD_MS - 4 }, (_, i) => `w${i}`)].join(" ");
  return { text, lines: [`human: ${text}`, `ai: You said: ${text}`] };
}
