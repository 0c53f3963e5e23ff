// What a user, or bad luck, can do to a chat. Each operation starts its calls and does not wait for them.
import { HumanMessage } from "@langchain/core/messages";
import { vi } from "vitest";
import { CONFIG, collect, THREAD } from "../../support/runs.js";
import { checkEvents, checkReply, checkWords, track, wordsIn } from "./calls.js";
import { ask, cancel, read } from "./clients.js";
import { injected } from "./tab.js";
import { inputsOf } from "./world.js";

const REQUESTS = [
  "",
  "",
  "look",
  "pay",
  "pay look",
  "pay pay",
  "ask",
  "ask:look",
  "ask:look,look",
  "ask:pay",
  "pay ask:pay,look",
];

/** Those that give the final state resolve to it. */
const WAYS_TO_SEND = {
  invoke: (thread, input, config) => thread.invoke(input, config),
  async stream(thread, input, config, world, call) {
    const [state, words] = [{}, []];
    try {
      for await (const [mode, data] of await thread.stream(input, { ...config, streamMode: ["values", "messages"] })) {
        if (mode === "values") Object.assign(state, data);
        else words.push(...wordsIn(data));
      }
    } finally {
      if (call.run) checkWords(world, call.run, words);
    }
    return state;
  },
  async eventsV2(thread, input, config) {
    await collect(thread.streamEvents(input, { ...config, version: "v2" }));
  },
  async eventsV3(thread, input, config) {
    const run = await thread.streamEvents(input, { ...config, version: "v3" });
    await run.output;
  },
  async start(thread, input, config, world, call) {
    const { runId, done } = await thread.start(input, { ...config, streamMode: ["values", "messages"] });
    call.tab.waitUntil(done);
    const seen = { words: [] };
    for await (const { mode, data } of thread.join({ runId })) {
      if (mode === "values" && data.messages) seen.values = data;
      if (mode === "messages") seen.words.push(...wordsIn(data));
      if (mode === "end") seen.status = data.state;
    }
    checkEvents(world, call.run, { status: "nothing", ...seen });
  },
};

export function say(name, request = "") {
  return { messages: [new HumanMessage(`${name} ${request}`.trim())] };
}

export function strategyOf({ onBusy }) {
  return onBusy === "queue" ? "enqueue" : onBusy;
}

function usesServer({ world, random }) {
  return random.below(4) < world.setup.servedInFour;
}

function sendMessage(scene, verb, facts) {
  const { world, tab, random } = scene;
  const [name, request] = [world.newName(), random.pick(REQUESTS)];
  const label = `${verb} "${name} ${request}"`;
  const message = { type: facts.isMalformed ? "nonsense" : "human", content: `${name} ${request}`.trim() };
  if (usesServer(scene)) {
    const checkpointId = facts.from?.configurable.checkpoint_id;
    return ask(scene, label, { ...facts, name, request }, { input: { messages: [message] }, checkpointId });
  }
  const way = random.pick(Object.keys(WAYS_TO_SEND));
  const input = facts.isMalformed ? { messages: [message] } : say(name, request);
  const strategy = strategyOf(tab);
  track(scene, `${label} by ${way} (${strategy})`, { ...facts, name, request, strategy }, async (call) => {
    const state = await WAYS_TO_SEND[way](tab.thread, input, facts.from ?? {}, world, call);
    if (state) checkReply(world, call, state);
    else if (!call.run) world.fail(`${call.label} succeeded with no run.`);
  });
}

function send(scene) {
  sendMessage(scene, "send", {});
}

function sendMalformed(scene) {
  sendMessage(scene, "send malformed", { isMalformed: true });
}

/** Sends a message from any earlier checkpoint, on any branch. */
async function edit(scene) {
  const { world, random } = scene;
  const earlier = (
    await collect(world.saver.list({ configurable: { ...CONFIG.configurable, checkpoint_ns: "" } }))
  ).slice(1);
  if (earlier.length === 0) return send(scene);
  const { config, metadata } = random.pick(earlier);
  const kept = inputsOf((await world.agent.graph.getState(config)).values);
  const facts = { from: config, kept, mayBeRefused: "invalid_argument" };
  sendMessage(scene, `edit after [${kept.join()}] (${metadata.source} ${metadata.step})`, facts);
}

/** The answer to either kind of interrupt value. */
function decide({ random }, value, approves) {
  const decisions = (value.actionRequests ?? [value]).map(({ name, args }) => {
    const type = random.pick(["approve", "approve", "edit", "reject"]);
    const edited = { ref: `${args.ref} edited` };
    if (type !== "reject") approves.push(type === "edit" ? edited.ref : args.ref);
    if (type !== "edit") return { type };
    return { type, [value.actionRequests ? "editedAction" : "edited_action"]: { name, args: edited } };
  });
  return value.actionRequests ? { decisions } : decisions[0];
}

