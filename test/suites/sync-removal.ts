// Sync between stores whose prunes have each erased another part of one blob.
import { describe, expect, it } from "vitest";
import { at, idOf, put, text, valuesAt } from "../support/checkpoints.js";
import type { Harness } from "../support/harness.js";
import { decodedRows, leaks, secret } from "../support/secrets.js";
import { freshDevice, openWorld, syncAll } from "../support/sync.js";

const parts = (...names) =>
  [1, 2].map((i) => text(i, 4000) + (names.includes(i) ? secret(i) + text(i + 2, 600) : "")).join("");
const SHAPES = {
  "a string": parts,
  bytes: (...names) => new TextEncoder().encode(parts(...names)),
  "an object": (...names) => ({ text: text(1), key: names.map(secret).join() }),
};

const putValue = ({ saver }, step, value) =>
  put(saver, at("t", step > 0 ? idOf(step - 1) : undefined), idOf(step), { value });
const prune = ({ saver }, keepLast = 1) => saver.pruneThread("t", { keepLast });
const valueOf = async ({ saver }) => (await valuesAt(saver, at("t"))).value;

export function syncRemovalSuite(harness: Harness): void {
  describe.each(Object.entries(SHAPES))("with %s", (_, shape) => {
    async function edited() {
      const world = await openWorld(harness);
      await putValue(world.a, 0, shape(1, 2));
      await putValue(world.a, 1, shape());
      await syncAll(world.a, world.b);
      await prune(world.hub);
      await prune(world.b);
      expect(leaks(await decodedRows(world.hub.saver))).toEqual([]);
      return world;
    }

    it.each([
      ["all of it", [1, 2], false],
      ["a part of it", [1], false],
      ["a part of it, after a prune of its own", [1], true],
    ])("brings back what a device that still has it uses again: %s", async (_, names, prunes) => {
      const { hub, a, b } = await edited();
      await putValue(a, 2, shape(...names));
      if (prunes) await prune(a);
      await syncAll(a, b);
      for (const side of [hub, b, await freshDevice(hub)]) expect(await valueOf(side)).toEqual(shape(...names));
    });

    it("takes nothing erased to a new device, or back from a device that goes on without it", async () => {
      const { hub, a, b } = await edited();
      await putValue(a, 2, [shape(), "more"]);
      await syncAll(a, b);
      for (const side of [hub, b, await freshDevice(hub)]) {
        expect([await valueOf(side), leaks(await decodedRows(side.saver))]).toEqual([[shape(), "more"], []]);
      }
    });
  });

  it("keeps both parts where two stores have erased different ones", async () => {
    const { hub, a } = await openWorld(harness);
    for (const [step, value] of [parts(1, 2), parts(2), parts()].entries()) await putValue(a, step, value);
    await a.sync();
    await prune(hub, 2);
    await putValue(a, 3, parts(1));
    await prune(a);
    await a.sync();
    const saver = (await freshDevice(hub)).saver;
    expect([await valuesAt(saver, at("t", idOf(1))), await valuesAt(saver, at("t"))]).toEqual([
      { value: parts(2) },
      { value: parts(1) },
    ]);
  });

  it("does not take zeros for what it has erased", async () => {
    const { a, b } = await openWorld(harness);
    await putValue(a, 0, parts(1));
    await putValue(a, 1, parts());
    await syncAll(a, b);
    await prune(b);
    const blanked = text(1, 4000) + "\0".repeat(secret(1).length + 600) + text(2, 4000);
    for (const [step, value] of [blanked, `${blanked}!`].entries()) await putValue(b, 2 + step, value);
    await syncAll(b, a);
    expect([(await valuesAt(a.saver, at("t", idOf(2)))).value, await valueOf(a)]).toEqual([blanked, `${blanked}!`]);
  });
}
