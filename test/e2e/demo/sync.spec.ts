import { request } from "@playwright/test";
import type { ChatPage } from "./support/chat-page.js";
import { expectSound, OFFLINE, SCREENS } from "./support/checks.js";
import { expect, test } from "./support/fixtures.js";
import { gate } from "./support/model-server.js";

const REFUSED = "That link has been used, has expired or is incomplete.";

const NEEDS_SERVER = "Your other devices have this step too, so it needs the server, which cannot be reached.";
const UNLINKED = "This browser is no longer linked to your other devices";
const LOST_COOKIE = /(status of 4(01|09)|WebSocket connection to) .*\/hub\/sync/;
const EMAIL = "Email ann@example.com that it syncs";
const ALSO_ELSEWHERE = "It also goes from any device that this browser syncs with, now or later.";
const SENT = /Sent to ann@example\.com/;

async function expectSoundOnEachScreen({ page }: ChatPage, view: string): Promise<void> {
  for (const viewport of Object.values(SCREENS).reverse()) {
    await page.setViewportSize(viewport);
    await expectSound(page, view);
  }
}

/** Turns sync on, and leaves its dialog open. */
async function makeLink(chat: ChatPage): Promise<string> {
  await chat.button("Sync: Off").click();
  await chat.page.getByRole("switch").click();
  await chat.button("Add a device").click();
  return chat.page.getByLabel("Open this link").inputValue();
}

async function useLink(device: ChatPage, link: string): Promise<void> {
  await device.page.goto(link);
  await device.button("Add this device").click();
}

async function flipSwitch(device: ChatPage): Promise<void> {
  await device.button(/^Sync: /).click();
  await device.page.getByRole("switch").click();
  await device.page.keyboard.press("Escape");
}

/** Links the two devices, and opens the chat's one thread on the phone. */
async function share(chat: ChatPage, phone: ChatPage): Promise<void> {
  await useLink(phone, await makeLink(chat));
  await chat.page.keyboard.press("Escape");
  await phone.titles.click();
  for (const device of [chat, phone]) await expect(device.button("Sync: Synced")).toBeVisible();
}

test("a link adds a device, and then turns, approvals and deletions reach both", async ({ chat, phone, url }) => {
  await chat.open(url);
  await chat.ask(EMAIL);
  const link = await makeLink(chat);
  await expectSoundOnEachScreen(chat, "the sync dialog");
  await chat.page.keyboard.press("Escape");
  await expect(chat.button("Sync: Synced")).toBeVisible();

  await phone.page.goto(link);
  await expect(phone.button("Add this device")).toBeEnabled();
  expect(phone.page.url()).not.toContain(link.slice(-64));
  expect(await phone.page.context().cookies()).toEqual([]);
  await expectSoundOnEachScreen(phone, "a link's question");
  await phone.button("Add this device").click();
  await phone.titles.filter({ hasText: EMAIL }).click();
  await phone.button("Approve").click();
  await expect(chat.replies).toHaveText([SENT]);

  await chat.page.reload();
  await chat.delete(EMAIL);
  await expect(phone.titles).toHaveText([]);
});

test("a chat that went on on both devices becomes two threads, with a note", async ({
  chat,
  phone,
  context,
  url,
  expectedErrors,
}) => {
  expectedErrors.push(OFFLINE);
  await chat.open(url);
  await chat.ask("1 + 1");
  await useLink(phone, await makeLink(chat));
  await chat.page.keyboard.press("Escape");
  await phone.titles.click();
  await expect(phone.replies).toHaveCount(1);

  await context.setOffline(true);
  await chat.ask("2 + 2");
  await chat.button("Sync: Offline").click();
  await expect(chat.page.getByRole("dialog")).toContainText("Threads and memories waiting to sync: 1.");
  await chat.page.keyboard.press("Escape");
  const slow = gate();
  await phone.page.route("**/hub/sync*", (route) => slow.then(() => route.continue()));
  await phone.ask("3 + 3");
  await expect(phone.button("Sync: Waiting")).toBeVisible();
  slow.open();
  await expect(phone.button("Sync: Synced")).toBeVisible();
  await context.setOffline(false);

  for (const device of [chat, phone]) {
    await expect(device.page.getByText("Every version is kept.")).toBeVisible();
    await expect(device.titles).toHaveText(["1 + 1", "1 + 1"]);
    await expect(device.questions).toHaveText(["1 + 1", "3 + 3"]);
    await device.button("Version 2").click();
    await expect(device.questions).toHaveText(["1 + 1", "2 + 2"]);
  }
  await expectSoundOnEachScreen(chat, "a conflict");

  // Only the thread that sync made is marked, and only while the other side is there.
  const rows = chat.page.getByRole("navigation", { name: "Threads" }).getByRole("listitem");
  const marked = rows.filter({ hasText: "Version 2" });
  await marked.getByRole("button", { name: "Manage" }).click();
  await chat.page.getByLabel("Title").fill("Mine");
  await chat.button("Rename").click();
  await chat.import(await chat.export("Mine"));
  await expect(rows).toHaveCount(3);
  await expect(marked).toHaveCount(1);
  await marked.getByRole("button", { name: "Manage" }).click();
  await chat.button("Copy").click();
  await expect(chat.button("Manage Copy of Mine")).toBeVisible();
  await expect(marked).toHaveCount(1);
  await chat.delete("1 + 1");
  await expect(rows).toHaveCount(3);
  await expect(marked).toHaveCount(0);
});

