import { EdgeSaver } from "langgraph-checkpoint-edge";
import { MemorySaver } from "@langchain/langgraph/web";
import { expect, it } from "vitest";
import { sleep } from "../../src/base/backoff.js";
import { allRows, textOf, wrapBackend } from "../support/backends.js";
import { text } from "../support/checkpoints.js";
import type { Harness } from "../support/harness.js";
import { CHAT, HI, keepingLogs, logRows, pausingChat, REPLY, reader, screenOf } from "../support/readers.js";
import { chain, collect, expireLease, gate, mortal, opener, PATIENT, THREAD } from "../support/runs.js";
import { seeded } from "../support/seeded.js";
import { streamingChat, WORDS } from "../support/streaming-chat.js";

const isFlush = ({ puts }) => puts.some(({ key }) => /^t \S+ e /.test(key));
const tokensOf = (events) => events.flatMap(({ mode, data }) => (mode === "messages" ? [data[0].text] : []));

/** Opens a reader whose reads can be held up, as a slow network does. */
function laggingReader(store, open) {
  const backend = store.backend();
  let held: ReturnType<typeof gate> | undefined;
  const read = async (request) => (await held?.pass(), backend.read(request));
  const thread = open({}, new EdgeSaver(wrapBackend(backend, { read })));
  return { ...reader(thread), hold: () => (held = gate()).reached, release: () => held.open() };
}

