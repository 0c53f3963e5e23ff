// `keepLive` around the SDK's own controller.
import { setTimeout as sleep } from "node:timers/promises";
import { AIMessage } from "@langchain/core/messages";
import { Client } from "@langchain/langgraph-sdk";
import { StreamController } from "@langchain/langgraph-sdk/stream";
import { Annotation, END, interrupt, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { keepLive } from "langgraph-checkpoint-edge/client";
import { StreamController as PinnedController } from "langgraph-sdk-1.11/stream";
import { Client as PinnedClient } from "langgraph-sdk-1.11";
import { describe, expect, it, onTestFinished } from "vitest";
import { setUp } from "../support/live.js";
import { gate } from "../support/runs.js";
import { userInput } from "../support/server.js";
import { OLDEST } from "../support/versions.js";

const COUNTING = Annotation.Root({ ...MessagesAnnotation.spec, count: Annotation() });

/** Counts to 6, a step at a time, and hangs there. On the way it may ask a question, or fail once. */
function counter(atThree) {
  let attempts = 0;
  return new StateGraph(COUNTING)
    .addNode("add", async ({ count = 0 }, { signal }) => {
      if (count === 3 && atThree === "ask") interrupt("Go on?");
      if (count === 3 && atThree === "fail" && ++attempts === 1) throw new Error("fetch failed");
      if (count === 6) await sleep(60_000, undefined, { signal });
      return { count: count + 1, messages: [new AIMessage(`${count + 1}`)] };
    })
    .addEdge(START, "add")
    .addConditionalEdges("add", ({ count }) => (count > 6 ? END : "add"));
}

/** The same response, whose body waits for the gate. */
function heldBy({ pass }, response) {
  const held = new TransformStream({ transform: (chunk, out) => pass().then(() => out.enqueue(chunk)) });
  return new Response(response.body.pipeThrough(held), response);
}

const statusesOf = async (client) => (await client.runs.list("t")).map(({ status }) => status).sort();

describe.each([
  ["1.11", PinnedController, PinnedClient],
  ["1.17", StreamController, Client],
])("keepLive on SDK %s", (_, Controller, HookClient) => {
  const useLiveStream = keepLive(({ apiUrl, callerOptions, fetch }) => {
    const client = new HookClient({ apiUrl, callerOptions });
    const controller = new Controller({ assistantId: "agent", threadId: "t", client, fetch });
    onTestFinished(() => controller.dispose());
    return { client, controller, now: controller.rootStore.getSnapshot, [Symbol.for("hook/controller")]: controller };
  });
  async function open(connection) {
    const tab = useLiveStream(connection);
    await tab.controller.hydrationPromise;
    return tab;
  }

  it("asks for no missing thread's 404, and opens no stream for a render that React throws away", async () => {
    const { connection } = setUp();
    const seen: string[] = [];
    const fetch = async (url, init) => {
      const response = await connection.fetch(url, init);
      seen.push(`${new URL(url).pathname} ${response.status}`);
      return response;
    };
    const render = keepLive(({ apiUrl, callerOptions, fetch }) => {
      const client = new HookClient({ apiUrl, callerOptions });
      const controller = new Controller({ assistantId: "agent", threadId: "t", client, fetch });
      return { client, controller, [Symbol.for("@langchain/react/controller")]: controller };
    });
    const streams = () => seen.filter((line) => line.includes("/stream/events"));
    const [discarded, shown] = [1, 2].map(() => render({ ...connection, fetch, callerOptions: { fetch } }).controller);
    await Promise.all([discarded.hydrationPromise, shown.hydrationPromise]);
    await sleep(50);
    expect(streams()).toEqual([]);
    onTestFinished(shown.activate());
    await shown.submit(userInput("hi"));
    expect(streams()).not.toEqual([]);
    expect(seen).toContain("/threads/t/state 204");
    expect(seen.filter((line) => line.endsWith("404"))).toEqual([]);
  });

  it("opens an idle thread without looking busy, and then shows another tab's turn", async () => {
    const { connection } = setUp();
    const other = await open(connection);
    await other.controller.submit(userInput("one"));
    const tab = useLiveStream(connection);
    const busy = new Set();
    // A page is painted only between tasks.
    const sample = setInterval(() => busy.add(tab.now().isLoading));
    onTestFinished(() => clearInterval(sample));
    await sleep(300);
    expect([...busy]).toEqual([false]);
    const { next } = await tab.client.threads.getState("t");
    expect([next.length, [...next], JSON.stringify(next)]).toEqual([0, [], "[]"]);
    await other.controller.submit(userInput("two"));
    await expect.poll(() => tab.now().messages.map(({ text }) => text)).toEqual(["one", "re one", "two", "re two"]);
  });

  it.each([
    ["is under way", undefined, 6],
    ["has been retried", "fail", 6],
    ["waits for an answer", "ask", 3],
    ["has had its answer", "ask", 6],
  ])("does not go back to earlier values when it opens a run that %s", async (_, atThree, count) => {
    const { connection, client } = setUp({ retry: { initialDelayMs: 0 } }, counter(atThree));
    const other = await open(connection);
    void other.controller.submit(userInput("count"));
    if (atThree === "ask") await expect.poll(() => other.now().interrupt).toBeDefined();
    if (atThree === "ask" && count > 3) void other.controller.respond("yes");
    await expect.poll(async () => (await client.threads.getState("t")).values.count).toBe(count);

    // The hook shows only the last of the events that reach it together.
    let replayed = 0;
    async function* slowly(body) {
      for await (const text of body.pipeThrough(new TextDecoderStream())) {
        for (const frame of text.split(/(?<=\n\n)/)) {
          yield new TextEncoder().encode(frame);
          await sleep(5);
          if (frame.includes(`"count":${count}`)) replayed++;
        }
      }
    }
    const fetch = async (url, init) => {
      const response = await connection.fetch(url, init);
      return `${url}`.endsWith("/events")
        ? new Response(ReadableStream.from(slowly(response.body)), response)
        : response;
    };
    const { controller, now } = useLiveStream({ ...connection, fetch });
    const counts = new Set();
    controller.rootStore.subscribe(() => now().messages.length > 0 && counts.add(now().values.count));
    await expect.poll(() => replayed, { timeout: 20_000 }).toBeGreaterThan(0);
    expect([...counts]).toEqual([count]);
    expect(now().messages).toHaveLength(count + 1);

    await controller.stop();
    await client.threads.updateState("t", { values: { count: 1 }, asNode: "add" });
    await expect.poll(() => now().values.count).toBe(1);
  });

  it.each([
    ["whose last step has written nothing", () => ({}), () => {}, 2],
    ["of whose nodes one has finished", () => ({ count: 3 }), (graph) => graph.addEdge("two", "hang"), 3],
  ])("keeps the values that it has read of a run %s", async (_, last, fanOut, count) => {
    const graph = new StateGraph(COUNTING)
      .addSequence({ one: () => ({ count: 1 }), two: () => ({ count: 2 }), last })
      .addNode("hang", (_state, { signal }) => sleep(60_000, undefined, { signal }))
      .addEdge(START, "one")
      .addEdge("last", "hang");
    fanOut(graph);
    const { connection, client } = setUp({}, graph);
    void (await open(connection)).controller.submit(userInput("count"));
    await expect.poll(() => client.threads.getState("t")).toMatchObject({ values: { count }, next: ["hang"] });
    const { controller, now } = await open(connection);
    await expect.poll(() => now().isLoading).toBe(true);
    await sleep(100);
    expect(now().values.count).toBe(count);
    await controller.stop();
  });

  // The oldest LangGraph gives both questions one id, and the hook hides an id that has been answered.
  it.skipIf(OLDEST)("shows a node's next question, and none once another tab has answered", async () => {
    const { connection } = setUp();
    const tabs = [await open(connection), await open(connection)];
    const allAsk = (...values) =>
      expect.poll(() => tabs.map(({ now }) => now().interrupts.map(({ value }) => value))).toEqual([values, values]);
    await tabs[0].controller.submit(userInput("ask"));
    for (const [i, question] of ["First?", "Second?"].entries()) {
      await allAsk(question);
      await tabs[i].controller.respond("yes", { interruptId: tabs[i].now().interrupt.id });
    }
    await expect.poll(() => tabs.map(({ now }) => now().messages.length)).toEqual([2, 2]);
    await allAsk();
  });

  // A hook has two streams. One that opens after a run has paused does not say that it was running, and the other does.
  it.each(["first", "second"])("keeps a question if its %s stream hears of the run's start last", async (slow) => {
    const { connection } = setUp();
    const [opening, hearing] = [gate(), gate()];
    let streams = 0;
    const fetch = async (url, init) => {
      if (!`${url}`.endsWith("/events")) return connection.fetch(url, init);
      if (["first", "second"][streams++] !== slow) return opening.pass().then(() => connection.fetch(url, init));
      const response = await connection.fetch(url, init);
      return heldBy(hearing, response);
    };
    const { now } = useLiveStream({ ...connection, fetch });
    await expect.poll(() => streams).toBe(2);
    await (await open(connection)).controller.submit(userInput("ask"));
    for (const step of [opening, hearing]) {
      step.open();
      await sleep(200);
    }
    await expect.poll(now).toMatchObject({ interrupt: { value: "First?" }, isLoading: false });
  });

  it.each([
    ["ask", "First?"],
    ["hi", undefined],
  ])("does not stay busy after it has repeated the message %j of a run that has ended", async (content, question) => {
    const { connection, client } = setUp();
    const input = { messages: [{ type: "human", id: "once", content }] };
    const watcher = await open(connection);
    await (await open(connection)).controller.submit(input);
    for (const { controller, now } of [watcher, await open(connection)]) {
      await sleep(100);
      void controller.submit(input);
      await sleep(100);
      await expect.poll(() => [now().isLoading, now().interrupt?.value]).toEqual([false, question]);
      await expect.poll(() => controller.messageMetadataStore.getSnapshot().get("once").optimisticStatus).toBe("sent");
      await controller.hydrate();
      expect(now().messages[0].id).toBe("once");
    }
    expect(await client.runs.list("t")).toHaveLength(1);
    await watcher.controller.submit(userInput("next"), { multitaskStrategy: "interrupt" });
    await expect.poll(() => watcher.now().messages.at(-1).text).toBe("re next");
  });

  it("shows another tab's run as busy after it has repeated an earlier message", async () => {
    const { connection, client } = setUp();
    const input = { messages: [{ type: "human", id: "once", content: "hi" }] };
    const [tab, other] = [await open(connection), await open(connection)];
    await other.controller.submit(input);
    void other.controller.submit(userInput("hang"));
    await expect.poll(() => [tab.now().messages.length, tab.now().isLoading]).toEqual([3, true]);
    await tab.controller.submit(input, { multitaskStrategy: "interrupt" });
    await sleep(100);
    expect([tab.now().isLoading, (await client.threads.get("t")).status]).toEqual([true, "busy"]);
    await other.controller.stop();
    await expect.poll(() => tab.now().isLoading).toBe(false);
  });

  it("shows another tab's failure until the next run", async () => {
    const { connection } = setUp();
    const [tab, other] = [await open(connection), await open(connection)];
    await other.controller.submit(userInput("fail"));
    await expect.poll(() => tab.now().error?.message).toBe("It broke.");
    await other.controller.submit(userInput("again"));
    await expect.poll(() => tab.now().error).toBeUndefined();
  });

  it("shows a refused answer until the next turn, even one that no run streams", async () => {
    const { agent, connection } = setUp();
    const { controller, now } = await open(connection);
    const config = { configurable: { thread_id: "t" } };
    const shows = async (...texts) => {
      await expect.poll(() => now().messages.map(({ text }) => text)).toEqual(texts);
      // The change's end comes on another stream.
      await sleep(50);
    };
    await controller.submit(userInput("ask"));
    await expect.poll(() => now().interrupt).toBeDefined();
    const interruptId = now().interrupt.id;
    // As with sync, these change the thread without a run of the server.
    await agent.updateState(config, { messages: [new AIMessage("answered")] }, "reply");
    await shows("ask", "answered");
    await controller.respond("late", { interruptId, namespace: [] }).catch(() => {});
    await expect.poll(() => now().error?.message).toContain("409");
    await agent.updateState(config, { messages: [new AIMessage("result")] }, "reply");
    await shows("ask", "answered", "result");
    expect(now().error?.message).toContain("409");
    await agent.invoke(userInput("next"), config);
    await shows("ask", "answered", "result", "next", "re next");
    expect(now().error).toBeUndefined();
  });

  it("stops a run whose command is still under way, and leaves a delayed one", async () => {
    const { connection, client } = setUp();
    const later = await client.runs.create("t", "agent", {
      input: userInput("later"),
      afterSeconds: 600,
      ifNotExists: "create",
    });
    const fetch = async (url, init) => (url.endsWith("/commands") && (await sleep(200)), connection.fetch(url, init));
    const { controller } = await open({ ...connection, fetch });
    void controller.submit(userInput("hang"));
    await sleep(20);
    await controller.stop();
    const statuses = (await client.runs.list("t")).map(({ run_id, status }) => [run_id === later.run_id, status]);
    expect(statuses).toHaveLength(2);
    expect(statuses).toEqual(
      expect.arrayContaining([
        [true, "pending"],
        [false, "interrupted"],
      ]),
    );
  });

  it("does not stop a message that is sent before the cancel has been answered", async () => {
    const { connection, client } = setUp();
    const late = gate();
    const fetch = async (url, init) => {
      const response = await connection.fetch(url, init);
      if (`${url}`.includes("/runs/cancel")) await late.pass();
      return response;
    };
    const { controller, now } = await open({ ...connection, callerOptions: { fetch } });
    const statuses = () => statusesOf(client);
    void controller.submit(userInput("hang"));
    await expect.poll(() => statuses().catch(() => {})).toEqual(["running"]);
    const stopped = controller.stop();
    await expect.poll(() => now().isLoading).toBe(false);
    void controller.submit(userInput("hang"));
    await expect.poll(statuses).toEqual(["interrupted", "running"]);
    late.open();
    await stopped;
    await sleep(100);
    expect([now().isLoading, await statuses()]).toEqual([true, ["interrupted", "running"]]);
    await controller.stop();
  });

  /** Starts a run in a hook whose streams are silent until `hearing` is opened. */
  async function behindItsRun() {
    const { connection, client } = setUp();
    const [hearing, cancelled] = [gate(), gate()];
    const fetch = async (url, init) => {
      const response = await connection.fetch(url, init);
      if (`${url}`.includes("/runs/cancel")) cancelled.open();
      if (!`${url}`.endsWith("/events")) return response;
      return heldBy(hearing, response);
    };
    const tab = await open({ ...connection, fetch, callerOptions: { fetch } });
    const statuses = () => statusesOf(client);
    void tab.controller.submit({ messages: [{ type: "human", id: "first", content: "hang" }] });
    await expect.poll(() => statuses().catch(() => {})).toEqual(["running"]);
    return { ...tab, hearing, cancelled, statuses };
  }

  it("keeps a stopped message as sent, and waits for the next, if the stream is behind the cancel", async () => {
    const { controller, now, hearing, cancelled, statuses } = await behindItsRun();
    const stopped = controller.stop();
    await cancelled.pass();
    await sleep(50);
    hearing.open();
    await stopped;
    expect(controller.messageMetadataStore.getSnapshot().get("first").optimisticStatus).toBe("sent");
    void controller.submit(userInput("hang"));
    await expect.poll(statuses).toEqual(["interrupted", "running"]);
    await sleep(100);
    expect(now().isLoading).toBe(true);
    await controller.stop();
  });

  it("looks stopped even if its stream never brings the run's end", async () => {
    const { controller, now, statuses } = await behindItsRun();
    await controller.stop();
    expect(now().isLoading).toBe(false);
    await expect.poll(statuses).toEqual(["interrupted"]);
  });

  it("does not look stopped if the cancel is refused", async () => {
    const { connection, client } = setUp({ authorize: ({ action }) => action !== "run.cancel" || isAllowed });
    let isAllowed = false;
    const { controller, now } = await open(connection);
    void controller.submit(userInput("hang"));
    await expect.poll(async () => (await client.threads.search({ status: "busy" })).length).toBe(1);
    await controller.stop();
    expect(now()).toMatchObject({ isLoading: true, error: { status: 403 } });
    isAllowed = true;
    await controller.stop();
    expect(now().isLoading).toBe(false);
  });
});

it("refuses another hook, or options without a connection", () => {
  const { connection, client } = setUp();
  expect(() => keepLive(() => ({}))(connection)).toThrow("needs the useStream of");
  for (const options of [{ apiUrl: connection.apiUrl }, { ...connection, client }])
    expect(() => keepLive(() => ({}))(options)).toThrow("Spread connect(url)");
});
