import fc from "fast-check";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { expect } from "vitest";
import { allKeys, allRows } from "../support/backends.js";
import { listIds, whole } from "../support/checkpoints.js";
import { expectWritesUpgraded, markAsFormat2 } from "../support/formats.js";
import { Actor } from "./actor.js";
import { checkRound, checkThread } from "./checks.js";
import { ThreadModel } from "./model.js";
import { Scheduler } from "./scheduler.js";

const WEIGHTS = {
  turn: 8,
  fork: 3,
  enterSubgraph: 3,
  edit: 3,
  revise: 3,
  redact: 3,
  removal: 2,
  interrupt: 2,
  read: 1,
  prune: 4,
  copy: 1,
  delete: 1,
  clockJump: 2,
};
/** So small that values are chunked, and that puts, prunes and copies take several commits. */
const TIGHT_LIMITS = { valueBytes: 4096, batchBytes: 16_384, batchRows: 16 };

const action = fc.record({
  kind: fc.oneof(...Object.entries(WEIGHTS).map(([kind, weight]) => ({ arbitrary: fc.constant(kind), weight }))),
  thread: fc.constantFrom(0, 0, 0, 1),
  seed: fc.nat(),
  reload: fc.constantFrom(false, false, false, false, true),
});

/** Two or three savers. In each round every one of them starts an action, and the actions interleave. */
export const scenarios = fc.record({
  schedule: fc.nat(),
  tight: fc.boolean(),
  cacheBytes: fc.array(fc.constantFrom(0, 20_000, undefined, undefined), { minLength: 2, maxLength: 3 }),
  rounds: fc.array(fc.tuple(action, action, action), { minLength: 1, maxLength: 24, size: "max" }),
  /** Whether the store starts in format 2, so that the savers race to upgrade it. */
  upgrades: fc.boolean(),
});

class World {
  clock = Date.UTC(2026, 0, 1);
  /** Calls made on the savers under test. The checks between rounds are not counted. */
  operations = 0;
  texts = new Map();
  threads = new Map([
    ["a", new ThreadModel()],
    ["b", new ThreadModel()],
  ]);
  events = [];
  #ids = 0;

  nextId() {
    return `${this.clock++}-${this.#ids++}`;
  }

  log(event) {
    this.operations += Number(!event.refused);
    this.events.push(event);
  }
}

/** The key of a checkpoint's record, as in docs/internals/format.md. */
const CHECKPOINT_KEY = /^t \S+ s /;

/** Logs what each step of an actor's prune leaves, so that the model knows what every other commit met. */
function listenTo(actor, world, observer) {
  return {
    acknowledged: (commit) => (actor.lastCommit = commit),
    async applied({ deletes }, commit) {
      if (!actor.pruning || !deletes.some((key) => CHECKPOINT_KEY.test(key))) return;
      const left = new Set(await listIds(observer, whole(actor.pruning.threadId)));
      world.events.push({ ...actor.pruning, left, commit });
    },
  };
}

/**
 * Plays a scenario on an empty store, and resolves to the number of calls made. With `virtualTimers` no real time
 * passes, so the scenario replays exactly; that needs a backend that uses no timer itself.
 */
export async function simulate(store, { schedule, tight, cacheBytes, upgrades, rounds }, virtualTimers) {
  if (upgrades) await markAsFormat2(store.backend());
  const initial = await allRows(store.backend());
  const world = new World();
  const scheduler = new Scheduler(schedule);
  const actors = cacheBytes.map(() => new Actor(world));
  const observer = store.saver();
  const real = { now: Date.now, setTimeout };
  Date.now = () => world.clock;
  if (virtualTimers) globalThis.setTimeout = scheduler.setTimeout;
  try {
    for (const round of rounds) {
      // The first thread, and the newest other one: copies go on as threads of their own.
      const ids = [...world.threads.keys()];
      const work = actors.map((actor, i) => {
        if (!actor.saver || round[i].reload) {
          const backend = store.backend();
          const gated = scheduler.gate(
            backend,
            tight ? TIGHT_LIMITS : backend.limits,
            listenTo(actor, world, observer),
          );
          actor.saver = new EdgeSaver(gated, { cacheBytes: cacheBytes[i] });
        }
        return actor.act(round[i], ids.at(-round[i].thread));
      });
      await scheduler.finish(work);
      const log = world.events.splice(0);
      for (const threadId of new Set(log.map((event) => event.threadId))) {
        const events = log.filter((event) => event.threadId === threadId);
        await checkRound(world, store.saver(), threadId, events);
      }
    }
    await expectWritesUpgraded(store.backend(), initial);
    const saver = store.saver();
    for (const [threadId, model] of world.threads) {
      await checkThread(world, saver, threadId, [model]);
      await saver.deleteThread(threadId);
    }
    expect((await allKeys(store.backend())).filter((key) => key !== "f ")).toEqual([]);
    return world.operations;
  } finally {
    Date.now = real.now;
    globalThis.setTimeout = real.setTimeout;
  }
}

/** Plays `numRuns` scenarios from a seed. fast-check shrinks one that fails, and prints it with the seed. */
export async function simulateMany(harness, { seed, numRuns, virtualTimers = false }) {
  let operations = 0;
  const property = fc.asyncProperty(scenarios, async (scenario) => {
    const store = await harness.create();
    try {
      operations += await simulate(store, scenario, virtualTimers);
    } finally {
      await store.dispose();
    }
  });
  await fc.assert(property, { seed, numRuns, endOnFailure: !virtualTimers });
  return operations;
}
