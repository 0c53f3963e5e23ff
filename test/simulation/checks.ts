import { expect } from "vitest";
import { at, listIds, whole } from "../support/checkpoints.js";
import { decodedRows, heldBy, leaks, rowsOfThread, tracesOf } from "../support/secrets.js";
import { hasMemory, print, printCheckpoint, ThreadModel } from "./model.js";
import { mayKeep, mustKeep } from "./prune-rules.js";

const nameOf = ({ ns, id }) => `${id} in "${ns}"`;

async function observe(saver, threadId) {
  const seen = [];
  for await (const tuple of saver.list(whole(threadId))) {
    const { config, checkpoint, metadata, parentConfig, pendingWrites } = tuple;
    const replayed = checkpoint.channel_values.log
      ? undefined
      : await saver.getDeltaChannelHistory({ config, channels: ["log"] });
    seen.unshift({
      name: nameOf({ ns: config.configurable.checkpoint_ns, id: checkpoint.id }),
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

/** What a model says the thread should read as. */
function expected(world, model) {
  return model.stored.map((checkpoint) => ({
    name: nameOf(checkpoint),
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

/** The reads that a run starts with: the latest checkpoint of a namespace, and in a replay the last before a root. */
async function checkLookups(saver, threadId, model) {
  const roots = model.storedIn("");
  const root = roots[roots.length >> 1];
  for (const ns of new Set(["", ...model.stored.map(({ ns }) => ns).filter(hasMemory)])) {
    const config = at(threadId, undefined, ns);
    expect((await saver.getTuple(config))?.checkpoint.id, `the latest in "${ns}"`).toBe(model.storedIn(ns).at(-1)?.id);
    if (!root) continue;
    const [found] = await listIds(saver, config, { before: at(threadId, root.id), limit: 1 });
    expect(found, `the last in "${ns}" before ${root.id}`).toBe(model.lastBefore(ns, root)?.id);
  }
}

/** Checks that a thread reads as one of these models, which then becomes its model. */
export async function checkThread(world, saver, threadId, models) {
  const seen = await observe(saver, threadId);
  const names = seen.map(({ name }) => name);
  const inOrder = models.filter(({ stored }) => same(stored.map(nameOf), names));
  if (inOrder.length === 0) expect(names, `the order of ${threadId}`).toEqual(models.at(-1).stored.map(nameOf));
  const model = inOrder.find((each) => same(expected(world, each), seen));
  if (!model) expect(seen, `the contents of ${threadId}`).toEqual(expected(world, inOrder.at(-1)));
  await checkLookups(saver, threadId, model);
  expect(await saver.verify(threadId)).toEqual({ ok: true, problems: [] });
  world.threads.set(threadId, model);
}

/** What no stored checkpoint has must be in no row of the thread, in no export, and in no row that belongs to none. */
async function checkErased(world, saver, threadId, model) {
  // Writes whose checkpoint is not stored may be ahead of it.
  const writes = model.writes.filter(
    ({ checkpointId, isLate }) => isLate || !model.checkpoints.some(({ id, gone }) => gone && id === checkpointId),
  );
  const held = (await heldBy(saver, threadId)) + writes.map(({ text }) => text).join();
  expect(leaks(await tracesOf(saver, threadId), held), `what ${threadId} has left behind`).toEqual([]);
  const owners = [];
  for await (const thread of saver.listThreads()) owners.push(await rowsOfThread(saver, thread.threadId));
  const strays = await decodedRows(saver, (key) => !owners.some((owns) => owns(key)));
  expect(leaks(strays), "what is in no thread").toEqual([]);
}

/** The model after one commit. A step of a prune is judged by the thread as it was at that moment. */
function apply(model, { checkpoint, writes, deleted, left, keepLast }) {
  if (checkpoint) return model.put(checkpoint);
  if (writes) return model.putWrites(writes);
  if (deleted) return new ThreadModel();
  if (!left) return model;
  const needed = mustKeep(model, keepLast);
  const lost = model.stored.filter(({ id }) => needed.has(id) && !left.has(id));
  expect(lost.map(nameOf), `what a prune to ${keepLast} must not remove`).toEqual([]);
  return model.keepOnly(left);
}

/** Brings a thread's model up to date with the events of a round, and checks what they did. */
export async function checkRound(world, saver, threadId, events) {
  const states = [world.threads.get(threadId)];
  for (const event of events.toSorted((a, b) => a.commit - b.commit)) states.push(apply(states.at(-1), event));
  const end = states.at(-1);
  const prunes = events.flatMap(({ pruned }) => pruned ?? []);
  // Without a prune, a later check still sees all that the round did.
  if (prunes.length === 0) world.threads.set(threadId, end);
  else await checkThread(world, saver, threadId, [end]);

  // A put that was refused may have written its blobs after the prune had ended.
  const removes = prunes.length > 0 || events.some(({ deleted }) => deleted);
  if (removes && !events.some(({ refused }) => refused === "parent")) await checkErased(world, saver, threadId, end);

  // Beside a run, a prune may leave more.
  if (prunes.length > 0 && !events.some(({ checkpoint }) => checkpoint)) {
    const allowed = mayKeep(states[0], Math.min(...prunes));
    const spared = end.stored.filter(({ id }) => !allowed.has(id));
    expect(spared.map(nameOf), `what a prune to ${Math.min(...prunes)} must remove`).toEqual([]);
  }
  for (const { target, refused, parent } of events) {
    if (target)
      await checkThread(
        world,
        saver,
        target,
        states.map((model) => model.copied()),
      );
    if (refused === "source") expect(states.some(({ stored }) => stored.length === 0)).toBe(true);
    if (refused === "export") expect(prunes.length > 0 || events.some(({ deleted }) => deleted)).toBe(true);
    if (refused === "parent") expect(end.stored.map(({ id }) => id)).not.toContain(parent);
  }
}
