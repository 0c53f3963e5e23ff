// Servers on a store like Postgres: it has no locks or notices, it goes down, and its processes come and go.
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { durableThread, sleep } from "langgraph-checkpoint-edge/agent";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { describe, expect, it } from "vitest";
import { allKeys, wrapBackend } from "../support/backends.js";
import { chain, collect } from "../support/runs.js";
import { clientOf, remote, serve, transcript, userInput } from "../support/server.js";
import { useVirtualClock } from "../support/virtual-clock.js";

const MINUTE = 60_000;
const LEASE_MS = 15_000;
const HI = { input: userInput("Hi"), ifNotExists: "create" };
const CHAT = ["human: Hi", "ai: You said: Hi"];
const wait = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

function database(overrides = {}) {
  const backend = new MemoryBackend();
  const ended: string[] = [];
  const outage = { until: 0, calls: 0, startsAt: -1, ms: 0 };

  /** A process's saver. Once the process is killed, none of its calls returns. */
  function connect(scope?: string) {
    const life = { isKilled: false };
    async function send(call) {
      if (life.isKilled) await new Promise(() => {});
      const isFirst = outage.calls++ === outage.startsAt;
      if (isFirst) outage.until = Date.now() + outage.ms;
      if (isFirst || Date.now() < outage.until) throw new Error("The database is starting up.");
      return call();
    }
    const own = wrapBackend(backend, {
      locks: undefined,
      notices: undefined,
      close: undefined,
      read: (request) => send(() => backend.read(request)),
      commit: (commit) => send(() => backend.commit(commit)),
      classify: () => "passing",
      ...overrides,
    });
    return { saver: new EdgeSaver(own, scope ? { scope } : {}), kill: () => void (life.isKilled = true) };
  }

  function start({ scope, ...options } = {}) {
    const { saver, kill } = connect(scope);
    return { ...serve(saver, { onRunEnd: ({ status }) => ended.push(status), ...options }), kill };
  }

  /** Kills a server in the middle of a run. */
  async function strand(scope?: string) {
    const { client, hold, kill } = start({ scope });
    const { reached } = hold("said:");
    await client.runs.create("t", "agent", HI);
    await reached;
    kill();
  }

  const listed = async () => (await allKeys(backend)).filter((key) => /^a /i.test(key));
  const goDown = (ms: number) => void (outage.until = Date.now() + ms);
  return { connect, start, strand, listed, ended, outage, goDown };
}

describe("when the store goes down", { timeout: 600 * MINUTE }, () => {
  useVirtualClock();

  it.each([8000, MINUTE])("for %i ms, a run goes on, and so do its readers in each process", async (ms) => {
    const { start, goDown } = database();
    const [first, second] = [start(), start()];
    const { reached, open } = first.hold("said:");
    const { run_id } = await first.client.runs.create("t", "agent", HI);
    await reached;
    const joined = [first, second].map(({ client }) => client.runs.join("t", run_id));
    await wait(1000);
    goDown(ms);
    open();
    expect((await Promise.all(joined)).map(transcript)).toEqual([CHAT, CHAT]);
  });

  it("at any call of a run that has started, that run succeeds", async () => {
    for (let call = 0; ; call++) {
      const { start, outage, ended } = database();
      const { client, kill } = start();
      await client.runs.create("t", "agent", HI);
      Object.assign(outage, { startsAt: outage.calls + call, ms: 8000 });
      await wait(1000);
      if (outage.until === 0) return expect(call).toBeGreaterThan(3);
      await wait(3 * MINUTE);
      expect([call, ...new Set(ended)]).toEqual([call, "success"]);
      kill();
    }
  });

  it("a stream in another process goes on where it was", async () => {
    const { start, goDown } = database();
    const [first, second] = [start(), start()];
    const { reached, open } = first.hold("said:");
    const { run_id } = await first.client.runs.create("t", "agent", { ...HI, streamMode: "messages-tuple" });
    await reached;
    const frames = collect(second.client.runs.joinStream("t", run_id, { lastEventId: "-1" }));
    await wait(3000);
    goDown(8000);
    await wait(12_000);
    open();
    const words = (await frames).flatMap(({ event, data }) => (event === "messages" ? data[0].content : []));
    expect(words.join("")).toBe("You said: Hi");
  });

  it("for good, a reader gives up, and the run is recovered later", async () => {
    const { start, goDown, ended } = database();
    const { client, hold } = start();
    const { reached, open } = hold("said:");
    const result = client.runs.wait("t", "agent", HI);
    await reached;
    goDown(10 * MINUTE);
    open();
    await expect(result).rejects.toThrow();
    expect(ended).toEqual([]);
    await wait(10 * MINUTE);
    expect(ended).toEqual(["success"]);
  });

  it("a thread waits for it only with retry", async () => {
    const run = (retry: boolean) => {
      const { connect, goDown } = database();
      let downMs = 8000;
      const graph = chain({ a: () => (goDown(downMs), void (downMs = 0)) }).compile({ checkpointer: connect().saver });
      return durableThread(graph, "t", { retry }).invoke({});
    };
    expect(await run(true)).toEqual({ log: ["a"] });
    await expect(run(false)).rejects.toMatchObject({ code: "storage_failed" });
  });

  it("with a permanent error, the run fails, and a remote client is not told that a node did", async () => {
    const { start, outage } = database({ classify: () => "permanent" });
    const hook = (point) => point === "said:" && (outage.startsAt = outage.calls);
    const { server } = start({ hook });
    const { runs } = clientOf({ connection: remote(server) });
    await expect(runs.wait("t", "agent", HI)).rejects.toThrow("The store failed.");
  });
});

