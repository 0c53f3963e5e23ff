// A hub and a device that a release left in the middle of their work.
import { existsSync } from "node:fs";
import { writeFile, mkdir } from "node:fs/promises";
import { join } from "node:path";
import { EdgeSaver, EdgeStore } from "langgraph-checkpoint-edge";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { describe, expect, it } from "vitest";
import { FORMAT_VERSION } from "../../src/storage/format.js";
import { runGraph } from "../released/run-graph.js";
import { FOLDER, FREEZING, FROZEN, rowsIn, rowsToLines } from "../released/stores.js";
import { allRows, commit } from "../support/backends.js";
import { assertSameMessages, chat, expectedMessages } from "../support/chat-workload.js";
import { formatOf } from "../support/formats.js";
import { userInput } from "../support/server.js";
import { deviceOf, expectLevel, hubOn, memorySaver } from "../support/sync.js";

const pathOf = (folder, side) => join(import.meta.dirname, "../released", folder, `sync-${side}.jsonl`);

function connect(backends) {
  const hub = hubOn(() => new EdgeSaver(backends.hub));
  return { hub, device: deviceOf(hub, new EdgeSaver(backends.device)) };
}

const ME = ["people", "me"];
const memories = ({ saver }) => new EdgeStore(saver);
const paying = ({ saver }) => durableThread(runGraph(saver), "claimed");

async function load(format) {
  const backends = { hub: new MemoryBackend(), device: new MemoryBackend() };
  for (const [side, backend] of Object.entries(backends)) {
    await commit(backend, { puts: rowsIn(`format-${format}/sync-${side}.jsonl`) });
  }
  return { backends, ...connect(backends) };
}

if (FREEZING && !existsSync(pathOf(FOLDER, "hub"))) {
  it("writes a hub and a device", async () => {
    const backends = { hub: new MemoryBackend(), device: new MemoryBackend() };
    const { hub, device } = connect(backends);
    for (const threadId of ["level", "ahead", "behind", "deleted"]) await chat(device.saver, { threadId }).play(1);
    for (const key of ["level", "ahead", "behind", "deleted"]) await memories(device).put(ME, key, { turns: 1 });
    const { __interrupt__ } = await paying(device).invoke(userInput("Pay"));
    await device.sync();
    await paying(device).answer({ [__interrupt__[0].id]: "yes" });
    await memories(device).put(ME, "ahead", { turns: 2 });
    await memories(hub).put(ME, "behind", { turns: 2 });
    await memories(device).delete(ME, "deleted");
    await chat(device.saver, { threadId: "ahead" }).turn(2);
    await chat(hub.saver, { threadId: "behind" }).turn(2);
    await hub.saver.updateThread("behind", { title: "Renamed" });
    await device.saver.deleteThread("deleted");
    await mkdir(join(pathOf(FOLDER, "hub"), ".."), { recursive: true });
    for (const [side, backend] of Object.entries(backends)) {
      await writeFile(pathOf(FOLDER, side), rowsToLines(await allRows(backend)));
    }
  });
}

it.each(FROZEN.filter((format) => format >= 2))("goes on syncing the stores of format %i", async (format) => {
  const { backends, hub, device } = await load(format);
  const { pushed, pulled, conflicts } = await device.sync();
  const changed = new Set(["ahead", "deleted", ...(format >= 3 ? ["claimed"] : [])]);
  expect([new Set(pushed), pulled, conflicts]).toEqual([changed, ["behind"], []]);

  expect([await formatOf(backends.hub), await formatOf(backends.device)]).toEqual([FORMAT_VERSION, FORMAT_VERSION]);

  const newcomer = deviceOf(hub, memorySaver());
  await newcomer.sync();
  await expectLevel(hub, device, newcomer);
  expect((await device.saver.getThread("behind")).metadata).toEqual({ title: "Renamed" });
  for (const [threadId, turns] of Object.entries({ level: 1, ahead: 2, behind: 2, deleted: 0 })) {
    assertSameMessages(await chat(newcomer.saver, { threadId }).read(), expectedMessages(turns));
  }
});

describe.each(FROZEN.filter((format) => format >= 3))("format %i", (format) => {
  it("goes on syncing items", async () => {
    const { hub, device } = await load(format);
    await device.sync();
    for (const side of [hub, device]) {
      const items = await memories(side).search(ME);
      const turns = Object.fromEntries(items.map(({ key, value }) => [key, value.turns]));
      expect(turns).toEqual({ level: 1, ahead: 2, behind: 2 });
    }
  });

  it("keeps a device's claim on a step", async () => {
    const { hub } = await load(format);
    const [{ id }] = (await paying(hub).status()).interrupts;
    await expect(paying(hub).answer({ [id]: "no" })).rejects.toMatchObject({ code: "unknown_interrupt" });
  });

  it("keeps a device from another hub", async () => {
    const { device } = await load(format);
    const other = memorySaver();
    device.hub = hubOn(() => other);
    await expect(device.client.once()).rejects.toMatchObject({ code: "wrong_hub" });
  });
});
