import { PLACES } from "./support/chat-page.js";
import { branchedExport, exportOf, turns } from "./support/files.js";
import { expect, test } from "./support/fixtures.js";
import { rowsInBrowser } from "./support/indexeddb.js";

for (const place of PLACES) {
  test(`${place}: the timeline shows checkpoints, and the branches of edits and regenerations`, async ({
    chat,
    url,
  }) => {
    const { page, checkpoints } = chat;
    const detail = page.getByRole("region", { name: /^Checkpoint at/ });
    const lanes = () =>
      checkpoints.locator("circle").evaluateAll((dots) => new Set(dots.map((dot) => dot.getAttribute("cx"))).size);
    await chat.open(url, place);
    await chat.ask("1 + 1");
    await expect(checkpoints).toHaveText([/ ai: .*is 2\./, / tool: 2/, / ai: calculate\(/, / human: 1 \+ 1/, /^input/]);
    expect(await lanes()).toBe(1);

    await test.step("a checkpoint shows what changed, its pending writes and its state", async () => {
      await checkpoints.filter({ hasText: "calculate(" }).click();
      await expect(detail.getByRole("list", { name: "What changed" })).toHaveText(/^\+ messages\[1\] ai.* calculate\(/);
      await expect(detail.getByRole("list", { name: "Pending writes" })).toContainText("tool 2");
      await expect(detail.getByRole("list", { name: "State" })).toContainText(/0 human 1 \+ 1.*1 ai.* calculate\(/);
    });

    await test.step("an edit forks before the message", async () => {
      await chat.ask("2 + 2");
      await chat.button("Edit").last().click();
      await page.getByLabel("New wording").fill("3 + 3");
      await chat.button("Fork here").click();
      await chat.settled("3 + 3");
      await expect(chat.replies).toHaveText([/is 2\./, /is 6\./]);
      await expect(checkpoints.filter({ hasText: "2 branches" })).toHaveText([/ 4$/]);
      expect(await lanes()).toBe(2);
    });

    await test.step("a regeneration forks before its turn", async () => {
      await chat.button("Regenerate").first().click();
      await chat.settled("1 + 1");
      await expect(chat.replies).toHaveText([/is 2\./]);
      await expect(checkpoints.filter({ hasText: "2 branches" })).toHaveText([/ 4$/, / -1$/]);
      expect(await lanes()).toBe(3);
    });

    await test.step("an old branch can be taken up again", async () => {
      await checkpoints.filter({ hasText: "The answer is 4." }).click();
      await chat.button("Continue from here").click();
      await chat.settled("2 + 2");
      await page.reload();
      await expect(chat.replies).toHaveText([/is 2\./, /is 4\./]);
    });
  });

  test(`${place}: a run that continues from a checkpoint asks again, and goes on with the slow task`, async ({
    chat,
    url,
  }) => {
    const continueFrom = async (text: string) => {
      await chat.checkpoints.filter({ hasText: text }).last().click();
      await chat.button("Continue from here").click();
    };
    await chat.open(url, place);
    await chat.ask("Email ann@example.com that I quit");
    await chat.button("Approve").click();
    await expect(chat.replies).toHaveText([/^Sent to ann/]);
    await continueFrom("send_email(");
    await expect(chat.approval).toBeVisible();
    await expect(chat.log).not.toContainText("Sent to");
    await chat.button("Decline").click();
    await expect(chat.replies).toHaveText(["Not sent: the user declined."]);

    await chat.newThread();
    await chat.send("Plan an 8-day trip to Oslo");
    await expect(chat.replies.last()).toContainText("Your trip is planned");
    await continueFrom("Day 1: ");
    await expect(chat.progress).toBeVisible();
    await expect(chat.replies.last()).toContainText(/Your trip is planned:\s+Day 1: .*Day 8: /s);
    await expect(chat.log).not.toContainText("cancelled");
  });
}

test("the chart's bytes are those in IndexedDB, and a fraction of every snapshot", async ({ chat, page, url }) => {
  await chat.open(url);
  await chat.import(await exportOf("Forty turns", turns(40)));
  await expect(chat.timeline).toContainText("40 checkpoints");
  const [stored] = await chat.bytes();

  const inDatabase = (await rowsInBrowser(page)).join("").length;
  // The database also has a few rows that belong to no thread.
  expect(inDatabase - stored).toBeGreaterThanOrEqual(0);
  expect(inDatabase - stored).toBeLessThan(500);

  const snapshots = Array.from(turns(40), (state) => JSON.stringify(state).length).reduce((sum, size) => sum + size);
  expect(stored).toBeLessThan(snapshots / 5);
});

test("the chart counts a branch of 900 turns behind a newer one of 70", async ({ chat, url }) => {
  await chat.open(url);
  await chat.import(await branchedExport("Branched", 900, 70));
  await expect(chat.timeline).toContainText("971 checkpoints");
  const lengthsOf = ({ messages }) => messages.map(({ id, text }) => `${id}${text}`.length);
  const texts = [900, 70].flatMap((count) => Array.from(turns(count, "long"), lengthsOf).flat());
  const [, unshared] = await chat.bytes();
  // A message is its id and its text, and a few bytes that say so.
  const framing = (unshared - texts.reduce((sum, size) => sum + size)) / texts.length;
  expect(framing).toBeGreaterThan(0);
  expect(framing).toBeLessThan(12);
});
