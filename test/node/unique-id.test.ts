import { expect, it } from "vitest";
import { uniqueId } from "../../src/base/clock.js";
import { stopClock } from "../support/checkpoints.js";

it("makes ids that rise while the clock stands or slips, and follow one that is set back far", () => {
  const advance = stopClock();
  const ids = [0, 0, 1, -5000, 0, 6000].flatMap((ms) => (advance(ms), Array.from({ length: 300 }, uniqueId)));
  expect(ids).toEqual(ids.toSorted());
  expect(ids.filter((id) => !/^[0-9a-f]{32}$/.test(id))).toEqual([]);
  expect(new Set(ids.map((id) => id.slice(-12))).size).toBe(ids.length);
  advance(-60_000);
  expect(Number.parseInt(uniqueId().slice(0, 12), 16)).toBe(Date.now());
});
