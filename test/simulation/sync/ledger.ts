import { itemsIn } from "../../support/sync.js";
import { marksIn } from "./graph.js";
import { deletedWith } from "./histories.js";

/** The checkpoints, the marks and the writes of a history, each as a string. */
export function factsOf(history): string[] {
  return history.flatMap(({ checkpoint: { id, channel_values }, pendingWrites }) => [
    id,
    ...marksIn([channel_values, pendingWrites]),
    ...pendingWrites.map((write) => JSON.stringify([id, write])),
  ]);
}

/** The executions of what a person has approved, by task. */
class Tools {
  #byTask = new Map();
  /** Each is two executions of one task, where the first had not been lost when the second came. */
  repeats = [];

  ran(taskId, run, mark) {
    const earlier = this.#byTask.get(taskId) ?? [];
    // A run that has ended without storing the result leaves its task to be done, on any saver.
    const standing = earlier.filter((each) => each.run.stored?.has(each.mark) ?? true);
    for (const first of standing) this.repeats.push([first, { run, mark }]);
    this.#byTask.set(taskId, [...earlier, { run, mark }]);
  }

  /** A hub that goes back in time forgets its claims, and so does the record of what they were for. */
  forget() {
    this.#byTask.clear();
  }
}

/** What users were told had been saved or deleted, and so what must be true in the end. It knows nothing of sync. */
export class Ledger {
  /** The marks that the latest state of some thread must hold. */
  current = new Set<string>();
  /** The marks that the history of some thread must hold. */
  kept = new Set<string>();
  /** The marks that a fork has left behind, and those that a deletion or an erasure took. */
  #left = new Set<string>();
  #gone = new Set<string>();
  /** Fields of metadata, each set once under a name of its own: `{ threadId, isRemoved }` by name. */
  fields = new Map();
  /** Each is `{ site, threadId, facts, isOnHub }`, where `facts` is all that the deleter had seen. */
  deletions = [];
  deletedIds = new Set<string>();
  /** The keys of the checkpoints that a deletion may take from any side. */
  removed = new Set<string>();
  /** For each execution of a node, the site that ran it and the marks of the parallel tasks that had ended there. */
  executions = new Map();
  /** The conflict copies that an application was told of. */
  reported = new Set<string>();
  tools = new Tools();
  /** The keys of the items that have been put and never deleted. */
  items = new Set<string>();
  deletedItems = new Set<string>();
  /** The marks of the items' values that a user has seen and then replaced or deleted. */
  replaced = new Set<string>();
  /** Counts the erasures, since a write that one has overtaken proves nothing. */
  erasures = 0;
  runs = 0;
  restores = 0;
  #prunes;

  constructor({ prunes }) {
    this.#prunes = prunes;
  }

  acknowledge(current, kept) {
    for (const mark of current) if (!this.#gone.has(mark) && !this.#left.has(mark)) this.current.add(mark);
    if (!this.#prunes) for (const mark of [...current, ...kept]) if (!this.#gone.has(mark)) this.kept.add(mark);
  }

  leaveBehind(marks) {
    for (const mark of marks) {
      this.#left.add(mark);
      this.current.delete(mark);
    }
  }

  async beforeDelete(site, threadId) {
    const history = await site.history(threadId);
    for (const mark of await site.marksInHistory(threadId)) this.#lose(mark);
    this.deletions.push({
      site,
      threadId,
      facts: new Set([...factsOf(history), ...(await site.marksInPlan(threadId))]),
      isOnHub: site === site.world.hub,
    });
    this.deletedIds.add(threadId);
    for (const key of await deletedWith(site.world, site, threadId)) this.removed.add(key);
    // A rename loses to a deletion, even to one whose author had not seen it.
    for (const [name, field] of this.fields) if (field.threadId === threadId) this.fields.delete(name);
    for (const name of Object.keys((await site.saver.getThread(threadId)).metadata)) this.fields.delete(name);
  }

  /** Runs `erase`, which empties a site or takes it back in time, and gives up what then is on no site. */
  async erasing(site, erase) {
    const before = await holdings([site]);
    await erase();
    site.forgetHistory();
    const after = await holdings(site.world.sites);
    for (const mark of before.kept) if (!after.kept.has(mark)) this.#lose(mark);
    this.leaveBehind([...before.current].filter((mark) => !after.current.has(mark)));
    for (const [name, { isRemoved }] of this.fields) if (isRemoved || !after.fields.has(name)) this.fields.delete(name);
    const isHub = site === site.world.hub;
    this.deletions = this.deletions.filter((deletion) => !isHub && (deletion.isOnHub || deletion.site !== site));
    for (const key of this.items) if (!after.items.has(key)) this.items.delete(key);
    this.replaced.clear();
    this.erasures++;
    if (isHub) this.restores++;
  }

  #lose(mark) {
    this.#gone.add(mark);
    this.current.delete(mark);
    this.kept.delete(mark);
  }
}

/** The marks, the fields of metadata and the keys of items that some sites have between them. */
export async function holdings(sites) {
  const found = {
    current: new Set<string>(),
    kept: new Set<string>(),
    fields: new Set<string>(),
    items: new Set<string>(),
  };
  for (const site of sites) {
    for (const { key } of Object.values(await itemsIn(site.saver))) found.items.add(key);
    for await (const { threadId, metadata } of site.saver.listThreads()) {
      for (const mark of marksIn(await site.log(threadId))) found.current.add(mark);
      for (const mark of await site.marksInHistory(threadId)) found.kept.add(mark);
      for (const name of Object.keys(metadata)) found.fields.add(name);
    }
  }
  return found;
}
