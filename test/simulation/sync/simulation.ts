import { vi } from "vitest";
import { coreOf } from "../../../src/langgraph/core.js";
import { noteOf } from "../../../src/runs/index.js";
import { seeded } from "../../support/seeded.js";
import { decodedRows } from "../../support/secrets.js";
import { itemsIn } from "../../support/sync.js";
import { checkOutcome } from "./checks.js";
import { checkHistories } from "./histories.js";
import { operationsFor, syncOnce } from "./operations.js";
import { withSeededPlatform } from "./platform.js";
import { recover } from "./runs.js";
import { leaveNoGuest } from "./users.js";
import { World } from "./world.js";

export const OPERATIONS_PER_SEED = 50;
/** The most events between two operations. A turn takes about 20, and so does a pass that moves it. */
const GAPS = [3, 10, 25, 60, Infinity, Infinity];
/** A conflict copy needs one round to be made, one to reach the hub, and one to reach the other devices. */
const MAX_ROUNDS = 6;

function setupFor(random) {
  const oneIn = (count) => random.below(count) === 0;
  const prunes = oneIn(2);
  const traits = (isDevice = true) => ({
    locks: !oneIn(3),
    started: isDevice && oneIn(5),
    encrypted: oneIn(4),
    scoped: oneIn(4),
    tight: oneIn(4),
    keepLast: prunes && oneIn(3) ? random.pick([1, 4]) : 0,
  });
  return {
    threads: random.pick([["x"], ["x"], ["x", "y"], ["x", "y", "z"]]),
    state: random.pick(["plain", "delta"]),
    subgraphMemory: oneIn(2),
    plainRuns: oneIn(2),
    faultRate: random.pick([0, 3, 8]),
    prunes,
    crashes: !oneIn(3),
    deletes: oneIn(2),
    erasures: oneIn(2),
    twoUsers: oneIn(2),
    sites: { hub: traits(false), A: traits(), B: traits(), C: traits() },
  };
}

/** Ends all faults, lets whatever was delayed arrive, and stops the clients that were started. */
async function heal(world) {
  const { network } = world;
  network.faultRate = 0;
  for (const site of world.sites) site.storeFaults = [];
  for (const arrive of network.delayed.splice(0)) arrive();
  await world.finish();
  for (const site of world.devices.filter(({ traits }) => traits.started)) {
    for (const process of site.processes) await world.finish(world.track(site, process, "stop", () => process.stop()));
  }
  // The leases of dead runs expire.
  vi.advanceTimersByTime(70_000);
  world.log.push("the network heals");
  world.isHealed = true;
}

/** Gives the hub what its own expiry has taken, and what a device has held back because it took its user for another. */
async function adoptWhereNeeded(world) {
  for (const site of world.devices) {
    const process = site.process();
    await leaveNoGuest(site);
    const isNeeded =
      world.hub.expired.size > 0 || (await decodedRows(site.saver, (key) => key[0] === "y")).includes("foreign");
    if (isNeeded) await world.finish(world.track(site, process, "adopt", () => process.client.adopt()));
  }
}

/** Syncs until a round of passes changes nothing. */
async function converge(world) {
  let items;
  for (let round = 0; round < MAX_ROUNDS && world.failures.length === 0; round++) {
    let changes = 0;
    for (const site of world.devices) {
      const result = await world.finish(syncOnce(world, site, site.process()));
      changes += result ? result.pushed.length + result.pulled.length : 0;
    }
    await checkHistories(world);
    const now = JSON.stringify(await Promise.all(world.sites.map(({ saver }) => itemsIn(saver))));
    if (changes === 0 && now === items) return;
    items = now;
  }
  world.fail(`The devices still have changes after ${MAX_ROUNDS} rounds.`);
}

/** A process that died during a rollback, or with a run in the queue, has left that to the next call on its thread. */
async function recoverThreads(world) {
  for (const site of world.sites) {
    for (const threadId of await site.threadIds()) {
      for (let round = 0; round < MAX_ROUNDS; round++) {
        const { run, queue } = noteOf(threadId, await coreOf(site.saver, "saver").threads.readHead(threadId));
        if (run?.cancel !== "rollback" && queue.length === 0) break;
        await world.finish(recover({ world, site, process: site.process(), threadId }));
        // A queued run is left to its owner for one lease.
        vi.advanceTimersByTime(2000);
      }
    }
  }
}

async function play(world, random) {
  const operations = operationsFor(world.setup, random);
  let site;
  for (let i = 0; i < OPERATIONS_PER_SEED && world.failures.length === 0; i++) {
    // A user tends to stay with one device, and mostly with the threads that all of them know.
    if (!site || random.below(2)) site = random.pick(world.sites);
    const threadIds = random.below(4) ? [] : await site.threadIds();
    const threadId = random.pick(threadIds) ?? random.pick(world.setup.threads);
    world.current = site;
    await random.pick(operations)({ world, random, site, process: site.process(), threadId });
    const gap = random.pick(GAPS);
    await world.clock.run(gap === Infinity ? gap : random.below(gap), world.isQuiet);
    await checkHistories(world);
  }
  if (world.failures.length > 0) return;
  await heal(world);
  await adoptWhereNeeded(world);
  await recoverThreads(world);
  await converge(world);
  if (world.setup.plainRuns) {
    // The claims of plain runs that have died or were overtaken lapse.
    vi.advanceTimersByTime(130_000);
    await converge(world);
  }
  if (world.failures.length === 0) await checkOutcome(world);
}

/** Plays what a seed decides, and resolves to its log. If a check fails, it throws with the seed and the log. */
export async function simulateSync(seed) {
  const random = seeded(seed);
  const setup = setupFor(random);
  const world = new World(random, setup);
  const skewMs = () => world.current.skewMs;
  await world.clock
    .control(() => withSeededPlatform(seed, skewMs, () => play(world, random)))
    .catch((error) => world.fail(error.stack));
  if (world.failures.length === 0) return world.log;
  throw new Error([`Seed ${seed}: ${world.failures[0]}`, JSON.stringify(setup), ...world.log].join("\n"));
}