export function runBackgroundFaultsSuite(harness: Harness): void {
  it.each([
    ["fails", false],
    ["takes effect but loses its reply", true],
  ])("leaves no gap when a flush %s", async (_, lands) => {
    const store = await harness.open();
    const backend = store.backend();
    const [second, last] = [gate(), gate()];
    const open = opener(
      store,
      streamingChat((index) => (index === 1 ? second.pass() : index === 3 && last.pass())),
    );
    let flushes = 0;
    const commit = async (change) => {
      // The log is kept, so that the reader need not be quicker than its grace period.
      if (change.puts.length === 0) throw new Error("Kept.");
      if (!isFlush(change) || ++flushes > 1) return backend.commit(change);
      if (lands) await backend.commit(change).then(() => elsewhere.shows(["Hi", "One "]));
      second.open();
      await last.reached;
      throw new Error("The connection was lost.");
    };
    const thread = open({}, new EdgeSaver(wrapBackend(backend, { commit, classify: () => "permanent" })));
    await thread.start(HI);
    const elsewhere = reader(open());
    await elsewhere.shows(["Hi", "One two three "]);
    last.open();
    expect(tokensOf(await elsewhere.done)).toEqual(WORDS);
  });

  it("tries a failed flush again while the model is silent", async () => {
    const store = await harness.open();
    const backend = store.backend();
    const { middle, builder } = pausingChat();
    let failures = 0;
    const commit = (change) =>
      isFlush(change) && failures++ < 2 ? Promise.reject(new Error("Unavailable.")) : backend.commit(change);
    const open = opener(store, builder);
    await open({}, new EdgeSaver(wrapBackend(backend, { commit, classify: () => "permanent" }))).start(HI);
    const elsewhere = reader(open());
    await elsewhere.shows(["Hi", "One two "]);
    middle.open();
    await elsewhere.done;
  });

  it("recovers a run that died in the middle of its first, large batch", async () => {
    const store = await harness.open();
    const limits = { ...store.backend().limits, batchBytes: 70_000 };
    const cut = (backend, commit = backend.commit.bind(backend)) => wrapBackend(backend, { limits, commit });
    const [first, second] = [gate(), gate()];
    let calls = 0;
    const open = opener(
      store,
      chain({
        a: (config) => (config.writer(calls ? "short" : "x".repeat(200_000)), (calls++ ? second : first).pass()),
      }),
    );
    const backend = store.backend();
    let flushes = 0;
    const victim = mortal({
      ...store,
      backend: () =>
        cut(backend, async (change) => {
          const applied = await backend.commit(change);
          if (isFlush(change) && ++flushes === 3) {
            victim.die();
            first.open();
          }
          return applied;
        }),
    });
    await (await open({}, victim.saver).start({ log: [] })).done;
    await expireLease(store.saver());
    const recovered = open().recover();
    const elsewhere = reader(open());
    await expect.poll(() => elsewhere.events.at(-1)?.data, PATIENT).toBe("short");
    await expect.poll(async () => (await logRows(store)).length, PATIENT).toBeLessThan(4);
    second.open();
    await recovered;
    expect((await elsewhere.done).at(-1).data.state).toBe("idle");
  });

  it.each([
    ["start", async (thread) => (await thread.start(HI), collect(thread.join()))],
    ["invoke", (thread) => thread.invoke(HI)],
  ])("gives a reader the last words of a run when %s makes another between two polls", async (_, next) => {
    const store = await harness.open();
    const { middle, builder } = pausingChat();
    const open = opener(store, builder);
    const thread = open({}, keepingLogs(store));
    const { runId } = await thread.start(HI);
    const elsewhere = laggingReader(store, open);
    await elsewhere.shows(["Hi", "One two "]);
    await elsewhere.hold();
    middle.open();
    await next(thread);
    elsewhere.release();
    const events = await elsewhere.done;
    expect(tokensOf(events)).toEqual(WORDS);
    expect(events.at(-1)).toMatchObject({ runId, data: { state: "idle" } });
  });

  it("ends its readers when the thread is deleted, even if it has begun again", async () => {
    const store = await harness.open();
    const open = opener(store, pausingChat().builder);
    const thread = open();
    await thread.start(HI);
    const [elsewhere, lagging] = [reader(open()), laggingReader(store, open)];
    for (const each of [elsewhere, lagging]) await each.shows(["Hi", "One two "]);
    await lagging.hold();
    await store.saver().deleteThread(THREAD);
    expect((await elsewhere.done).at(-1).data.state).toBe("empty");
    await thread.stop();
    expect(await logRows(store)).toEqual([]);

    const other = pausingChat({ words: ["Other ", "words ", "here."] });
    const again = opener(store, other.builder);
    await again().start(HI);
    const fresh = reader(again());
    await fresh.shows(["Hi", "Other words "]);
    other.middle.open();
    await fresh.done;
    lagging.release();
    expect(tokensOf(await lagging.done)).toEqual(["One ", "two "]);
  });

  it.each([
    ["encryption", { saver: { encryption: { key: seeded(1).bytes(32) } } }],
    ["a serde", { saver: { serde: new MemorySaver().serde } }],
    ["small limits", { backend: { limits: { valueBytes: 2048, batchBytes: 16_384, batchRows: 16 } } }],
    ["a slow store", { delayMs: 30 }],
    ["async durability on a slow store", { delayMs: 30, config: { durability: "async" } }],
    ["exit durability", { config: { durability: "exit" } }],
  ])("streams, stops, resumes and leaves nothing behind with %s", async (_, { saver, backend, delayMs, config }) => {
    const store = await harness.open();
    const connect = () => {
      const inner = store.backend();
      const slow = (name) => async (request) => (delayMs && (await sleep(delayMs)), inner[name](request));
      const limits = { ...inner.limits, ...backend?.limits };
      return new EdgeSaver(wrapBackend(inner, { limits, read: slow("read"), commit: slow("commit") }), saver);
    };
    let calls = 0;
    const builder = streamingChat((index) => index === 2 && ++calls % 2 === 1 && gate().pass());
    const open = () => opener(store, builder)(CHAT, connect());
    const long = "Hi ".repeat(5000);
    const thread = open();

    await thread.start({ messages: long }, config);
    const first = reader(open());
    await first.shows([long, "One two "]);
    const bytes = (await logRows(store)).map(textOf).join("");
    if (saver?.encryption) expect(bytes).not.toContain("One ");
    await open().stop();
    expect((await first.done).at(-1).data.state).toBe("stopped");
    await thread.start(null, config);
    expect(screenOf(await collect(open().join()))).toEqual([long, REPLY]);

    await thread.start(HI, config);
    await reader(open()).shows([long, REPLY, "Hi", "One two "]);
    await open().stop({ keepReply: true });
    const { done } = await thread.start(HI, config);
    expect(screenOf(await collect(open().join()))).toEqual([long, REPLY, "Hi", "One two ", "Hi", REPLY]);
    await done;
    expect(await logRows(store)).toEqual([]);
    expect((await connect().verify(THREAD)).problems).toEqual([]);
  });

  it("counts a log and a queued request, prunes beside them, and deletes them with the thread", async () => {
    const store = await harness.open();
    const saver = store.saver();
    const [middle, last] = [gate(), gate()];
    const pause = (index) => (index === 2 ? middle.pass() : index === 4 && last.pass());
    const open = opener(store, streamingChat(pause, { words: [...WORDS, "!"] }));
    const { done } = await open().start(HI);
    const elsewhere = reader(open());
    await elsewhere.shows(["Hi", "One two "]);
    const large = text(1, 2_500_000);
    const leaving = new AbortController();
    const dropped = await open().start({ messages: large }, { signal: leaving.signal });
    await saver.pruneThread(THREAD, { keepLast: 1 });
    expect((await saver.verify(THREAD)).problems).toEqual([]);
    // No compression halves random letters.
    expect((await saver.usage(THREAD)).bytes).toBeGreaterThan(large.length / 2);
    leaving.abort();
    await dropped.done;
    expect((await saver.usage(THREAD)).bytes).toBeLessThan(10_000);

    const kept = await open().start({ messages: large });
    await saver.pruneThread(THREAD, { keepLast: 1 });
    middle.open();
    // The run is held until the reader has its words, since the large run after it can block the process until the log is gone.
    await elsewhere.shows(["Hi", REPLY]);
    expect(tokensOf(elsewhere.events)).toEqual(WORDS);
    last.open();
    expect(screenOf(await elsewhere.done)).toEqual(["Hi", `${REPLY}!`]);
    await Promise.all([done, kept.done]);
    expect(screenOf(await collect(open().join()))[2] === large).toBe(true);
    await saver.deleteThread(THREAD);
    expect((await allRows(store.backend())).filter(({ key }) => key.startsWith("t "))).toEqual([]);
  });

  it("streams the rest of a crashed run to its readers when new input supersedes it", async () => {
    const store = await harness.open();
    const { middle, builder } = pausingChat();
    const victim = mortal(store);
    const open = opener(store, builder);
    const crashed = await open({}, victim.saver).start(HI);
    const elsewhere = reader(open());
    await elsewhere.shows(["Hi", "One two "]);
    victim.die();
    middle.open();
    await crashed.done;
    await expireLease(store.saver());
    // Its logs are deleted only once the reader is done, so that the reader need not be quicker than their grace period.
    const backend = store.backend();
    const commit = async (change) => (change.puts.length > 0 || (await elsewhere.done), backend.commit(change));
    const next = open(CHAT, new EdgeSaver(wrapBackend(backend, { commit })));
    const { done } = await next.start({ messages: "More" });
    expect(screenOf(await collect(next.join()))).toEqual(["Hi", REPLY, "More", REPLY]);
    const events = await elsewhere.done;
    expect(tokensOf(events.slice(events.findIndex(({ mode }) => mode === "restart")))).toEqual(WORDS);
    expect(events.at(-1)).toMatchObject({ runId: crashed.runId, data: { state: "idle" } });
    await done;
    expect(await logRows(store)).toEqual([]);
  });
}
