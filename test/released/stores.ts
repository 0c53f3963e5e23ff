import { expect, inject, it } from "vitest";
import { expectWholeStore, fillAndDump } from "./contents.js";

export const FOLDER = "format-1";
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
  it(`has ${name} in the present format`, () => expect(paths).toContain(`./${FOLDER}/${name}`));
  it.each(paths)("opens %s whole, and goes on with it", (path) =>
    within(async ({ saver, load }) => {
      await load(RELEASED[path]);
      await expectWholeStore(saver);
    }),
  );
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
