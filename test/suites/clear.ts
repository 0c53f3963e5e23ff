import { EdgeSaver, EdgeStore } from "langgraph-checkpoint-edge";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { expect, it } from "vitest";
import { allKeys, wrapBackend } from "../support/backends.js";
import { at, collect, expectError, put, putChain, threadIds, valuesAt } from "../support/checkpoints.js";
import type { Harness } from "../support/harness.js";
import { fault, interceptedSaver, meteredSaver, SMALL_LIMITS } from "../support/probes.js";
import { chain, failureOf, gate } from "../support/runs.js";

const ADA = { scope: "ada" };

export function clearSuite(harness: Harness): void {
  it("ends a live run, which writes nothing more", async () => {
    const store = await harness.open();
    const held = gate();
    const graph = chain({ a: held.pass, b: null }).compile({ checkpointer: store.saver(ADA) });
    const failure = failureOf(durableThread(graph, "t").invoke({ log: [] }));
    await held.reached;
    await store.saver(ADA).clear();
    held.open();
    expect(await failure).toMatchObject({ code: "lease_lost" });
    expect(await allKeys(store.backend())).toEqual([]);
  });

  it("refuses an item that a live run puts afterwards", async () => {
    const store = await harness.open();
    const saver = store.saver(ADA);
    const items = new EdgeStore(saver);
    const outcomes = [];
    const a = async (config) => {
      const putItem = (key) =>
        config.store.put(["notes"], key, { text: "Tea" }).then(
          () => "stored",
          ({ code }) => code,
        );
      outcomes.push(await putItem("before"));
      // Without notices, the run hears of it only when it writes.
      await new EdgeSaver(wrapBackend(store.backend(), { notices: undefined }), ADA).clear();
      outcomes.push(await putItem("after"));
    };
    const graph = chain({ a }).compile({ checkpointer: saver, store: items });
    expect(await failureOf(durableThread(graph, "t").invoke({ log: [] }))).toMatchObject({ code: "lease_lost" });
    expect([outcomes, await allKeys(store.backend())]).toEqual([["stored", "lease_lost"], []]);
  });

  it("leaves a saver with a warm cache to start afresh", async () => {
    const store = await harness.open();
    const warm = store.saver(ADA);
    const { config, items } = await putChain(warm, "t", 3);
    await store.saver(ADA).clear();
    await put(warm, config, "next", { items });
    expect(await valuesAt(store.saver(ADA), at("t"))).toEqual({ items });
    expect([await warm.usage(), await collect(store.saver().listScopes())]).toMatchObject([
      { checkpoints: 1 },
      ["ada"],
    ]);
  });

  it("takes the writes that were begun before it, and is waited for by close", async () => {
    const store = await harness.open();
    const saver = store.saver(ADA);
    const calls = [put(saver, at("t"), "c"), saver.clear()];
    await saver.close();
    expect(await allKeys(store.backend())).toEqual([]);
    await Promise.all(calls);
  });

  it("works in a full store, without the key, and frees the scope for another key", async () => {
    const store = await harness.open();
    const old = store.saver({ ...ADA, encryption: { key: new Uint8Array(32) } });
    await putChain(old, "t", 2);
    await new EdgeStore(old).put(["a"], "k", { text: "x".repeat(100_000) });
    const full = (commit, send) => (commit.puts.length > 0 ? Promise.reject(fault("full")) : send());
    await interceptedSaver(store, full, ADA).clear();
    expect(await allKeys(store.backend())).toEqual([]);
    await store.saver(ADA).updateThread("t", {});
    await expectError(put(old, at("t"), "c"), "wrong_key");
  });

  it("takes a large scope in steps within the limits, and leaves whole threads if it stops", async () => {
    const store = await harness.open();
    for (let i = 0; i < 6; i++) await putChain(store.saver(ADA), `t${i}`, 2);
    const { saver, meter } = meteredSaver(store.backend(), { ...ADA, limits: SMALL_LIMITS });
    const stop = new AbortController();
    await expectError(saver.clear({ signal: stop.signal, onProgress: () => stop.abort() }), "aborted");
    const left = await threadIds(saver);
    expect(left).toHaveLength(5);
    for (const id of left) expect(await saver.verify(id)).toMatchObject({ ok: true });
    await saver.clear();
    expect([await allKeys(store.backend()), meter.commits]).toEqual([[], 7]);
  });
}
