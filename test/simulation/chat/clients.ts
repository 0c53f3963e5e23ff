// What the server's clients do. Each call has a stock client of its own, on the server of its tab.
import { THREAD } from "../../support/runs.js";
import { checkEvents, checkResult, track, wordsIn } from "./calls.js";

export const STRATEGIES = ["enqueue", "enqueue", "reject", "interrupt", "rollback"];
const STREAM_MODES = ["values", "messages-tuple"];
const STATUSES = { finished: "success", interrupted: "success", failed: "error", cancelled: "interrupted" };

/** The message of the run's error, or what a prune has left of that. */
const isErrorOf = (run, error) =>
  error?.message === run.error?.message || (error !== undefined && error.message === run.prunedMessage);

async function readStream(world, runOf, frames) {
  const seen = { words: [] };
  let error;
  for await (const { event, data } of frames) {
    if (event === "values" && data.messages) seen.values = data;
    if (event === "messages") seen.words.push(...wordsIn(data));
    if (event === "error") error = data;
  }
  const run = runOf();
  if (!isErrorOf(run, error)) world.fail(`The stream of ${run.call.label} ended with ${error?.message}.`);
  checkEvents(world, run, seen);
}

function checkValue(world, run, value) {
  const { __error__: error, __interrupt__: interrupts } = value;
  if (error && world.setup.keepLast && /has been pruned/.test(error.message) && run !== world.model.runs.at(-1)) return;
  if (!isErrorOf(run, error) || !!interrupts !== (run.outcome === "interrupted"))
    world.fail(`${run.call.label} is ${run.outcome}, but gave ${JSON.stringify(value)}.`);
  if (!error) checkResult(world, run, value);
}

/** A run that was rolled back is not found, and no other is missing. */
async function unlessRolledBack(run, reading) {
  await reading.catch((error) => (error.status === 404 && run.outcome === "rolledBack") || Promise.reject(error));
}

export const WAYS_TO_READ = {
  join: async (world, runs, run) => checkValue(world, run, await runs.join(THREAD, run.id)),
  joinStream: (world, runs, run) =>
    readStream(world, () => run, runs.joinStream(THREAD, run.id, { streamMode: STREAM_MODES })),
  async get(world, runs, run) {
    const { outcome } = run;
    const { status } = await runs.get(THREAD, run.id);
    const allowed = [STATUSES[run.outcome], ...(outcome ? [] : ["pending", "running"])];
    if (!allowed.includes(status)) world.fail(`${run.call.label} is ${run.outcome}, but reads as ${status}.`);
  },
};

export const WAYS_TO_ASK = {
  async wait(world, runs, call, payload) {
    const value = await runs.wait(THREAD, "agent", { ...payload, raiseError: false });
    checkValue(world, call.run, value);
  },
  stream: (world, runs, call, payload) =>
    readStream(world, () => call.run, runs.stream(THREAD, "agent", { ...payload, streamMode: STREAM_MODES })),
  async create(world, runs, call, payload) {
    const { run_id } = await runs.create(THREAD, "agent", payload);
    if (run_id !== call.run?.id) world.fail(`${call.label} was given another run.`);
  },
  async createAndJoin(world, runs, call, payload) {
    await WAYS_TO_ASK.create(world, runs, call, payload);
    await unlessRolledBack(call.run, WAYS_TO_READ.join(world, runs, call.run));
  },
};

/** Asks the server for a run. */
export function ask(scene, label, facts, payload) {
  const { world, tab, random } = scene;
  const way = random.pick(Object.keys(WAYS_TO_ASK));
  const multitaskStrategy = random.pick(STRATEGIES);
  // An answer waits for its turn, whatever it asks for.
  const strategy = facts.approves ? "enqueue" : multitaskStrategy;
  track(scene, `${label} by runs.${way} (${multitaskStrategy})`, { ...facts, strategy, served: true }, (call) =>
    WAYS_TO_ASK[way](world, tab.client().runs, call, { ...payload, multitaskStrategy, ifNotExists: "create" }),
  );
}

/** Mostly a run that has not ended, whoever started it. */
function pickRun({ world: { model }, random }) {
  const runs = model.unfinished.length > 0 && random.below(6) ? model.unfinished : model.runs;
  return runs.length > 0 ? random.pick(runs) : undefined;
}

export function cancel(scene) {
  const { world, tab, random } = scene;
  const target = pickRun(scene);
  if (!target) return false;
  const action = random.pick(["interrupt", "rollback"]);
  const facts = { target, served: true, cancel: action === "rollback" ? "rollback" : "close" };
  track(scene, `cancel (${action}) ${target.call.label}`, facts, async ({ label }) => {
    const cancelling = tab.client().runs.cancel(THREAD, target.id, random.below(2) === 1, action);
    const status = await cancelling.then(
      () => 204,
      (error) => ([404, 409].includes(error.status) ? error.status : Promise.reject(error)),
    );
    const isGone = target.outcome === "rolledBack";
    const allowed = isGone ? [204, 404] : [action === "rollback" ? 409 : 204];
    if (!target.outcome || !allowed.includes(status))
      world.fail(`${label} gave ${status}, and the run is ${target.outcome}.`);
  });
}

export function read(scene) {
  const { world, tab, random } = scene;
  const run = random.below(2) && world.model.runs.length > 0 ? random.pick(world.model.runs) : pickRun(scene);
  if (!run) return false;
  const way = random.pick(Object.keys(WAYS_TO_READ));
  track(scene, `runs.${way} ${run.call.label}`, { served: true }, () =>
    unlessRolledBack(run, WAYS_TO_READ[way](world, tab.client().runs, run)),
  );
}

/** Checks the list of runs, and what each gives after all have ended. */
export async function readAll(world, { runs }) {
  const expected = world.model.runs.filter(({ outcome }) => outcome !== "rolledBack");
  const listed = (await runs.list(THREAD, { limit: 100 })).map(({ run_id, status }) => `${run_id} ${status}`).reverse();
  if (listed.join() !== expected.map(({ id, outcome }) => `${id} ${STATUSES[outcome]}`).join())
    world.fail(`The runs are listed as ${listed.join()}.`);
  for (const run of expected) await WAYS_TO_READ.join(world, runs, run);
}
