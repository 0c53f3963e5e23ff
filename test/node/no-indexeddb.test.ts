import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "@langchain/langgraph-sdk";
import { EdgeStore } from "langgraph-checkpoint-edge";
import { IndexedDBSaver } from "langgraph-checkpoint-edge/indexeddb";
import { describe, expect, it, vi } from "vitest";
import { notebook } from "../support/notes.js";
import { serve } from "../support/server.js";

describe("IndexedDBSaver on a server, as in server-side rendering", () => {
  it("can be made and closed, and fails only when used", async () => {
    const saver = new IndexedDBSaver();
    const refusal = { code: "unavailable", message: expect.stringContaining("no IndexedDB") };
    await expect(notebook(saver).read()).rejects.toMatchObject(refusal);
    await expect(notebook(saver).add("a")).rejects.toMatchObject(refusal);
    await saver.close();
  });

  it("keeps a server quiet while its page is prerendered, and tells whoever calls it", async () => {
    const [saver, onError] = [new IndexedDBSaver(), vi.fn()];
    const { server } = serve(saver, { store: new EdgeStore(saver), onError, onRunEnd: () => {} });
    const client = new Client(server.connection);
    await sleep(200);
    await expect(client.threads.getState("t")).rejects.toThrow("no IndexedDB");
    expect(onError).not.toHaveBeenCalled();
    expect((await server.fetch(new Request("http://server.invalid/threads/t"))).ok).toBe(false);
    expect(onError).toHaveBeenCalledWith(expect.objectContaining({ code: "unavailable" }));
    await saver.close();
  });

  it("knows no quota, and cannot persist", async () => {
    const saver = new IndexedDBSaver();
    expect(await saver.quota()).toEqual({ usage: undefined, quota: undefined, persisted: false });
    expect(await saver.persist()).toBe(false);
  });
});
