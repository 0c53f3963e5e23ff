// The suites of runs, the server and sync, on a store whose calls overtake each other as on a busy machine.
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { wrapBackend } from "../support/backends.js";
import { defineHarness } from "../support/harness.js";
import { runSuitesOfRuns } from "../support/run-suites.js";
import { pause } from "../support/runs.js";
import { useVirtualClock } from "../support/virtual-clock.js";

/** Most calls are quick, and a few are very slow. The virtual clock seeds `Math.random`. */
function lag(): Promise<unknown> {
  const kind = Math.random();
  return pause(1 + Math.random() * (kind < 0.8 ? 0 : kind < 0.97 ? 10 : 300));
}

const late =
  (call) =>
  async (...args) => {
    await lag();
    return call(...args).finally(lag);
  };

const withLocks = ({ locks }) => ({
  locks: { acquire: late((name, how) => locks.acquire(name, how)), isHeld: late((name) => locks.isHeld(name)) },
});
const withLeases = () => ({ locks: undefined, notices: undefined });

for (const [name, sharing] of [
  ["uneven with locks", withLocks],
  ["uneven with leases", withLeases],
] as const) {
  const harness = defineHarness(name, () => {
    const store = new MemoryBackend();
    const backend = () =>
      wrapBackend(store, {
        read: late((request) => store.read(request)),
        commit: late((change) => store.commit(change)),
        ...sharing(store),
      });
    return { saver: (options) => new EdgeSaver(backend(), options), backend, dispose: async () => {} };
  });
  runSuitesOfRuns(harness, useVirtualClock);
}
