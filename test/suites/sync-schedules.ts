import { durableThread, waitForEvent } from "langgraph-checkpoint-edge/agent";
import { syncClient, syncServer } from "langgraph-checkpoint-edge/sync";
import { expect, it } from "vitest";
import { allKeys } from "../support/backends.js";
import type { Harness } from "../support/harness.js";
import { PATIENT, stateOf, THREAD } from "../support/runs.js";
import { serve, transcript, userInput } from "../support/server.js";

/** Due times and events stay in the store where they were made, whatever sync does to their thread. */
export function syncSchedulesSuite(harness: Harness): void {
  async function setUp(options = {}) {
    const stores = [await harness.open(), await harness.open()];
    const [hub, device] = stores.map((store) => {
      const saver = store.saver();
      const served = serve(saver, options);
      const said = async () => transcript((await served.client.threads.getState(THREAD)).values);
      const thread = durableThread(served.graph, THREAD);
      const ticking = (read) =>
        expect.poll(async () => (await served.server.tick(), read()), { ...PATIENT, interval: 100 });
      const dueKeys = async () => (await allKeys(store.backend())).filter((key) => key.startsWith("u "));
      return { ...served, saver, said, thread, ticking, dueKeys };
    });
    const { fetch } = syncServer(hub.saver);
    const sync = syncClient(device.saver, {
      url: "https://hub.invalid",
      fetch: (url, init) => fetch(new Request(url, init)),
    });
    return { hub, device, once: sync.once };
  }
  // The sync must be over by then, even on a busy machine.
  const REMINDER = { input: userInput("Remind"), afterSeconds: 6, ifNotExists: "create" };

  it("keeps a hub's delayed run when a device brings the whole thread", async () => {
    const { hub, device, once } = await setUp();
    await hub.client.runs.create(THREAD, "agent", REMINDER);
    await device.thread.invoke(userInput("Hi"));
    await once();
    await hub.ticking(async () => (await hub.said()).at(-1)).toBe("ai: You said: Remind");
    expect(await device.dueKeys()).toEqual([]);
  });

  it("keeps a device's delayed run through a conflict, and leaves no due time to the copy", async () => {
    const { hub, device, once } = await setUp();
    await hub.thread.invoke(userInput("Hub"));
    await device.thread.invoke(userInput("Device"));
    await device.client.runs.create(THREAD, "agent", REMINDER);
    await once();
    await device.ticking(async () => (await device.said()).at(-1)).toBe("ai: You said: Remind");
    await device.ticking(device.dueKeys).toEqual([]);
  });

  it("shows a wait on the other side, and brings what follows it", async () => {
    const { hub, device, once } = await setUp({
      hook: (point, config) => point === "model" && waitForEvent(config, "go"),
    });
    await hub.thread.invoke(userInput("Hi"));
    await once();
    expect([await stateOf(device.thread), await device.dueKeys()]).toEqual(["waiting", []]);
    await hub.thread.sendEvent("go");
    await expect.poll(async () => (await once(), device.said()), PATIENT).toEqual(["human: Hi", "ai: You said: Hi"]);
  });
}
