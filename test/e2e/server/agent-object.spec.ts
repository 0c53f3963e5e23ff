// `AgentObject` and `forward` in a real workerd: hibernation, sockets, and who may reach what.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "@langchain/langgraph-sdk";
import { expect } from "@playwright/test";
import { transcript, userInput } from "../../support/server.js";
import { click, send, shows, test as base, turn } from "./chat.js";

const test = base.extend({
  object: async ({ context, witness, workerd }, use) => {
    const user = randomUUID();
    const at = (route) => `${workerd.url}/${route}/${user}`;
    const api = at("agent");
    await use({
      user,
      at,
      api,
      client: new Client({ apiUrl: api, apiKey: null }),
      memory: async () => (await fetch(at("memory"))).json(),
      async tab(query = {}) {
        const page = await context.newPage();
        await page.goto(`${witness.url}/?${new URLSearchParams({ hook: "react", api, ...query })}`);
        return page;
      },
    });
  },
});
test.describe.configure({ mode: "parallel" });

/** Sends messages on a socket from a page, and resolves to the replies with the code that has closed it, if any. */
function talk(page, url, messages, count, protocol?) {
  return page.evaluate(
    ([url, messages, count, protocol]) =>
      new Promise((resolve) => {
        const socket = new WebSocket(url.replace("http", "ws"), protocol);
        const replies = [];
        socket.onopen = () =>
          messages.forEach((each) => socket.send(typeof each === "string" ? each : JSON.stringify(each)));
        socket.onmessage = ({ data }) => replies.push(JSON.parse(data)) === count && resolve({ replies });
        socket.onclose = ({ code }) => resolve({ replies, code });
      }),
    [url, messages, count, protocol],
  );
}

test("hibernates under idle tabs and devices, stays so, and then tells each of the next turn", async ({ object }) => {
  const { api, client, memory, tab } = object;
  const tabs = [];
  for (const by of ["stock", "websocket", "connect"]) {
    const page = await tab({ by });
    await send(page, by);
    await shows(page, "ready", ...turn(by));
    tabs.push({ by, page, threadId: new URL(page.url()).searchParams.get("thread") });
  }
  const classic = [];
  const leave = new AbortController();
  const joined = (async () => {
    for await (const frame of client.threads.joinStream(tabs[0].threadId, { signal: leave.signal }))
      classic.push(frame);
  })().catch(() => {});
  const { page: devices } = tabs[0];
  await devices.evaluate((url) => {
    globalThis.devices = [startSync({ url }), startSync({ url, headers: { Authorization: "Bearer token" } })];
  }, `${api}/sync`);
  const titles = () =>
    devices.evaluate(() => Promise.all(globalThis.devices.map(async (each) => (await each.titles()).sort())));
  await expect.poll(titles).toEqual(Array(2).fill(["connect", "stock", "websocket"]));

  const watcher = await tab({ by: "live", thread: tabs[2].threadId });
  await shows(watcher, "ready", ...turn("connect"));
  const notices = () => watcher.evaluate(() => globalThis.notices);
  await expect.poll(notices).toBeGreaterThan(0);

  // Each look wakes the object, so a new instance shows that it has hibernated since the last.
  const seen = [await memory()];
  // The devices' first sync may still change the list, but a wake must not.
  const settled = sleep(15_000).then(notices);
  for (const _ of [1, 2]) seen.push(await sleep(20_000).then(memory));
  expect(new Set(seen.map(({ instance }) => instance)).size).toBe(3);
  expect(seen[2].sockets).toBe(seen[1].sockets);
  expect(seen[2].sockets).toBeGreaterThanOrEqual(6);
  expect(classic).toEqual([]);
  expect(await notices()).toBe(await settled);

  await sleep(15_000);
  // The request that wakes the object makes the change.
  await client.threads.update(tabs[0].threadId, { metadata: { isPinned: true } });
  await expect.poll(notices).toBe((await settled) + 1);
  for (const { by, page, threadId } of tabs) {
    await client.runs.wait(threadId, "agent", { input: userInput("elsewhere") });
    await shows(page, "ready", ...turn(by), ...turn("elsewhere"));
    await send(page, "better", "Edit");
    await shows(page, "ready", ...turn(by), ...turn("better"));
  }
  await shows(watcher, "ready", ...turn("connect"), ...turn("better"));
  expect(classic.filter(({ data }) => data?.status === "run_done")).toHaveLength(2);
  await client.threads.update(tabs[0].threadId, { metadata: { title: "renamed" } });
  await expect.poll(titles).toEqual(Array(2).fill(["connect", "renamed", "websocket"]));
  leave.abort();
  await joined;
});

