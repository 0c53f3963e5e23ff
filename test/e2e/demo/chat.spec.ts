import { ChatPage, PLACES } from "./support/chat-page.js";
import { OFFLINE } from "./support/checks.js";
import { expect, test } from "./support/fixtures.js";

test("the page opens in the browser mode, ready to type in, and streams a reply", async ({ chat, page, url }) => {
  await page.goto(url);
  await expect(chat.box).toBeFocused();
  await expect(chat.radio("browser")).toBeChecked();
  const drafts = await page.evaluateHandle(() => {
    const seen = new Set<string>();
    const note = () => seen.add(document.querySelector(".streaming")?.textContent ?? "");
    new MutationObserver(note).observe(document.body, { subtree: true, childList: true, characterData: true });
    return seen;
  });
  const api: string[] = [];
  page.on("request", (request) => request.url().includes("/api/") && api.push(request.url()));

  await page.keyboard.type("Hello");
  await page.keyboard.press("Enter");
  await chat.settled("Hello");
  await expect(chat.replies).toHaveText([/^You said “Hello”\. I am a scripted model/]);
  await expect(chat.box).toBeEmpty();

  const reply = await chat.replies.innerText();
  const parts = await drafts.evaluate((seen) => [...seen]);
  expect(parts.filter((part) => part && part !== reply && reply.startsWith(part))).not.toEqual([]);
  expect(api).toEqual([]);
});

for (const place of PLACES) {
  test(`${place}: each suggested prompt leads to what it promises`, async ({ chat, page, url }) => {
    await page.goto(url);
    await chat.radio(place).check();
    await expect(page.getByText("Scripted model", { exact: true })).toBeVisible();

    await test.step("a slow task shows its progress", async () => {
      await chat.button(/^A slow task/).click();
      await expect(chat.progress).toHaveAccessibleName("Planning Lisbon");
      await expect(chat.log).toContainText(/Your trip is planned:\s+Day 1: .*Day 7: /s);
      await expect(chat.progress).toBeHidden();
    });

    await test.step("a tool is called", async () => {
      await chat.button("A tool call").click();
      await chat.settled("What is 1234 × 5678?");
      await expect(chat.log).toContainText("Result of calculate 7006652");
      await expect(chat.replies.last()).toContainText("The answer is 7006652.");
    });

    await test.step("a tool waits for approval, also across a reload", async () => {
      // The page takes a suggestion within half a second of the last for a slip, and a turn can be faster.
      await page.waitForTimeout(500);
      await chat.button("An approval").click();
      await expect(chat.approval).toContainText("team@example.com");
      await page.reload();
      await expect(chat.approval).toContainText("team@example.com");
      await expect(chat.log).not.toContainText("Sent to");
      await chat.button("Approve").click();
      await expect(chat.replies.last()).toContainText("Sent to team@example.com.");
    });

    await test.step("a reminder comes later, also across a reload and another turn", async () => {
      await chat.button("A reminder").click();
      await expect(chat.replies.last()).toHaveText("I will remind you in 10 s.");
      await page.reload();
      await chat.ask("1 + 1");
      await expect(chat.replies.filter({ hasText: "Reminder: stretch" })).toHaveCount(1, { timeout: 60_000 });
      await expect(page.locator(".message", { hasText: "Reminder: stretch" }).getByRole("button")).toHaveCount(0);
    });

    await test.step("a fact is remembered in another thread", async () => {
      await chat.button("Remember").click();
      await chat.settled("Remember that I like green tea");
      await expect(chat.memories).toHaveText(["I like green tea"]);
      await chat.newThread();
      await chat.button(/^Recall/).click();
      await expect(chat.replies).toHaveText([/• I like green tea/]);
    });

    await expect(chat.titles).toHaveText(["What do you remember about me?", "Plan a 7-day trip to Lisbon"]);
  });
}

for (const place of PLACES) {
  test(`${place}: a new message works during a slow task, and at an approval`, async ({ chat, url }) => {
    await chat.open(url, place);
    await chat.send("Plan a 30-day trip to Oslo");
    await chat.planned(0);
    await chat.ask("Email ann@example.com that I quit");
    await expect(chat.approval).toBeVisible();
    await expect(chat.progress).toBeHidden();
    await chat.ask("2 + 2");

    await expect(chat.approval).toBeHidden();
    await expect(chat.questions).toHaveCount(3);
    await expect(chat.log).toContainText("Result of send_email This call was cancelled.");
    await expect(chat.replies.last()).toContainText("The answer is 4.");
  });
}

