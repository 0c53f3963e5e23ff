import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import type { Page } from "@playwright/test";
import { PLACES } from "./support/chat-page.js";
import { expect, KEYS, test } from "./support/fixtures.js";
import { gate } from "./support/model-server.js";
import { rowsInBrowser } from "./support/indexeddb.js";
import { Visitor } from "./support/visitor.js";

/** Every byte of the Worker's databases. */
async function filesIn(folder: string): Promise<string> {
  const names = (await readdir(folder, { recursive: true })).filter((name) => /\.sqlite(-wal)?$/.test(name));
  return (await Promise.all(names.map((name) => readFile(join(folder, name), "latin1")))).join();
}

async function allStored(page: Page, serverState: string | undefined): Promise<string> {
  return serverState ? filesIn(serverState) : (await rowsInBrowser(page)).join();
}

for (const place of PLACES) {
  const [name, key] = place === "browser" ? ["page-model", KEYS.page] : ["worker-model", KEYS.worker];

  test(`${place}: an endpoint streams, calls tools and answers 429`, async ({
    chat,
    openWithModel,
    expectedErrors,
  }) => {
    expectedErrors.push(/status of 429 .*\/chat\/completions/);
    const model = await openWithModel(place);
    await expect(chat.page.getByText(name, { exact: true })).toBeVisible();
    const rest = gate();
    const calls = [
      { name: "calculate", args: { a: 6, operator: "*", b: 7 } },
      { name: "calculate", args: { a: "six" } },
      { name: "no_such_tool", args: {} },
    ];
    model.replies.push({ calls }, { status: 429, message: "Slow down." }, { words: ["It ", "is ", rest, "42."] });

    await chat.send("Six sevens?");
    await expect(chat.streaming).toHaveText("It is");
    rest.open();
    await chat.settled("Six sevens?");
    await expect(chat.replies).toHaveText(["It is 42."]);

    const [first, refused, repeated] = model.requests;
    expect(model.requests).toMatchObject(Array(3).fill({ model: name, authorization: `Bearer ${key}` }));
    expect(first.tools.map((tool) => tool.function.name)).toEqual(expect.arrayContaining(["calculate", "plan_trip"]));
    expect(repeated).toEqual(refused);
    expect(repeated.messages.filter(({ role }) => role === "tool").map(({ content }) => content)).toEqual([
      "42",
      expect.stringContaining("did not match expected schema"),
      "There is no such tool.",
    ]);
  });

  test(`${place}: a key that the endpoint quotes is never shown, stored or exported`, async ({
    chat,
    openWithModel,
    withModel,
    expectedErrors,
  }) => {
    expectedErrors.push(/status of 401 .*\/chat\/completions/);
    const model = await openWithModel(place);
    model.replies.push({ status: 401, message: `The key ${key} is wrong for ${place}.` }, { words: ["Better."] });
    const error = `The key [key] is wrong for ${place}.`;

    await chat.ask("Hello");
    await expect(chat.log).toContainText(`The run failed: The endpoint answered 401: ${error} Check the API key.`);
    const exported = (await chat.export("Hello")).toString("latin1");
    await chat.button("Resume").click();
    await expect(chat.replies).toHaveText(["Better."]);

    // Long rows are compressed in the store, but the export has every record as it is.
    const stored = await allStored(chat.page, place === "browser" ? undefined : withModel.state);
    for (const text of [exported, stored]) {
      // The error is there to be read, so a key would be too.
      expect(text.includes(error)).toBe(true);
      expect(Object.values(KEYS).filter((secret) => text.includes(secret))).toEqual([]);
    }
  });
}

test("the calls of a stopped run get results, so that the endpoint takes the next turn", async ({
  chat,
  openWithModel,
}) => {
  const model = await openWithModel("browser");
  model.replies.push({ calls: [{ name: "plan_trip", args: { city: "Oslo", days: 30 } }] }, { words: ["Fine."] });
  await chat.send("A month in Oslo");
  await chat.planned(0);
  await chat.button("Stop").click();
  await chat.ask("Never mind");

  await expect(chat.replies).toHaveText(["(This reply was stopped.)", "Fine."]);
  await expect(chat.progress).toBeHidden();
  expect(model.requests[1].messages.slice(-4)).toMatchObject([
    { role: "assistant" },
    { role: "tool", content: expect.stringContaining("cancelled") },
    { role: "assistant", content: "(This reply was stopped.)" },
    { role: "user", content: "Never mind" },
  ]);
});

test("a model that calls tools for ever is stopped, in words for the visitor", async ({ chat, openWithModel }) => {
  const model = await openWithModel("browser");
  model.replies.push(...Array(30).fill({ calls: [{ name: "recall", args: {} }] }));
  await chat.ask("Go round");
  await expect(chat.replies).toHaveText([
    "I have made 20 tool calls without reaching an answer, so I am stopping here.",
  ]);
  expect(model.requests).toHaveLength(20);
});

test("a client cannot make the owner's model read more than 200,000 characters", async ({ standIn, withModel }) => {
  const visitor = await Visitor.arrive(withModel.url, "durable-object");
  [standIn.requests, standIn.replies] = [[], Array(3).fill({ words: ["Read."] })];
  for (const letter of "ab") await visitor.ask("t", letter.repeat(150_000));
  await expect(visitor.ask("t", "c".repeat(200_001))).rejects.toThrow("This turn is too long for the model.");
  await visitor.ask("t", "d");
  const initials = standIn.requests.map(({ messages }) => messages.slice(1).map(({ content }) => content[0]));
  expect(initials).toEqual([["a"], ["b"], ["d"]]);
});

test("a call with broken arguments fails in words, and stays out of later prompts", async ({ chat, openWithModel }) => {
  const model = await openWithModel("browser");
  model.replies.push({ calls: [{ name: "calculate", args: "{a: 6, b: 7}" }] }, { words: ["42."] });
  await chat.ask("Six sevens?");
  await expect(chat.log).toContainText("The run failed: The model called a tool with arguments that are not JSON.");
  await chat.button("Resume").click();
  await expect(chat.replies).toHaveText(["42."]);
  expect(model.requests[1].messages).toEqual(model.requests[0].messages);
});

test("settings outlive a reload, refuse a URL that cannot work, and can be cleared", async ({
  chat,
  openWithModel,
}) => {
  const { page } = chat;
  const model = await openWithModel("browser");
  await chat.useModel("ftp://127.0.0.1/v1", "other-model", "");
  await expect(page.getByRole("alert")).toContainText("Use an https:// address");
  await page.reload();
  await expect(page.getByText("page-model")).toBeVisible();

  await chat.button("Settings").click();
  await chat.button("Use the scripted model").click();
  await chat.button("Forget them").click();
  await expect(page.getByText("Scripted model", { exact: true })).toBeVisible();
  await chat.ask("1 + 1");
  expect(model.requests).toEqual([]);
  expect(await page.evaluate(() => JSON.stringify(localStorage))).not.toContain(KEYS.page);
});