test("each of three versions of a chat leads to the other two", async ({
  chat,
  phone,
  context,
  url,
  expectedErrors,
}) => {
  expectedErrors.push(OFFLINE);
  await chat.open(url);
  await chat.ask("1 + 1");
  await share(chat, phone);
  for (const [round, sum] of ["2 + 2", "3 + 3"].entries()) {
    await context.setOffline(true);
    await chat.ask(sum);
    await phone.ask(`9 + ${round}`);
    await expect(phone.button("Sync: Synced")).toBeVisible();
    await context.setOffline(false);
    for (const device of [chat, phone]) await expect(device.titles).toHaveCount(round + 2);
    await expect(chat.questions.last()).toHaveText(`9 + ${round}`);
  }
  for (const [version, last] of [
    [3, "3 + 3"],
    [2, "2 + 2"],
    [1, "9 + 1"],
  ] as const) {
    await chat.button(`Version ${version}`).click();
    await expect(chat.questions.last()).toHaveText(last);
  }
});

test("a link can be copied and goes once it is used, and a device can be removed", async ({
  chat,
  phone,
  page,
  context,
  url,
  expectedErrors,
}) => {
  expectedErrors.push(LOST_COOKIE, /status of 401 .*\/sync\/devices/);
  await context.grantPermissions(["clipboard-read", "clipboard-write"]);
  await chat.open(url);
  await chat.ask("1 + 1");
  const link = await makeLink(chat);
  await chat.button("Copy").click();
  await expect(chat.button("Copied")).toBeVisible();
  expect(await page.evaluate(() => navigator.clipboard.readText())).toBe(link);
  await useLink(phone, link);
  await expect(phone.titles).toHaveText(["1 + 1"]);
  await expect(page.getByLabel("Open this link")).toBeHidden();
  await expectSoundOnEachScreen(chat, "the devices");

  await chat.button("Remove device 2").click();
  await chat.button("Remove it").click();
  await expect(page.getByRole("list", { name: "Devices" }).getByRole("listitem")).toHaveText([/^This device/]);
  await page.keyboard.press("Escape");
  await chat.newThread();
  await chat.ask("2 + 2");
  await expect(chat.button("Sync: Synced")).toBeVisible();
  await phone.button("Sync: Failed").click();
  await expect(phone.page.getByRole("dialog")).toContainText(UNLINKED);
  await expect(phone.titles).toHaveText(["1 + 1"]);
});

test("a device that opens a link is no longer listed under its old cookie", async ({ chat, page, url }) => {
  await chat.open(url);
  const link = await makeLink(chat);
  await page.keyboard.press("Escape");
  await useLink(chat, link);
  await expect(chat.notice).toContainText("This device was added.");
  const { devices, ownId } = await page.evaluate(async () => (await fetch("/api/sync/devices")).json());
  expect(devices.map(({ id }) => id)).toEqual([ownId]);
});

test("with the switch off, nothing leaves the browser", async ({ chat, phone, page, url }) => {
  await chat.open(url);
  await chat.ask("1 + 1");
  await useLink(phone, await makeLink(chat));
  await expect(phone.titles).toHaveText(["1 + 1"]);
  await page.getByRole("switch").click();
  await page.reload();
  const requests: string[] = [];
  page.on("request", (sent) => sent.url().includes("/api/") && requests.push(sent.url()));
  await chat.newThread();
  await chat.ask("2 + 2");
  await expect(chat.titles).toHaveText(["2 + 2", "1 + 1"]);
  expect(requests).toEqual([]);

  // Either would reach the other devices once the switch is on again.
  await chat.manage("1 + 1");
  for (const action of ["Delete", "Move to Worker + D1"]) {
    await chat.button(action).click();
    await expect(page.getByRole("alert")).toContainText(ALSO_ELSEWHERE);
    await chat.button("Cancel").click();
  }
  await page.keyboard.press("Escape");

  await chat.button("Sync: Off").click();
  await page.getByRole("switch").click();
  await expect(phone.titles).toHaveText(["2 + 2", "1 + 1"]);
});

