import { EdgeSaver } from "langgraph-checkpoint-edge";
import { DurableObjectSaver, recoveryAlarm } from "langgraph-checkpoint-edge/durable-object";
import { expect, it } from "vitest";
import { DurableObjectBackend } from "../../adapters/durable-object/backend.js";
import { wrapBackend } from "../support/backends.js";
import { chatServer } from "../support/classic.js";
import { inNewObject } from "../support/cloudflare.js";
import { CONFIG, PATIENT, THREAD } from "../support/runs.js";
import { backgroundWork, transcript } from "../support/server.js";

it("calls onRunEnd again by its alarm until it has returned, also for a thread that is deleted", () =>
  inNewObject(async ({ storage }) => {
    const saver = new DurableObjectSaver(storage);
    const ends = [];
    const { waitUntil, settled } = backgroundWork();
    const onRunEnd = ({ status }) => ends.push(status) < 3 && Promise.reject(new Error("Billing is down."));
    const chat = chatServer(saver, { onRunEnd, waitUntil });
    const recovery = recoveryAlarm(saver, chat.server.recover);
    await chat.wait("Hello");
    await settled();
    await saver.deleteThread(THREAD);
    for (let rings = 0; rings < 3; rings++) {
      expect(await storage.getAlarm()).not.toBeNull();
      await recovery.run();
    }
    expect([ends, await storage.getAlarm()]).toEqual([["success", "success", "success"], null]);
  }));

it.each([
  ["in the middle of a reply", "two"],
  ["between a run and the next in its queue", "context"],
])("finishes by its alarm the runs of an object that died %s", (_, where) =>
  inNewObject(async ({ storage }) => {
    const saver = new DurableObjectSaver(storage);
    const seen = [];
    const hook = (point, { configurable, context }) =>
      point === "model" && seen.push([configurable.model, context.key]);
    const chat = chatServer(saver, { hook, context: { key: "new" } });
    const recovery = recoveryAlarm(saver, chat.server.recover);

    const backend = new DurableObjectBackend(storage);
    let [queued, dead] = [false, false];
    const commit = (change) => (dead ? Promise.reject(new Error("The object has died.")) : backend.commit(change));
    const { waitUntil, settled } = backgroundWork();
    const doomed = chatServer(new EdgeSaver(wrapBackend(backend, { commit })), {
      // The server asks for its context just before it starts a queued run.
      context: () => ({ key: (dead ||= queued) }),
      waitUntil,
    });
    const { open } = await doomed.startUntil("one two", "two", { config: { configurable: { model: "first" } } });
    await doomed.start("Queued", { config: { configurable: { model: "second" } } });
    [queued, dead] = [true, where === "two"];
    open();
    await settled();

    const scheduledTime = await storage.getAlarm();
    expect([dead, scheduledTime]).toEqual([true, expect.any(Number)]);
    await recovery.alarm({ scheduledTime });
    await expect.poll(() => storage.getAlarm(), PATIENT).toBeNull();
    expect(transcript((await chat.graph.getState(CONFIG)).values)).toEqual([
      "human: one two",
      "ai: You said: one two",
      "human: Queued",
      "ai: You said: Queued",
    ]);
    expect(seen).toEqual(
      [
        ["first", "new"],
        ["second", "new"],
      ].slice(where === "two" ? 0 : 1),
    );
    expect([await chat.statuses(), chat.errors]).toEqual([["success", "success"], []]);
  }),
);
