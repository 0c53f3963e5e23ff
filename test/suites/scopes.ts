import { EdgeStore, migrate } from "langgraph-checkpoint-edge";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { expect, it } from "vitest";
import { allRows, commit } from "../support/backends.js";
import {
  at,
  collect,
  contentsOf,
  expectError,
  exportBytes,
  put,
  putChain,
  threadIds,
  valuesAt,
} from "../support/checkpoints.js";
import type { Harness } from "../support/harness.js";
import { meteredSaver } from "../support/probes.js";
import { chain, gate } from "../support/runs.js";

const SCOPES = [
  "a",
  "A",
  "a ",
  "a!",
  "a!20",
  "a b",
  "ab",
  " ",
  "\0",
  "~",
  "é",
  "e\u0301",
  "\ud800",
  "\ud801",
  "\uffff",
  "'%",
];
const keyOf = (byte) => ({ key: new Uint8Array(32).fill(byte) });

export function scopesSuite(harness: Harness): void {
  it("keeps each scope's threads and items from all others, however alike their names", async () => {
    const store = await harness.open();
    const root = store.saver();
    const savers = [...SCOPES.map((scope) => store.saver({ scope })), root];
    for (const [n, saver] of savers.entries()) {
      await put(saver, at("t"), "c", { n });
      await new EdgeStore(saver).put(["notes"], "k", { n });
    }
    expect(await collect(root.listScopes())).toEqual(SCOPES.toSorted());
    for (const [n, saver] of savers.entries()) {
      expect([await threadIds(saver), await valuesAt(saver, at("t"))]).toEqual([["t"], { n }]);
      expect(await new EdgeStore(saver).search([])).toMatchObject([{ value: { n } }]);
      expect(await saver.usage()).toMatchObject({ checkpoints: 1 });
      await saver.clear();
    }
    expect(await allRows(store.backend())).toEqual([]);
  });

  it("is out of reach of a saver without a scope, and of the ranges that version 0.1.0 reads", async () => {
    const store = await harness.open();
    const [root, ada] = [store.saver(), store.saver({ scope: "ada" })];
    await put(ada, at("t"), "c", { n: 1 });
    expect([await threadIds(root), await collect(root.list({})), await root.usage()]).toEqual([
      [],
      [],
      { bytes: 0, checkpoints: 0 },
    ]);
    expect(await root.deleteIdleThreads({ idleMs: 0 })).toMatchObject({ deleted: [] });
    await root.clear();
    expect(await valuesAt(ada, at("t"))).toEqual({ n: 1 });
    expect((await allRows(store.backend())).filter(({ key }) => key >= "a")).toEqual([]);
  });

  it("refuses a scope that is present but unusable", async () => {
    const store = await harness.open();
    for (const scope of [undefined, null, "", 7, {}])
      await expectError(() => store.saver({ scope }), "invalid_argument", "scope");
    await expectError(() => store.saver({ scope: "x".repeat(8193) }), "limit_exceeded", "scope");
    await expectError(collect(store.saver({ scope: "ada" }).listScopes()), "invalid_argument", "without a scope");
  });

  it("stays within the backend's limits with the longest scope", async () => {
    const { saver } = meteredSaver((await harness.open()).backend(), { scope: " ".repeat(8192) });
    const items = Array.from({ length: 200 }, (_, i) => `${i}`.padEnd(300, "x"));
    await put(saver, at("t"), "c", { items });
    await saver.close();
    expect(await valuesAt(saver, at("t"))).toEqual({ items });
  });

  it("lists scopes a page at a time", async () => {
    const store = await harness.open();
    for (const scope of ["a", "a b", "b"]) await store.saver({ scope }).updateThread("t", {});
    await store.saver({ scope: "only read" }).getThread("t");
    const page = (options) => collect(store.saver().listScopes(options));
    expect(await page({ limit: 2 })).toEqual(["a", "a b"]);
    expect([await page({ after: "a" }), await page({ after: "b" }), await page({ limit: 0 })]).toEqual([
      ["a b", "b"],
      [],
      [],
    ]);
  });

  it("has a key for each scope, and opens no record that was moved from another", async () => {
    const store = await harness.open();
    const open = (scope, byte) => store.saver({ scope, encryption: keyOf(byte) });
    for (const saver of [store.saver(), open("a", 1), open("b", 1), open("c", 2)]) await saver.updateThread("t", {});
    await expectError(open("c", 1).getThread("t"), "wrong_key");
    const { value } = (await allRows(store.backend())).find(({ key }) => key === "M a t ");
    await commit(store.backend(), { puts: [{ key: "M b t ", value }] });
    await expectError(open("b", 1).getThread("t"), "damaged");
  });

  it("migrates, copies, exports and imports between scopes", async () => {
    const store = await harness.open();
    const [root, a, b] = [
      store.saver(),
      store.saver({ scope: "a", encryption: keyOf(1) }),
      store.saver({ scope: "b" }),
    ];
    await putChain(root, "t", 3);
    await migrate(root, a);
    await a.copyThread("t", "copy");
    await b.importThread(await exportBytes(a, "copy"));
    expect(await contentsOf(b, "copy")).toEqual(await contentsOf(root, "t"));
    expect([await threadIds(root), await threadIds(a), await threadIds(b)]).toEqual([["t"], ["copy", "t"], ["copy"]]);
  });

  it("locks a thread only within its scope, whatever the ids", async () => {
    const store = await harness.open();
    const held = gate();
    const open = (options, id, work = null) =>
      durableThread(chain({ work }).compile({ checkpointer: store.saver(options) }), id, { onBusy: "reject" });
    const running = open({ scope: "a" }, "b t", held.pass).invoke({ log: [] });
    await held.reached;
    await expectError(open({ scope: "a" }, "b t").invoke({ log: [] }), "thread_busy");
    for (const [options, id] of [
      [{ scope: "b" }, "b t"],
      [{ scope: "a b" }, "t"],
      [{}, "b t"],
      [{}, "\uffffa b t"],
    ]) {
      expect(await open(options, id).invoke({ log: [] })).toEqual({ log: ["work"] });
    }
    held.open();
    await running;
  });
}
