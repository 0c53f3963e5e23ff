// A Durable Object's commits resolve before they are durable, and an object that has been replaced finds out only by trying.
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { Client } from "@langchain/langgraph-sdk";
import { describe, expect, it, vi } from "vitest";
import { wrapBackend } from "../support/backends.js";
import { wait } from "../support/deployed-worker.js";
import { CONTROLLERS, mount } from "../support/protocol.js";
import { chatAgent, serve, transcript, userInput } from "../support/server.js";
import { useVirtualClock } from "../support/virtual-clock.js";

const FLUSH_MS = 500;
const REPLY = "ai: You said: Hi";

/** A store whose commits become durable half a second after they resolve. `durable` is what a crash would leave. */
function slowDisk() {
  const [memory, disk] = [new MemoryBackend(), new MemoryBackend()];
  let flushed: Promise<unknown> = Promise.resolve();
  const commit = async (change) => {
    const isAccepted = await memory.commit(change);
    if (isAccepted) flushed = Promise.all([flushed, wait(FLUSH_MS)]).then(() => disk.commit(change));
    return isAccepted;
  };
  const saver = new EdgeSaver(wrapBackend(memory, { commit, confirm: async () => flushed }));
  const survivor = chatAgent().compile({ checkpointer: new EdgeSaver(disk) });
  const durable = async () => transcript((await survivor.getState({ configurable: { thread_id: "t" } })).values);
  return { saver, durable };
}

describe("on a store that confirms its commits later", () => {
  useVirtualClock();
  const threadOn = (saver) => durableThread(chatAgent().compile({ checkpointer: saver }), "t");
  const served = { input: userInput("Hi"), ifNotExists: "create", streamMode: "values" };
  async function* statesIn(events) {
    for await (const { event, mode = event, data } of events) if (mode === "values") yield data;
  }

  it.each([
    ["durableThread.invoke", async (saver) => [await threadOn(saver).invoke(userInput("Hi"))]],
    ["durableThread.stream", (saver) => threadOn(saver).stream(userInput("Hi"), { streamMode: "values" })],
    [
      "durableThread.join",
      async (saver) => (await threadOn(saver).start(userInput("Hi")), statesIn(threadOn(saver).join())),
    ],
    ["runs.stream", (saver) => statesIn(serve(saver).client.runs.stream("t", "agent", served))],
    ["runs.wait", async (saver) => [await serve(saver).client.runs.wait("t", "agent", served)]],
  ])("%s shows no state before it is durable", async (_, statesOf) => {
    const { saver, durable } = slowDisk();
    let last;
    for await (const state of await statesOf(saver)) {
      last = transcript(state);
      expect(await durable()).toEqual(expect.arrayContaining(last));
    }
    expect(last).toContain(REPLY);
  });
});

describe("when an object is replaced under an idle stream", { timeout: 600_000 }, () => {
  useVirtualClock();

  it.each(Object.entries(CONTROLLERS))("the hook of %s gets the next reply", async (_, Controller) => {
    const storage = new MemoryBackend();
    let current;
    const replace = () => {
      const { notices, locks } = new MemoryBackend();
      const orReset = (call) => async (argument) => {
        if (current !== own) throw new Error("Durable Object reset because its code was updated.");
        return call(argument);
      };
      const [read, commit] = [orReset((request) => storage.read(request)), orReset((change) => storage.commit(change))];
      const backend = { limits: storage.limits, notices, locks, read, commit, confirm: orReset(() => {}) };
      const own = (current = serve(new EdgeSaver(backend)).server);
    };
    replace();
    const fetch = (url, init) => current.fetch(new Request(url, init));
    const client = new Client({ apiUrl: "http://object.invalid", apiKey: null, callerOptions: { fetch } });
    const { chat, now, shows } = await mount(Controller, client, fetch);
    await chat.submit(userInput("Hello"));
    await shows(false, "human: Hello", "ai: You said: Hello");
    await wait(60_000);
    replace();
    void chat.submit(userInput("Hi"));
    await vi.waitFor(() => expect([now().isLoading, transcript(now()).at(-1)]).toEqual([false, REPLY]), 30_000);
  });
});
