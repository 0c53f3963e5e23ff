import fc from "fast-check";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { expect } from "vitest";
import { allKeys } from "../support/backends.js";
import { Actor } from "./actor.js";
import { print, printCheckpoint, ThreadModel } from "./model.js";
import { Scheduler } from "./scheduler.js";

const WEIGHTS = {
  turn: 8,
  fork: 3,
  edit: 3,
  removal: 2,
  interrupt: 2,
  read: 1,
  prune: 3,
  copy: 1,
  delete: 1,
  clockJump: 1,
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

/** Every state that a thread went through in a round, if its prunes are left out: the last ones, and all of them. */
function replay(start, events, pruning) {
  let ends = [start];
  const all = [start];
  for (const { checkpoint, writes, deleted } of events.toSorted((a, b) => a.commit - b.commit)) {
    ends = ends.flatMap((model) => {
      if (!checkpoint) return [writes ? model.putWrites(writes) : deleted ? new ThreadModel() : model];
      const parentStored = model.stored.some(({ id }) => id === checkpoint.parent);
      // A prune in the same round may have taken the parent first.
      const behind = parentStored && model.stored.at(-1).anchor > checkpoint.id;
      return [model.put(checkpoint, parentStored), ...(behind && pruning ? [model.put(checkpoint, false)] : [])];
    });
    all.push(...ends);
  }
  return { ends, all };
}

async function observe(saver, threadId) {
  const seen = [];
  for await (const tuple of saver.list({ configurable: { thread_id: threadId } })) {
    const { config, checkpoint, metadata, parentConfig, pendingWrites } = tuple;
    const replayed = checkpoint.channel_values.log
      ? undefined
      : await saver.getDeltaChannelHistory({ config, channels: ["log"] });
    seen.unshift({
      id: checkpoint.id,
      text: printCheckpoint(checkpoint, metadata, parentConfig?.configurable.checkpoint_id),
      writes: pendingWrites.map(print),
      history: replayed && {
        seed: replayed.log.seed && print(replayed.log.seed),
        writes: replayed.log.writes.map(print),
      },
    });
  }
  return seen;
}

/** What a model says the thread should read as. A prune that ran beside other calls may have kept more than it must. */
function expected(world, model, seen, { keepLast, alone }) {
  const ids = new Set(seen.map(({ id }) => id));
  const kept = keepLast === undefined ? undefined : model.keptBy(keepLast);
  return model.stored
    .filter(({ id }) => !kept || kept.has(id) || (!alone && ids.has(id)))
    .map((checkpoint) => ({
      id: checkpoint.id,
      text: world.texts.get(checkpoint.id),
      writes: model.writesOf(checkpoint.id).map(({ text }) => text),
      history: checkpoint.seed === undefined ? model.historyOf(checkpoint) : undefined,
    }));
}

/** Deep equality on texts, many times faster than the assertion that reports a difference. */
function same(a, b) {
  if (typeof a !== "object" || typeof b !== "object") return a === b;
  return a.length === b.length && Object.keys(a).every((key) => same(a[key], b[key]));
}

async function check(world, saver, threadId, models, pruning) {
  const seen = await observe(saver, threadId);
  const model = models.find((each) => same(expected(world, each, seen, pruning), seen));
  if (!model) expect(seen, `thread ${threadId}`).toEqual(expected(world, models.at(-1), seen, pruning));
  const latest = await saver.getTuple({ configurable: { thread_id: threadId } });
  expect(latest?.checkpoint.id).toBe(seen.at(-1)?.id);
  expect(await saver.verify(threadId)).toEqual({ ok: true, problems: [] });
  world.threads.set(threadId, model.keepOnly(new Set(seen.map(({ id }) => id))));
}

async function settleRound(world, saver) {
  const log = world.events.splice(0);
  for (const threadId of new Set(log.map((event) => event.threadId))) {
    const events = log.filter((event) => event.threadId === threadId);
    const prunes = events.flatMap(({ keepLast }) => keepLast ?? []);
    const keepLast = prunes.length > 0 ? Math.min(...prunes) : undefined;
    const { ends, all } = replay(world.threads.get(threadId), events, prunes.length > 0);
    // Without a prune the model knows the one outcome, and a later check still sees all of it.
    if (keepLast === undefined) world.threads.set(threadId, ends[0]);
    else await check(world, saver, threadId, ends, { keepLast, alone: events.length === 1 });
    for (const { target, refused } of events) {
      if (target) await check(world, saver, target, all, { keepLast, alone: false });
      const disturbed = prunes.length > 0 || events.some(({ deleted }) => deleted);
      if (refused === "thread_not_found") expect(all.some(({ stored }) => stored.length === 0)).toBe(true);
      if (refused === "conflict") expect(disturbed).toBe(true);
    }
  }
}

/**
 * Plays a scenario on an empty store, and resolves to the number of calls made. With `virtualTimers` no real time
 * passes, so the scenario replays exactly; that needs a backend that uses no timer itself.
 */
export async function simulate(store, { schedule, tight, cacheBytes, rounds }, virtualTimers) {
  const world = new World();
  const scheduler = new Scheduler(schedule);
  const actors = cacheBytes.map(() => new Actor(world));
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
          const gated = scheduler.gate(backend, tight ? TIGHT_LIMITS : backend.limits, (n) => (actor.lastCommit = n));
          actor.saver = new EdgeSaver(gated, { cacheBytes: cacheBytes[i] });
        }
        return actor.act(round[i], ids.at(-round[i].thread));
      });
      await scheduler.finish(work);
      await settleRound(world, store.saver());
    }
    const saver = store.saver();
    for (const [threadId, model] of world.threads) {
      await check(world, saver, threadId, [model], {});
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