/** Answers some of the open interrupts. With none open, it sends a message. */
async function answer(scene) {
  const { world, tab, random } = scene;
  const { interrupts } = await world.observer.status();
  if (interrupts.length === 0) return send(scene);
  // Interrupts are listed by ids that no seed decides.
  const sorted = interrupts.toSorted((a, b) => JSON.stringify(a.value).localeCompare(JSON.stringify(b.value)));
  const chosen = random.below(2) ? sorted : [random.pick(sorted)];
  const approves = [];
  const answers = Object.fromEntries(chosen.map(({ id, value }) => [id, decide(scene, value, approves)]));
  const note = random.below(2) ? world.newName() : undefined;
  const change = note && { update: { notes: note } };
  const label = `answer ${chosen.length} of ${sorted.length} ${note ?? ""}`;
  const facts = { approves, note, strategy: "enqueue", mayBeRefused: "unknown_interrupt" };
  if (usesServer(scene)) return ask(scene, label, facts, { command: { resume: answers, ...change } });
  const streams = random.below(2);
  track(scene, label, facts, async (call) => {
    if (streams) await collect(tab.thread.streamAnswer(answers, {}, change));
    else checkReply(world, call, await tab.thread.answer(answers, {}, change));
  });
}

function stop(scene) {
  const { world, tab, random } = scene;
  const keepReply = random.below(2) === 1;
  const current = world.model.unfinished.find(({ before }) => before);
  // A run that start() has begun is a call of this object until it ends.
  const calls = world.calls.filter(
    (call) => call.tab === tab && !call.served && (call.isOpen || (call.run && !call.run.outcome)),
  );
  const stop = { calls };
  for (const call of calls) call.stop ??= stop;
  // To keep the words of a run that has already stopped, it stores a run that closes it.
  const facts = keepReply ? { cancel: "close", closes: true, strategy: "enqueue" } : { cancel: "stop" };
  track(scene, keepReply ? "stop and keep the reply" : "stop", { ...facts, stop }, async () => {
    await tab.thread.stop({ keepReply });
    if (current && !current.outcome) world.fail(`${current.call.label} has outlasted a stop.`);
  });
}

function resume(scene) {
  track(scene, "resume", { strategy: "enqueue", mayBeRefused: "unfinished_run" }, () => scene.tab.thread.resume());
}

function recover(scene) {
  const { tab } = scene;
  if (usesServer(scene)) track(scene, "server.recover", { served: true }, () => tab.server.recover(THREAD));
  else track(scene, "recover", {}, () => tab.thread.recover());
}

/** A tab with a call or a run, if there is one. */
function busyTab({ world, tabs, tab }) {
  return tabs.find((each) => each.isBusy || world.model.unfinished[0]?.call.tab === each) ?? tab;
}

/** Kills a tab, a busy one if there is one. Its successor mostly recovers at once, and may be killed at that. */
function crash(scene) {
  const { world, random, reopen } = scene;
  const victim = busyTab(scene);
  world.trouble("crash");
  world.log.push(`${victim.name}: crash`);
  victim.die();
  const tab = reopen(victim);
  if (random.below(2)) vi.advanceTimersByTime(2500);
  if (random.below(4)) recover({ ...scene, tab });
}

/** A 503 is retried. A 400 or a 401 fails the run, and a 400 comes before any word. */
function failModel(scene) {
  const { world, random } = scene;
  const victim = random.below(2) ? busyTab(scene) : scene.tab;
  const [status, count] = [random.pick([503, 400, 401]), 1 + random.below(2)];
  world.log.push(`${victim.name}: ${count} faults (${status})`);
  const fault = () => ({ error: injected(status), afterParts: status === 400 ? 0 : random.below(3) });
  victim.modelFaults = Array.from({ length: count }, fault);
}

function failStore(scene) {
  const { world, random } = scene;
  const victim = busyTab(scene);
  const [when, count] = [random.pick(["before", "after"]), 1 + random.below(random.pick([2, 12]))];
  world.log.push(`${victim.name}: ${count} faults (${when})`);
  victim.storeFaults = Array(count).fill(when);
}

/** Retention prunes only after 32 checkpoints, which few chats reach twice. */
function prune(scene) {
  const { world, tab } = scene;
  const { keepLast } = world.setup;
  if (!keepLast) return false;
  track(scene, "prune", {}, async () => {
    const [before, ended] = [await world.heldNames(), world.model.runs.filter(({ outcome }) => outcome).length];
    await tab.saver.pruneThread(THREAD, { keepLast });
    const after = await world.heldNames();
    // A run that has not ended needs its plan and its log.
    if (world.model.runs.length === ended)
      await world.checkErased(
        before.filter((name) => !after.includes(name)),
        "a prune",
      );
  });
}

/** Lets every lease expire under its live run. */
function freeze({ world }) {
  world.log.push("the clock jumps");
  world.trouble("freeze");
  vi.setSystemTime(Date.now() + 2500);
}

const OPERATIONS = [
  sendMalformed,
  answer,
  edit,
  cancel,
  read,
  stop,
  resume,
  recover,
  crash,
  failModel,
  failStore,
  prune,
  freeze,
];

/** A chat uses only some operations, and some of those often, so that rare pairs of them meet. */
export function pickOperations(random) {
  return [send, send, send, answer, ...OPERATIONS.flatMap((each) => Array(random.pick([0, 0, 1, 3])).fill(each))];
}
