// Another user signs in on one of the devices. `sync` runs a pass there, and resolves to nothing if it has failed.
import { EdgeStore } from "langgraph-checkpoint-edge";
import { itemsIn, say } from "../../support/sync.js";
import { collect } from "../../support/runs.js";
import { MEMORY } from "./items.js";
import { GUEST } from "./site.js";

async function actAsGuest({ world, site }) {
  const name = GUEST + world.log.length;
  world.current = site;
  await say(site, name, name);
  await new EdgeStore(site.saver).put(MEMORY, name, { name });
}

/** Removes what the other user has left, as an application must before it adopts a hub. */
export async function leaveNoGuest({ saver }) {
  for (const { threadId } of await collect(saver.listThreads()))
    if (threadId.startsWith(GUEST)) await saver.deleteThread(threadId);
  for (const { key } of Object.values(await itemsIn(saver)))
    if (key.startsWith(GUEST)) await new EdgeStore(saver).delete(MEMORY, key);
}

/** Switches the user of a device, with one of its passes under way. */
async function switchUser({ world, site, random }, sync, hasGuest) {
  void sync(world, site, site.process(random.below(2)));
  await world.clock.run(random.below(30), world.isQuiet);
  site.hasGuest = hasGuest;
  world.log.push(`${site.name}: the ${hasGuest ? "other" : "first"} user signs in`);
}

async function visit(scene, during) {
  const site = scene.random.pick(scene.world.devices);
  await scene.world.finish();
  site.hasVisitor = true;
  await during({ ...scene, site });
  site.hasVisitor = false;
}

/** The application keeps one store for both users. The other one chats in it, and deletes what they find. */
export const intrude = (anywhere, sync) =>
  visit(anywhere, async (scene) => {
    const { world, site, random } = scene;
    // A store that has yet to meet a hub belongs to the first that it does.
    if ((await site.format()).hub === undefined) return;
    await switchUser(scene, sync, true);
    await world.finish(sync(world, site, site.process()));
    if ((await site.format()).role === "astray") {
      await actAsGuest(scene);
      const found = random.pick(await site.threadIds());
      const remove = async () => {
        if (found) await site.saver.deleteThread(found);
        await new EdgeStore(site.saver).delete(MEMORY, "a");
      };
      await world.ledger.erasing(site, remove);
    }
    await switchUser(scene, sync, false);
    await world.finish(sync(world, site, site.process()));
  });

/** The application clears the store whenever its user changes, but waits for no pass to end. */
export const lend = (anywhere, sync) =>
  visit(anywhere, async (scene) => {
    const { world, site } = scene;
    await switchUser(scene, sync, true);
    await world.ledger.erasing(site, () => site.saver.clear());
    await actAsGuest(scene);
    await world.finish(sync(world, site, site.process()));
    await switchUser(scene, sync, false);
    await site.saver.clear();
    await world.finish();
  });
