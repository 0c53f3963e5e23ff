import fc from "fast-check";
import { expect, it } from "vitest";
import { decodeCbor, encodeCbor } from "../../src/codec/cbor.js";
import { parseRun, runToWire } from "../../src/runs/note.js";
import { next } from "../../src/runs/run.js";

const QUEUED = {
  id: "run",
  number: 1,
  graph: "agent",
  served: true,
  strategy: "enqueue",
  output: "log",
  owner: "one",
  createdAt: 0,
  updatedAt: 0,
  phase: "queued",
};
const CANCELS = [undefined, "stop", "close", "rollback"];
const cancel = fc.constantFrom(...CANCELS.slice(1));
const transition = fc.oneof(
  fc.constantFrom({ type: "start", owner: "two", since: 5 }, { type: "orphan" }),
  fc.record({ type: fc.constant("recover"), owner: fc.constant("three"), progress: fc.nat(1) }),
  fc.record({ type: fc.constant("cancel"), cancel, keepsInput: fc.boolean() }),
  fc.record({
    type: fc.constant("end"),
    outcome: fc.constantFrom("finished", "failed", "cancelled"),
    completes: cancel,
  }),
);

it("moves a run only forwards, stores its outcome once, and never drops a cancel", () => {
  const moves = new Set();
  const property = fc.property(fc.array(transition, { maxLength: 8 }), (transitions) => {
    let run = QUEUED;
    for (const [i, each] of transitions.entries()) {
      const after = next(Object.freeze(run), each, i + 1);
      if (after.phase !== run.phase) moves.add(`${run.phase} ${after.phase}`);
      if (run.phase === "ended") expect(after).toBe(run);
      expect(after.outcome !== undefined).toBe(after.phase === "ended");
      expect(CANCELS.indexOf(after.cancel)).toBeGreaterThanOrEqual(CANCELS.indexOf(run.cancel));
      if (run.phase === "stopping" && after.phase === "ended") {
        expect(CANCELS.indexOf(each.completes)).toBeGreaterThanOrEqual(CANCELS.indexOf(run.cancel));
      }
      expect(parseRun(decodeCbor(encodeCbor(runToWire(after))))).toEqual(after);
      run = after;
    }
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
  expect(moves).toEqual(
    new Set([
      "queued running",
      "queued stopping",
      "queued ended",
      "running stopping",
      "running ended",
      "stopping ended",
    ]),
  );
});
