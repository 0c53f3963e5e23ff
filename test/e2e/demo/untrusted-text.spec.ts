import { AIMessage, HumanMessage, ToolMessage } from "@langchain/core/messages";
import { expectSound, SCREENS } from "./support/checks.js";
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
    `${markup("channel")} ${JSON.stringify(markup("value"))}`,
  );
  await expect(elements).toHaveCount(0);
});

const MARKDOWN = `## A plan

Some **bold** text, a [link](https://example.com/page) and \`code\`.

1. First
2. Second

- [x] Done

| city | days |
| ---- | ---: |
| Oslo | 3 |

\`\`\`html
<script>alert("${"wide ".repeat(30)}")</script>
  <em>indented</em>
\`\`\`

![a pixel](https://example.com/pixel.png?secret) [a trap](javascript:alert(1)) [a route](/api/d1/threads)`;

test("a reply's Markdown is shown, with no HTML, image or link that runs code", async ({
  chat,
  page,
  openWithModel,
}) => {
  (await openWithModel("browser")).replies.push({ words: MARKDOWN.split(/(?= )/) });
  await chat.ask("Some **stars**");
  const { replies } = chat;
  await expect(replies.getByRole("heading")).toHaveText("A plan");
  await expect(replies.locator("strong")).toHaveText("bold");
  await expect(replies.getByRole("listitem")).toHaveText(["First", "Second", "☑ Done"]);
  await expect(replies.getByRole("cell")).toHaveText(["Oslo", "3"]);
  expect(await replies.locator("pre").textContent()).toMatch(/^<script>.*\n {2}<em>indented<\/em>\n$/);
  await expect(replies.getByRole("link")).toHaveText(["link", "Image: a pixel"]);
  await expect(replies.locator("img, script, em")).toHaveCount(0);
  for (const viewport of Object.values(SCREENS)) {
    await page.setViewportSize(viewport);
    await expectSound(page, "Markdown");
  }
});

test("a reply of any length or depth can be read to its end", async ({ chat, url, expectedErrors }) => {
  // React logs the parser's failure on the deepest, which is then shown as plain text.
  expectedErrors.push(/^RangeError: Maximum call stack size exceeded/);
  const replies = ["A line.\n\n".repeat(3000), "word ".repeat(40_000), "> ".repeat(3000)];
  const messages = replies.map((text, index) => new AIMessage({ id: `${index}`, content: `${text}End ${index}.` }));
  await chat.open(url);
  await chat.import(await exportOf("Long", [{ messages }]));
  await expect(chat.replies).toHaveText([/End 0\.$/, /End 1\.$/, /End 2\.\s*$/]);
});

test("a file whose state has the wrong shape is shown, and breaks nothing", async ({ chat, page, url }) => {
  await chat.open(url);
  const messages = [null, 7n, "Just a string", { type: "ai", content: { a: new Map() }, tool_calls: [null] }];
  await chat.import(await exportOf({ not: "text" }, [{ messages: 1 }, { messages, task: { done: 3 } }]));
  await expect(chat.titles).toHaveText(["Untitled"]);
  await expect(chat.log).toContainText("Just a string");
  await chat.checkpoints.first().click();
  await expect(page.getByRole("list", { name: "What changed" })).toContainText("task {done: 3}");
  await chat.ask("2 + 2");
  await expect(chat.replies).toHaveText([/is 4\./]);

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
