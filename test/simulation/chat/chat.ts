import { CONFIG } from "../../support/runs.js";
import { seeded } from "../../support/seeded.js";
import { GUARDS } from "./agent.js";
import { OPERATIONS, say, track } from "./operations.js";
import { Tab } from "./tab.js";
import { World } from "./world.js";

/** Chats are short, since a fault needs few operations to show, and a long history only costs time. */
export const OPERATIONS_PER_CHAT = 16;
/** The most events between two operations. A turn with tools takes about 100. */
const GAPS = [3, 15, 15, 40, 40, 100, Infinity];

async function play(world, random) {
  const open = (name) => Object.assign(new Tab(world, random.pick(["interrupt", "interrupt", "queue"])), { name });
  const tabs = [open("A"), open("B")];
  const reopen = (dead) => (tabs[tabs.indexOf(dead)] = open(dead.name));
  const scene = () => ({ world, random, tabs, reopen, tab: random.pick(tabs) });
  const isQuiet = () => tabs.every((tab) => tab.open === 0);

  for (let i = 0; i < OPERATIONS_PER_CHAT && world.failures.length === 0; i++) {
    await random.pick(OPERATIONS)(scene());
    const gap = random.pick(GAPS);
    await world.clock.run(gap === Infinity ? gap : random.below(gap), isQuiet);
  }
  await world.clock.run(Infinity, isQuiet);

  // Whatever has happened, one more message must get its reply. It asks the subagent, so that both models see it.
  const last = scene();
  Object.assign(last.tab, { modelFaults: [], storeFaults: [] });
  const name = world.newName();
  world.inputs.push(name);
  const sendLast = async () => {
    const { messages } = await last.tab.thread.invoke(say(name, "ask"));
    const [result, reply] = messages.slice(-2).map(({ text }) => text);
    if (reply !== `re ${name}` || !result.startsWith("re "))
      world.fail(`The last message got "${result}", "${reply}".`);
  };
  track(last, `send "${name} ask" last`, sendLast, []);
  await world.clock.run(Infinity, isQuiet);
  const { state } = await world.observer.status();
  if (state !== "idle") world.fail(`The thread ends ${state}.`);
  world.checkHistory((await world.agent.graph.getState(CONFIG)).values);
}

/** Plays the chat that a seed decides, and resolves to its log. If a check fails, it throws with the seed and log. */
export async function simulateChat(seed) {
  const random = seeded(seed);
  const setup = {
    hold: random.pick(["lock", "lease"]),
    notices: random.pick([true, false]),
    guard: random.pick(Object.keys(GUARDS)),
    state: random.pick(["plain", "delta"]),
  };
  const world = new World(random.below(2 ** 30), setup);
  await world.clock.control(() => play(world, random)).catch((error) => world.fail(error.stack));
  if (world.failures.length === 0) return world.log;
  throw new Error([`Seed ${seed} ${JSON.stringify(setup)}: ${world.failures[0]}`, ...world.log].join("\n"));
}
