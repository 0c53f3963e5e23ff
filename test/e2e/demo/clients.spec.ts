// Programs that use the Worker without the page: LangGraph's own client, and those written for version 0.1.0.
import { createHash } from "node:crypto";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { Client } from "@langchain/langgraph-sdk";
import { ROOT } from "../../../scripts/entries.js";
import { SERVER_PLACES } from "./support/chat-page.js";
import { expect, test } from "./support/fixtures.js";
import { serve } from "./support/server.js";
import { Visitor } from "./support/visitor.js";

const input = (content: string) => ({ messages: [{ type: "human", content }] });

for (const place of SERVER_PLACES) {
  test(`${place}: the stock client shares the page's threads, and reaches nobody else's`, async ({
    chat,
    context,
    url,
  }) => {
    await chat.open(url, place);
    await chat.ask("Email ann@example.com that it works");
    const [{ value: secret }] = await context.cookies();
    const connect = (apiKey: string) => new Client({ apiUrl: `${url}/api/${place}/agent`, apiKey });
    const client = connect(secret);

    const [{ thread_id, status }] = await client.threads.search();
    expect(status).toBe("interrupted");
    await client.runs.wait(thread_id, "agent", { command: { resume: true } });
    await expect(chat.replies).toHaveText([/Sent to ann@example\.com/]);
    await chat.ask("Email bob@example.com");
    await client.runs.wait(thread_id, "agent", { command: { resume: "no" } });
    await expect(chat.replies.last()).toHaveText("Not sent: the user declined.");
    const run = await client.runs.create(thread_id, "agent", { input: input("Plan a 30-day trip to Oslo") });
    await chat.planned(0);
    await client.runs.cancel(thread_id, run.run_id);
    await chat.ask("1 + 1");
    await expect(chat.replies.last()).toContainText("The answer is 2.");

    expect(await connect("0".repeat(64)).threads.search()).toEqual([]);
    await expect(connect("guess").threads.search()).rejects.toThrow("A key is 64 hex digits.");
  });

  test(`${place}: a plain send is refused by an unfinished run, and a plain stop can be resumed`, async ({ url }) => {
    const visitor = await Visitor.arrive(url, place);
    const trip = visitor.run("t", { type: "send", messageId: "trip", text: "Plan a 12-day trip to Oslo" });
    await expect.poll(async () => (await visitor.get("threads/t")).task, { intervals: [50] }).not.toBeNull();
    const refused = await visitor.run("t", { type: "send", messageId: "m", text: "1 + 1" });
    expect(refused).toMatchObject([{ type: "error", reason: "busy" }]);
    expect((await visitor.post("threads/t/stop")).status()).toBe(204);
    expect((await trip).at(-1)).toMatchObject({ type: "error" });
    expect(await visitor.get("threads/t")).toMatchObject({ state: "stopped" });

    const events = await visitor.run("t", { type: "resume" });
    expect(new Set(events.map(({ type }) => type))).toEqual(new Set(["step", "token", "done"]));
    expect(events.map(({ text }) => text).join("")).toMatch(/Your trip is planned:.*Day 12/s);
    for (const type of ["resume", "recover"]) expect(await visitor.run("t", { type })).toEqual([{ type: "done" }]);

    await visitor.ask("t", "Email ann@example.com");
    expect(await visitor.run("t", { type: "send", messageId: "m", text: "1 + 1" })).toEqual(refused);
  });
}

test("on D1 a new visitor gets a scope, and an old one keeps their table", async ({ folder, dryRun: _built }) => {
  const server = await serve(folder, join(folder, "upgraded"));
  try {
    const db = await server.miniflare.getD1Database("DB");
    const [old, recent] = [await Visitor.arrive(server.url, "d1"), await Visitor.arrive(server.url, "d1")];
    const [{ value: secret }] = (await old.http.storageState()).cookies;
    const table = `visitor_${createHash("sha256").update(secret).digest("hex").slice(0, 32)}_checkpoint_rows`;
    const released = await readFile(join(ROOT, "test/released/format-1/d1.sql"), "utf8");
    const statements = released.trim().replaceAll("langgraph_checkpoint_rows", table).split("\n");
    await db.batch(statements.map((sql) => db.prepare(sql)));

    const before = await old.get("threads");
    expect(before).not.toEqual([]);
    for (const visitor of [old, recent]) expect(await visitor.ask("new", "1 + 1")).toContain("The answer is 2.");
    expect(await old.get("threads")).toMatchObject([{ id: "new" }, ...before]);
    expect(await recent.get("threads")).toMatchObject([{ id: "new" }]);
    const { results } = await db.prepare("SELECT name FROM sqlite_master WHERE name LIKE '%rows' ORDER BY name").all();
    expect(results).toEqual([{ name: "langgraph_checkpoint_rows" }, { name: table }]);
  } finally {
    await server.kill();
  }
});
