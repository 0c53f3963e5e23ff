// What must be true once every device has synced over a healthy network.
import { isDeepStrictEqual } from "node:util";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { decodedRows } from "../../support/secrets.js";
import { itemsIn } from "../../support/sync.js";
import { FILES, marksIn, misplacedEntry, REFUSED } from "./graph.js";
import { factsOf, holdings } from "./ledger.js";
import { GUEST } from "./site.js";

async function contentsOf(site) {
  const threads = new Map();
  for await (const { threadId, metadata } of site.saver.listThreads()) {
    const { ok, problems } = await site.saver.verify(threadId);
    if (!ok) site.world.fail(`${site.name} has damage: ${JSON.stringify(problems)}`);
    const [history, log] = [await site.history(threadId), await site.log(threadId)];
    for (const { file } of history.map(({ checkpoint }) => checkpoint.channel_values))
      if (file && !FILES.some((each) => isDeepStrictEqual(each, file)))
        site.world.fail(`${site.name} has a file that no node wrote.`);
    const { interrupts } = await durableThread(site.graph, threadId).status();
    threads.set(threadId, {
      metadata,
      history,
      log,
      plan: await site.marksInPlan(threadId),
      interrupts: interrupts.map(({ id }) => id),
    });
  }
  return threads;
}

const isRoot = ({ config }) => config.configurable.checkpoint_ns === "";
/** The latest checkpoint, and those of subgraphs that have run since. */
const tipOf = (history) => history.slice(0, history.findIndex(isRoot) + 1);
const contentOf = ({ config, checkpoint, metadata, pendingWrites }) => ({
  config,
  checkpoint,
  metadata,
  pendingWrites,
});

const outline = (history) =>
  history.map(({ checkpoint, pendingWrites }) => `${checkpoint.id.slice(-4)}+${pendingWrites.length}`).join();

function* differences({ setup }, ours, theirs) {
  for (const part of ["metadata", "log", "interrupts"]) {
    const print = (thread) => (part === "log" ? marksIn(thread.log).join("") : JSON.stringify(thread[part]));
    if (!isDeepStrictEqual(ours[part], theirs[part])) yield `${part}: ${print(ours)} and ${print(theirs)}`;
  }
  // A prune stays local, and may cut a checkpoint from its parent.
  const parts = ({ history }) => (setup.prunes ? history.filter(isRoot).slice(0, 1).map(contentOf) : history);
  if (!isDeepStrictEqual(parts(ours), parts(theirs)))
    yield `history: ${outline(parts(ours))} and ${outline(parts(theirs))}`;
}

function* divergence(world, hub, site, device) {
  for (const threadId of new Set([...hub.keys(), ...device.keys()])) {
    const name = world.nameOf(threadId);
    if (!device.has(threadId) && site.expired.has(threadId)) continue;
    if (!hub.has(threadId) || !device.has(threadId)) yield `${name} is on only one of ${site.name} and the hub.`;
    else
      for (const difference of differences(world, device.get(threadId), hub.get(threadId)))
        yield `${name} differs on ${site.name} and the hub, in its ${difference}`;
  }
}

async function* losses({ ledger, hub }, threads) {
  const found = await holdings([hub]);
  for (const mark of ledger.current) if (!found.current.has(mark)) yield `${mark} is in no thread's latest state.`;
  for (const mark of ledger.kept) if (!found.kept.has(mark)) yield `${mark} is in no thread's history.`;
  for (const [name, { threadId, isRemoved }] of ledger.fields) {
    if (!isRemoved && !found.fields.has(name)) yield `The field ${name} is lost.`;
    // In a conflict, a device's edits go with its own version.
    const versions = [...threads].filter(([id, { metadata }]) => id === threadId || metadata.conflictOf === threadId);
    if (isRemoved && versions.length > 0 && versions.every(([, { metadata }]) => name in metadata))
      yield `The field ${name} is back.`;
  }
}

function* mixtures({ ledger, nameOf }, threads) {
  for (const [threadId, { log, history }] of threads) {
    const misplaced = misplacedEntry(log);
    if (misplaced) yield `${nameOf(threadId)} has ${marksIn(misplaced)[0]} after a history that it never saw.`;
    for (const { pendingWrites } of history.filter(isRoot)) {
      const [first, second] = marksIn(pendingWrites).filter((mark) => ledger.executions.has(mark));
      const [a, b] = [first, second].map((mark) => ledger.executions.get(mark));
      if (b && a.site !== b.site && !a.siblings.includes(second) && !b.siblings.includes(first))
        yield `${nameOf(threadId)} has both ${first} and ${second}, which ran apart.`;
    }
  }
}

