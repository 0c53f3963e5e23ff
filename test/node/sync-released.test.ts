// A hub and a device that a release left in the middle of their work.
import { existsSync } from "node:fs";
import { readFile, writeFile, mkdir } from "node:fs/promises";
import { join } from "node:path";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { expect, it } from "vitest";
import { FORMAT_VERSION } from "../../src/storage/format.js";
import { FOLDER, FREEZING, FROZEN, rowsFromLines, rowsToLines } from "../released/stores.js";
import { allRows, commit } from "../support/backends.js";
import { assertSameMessages, chat, expectedMessages } from "../support/chat-workload.js";
import { formatOf } from "../support/formats.js";
import { deviceOf, expectLevel, hubOn, memorySaver } from "../support/sync.js";

const pathOf = (folder, side) => join(import.meta.dirname, "../released", folder, `sync-${side}.jsonl`);

function connect(backends) {
  const hub = hubOn(() => new EdgeSaver(backends.hub));
  return { hub, device: deviceOf(hub, new EdgeSaver(backends.device)) };
}

if (FREEZING && !existsSync(pathOf(FOLDER, "hub"))) {
  it("writes a hub and a device", async () => {
    const backends = { hub: new MemoryBackend(), device: new MemoryBackend() };
    const { hub, device } = connect(backends);
    for (const threadId of ["level", "ahead", "behind", "deleted"]) await chat(device.saver, { threadId }).play(1);
    await device.sync();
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
  const backends = { hub: new MemoryBackend(), device: new MemoryBackend() };
  for (const [side, backend] of Object.entries(backends)) {
    const text = await readFile(pathOf(`format-${format}`, side), "utf8");
    await commit(backend, { puts: rowsFromLines(text.trim().split("\n")) });
  }
  const { hub, device } = connect(backends);
  const { pushed, pulled, conflicts } = await device.sync();
  expect([new Set(pushed), pulled, conflicts]).toEqual([new Set(["ahead", "deleted"]), ["behind"], []]);

  expect([await formatOf(backends.hub), await formatOf(backends.device)]).toEqual([FORMAT_VERSION, FORMAT_VERSION]);

  const newcomer = deviceOf(hub, memorySaver());
  await newcomer.sync();
  await expectLevel(hub, device, newcomer);
  expect((await device.saver.getThread("behind")).metadata).toEqual({ title: "Renamed" });
  for (const [threadId, turns] of Object.entries({ level: 1, ahead: 2, behind: 2, deleted: 0 })) {
    assertSameMessages(await chat(newcomer.saver, { threadId }).read(), expectedMessages(turns));
  }
});
