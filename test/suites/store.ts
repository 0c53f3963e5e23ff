import { AIMessage } from "@langchain/core/messages";
import { Annotation, MemorySaver, START, StateGraph } from "@langchain/langgraph";
import { InvalidNamespaceError } from "@langchain/langgraph-checkpoint";
import { EdgeStore } from "langgraph-checkpoint-edge";
import { describe, expect, it } from "vitest";
import { allRows } from "../support/backends.js";
import type { Harness } from "../support/harness.js";
import { storeFaultTests } from "./store-faults.js";
import { storeModelTests } from "./store-model.js";
import { storeSearchTests } from "./store-search.js";
import { hashedIndex, keysOf, stopClock } from "./store-support.js";
import { storeTtlTests } from "./store-ttl.js";

const NS = ["users", "ada"];

class Money {
  constructor(readonly cents: number) {}
}

export function storeSuite(harness: Harness): void {
  describe("items", () => {
    it("keeps the types of a value, the user's own included, for another saver", async () => {
      const site = await harness.open();
      const types = [
        { name: "Money", test: (v) => v instanceof Money, encode: (m) => m.cents, decode: (c) => new Money(c) },
      ];
      const value = {
        when: new Date(5),
        big: 2n ** 70n,
        map: new Map([[1, new Set([Number.NaN])]]),
        bytes: Uint8Array.of(1, 2),
        nothing: undefined,
        message: new AIMessage({ id: "m", content: "hi" }),
        price: new Money(250),
      };
      const writer = new EdgeStore(site.saver({ types }), { index: hashedIndex(8, ["$"]) });
      await writer.put(NS, "k", { ...value, blob: new Blob(["text"]) });
      const { blob, ...rest } = (await new EdgeStore(site.saver({ types })).get(NS, "k")).value;
      expect(rest).toStrictEqual(value);
      expect(await blob.text()).toBe("text");
    });

    it("passes values through the saver's serde, and still filters them", async () => {
      const site = await harness.open();
      const store = new EdgeStore(site.saver({ serde: new MemorySaver().serde }));
      await store.put(NS, "one", { n: 1 });
      await store.put(NS, "two", { n: 2 });
      expect(await store.search(NS, { filter: { n: { $gt: 1 } } })).toMatchObject([{ value: { n: 2 } }]);
      await expect(new EdgeStore(site.saver()).get(NS, "one")).rejects.toMatchObject({ code: "unknown_type" });
    });

    it("takes its arguments as they are at the call, and shares no object between reads", async () => {
      const index = hashedIndex();
      const store = new EdgeStore((await harness.open()).saver(), { index });
      const [namespace, value] = [[...NS], { text: "tea", list: [1], bytes: Uint8Array.of(1) }];
      const putting = store.put(namespace, "k", value);
      [namespace[1], value.text, value.list[0], value.bytes[0]] = ["eve", "rum", 2, 2];
      await putting;
      expect(index.embeddings.embedded).toEqual(["tea"]);
      for (let round = 0; round < 3; round++) {
        const get = { namespace: NS, key: "k" };
        const found = await store.batch([get, get, { namespacePrefix: NS, query: "tea", filter: { list: [1] } }]);
        expect(found.flat()).toHaveLength(3);
        for (const item of found.flat()) {
          expect(item).toMatchObject({ namespace: NS, value: { text: "tea", list: [1], bytes: Uint8Array.of(1) } });
          [item.namespace[0], item.value.list[0], item.value.bytes[0]] = ["x", 3, 3];
        }
      }
    });

    it("keeps createdAt through an overwrite, but not through a delete", async () => {
      const store = new EdgeStore((await harness.open()).saver());
      const [pass, start] = [stopClock(), new Date(Date.now())];
      const later = new Date(+start + 5);
      await store.put(NS, "k", {});
      pass(5);
      await store.put(NS, "k", {});
      expect(await store.get(NS, "k")).toMatchObject({ createdAt: start, updatedAt: later });
      await store.delete(NS, "k");
      await store.put(NS, "k", {});
      expect(await store.get(NS, "k")).toMatchObject({ createdAt: later, updatedAt: later });
    });

    it("tells apart keys and labels that look alike, up to the longest", async () => {
      const store = new EdgeStore((await harness.open()).saver(), { index: hashedIndex(), ttl: { defaultTtl: 60 } });
      const keys = ["", " ", "b", "b c", "\0", "\ud800", "__proto__", "!20", " ".repeat(8192)];
      const namespaces = [["a"], ["a", "b"], ["a", " "], ["a b"], ["ab"], [" ".repeat(8192)]];
      const items = namespaces.flatMap((namespace) =>
        keys.map((key) => ({ namespace, key, value: { namespace, key } })),
      );
      await store.batch(items);
      expect(await store.search([], { limit: 100 })).toMatchObject(items);
      expect(await store.search(["a"], { query: "x", limit: 100 })).toMatchObject(items.slice(0, 3 * keys.length));
    });

    it("leaves threads alone, and is left alone by them, as a graph's memory across threads", async () => {
      const site = await harness.open();
      const State = Annotation.Root({ say: Annotation<string>, recalled: Annotation<string[]> });
      const builder = new StateGraph(State)
        .addNode("remember", async ({ say }, { store }) => {
          const recalled = await keysOf(store.search(NS, { query: say }));
          await Promise.all([store.put(NS, say, { text: say }), store.put(["log"], say, {})]);
          return { recalled };
        })
        .addEdge(START, "remember");
      const run = async (thread_id: string, say: string) => {
        const saver = site.saver();
        const graph = builder.compile({ checkpointer: saver, store: new EdgeStore(saver, { index: hashedIndex() }) });
        return (await graph.invoke({ say }, { configurable: { thread_id } })).recalled;
      };
      expect(await run("s", "tea")).toEqual([]);
      expect(await run("two", "rain")).toEqual(["tea"]);
      await site.saver().deleteThread("s");
      expect(await run("three", "rain")).toEqual(["rain", "tea"]);
      expect(await new EdgeStore(site.saver()).listNamespaces()).toEqual([["log"], NS]);
      expect((await site.saver().verify("two")).ok).toBe(true);
    });

    it("encrypts small and large values, and refuses a wrong or missing key", async () => {
      const site = await harness.open();
      const open = (fill?: number) =>
        new EdgeStore(site.saver({ encryption: fill && { key: new Uint8Array(32).fill(fill) } }), {
          index: hashedIndex(),
        });
      await open(1).put(NS, "small", { text: "secret" });
      await open(1).put(NS, "large", { text: "secret".repeat(20_000) });
      expect(await keysOf(open(1).search(NS, { query: "secret" }))).toEqual(["small", "large"]);
      const rows = await allRows(site.backend());
      expect(rows.filter(({ value }) => new TextDecoder().decode(value).includes("secret"))).toEqual([]);
      for (const store of [open(2), open()]) {
        const calls = [() => store.get(NS, "no"), () => store.search(["no"]), () => store.listNamespaces()];
        for (const call of [...calls, () => store.put(NS, "k", {}), () => store.sweepExpiredItems()]) {
          await expect(call()).rejects.toMatchObject({ code: "wrong_key" });
        }
      }
    });
  });

  describe("bad input", () => {
    const answering = (vectors: unknown) => ({
      embedDocuments: async () => vectors,
      embedQuery: async () => vectors[0],
    });
    const fail = () => Promise.reject(new Error("no quota"));
    const cycle = { self: {} };
    cycle.self = cycle;

    it.each([
      ["a function", { value: { a: [() => 1] } }, "unsupported_value", "value.a[0] is a function"],
      ["a cycle", { value: cycle }, "unsupported_value", "cycle"],
      ["no value", { value: undefined }, "invalid_argument", "value is missing"],
      ["too large a value", { value: { a: "x".repeat(2000) } }, "limit_exceeded", "maxValueBytes"],
      ["too long a key", { key: "k".repeat(8193) }, "limit_exceeded", "key is longer"],
      ["no key", { key: undefined }, "invalid_argument", "key is missing"],
      ["too long a namespace", { namespace: ["n".repeat(8193)] }, "limit_exceeded", "namespace is longer"],
      ["a string as namespace", { namespace: "users" }, "invalid_argument", "list of labels"],
      ["a string as fields", { index: "text" }, "invalid_argument", "list of paths"],
      ["a malformed path", { index: ["tags[x]"] }, "invalid_argument", '"tags[x]" is malformed'],
      ["a TTL of zero", { options: { ttl: 0 } }, "invalid_argument", "above 0"],
      ["a negative limit", { namespacePrefix: [], limit: -1 }, "invalid_argument", "limit"],
      ["an unknown operator", { namespacePrefix: [], filter: { a: { $like: 1 } } }, "invalid_argument", "$like"],
    ])("refuses a batch with %s, and applies none of it", async (_, flaw, code, words) => {
      const saver = (await harness.open()).saver({ maxValueBytes: 1000 });
      const good = { namespace: NS, key: "good", value: { text: "tea" } };
      const store = new EdgeStore(saver, { index: hashedIndex(8, ["$"]) });
      const refusal = { name: "CheckpointError", code, message: expect.stringContaining(words) };
      await expect(store.batch([good, { ...good, key: "bad", ...flaw }] as never)).rejects.toMatchObject(refusal);
      expect((await saver.usage()).bytes).toBe(0);
    });

    it.each([
      ["have other dimensions", answering([[1, 2, 3]]), "invalid_argument", "3 dimensions, but index.dims is 2"],
      ["give NaN", answering([[1, Number.NaN]]), "invalid_argument", "NaN, which is not a finite"],
      ["give Infinity", answering([[Infinity, 1]]), "invalid_argument", "Infinity, which is not a finite"],
      ["give nothing", answering([]), "invalid_argument", /0 vectors for 1 texts|no dimensions/],
      ["fail", { embedDocuments: fail, embedQuery: fail }, "unavailable", "no quota"],
    ])("changes nothing when embeddings %s", async (_, embeddings, code, words) => {
      const saver = (await harness.open()).saver();
      const store = new EdgeStore(saver, { index: { dims: 2, embeddings } as never });
      const put = { namespace: NS, key: "k", value: {} };
      const refusal = { code, message: expect.stringMatching(words) };
      await expect(store.batch([put])).rejects.toMatchObject(refusal);
      const search = { namespacePrefix: NS, query: "tea" };
      await expect(store.batch([{ ...put, index: false }, search])).rejects.toMatchObject(refusal);
      expect((await saver.usage()).bytes).toBe(0);
    });

    it("refuses namespaces as BaseStore does", async () => {
      const store = new EdgeStore((await harness.open()).saver());
      for (const namespace of [[], [""], ["a.b"], ["a:b"], [1 as never]]) {
        await expect(store.put(namespace, "k", {})).rejects.toThrow(InvalidNamespaceError);
        await expect(store.batch([{ namespace, key: "k", value: {} }])).rejects.toThrow(InvalidNamespaceError);
      }
      await expect(store.put(["langgraph"], "k", {})).rejects.toThrow(InvalidNamespaceError);
      expect(await store.listNamespaces()).toEqual([]);
    });

    it("refuses a foreign saver and bad options at once", async () => {
      const saver = (await harness.open()).saver();
      expect(() => new EdgeStore(new MemorySaver() as never)).toThrow("must be a saver from langgraph-checkpoint-edge");
      expect(() => new EdgeStore(saver, { index: hashedIndex(0) })).toThrow("index.dims");
      expect(() => new EdgeStore(saver, { index: { dims: 2 } as never })).toThrow("index.embeddings");
      expect(() => new EdgeStore(saver, { ttl: 60 as never })).toThrow("defaultTtl");
      expect(() => new EdgeStore(saver, { ttl: { defaultTtl: -1 } })).toThrow("ttl.defaultTtl");
    });
  });

  storeModelTests(harness);
  storeSearchTests(harness);
  storeTtlTests(harness);
  storeFaultTests(harness);
}
