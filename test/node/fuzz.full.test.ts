import { expect, it } from "vitest";
import { fuzz } from "../fuzz/run.js";

it("meets mutated records with nothing worse than a deliberate refusal", { timeout: 180_000 }, async () => {
  const { ok, damaged } = await fuzz("records", 1, 400);
  expect(Math.min(ok, damaged)).toBeGreaterThan(100);
});

it("meets mutated export files with nothing worse than a deliberate refusal", { timeout: 180_000 }, async () => {
  const { ok, invalid_export } = await fuzz("files", 1, 400);
  expect(Math.min(ok, invalid_export)).toBeGreaterThan(100);
});

it("meets mutated typed values with nothing worse than a deliberate refusal", { timeout: 180_000 }, async () => {
  const { ok, unsupported_value } = await fuzz("values", 1, 1000);
  expect(Math.min(ok, unsupported_value)).toBeGreaterThan(50);
});

it("meets mutated sync requests and replies with nothing worse than a deliberate refusal", {
  timeout: 180_000,
}, async () => {
  const { ok, invalid_argument } = await fuzz("sync", 1, 400);
  expect(Math.min(ok, invalid_argument)).toBeGreaterThan(100);
});
