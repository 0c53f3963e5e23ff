import { join } from "node:path";
import { ChatPage, PLACES, SERVER_PLACES } from "./support/chat-page.js";
import { OFFLINE } from "./support/checks.js";
import { expect, test } from "./support/fixtures.js";
import { gate } from "./support/model-server.js";
import { serve } from "./support/server.js";
import { Visitor } from "./support/visitor.js";

/** It takes 21 seconds, and the tests stop it after a few. */
const LONG_TRIP = "Plan a 30-day trip to Oslo";
const RECOVERED = "Recovered from a crash or reload.";
const STOPPED = "(This reply was stopped.)";
/** Crash fails whichever of the page's requests is under way at the server. */
const CUT_OFF = /status of 50[03] .*\/api\/(durable-object|d1)\//;

/** Stops the trip, and checks that each of its days has one checkpoint. That of a recovered step shows the note in place of the day. */
async function expectNoDayTwice(chat: ChatPage): Promise<void> {
  await chat.button("Stop").click();
  await expect(chat.replies.last()).toHaveText(STOPPED);
  await expect(chat.progress).toBeHidden();
  await expect(chat.checkpoints.first()).toContainText(STOPPED);
  const trips = chat.checkpoints.filter({ hasText: /^trip/ });
  const days = await trips.count();
  expect(days).toBeGreaterThan(2);
  const newestFirst = Array.from(
    { length: days },
    (_, index) => new RegExp(`(Day ${days - index}: |recovery(\\.from)?: ).* ${days - index + 1}$`),
  );
  await expect(trips).toHaveText(newestFirst);
  await expect(chat.questions).toHaveText([LONG_TRIP]);
}

/** Waits for one of the tabs to hold the lock of its thread. */
async function runnerAmong(tabs: ChatPage[]): Promise<ChatPage> {
  // A tab learns its own id from a lock that it takes.
  const isRunner = () =>
    navigator.locks.request("own", async () => {
      const { held } = await navigator.locks.query();
      const own = held.find(({ name }) => name === "own").clientId;
      return held.some(({ name, clientId }) => clientId === own && name.includes(location.hash.split("/").at(-1)));
    });
  let index = -1;
  const find = async () => (index = (await Promise.all(tabs.map(({ page }) => page.evaluate(isRunner)))).indexOf(true));
  await expect.poll(find).not.toBe(-1);
  return tabs[index];
}