test("tells every listener of the work that ends a hibernation", async ({ object: { tab }, workerd }) => {
  const cronAt = (time: Date) => `${time.getUTCSeconds()} ${time.getUTCMinutes()} ${time.getUTCHours()} * * *`;
  const say = (client, text, options?) => client.runs.create("t", "agent", { input: userInput(text), ...options });
  const call = (user, method) => fetch(`${workerd.url}/rpc/${user}/${method}`);
  /** By its message: how each turn is set up for a time, and what else must happen at that time. */
  const ways: Record<string, { prepare?; wake? }> = {
    delay: { prepare: (client, time) => say(client, "delay", { afterSeconds: Math.ceil((time - Date.now()) / 1000) }) },
    cron: {
      prepare: (client, time) =>
        client.crons.createForThread("t", "agent", { schedule: cronAt(new Date(time)), input: userInput("cron") }),
    },
    sleep: { prepare: (client, time) => say(client, "sleep", { config: { configurable: { time } } }) },
    timeout: { prepare: (client, time) => say(client, "timeout", { config: { configurable: { time } } }) },
    event: { prepare: (client) => say(client, "event"), wake: ({ user }) => call(user, "event") },
    write: { wake: ({ user }) => call(user, "write") },
    socket: { wake: ({ pages }) => send(pages.at(-1), "socket") },
  };
  const first = ["human: hi", "ai: awake"];
  const leave = new AbortController();

  /** Each way has an object of its own, so that all of them hibernate at once. */
  async function listenTo(way: string) {
    const user = randomUUID();
    const api = `${workerd.url}/waiter/${user}`;
    const client = new Client({ apiUrl: api, apiKey: null });
    await client.runs.wait("t", "agent", { input: userInput("hi"), ifNotExists: "create" });
    const states = [];
    const joined = (async () => {
      const options = { streamMode: "state_update", signal: leave.signal } as const;
      for await (const { data } of client.threads.joinStream("t", options)) states.push(transcript(data.values));
    })().catch(() => {});
    const pages = [await tab({ api, by: "live", thread: "t" })];
    if (way === "socket") pages.push(await tab({ api, by: "websocket", thread: "t" }));
    for (const page of pages) await shows(page, "ready", ...first);
    // The SDK opens its socket with its first message.
    if (way === "socket") await send(pages[1], "hi");
    const before = way === "socket" ? [...first, ...first] : first;
    await pages[0].evaluate((url) => void (globalThis.device = startSync({ url })), `${api}/sync`);
    const synced = () => pages[0].evaluate(() => globalThis.device.messages("t"));
    await expect.poll(synced).toEqual(before);
    const noticedAt = () => pages[0].evaluate(() => globalThis.noticedAt);
    return { way, user, client, pages, states, joined, synced, noticedAt, before };
  }

  const objects = await Promise.all(Object.keys(ways).map(listenTo));
  const time = Date.now() + 18_000;
  await Promise.all(objects.map(({ way, client }) => ways[way].prepare?.(client, time)));
  await sleep(time - Date.now());
  await Promise.all(objects.map((object) => ways[object.way].wake?.(object)));
  for (const { way, pages, states, synced, noticedAt, before } of objects) {
    await test.step(way, async () => {
      const lines = [...before, `human: ${way}`, "ai: woken"];
      for (const page of pages) await shows(page, "ready", ...lines);
      await expect.poll(() => states.at(-1)).toEqual(lines);
      await expect.poll(synced).toEqual(lines);
      // A cron's time has no milliseconds.
      await expect.poll(noticedAt).toBeGreaterThan(time - 1000);
    });
  }
  leave.abort();
  await Promise.all(objects.map(({ joined }) => joined));
});

test("fires a cron after it has hibernated, with no client", async ({ object: { client, memory }, witness }) => {
  await client.threads.create({ threadId: "t" });
  const time = new Date(Date.now() + 25_000);
  const schedule = `${time.getUTCSeconds()} ${time.getUTCMinutes()} ${time.getUTCHours()} * * *`;
  await client.crons.createForThread("t", "agent", { schedule, input: userInput("reminder") });
  const { instance } = await memory();
  await expect.poll(() => witness.visits, { timeout: 60_000 }).toContain("reminder");
  expect(Date.now()).toBeGreaterThanOrEqual(time.getTime() - 1000);
  expect((await memory()).instance).not.toBe(instance);
  await expect.poll(async () => transcript((await client.threads.getState("t")).values)).toEqual(turn("reminder"));
});

