import type { Locator } from "@playwright/test";
import { expectSound, SCREENS } from "./support/checks.js";
import { expect, test } from "./support/fixtures.js";

for (const [screen, viewport] of Object.entries(SCREENS)) {
  test(`${screen}: every view fits, and has no serious axe finding in light or dark`, async ({ chat, page, url }) => {
    const show = async (pane: string) => screen === "phone" && chat.button(pane).click();
    await page.setViewportSize(viewport);
    await chat.open(url);
    await expect(chat.box).toBeInViewport({ ratio: 1 });
    await expectSound(page, "the welcome");

    const title = `Plan a 30-day trip to Oslo, ${"please".repeat(15)}`;
    await chat.send(title);
    await chat.planned(0);
    await page.reload();
    await expect(chat.log).toContainText("Recovered");
    await expectSound(page, "a recovered task");
    await chat.ask("Remember that I like green tea");

    await chat.ask("Email ann@example.com that it fits");
    await chat.button("Edit").last().click();
    await expectSound(page, "an approval and an edit");

    await show("Timeline");
    await chat.checkpoints.first().click();
    await expect(page.getByText("Pending writes")).toBeVisible();
    await expectSound(page, "the timeline");

    await show("Threads");
    await chat.import(Buffer.from("Not a thread"));
    await expect(chat.notice).toContainText("Nothing was imported.");
    await expectSound(page, "the threads and an error");
    await chat.button("Dismiss").click();

    await chat.manage(title);
    await expectSound(page, "a thread's dialog");
    await chat.button("Prune").click();
    await expect(chat.button("Prune for good")).toBeEnabled();
    await expectSound(page, "a prune's question");
    await page.getByRole("dialog").getByRole("button", { name: "Cancel" }).click();
    await chat.button("Delete").click();
    await expect(chat.button("Delete for good")).toBeEnabled();
    await expectSound(page, "a deletion's question");
    await page.keyboard.press("Escape");
    await chat.button("Settings").click();
    await expectSound(page, "the settings");
  });
}

test("the page follows the system's light or dark", async ({ chat, page, url }) => {
  await chat.open(url);
  await page.emulateMedia({ colorScheme: "light" });
  await expect(page.locator("body")).toHaveCSS("background-color", "rgb(255, 255, 255)");
  await page.emulateMedia({ colorScheme: "dark" });
  await expect(page.locator("body")).toHaveCSS("background-color", "rgb(20, 24, 26)");
});

test("it all works by keyboard", async ({ chat, page, url }) => {
  const { keyboard } = page;
  const reach = async (target: Locator, key: "Tab" | "Shift+Tab") => {
    await expect(target).toBeEnabled();
    const hasFocus = () => target.evaluate((element) => element.matches(":focus"));
    for (let presses = 0; presses < 40 && !(await hasFocus()); presses++) await keyboard.press(key);
    await expect(target).toBeFocused();
    if (target !== chat.box) await expect(target).toHaveCSS("outline-style", "solid");
  };
  const enter = async (text: string) => {
    await keyboard.press("ControlOrMeta+A");
    await keyboard.insertText(text);
    await keyboard.press("Enter");
  };
  await chat.open(url);

  await keyboard.insertText("Email ann@example.com");
  await keyboard.press("Shift+Enter");
  await expect(chat.box).toHaveValue("Email ann@example.com\n");
  await keyboard.press("Enter");
  await reach(chat.button("Approve"), "Shift+Tab");
  await keyboard.press("Enter");
  await expect(chat.replies).toHaveText([/Sent to ann@example\.com/]);
  await expect(chat.box).toBeFocused();

  await reach(chat.button("Edit"), "Shift+Tab");
  await keyboard.press("Enter");
  await keyboard.press("Escape");
  await expect(chat.button("Edit")).toBeFocused();
  await keyboard.press("Enter");
  await enter("1 + 1");
  await chat.settled("1 + 1");
  await expect(chat.box).toBeFocused();

  await expect(chat.checkpoints.first()).toContainText("The answer is 2.");
  await reach(chat.checkpoints.first(), "Tab");
  await keyboard.press("ArrowDown");
  await keyboard.press("Space");
  await expect(page.getByText("Pending writes")).toBeVisible();
  // The tree is one tab stop.
  await keyboard.press("Tab");
  await expect(chat.button("Close")).toBeFocused();
  await reach(chat.button("Continue from here"), "Tab");
  await reach(chat.button("Close"), "Shift+Tab");
  await keyboard.press("Enter");
  await expect(page.getByText("Pending writes")).toBeHidden();
  await expect(chat.checkpoints.nth(1)).toBeFocused();

  await reach(chat.button(/^Manage/), "Shift+Tab");
  await keyboard.press("Enter");
  await reach(page.getByLabel("Title"), "Tab");
  await enter("Sums");
  await expect(chat.button("Manage Sums")).toBeFocused();

  await reach(chat.button("Settings"), "Shift+Tab");
  await keyboard.press("Enter");
  await expect(page.getByRole("dialog", { name: "Settings" })).toBeVisible();
  await keyboard.press("Escape");
  await expect(chat.button("Settings")).toBeFocused();

  await reach(chat.radio("browser"), "Shift+Tab");
  await keyboard.press("ArrowRight");
  await keyboard.press("ArrowRight");
  await expect(chat.radio("d1")).toBeChecked();
  await reach(chat.box, "Tab");
  await enter("2 + 2");
  await expect(chat.replies).toHaveText([/is 4\./]);
});

test("Back and Forward go through threads, places and panes", async ({ chat, page, url }) => {
  await chat.open(url);
  await chat.ask("1 + 1");
  await chat.newThread();
  await chat.ask("2 + 2");
  await chat.radio("d1").check();
  await page.setViewportSize(SCREENS.phone);
  await chat.button("Timeline").click();

  await page.goBack();
  await chat.welcomed();
  await page.goBack();
  await expect(chat.questions).toHaveText(["2 + 2"]);
  await page.goBack();
  await expect(chat.questions).toHaveText(["1 + 1"]);
  await page.goForward();
  await expect(chat.questions).toHaveText(["2 + 2"]);
});

for (const viewport of [
  { width: 568, height: 320 },
  { width: 844, height: 340 },
]) {
  test(`a phone in landscape, ${viewport.width} px wide, has room for the chat and a checkpoint`, async ({
    chat,
    page,
    url,
  }) => {
    const heightOf = async (target: Locator) => (await target.boundingBox())?.height;
    await page.setViewportSize(viewport);
    await chat.open(url);
    await chat.ask("1 + 1");
    expect(await heightOf(page.getByRole("region", { name: "Conversation" }))).toBeGreaterThan(viewport.height / 2);
    await expectSound(page, "the chat in landscape");
    await chat.button("Timeline").click();
    await chat.checkpoints.first().click();
    await expect(page.getByText("Pending writes")).toBeVisible();
    expect(await heightOf(page.getByRole("group", { name: "Contents" }))).toBeGreaterThan(viewport.height / 2);
    await expectSound(page, "a checkpoint in landscape");
  });
}