test("a device that already syncs brings its threads to the link's hub, and a move asks first", async ({
  chat,
  phone,
  url,
}) => {
  const links: string[] = [];
  for (const [device, sum] of [
    [chat, "1 + 1"],
    [phone, "2 + 2"],
  ] as const) {
    await device.open(url);
    await device.ask(sum);
    links.push(await makeLink(device));
    await device.page.keyboard.press("Escape");
    await expect(device.button("Sync: Synced")).toBeVisible();
  }
  await useLink(phone, links[0]);
  for (const device of [chat, phone]) await expect(device.titles).toHaveText([/\d/, /\d/]);

  await chat.manage("2 + 2");
  await chat.button("Prune").click();
  await expect(chat.page.getByRole("alert")).toContainText("A device that syncs with this browser may lose the same");
  await chat.button("Cancel").click();
  await chat.button("Move to Durable Object").click();
  await expect(chat.page.getByRole("alert")).toContainText(ALSO_ELSEWHERE);
  await chat.button("Move it").click();
  await expect(phone.titles).toHaveText(["1 + 1"]);
});

test("a device recalls what another was told, and the other modes do not", async ({ chat, phone, url }) => {
  await chat.open(url);
  await chat.ask("Remember that I like green tea");
  await share(chat, phone);
  await chat.ask("Remember that I row");
  await expect(phone.memories).toHaveText(["I like green tea", "I row"]);
  await phone.button("Forget: I row").click();
  await expect(chat.memories).toHaveText(["I like green tea"]);
  await phone.newThread();
  await phone.ask("What do you remember about me?");
  await expect(phone.replies).toHaveText([/green tea/]);
  await chat.open(url, "durable-object");
  await chat.ask("What do you remember about me?");
  await expect(chat.replies).toHaveText([/Nothing yet/]);
});

test("a device that has lost its cookie says so until a link brings it back", async ({
  chat,
  phone,
  url,
  expectedErrors,
}) => {
  expectedErrors.push(LOST_COOKIE);
  await chat.open(url);
  await chat.ask(EMAIL);
  await share(chat, phone);
  await phone.page.context().clearCookies();
  const expectUnlinked = async () => {
    await phone.button("Approve").click();
    await expect(phone.page.getByRole("alert")).toContainText("the server refused to give it to this browser");
    await phone.button("OK").click();
    await phone.button("Sync: Failed").click();
    await expect(phone.page.getByRole("dialog")).toContainText(UNLINKED);
    await expect(phone.button("Add a device")).toBeHidden();
    await phone.page.keyboard.press("Escape");
  };
  await expectUnlinked();

  // The switch gets it the cookie of a new hub, which must get nothing.
  await flipSwitch(phone);
  const refused = phone.page.waitForResponse((response) => response.status() === 409);
  await flipSwitch(phone);
  await refused;
  await expectUnlinked();
  await phone.newThread();
  await phone.ask("2 + 2");

  await chat.button("Sync: Synced").click();
  await chat.button("Add a device").click();
  await useLink(phone, await chat.page.getByLabel("Open this link").inputValue());
  await chat.page.keyboard.press("Escape");
  for (const device of [chat, phone]) await expect(device.titles).toHaveCount(2);
  await phone.titles.filter({ hasText: EMAIL }).click();
  await phone.button("Approve").click();
  await expect(chat.replies).toHaveText([SENT]);
  await expect(phone.button("Sync: Synced")).toBeVisible();
});

test("an only device that has lost its cookie can start over", async ({
  chat,
  phone,
  context,
  url,
  expectedErrors,
}) => {
  expectedErrors.push(LOST_COOKIE);
  await chat.open(url);
  await chat.ask("1 + 1");
  await flipSwitch(chat);
  await expect(chat.button("Sync: Synced")).toBeVisible();
  await context.clearCookies();
  // An open socket does not lose its cookie, so it takes a request to notice.
  await chat.ask("2 + 2");
  await chat.button("Sync: Failed").click();
  await expectSoundOnEachScreen(chat, "a lost cookie");
  await chat.button("Start over with what is here").click();
  await chat.button("Add a device").click();
  await useLink(phone, await chat.page.getByLabel("Open this link").inputValue());
  await expect(phone.titles).toHaveText(["1 + 1"]);
});

