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
    const detail = page.getByRole("region", { name: "Checkpoint", exact: true });
    const lanes = () =>
      checkpoints.locator("circle").evaluateAll((dots) => new Set(dots.map((dot) => dot.getAttribute("cx"))).size);
    await chat.open(url, place);
    await chat.ask("1 + 1");
    await expect(checkpoints).toHaveText([/^assistant/, /^tool 2/, /^call calculate/, /^user 1 \+ 1/, /^input/]);
    expect(await lanes()).toBe(1);

    await test.step("a checkpoint shows what changed, its pending writes and its state", async () => {
      await checkpoints.filter({ hasText: "call calculate" }).click();
      await expect(detail.getByRole("list", { name: "What changed" })).toHaveText("+ messages call: calculate");
      await expect(detail.getByRole("list", { name: "Pending writes" })).toContainText(
        '{ "role": "tool", "text": "2" }',
      );
      const state = JSON.parse(await detail.locator("pre").innerText());
      expect(state.messages).toMatchObject([{ text: "1 + 1" }, { calls: [{ name: "calculate" }] }]);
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
}

test("the chart's bytes are those in IndexedDB, against the size of every snapshot", async ({ chat, page, url }) => {
  await chat.open(url);
  await chat.import(await exportOf("Forty turns", turns(40)));
  await expect(chat.storage).toContainText("40 checkpoints");
  const [stored, snapshots] = await chat.bytes();

  const inDatabase = (await rowsInBrowser(page)).join("").length;
  // The database also has a few rows that belong to no thread.
  expect(inDatabase - stored).toBeGreaterThanOrEqual(0);
  expect(inDatabase - stored).toBeLessThan(500);

  // A snapshot is its messages, and some 200 bytes of ids and metadata.
  const messages = Array.from(turns(40), (state) => JSON.stringify(state).length).reduce((sum, size) => sum + size);
  expect(Math.abs(snapshots - messages)).toBeLessThan(40 * 300);
  expect(stored).toBeLessThan(snapshots / 5);
});

for (const [long, short, tolerance] of [
  [200, 70, 0.05],
  [900, 70, 0.15],
]) {
  test(`the chart counts a branch of ${long} turns behind a newer one of ${short}`, async ({ chat, url }) => {
    await chat.open(url);
    await chat.import(await branchedExport("Branched", long, short));
    await expect(chat.storage).toContainText(`${long + short + 1} checkpoints`);
    const sizes = [long, short].flatMap((count) =>
      Array.from(turns(count, "long"), (state) => JSON.stringify(state).length),
    );
    const [, snapshots] = await chat.bytes();
    expect(Math.abs(snapshots / sizes.reduce((sum, size) => sum + size) - 1)).toBeLessThan(tolerance);
  });
}
