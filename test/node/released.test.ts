import { existsSync } from "node:fs";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { InMemorySaver, MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { expect, it } from "vitest";
import { FORMAT_VERSION } from "../../src/storage/format.js";
import { expectSpecimen, expectWholeStore, fillAndDump } from "../released/contents.js";
import { continueEdited, EDITED } from "../released/edited.js";
import { FOLDER, FREEZING, FROZEN, releasedStores, rowsFromLines, rowsToLines } from "../released/stores.js";
import { allRows, commit } from "../support/backends.js";
import { expectError, exportBytes } from "../support/checkpoints.js";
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
  "encrypted.jsonl": { encryption: { key: new Uint8Array(32).map((_, i) => i) } },
};

const pathOf = (folder, name) => join(import.meta.dirname, "../released", folder, name);

for (const [name, options] of Object.entries(STORES)) {
  releasedStores(name, inMemory(options));

  it.each([1, 2])(`leaves format-1/${name} in the format %i of the saver that goes on with it`, (format) =>
    inMemory({ ...options, format })(async ({ saver, load, backend }) => {
      await load(await readFile(pathOf("format-1", name), "utf8"));
      await expectWholeStore(saver, 1);
      expect([await formatOf(backend), (await allRows(backend)).some(isCompressed)]).toEqual([format, format > 1]);
    }),
  );
}

it.skipIf(FREEZING)("has frozen the current format, with compressed rows and pieces", async () => {
  expect(FROZEN.at(-1)).toBe(FORMAT_VERSION);
  await inMemory({})(async ({ load, backend }) => {
    await load(await readFile(pathOf(FOLDER, "memory.jsonl"), "utf8"));
    expect((await allRows(backend)).some(isCompressed)).toBe(true);
    await expectError(exportBytes(new EdgeSaver(backend, { format: 1 }), EDITED), "newer_format");
  });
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
    for (const saver of [new InMemorySaver(), new InMemorySaver({ format })]) {
      expect(await saver.importThread(await readFile(pathOf(`format-${format}`, name)))).toBe(threadId);
      await check(saver);
    }
  });
}
