import { EdgeStore } from "langgraph-checkpoint-edge";
import { expect, it } from "vitest";
import type { Harness } from "../support/harness.js";
import { refusal, serve } from "../support/server.js";

/** `Client.store`, on the store that the graphs were compiled with. */
export function serverStoreSuite(harness: Harness): void {
  async function setUp() {
    const saver = (await harness.open()).saver();
    const own = new EdgeStore(saver);
    return { own, store: serve(saver, { store: own }).client.store };
  }

  it("puts, gets and deletes the items that the graph sees", async () => {
    const { own, store } = await setUp();
    await store.putItem(["users", "é/1"], "a&b=c", { likes: "tea" });
    const { createdAt, value } = await own.get(["users", "é/1"], "a&b=c");
    expect(value).toEqual({ likes: "tea" });
    expect(await store.getItem(["users", "é/1"], "a&b=c")).toMatchObject({ value, createdAt: createdAt.toISOString() });
    await store.deleteItem(["users", "é/1"], "a&b=c");
    expect(await store.getItem(["users", "é/1"], "a&b=c")).toBeNull();
  });

  it("searches items and lists namespaces", async () => {
    const { store } = await setUp();
    for (const n of [1, 2, 3]) await store.putItem(["notes", `n${n}`], "key", { n });
    const { items } = await store.searchItems(["notes"], { filter: { n: { $gt: 2 } } });
    expect(items).toMatchObject([{ namespace: ["notes", "n3"], key: "key", value: { n: 3 } }]);
    expect((await store.searchItems([], { limit: 2 })).items).toHaveLength(2);
    expect(await store.listNamespaces({ maxDepth: 1 })).toEqual({ namespaces: [["notes"]] });
    expect(await store.listNamespaces({ prefix: ["notes"], offset: 2 })).toEqual({ namespaces: [["notes", "n3"]] });
  });

  it("lets an item expire", async () => {
    const { store } = await setUp();
    await store.putItem(["notes"], "short", {}, { ttl: 0.001 });
    await store.putItem(["notes"], "long", {}, { ttl: 60 });
    await expect
      .poll(async () => (await store.searchItems(["notes"])).items.map(({ key }) => key), {
        interval: 200,
        timeout: 30_000,
      })
      .toEqual(["long"]);
  });

  it("names what is wrong with a namespace", async () => {
    const { store } = await setUp();
    for (const namespace of [[], [""], ["a:b"], ["langgraph"]]) {
      const refused = await refusal(store.putItem(namespace, "key", {}));
      expect(refused).toMatchObject({ status: 422, message: expect.stringMatching(/namespace/i) });
    }
    expect(await store.listNamespaces()).toEqual({ namespaces: [] });
  });
}
