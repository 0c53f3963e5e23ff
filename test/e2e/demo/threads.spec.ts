import { LABELS, PLACES } from "./support/chat-page.js";
import { exportOf, turns } from "./support/files.js";
import { expect, test } from "./support/fixtures.js";

for (const place of PLACES) {
  test(`${place}: every action of the thread list works`, async ({ chat, page, url, expectedErrors }) => {
    await chat.open(url, place);
    await chat.ask("1 + 1");
    await chat.newThread();
    await chat.ask("2 + 2");
    await expect(chat.titles).toHaveText(["2 + 2", "1 + 1"]);
    await chat.titles.last().click();
    await expect(chat.questions).toHaveText(["1 + 1"]);

    await test.step("rename", async () => {
      await chat.manage("1 + 1");
      await page.getByLabel("Title").fill("Sums");
      await chat.button("Rename").click();
      await expect(chat.titles).toHaveText(["2 + 2", "Sums"]);
    });

    await test.step("a copy goes its own way", async () => {
      await chat.manage("Sums");
      await chat.button("Copy").click();
      await expect(chat.titles).toHaveText(["Copy of Sums", "2 + 2", "Sums"]);
      await chat.ask("3 + 3");
      await expect(chat.questions).toHaveText(["1 + 1", "3 + 3"]);
      await chat.titles.last().click();
      await expect(chat.questions).toHaveText(["1 + 1"]);
    });

    const file = await chat.export("Sums");

    await test.step("a prune frees bytes, and keeps the messages", async () => {
      await expect(chat.timeline).toContainText("5 checkpoints");
      const [before] = await chat.bytes();
      await chat.manage("Sums");
      await page.getByLabel("Checkpoints to keep").fill("2");
      await chat.button("Prune").click();
      await expect(page.getByRole("alert")).toContainText("This removes 3 older checkpoints. No message will go.");
      await chat.button("Prune for good").click();
      await expect(chat.notice).toContainText("Pruned 3 checkpoints");
      await expect(chat.checkpoints).toHaveCount(2);
      await expect(chat.timeline).toContainText("2 checkpoints");
      expect((await chat.bytes())[0]).toBeLessThan(before);
      await expect(chat.replies).toHaveText([/is 2\./]);

      await chat.button("Regenerate").click();
      await expect(chat.timeline).toContainText("7 checkpoints");
      await expect(chat.questions).toHaveText(["1 + 1"]);
      await expect(chat.replies).toHaveText([/is 2\./]);
    });

    await test.step("delete asks first", async () => {
      await chat.delete("Sums");
      await chat.welcomed();
      await expect(chat.titles).toHaveText(["Copy of Sums", "2 + 2"]);
    });

    await test.step("a file that is cut short is refused in words", async () => {
      expectedErrors.push(/status of 400 .*\/import/);
      await chat.import(file.subarray(0, -1));
      await expect(chat.notice).toHaveText("That file is not an exported thread, or is damaged. Nothing was imported.");
    });

    await test.step("the export brings it back with its history", async () => {
      await chat.import(file);
      await expect(chat.titles).toHaveText(["Sums", "Copy of Sums", "2 + 2"]);
      await expect(chat.checkpoints).toHaveCount(5);
      await chat.ask("4 + 4");
      await expect(chat.replies).toHaveText([/is 2\./, /is 8\./]);
    });
  });
}

test("a thread moves through all three places with its history and its open question", async ({ chat, url }) => {
  const title = "Email ann@example.com that I have moved";
  await chat.open(url);
  await chat.ask(title);

  let from = PLACES[0];
  for (const to of ["durable-object", "d1", "browser"] as const) {
    await chat.manage(title);
    await chat.button(`Move to ${LABELS[to]}`).click();
    if (from === "browser") await chat.button("Move it").click();
    await expect(chat.radio(to)).toBeChecked();
    await expect(chat.approval).toContainText("I have moved");
    await expect(chat.checkpoints).toHaveCount(3);

    await chat.radio(from).check();
    await expect(chat.page.getByText("No threads here yet.")).toBeVisible();
    await chat.radio(to).check();
    from = to;
  }
  await chat.button("Approve").click();
  await expect(chat.replies).toHaveText([/Sent to ann@example\.com/]);
});

test("a thread at work is not moved, and stays gone once it is deleted", async ({ chat, url }) => {
  const title = "Plan a 30-day trip to Oslo";
  await chat.open(url);
  await chat.send(title);
  await chat.planned(0);

  await chat.manage(title);
  await chat.button("Move to Durable Object").click();
  await chat.button("Move it").click();
  await expect(chat.notice).toContainText("The thread is at work, or has a reminder to come.");
  await chat.button("Dismiss").click();

  // An export would leave the reminder behind.
  await chat.ask("Remind me in a day to pack");
  await chat.manage(title);
  await chat.button("Move to Durable Object").click();
  await chat.button("Move it").click();
  await expect(chat.notice).toContainText("has a reminder to come.");

  const address = chat.page.url();
  await chat.delete(title);
  await chat.welcomed();
  await chat.page.goto(address);
  await chat.page.reload();
  await chat.ask("2 + 2");
  await expect(chat.questions).toHaveText(["2 + 2"]);
  await expect(chat.titles).toHaveText(["2 + 2"]);
});

test("an action is repeated when wrangler's proxy asks for that", async ({ chat, page, url, expectedErrors }) => {
  expectedErrors.push(/status of 503 .*\/import/);
  await chat.open(url, "d1");
  await page.route("**/import", (route) => route.fulfill({ status: 503, headers: { "Retry-After": "0" } }), {
    times: 2,
  });
  await chat.import(await exportOf("Imported", turns(1)));
  await expect(chat.titles).toHaveText(["Imported"]);
});
