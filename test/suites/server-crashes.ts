// Runs whose server dies.
import { describe, expect, it } from "vitest";
import { chatServer, mortalServer, reading, shownBy } from "../support/classic.js";
import type { Harness } from "../support/harness.js";
import { atEveryCommit, collect, CONFIG, PATIENT, THREAD } from "../support/runs.js";
import { backgroundWork, transcript } from "../support/server.js";

const turn = (text) => [`human: ${text}`, `ai: You said: ${text}`];

/** Reads the thread without a server, which would continue its runs. */
async function stored({ graph }) {
  return transcript((await graph.getState(CONFIG)).values);
}

export function serverCrashesSuite(harness: Harness): void {
  const ASKS = {
    "its state": (chat) => chat.client.threads.getState(THREAD),
    "its history": (chat) => chat.client.threads.getHistory(THREAD),
    "its record": (chat) => chat.client.threads.get(THREAD),
    "its runs": (chat) => chat.runs.list(THREAD),
    "the run": (chat, runId) => chat.runs.get(THREAD, runId),
    "the run's result": (chat, runId) => chat.runs.join(THREAD, runId),
    "its recovery": (chat) => chat.server.recover(THREAD),
  };

  it.each(Object.keys(ASKS))("continues a crashed run and its queue when asked for %s", async (ask) => {
    const store = await harness.open();
    const doomed = mortalServer(store);
    const { runId } = await doomed.startUntil("one two", "two");
    await doomed.start("Queued");
    await doomed.crash();
    const chat = chatServer(store.saver());
    await ASKS[ask](chat, runId);
    await expect.poll(() => stored(chat), PATIENT).toEqual([...turn("one two"), ...turn("Queued")]);
    await expect.poll(chat.statuses, PATIENT).toEqual(["success", "success"]);
    expect(chat.errors).toEqual([]);
  });

  it("continues each run with the config that it was started with, and the new server's context", async () => {
    const store = await harness.open();
    const options = (name, recursion_limit) => ({
      config: { configurable: { model: name }, tags: [name], recursion_limit },
      context: { user: name, key: "forged" },
    });
    const doomed = mortalServer(store, { context: { key: "old" } });
    await doomed.startUntil("one two", "two", options("first", 7));
    await doomed.start("Queued", options("second", 8));
    await doomed.crash();
    const seen = [];
    const hook = (point, { configurable, context, tags, recursionLimit }) =>
      point === "model" && seen.push([configurable.model, tags, recursionLimit, context]);
    const chat = chatServer(store.saver(), { hook, context: { key: "new" } });
    await chat.wait("Third", options("third", 9));
    expect(seen).toEqual(["first", "second", "third"].map((user, i) => [user, [user], 7 + i, { user, key: "new" }]));
  });

  it("never shows a reader the dead run's text beside the new", async () => {
    const store = await harness.open();
    const doomed = mortalServer(store);
    const { runId } = await doomed.startUntil("one two", "two");
    const chat = chatServer(store.saver());
    const watcher = reading(chat.join(runId));
    await watcher.until("one");
    const before = [...watcher.frames];
    const gate = chat.hold("two");
    await doomed.crash();
    await gate.reached;
    const late = reading(chat.join(runId, { lastEventId: "-1" }));
    const rest = reading(chat.join(runId, { lastEventId: before.at(-1).id }));
    await Promise.all([late.until("oneYou said: one"), rest.until("one")]);
    gate.open();
    const frames = await watcher.done;
    expect([await late.done, [...before, ...(await rest.done)]]).toEqual([frames, frames]);
    const shown = await shownBy(frames);
    for (const lines of shown) expect(turn("one two").join().startsWith(lines.join()), lines.join()).toBe(true);
    expect(shown.at(-1)).toEqual(turn("one two"));
  });

  it.each([
    ["interrupt", ["human: one two", "ai: You said: one", ...turn("Next")]],
    ["rollback", turn("Next")],
    ["enqueue", [...turn("one two"), ...turn("Next")]],
  ])("applies the strategy %s to a crashed run", async (multitaskStrategy, expected) => {
    const store = await harness.open();
    const doomed = mortalServer(store);
    const { runId } = await doomed.startUntil("one two", "two");
    // A reader in another process shows that the words have been stored.
    const left = new AbortController();
    await reading(chatServer(store.saver()).join(runId, { signal: left.signal })).until("one");
    left.abort();
    await doomed.crash();
    expect(transcript(await chatServer(store.saver()).wait("Next", { multitaskStrategy }))).toEqual(expected);
  });

  it("fails a run that keeps crashing, and goes on with the queue", async () => {
    const store = await harness.open();
    const first = mortalServer(store);
    await first.startUntil("one two", "two");
    const queued = await first.start("Queued");
    await first.crash();
    const second = mortalServer(store, { maxRecoveries: 1 });
    const gate = second.hold("two");
    let isReached = false;
    void gate.reached.then(() => (isReached = true));
    // A browser frees the dead run's lock a moment later, so the first request may still find it held.
    await expect.poll(async () => (await second.statuses(), isReached), PATIENT).toBe(true);
    await second.crash();
    gate.open();
    const chat = chatServer(store.saver(), { maxRecoveries: 1 });
    expect(transcript(await chat.runs.join(THREAD, queued)).slice(-2)).toEqual(turn("Queued"));
    expect(await chat.statuses()).toEqual(["error", "success"]);
  });

  describe("a crash at any commit", () => {
    /** Plays on a server that dies. `play` notes what was acknowledged, and `check` gets the thread after its recovery. */
    const sweep = (play, check) =>
      atEveryCommit(harness, async (store, dying) => {
        const acknowledged = [];
        const setUp = store.saver();
        await chatServer(setUp).wait("Hi");
        await setUp.close();
        const gates = [];
        await dying(async (saver) => {
          const { waitUntil, settled } = backgroundWork();
          const chat = chatServer(saver, { retry: false, waitUntil });
          const hold = (word) => gates[gates.push(chat.hold(word)) - 1];
          try {
            await play({ ...chat, hold }, acknowledged);
          } finally {
            for (const gate of gates) gate.open();
            await saver.close();
            await settled();
          }
        });
        const chat = chatServer(store.saver());
        await chat.server.recover(THREAD);
        const saved = await chat.saved();
        expect(saved.slice(0, 2)).toEqual(turn("Hi"));
        check(saved.slice(2), acknowledged);
        expect((await chat.statuses()).filter((status) => /pending|running/.test(status))).toEqual([]);
        // A stop that died before it had saved the reply leaves that to the next input.
        const after = transcript(await chat.wait("Last"));
        expect([after.slice(0, saved.length), after.slice(-2)]).toEqual([saved, turn("Last")]);
        check(after.slice(2, -2), acknowledged);
        expect(chat.errors).toEqual([]);
      });

    /** Starts a run, and waits until it is at its last word or its server has died. */
    async function midReply(chat, acknowledged) {
      const gate = chat.hold("two");
      const runId = await chat.start("one two");
      acknowledged.push("first");
      const left = new AbortController();
      await Promise.race([gate.reached, collect(chat.join(runId, { signal: left.signal }))]).finally(() =>
        left.abort(),
      );
      return { runId, open: gate.open };
    }

    it("loses no acknowledged run, and repeats none", () =>
      sweep(
        async (chat, acknowledged) => {
          const { open } = await midReply(chat, acknowledged);
          const queued = await chat.start("Queued");
          acknowledged.push("queued");
          open();
          await chat.runs.join(THREAD, queued);
        },
        (saved, acknowledged) => {
          const all = [...turn("one two"), ...turn("Queued")];
          expect([0, 2, 4].slice(acknowledged.length).map((length) => all.slice(0, length))).toContainEqual(saved);
        },
      ));

    const CUT = /^human: one two(,ai: You( said:( one)?)?)?/.source;
    const WHOLE = `^${turn("one two").join()}`;
    const NEXT = turn("Next").join();

    it.each([
      ["a cancel", (chat, runId) => chat.runs.cancel(THREAD, runId), `${CUT}$`],
      ["a rollback", (chat, runId) => chat.runs.cancel(THREAD, runId, true, "rollback"), "^$"],
      ["a run that interrupts", (chat) => chat.wait("Next", { multitaskStrategy: "interrupt" }), `${CUT},${NEXT}$`],
      ["a run that rolls back", (chat) => chat.wait("Next", { multitaskStrategy: "rollback" }), `^${NEXT}$`],
    ])("of %s leaves a sound thread", (_, act, done) =>
      sweep(
        async (chat, acknowledged) => {
          await act(chat, (await midReply(chat, acknowledged)).runId);
          acknowledged.push("second");
        },
        (saved, acknowledged) => {
          const unsure = [`${WHOLE}$`, `${CUT}$`, "^$"];
          expect(saved.join()).toMatch(new RegExp([done, ...(acknowledged.length < 2 ? unsure : [])].join("|")));
        },
      ),
    );
  });
}
