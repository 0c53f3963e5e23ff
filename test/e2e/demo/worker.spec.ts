import { once } from "node:events";
import { type OutgoingHttpHeaders, request as httpRequest } from "node:http";
import { json } from "node:stream/consumers";
import type { APIResponse } from "@playwright/test";
import { SERVER_PLACES } from "./support/chat-page.js";
import { expect, test } from "./support/fixtures.js";
import { Visitor } from "./support/visitor.js";

/** The status of a response, and the words that the page would show. */
async function refusal(pending: Promise<APIResponse>): Promise<string> {
  const response = await pending;
  return `${response.status()} ${(await response.json()).message}`;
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
  const other = await Visitor.arrive(url, "d1");
  expect((await other.http.storageState()).cookies).toMatchObject([{ value: expect.not.stringMatching(cookie.value) }]);
});

for (const place of SERVER_PLACES) {
  test(`${place}: a visitor reaches only their own threads and memories`, async ({ url }) => {
    const [ann, bob] = [await Visitor.arrive(url, place), await Visitor.arrive(url, place)];
    await ann.ask("t", "Remember that I keep bees");
    await ann.ask("t", "Email bob@example.com that it is secret");
    const before = await ann.get("threads/t");

    expect(await bob.get("threads")).toEqual([]);
    expect(await bob.get("threads/t")).toMatchObject({ state: "empty", messages: [], questions: [] });
    const inspected = 'inspector?read=thread&query={"threadId":"t"}';
    expect([await ann.get(inspected), await bob.get(inspected)]).toMatchObject([{ threadId: "t" }, null]);
    expect(await refusal(bob.http.get("threads/t/export"))).toMatch(/^404/);
    expect(await refusal(bob.post("threads/t/copy"))).toMatch(/^404/);
    expect(await refusal(bob.http.patch("threads/t", { data: { title: "Mine" } }))).toMatch(/^404/);
    const answer = { type: "answer", questionId: before.questions[0].id, approved: true };
    expect(await bob.run("t", answer)).toMatchObject([{ type: "error" }]);
    expect(await bob.ask("t", "What do you remember?")).toContain("Nothing yet.");
    expect((await bob.http.delete("threads/t")).ok()).toBe(true);

    // A file names the thread that it came from, and must not lead back there.
    const file = await (await ann.http.get("threads/t/export")).body();
    const imported = await (await bob.post("import", file)).json();
    expect(await bob.get("threads")).toMatchObject([{ id: imported }]);
    const [{ value: secret }] = (await ann.http.storageState()).cookies;
    expect(file.includes(secret)).toBe(false);

    expect(await ann.get("threads")).toMatchObject([{ id: "t", title: "Remember that I keep bees" }]);
    expect(await ann.get("threads/t")).toEqual(before);
    expect(await ann.ask("u", "What do you remember?")).toContain("I keep bees");
  });

  test(`${place}: a request needs a cookie, and must come from the page's own origin`, async ({ request, url }) => {
    const threads = `${url}/api/${place}/threads`;
    expect(await refusal(request.get(threads))).toMatch(/^401 This mode needs a cookie/);
    expect(await refusal(request.get(threads, { headers: { Cookie: "visitor=me" } }))).toMatch(/^401/);

    const { http } = await Visitor.arrive(url, place);
    const headers = { Origin: "http://127.0.0.1:1", "Content-Type": "text/plain" };
    expect(await refusal(http.post("crash", { headers }))).toBe("403 The request was refused.");
  });

  test(`${place}: a bad request is refused in words, and stores nothing`, async ({ url }) => {
    const visitor = await Visitor.arrive(url, place);
    const { http } = visitor;
    const send = (fields: object) =>
      refusal(
        visitor.post("threads/t/runs", { type: "send", messageId: "m", text: "Hello", overrides: "any", ...fields }),
      );

    expect(await refusal(visitor.post("threads/t/runs", "{"))).toBe("400 The request is not JSON.");
    expect(await send({ type: "other" })).toMatch(/^400 The request is not valid\. type: /);
    expect(await send({ text: " " })).toMatch(/^400 .* text: /);
    expect(await send({ text: "x".repeat(8001) })).toMatch(/^400 .* text: .*8000/);
    expect(await send({ baseUrl: url })).toMatch(/^400 .*baseUrl/);
    expect(await refusal(http.get("threads/a%2Fb"))).toBe("400 That is not a thread's id.");
    expect(await refusal(http.get("threads/t?from=-1"))).toMatch(/^400 .* from: /);
    expect(await refusal(http.patch("threads/t", { data: { title: "x".repeat(121) } }))).toMatch(/^400 .* title: /);
    expect(await refusal(visitor.post("threads/t/prune", { keepLast: 0 }))).toMatch(/^400 .* keepLast: /);
    expect(await refusal(visitor.post("import", Buffer.from("Hello")))).toMatch(/^400 That file is not an exported/);
    expect(await refusal(http.get("nothing"))).toBe("404 There is no such route.");

    expect(await visitor.get("threads")).toEqual([]);
  });

  test(`${place}: a request that is too large is refused before it has all arrived`, async ({ url }) => {
    const [runs, imports] = [`${url}/api/${place}/threads/t/runs`, `${url}/api/${place}/import`];
    const tooLarge = "413 The request is larger than 64 KiB.";
    expect(await beginUpload(runs, { "Content-Length": 65_537 }, "{")).toBe(tooLarge);
    expect(await beginUpload(runs, { "Transfer-Encoding": "chunked" }, " ".repeat(65_537))).toBe(tooLarge);
    const namesake = `${url}/api/${place}/threads/import`;
    expect(await beginUpload(namesake, { "Content-Length": 65_537 }, "{")).toBe(tooLarge);
    expect(await beginUpload(imports, { "Content-Length": 20 * 2 ** 20 + 1 }, "x")).toMatch(/^413 /);
  });
}
