import { IndexedDBSaver } from "langgraph-checkpoint-edge/indexeddb";
import { describe, expect, it } from "vitest";
import { notebook } from "../support/notes.js";

describe("IndexedDBSaver on a server, as in server-side rendering", () => {
  it("can be made and closed, and fails only when used", async () => {
    const saver = new IndexedDBSaver();
    const refusal = { code: "unavailable", message: expect.stringContaining("no IndexedDB") };
    await expect(notebook(saver).read()).rejects.toMatchObject(refusal);
    await expect(notebook(saver).add("a")).rejects.toMatchObject(refusal);
    await saver.close();
  });

  it("knows no quota, and cannot persist", async () => {
    const saver = new IndexedDBSaver();
    expect(await saver.quota()).toEqual({ usage: undefined, quota: undefined, persisted: false });
    expect(await saver.persist()).toBe(false);
  });
});
