// What serving a chat costs beside a plain `invoke`. The tests and the benchmark share it.
import { D1Saver } from "langgraph-checkpoint-edge/d1";
import { DurableObjectSaver, recoveryAlarm } from "langgraph-checkpoint-edge/durable-object";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { type D1Cost, type Database, metered } from "./d1-meter.js";
import { prose, randomFor } from "./prose.js";
import { backgroundWork, chatAgent, serve, userInput } from "./server.js";

const THREAD = "chat";
const CONFIG = { configurable: { thread_id: THREAD } };

/** A question to which `chatAgent` replies with so many tokens. It starts its reply with two of its own. */
export function questionFor(tokens: number, turn: number): string {
  const words = prose(randomFor(9, turn), tokens * 20).match(/\w+/g) ?? [];
  return ["Say", ...words.slice(0, tokens - 3)].join(" ");
}

/** Streams a turn as `useStream` does, and throws unless the whole reply arrives. Resolves to when its tokens came. */
export async function streamTurn({ runs }, threadId: string, question: string) {
  const start = performance.now();
  const payload = { input: userInput(question), streamMode: ["values", "messages-tuple"] };
  const tokens: string[] = [];
  let first = 0;
  for await (const { event, data } of runs.stream(threadId, "agent", payload)) {
    if (event === "error") throw new Error(data.message);
    if (event === "messages" && tokens.push(data[0].content) === 1) first = performance.now();
  }
  const end = performance.now();
  if (tokens.join("") !== `You said: ${question}`) throw new Error(`The reply was "${tokens.join("")}".`);
  return { firstMs: first - start, tokensPerSecond: ((tokens.length - 1) * 1000) / (end - first) };
}

/** A server, and a way to wait for the work that outlasts its responses, such as deleting logs. */
function serveToEnd(saver, hook?) {
  const { waitUntil, settled } = backgroundWork();
  return { client: serve(saver, { hook, waitUntil }).client, settled };
}

export async function bytesAfter(turns: number): Promise<{ served: number; plain: number }> {
  const [served, plain] = [new InMemorySaver(), new InMemorySaver()];
  const { client, settled } = serveToEnd(served);
  const graph = chatAgent().compile({ checkpointer: plain });
  await client.threads.create({ threadId: THREAD });
  for (let turn = 1; turn <= turns; turn++) {
    await streamTurn(client, THREAD, questionFor(100, turn));
    await graph.invoke(userInput(questionFor(100, turn)), CONFIG);
  }
  await settled();
  return { served: (await served.usage()).bytes, plain: (await plain.usage()).bytes };
}

/** A reply of 500 tokens in 10 seconds, or a short one. */
async function reply(saver, how: "served" | "plain", isLong: boolean): Promise<void> {
  const [question, tokenMs] = isLong ? [questionFor(500, 1), 20] : ["Hello", 0];
  let due: number | undefined;
  // Each token has a fixed time, so that a slow machine does not make the reply longer.
  const hook = (): Promise<void> => {
    due = (due ?? Date.now() - tokenMs) + tokenMs;
    return new Promise((resolve) => setTimeout(resolve, (due as number) - Date.now()));
  };
  if (how === "plain") {
    await chatAgent(hook).compile({ checkpointer: saver }).invoke(userInput(question), CONFIG);
    return;
  }
  const { client, settled } = serveToEnd(saver, hook);
  await streamTurn(client, THREAD, question);
  await settled();
}

/** The cost of a thread's second turn, which has a long reply, with a new saver for each request. */
export async function costOfLongReply(real: Database, tablePrefix: string, how: "served" | "plain"): Promise<D1Cost> {
  await new D1Saver(real, { tablePrefix }).updateThread(THREAD, {});
  await reply(new D1Saver(real, { tablePrefix }), how, false);
  const { database, cost } = metered(real);
  await reply(new D1Saver(database, { tablePrefix }), how, true);
  return cost;
}

/** The rows that such a turn writes in a Durable Object with a recovery alarm. Each change of the alarm is billed as one. */
export async function rowsOfLongReply(real): Promise<number> {
  let rows = 0;
  let alarm: number | null = null;
  const storage = {
    sql: {
      exec(query: string, ...values: unknown[]) {
        const cursor = real.sql.exec(query, ...values);
        const found = cursor.toArray();
        rows += cursor.rowsWritten;
        return { toArray: () => found };
      },
    },
    transactionSync: (closure) => real.transactionSync(closure),
    sync: () => real.sync(),
    // Kept here, since the object has no handler for it.
    getAlarm: async () => alarm,
    setAlarm: async (time: number) => void (rows++, (alarm = time)),
    deleteAlarm: async () => void (rows++, (alarm = null)),
  };
  const saver = new DurableObjectSaver(storage);
  recoveryAlarm(saver, async () => {});
  await saver.updateThread(THREAD, {});
  await reply(saver, "served", false);
  rows = 0;
  await reply(saver, "served", true);
  return rows;
}
