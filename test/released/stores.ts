import { expect, inject, it } from "vitest";
import { FORMAT_VERSION } from "../../src/storage/format.js";
import { commit } from "../support/backends.js";
import { threadIds } from "../support/checkpoints.js";
import { SPECIMEN } from "../support/specimen.js";
import { expectWholeStore, fillAndDump } from "./contents.js";

/** The formats that have been frozen. Each has a folder, which holds every kind of store. The current one may lack it. */
export const FROZEN = [1, 2, 3];
export const FOLDER = `format-${FORMAT_VERSION}`;
/** `npm run freeze` writes the files of `FOLDER` that are missing. */
export const FREEZING = inject("freezing");

const RELEASED = import.meta.glob(["./format-*/*.sql", "./format-*/*.jsonl"], {
  query: "?raw",
  import: "default",
  eager: true,
});

/**
 * Opens and continues every released store of this name. `within(work)` calls `work` with a new, empty store:
 * `{ saver, dump(), load(text) }`, of which the last two go by the platform's own API, not by an adapter.
 */
export function releasedStores(name, within) {
  const paths = Object.keys(RELEASED).filter((path) => path.endsWith(`/${name}`));
  if (FREEZING && !paths.includes(`./${FOLDER}/${name}`)) {
    it(`writes ${name}`, async () => {
      const text = await within(({ saver, dump }) => fillAndDump(saver, dump));
      await expect(text).toMatchFileSnapshot(`../released/${FOLDER}/${name}`);
    });
    return;
  }
  it(`has ${name} in each frozen format, and in no other`, () => {
    expect(paths).toEqual(FROZEN.map((format) => `./format-${format}/${name}`));
  });
  it.each(FROZEN)(`opens format-%i/${name} whole, and goes on with it`, (format) =>
    within(async ({ saver, load }) => {
      await load(RELEASED[`./format-${format}/${name}`]);
      await expectWholeStore(saver, format);
    }),
  );
}

/** The key of the encrypted stores. */
export const ENCRYPTED = { encryption: { key: new Uint8Array(32).map((_, i) => i) } };

/** The keys of an `EdgeStore`, and of its chunks. */
export const ITEM_KEY = /^(c )?s /;

/** The rows in a file such as "format-2/runs.jsonl". */
export function rowsIn(file: string) {
  return rowsFromLines(RELEASED[`./${file}`].trim().split("\n"));
}

/** The rows of a released store, which suit any backend. */
export function releasedRows(format: number, encrypted = false) {
  return rowsIn(`format-${format}/${encrypted ? "encrypted" : "memory"}.jsonl`);
}

/** Fills an empty store with the specimen alone, as a release wrote it. Deleting the rest upgrades nothing. */
export async function loadSpecimen(store, format: number, options = {}) {
  const puts = releasedRows(format, "encryption" in options).filter(({ key }) => !ITEM_KEY.test(key));
  await commit(store.backend(), { puts });
  const saver = store.saver(options);
  for (const threadId of await threadIds(saver)) if (threadId !== SPECIMEN) await saver.deleteThread(threadId);
}

export function rowsToLines(rows) {
  const toBase64 = (bytes) => btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  return rows.map(({ key, value }) => `${JSON.stringify([key, toBase64(value)])}\n`).join("");
}

export function rowsFromLines(lines) {
  return lines.map((line) => {
    const [key, base64] = JSON.parse(line);
    return { key, value: Uint8Array.from(atob(base64), (char) => char.charCodeAt(0)) };
  });
}
