import { expect, it } from "vitest";
import { bytesAfter } from "../support/server-costs.js";

it("leaves at most 1.1 times the bytes of invoke after 200 streamed turns", { timeout: 300_000 }, async () => {
  const { served, plain } = await bytesAfter(200);
  expect(served / plain).toBeLessThanOrEqual(1.1);
});
