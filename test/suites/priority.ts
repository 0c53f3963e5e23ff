import { Annotation, START, StateGraph } from "@langchain/langgraph/web";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { sleep } from "../../src/base/backoff.js";
import { priorityKey } from "../../src/threads/schema/keys.js";
import { commit, get, row, wrapBackend } from "../support/backends.js";
import type { Harness } from "../support/harness.js";
import { CONFIG, failureOf, gate, PATIENT, THREAD } from "../support/runs.js";

const KEY = priorityKey(THREAD);
const requests = ({ puts }) => puts.some(({ key }) => key === KEY);

/** A change to a thread is not starved by a faster writer. */
export function prioritySuite(harness: Harness): void {
  /** A run that steps without end, and a caller so far away that the run commits before each of its calls if it can. */
  async function race(around = (_, send) => send()) {
    const store = await harness.open();
    const backend = store.backend();
    const started = gate();
    const counts = { steps: 0, roundTrips: 0 };
    const builder = new StateGraph(Annotation.Root({ step: Annotation }))
      .addNode("work", async () => {
        await Promise.race([started.pass(), sleep(10)]);
        return { step: ++counts.steps };
      })
      .addEdge(START, "work")
      .addEdge("work", "work");
    const open = (checkpointer) => durableThread(builder.compile({ checkpointer }), THREAD);
    const local = open(store.saver());
    const ended = failureOf(local.invoke({ step: 0 }, { recursionLimit: 1e6 }));
    onTestFinished(() => local.stop());
    await started.reached;

    let over = false;
    void ended.then(() => (over = true));
    const travel = async () => {
      counts.roundTrips++;
      const { steps } = counts;
      const passed = async () => over || counts.steps > steps + 1 || (await get(backend, KEY)) !== undefined;
      do await sleep(50);
      while (!(await passed()));
    };
    const far = new EdgeSaver(
      wrapBackend(backend, {
        read: (request) => travel().then(() => backend.read(request)),
        commit: (change) => travel().then(() => around(change, () => backend.commit(change))),
      }),
    );
    const goesOn = async () => {
      const { steps } = counts;
      await expect.poll(() => counts.steps, PATIENT).toBeGreaterThan(steps + 2);
    };
    return { store, backend, counts, far, remote: open(far), ended, goesOn };
  }

  describe("beside a run with fast steps, a distant caller", () => {
    it("stops the run within 10 round trips", async () => {
      const { backend, counts, remote, ended } = await race();
      await remote.stop();
      expect(counts.roundTrips).toBeLessThanOrEqual(10);
      expect([(await ended).code, await get(backend, KEY)]).toEqual(["aborted", undefined]);
    });

    it("deletes the thread within 10 round trips", async () => {
      const { store, backend, counts, far, ended } = await race();
      await far.deleteThread(THREAD);
      expect(counts.roundTrips).toBeLessThanOrEqual(10);
      expect([(await ended).code, await get(backend, KEY)]).toEqual(["lease_lost", undefined]);
      expect(await store.saver().getTuple(CONFIG)).toBeUndefined();
    });

    it("updates the thread within 10 round trips, and the run goes on", async () => {
      const { store, counts, far, goesOn } = await race();
      await far.updateThread(THREAD, { title: "Far" });
      expect(counts.roundTrips).toBeLessThanOrEqual(10);
      expect((await store.saver().getThread(THREAD)).metadata).toEqual({ title: "Far" });
      await goesOn();
    });

    it.each([0, 3_600_000, -3_600_000])(
      "that dies with priority, its clock off by %i ms, only delays the run",
      async (skewMs) => {
        let dead = false;
        const { backend, remote, goesOn } = await race(async (change, send) => {
          if (dead) throw new Error("The process has died.");
          dead = requests(change);
          const accepted = await send();
          if (dead) {
            const real = Date.now.bind(Date);
            const clock = vi.spyOn(Date, "now").mockImplementation(() => real() - skewMs);
            onTestFinished(() => clock.mockRestore());
          }
          return accepted;
        });
        await expect(remote.stop()).rejects.toThrow("has died");
        await goesOn();
        expect(await get(backend, KEY)).toBeUndefined();
      },
    );
  });

  it("a damaged priority row is removed by the next change", async () => {
    const store = await harness.open();
    await store.saver().updateThread(THREAD, { title: "One" });
    await commit(store.backend(), { puts: [row(KEY, 1, 2, 3)] });
    await store.saver().updateThread(THREAD, { title: "Two" });
    expect((await store.saver().getThread(THREAD)).metadata).toEqual({ title: "Two" });
    expect(await get(store.backend(), KEY)).toBeUndefined();
  });
}
