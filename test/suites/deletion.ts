// deleteThread beside other calls.
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { expect, it } from "vitest";
import { allKeys, commit, row, wrapBackend } from "../support/backends.js";
import { at, listIds, put, putChain } from "../support/checkpoints.js";
import type { Harness } from "../support/harness.js";
import { interceptedSaver } from "../support/probes.js";
import { gate } from "../support/runs.js";

export function deletionSuite(harness: Harness): void {
  it("takes a copy that publishes just after the head was found absent", async () => {
    const store = await harness.open();
    await putChain(store.saver(), "source", 2);
    const publishing = gate();
    const copying = interceptedSaver(store, async ({ puts }, send) => {
      if (puts.some(({ key }) => key === "h t ")) await publishing.pass();
      return send();
    }).copyThread("source", "t");
    await publishing.reached;
    const backend = store.backend();
    const read = async (request) => {
      const result = await backend.read(request);
      publishing.open();
      await copying;
      return result;
    };
    await new EdgeSaver(wrapBackend(backend, { read })).deleteThread("t");
    expect(await store.saver().getThread("t")).toBeUndefined();
  });

  it("removes a damaged head before a put that was called after it", async () => {
    const store = await harness.open();
    await putChain(store.saver(), "t", 2);
    await commit(store.backend(), { puts: [row("h t ", 1, 2, 3)] });
    const saver = store.saver();
    await Promise.all([saver.deleteThread("t"), put(saver, at("t"), "new")]);
    expect(await listIds(saver, at("t"))).toEqual(["new"]);
  });

  it("makes its last call before close closes the backend", async () => {
    const store = await harness.open();
    await putChain(store.saver(), "t", 2);
    const backend = store.backend();
    const calls = [];
    const slow = (name) => async (request) => {
      await new Promise((resolve) => setTimeout(resolve, 5));
      return backend[name](request).finally(() => calls.push(name));
    };
    const close = async () => void calls.push("close");
    const saver = new EdgeSaver(wrapBackend(backend, { read: slow("read"), commit: slow("commit"), close }));
    await Promise.all([saver.deleteThread("t"), saver.close()]);
    expect([calls.at(-1), await allKeys(backend)]).toEqual(["close", ["f "]]);
  });
}
