import type { Backend, Commit } from "../backend/backend.js";
import { sleep } from "../base/backoff.js";
import { assertEqual } from "./assert.js";
import { accept, assertHolds, type Check, type Checks, commit, row } from "./fixture.js";

type Expectation = Commit["expect"][number];

const RACERS = 8;

function refuses(wrong: Expectation): Check {
  return async (fixture) => {
    const before = [row("a", 1, 2), row("b"), row("c", 3)];
    const backend = await fixture.backendWith(before);
    const change = { deleteRanges: [{ start: "c", end: "d" }], deletes: ["b"], puts: [row("a", 9), row("z", 9)] };
    const accepted = await commit(backend, { ...change, expect: [row("c", 3), wrong, row("c", 3)] });
    assertEqual(accepted, false, "the result of a commit with a wrong expectation");
    await assertHolds(backend, before);
  };
}

/** Under contention a store may fail with a transient error, such as a serialization failure, which the core retries. */
async function retried<T>(backend: Backend, call: () => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await call();
    } catch (error) {
      if (backend.classify?.(error) !== "passing" || attempt > RACERS) throw error;
      await sleep(20 * attempt);
    }
  }
}

function hasOneWinner(before: Uint8Array | undefined): Check {
  return async (fixture) => {
    const connect = await fixture.store();
    const judge = await connect();
    if (before) await accept(judge, { puts: [{ key: "a", value: before }] });
    const racers = await Promise.all(Array.from({ length: RACERS }, connect));
    const expect = [{ key: "a", value: before }];
    const results = await Promise.all(
      racers.map((racer, index) => retried(racer, () => commit(racer, { expect, puts: [row("a", index)] }))),
    );
    assertEqual(results.filter(Boolean).length, 1, "the number of winners");
    await assertHolds(judge, [row("a", results.indexOf(true))]);
  };
}

export const COMMITS: Checks = {
  async "accepts an empty change"(fixture) {
    await accept(await fixture.backendWith(), {});
  },

  "changes nothing when it expects another value": refuses(row("a", 1, 3)),
  "changes nothing when it expects a shorter value": refuses(row("a", 1)),
  "changes nothing when it expects a longer value": refuses(row("a", 1, 2, 0)),
  "changes nothing when it expects no value where there is one": refuses({ key: "a", value: undefined }),
  "changes nothing when it expects no value where there is an empty one": refuses({ key: "b", value: undefined }),
  "changes nothing when it expects an empty value where there is none": refuses(row("missing")),

  async "checks, then deletes, then puts"(fixture) {
    const backend = await fixture.backendWith([row("a", 1), row("b"), row("c", 3), row("d", 4)]);
    await accept(backend, {
      expect: [row("a", 1), row("b"), { key: "e", value: undefined }],
      deleteRanges: [{ start: "a", end: "c" }],
      deletes: ["d", "missing"],
      puts: [row("a", 5), row("d", 6), row("e", 7)],
    });
    await assertHolds(backend, [row("a", 5), row("c", 3), row("d", 6), row("e", 7)]);
  },

  "lets one of several racing writers create a key": hasOneWinner(undefined),
  "lets one of several racing writers replace a value": hasOneWinner(Uint8Array.of(RACERS)),

  async "is seen whole or not at all, and by every read after it"(fixture) {
    const [writer, reader] = await fixture.twoUsers();
    const write = (round: number) =>
      retried(writer, () => accept(writer, { puts: ["a", "b", "c", "d"].map((key) => row(key, round)) }));
    const request = { keys: ["a"], scans: [{ start: "b", end: "e", limit: 3, reverse: true }] };
    const read = () => retried(reader, () => reader.read(request));
    await write(0);
    for (let round = 1; round <= 20; round++) {
      const [early, , late] = await Promise.all([read(), write(round), read()]);
      for (const { values, scans } of [early, late]) {
        const snapshot = ["d", "c", "b"].map((key) => ({ key, value: values[0] }));
        assertEqual(scans[0], snapshot, "the rows of one snapshot");
      }
      assertEqual((await read()).values, [Uint8Array.of(round)], "the values after a commit");
    }
  },
};