/** Whether a thread has gone no further than these facts. */
function addsNothing({ history = [], plan = [] } = {}, facts) {
  const tip = [...factsOf(tipOf(history)), ...plan];
  return tip.length > 0 && tip.every((fact) => facts.has(fact));
}

function* revivals({ ledger, nameOf }, threads) {
  for (const { site, threadId, facts } of ledger.deletions) {
    if (addsNothing(threads.get(threadId), facts))
      yield `${nameOf(threadId)} is back, with nothing that ${site.name} had not seen when it deleted it.`;
  }
}

function* needlessCopies({ setup, hub, ledger, nameOf }, threads) {
  if (threads.size > setup.threads.length + ledger.runs) yield `${ledger.runs} runs have made ${threads.size} threads.`;
  const isWithin = (thread, { history, plan }) => addsNothing(thread, new Set([...factsOf(history), ...plan]));
  // A copy is made against the hub's version of that moment. If the hub loses that, a related one may take its place.
  const mayOutgrow = ledger.restores > 0 || hub.expired.size > 0;
  for (const [threadId, thread] of threads) {
    for (const [otherId, other] of threads) {
      if (otherId !== threadId && isWithin(thread, other) && (!mayOutgrow || isWithin(other, thread)))
        yield `${nameOf(threadId)} has nothing that ${nameOf(otherId)} lacks.`;
    }
  }
}

/** A run that was stopped, or whose process or store has failed, is the only one whose tool another may run again. */
function* repeats({ ledger }) {
  for (const pair of ledger.tools.repeats) {
    const isLost = ({ run, mark }) => run.wasCut && !run.stored?.has(mark);
    if (!pair.some(isLost))
      yield `One tool has run as ${pair.map(({ run, mark }) => `${mark} on ${run.site.name}`).join(" and ")}.`;
  }
}

async function* itemFaults({ ledger, hub, devices }) {
  const items = await itemsIn(hub.saver);
  for (const site of devices) {
    const own = await itemsIn(site.saver);
    if (!isDeepStrictEqual(own, items))
      yield `The items differ on ${site.name} and the hub: ${JSON.stringify([own, items])}`;
  }
  const all = Object.values(items);
  for (const key of ledger.items) if (!all.some((item) => item.key === key)) yield `The item ${key} is lost.`;
  for (const { key, value } of all)
    if (ledger.replaced.has(value.mark)) yield `The item ${key} is back at ${value.mark}.`;
}

/** Neither user's hub has anything of the other's, and what was rolled back at once has gone nowhere. */
async function* leaks({ setup, hub, guestHub, sites }) {
  const guests = await decodedRows(guestHub.saver, (key) => /^[hmts] /.test(key));
  const [mark] = marksIn(guests.replaceAll(/[^ -~]/g, " ").match(/#\d+ (reply|long|ask|both|nest|flaky|item)/g));
  if (mark || /^h (?!guest-)/m.test(guests)) yield `The other user's hub has ${mark ?? "a thread of the first"}.`;
  if ((await decodedRows(hub.saver)).includes(GUEST)) yield "The hub has something of the other user's.";
  for (const site of setup.crashes || setup.erasures ? [] : sites)
    if ((await decodedRows(site.saver)).includes(REFUSED)) yield `${site.name} has the text of a refused message.`;
}

/** What an application was told. A crash can come between a conflict and the news of it. */
function* silences({ setup, ledger, devices, nameOf }, threads) {
  for (const site of devices) {
    const { state, waiting } = site.process().client.getSnapshot();
    if (state !== "synced") yield `${site.name} ends ${state}, with ${waiting} waiting.`;
  }
  for (const [threadId, { metadata }] of threads) {
    if (metadata.conflictOf && !ledger.reported.has(threadId) && !setup.crashes && !setup.erasures)
      yield `Nobody was told of ${nameOf(threadId)}.`;
  }
}

export async function checkOutcome(world) {
  const threads = await contentsOf(world.hub);
  const checks = [losses, mixtures, revivals, needlessCopies, repeats, itemFaults, leaks, silences].map((check) =>
    check(world, threads),
  );
  for (const site of world.devices) checks.unshift(divergence(world, threads, site, await contentsOf(site)));
  for (const check of checks) for await (const problem of check) world.fail(problem);
}
