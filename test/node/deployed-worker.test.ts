import { Client } from "@langchain/langgraph-sdk";
import { connect } from "langgraph-checkpoint-edge/client";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { deployedWorker, turnOf, wait } from "../support/deployed-worker.js";
import { CONTROLLERS, wire } from "../support/protocol.js";
import { transcript, userInput } from "../support/server.js";
import { useVirtualClock } from "../support/virtual-clock.js";

const LONG = { timeout: 3_600_000 };
const until = (check: () => unknown, timeout = 180_000) => vi.waitFor(check, { timeout, interval: 50 });
const isCommand = ({ url }: Request) => url.endsWith("/commands");

describe("a deployed Worker on D1", LONG, () => {
  useVirtualClock();

  describe.each(Object.entries(CONTROLLERS))("under the hook of %s", (_, Controller) => {
    async function openTab({ client, fetch }) {
      const chat = new Controller({ assistantId: "agent", client, fetch, threadId: "t" });
      onTestFinished(() => chat.dispose());
      await chat.hydrationPromise;
      const now = () => chat.rootStore.getSnapshot();
      const said: string[] = [];
      const send = (text: string) => void chat.submit(userInput(text));
      const shows = (lines: string[]) =>
        until(() => expect([now().error, now().isLoading, transcript(now())]).toEqual([undefined, false, lines]));
      const turn = async (seconds: number) => {
        const { text, lines } = turnOf(seconds, `Turn${said.length}`);
        send(text);
        said.push(...lines);
        await shows(said);
      };
      return { chat, now, send, shows, turn };
    }

    it("calls the model once for each reply of 40 seconds, however long the tab has been idle", async () => {
      const worker = deployedWorker();
      const tab = await openTab(worker);
      const pauses = [0, 1, 5, 20, 60, 150, 400, 1000];
      for (const seconds of pauses) {
        await wait(1000 * seconds);
        await tab.turn(40);
      }
      expect(worker.seen).toMatchObject({ modelCalls: pauses.length, errors: [] });
    });

    it("does so for replies of up to two minutes, and never runs out of queries", async () => {
      const worker = deployedWorker();
      const tab = await openTab(worker);
      const lengths = [2, 2, 38, 44, 50, 60, 90, 120];
      for (const seconds of lengths) await tab.turn(seconds);
      await wait(40_000);
      expect(worker.seen).toMatchObject({ modelCalls: lengths.length, errors: [], refusedQueries: 0 });
    });

    it("does so if its commands reach another isolate than its streams", async () => {
      const worker = deployedWorker({ isElsewhere: isCommand });
      const tab = await openTab(worker);
      const pauses = [0, 1, 20, 60, 150, 400];
      for (const seconds of pauses) {
        await wait(1000 * seconds);
        await tab.turn(40);
      }
      expect(worker.seen).toMatchObject({ modelCalls: pauses.length, errors: [] });
    });

    it("does so for messages that wait behind each other", async () => {
      const worker = deployedWorker();
      const tab = await openTab(worker);
      const turns = ["One", "Two", "Three"].map((first) => turnOf(40, first));
      tab.send(turns[0].text);
      await wait(3000);
      for (const { text } of turns.slice(1)) await wire(worker).start(text);
      await wait(60_000);
      await tab.shows(turns.flatMap(({ lines }) => lines));
      expect(worker.seen).toMatchObject({ modelCalls: 3, errors: [] });
    });

    it("shows a reply word by word, soon after the message, when it has been idle", async () => {
      const tab = await openTab(deployedWorker());
      await tab.turn(2);
      await wait(45_000);
      tab.send(turnOf(20).text);
      await until(() => expect(transcript(tab.now())[3]).toMatch(/^ai: You/), 1500);
      const texts = new Set();
      for (let i = 0; i < 50; i++) texts.add(await wait(200).then(() => transcript(tab.now())[3]));
      expect(texts.size).toBeGreaterThan(45);
    });

    it("makes at most one query in ten seconds once it has been idle for a minute, and still sees a new run", async () => {
      const worker = deployedWorker({ isElsewhere: ({ url }) => url.endsWith("/wait") });
      const tab = await openTab(worker);
      await tab.turn(2);
      await wait(60_000);
      for (const seconds of [120, 1800]) {
        const before = worker.seen.queries;
        await wait(1000 * seconds);
        expect((worker.seen.queries - before) / seconds).toBeLessThanOrEqual(0.1);
      }
      await worker.client.runs.wait("t", "agent", { input: userInput("Hi") });
      await until(() => expect(transcript(tab.now()).at(-1)).toBe("ai: You said: Hi"), 20_000);
      expect(worker.seen.errors).toEqual([]);
    });
  });

  it("starts a command's run by itself if no stream comes, and keeps its message if it is stopped before", async () => {
    const worker = deployedWorker();
    const { runs, threads } = worker.client;
    await runs.cancel("t", (await wire(worker).start("Never mind")).result.run_id, true);
    await wire(worker).start("Hi");
    await wait(10_000);
    expect(worker.seen).toMatchObject({ modelCalls: 1, errors: [] });
    const said = transcript((await threads.getState("t")).values);
    expect([said[0], ...said.slice(-2)]).toEqual(["human: Never mind", "human: Hi", "ai: You said: Hi"]);
  });

  it("refuses a command at once that its run would refuse", async () => {
    const { command, start } = wire(deployedWorker());
    await start("Hi");
    await wait(10_000);
    expect(await command("input.respond", { interrupt_id: "a".repeat(32), response: 1 })).toMatchObject({
      status: 409,
    });
  });

  it("gives a background run to the request that joins it", async () => {
    const { client, seen } = deployedWorker();
    const { text, lines } = turnOf(40);
    await client.threads.create({ threadId: "t" });
    const { run_id } = await client.runs.create("t", "agent", { input: userInput(text) });
    expect(transcript(await client.runs.join("t", run_id))).toEqual(lines);
    expect(seen).toMatchObject({ modelCalls: 1, errors: [] });
  });

  it.each([
    ["the stock client", ({ client }) => client],
    ["connect", ({ apiUrl, fetch }) => new Client({ ...connect(apiUrl, { fetch }), apiKey: null })],
  ])("streams each word once to %s, for runs that wait longer than a request's queries last", async (_, clientOf) => {
    const worker = deployedWorker();
    const { runs, threads } = clientOf(worker);
    await threads.create({ threadId: "t" });
    const replies = ["One", "Two", "Three", "Four", "Five"].map(async (first, i) => {
      await wait(500 * i);
      const { text } = turnOf(40, first);
      const payload = { input: userInput(text), streamMode: "messages-tuple", multitaskStrategy: "enqueue" };
      let reply = "";
      for await (const { event, data } of runs.stream("t", "agent", { ...payload, onDisconnect: "continue" }))
        if (event === "messages") reply += data[0].content;
      expect(reply).toBe(`You said: ${text}`);
    });
    await Promise.all(replies);
    expect(worker.seen).toMatchObject({ modelCalls: 5, errors: [] });
  });

  it("ends an idle stream cleanly, before its request runs out of queries", async () => {
    const worker = deployedWorker();
    await worker.client.threads.create({ threadId: "t" });
    expect(await (await wire(worker).post("stream/events", { channels: ["values"] })).text()).not.toContain("error");
    expect(worker.seen.errors).toEqual([]);
  });

  it("keeps threads.joinStream going from run to run, and through an idle quarter of an hour", async () => {
    const { client } = deployedWorker();
    await client.threads.create({ threadId: "t" });
    const stream = client.threads.joinStream("t", { streamMode: "lifecycle" });
    for (const seconds of [1, 5, 900]) {
      void wait(1000 * seconds).then(() => client.runs.create("t", "agent", { input: userInput("Hi") }));
      const frames = [await stream.next(), await stream.next()];
      expect(frames.map(({ value }) => value?.data)).toMatchObject([{ attempt: 1 }, { status: "run_done" }]);
    }
  });

  it.each([
    ["its user", (name) => [{ context: () => ({ name }) }, { user: name }]],
    ["its server's context", (name) => [{ context: { name } }]],
    ["its credentials", (name) => [{ context: () => ({ name }) }]],
  ])("leaves a run to no reader that differs by %s", async (_, optionsFor) => {
    const worker = deployedWorker({ optionsFor: ({ headers }) => optionsFor(headers.get("authorization")) });
    const as = (authorization) =>
      wire({
        ...worker,
        fetch: (url, init) => worker.fetch(url, { ...init, headers: { ...init.headers, authorization } }),
      });
    await worker.client.threads.create({ threadId: "t" });
    await as("Bob").listen();
    await as("Ann").start("Hi");
    await wait(25_000);
    expect(worker.seen.contexts).toEqual([{ name: "Ann" }]);
  });

  it("refuses an update between an answer and its start, and drops a queued message that is withdrawn", async () => {
    const { runs, threads } = deployedWorker().client;
    await runs.wait("t", "agent", { input: userInput("pay"), ifNotExists: "create" });
    const { text } = turnOf(10);
    await runs.create("t", "agent", { command: { resume: text } });
    await expect(threads.updateState("t", { values: userInput("Edit") })).rejects.toMatchObject({ status: 409 });
    await wait(1200);
    const { run_id } = await runs.create("t", "agent", { input: userInput("Withdrawn") });
    await wait(1200);
    await runs.cancel("t", run_id, true);
    await wait(20_000);
    expect(transcript((await threads.getState("t")).values).at(-1)).toBe(`ai: Result: ${text}`);
  });
});
