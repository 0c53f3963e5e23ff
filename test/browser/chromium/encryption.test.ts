import { EdgeSaver } from "langgraph-checkpoint-edge";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { expect, it } from "vitest";
import { at, expectError, listIds, put } from "../../support/checkpoints.js";

it("names a 24-byte key as what Chromium lacks, on a write and on a read", async () => {
  const backend = new MemoryBackend();
  const open = (length) => new EdgeSaver(backend, { encryption: { key: new Uint8Array(length) } });
  await expectError(put(open(24), at("t"), "c"), "unavailable", "24 bytes");
  await put(open(32), at("t"), "d");
  await expectError(open(24).getTuple(at("t")), "unavailable", "24 bytes");
  expect(await listIds(open(32), at("t"))).toEqual(["d"]);
});