test("a shared approval needs the server but not the switch, and takes one answer", async ({
  chat,
  phone,
  context,
  url,
  expectedErrors,
}) => {
  expectedErrors.push(OFFLINE);
  await chat.open(url);
  await chat.ask(EMAIL);
  await share(chat, phone);
  for (const device of [chat, phone]) await flipSwitch(device);
  await chat.page.reload();
  await expect(chat.approval).toBeVisible();

  await context.setOffline(true);
  await chat.button("Approve").click();
  await expect(chat.page.getByRole("alert")).toContainText(NEEDS_SERVER);
  await context.setOffline(false);
  await chat.button("Approve").click();
  await expect(chat.replies).toHaveText([SENT]);

  await phone.button("Decline").click();
  await expect(phone.page.getByRole("alert")).toContainText("on another device, so your answer was not used");
  for (const device of [chat, phone]) await flipSwitch(device);
  await expect(phone.replies).toHaveText([SENT]);
  await expect(phone.titles).toHaveText([EMAIL]);
});

test("a shared run is resumed and recovered with the switch off, on one device", async ({
  chat,
  phone,
  page,
  openWithModel,
  expectedErrors,
}) => {
  expectedErrors.push(OFFLINE);
  const model = await openWithModel("browser");
  model.replies.push(
    { words: [] },
    { words: ["It is ", gate()] },
    { words: ["Well, ", gate()] },
    { words: ["It is 42."] },
  );
  await chat.ask("Six sevens?");
  await share(chat, phone);
  for (const device of [chat, phone]) await flipSwitch(device);

  await chat.button("Resume").click();
  await expect(chat.streaming).toHaveText("It is");
  await phone.button("Resume").click();
  await expect(phone.page.getByRole("alert")).toContainText("already continued in another tab or on another device");

  await page.route("**/hub/sync*", (route) => route.abort("internetdisconnected"));
  await chat.button("Crash").click();
  await chat.button("Resume").click();
  await expect(page.getByRole("alert")).toContainText(NEEDS_SERVER);
  await expect(chat.log).not.toContainText("Recovered");

  await page.unrouteAll();
  await chat.button("Resume").click();
  await expect(chat.streaming).toHaveText("Well,");
  await chat.button("Crash").click();
  await expect(chat.replies).toHaveText(["It is 42."]);
  await expect(chat.log).toContainText("Recovered");
  expect(model.requests).toHaveLength(4);
});

test("a link works once, and nothing else leads to a visitor's hub", async ({ chat, phone, url, expectedErrors }) => {
  expectedErrors.push(/status of 404 .*\/sync\/join/);
  await chat.open(url);
  await chat.ask("1 + 1");
  const replaced = await makeLink(chat);
  await chat.button("Make a new link").click();
  await expect(chat.page.getByLabel("Open this link")).not.toHaveValue(replaced);
  const link = await chat.page.getByLabel("Open this link").inputValue();
  const token = link.split("/").at(-1)!;
  const [hub] = token.split(".");

  const stranger = await request.newContext({ baseURL: `${url}/api/sync/`, extraHTTPHeaders: { Origin: url } });
  const status = async (path: string, options: object) => (await stranger.post(path, options)).status();
  for (const device of ["", token, `${hub}.${"0".repeat(64)}`]) {
    const headers = { Cookie: `device=${device}` };
    expect([await status("../hub/sync", { headers }), await status("link", { headers })]).toEqual([401, 401]);
    expect((await stranger.post("device", { headers })).headers()["set-cookie"]).not.toContain(hub);
  }
  for (const wrong of [replaced.split("/").at(-1), token.slice(0, -1), `${hub}.${"0".repeat(64)}`]) {
    expect(await status("join", { data: wrong })).toBe(404);
  }
  const race = await Promise.all([1, 2, 3].map(() => status("join", { data: token })));
  expect(race.sort((a, b) => a - b)).toEqual([204, 404, 404]);

  await useLink(phone, link);
  await expect(phone.notice).toContainText(REFUSED);
  await expect(phone.button("Sync: Off")).toBeVisible();
});

test("a link expires", async ({ chat, phone, impatientUrl, expectedErrors }) => {
  expectedErrors.push(/status of 404 .*\/sync\/join/);
  await chat.open(impatientUrl);
  const link = await makeLink(chat);
  await chat.page.waitForTimeout(3100);
  await useLink(phone, link);
  await expect(phone.notice).toContainText(REFUSED);
});