for (const place of PLACES) {
  test(`${place}: a slow task goes on from its last step after a reload and a crash`, async ({
    chat,
    page,
    url,
    expectedErrors,
  }) => {
    expectedErrors.push(CUT_OFF);
    await chat.open(url, place);
    await chat.send(LONG_TRIP);
    await chat.planned(0);

    await page.reload();
    await chat.planned(await chat.planned(0));
    await expect(chat.log.getByText(RECOVERED)).toHaveCount(place === "browser" ? 1 : 0);

    await Promise.all([place === "browser" && page.waitForEvent("load"), chat.button("Crash").click()]);
    await expect(chat.log).toContainText(`${RECOVERED} The run went on from its last step.`);
    await chat.planned(await chat.planned(0));
    await expectNoDayTwice(chat);
  });

  test(`${place}: after a crash in mid-reply, only that reply is asked for again`, async ({
    chat,
    openWithModel,
    expectedErrors,
  }) => {
    expectedErrors.push(CUT_OFF);
    const model = await openWithModel(place);
    const dead = gate();
    model.replies.push(
      { calls: [{ name: "calculate", args: { a: 6, operator: "*", b: 7 } }] },
      { words: ["It is ", dead, "lost."] },
      { words: ["It is ", "42."] },
    );
    await chat.send("Six sevens?");
    await expect(chat.streaming).toHaveText("It is");
    await chat.button("Crash").click();
    await expect(chat.log).toContainText(`${RECOVERED} This reply was begun again, so its words may differ.`);
    dead.open();

    await expect(chat.replies).toHaveText(["It is 42."]);
    await expect(chat.log.getByText("Result of calculate")).toHaveCount(1);
    expect(model.requests.map(({ messages }) => messages.at(-1)?.role)).toEqual(["user", "tool", "tool"]);
  });

  test(`${place}: a second tab and a reloaded one show a reply as it comes, and Stop keeps it`, async ({
    chat,
    context,
    openWithModel,
  }) => {
    const model = await openWithModel(place);
    const [two, three] = [gate(), gate()];
    model.replies.push({ words: ["One ", two, "two ", three, "three ", gate()] }, { words: ["Next."] });
    await chat.send("Count");
    await expect(chat.streaming).toHaveText("One");

    const second = new ChatPage(await context.newPage());
    await second.page.goto(chat.page.url());
    await expect(second.streaming).toHaveText("One");
    two.open();
    await expect(second.streaming).toHaveText("One two");
    // On a server, the tab that asked can go too.
    for (const tab of place === "browser" ? [second] : [second, chat]) await tab.page.reload();
    three.open();
    for (const tab of [chat, second]) await expect(tab.streaming).toHaveText("One two three");

    await second.button("Stop").click();
    await expect(second.log).toContainText("The reply was stopped.");
    await chat.page.reload();
    for (const tab of [chat, second]) {
      await expect(tab.replies).toHaveText(["One two three"]);
      await expect(tab.log).toContainText("The reply was stopped.");
    }
    await chat.ask("Go on");
    await expect(chat.replies).toHaveText(["One two three", "Next."]);
    expect(model.requests[1].messages.at(-2)).toMatchObject({ role: "assistant", content: "One two three " });
  });

  test(`${place}: a second tab follows the thread, and can stop and answer`, async ({ chat, context, url }) => {
    await chat.open(url, place);
    const second = new ChatPage(await context.newPage());
    await second.page.goto(url);
    await second.welcomed();

    await chat.send("Email ann@example.com that it works");
    await second.button("Approve").click();
    await expect(chat.replies).toHaveText([/Sent to ann@example\.com/]);
    await expect(second.titles).toHaveText(["Email ann@example.com that it works"]);

    await chat.send(LONG_TRIP);
    await second.planned(await second.planned(0));
    await second.button("Stop").click();
    await expect(chat.replies.last()).toHaveText(STOPPED);
    await expect(chat.progress).toBeHidden();
  });

  test(`${place}: Stop before the first word leaves a note, and a way to try again`, async ({
    chat,
    openWithModel,
  }) => {
    const model = await openWithModel(place);
    model.replies.push({ words: [gate()] }, { words: ["Hello."] });
    await chat.send("Hi");
    await expect.poll(() => model.requests.length).toBe(1);
    await chat.button("Stop").click();
    await expect(chat.log).toContainText("The run stopped before it had a reply.");
    await chat.page.reload();
    await chat.button("Resume").click();
    await expect(chat.replies).toHaveText(["Hello."]);
    await expect(chat.questions).toHaveText(["Hi"]);
  });
}

test("a second tab that sends the first one's message again can still answer", async ({ chat, context, url }) => {
  await chat.open(url, "d1");
  const second = new ChatPage(await context.newPage());
  // The first tab is held until the second begins to send. The second is then held until it has seen the run's end.
  const sending = second.page.waitForRequest("**/threads");
  await chat.page.route("**/commands", (route) => sending.then(() => route.continue()));
  const held = [];
  await second.page.route("**/threads", (route) => void held.push(route));
  await second.page.goto(url);
  await second.welcomed();

  await chat.send("Email ann@example.com that it works");
  await expect(second.button("Approve")).toBeEnabled();
  await Promise.all([second.page.waitForResponse("**/commands"), held[0].continue()]);
  await second.button("Approve").click();
  await expect(chat.replies).toHaveText([/Sent to ann@example\.com/]);
});

