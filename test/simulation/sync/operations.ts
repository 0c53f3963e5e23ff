// What users, or bad luck, can do to a hub and its devices. A scene has a site, one of its processes, and a thread.
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { allRows, commit } from "../../support/backends.js";
import { decodedRows, heldBy, heldByNextStep, leaks, rowsOfThread, tracesOf } from "../../support/secrets.js";
import { changeItem } from "./items.js";
import { answer, fork, isInjected, OUT_OF_REACH, regret, send, stop } from "./runs.js";
import { intrude, leaveNoGuest, lend } from "./users.js";

const DAY_MS = 86_400_000;
const SKEWS_MS = [0, 0, 3000, -3000, 60_000, -60_000, 400 * DAY_MS, -400 * DAY_MS];

/** Resolves to the result of a pass, or to `undefined` if it failed. */
export async function syncOnce(world, site, process) {
  const { ledger } = world;
  const deletions = ledger.deletions.filter((deletion) => deletion.site === site);
  let result;
  const pass = async () => {
    result = await process.client.once().catch(async (error) => {
      // The hub has been restored to before its first sync, and the application knows that the user is the same.
      if (error?.code !== "wrong_hub" || site.hasVisitor || !world.ledger.restores) throw error;
      await leaveNoGuest(site);
      await process.client.adopt();
      return process.client.once();
    });
    const { pushed, pulled, conflicts, failed = [] } = result;
    for (const deletion of deletions) deletion.isOnHub ||= pushed.includes(deletion.threadId);
    for (const { error } of failed) if (!explains(error)) throw error;
    const copies = conflicts.map(({ copyId }) => copyId);
    const lists = Object.entries({ pushed, pulled, copies, failed: failed.map(({ threadId }) => threadId) });
    return lists.flatMap(([what, ids]) => (ids.length > 0 ? [what, ...ids.map(world.nameOf)] : [])).join(" ");
  };
  const explains = (error) =>
    !world.isHealed && ([...OUT_OF_REACH, "conflict"].includes(error?.code) || isInjected(error));
  await world.track(site, process, "sync", pass, explains);
  return result;
}

function sync({ world, site, random }) {
  const device = site === world.hub ? random.pick(world.devices) : site;
  void syncOnce(world, device, device.process(random.below(4) === 0 ? 1 : 0));
}

/** Lets a delayed request arrive. */
function deliver(scene) {
  const { world, random } = scene;
  const [arrive] = world.network.delayed.splice(random.below(world.network.delayed.length), 1);
  if (!arrive) return sync(scene);
  world.log.push("a late request arrives");
  arrive();
}

/** Sets the title, which all sites contend for, or sets or removes a field that no other edit sets. */
async function rename({ world, site, threadId, random }) {
  const { fields, deletedIds } = world.ledger;
  const thread = (await site.saver.getThread(threadId)) ?? { metadata: {} };
  const removed = random.below(3) === 0 && random.pick(Object.keys(thread.metadata).filter((key) => key[0] === "#"));
  const name = removed || (random.below(3) === 0 ? "title" : world.newMark());
  world.log.push(`${site.name}: ${removed ? "remove" : "set"} ${name} of ${world.nameOf(threadId)}`);
  await site.saver.updateThread(threadId, { [name]: removed ? undefined : world.log.length });
  if (name === "title" || deletedIds.has(threadId)) fields.delete(name);
  else fields.set(name, { threadId, isRemoved: Boolean(removed) });
}

async function remove({ world, site, threadId }) {
  if (!(await site.saver.getThread(threadId))) return;
  world.log.push(`${site.name}: delete ${world.nameOf(threadId)}`);
  // While a device takes its user for another, a deletion stays on it.
  if ((await site.format()).role === "astray") return;
  await world.ledger.beforeDelete(site, threadId);
  const rows = await rowsOfThread(site.saver, threadId);
  await site.saver.deleteThread(threadId);
  const left = leaks(await decodedRows(site.saver, rows));
  if (left.length > 0) world.fail(`${site.name} has the secrets ${left.join()} after a deletion.`);
}

/** A prune that nothing comes between, after which the site must have no trace of what it has removed. */
async function erase(scene) {
  const { world, site, threadId } = scene;
  if (!world.setup.prunes) return sync(scene);
  world.log.push(`${site.name}: prune ${world.nameOf(threadId)} to 1 at once`);
  site.prunes.begun++;
  await site.saver.pruneThread(threadId, { keepLast: 1 });
  site.prunes.ended++;
  const held = (await heldBy(site.saver, threadId)) + (await heldByNextStep(site.saver, threadId));
  const left = leaks(await tracesOf(site.saver, threadId), held);
  if (left.length > 0) world.fail(`${site.name} has the secrets ${left.join()} after a prune.`);
}

function prune(scene) {
  const { world, site, process, threadId, random } = scene;
  if (!world.setup.prunes) return sync(scene);
  const keepLast = random.pick([1, 1, 2, 5]);
  const call = async () => `with ${(await process.saver.pruneThread(threadId, { keepLast })).checkpoints} removed`;
  const explains = (error) => error?.code === "conflict" || isInjected(error);
  const { prunes } = site;
  prunes.begun++;
  void world
    .track(site, process, `prune ${world.nameOf(threadId)} to ${keepLast}`, call, explains)
    .then(() => prunes.ended++);
}

