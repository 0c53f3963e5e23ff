// The operations that run a graph. Each starts its call and does not wait for it.
import { Command } from "@langchain/langgraph/web";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { marksIn, REFUSED, REQUESTS } from "./graph.js";

/** What a run may meet when its thread is stopped, deleted or replaced, or its question answered, just before or under it. */
const EXPECTED_CODES = ["aborted", "lease_lost", "unknown_interrupt", "unfinished_run", "conflict", "thread_busy"];

/** What a claim or a pass may meet until the network heals. */
export const OUT_OF_REACH = ["offline", "refused", "wrong_hub"];

export const isInjected = (error) => Boolean(error) && (/Injected/.test(error.message) || isInjected(error.cause));

/** `call` gets the graph or its durable thread, and a config. `given` are the marks of its input or answers. */
function run({ world, site, process, threadId }, { label, given = [], isPlain, forks, call }) {
  const { ledger } = world;
  const number = ++ledger.runs;
  let seen = [];
  let succeeded = false;
  // A fork that did not end can be finished by any later run.
  const mayFork = Boolean(forks) || site.openForks.has(threadId);
  // A prune may remove the old branch before the fork's first node.
  const before = mayFork ? site.marksInHistory(threadId) : [];
  const noteFork = async () => {
    if (!mayFork) return;
    const own = new Set([...seen, ...given]);
    ledger.leaveBehind([...(await before), ...(await site.marksInHistory(threadId))].filter((mark) => !own.has(mark)));
  };
  const end = async () => {
    site.running.delete(threadId);
    if (forks && !succeeded) site.openForks.add(threadId);
    record.wasCut ||= process.isDead;
    record.stored = succeeded ? undefined : new Set(await site.marksInHistory(threadId));
    await noteFork();
  };
  const onNode = async (log) => {
    seen = marksIn(log);
    if (mayFork) await noteFork();
  };
  const record = { site, process, threadId, onNode, wasCut: false, stored: undefined };
  world.runs.set(number, record);
  site.running.set(threadId, end);
  // LangGraph 1.4.0 takes even an undefined `checkpoint_id` for a replay. Only a durable thread guards against that.
  const from = isPlain && !forks ? {} : { checkpoint_id: forks };
  const config = { configurable: { thread_id: threadId, run: number, ...from } };
  const thread = durableThread(process.graph, threadId, { onUnfinished: "supersede", leaseMs: 2000 });
  const play = async () => {
    try {
      const state = await call(isPlain ? process.graph : thread, config);
      succeeded = true;
      if (!state || process.isDead) return undefined;
      // The state of an interrupted run includes pending writes, which the next input may drop.
      const lasting = state.log?.filter((entry) => !state.__interrupt__ || !entry.includes(" saw "));
      seen = marksIn(state.log);
      ledger.acknowledge(marksIn(lasting), seen);
      return `${seen.join("")}${state.__interrupt__ ? " interrupted" : ""}`;
    } catch (error) {
      record.wasCut ||= isInjected(error) || ["aborted", "lease_lost"].includes(error?.code);
      throw error;
    } finally {
      if (!process.isDead) await end();
    }
  };
  const explains = (error) =>
    EXPECTED_CODES.includes(error?.code) ||
    isInjected(error) ||
    /Planned (failure|refusal)/.test(error?.message) ||
    (!world.isHealed && OUT_OF_REACH.includes(error?.code)) ||
    (forks && /no checkpoint .* to start from/.test(error?.message));
  return world.track(
    site,
    process,
    `${label} on ${world.nameOf(threadId)}${isPlain ? " plainly" : ""}`,
    play,
    explains,
  );
}

const picksPlain = ({ world: { setup }, random }) => setup.plainRuns && random.below(2) === 0;

export function send(scene, forks?, request = scene.random.pick(REQUESTS)) {
  const mark = scene.world.newMark();
  return run(scene, {
    label: `${forks ? "fork" : "send"} ${mark} ${request}`,
    given: [mark],
    isPlain: picksPlain(scene),
    forks,
    call: (runner, config) => runner.invoke({ log: [`${mark} ${request}`] }, config),
  });
}

/** Sends a message that the graph refuses once the run has stored it. */
export async function regret(scene) {
  if ((await durableThread(scene.site.graph, scene.threadId).status()).state !== "idle") return;
  if ((await scene.site.log(scene.threadId)).length === 0) return;
  const call = (thread, config) => thread.invoke({ log: [`- ${REFUSED}`] }, config);
  await scene.world.finish(run(scene, { label: "send what is refused", call }));
}

/** Sends a message from the end of any earlier turn, on any branch. */
export async function fork(scene) {
  const history = await scene.site.history(scene.threadId, "");
  const ends = history.flatMap(({ metadata, parentConfig }) => (metadata.source === "input" && parentConfig) || []);
  const ids = ends.map(({ configurable }) => configurable.checkpoint_id);
  void send(scene, scene.random.pick(ids.filter((id) => history.some(({ checkpoint }) => checkpoint.id === id))));
}

/** Stops a run that is under way on any site. */
export function stop({ world, random }) {
  const running = world.sites.flatMap((site) => [...site.running.keys()].map((threadId) => ({ site, threadId })));
  const { site, threadId } = random.pick(running) ?? {};
  if (!site) return;
  const process = site.process();
  const call = () => durableThread(process.graph, threadId, { leaseMs: 2000 }).stop();
  void world.track(site, process, `stop ${world.nameOf(threadId)}`, call, isInjected);
}

export function resume(scene) {
  return run(scene, { label: "resume", call: (thread, config) => thread.resume(config) });
}

export function recover(scene) {
  return run(scene, { label: "recover", call: (thread, config) => thread.recover(config).then(() => undefined) });
}

/** Answers one or all of the open interrupts. With none open, it continues an unfinished run, or sends a message. */
export async function answer(scene) {
  const { world, site, threadId, random } = scene;
  const { state, interrupts } = await durableThread(site.graph, threadId).status();
  if (state === "idle" || state === "empty") return void send(scene);
  if (interrupts.length === 0) return void resume(scene);
  const chosen = random.below(2) ? interrupts : [random.pick(interrupts)];
  const answers = Object.fromEntries(chosen.map(({ id }) => [id, world.newMark()]));
  const [given, isPlain] = [Object.values(answers), picksPlain(scene)];
  void run(scene, {
    label: `answer ${given.join("")} of ${interrupts.length}`,
    given,
    isPlain,
    call: (runner, config) =>
      isPlain ? runner.invoke(new Command({ resume: answers }), config) : runner.answer(answers, config),
  });
}
