// The loop and the status of `syncClient`, against a real hub. Timers are virtual, and move only when a test says so.
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { IndexedDBSaver } from "langgraph-checkpoint-edge/indexeddb";
import { InMemorySaver, MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { syncClient, syncServer } from "langgraph-checkpoint-edge/sync";
import { createElement, useSyncExternalStore } from "react";
import { renderToString } from "react-dom/server";
import { afterEach, beforeEach, describe, expect, it, vi } from "vitest";
import { wrapBackend } from "../support/backends.js";
import { chain, failureOf, gate, THREAD, withoutLocks } from "../support/runs.js";

const url = "https://hub.invalid/sync";
const POLL_MS = 15_000;
const SETTLE_MS = 250;
const realSetTimeout = setTimeout;
const never = () => new Promise(() => {});
const offline = () => Promise.reject(new TypeError("Failed to fetch"));

beforeEach(() => void vi.useFakeTimers({ toFake: ["Date", "setTimeout", "clearTimeout"] }));
afterEach(() => {
  vi.useRealTimers();
  vi.unstubAllGlobals();
});

/** Lets all work that needs no timer go on until `check` passes. Vitest's own polling would move the timers. */
async function until(check: () => unknown, tries = 5000) {
  await new Promise((resolve) => realSetTimeout(resolve, 2));
  try {
    await check();
  } catch (error) {
    if (tries === 0) throw error;
    await until(check, tries - 1);
  }
}

const reaches = (sync, snapshot) => until(() => expect(sync.getSnapshot()).toMatchObject(snapshot));
const threadOn = (checkpointer, work?) => durableThread(chain({ reply: work }).compile({ checkpointer }), THREAD);
const send = (saver, text, work?) => threadOn(saver, work).invoke({ log: [text] });
const logOf = async (saver) =>
  (await saver.getTuple({ configurable: { thread_id: THREAD } }))?.checkpoint.channel_values.log;

/** A hub, and clients of it. `net.fault` answers in place of the hub. */
function setUp() {
  const hub = new InMemorySaver();
  const server = syncServer(hub);
  const net = { requests: [], fault: undefined };
  const fetch = (to, init) => {
    const request = new Request(to, init);
    net.requests.push(request);
    return net.fault ? net.fault(request) : server.fetch(request);
  };
  const open = (saver: EdgeSaver = new InMemorySaver(), options = {}) => ({
    saver,
    sync: syncClient(saver, { url, fetch, ...options }),
  });
  const started = async (saver?, options?) => {
    const device = open(saver, options);
    device.sync.start();
    await reaches(device.sync, { state: "synced" });
    return device;
  };
  return { hub, server, net, open, started };
}

/** Moves time on, and waits for the pass that this must start to succeed. */
async function afterPass(sync, ms) {
  const { syncedAt } = sync.getSnapshot();
  vi.advanceTimersByTime(ms);
  await until(() => expect(sync.getSnapshot().syncedAt).not.toBe(syncedAt));
}

describe("a started client", () => {
  it.each([
    ["with notices", () => new InMemorySaver()],
    ["without notices or locks", () => withoutLocks(new MemoryBackend())],
  ])("sends a run, a rename and a deletion without waiting for a poll, %s", async (_, makeSaver) => {
    const { hub, started } = setUp();
    const { saver, sync } = await started(makeSaver());
    const sent = async (change: Promise<unknown>) => {
      await change;
      await reaches(sync, { state: "pending", waiting: 1 });
      await afterPass(sync, SETTLE_MS);
      expect(sync.getSnapshot()).toMatchObject({ state: "synced", waiting: 0 });
    };
    await sent(send(saver, "hi"));
    expect(await logOf(hub)).toEqual(["hi", "reply"]);
    await sent(saver.updateThread(THREAD, { title: "Lisbon" }));
    expect((await hub.getThread(THREAD)).metadata).toEqual({ title: "Lisbon" });
    await sent(saver.deleteThread(THREAD));
    expect(await hub.getThread(THREAD)).toBeUndefined();
  });

  it("makes no request for the steps of a run", async () => {
    const { hub, net, started } = setUp();
    const { saver, sync } = await started();
    const step = gate();
    const run = send(saver, "hi", step.pass);
    await step.reached;
    net.requests = [];
    await vi.advanceTimersByTimeAsync(POLL_MS - 1000);
    expect([net.requests, sync.getSnapshot()]).toMatchObject([[], { state: "pending", waiting: 1 }]);
    step.open();
    await run;
    await afterPass(sync, SETTLE_MS);
    expect(await logOf(hub)).toEqual(["hi", "reply"]);
  });

  it("polls with one request, and does not show that as syncing", async () => {
    const { net, started } = setUp();
    const { sync } = await started();
    const states = new Set();
    sync.subscribe(({ state }) => states.add(state));
    net.requests = [];
    for (let i = 0; i < 3; i++) await afterPass(sync, POLL_MS);
    expect([net.requests.length, states]).toEqual([3, new Set(["synced"])]);
  });

  it("does not say synced of a change that is made while a poll hangs", async () => {
    const { net, started } = setUp();
    const { saver, sync } = await started();
    [net.requests, net.fault] = [[], never];
    vi.advanceTimersByTime(POLL_MS);
    await until(() => expect(net.requests).toHaveLength(1));
    await send(saver, "hello");
    await reaches(sync, { state: "pending", waiting: 1 });
    await sync.stop();
  });

  it("does not say synced of a change that is made just after a pull, by this saver or by another", async () => {
    const { hub, started } = setUp();
    const backend = new MemoryBackend();
    const { saver, sync } = await started(new EdgeSaver(backend));
    const pull = async () => {
      await send(hub, "hi");
      await sync.once();
      expect(sync.getSnapshot()).toMatchObject({ state: "synced", waiting: 0 });
    };
    await pull();
    await saver.updateThread(THREAD, { title: "Lisbon" });
    expect(sync.getSnapshot()).toMatchObject({ state: "pending", waiting: 1 });
    await pull();
    await new EdgeSaver(backend).updateThread(THREAD, { title: "Oslo" });
    await reaches(sync, { state: "pending", waiting: 1 });
  });

  it.each(["its own pass", "another tab's pass"])("does not say synced of a change that %s has missed", async (by) => {
    const { hub, open, started } = setUp();
    const backend = new MemoryBackend();
    let afterRead = async () => {};
    const read = (request) => backend.read(request).then((result) => afterRead().then(() => result));
    const slow = () => new EdgeSaver(wrapBackend(backend, { read }));
    const { saver, sync } = await started(by === "its own pass" ? slow() : new EdgeSaver(backend));
    const passer = by === "its own pass" ? sync : open(slow()).sync;
    // The change follows each read of a pass in turn, and is not made at all once the pass has no such read.
    for (let nth = 1; ; nth++) {
      let reads = 0;
      await passer.once();
      afterRead = async () => {
        if (++reads === nth) await saver.updateThread(THREAD, { nth });
      };
      await passer.once();
      await until(() => {});
      afterRead = async () => {};
      if (reads < nth) return expect(nth).toBeGreaterThan(3);
      const isOnHub = (await hub.getThread(THREAD))?.metadata.nth === nth;
      if (!isOnHub) expect(sync.getSnapshot(), `read ${nth}`).toMatchObject({ state: "pending", waiting: 1 });
    }
  });

  it("shows progress, and tells the subscribers of the list and of a thread what it pulls", async () => {
    const { hub, net, started } = setUp();
    const { saver, sync } = await started();
    const [onList, onStatus, thread] = [vi.fn(), vi.fn(), threadOn(saver)];
    saver.subscribeThreads(onList);
    thread.subscribe(() => {});
    sync.subscribe(onStatus);
    await vi.advanceTimersByTimeAsync(100);
    await send(hub, "hi");
    await afterPass(sync, POLL_MS);
    const requests = net.requests.length;
    await vi.advanceTimersByTimeAsync(1000);
    const { checkpoint } = await hub.getTuple({ configurable: { thread_id: THREAD } });
    await until(() => expect(thread.getSnapshot()).toMatchObject({ checkpointId: checkpoint.id }));
    expect(onList.mock.calls.length).toBeGreaterThan(1);
    expect(onStatus).toHaveBeenCalledWith(
      expect.objectContaining({ state: "syncing", progress: { done: 1, total: 1 } }),
    );
    expect(net.requests.length, "What it pulled starts no pass.").toBe(requests);
  });

  it("backs off while offline, up to a minute, and retries at once when the page is online again", async () => {
    const page = new EventTarget();
    vi.stubGlobal("addEventListener", page.addEventListener.bind(page));
    vi.stubGlobal("removeEventListener", page.removeEventListener.bind(page));
    const { net, open } = setUp();
    const { saver, sync } = open();
    const times = [];
    net.fault = () => (times.push(Date.now()), offline());
    await send(saver, "hi");
    sync.start();
    for (const most of [1, 2, 4, 8, 16, 32, 60, 60]) {
      const count = times.length;
      await until(() => expect([times.length > 0, vi.getTimerCount()]).toEqual([true, 1]));
      const failedAt = Date.now();
      vi.advanceTimersToNextTimer();
      await until(() => expect(times.length).toBeGreaterThan(Math.max(count, 1)));
      expect(times.at(-1) - failedAt).toBeGreaterThanOrEqual(most * 500);
      expect(times.at(-1) - failedAt).toBeLessThanOrEqual(most * 1000);
    }
    const error = { code: "offline", message: expect.stringContaining("Failed to fetch") };
    await reaches(sync, { state: "offline", error, waiting: 1 });
    net.fault = undefined;
    page.dispatchEvent(new Event("online"));
    await reaches(sync, { state: "synced", error: undefined, waiting: 0 });
  });

  it("leaves no timer when it is stopped in a request, and can be started again", async () => {
    const { net, open } = setUp();
    const { sync } = open();
    net.fault = never;
    sync.start();
    await until(() => expect(net.requests).toHaveLength(1));
    await sync.stop();
    expect([vi.getTimerCount(), net.requests[0].signal.aborted]).toEqual([0, true]);
    expect(sync.getSnapshot()).toMatchObject({ state: "pending", error: undefined });

    net.fault = undefined;
    const { start, stop } = sync;
    // As StrictMode runs an effect.
    start();
    void stop();
    start();
    start();
    await reaches(sync, { state: "synced" });
    await stop();
    expect(vi.getTimerCount()).toBe(0);
  });
});

describe("a failure", () => {
  const portal = () => new Response("<html>Accept our terms</html>", { headers: { "Content-Type": "text/html" } });
  const stalled = async (server, request) => {
    const { headers } = await server.fetch(request);
    return new Response(new ReadableStream({ pull: never }), { headers });
  };

  it.each([
    ["a 401", async () => new Response("Sign in first.", { status: 401 }), "failed", /401.*Sign in first/, 401],
    ["a captive portal", async () => portal(), "offline", /not a sync hub's.*login/, undefined],
  ])("names %s as its cause", async (_, fault, state, message, status) => {
    const { net, open } = setUp();
    const { sync } = open();
    net.fault = fault;
    await expect(sync.once()).rejects.toThrow(message);
    const { error } = sync.getSnapshot();
    expect([sync.getSnapshot().state, error.message, error.status]).toEqual([
      state,
      expect.stringMatching(message),
      status,
    ]);
  });

  it.each(["the headers", "the reply", "the reply's body"])("is a timeout if %s never comes", async (what) => {
    const { server, net, open } = setUp();
    const reached = gate();
    const hang = (result) => (void reached.pass(), result);
    const { sync } = open(undefined, {
      timeoutMs: 5000,
      ...(what === "the headers" && { headers: () => hang(never()) }),
    });
    net.fault = async (request) => hang(what === "the reply" ? never() : await stalled(server, request));
    const failure = failureOf(sync.once());
    await reached.reached;
    await vi.advanceTimersByTimeAsync(5000);
    expect(await failure).toMatchObject({ code: "offline", message: expect.stringContaining("5000 ms") });
    expect(vi.getTimerCount()).toBe(0);
  });

  it("ends with a new token, since headers are asked for each time", async () => {
    const { server, net, open } = setUp();
    const tokens = ["old", "new"];
    const { sync } = open(undefined, { headers: async () => ({ Authorization: tokens[0] }) });
    net.fault = async (request) =>
      request.headers.get("Authorization") === "new" ? server.fetch(request) : new Response("", { status: 401 });
    sync.start();
    await reaches(sync, { state: "failed", error: { code: "refused", status: 401 } });
    tokens.shift();
    await afterPass(sync, 1000);
  });

  it("of one thread is reported, holds up no other, and is retried no faster than the poll", async () => {
    const { hub, net, open } = setUp();
    const { saver, sync } = open(new InMemorySaver({ maxValueBytes: 2000 }));
    await send(hub, "x".repeat(5000));
    await hub.updateThread("small", { title: "Small" });
    const cause = { threadId: THREAD, code: "limit_exceeded" };
    expect(await sync.once()).toMatchObject({ pulled: ["small"], failed: [{ threadId: THREAD, error: cause }] });
    expect(sync.getSnapshot()).toMatchObject({ state: "failed", error: cause, failed: [cause], waiting: 1 });
    expect(await saver.getThread(THREAD)).toBeUndefined();
    sync.start();
    await afterPass(sync, 1);
    net.requests = [];
    await vi.advanceTimersByTimeAsync(POLL_MS - 1000);
    expect(net.requests).toEqual([]);
  });

  it("is an abort if the caller's signal ends a pass, or its wait for another", async () => {
    const { net, open } = setUp();
    const { sync } = open();
    net.fault = never;
    const controllers = [new AbortController(), new AbortController()];
    const [first, second] = controllers.map(({ signal }) => failureOf(sync.once({ signal })));
    await until(() => expect(net.requests).toHaveLength(1));
    controllers[1].abort();
    expect(await second).toMatchObject({ code: "aborted" });
    controllers[0].abort();
    expect(await first).toMatchObject({ code: "aborted" });
    net.fault = undefined;
    expect(await sync.once()).toEqual({ pushed: [], pulled: [], conflicts: [] });
  });
});

describe("the tabs of one store", () => {
  it("poll no more often than one, and send a change once", async () => {
    const { net, started } = setUp();
    const backend = new MemoryBackend();
    const tabs = [await started(new EdgeSaver(backend)), await started(new EdgeSaver(backend))];
    await afterPass(tabs[0].sync, POLL_MS);
    net.requests = [];
    for (let i = 0; i < 3; i++) await afterPass(tabs[0].sync, POLL_MS);
    expect(net.requests).toHaveLength(3);
    await send(new EdgeSaver(backend), "hi");
    await afterPass(tabs[1].sync, SETTLE_MS);
    await vi.advanceTimersByTimeAsync(1000);
    expect(net.requests.length).toBeLessThanOrEqual(3 + 2);
    expect(tabs[0].sync.getSnapshot()).toEqual(tabs[1].sync.getSnapshot());
  });

  it("all say synced as soon as one has sent another's change", async () => {
    const { open, started } = setUp();
    const backend = new MemoryBackend();
    const writer = await started(new EdgeSaver(backend));
    await send(writer.saver, "hi");
    await open(new EdgeSaver(backend)).sync.once();
    await reaches(writer.sync, { state: "synced", waiting: 0 });
  });

  it("all hear of a conflict and of a failure, and one that opens later learns the status", async () => {
    const { hub, net, open, started } = setUp();
    const backend = new MemoryBackend();
    const onConflict = vi.fn();
    const [worker, watcher] = [await started(new EdgeSaver(backend)), open(new EdgeSaver(backend), { onConflict })];
    watcher.sync.subscribe(() => {});
    await reaches(watcher.sync, { state: "synced" });
    await Promise.all([send(hub, "tea"), send(watcher.saver, "coffee")]);
    await afterPass(watcher.sync, SETTLE_MS);
    const { conflicts } = worker.sync.getSnapshot();
    expect(conflicts).toEqual([{ threadId: THREAD, copyId: expect.any(String) }]);
    expect([watcher.sync.getSnapshot().conflicts, onConflict.mock.calls]).toEqual([conflicts, [conflicts]]);
    net.fault = offline;
    vi.advanceTimersByTime(POLL_MS);
    await reaches(watcher.sync, { state: "offline" });
  });

  it("go on without a tab that has frozen in its pass", async () => {
    const { hub, net, open, started } = setUp();
    const backend = new MemoryBackend();
    let isFrozen = false;
    const notices = { send: (notice) => isFrozen || backend.notices.send(notice), listen: () => () => {} };
    const locks = {
      acquire: backend.locks.acquire.bind(backend.locks),
      isHeld: async () => false,
      steal: async () => () => {},
    };
    const awake = await started(new EdgeSaver(wrapBackend(backend, { locks })));
    net.fault = never;
    void failureOf(open(new EdgeSaver(wrapBackend(backend, { notices }))).sync.once());
    await vi.advanceTimersByTimeAsync(30_000);
    expect(awake.sync.getSnapshot().state, "A slow pass is not a frozen one.").toBe("syncing");
    [isFrozen, net.fault] = [true, undefined];
    await send(hub, "hi");
    await vi.advanceTimersByTimeAsync(21_000);
    await until(async () => expect(await logOf(awake.saver)).toEqual(["hi", "reply"]));
  });
});

describe("a client", () => {
  it("renders on a server, where there is no IndexedDB and no page to resolve its url", () => {
    const { subscribe, getSnapshot, getServerSnapshot } = syncClient(new IndexedDBSaver(), { url: "/sync" });
    const Badge = () => useSyncExternalStore(subscribe, getSnapshot, getServerSnapshot).state;
    expect([renderToString(createElement(Badge)), vi.getTimerCount()]).toEqual(["pending", 0]);
  });

  it("keeps its snapshot until something changes", async () => {
    const { sync } = setUp().open();
    await sync.once();
    const snapshot = sync.getSnapshot();
    const listener = vi.fn();
    const unsubscribe = sync.subscribe(listener);
    await vi.advanceTimersByTimeAsync(POLL_MS);
    unsubscribe();
    expect(sync.getSnapshot()).toBe(snapshot);
    await sync.once();
    expect(listener).not.toHaveBeenCalled();
    expect(sync.getServerSnapshot().state).toBe("pending");
  });

  it.each([undefined, {}, { url, pollMs: 0 }, { url, timeoutMs: "1" }, { url, onConflict: 1 }, { url, fetch: 1 }])(
    "refuses the options %j",
    (options) => {
      expect(() => syncClient(new InMemorySaver(), options)).toThrow(
        expect.objectContaining({ code: "invalid_argument" }),
      );
    },
  );
});
