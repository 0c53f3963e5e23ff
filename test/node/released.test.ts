import { existsSync } from "node:fs";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { InMemorySaver, MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { expect, it } from "vitest";
import { FORMAT_VERSION } from "../../src/storage/format.js";
import { expectSpecimen, expectWholeStore, fillAndDump } from "../released/contents.js";
import { continueEdited, EDITED } from "../released/edited.js";
import { ENCRYPTED, FOLDER, FREEZING, FROZEN, releasedStores, rowsFromLines, rowsToLines } from "../released/stores.js";
import { allRows, commit } from "../support/backends.js";
import { exportBytes } from "../support/checkpoints.js";
import { formatOf, isCompressed } from "../support/formats.js";
import { SPECIMEN } from "../support/specimen.js";

const inMemory = (options) => (work) => {
  const backend = new MemoryBackend();
  return work({
    backend,
    saver: new EdgeSaver(backend, options),
    dump: async () => rowsToLines(await allRows(backend)),
    load: (text) => commit(backend, { puts: rowsFromLines(text.trim().split("\n")) }),
  });
};

const STORES = {
  "memory.jsonl": {},
  "encrypted.jsonl": ENCRYPTED,
};

const pathOf = (folder, name) => join(import.meta.dirname, "../released", folder, name);

for (const [name, options] of Object.entries(STORES)) {
  releasedStores(name, inMemory(options));

  it.each(FROZEN)(`upgrades format-%i/${name} when it goes on with it`, (format) =>
    inMemory(options)(async ({ saver, load, backend }) => {
      await load(await readFile(pathOf(`format-${format}`, name), "utf8"));
      const look = async () => [await formatOf(backend), (await allRows(backend)).some(isCompressed)];
      // Compression came with format 2, which alone used it in an encrypted store.
      const compresses = format === 2 || options !== ENCRYPTED;
      expect(await look()).toEqual([format, compresses && format > 1]);
      await expectWholeStore(saver, format);
      expect(await look()).toEqual([FORMAT_VERSION, compresses]);
    }),
  );
}

it("has frozen every earlier format, and the current one too unless it is unreleased", async () => {
  const changelog = await readFile(join(import.meta.dirname, "../../CHANGELOG.md"), "utf8");
  const unreleased = changelog.split(/^## /m).find((section) => section.startsWith("Unreleased\n"));
  const isOpen = unreleased?.includes(`format ${FORMAT_VERSION}`) && !FROZEN.includes(FORMAT_VERSION);
  expect(FROZEN).toEqual(Array.from({ length: FORMAT_VERSION - (isOpen ? 1 : 0) }, (_, i) => i + 1));
});

const FILES = [
  { name: "export.bin", since: 1, threadId: SPECIMEN, check: expectSpecimen },
  { name: "export-edited.bin", since: 2, threadId: EDITED, check: continueEdited },
];

for (const { name, since, threadId, check } of FILES) {
  if (FREEZING && !existsSync(pathOf(FOLDER, name))) {
    it(`writes ${name}`, async () => {
      const source = new InMemorySaver();
      await mkdir(pathOf(FOLDER, ""), { recursive: true });
      await writeFile(pathOf(FOLDER, name), await fillAndDump(source, () => exportBytes(source, threadId)));
    });
  }
  it.each(FROZEN.filter((format) => format >= since))(`imports format-%i/${name}`, async (format) => {
    const saver = new InMemorySaver();
    expect(await saver.importThread(await readFile(pathOf(`format-${format}`, name)))).toBe(threadId);
    await check(saver);
  });
}
