import { runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { D1Saver } from "langgraph-checkpoint-edge/d1";
import { DurableObjectSaver } from "langgraph-checkpoint-edge/durable-object";
import { expect, it } from "vitest";
import { assertSameMessages, chat, expectedMessages } from "../support/chat-workload.js";
import { newPrefix } from "../support/cloudflare.js";

const SEEDS = Array.from({ length: 100 }, (_, seed) => seed);
const TURNS = 3;

function inObject(name: string, work) {
  return runInDurableObject(env.SQLITE_OBJECT.getByName(name), (_, { storage }) =>
    work(() => new DurableObjectSaver(storage)),
  );
}

const each = (work) => Promise.all(SEEDS.map(work));

/** Each calls `work(newSaver, seed)` for all threads at once, in the store that `name` picks. */
const STORES = {
  "on D1": (name, work) => each((seed) => work(() => new D1Saver(env.DB, { tablePrefix: name }), seed)),
  "in one Durable Object": (name, work) => inObject(name, (newSaver) => each((seed) => work(newSaver, seed))),
  "in a Durable Object each": (name, work) => each((seed) => inObject(name + seed, (newSaver) => work(newSaver, seed))),
};

/** With a new saver for each turn, as each request makes one. */
async function play(newSaver, seed: number): Promise<void> {
  for (let turn = 1; turn <= TURNS; turn++) {
    const { graph, threadId, input } = chat(newSaver(), { seed, threadId: `${seed}` });
    await durableThread(graph, threadId).invoke(input(turn));
  }
}

async function check(newSaver, seed: number) {
  const messages = await chat(newSaver(), { threadId: `${seed}` }).read();
  assertSameMessages(messages, expectedMessages(TURNS, { seed }));
  return (await newSaver().verify(`${seed}`)).problems;
}

it.for(Object.keys(STORES))("100 threads at once %s lose no turn", { timeout: 600_000 }, async (where) => {
  const name = newPrefix();
  const start = Date.now();
  await STORES[where](name, play);
  // A Worker's clock moves only after I/O.
  await scheduler.wait(0);
  const rate = (1000 * SEEDS.length * TURNS) / (Date.now() - start);
  console.log(`100 threads ${where}, ${TURNS} turns each: ${rate.toFixed(1)} turns a second`);
  expect(await STORES[where](name, check)).toEqual(SEEDS.map(() => []));
});
