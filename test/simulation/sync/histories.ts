// No history may shrink unless its own side has pruned it. This is checked after every operation.
import { prefixRange } from "../../../src/backend/keys.js";
import { coreOf } from "../../../src/langgraph/core.js";
import { readAll } from "../../../src/storage/paging.js";
import { ThreadKeys } from "../../../src/threads/index.js";

/** The keys of each thread's checkpoints, which are the same on every side. */
async function historiesOf(site) {
  const { threads, records } = coreOf(site.saver, "saver");
  const histories = new Map<string, string[]>();
  for (const threadId of await site.threadIds()) {
    const keys = new ThreadKeys((await threads.readHead(threadId)).incarnation);
    const rows = await readAll(records, [{ ...prefixRange(keys.checkpoint()), limit: Infinity }]);
    histories.set(
      threadId,
      rows.map(({ key }) => keys.relative(key)),
    );
  }
  return histories;
}

export async function checkHistories(world) {
  const { ledger, nameOf } = world;
  for (const site of world.sites.filter(({ traits }) => !traits.keepLast)) {
    const { prunes, knownHistory } = site;
    const hasPruned = prunes.begun > prunes.counted;
    prunes.counted = prunes.ended;
    site.knownHistory = await historiesOf(site);
    // A conflict moves a version to another id.
    const held = new Set([...site.knownHistory.values()].flat());
    for (const [threadId, before] of hasPruned ? [] : knownHistory) {
      const lost = before.filter((key) => !held.has(key) && !ledger.removed.has(key));
      if (lost.length > 0)
        world.fail(`${site.name} has lost ${lost.length} of the ${before.length} checkpoints of ${nameOf(threadId)}.`);
    }
  }
}

/** The checkpoints that go wherever this thread's deletion arrives: its own, and those before them that others keep. */
export async function deletedWith(world, site, threadId) {
  const own = new Set((await historiesOf(site)).get(threadId));
  const all = await Promise.all(world.sites.map(async (each) => [...(await historiesOf(each)), ...each.knownHistory]));
  return all.flat().flatMap(([id, keys]) => (id === threadId || keys.some((key) => own.has(key)) ? keys : []));
}
