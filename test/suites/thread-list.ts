import { EdgeSaver } from "langgraph-checkpoint-edge";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { coreOf } from "../../src/langgraph/core.js";
import { wrapBackend } from "../support/backends.js";
import { at, expectError, put } from "../support/checkpoints.js";
import type { Harness } from "../support/harness.js";
import { gate, PATIENT, pause } from "../support/runs.js";

const quiet = () => pause(150);

export function threadListSuite(harness: Harness): void {
  describe.each([
    ["as the backend is", {}],
    ["without notices", { notices: undefined }],
  ])("subscribeThreads, %s", (_, overrides) => {
    async function watch(pollMs = 10) {
      const store = await harness.open();
      const open = (scope = "ada") => new EdgeSaver(wrapBackend(store.backend(), overrides), { scope });
      const [saver, listener] = [open(), vi.fn()];
      const unsubscribe = saver.subscribeThreads(listener, { pollMs });
      onTestFinished(unsubscribe);
      const reported = async (change) => {
        listener.mockClear();
        const result = await change();
        await expect.poll(() => listener.mock.calls.length, PATIENT).toBeGreaterThan(0);
        await quiet();
        listener.mockClear();
        return result;
      };
      await reported(() => {});
      return { open, saver, listener, unsubscribe, reported };
    }

    it.each(["its own", "another saver's"])("reports %s changes to the list", async (whose) => {
      const { open, saver, reported } = await watch(whose === "its own" ? 3_600_000 : 10);
      const writer = whose === "its own" ? saver : open();
      const first = await reported(() => put(writer, at("t"), "c1"));
      await reported(() => writer.copyThread("t", "copy"));
      await reported(() => put(writer, first, "c2", {}, { source: "input" }));
      await reported(() => writer.updateThread("copy", { title: "New" }));
      await reported(() => writer.deleteThread("copy"));
      await reported(() => writer.clear());
    });

    it("calls a listener once more that ends after a later call of it", async () => {
      const { saver, listener, reported } = await watch();
      const slow = gate();
      listener.mockImplementationOnce(slow.pass);
      await reported(() => saver.updateThread("t", { title: "Old" }));
      await reported(() => saver.updateThread("t", { title: "New" }));
      await reported(slow.open);
      await quiet();
      expect(listener).not.toHaveBeenCalled();
    });

    it("is silent for a run's steps, for other scopes, and once unsubscribed", async () => {
      const { open, saver, listener, unsubscribe, reported } = await watch();
      let config = await reported(() => put(saver, at("t"), "c0"));
      for (const id of ["c1", "c2", "c3"]) config = await put(saver, config, id);
      await open("bob").updateThread("t", {});
      await quiet();
      unsubscribe();
      await saver.deleteThread("t");
      await quiet();
      expect(listener).not.toHaveBeenCalled();
      await expectError(() => saver.subscribeThreads(null), "invalid_argument");
      await expectError(() => saver.subscribeThreads(listener, { pollMs: 0 }), "invalid_argument", "pollMs");
    });
  });

  it("tells a thread's subscriber of another saver's commit after its own echo was lost", async () => {
    let deliver;
    const notices = { send: () => {}, listen: (listener) => ((deliver = listener), () => {}) };
    const saver = new EdgeSaver(wrapBackend((await harness.open()).backend(), { notices }));
    const listener = vi.fn();
    onTestFinished(coreOf(saver, "saver").threads.subscribe("t", listener));
    await saver.updateThread("t", {});
    deliver("t");
    await expect.poll(() => listener.mock.calls.at(-1), PATIENT).toEqual([undefined]);
  });
}
