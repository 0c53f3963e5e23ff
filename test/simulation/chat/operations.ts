// What a user, or bad luck, can do to a chat. Each operation starts its calls and does not wait for them.
import { HumanMessage } from "@langchain/core/messages";
import { vi } from "vitest";
import { CONFIG, collect } from "../../support/runs.js";
import { injected } from "./tab.js";
import { inputsOf } from "./world.js";

const EXPECTED_CODES = ["aborted", "lease_lost", "unknown_interrupt"];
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
  stream: async (thread, input, config) =>
    Object.assign({}, ...(await collect(thread.stream(input, { ...config, streamMode: "values" })))),
  async eventsV2(thread, input, config) {
    await collect(thread.streamEvents(input, { ...config, version: "v2" }));
  },
  async eventsV3(thread, input, config) {
    const run = await thread.streamEvents(input, { ...config, version: "v3" });
    await run.output;
  },
};

/** Follows a call to its end, which must be a success or an error that the simulation can explain. */
export function track({ world, tab }, label, call, codes = EXPECTED_CODES) {
  world.log.push(`${tab.name}: ${label}`);
  tab.open++;
  const explains = (error) => codes.includes(error?.code) || (codes.length > 0 && /Injected/.test(error?.message));
  const onError = (error) => {
    world.log.push(`  ${label} threw ${error?.code ?? error?.message}`);
    if (!tab.isDead && !explains(error) && !explains(error?.cause)) world.fail(`${label} threw ${error?.stack}`);
  };
  call()
    .then(() => world.log.push(`  ${label} ended`), onError)
    .finally(() => tab.open--);
}

export function say(name, request = "") {
  return { messages: [new HumanMessage(`${name} ${request}`.trim())] };
}

function sendMessage(scene, verb, config, onAccepted) {
  const { world, tab, random } = scene;
  const [name, request, way] = [world.newName(), random.pick(REQUESTS), random.pick(Object.keys(WAYS_TO_SEND))];
  world.offer(name, () => onAccepted(name));
  track(scene, `${verb} "${name} ${request}" by ${way}`, async () => {
    const state = await WAYS_TO_SEND[way](tab.thread, say(name, request), config);
    world.accept(name);
    if (state && !state.__interrupt__ && state.messages.at(-1).text !== `re ${name}`)
      world.fail(`${name} got no reply.`);
  });
}

function send(scene) {
  sendMessage(scene, "send", {}, (name) => scene.world.inputs.push(name));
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
  sendMessage(scene, `edit after [${kept.join()}] (${metadata.source} ${metadata.step})`, config, (name) => {
    world.inputs = [...kept, name];
    world.notes = [];
  });
}

/** The answer to either kind of interrupt value. */
function decide({ world, random }, value) {
  const decisions = (value.actionRequests ?? [value]).map(({ name, args }) => {
    const type = random.pick(["approve", "approve", "edit", "reject"]);
    const edited = { ref: `${args.ref} edited` };
    if (type !== "reject") world.approved.add(type === "edit" ? edited.ref : args.ref);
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
  const answers = Object.fromEntries(chosen.map(({ id, value }) => [id, decide(scene, value)]));
  const note = random.below(2) ? world.newName() : undefined;
  if (note) world.offer(note, () => world.notes.push(note));
  const args = [answers, {}, note && { update: { notes: note } }];
  const streams = random.below(2);
  track(scene, `answer ${chosen.length} of ${sorted.length} ${note ?? ""}`, async () => {
    await (streams ? collect(tab.thread.streamAnswer(...args)) : tab.thread.answer(...args));
    world.accept(note);
  });
}

function stop(scene) {
  track(scene, "stop", () => scene.tab.thread.stop());
}

function resume(scene) {
  track(scene, "resume", () => scene.tab.thread.resume(), [...EXPECTED_CODES, "unfinished_run"]);
}

function recover(scene) {
  track(scene, "recover", () => scene.tab.thread.recover());
}

/** Kills a tab, a busy one if there is one. Its successor mostly recovers at once, and may be killed at that. */
function crash(scene) {
  const { world, tabs, random, reopen } = scene;
  const victim = tabs.find(({ open }) => open > 0) ?? scene.tab;
  world.log.push(`${victim.name}: crash`);
  victim.die();
  const tab = reopen(victim);
  if (random.below(2)) vi.advanceTimersByTime(2500);
  if (random.below(4)) recover({ ...scene, tab });
}

/** Mostly 503s, from a model or from the store. A 400 fails the run. */
function fault({ world, tabs, tab, random }) {
  const victim = tabs.find(({ open }) => open > 0) ?? tab;
  const kind = random.pick([503, 503, 400, "before", "after"]);
  const count = 1 + random.below(random.pick([2, 12]));
  world.log.push(`${victim.name}: ${count} faults (${kind})`);
  if (typeof kind === "string") victim.storeFaults = Array(count).fill(kind);
  else victim.modelFaults = Array.from({ length: Math.min(count, 2) }, () => injected(kind));
}

/** Lets every lease expire under its live run. */
function freeze({ world }) {
  world.log.push("the clock jumps");
  vi.setSystemTime(Date.now() + 2500);
}

/** Those that are listed more often are picked more often. */
export const OPERATIONS = [
  send,
  send,
  answer,
  answer,
  answer,
  answer,
  edit,
  stop,
  resume,
  recover,
  crash,
  crash,
  crash,
  fault,
  fault,
  freeze,
];