describe("when a server is killed", { timeout: 600 * MINUTE }, () => {
  useVirtualClock();

  it("a new one finishes its run once the lease has expired, with no request", async () => {
    const { start, strand, ended, listed } = database();
    await strand();
    start();
    await wait(LEASE_MS - 1000);
    expect([ended, await listed()]).toEqual([[], [expect.any(String)]]);
    await wait(2000);
    expect([ended, await listed()]).toEqual([["success"], []]);
  });

  it("one that is alive finishes its run and its queue", async () => {
    const { start, ended } = database();
    start();
    await wait(1000);
    const { client, hold, kill } = start();
    const { reached } = hold("said:");
    for (let i = 0; i < 2; i++) await client.runs.create("t", "agent", HI);
    await reached;
    kill();
    await wait(MINUTE);
    expect(ended).toEqual(["success", "success"]);
  });

  it("recover waits for a run that the server has just found by itself", async () => {
    const { start, strand, ended } = database();
    await strand();
    await wait(LEASE_MS);
    const { server, hold } = start();
    const { reached, open } = hold("said:");
    await reached;
    setTimeout(open, 1000);
    await server.recover("t");
    expect(ended).toEqual(["success"]);
  });

  it("a tick finds its run in a scope", async () => {
    const { start, strand, ended } = database();
    await strand("ann");
    await wait(LEASE_MS);
    await start().server.tick({ serverFor: (scope) => start({ scope }).server });
    expect(ended).toEqual(["success"]);
  });

  it("a new one delivers the report that it had begun to, once a lease has passed", async () => {
    const { start, ended } = database();
    const { client, kill } = start({ onRunEnd: () => kill() });
    await client.runs.create("t", "agent", HI);
    await wait(1000);
    start();
    await wait(1000);
    expect(ended).toEqual([]);
    await wait(LEASE_MS);
    expect(ended).toEqual(["success"]);
  });

  it("a run that has woken from a wait is found, and one that waits is not looked at", async () => {
    const { start, ended, listed } = database();
    const { client, hold, kill } = start({ hook: (point, config) => point === "model" && sleep(config, 10 * MINUTE) });
    const { reached } = hold("said:");
    await client.runs.create("t", "agent", HI);
    await wait(1000);
    expect(await listed()).toEqual([]);
    await reached;
    kill();
    start();
    await wait(MINUTE);
    expect(ended).toEqual(["success"]);
  });

  it("another leaves a live run alone, however long it takes", async () => {
    const { start, ended } = database();
    const { client, hold } = start();
    const { open } = hold("said:");
    await client.runs.create("t", "agent", HI);
    start();
    await wait(10 * MINUTE);
    expect(ended).toEqual([]);
    open();
    await wait(MINUTE);
    expect(ended).toEqual(["success"]);
  });
});