test("of three tabs, another takes over each time that the one with the run is closed", async ({
  chat,
  context,
  url,
}) => {
  await chat.open(url);
  let tabs = [chat, new ChatPage(await context.newPage()), new ChatPage(await context.newPage())];
  for (const other of tabs.slice(1)) {
    await other.page.goto(chat.page.url());
    await other.welcomed();
  }
  await chat.send(LONG_TRIP);
  for (const tab of tabs) await tab.planned(0);

  while (tabs.length > 1) {
    // The sender may not have the run: if it is slow, another tab sends its message first.
    const runner = await runnerAmong(tabs);
    await runner.page.close();
    tabs = tabs.filter((tab) => tab !== runner);
    await runnerAmong(tabs);
    for (const tab of tabs) await expect(tab.log).toContainText(RECOVERED);
    await tabs[0].planned(await tabs[0].planned(0));
  }
  await expectNoDayTwice(tabs[0]);
});

test("a second tab takes over the run of one that is closed", async ({ chat, context, url }) => {
  await chat.open(url);
  await chat.send(LONG_TRIP);
  await chat.planned(0);
  const second = new ChatPage(await context.newPage());
  await second.page.goto(url);
  await second.planned(0);

  await chat.page.close();
  await expect(second.log).toContainText(RECOVERED);
  await second.planned(await second.planned(0));
  await expectNoDayTwice(second);
});

for (const place of PLACES) {
  test(`${place}: reloads straight after Enter neither lose a message nor double it`, async ({ chat, page, url }) => {
    await chat.open(url, place);
    const sums = ["1 + 1", "2 + 2", "3 + 3"];
    for (const sum of sums) {
      await chat.send(sum);
      await page.reload();
    }
    // A message may have stopped the reply before it.
    await expect(chat.replies.last()).toHaveText(/is 6\./);
    await expect(chat.questions).toHaveText(sums);
  });
}

test("a reminder comes in a Durable Object and on D1 while no page is open", async ({ folder, dryRun: _built }) => {
  const server = await serve(folder, join(folder, "reminders"), {}, false);
  try {
    for (const place of SERVER_PLACES) {
      const visitor = await Visitor.arrive(server.url, place);
      await visitor.ask("t", "Remind me to stretch in 1 second");
      // An export only reads, whereas a request to the server could start what is due.
      const look = async () => {
        if (place === "d1") await fetch(`${server.url}/cdn-cgi/handler/scheduled`);
        return (await visitor.exportOf("t")).includes("Reminder: stretch");
      };
      await expect.poll(look).toBe(true);
    }
  } finally {
    await server.kill();
  }
});

test("a Durable Object's alarm finishes a crashed run after the visitor has left", async ({ chat, openWithModel }) => {
  const { page } = chat;
  const model = await openWithModel("durable-object");
  model.replies.push({ words: ["Half", gate()] }, { words: ["Whole."] });
  await chat.send("Hello");
  await expect(chat.streaming).toHaveText("Half");

  const address = page.url();
  await page.goto("about:blank");
  const [cookie] = await page.context().cookies();
  await new Visitor(new URL(address).origin, "durable-object", cookie.value).post("crash");
  await expect.poll(() => model.requests.length).toBe(2);

  await page.goto(address);
  await expect(chat.replies).toHaveText(["Whole."]);
});

test("offline, the browser mode loads and works, and the others wait", async ({
  chat,
  context,
  url,
  expectedErrors,
}) => {
  const { page } = chat;
  expectedErrors.push(OFFLINE);
  await chat.open(url);
  await chat.ask("1 + 1");
  await page.waitForFunction(() => navigator.serviceWorker.controller);
  await (await context.newCDPSession(page)).send("Network.clearBrowserCache");
  await context.setOffline(true);

  await page.reload();
  await chat.ask("2 + 2");
  await expect(chat.replies).toHaveText([/is 2\./, /is 4\./]);
  expect((await chat.export("1 + 1")).includes("2 + 2")).toBe(true);

  for (const place of SERVER_PLACES) {
    await chat.radio(place).check();
    await expect(page.getByRole("alert")).toHaveText("The server cannot be reached.");
  }
  await chat.send("3 + 3");
  await expect(chat.log).toContainText("Waits for its turn");
  await context.setOffline(false);
  await expect(chat.replies).toHaveText([/is 6\./]);
});
