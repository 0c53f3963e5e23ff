// What visitors do by accident, in a hurry, or in two tabs at once.
import { ChatPage } from "./support/chat-page.js";
import { OFFLINE } from "./support/checks.js";
import { branchedExport } from "./support/files.js";
import { expect, test } from "./support/fixtures.js";
import { gate } from "./support/model-server.js";

const email = (to: string) => ({ name: "send_email", args: { to, subject: "Hi", body: "Hello" } });

test("a first message that was sent offline is listed, and delivered after a reload", async ({
  chat,
  page,
  context,
  url,
  expectedErrors,
}) => {
  expectedErrors.push(OFFLINE);
  await chat.open(url, "durable-object");
  await page.waitForFunction(() => navigator.serviceWorker.controller);
  await context.setOffline(true);
  await chat.send("1 + 1");
  await chat.button("New thread").click();
  await page.reload();
  await expect(chat.button(/^1 \+ 1/)).toContainText("Not sent yet");

  await context.setOffline(false);
  await chat.titles.click();
  await expect(chat.replies).toHaveText([/is 2\./]);
  await expect(chat.button("Manage 1 + 1")).toBeVisible();
  await expect(chat.titles).toHaveText(["1 + 1"]);
});

test("a double click sends once, approves once and deletes nothing", async ({ chat, page, openWithModel }) => {
  const model = await openWithModel("browser");
  model.replies.push({ calls: [email("ann@example.com"), email("bob@example.com")] }, { words: ["Sent one."] });
  await chat.button(/^An approval/).dblclick();
  await expect(chat.button("Approve")).toBeEnabled();

  // The second click comes when the next approval has taken the place of the first.
  const secondClick = async () => {
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
  };
  await chat.button("Approve").click();
  await expect(chat.approval).toContainText("bob@example.com");
  await chat.button("Approve").and(page.locator(":enabled")).hover();
  await secondClick();
  await chat.button("Decline").click();
  await expect(chat.replies).toHaveText(["Sent one."]);
  await expect(chat.questions).toHaveCount(1);
  expect(model.requests[1].messages.at(-1)?.content).toBe("Not sent: the user declined.");

  await chat.manage("Email team@example.com that the demo works");
  await chat.button("Delete").dblclick();
  await expect(page.getByRole("alert")).toContainText(
    "This deletes “Email team@example.com that the demo works”, with all",
  );
  await chat.button("Delete for good").and(page.locator(":enabled")).hover();
  await secondClick();
  await expect(chat.button("Cancel")).toBeVisible();
  await page.reload();
  await expect(chat.replies).toHaveText(["Sent one."]);
});

test("a prune says how many messages of other branches will go", async ({ chat, page, url }) => {
  await chat.open(url, "d1");
  await chat.import(await branchedExport("Branched", 3, 6));
  await chat.manage("Branched");
  await chat.button("Prune").click();
  await expect(page.getByRole("alert")).toContainText(
    "removes 5 older checkpoints. 6 messages on other branches will go",
  );
  await page.keyboard.press("Enter");
  await page.keyboard.press("Escape");
  await expect(chat.checkpoints).toHaveCount(10);
});

test("a move shows its progress, and loses no tab's words", async ({ chat, page, context, url }) => {
  await chat.open(url);
  await chat.ask("1 + 1");
  const second = new ChatPage(await context.newPage());
  await second.page.goto(page.url());
  await second.box.fill("Typed in the second tab");
  const upload = gate();
  await page.route("**/import", (route) => upload.then(() => route.continue()));

  await chat.manage("1 + 1");
  await chat.button("Move to Durable Object").click();
  await chat.button("Move it").click();
  await expect(chat.notice).toContainText(/Moving to Durable Object\. Storing [\d.]+ k?B/);
  await chat.send("2 + 2");
  await chat.box.fill("Half a thought");
  // By then, the second tab tries to send the message too.
  await page.waitForTimeout(3500);
  upload.open();

  await expect(chat.radio("durable-object")).toBeChecked();
  await expect(chat.replies).toHaveText([/is 2\./, /is 4\./]);
  await expect(chat.titles).toHaveText(["1 + 1"]);
  await expect(second.page.getByText("This thread was deleted or moved elsewhere.")).toBeVisible();
  await expect(second.titles).toHaveText([]);
  await expect(chat.box).toHaveValue("Half a thought");
  await expect(second.box).toHaveValue("Typed in the second tab");
});

test("a move does not take the visitor away from another thread that they are typing in", async ({
  chat,
  page,
  url,
}) => {
  await chat.open(url);
  await chat.ask("1 + 1");
  const upload = gate();
  await page.route("**/import", (route) => upload.then(() => route.continue()));
  await chat.manage("1 + 1");
  await chat.button("Move to Worker + D1").click();
  await chat.button("Move it").click();
  await chat.newThread();
  await chat.box.fill("Something else");
  upload.open();

  await expect(chat.notice).toContainText("Moved to Worker + D1.");
  await expect(chat.radio("browser")).toBeChecked();
  await expect(chat.box).toHaveValue("Something else");
});

test("a tab is told that its answer came second, and that its thread was deleted", async ({
  chat,
  page,
  context,
  url,
  expectedErrors,
}) => {
  expectedErrors.push(/status of 409 .*\/commands/);
  const title = "Email ann@example.com that I quit";
  await chat.open(url, "durable-object");
  await chat.ask(title);
  const second = new ChatPage(await context.newPage());
  await second.page.goto(page.url());
  const late = gate();
  await second.page.route("**/commands", (route) => late.then(() => route.continue()));

  await second.button("Decline").click();
  await chat.button("Approve").click();
  await expect(chat.replies).toHaveText([/^Sent to ann/]);
  late.open();
  await expect(second.page.getByRole("alert")).toContainText(
    "already answered or cancelled in another tab or on another device, so your answer was not used",
  );

  await chat.delete(title);
  await expect(second.page.getByText("This thread was deleted or moved elsewhere.")).toBeVisible();
});
