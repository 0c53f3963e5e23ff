import { ChatPage, PLACES, SERVER_PLACES } from "./support/chat-page.js";
import { expect, test } from "./support/fixtures.js";
import { gate } from "./support/model-server.js";

/** Long enough to be under way whatever the machine's speed. The tests stop it. */
const LONG_TRIP = "Plan a 30-day trip to Oslo";
const RECOVERED = /Recovered from a crash or reload: the run went on from step \d+\./;

/** Stops the trip, and checks that each of its days has one checkpoint. */
async function expectNoDayTwice(chat: ChatPage): Promise<void> {
  await chat.button("Stop").click();
  await expect(chat.log).toContainText("The run was stopped.");
  const days = await chat.planned(0);
  const newestFirst = Array.from({ length: days }, (_, index) => new RegExp(`Day ${days - index}: `));
  await expect(chat.checkpoints.filter({ hasText: /^trip/ })).toHaveText(newestFirst);
  await expect(chat.questions).toHaveText([LONG_TRIP]);
}

for (const place of PLACES) {
  test(`${place}: a slow task goes on from its last step after a reload and a crash`, async ({ chat, page, url }) => {
    await chat.open(url, place);
    await chat.send(LONG_TRIP);
    await chat.planned(0);

    await page.reload();
    await expect(chat.log).toContainText(place === "browser" ? RECOVERED : "The run went on at the server");
    await chat.planned(await chat.planned(0));

    const note = chat.log.getByText(RECOVERED);
    const earlierNotes = await note.allInnerTexts();
    await chat.button("Crash").click();
    await expect(note).toBeVisible();
    await expect(note).not.toHaveText(earlierNotes);
    await chat.planned(await chat.planned(0));
    await expectNoDayTwice(chat);
  });

  test(`${place}: after a crash in mid-reply, only that reply is asked for again`, async ({ chat, openWithModel }) => {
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
    await expect(chat.log).toContainText(RECOVERED);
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
    await chat.page.reload();
    for (const tab of [chat, second]) {
      await expect(tab.replies).toHaveText(["One two three"]);
      await expect(tab.log).toContainText("The reply was stopped.");
    }
    await chat.ask("Go on");
    await expect(chat.replies).toHaveText(["One two three", "Next."]);
    expect(model.requests[1].messages.at(-2)).toMatchObject({ role: "assistant", content: "One two three " });
  });

  test(`${place}: a second tab follows the thread, and can stop, resume and answer`, async ({ chat, context, url }) => {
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
    await expect(chat.log).toContainText("The run was stopped.");
    const days = await chat.planned(0);
    await second.button("Resume").click();
    await chat.planned(days);
    await chat.button("Stop").click();
    await expect(second.log).toContainText("The run was stopped.");
  });
}

test("of two tabs that recover one run, the other takes over when the first is closed", async ({
  chat,
  context,
  url,
}) => {
  await chat.open(url);
  await chat.send(LONG_TRIP);
  await chat.planned(0);
  const others = [new ChatPage(await context.newPage()), new ChatPage(await context.newPage())];
  for (const other of others) {
    await other.page.goto(url);
    await other.planned(0);
  }
  await chat.page.close();
  await expect(others[0].log).toContainText(RECOVERED);
  await others[0].planned(await others[0].planned(0));

  for (const [index, other] of others.entries()) {
    await other.planned(await other.planned(0));
    if (index === 0) await other.page.close();
  }
  await expectNoDayTwice(others[1]);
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

test("a Durable Object's alarm finishes a crashed run after the visitor has left", async ({ chat, openWithModel }) => {
  const { page } = chat;
  const model = await openWithModel("durable-object");
  model.replies.push({ words: ["Half", gate()] }, { words: ["Whole."] });
  await chat.send("Hello");
  await expect(chat.streaming).toHaveText("Half");

  const address = page.url();
  await page.goto("about:blank");
  await page.request.post(new URL("/api/durable-object/crash", address).href, { data: {} });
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
  expectedErrors.push(/ERR_INTERNET_DISCONNECTED .*\/api\//);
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
