import { Client } from "@langchain/langgraph-sdk";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { vi } from "vitest";
import { CONFIG, THREAD } from "../../support/runs.js";
import { seeded } from "../../support/seeded.js";
import { GUARDS } from "./agent.js";
import { checkReply, track } from "./calls.js";
import { readAll } from "./clients.js";
import { mayBeAbandoned } from "./model.js";
import { pickOperations, say, strategyOf } from "./operations.js";
import { Tab } from "./tab.js";
import { World } from "./world.js";

/** Chats are short, since a fault needs few operations to show, and a long history only costs time. */
export const OPERATIONS_PER_CHAT = 16;
/** The most events between two operations. A turn with tools takes about 100. */
const GAPS = [3, 15, 15, 40, 40, 100, Infinity];

async function play(world, random) {
  const open = (name) => Object.assign(new Tab(world, random.pick(["interrupt", "interrupt", "queue"])), { name });
  const tabs = ["A", "B", "C"].slice(0, 2 + random.below(2)).map(open);
  const reopen = (dead) => (tabs[tabs.indexOf(dead)] = open(dead.name));
  const scene = () => ({ world, random, tabs, reopen, tab: random.pick(tabs) });
  const operations = pickOperations(random);
  const isQuiet = () => tabs.every((tab) => !tab.isBusy);
  const isStill = () => isQuiet() && tabs.every((tab) => tab.background === 0);

  for (let i = 0; i < OPERATIONS_PER_CHAT && world.failures.length === 0; i++) {
    // An operation with no run to act on gives way to another.
    while ((await random.pick(operations)(scene())) === false);
    const gap = random.pick(GAPS);
    await world.clock.run(gap === Infinity ? gap : random.below(gap), isQuiet);
  }
  await world.clock.run(Infinity, isStill);
  if (world.failures.length > 0) return;
  requireEnded(world, "with nothing in its way", mayBeAbandoned);

  const last = scene();
  const { tab } = last;
  const { model } = world;
  Object.assign(tab, { modelFaults: [], storeFaults: [] });
  // A run that waits is left to its owner for a lease, so it can take a recovery for each.
  for (let recovers = random.below(2); recovers && world.failures.length === 0; recovers = model.unfinished.length) {
    const [next] = model.unfinished;
    vi.advanceTimersByTime(2500);
    const recover = random.pick([() => tab.server.recover(THREAD), () => tab.thread.recover()]);
    track(last, "recover last", {}, recover);
    await world.clock.run(Infinity, isStill);
    requireEnded(world, "after a recovery", (run) => run !== next);
  }

  // Whatever has happened, one more message must get its reply. It asks the subagent, so that both models see it.
  const name = world.newName();
  const facts = { name, request: "ask", strategy: strategyOf(tab), mustSucceed: true };
  track(last, `send "${name} ask" last`, facts, async (call) => {
    const state = await tab.thread.invoke(say(name, "ask"));
    checkReply(world, call, state);
    const result = state.messages.at(-2).text;
    if (state.__interrupt__ || !result.startsWith("re ")) world.fail(`The last message got "${result}".`);
  });
  await world.clock.run(Infinity, isQuiet);
  requireEnded(world, "after the last message");
  const { state } = await world.observer.status();
  if (state !== "idle") world.fail(`The thread ends ${state}.`);
  world.checkState((await world.agent.graph.getState(CONFIG)).values);
  await world.checkStore();
  await readAll(world, new Client({ ...agentServer({ agent: world.agent }).connection, apiKey: null }));
  await world.checkRemoval();
}

function requireEnded(world, when, isExcused = (_run) => false) {
  const run = world.model.unfinished.find((each) => !isExcused(each));
  if (run) world.fail(`${run.call.label} is unfinished ${when}.`);
}

/** Plays the chat that a seed decides, and resolves to its log. If a check fails, it throws with the seed and log. */
export async function simulateChat(seed) {
  const random = seeded(seed);
  const setup = {
    hold: random.pick(["lock", "lease"]),
    notices: random.pick([true, false]),
    guard: random.pick(Object.keys(GUARDS)),
    state: random.pick(["plain", "delta"]),
    keepLast: random.pick([undefined, undefined, 1, 6]),
    servedInFour: random.pick([0, 2, 2, 3, 4]),
  };
  const world = new World(random.below(2 ** 30), setup);
  await world.clock.control(() => play(world, random)).catch((error) => world.fail(error.stack));
  if (world.failures.length === 0) return world.log;
  throw new Error([`Seed ${seed} ${JSON.stringify(setup)}: ${world.failures[0]}`, ...world.log].join("\n"));
}
