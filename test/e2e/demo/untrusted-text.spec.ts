import { AIMessage, HumanMessage, ToolMessage } from "@langchain/core/messages";
import { exportOf } from "./support/files.js";
import { expect, test } from "./support/fixtures.js";

/** Markup that leaves an element behind wherever it is taken for HTML. */
const markup = (source: string) => `<img src=x onerror=alert(1)><em>${source}</em>`;

test("markup from a visitor, a model and a file stays text", async ({ chat, page, openWithModel }) => {
  const elements = page.locator("em, img[src=x]");
  const model = await openWithModel("browser");
  const email = { to: markup("to"), subject: "", body: "" };
  model.replies.push({ words: [markup("model")] }, { calls: [{ name: "send_email", args: email }] });

  await chat.ask(markup("visitor"));
  await chat.ask("Mail it");
  await expect(chat.titles).toHaveText([markup("visitor")]);
  await expect(chat.replies).toHaveText([markup("model")]);
  await expect(chat.approval).toContainText(markup("to"));
  await expect(elements).toHaveCount(0);

  const messages = [
    new HumanMessage({ id: "1", content: markup("question") }),
    new AIMessage({ id: "2", content: "", tool_calls: [{ id: "c", name: markup("tool"), args: {} }] }),
    new ToolMessage({ id: "3", tool_call_id: "c", content: markup("result") }),
  ];
  await chat.import(await exportOf(markup("title"), [{ messages, [markup("channel")]: markup("value") }]));
  await expect(chat.titles.first()).toHaveText(markup("title"));
  await expect(chat.questions).toHaveText([markup("question")]);
  await expect(chat.log).toContainText(markup("tool"));
  await chat.checkpoints.click();
  await expect(page.getByRole("list", { name: "What changed" })).toContainText(
    `${markup("channel")} ${markup("value")}`,
  );
  await expect(elements).toHaveCount(0);
});

test("a file whose state has the wrong shape is shown, and breaks nothing", async ({ chat, page, url }) => {
  await chat.open(url);
  const messages = [null, 7n, "Just a string", { type: "ai", content: { a: new Map() }, tool_calls: [null] }];
  await chat.import(await exportOf({ not: "text" }, [{ messages: 1 }, { messages, task: { done: 3 } }]));
  await expect(chat.titles).toHaveText(["Untitled"]);
  await expect(chat.log).toContainText("Just a string");
  await chat.checkpoints.first().click();
  await expect(page.getByRole("list", { name: "What changed" })).toContainText('task { "done": 3 }');

  await chat.newThread();
  await chat.ask("1 + 1");
  await expect(chat.replies).toHaveText([/is 2\./]);
});

test("the policy is strict, and Chromium enforces it", async ({ page, chat, url, expectedErrors }) => {
  const policy = (await page.goto(url))?.headers()["content-security-policy"];
  expect(policy).toMatch(/^default-src 'none'; script-src 'self'; style-src 'self';.*frame-ancestors 'none'/);
  expect(policy).not.toContain("unsafe");
  await chat.welcomed();

  expectedErrors.push(/inline script violates/);
  const blocked = await page.evaluate(() => {
    const violation = new Promise((resolve) =>
      document.addEventListener("securitypolicyviolation", (event) => resolve(event.blockedURI)),
    );
    document.body.append(Object.assign(document.createElement("script"), { text: "document.title = 'Ran'" }));
    return violation;
  });
  expect(blocked).toBe("inline");
  expect(await page.title()).not.toBe("Ran");
});
