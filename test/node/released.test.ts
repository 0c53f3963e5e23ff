import { existsSync, readdirSync } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { InMemorySaver, MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { expect, it } from "vitest";
import { expectSpecimen, fillAndDump } from "../released/contents.js";
import { FREEZING, releasedStores, rowsFromLines, rowsToLines } from "../released/stores.js";
import { allRows, commit } from "../support/backends.js";
import { exportBytes } from "../support/checkpoints.js";
import { SPECIMEN } from "../support/specimen.js";

const inMemory = (options) => (work) => {
  const backend = new MemoryBackend();
  return work({
    saver: new EdgeSaver(backend, options),
    dump: async () => rowsToLines(await allRows(backend)),
    load: (text) => commit(backend, { puts: rowsFromLines(text.trim().split("\n")) }),
  });
};

releasedStores("memory.jsonl", inMemory({}));
releasedStores("encrypted.jsonl", inMemory({ encryption: { key: new Uint8Array(32).map((_, i) => i) } }));

const released = join(import.meta.dirname, "../released");

it.each(readdirSync(released).filter((name) => name.startsWith("format-")))("imports %s/export.bin", async (folder) => {
  const path = join(released, folder, "export.bin");
  if (FREEZING && !existsSync(path)) {
    const source = new InMemorySaver();
    await writeFile(path, await fillAndDump(source, () => exportBytes(source, SPECIMEN)));
  }
  const saver = new InMemorySaver();
  expect(await saver.importThread(await readFile(path))).toBe(SPECIMEN);
  await expectSpecimen(saver);
});
