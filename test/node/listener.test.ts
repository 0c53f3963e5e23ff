import { expect, it } from "vitest";
import { tellerOf } from "../../src/base/listener.js";
import { pause } from "../support/runs.js";

it("calls a listener once more for all the calls that one has overtaken", async () => {
  const ends = [];
  const tell = tellerOf(
    () => new Promise((end) => ends.push(end)),
    () => false,
  );
  for (let i = 0; i < 4; i++) tell();
  await pause(0);
  for (const end of ends.toReversed()) {
    end();
    await pause(0);
  }
  expect(ends).toHaveLength(5);
});