/** Kills every process of a site, a busy one if there is one. */
async function crash({ world, site, random }) {
  const busy = world.sites.filter(({ processes }) => [...processes].some(({ open }) => open > 0));
  const victim = random.pick(busy) ?? site;
  world.log.push(`${victim.name}: crash`);
  await victim.crash();
}

function fault({ world, site, random }) {
  const [when, status] = [random.pick(["before", "after"]), random.pick([503, 503, 400])];
  world.log.push(`${site.name}: a commit will fail with ${status}, ${when} it takes effect`);
  site.storeFaults = [...Array(random.below(4)).fill(undefined), { when, status }];
}

function skew({ world, site, random }) {
  site.skewMs = random.pick(SKEWS_MS);
  world.log.push(`${site.name}: the clock is off by ${site.skewMs} ms`);
}

/** A browser erases a device's database, or its application clears the saver. */
async function clear({ world, random }) {
  const [site, how] = [random.pick(world.devices), random.pick(["erased", "cleared"])];
  world.log.push(`${site.name}: ${how}`);
  await site.crash();
  await world.ledger.erasing(site, async () => {
    if (how === "cleared") await site.saver.clear();
    else site.backend = new MemoryBackend();
    await site.crash();
  });
}

/** A side frees space by expiring its threads, which must delete nothing elsewhere, and on a device lose nothing. */
async function expire({ world, random }) {
  const site = random.pick(world.sites);
  world.log.push(`${site.name}: all threads expire`);
  await site.crash();
  world.current = site;
  const expireAll = async () => {
    for (const threadId of (await site.saver.deleteIdleThreads({ idleMs: 0 })).deleted) site.expired.add(threadId);
  };
  // A device spares what the hub lacks, once it has begun to sync, and unless the hub has lost that since.
  const mayLose = site === world.hub || world.ledger.restores > 0 || !(await site.format()).role;
  await (mayLose ? world.ledger.erasing(site, expireAll) : expireAll());
  site.forgetHistory();
}

async function backUp({ world }) {
  world.log.push("hub: backed up");
  world.backup = await allRows(world.hub.backend);
}

async function restore({ world }) {
  const { hub } = world;
  world.log.push("hub: restored");
  await hub.crash();
  world.ledger.tools.forget();
  await world.ledger.erasing(hub, async () => {
    hub.backend = new MemoryBackend();
    await commit(hub.backend, { puts: world.backup });
    await hub.crash();
  });
}

const say = (scene) => void send(scene);

/** A site runs one graph at a time on a thread. */
const ifFree = (operation) => (scene) => (scene.site.running.has(scene.threadId) ? sync(scene) : operation(scene));

/** A device that syncs before its user does anything. Without this, most turns would end in a conflict. */
const whenLevel = (operation) => async (scene) => {
  const { world, site } = scene;
  if (site !== world.hub) {
    sync(scene);
    await world.finish();
  }
  world.current = site;
  await ifFree(operation)(scene);
};

/** While a device's run waits in a node, the hub's thread goes on and the device syncs. */
async function overtake(scene) {
  const { world, site } = scene;
  const { hub, clock } = world;
  if (site === hub) return;
  await whenLevel(answer)(scene);
  site.isSlow = true;
  await ifFree(answer)({ ...scene, site: hub, process: hub.process() });
  await clock.run(100, world.isQuiet);
  sync(scene);
  await clock.run(200, world.isQuiet);
  site.isSlow = false;
}

/** Two or three sides that show one approval answer it at about the same time. */
async function contend(scene) {
  const { world, random } = scene;
  await whenLevel((level) => void send(level, undefined, random.pick(["ask", "both", "nest-ask"])))(scene);
  for (const site of [scene.site, ...world.devices])
    if (site !== world.hub) await world.finish(syncOnce(world, site, site.process()));
  for (const site of world.sites.filter(() => random.below(3) > 0)) {
    world.current = site;
    await ifFree(answer)({ ...scene, site, process: site.process() });
    if (random.below(2)) sync({ ...scene, site: random.pick(world.sites) });
    await world.clock.run(random.below(40), world.isQuiet);
  }
}

const times = (count, operation) => Array(count).fill(operation);

/** Those that are listed more often are picked more often. */
export function operationsFor({ crashes, deletes, erasures, twoUsers }, random) {
  const operations = [
    ...times(20, sync),
    ...[...times(3, say), ...times(3, answer), fork].flatMap((operation) => [ifFree(operation), whenLevel(operation)]),
    ...times(4, rename),
    ...times(5, changeItem),
    contend,
    ifFree(regret),
    ...(twoUsers ? [intrude, lend].map((visit) => (scene) => visit(scene, syncOnce)) : []),
    ...times(2, stop),
    ...times(2, overtake),
    ...times(3, deliver),
    ...times(3, prune),
    ...times(2, ifFree(erase)),
    ...times(2, skew),
    ...(crashes ? [crash, crash, crash, fault] : []),
    ...(deletes ? times(3, remove) : []),
    ...(erasures ? [clear, expire, backUp, backUp, restore] : []),
  ];
  // Each seed has a few favorites, since some faults need one rare operation several times.
  const kinds = [...new Set(operations)];
  return [...operations, ...[1, 2, 3].flatMap(() => times(8, random.pick(kinds)))];
}
