import { PLACES } from "./support/chat-page.js";
import { exportOf, turns } from "./support/files.js";
import { expect, test } from "./support/fixtures.js";

let file: Buffer;

test.beforeAll(async () => {
  file = await exportOf("A long one", turns(2000));
});

test("a message whose checkpoint is gone can be edited", async ({ chat, page, url }) => {
  await chat.open(url);
  await chat.import(await exportOf("Pruned", [...turns(100)].slice(-1)));
  await chat.button("Show earlier messages").click();
  await chat.button("Edit").nth(1).click();
  await page.getByLabel("New wording").fill("1 + 1");
  await chat.button("Fork here").click();
  await chat.settled("1 + 1");
  await page.reload();
  await expect(chat.questions).toHaveText(["Question 1", "1 + 1"]);
  await expect(chat.replies).toHaveText([/^Answer 1\./, /is 2\./]);
});

for (const place of PLACES) {
  test(`${place}: a thread of 2,000 turns opens, scrolls and goes on in a small page`, async ({ chat, page, url }) => {
    await chat.open(url, place);
    await chat.import(file);
    await expect(chat.log.getByText("Answer 2000.")).toBeInViewport();
    await expect(chat.timeline).toContainText("2,000 checkpoints");
    await expect(chat.checkpoints).toHaveCount(50);
    await expect(page.locator(".message")).toHaveCount(100);
    expect(await page.locator("*").count()).toBeLessThan(1200);

    await chat.button("Older").click();
    await expect(chat.checkpoints.last()).toContainText("Answer 1901");

    // The messages that were on the screen stay there.
    await chat.button("Show earlier messages").click();
    await expect(page.locator(".message")).toHaveCount(200);
    await expect(chat.log.getByText("Question 1951", { exact: true })).toBeInViewport();

    await chat.ask("1 + 1");
    await expect(chat.log.getByText("The answer is 2.")).toBeInViewport();
  });
}