for (const by of ["stock", "websocket", "connect"]) {
  test(`a tab by ${by} gets its next reply after its object was replaced`, async ({ object, errors }) => {
    const page = await object.tab({ by });
    await send(page, "pay");
    await expect(page.getByRole("button", { name: "Pay 20?" })).toBeVisible();
    const { instance } = await object.memory();
    await fetch(object.at("replace"));
    await expect.poll(async () => (await object.memory()).sockets).toBeGreaterThan(0);
    expect((await object.memory()).instance).not.toBe(instance);
    await click(page, "Pay 20?");
    await shows(page, "ready", "human: pay", "ai:", "tool: approved", "ai: Result: approved");
    errors.splice(0, Infinity, ...errors.filter((text) => !/net::ERR_/.test(text)));
  });
}

test("serves ten tabs by connect over HTTP/1.1", async ({ object }) => {
  const pages = [];
  for (let i = 0; i < 10; i++) {
    pages.push(await object.tab({ by: "connect" }));
    await send(pages[i], `tab ${i}`);
    await shows(pages[i], "ready", ...turn(`tab ${i}`));
  }
  await send(pages[0], "again");
  await shows(pages[0], "ready", ...turn("tab 0"), ...turn("again"));
  for (const page of pages) await page.close();
  await expect.poll(async () => (await object.memory()).sockets).toBe(0);
});

test("opens the data of a saver that was wired by hand", async ({ object: { client, at } }) => {
  await fetch(at("hand"));
  expect(transcript((await client.threads.getState("old")).values)).toEqual(turn("hi"));
});

test("has a store, and takes its user from forward alone", async ({ object: { client, at, memory, user } }) => {
  await client.store.putItem(["notes"], "a", { n: 1 });
  expect(await client.store.getItem(["notes"], "a")).toMatchObject({ value: { n: 1 } });
  const claim = JSON.stringify({ langgraphCheckpointEdge: { user: "admin" }, user: "admin" });
  const headers = { user: claim, cf: claim, "cf-blob": claim, langgraphCheckpointEdge: claim };
  for (const route of ["raw", "agent"]) await (await fetch(`${at(route)}/threads/none?user=admin`, { headers })).text();
  expect((await memory()).users).toEqual([user, user, null, user]);
});

test("refuses a socket from another site, at another address, or for a thread that is forbidden", async ({
  object,
  witness,
  context,
  errors,
}) => {
  const events = (thread) => `${object.api}/threads/${thread}/stream/events`;
  const subscribe = { id: 1, method: "subscription.subscribe", params: { channels: ["values"] } };
  const page = await object.tab();
  const foreign = await context.newPage();
  await foreign.goto(`${witness.url.replace("127.0.0.1", "localhost")}/visit/foreign`);
  for (const protocol of [undefined, "edge-stream"])
    expect(await talk(foreign, events("t"), [subscribe], 1, protocol)).toEqual({ replies: [], code: 1006 });
  expect((await talk(page, `${object.api}/threads/t/state`, [], 1, "edge-stream")).code).toBe(1006);
  expect(errors.splice(0).map((text) => /code: (\d+)/.exec(text)?.[1])).toEqual(["403", "403", "404"]);

  expect((await talk(page, events("forbidden"), [subscribe], 2)).code).toBe(4403);
  expect((await talk(page, events("t"), ["{"], 1)).code).toBe(4400);
  expect((await talk(page, events("t"), [{ method: "DELETE", headers: {} }], 1, "edge-stream")).code).toBe(4422);
  const start = { id: 2, method: "run.start", params: { assistant_id: "agent", input: userInput("hi") } };
  const wrong = [
    start,
    { ...subscribe, params: { channels: ["none"] } },
    { id: 3, method: "subscription.unsubscribe", params: { subscription_id: "x" } },
  ];
  const { replies } = await talk(page, events("forbidden"), wrong, 3);
  expect(replies.map(({ id, error }) => [id, error])).toEqual([
    [2, "permission_denied"],
    [1, "invalid_argument"],
    [3, "no_such_subscription"],
  ]);
});

test("gives each subscription of a socket its events, in order", async ({ object }) => {
  const commands = [
    { id: 1, method: "subscription.subscribe", params: { channels: ["lifecycle"], namespaces: [[]], depth: 0 } },
    { id: 2, method: "subscription.subscribe", params: { channels: ["values"] } },
    { id: 3, method: "run.start", params: { assistant_id: "agent", input: userInput("hi") } },
  ];
  const { replies } = await talk(await object.tab(), `${object.api}/threads/t/stream/events`, commands, 7);
  const events = replies.filter(({ type }) => type === "event");
  expect(events.map(({ params: { data } }) => data.event ?? transcript(data))).toEqual([
    "running",
    ["human: hi"],
    turn("hi"),
    "completed",
  ]);
});
