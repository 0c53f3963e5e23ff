// What the inspector's server gives out and refuses, and that it writes nothing.
import { MemorySaver } from "@langchain/langgraph-checkpoint";
import { describe, expect, it } from "vitest";
import { InMemorySaver, MemoryBackend } from "../../adapters/memory/index.js";
import { durableThread } from "../../src/agent/index.js";
import { EdgeSaver, EdgeStore } from "../../src/index.js";
import { inspectorServer } from "../../src/inspector/server.js";
import { wrapBackend } from "../support/backends.js";
import { text } from "../support/checkpoints.js";
import { chatOn, latest, readerOf, sections, threadId } from "../support/inspector.js";

it("lists the store's items by namespace, and neither writes nor refreshes anything", async () => {
  const backend = new MemoryBackend();
  const saver = new EdgeSaver(backend);
  const store = new EdgeStore(saver);
  for (let i = 0; i < 60; i++) await store.put(["users", "ann"], `fact-${String(i).padStart(2, "0")}`, { i });
  await store.put(["users", "bob"], "large", { text: text(1, 100_000) }, false, { ttl: 60 });
  await durableThread(chatOn(saver), threadId).invoke({ messages: "Hi" });
  const commits = [];
  const reader = readerOf(new EdgeSaver(wrapBackend(backend, { commit: async (change) => commits.push(change) > 0 })));

  const first = await reader.items({ search: "users." });
  expect(first.rows[0]).toMatchObject({ namespace: ["users", "ann"], key: "fact-00", summary: "{i: 0}" });
  expect([first.rows.length, (await reader.items({ search: "users.", after: first.next })).rows.length]).toEqual([
    50, 11,
  ]);
  const [{ path }, ...others] = (await reader.items({ search: "users.b" })).rows;
  expect(others).toEqual([]);
  expect((await sections(reader, { kind: "item", path })).Details).toContainEqual(expect.stringMatching(/^expires /));

  await Promise.all([reader.threads({ search: "" }), reader.activity({ threadId }), reader.space({ threadId })]);
  await sections(reader, await latest(reader));
  expect(await new InMemorySaver().importThread(await (await reader.export({ threadId })).blob())).toBe(threadId);
  expect(commits).toEqual([]);
});

describe("the server", () => {
  const answer = async (search: string, init?) => {
    const response = await inspectorServer(new InMemorySaver()).fetch(
      new Request(`https://example.invalid/?${search}`, init),
    );
    return `${response.status} ${(await response.json()).message}`;
  };

  it.each([
    ["", /^400 .*inspect\(\)/],
    ["read=constructor", /^400/],
    ["read=tree&query={", /^400 .*not JSON/],
    ["read=tree&query=null", /^400 threadId is missing/],
    ['read=tree&query={"threadId":"t","ns":"","before":7}', /^400 before/],
    ['read=threads&query={"search":"","after":{"threadId":"t","usedAt":-1}}', /^400 usedAt/],
    ['read=value&query={"subject":{"kind":"item"},"path":[]}', /^400 path/],
    ['read=value&query={"subject":{"kind":"x","threadId":"t"},"path":[]}', /^400 .*kind/],
    ['read=value&query={"path":["length"]}', /^400 An index/],
    ['read=export&query={"threadId":"t"}', /^404 .*"t"/],
  ])("refuses ?%s", async (search, expected) => {
    expect(await answer(search)).toMatch(expected);
  });

  it("takes only GET, and only a saver of this package", async () => {
    expect(await answer("read=threads", { method: "POST" })).toMatch(/^405/);
    expect(() => inspectorServer(new MemorySaver() as never)).toThrow(/must be a saver from/);
  });
});
