// Programs that use the Worker without the page, such as LangGraph's own client.
import { createHash } from "node:crypto";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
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
    const connect = (apiKey: string) => new Visitor(url, place, apiKey).client;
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
}

test("on D1 the table of a visitor of 0.1.0 moves into their scope, once", async ({ folder, dryRun: _built }) => {
  const server = await serve(folder, join(folder, "upgraded"));
  try {
    const db = await server.miniflare.getD1Database("DB");
    const arrive = () => Visitor.arrive(server.url, "d1");
    const [old, absent, recent] = [await arrive(), await arrive(), await arrive()];
    const released = await readFile(join(ROOT, "test/released/format-1/d1.sql"), "utf8");
    const giveTable = async ({ secret }: Visitor) => {
      const scope = createHash("sha256").update(secret).digest("hex").slice(0, 32);
      const table = `visitor_${scope}_checkpoint_rows`;
      const statements = released.trim().replaceAll("langgraph_checkpoint_rows", table).split("\n");
      await db.batch(statements.map((sql) => db.prepare(sql)));
      return { scope, table };
    };
    const column = async (query: string) => (await db.prepare(query).raw()).flat();
    const tables = () => column("SELECT name FROM sqlite_master WHERE name LIKE '%rows' ORDER BY name");
    const [{ scope, table }, untouched] = [await giveTable(old), await giveTable(absent)];
    const values = await column(`SELECT hex(value) FROM ${table} ORDER BY key`);

    // A page starts with several requests at once.
    const [before, ...others] = await Promise.all([1, 2, 3, 4].map(() => old.threadIds()));
    expect(before).toEqual(expect.arrayContaining(["crashed", "asked", "chat"]));
    expect(others).toEqual([before, before, before]);
    expect(await tables()).toEqual(["langgraph_checkpoint_rows", untouched.table]);
    const moved = `SELECT hex(value) FROM langgraph_checkpoint_rows WHERE key LIKE '_ ${scope} %' ORDER BY key`;
    expect(await column(moved)).toEqual(values);
    expect(await old.client.threads.getState("chat")).toHaveProperty("values.messages.0");

    for (const visitor of [old, recent]) expect(await visitor.ask("new", "1 + 1")).toContain("The answer is 2.");
    expect(await old.threadIds()).toEqual(["new", ...before]);
    expect(await recent.threadIds()).toEqual(["new"]);

    // No request looks for a table any more, so one that appears now stays where it is.
    const late = await giveTable(recent);
    expect(await recent.threadIds()).toEqual(["new"]);
    expect(await absent.threadIds()).toEqual(before);
    expect(await tables()).toEqual(["langgraph_checkpoint_rows", late.table]);
  } finally {
    await server.kill();
  }
});
