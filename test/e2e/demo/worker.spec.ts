import { once } from "node:events";
import { type OutgoingHttpHeaders, request as httpRequest } from "node:http";
import { json } from "node:stream/consumers";
import { SERVER_PLACES } from "./support/chat-page.js";
import { expect, test } from "./support/fixtures.js";
import { fetchOnce, Visitor } from "./support/visitor.js";

/** The status of a response, and the words that the page would show. */
async function refusal(pending: Promise<Response>): Promise<string> {
  const response = await pending;
  return `${response.status} ${(await response.json()).message}`;
}

/** The same for a request whose body starts, and never ends. */
async function beginUpload(url: string, headers: OutgoingHttpHeaders, start: string): Promise<string> {
  const options = { method: "POST", agent: false, headers: { "Content-Type": "application/json", ...headers } };
  const upload = httpRequest(url, options);
  upload.write(start);
  const [response] = await once(upload, "response");
  const { message } = (await json(response)) as { message: string };
  upload.destroy();
  return `${response.statusCode} ${message}`;
}

test("wrangler deploy --dry-run passes, with its bindings and within the free plan's 3 MiB", ({ dryRun }) => {
  expect(dryRun).toMatch(/env\.CHATS \(ChatObject\)\s+Durable Object/);
  expect(dryRun).toMatch(/env\.HUBS \(SyncObject\)\s+Durable Object/);
  expect(dryRun).toMatch(/env\.DB \S+\s+D1 Database/);
  expect(Number(/gzip: ([\d.]+) KiB/.exec(dryRun)?.[1])).toBeLessThan(3 * 1024);
});

test("the cookie is 256 random bits that scripts cannot read and visitors keep", async ({ chat, context, url }) => {
  await chat.open(url, "d1");
  const [cookie] = await context.cookies();
  expect(cookie).toMatchObject({ value: expect.stringMatching(/^[\da-f]{64}$/), httpOnly: true, sameSite: "Strict" });

  await chat.page.reload();
  await chat.welcomed();
  expect(await context.cookies()).toMatchObject([{ value: cookie.value }]);
  expect((await Visitor.arrive(url, "d1")).secret).not.toBe(cookie.value);
});

for (const place of SERVER_PLACES) {
  test(`${place}: a visitor reaches only their own threads and memories`, async ({ url }) => {
    const [ann, bob] = [await Visitor.arrive(url, place), await Visitor.arrive(url, place)];
    await ann.ask("t", "Remember that I keep bees");
    await ann.ask("t", "Email bob@example.com that it is secret");
    const before = await ann.client.threads.getState("t");

    expect(await bob.threadIds()).toEqual([]);
    expect(await refusal(bob.fetch("agent/threads/t/state"))).toMatch(/^404/);
    const inspected = 'inspector?read=thread&query={"threadId":"t"}';
    expect([await ann.get(inspected), await bob.get(inspected)]).toMatchObject([{ threadId: "t" }, null]);
    expect(await refusal(bob.fetch("threads/t/export"))).toMatch(/^404/);
    expect(await refusal(bob.post("agent/threads/t/copy"))).toMatch(/^404/);
    expect(
      await refusal(bob.post("agent/threads/t/runs", { assistant_id: "agent", command: { resume: true } })),
    ).toMatch(/^404/);
    expect(await bob.ask("t", "What do you remember?")).toContain("Nothing yet.");
    await bob.client.threads.delete("t");

    // A file names the thread that it came from, and must not lead back there.
    const file = await ann.exportOf("t");
    const imported = await (await bob.post("import", file)).json();
    expect(await bob.threadIds()).toEqual([imported]);
    expect(file.includes(ann.secret)).toBe(false);

    expect(await ann.threadIds()).toEqual(["t"]);
    expect(await ann.client.threads.getState("t")).toEqual(before);
    expect(await ann.ask("u", "What do you remember?")).toContain("I keep bees");
  });

  test(`${place}: a request needs a cookie, and must come from the page's own origin`, async ({ url }) => {
    const threads = `${url}/api/${place}/agent/threads/t`;
    expect(await refusal(fetchOnce(threads))).toMatch(/^401 This mode needs a cookie/);
    expect(await refusal(fetchOnce(threads, { headers: { Cookie: "visitor=me" } }))).toMatch(/^401/);

    const visitor = await Visitor.arrive(url, place);
    const headers = { Origin: "http://127.0.0.1:1", "Content-Type": "text/plain" };
    expect(await refusal(visitor.fetch("crash", { method: "POST", headers }))).toBe("403 The request was refused.");
  });

  test(`${place}: a bad request is refused in words, and stores nothing`, async ({ url }) => {
    const visitor = await Visitor.arrive(url, place);

    expect(await refusal(visitor.post("threads/t/prune/0"))).toMatch(/^400 .*keepLast/);
    expect(await refusal(visitor.post("import", Buffer.from("Hello")))).toMatch(/^400 /);
    const cron = { assistant_id: "agent", schedule: "* * * * *", input: { messages: "Again" } };
    expect(await refusal(visitor.post("agent/runs/crons", cron))).toMatch(/^403 /);
    expect(await refusal(visitor.post("agent/assistants", { graph_id: "agent" }))).toMatch(/^403 /);
    expect(await refusal(visitor.fetch("nothing"))).toBe("404 There is no such route.");

    expect(await visitor.threadIds()).toEqual([]);
  });

  test(`${place}: a request that is too large is refused before it has all arrived`, async ({ url }) => {
    const { secret: key } = await Visitor.arrive(url, place);
    const [runs, imports] = [`${url}/api/${place}/agent/threads/t/runs`, `${url}/api/${place}/import`];
    const chunked = { "x-api-key": key, "Transfer-Encoding": "chunked" };
    expect(await beginUpload(runs, { "x-api-key": key, "Content-Length": 2 ** 20 + 1 }, "{")).toMatch(/^413 /);
    expect(await beginUpload(runs, chunked, " ".repeat(2 ** 20 + 1))).toMatch(/^413 /);
    expect(await beginUpload(imports, { "Content-Length": 20 * 2 ** 20 + 1 }, "x")).toBe(
      "413 The request is larger than 20 MiB.",
    );
  });
}
