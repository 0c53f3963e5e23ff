import { env } from "cloudflare:workers";
import { D1Saver } from "langgraph-checkpoint-edge/d1";
import { DurableObjectSaver, recoveryAlarm } from "langgraph-checkpoint-edge/durable-object";
import { expect, it } from "vitest";
import { at, listIds, put } from "../support/checkpoints.js";
import { inNewObject } from "../support/cloudflare.js";

it.each([
  [null, null],
  [{ retention: null }, { intervalMs: null, schedule: null }],
])("takes %j as no options", async (options, alarmOptions) => {
  const id = crypto.randomUUID();
  await put(new D1Saver(env.DB, options), at(id), "c");
  expect(await listIds(new D1Saver(env.DB), at(id))).toEqual(["c"]);
  await new D1Saver(env.DB).deleteThread(id);

  await inNewObject(async ({ storage }) => {
    const saver = new DurableObjectSaver(storage, options);
    await put(saver, at(id), "c");
    expect(await listIds(new DurableObjectSaver(storage), at(id))).toEqual(["c"]);
    const recovery = recoveryAlarm(saver, () => {}, alarmOptions);
    await recovery.alarm(null, null);
    expect(await recovery.getAlarm()).toBe(null);
  });
});
