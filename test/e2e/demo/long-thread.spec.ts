import type { ChatPage } from "./support/chat-page.js";
import { PLACES } from "./support/chat-page.js";
import { exportOf, turns } from "./support/files.js";
import { expect, test } from "./support/fixtures.js";

let file: Buffer;

test.beforeAll(async () => {
  file = await exportOf("A long one", turns(2000));
});

/** However long the thread, the page holds the same few elements. */
async function expectSmallPage({ page }: ChatPage): Promise<void> {
  await expect(page.locator(".message")).toHaveCount(100);
  expect(await page.locator("*").count()).toBeLessThan(1200);
}

/** Scrolls to one end of what is shown. The messages there must stay in place as more arrive beyond them. */
async function scrollOn({ page }: ChatPage, towards: "start" | "end", shown: string): Promise<void> {
  const place = await page.getByRole("region", { name: "Conversation" }).evaluateHandle((box, towards) => {
    box.scrollTop = towards === "start" ? -box.scrollHeight : 0;
    const message = [...box.querySelectorAll(".message")].at(towards === "start" ? 0 : -1)!;
    return { message, top: message.getBoundingClientRect().top };
  }, towards);
  await expect(page.getByText(`Messages ${shown} of 4,000`)).toBeVisible();
  expect(await place.evaluate(({ message, top }) => Math.abs(message.getBoundingClientRect().top - top))).toBeLessThan(
    2,
  );
}

test("a refused edit far up a thread says why, and keeps its text", async ({ chat, page, url }) => {
  await chat.open(url);
  await chat.import(await exportOf("Pruned", [...turns(100)].slice(-1)));
  await chat.button("First").click();
  await expect(page.getByText("Messages 1–100 of 200")).toBeVisible();
  await chat.button("Edit").nth(1).click();
  await page.getByLabel("New wording").fill("Other words");
  await chat.button("Fork here").click();
  await expect(page.getByRole("alert")).toContainText("pruned");
  await expect(page.getByRole("alert")).toBeInViewport({ ratio: 1 });
  await expect(page.getByLabel("New wording")).toHaveValue("Other words");
});

test("a refused regeneration is in view, also in a thread that is all on the page", async ({ chat, page, url }) => {
  await chat.open(url);
  await chat.import(await exportOf("Pruned", [...turns(40)].slice(-1)));
  await chat.button("Regenerate").first().click();
  await expect(page.getByRole("alert")).toContainText("pruned");
  await expect(page.getByRole("alert")).toBeInViewport({ ratio: 1 });
  await expect(chat.replies.first()).toBeInViewport();
});

for (const place of PLACES) {
  test(`${place}: a thread of 2,000 turns opens, scrolls and goes on in a small page`, async ({ chat, page, url }) => {
    await chat.open(url, place);
    await chat.import(file);
    await expect(chat.log.getByText("Answer 2000.")).toBeInViewport();
    await expect(chat.timeline).toContainText("2,000 checkpoints");
    await expect(chat.checkpoints).toHaveCount(50);
    await expectSmallPage(chat);

    await scrollOn(chat, "start", "3,861–3,960");
    await scrollOn(chat, "start", "3,821–3,920");
    await expectSmallPage(chat);
    await scrollOn(chat, "end", "3,861–3,960");
    await scrollOn(chat, "end", "3,901–4,000");

    await chat.button("First").click();
    await expect(chat.log.getByText("Question 1", { exact: true })).toBeInViewport();
    await chat.button("Latest").click();
    await expect(chat.log.getByText("Answer 2000.")).toBeInViewport();

    await chat.button("Older").click();
    await expect(chat.checkpoints.last()).toContainText("Answer 1901");

    await chat.button("First").click();
    await expect(page.getByText("Messages 1–100 of 4,000")).toBeVisible();
    await chat.ask("1 + 1");
    await expect(chat.log.getByText("The answer is 2.")).toBeInViewport();
  });
}