test("a fact can be forgotten", async ({ chat, url }) => {
  await chat.open(url);
  await chat.ask("Remember that I row");
  await chat.button("Forget: I row").click();
  await expect(chat.memories).toHaveText([]);
  await chat.ask("What do you remember?");
  await expect(chat.replies.last()).toContainText("Nothing yet.");
});

test("a declined call is not made", async ({ chat, url }) => {
  await chat.open(url);
  await chat.ask("Email ann@example.com that I quit");
  await chat.button("Decline").click();
  await expect(chat.replies).toHaveText(["Not sent: the user declined."]);
});

test("tabs share the waiting messages, and one sends in turn what a closed one left", async ({
  chat,
  context,
  url,
  expectedErrors,
}) => {
  expectedErrors.push(OFFLINE);
  await chat.open(url, "durable-object");
  const second = new ChatPage(await context.newPage());
  await second.page.goto(chat.page.url());
  await second.welcomed();
  await context.setOffline(true);
  for (const sum of ["1 + 1", "2 + 2", "3 + 3"]) await chat.send(sum);

  const unsent = (tab: ChatPage) => tab.log.locator(".sending .text, .waiting .text");
  await expect(unsent(second)).toHaveCount(3);
  await second.button("Withdraw").nth(-2).click();
  await expect(second.box).toHaveValue("2 + 2");
  await expect(unsent(chat)).toHaveText(["1 + 1", "3 + 3"]);
  await chat.page.close();
  await context.setOffline(false);
  await expect(second.replies).toHaveText([/The answer is 2\./, /The answer is 6\./]);
});

test("a waiting message does not cancel the approval before it", async ({ chat, context, url, expectedErrors }) => {
  expectedErrors.push(OFFLINE);
  await chat.open(url, "durable-object");
  await context.setOffline(true);
  for (const text of ["Email ann@example.com that I am late", "1 + 1"]) await chat.send(text);
  await context.setOffline(false);
  await expect(chat.approval).toBeVisible();
  // Longer than a waiting message is held back.
  await chat.page.waitForTimeout(2500);
  await chat.button("Approve").click();
  await expect(chat.replies.filter({ hasText: /Sent to ann|is 2\./ })).toHaveText([/Sent to ann/, /is 2\./]);
});

test("a message that the store has no room for says so until it is sent again", async ({
  chat,
  page,
  url,
  expectedErrors,
}) => {
  expectedErrors.push(/status of 500/);
  await chat.open(url, "d1");
  await page.route("**/commands", (route) => route.fulfill({ status: 500, json: { error: "storage_full" } }), {
    times: 1,
  });
  await chat.send("1 + 1");
  await expect(page.getByRole("alert")).toContainText("The storage is full.");
  // By now the hook would have cleared the error of an outage.
  await page.waitForTimeout(6000);
  await chat.button("Try again").click();
  await expect(chat.replies).toHaveText([/is 2\./]);
});

test("a mode whose code does not arrive says so, and leaves the others", async ({
  chat,
  page,
  url,
  expectedErrors,
}) => {
  expectedErrors.push(/net::ERR_FAILED|dynamically imported module/);
  await page.route("**/in-browser-*.js", (route) => route.abort());
  await page.goto(url);
  await expect(page.getByRole("main")).toHaveText("This mode did not load. Reload the page.");
  await chat.radio("durable-object").check();
  await chat.ask("1 + 1");
});

test("an empty or overlong message is not sent, and unsent words outlive a reload", async ({ chat, page, url }) => {
  await chat.open(url);
  await chat.send("   ");
  await chat.send("x".repeat(8001));
  await expect(page.getByRole("alert")).toContainText("longer than 8,000 characters");
  await chat.box.fill("1 + 1");
  await page.reload();
  await expect(chat.box).toHaveValue("1 + 1");
  await chat.box.press("Enter");
  await expect(chat.replies).toHaveText([/The answer is 2\./]);
  await expect(chat.questions).toHaveText(["1 + 1"]);

  await chat.button("Edit").click();
  await page.getByLabel("New wording").fill("x".repeat(9000));
  await chat.button("Fork here").click();
  await expect(page.getByRole("alert")).toContainText("longer than 8,000 characters");
  await expect(page.getByLabel("New wording")).toHaveValue("x".repeat(9000));
});

test("a browser with no IndexedDB is told so, and can use another place", async ({ chat, page, url }) => {
  await page.addInitScript(() => Object.defineProperty(window, "indexedDB", { value: undefined }));
  await page.goto(url);
  await expect(page.getByRole("alert")).toContainText("IndexedDB");
  await chat.radio("durable-object").check();
  await chat.ask("1 + 1");
  await expect(chat.replies).toHaveText([/is 2\./]);
});
