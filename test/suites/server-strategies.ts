// A busy thread and cancelling, with the run on one server and the request on the same or another.
import { describe, expect, it } from "vitest";
import { COORDINATIONS, chatServer, oneServer, reading, shownBy } from "../support/classic.js";
import type { Harness } from "../support/harness.js";
import { collect, PATIENT, THREAD } from "../support/runs.js";
import { transcript } from "../support/server.js";

const turn = (text) => [`human: ${text}`, `ai: You said: ${text}`];
const CUT_SHORT = ["human: one two", "ai: You said: one"];

export function serverStrategiesSuite(harness: Harness): void {
  describe.each(COORDINATIONS)("%s", (_, saverOf) => {
    describe.each(["the same server", "another server"])("a request to %s", (where) => {
      /** A thread with one finished turn, and a run that waits before the last word of its reply. */
      async function busyThread() {
        const store = await harness.open();
        const owner = chatServer(saverOf(store));
        const chat = where === "the same server" ? owner : chatServer(saverOf(store));
        await owner.wait("Hi");
        const { runId, open } = await owner.startUntil("one two", "two");
        const [own, watcher] = [owner, chat].map((server) => reading(server.join(runId)));
        await watcher.until("one");
        const ended = async () => {
          open();
          await Promise.all([own.done, watcher.done]);
          expect([...owner.errors, ...chat.errors]).toEqual([]);
          return [own.frames, watcher.frames];
        };
        return { store, chat, runId, open, ended };
      }

      it("is rejected, and changes nothing", async () => {
        const { chat, ended } = await busyThread();
        const refusal = { status: 409, message: expect.stringContaining("thread_busy") };
        await expect(chat.start("Next", { multitaskStrategy: "reject" })).rejects.toMatchObject(refusal);
        await ended();
        expect(await chat.saved()).toEqual([...turn("Hi"), ...turn("one two")]);
        expect(await chat.statuses()).toEqual(["success", "success"]);
      });

      it("is queued, in order, and can be cancelled while it waits", async () => {
        const { chat, ended } = await busyThread();
        const queued = [await chat.start("A"), await chat.start("B"), await chat.start("C")];
        const [second, last] = [reading(chat.join(queued[1])), reading(chat.join(queued[2]))];
        const pending = await chat.runs.list(THREAD, { status: "pending" });
        expect(pending.flatMap(({ kwargs }) => transcript(kwargs.input))).toEqual(["human: C", "human: B", "human: A"]);
        await chat.runs.cancel(THREAD, queued[1]);
        expect((await second.done).at(-1).data.status).toBe("interrupted");
        await ended();
        expect((await shownBy(await last.done)).at(-1)).toEqual(["Hi", "one two", "A", "C"].flatMap(turn));
        expect(await chat.statuses()).toEqual(["success", "success", "success", "interrupted", "success"]);
      });

      it("interrupts the run and the queue, and keeps the reply so far", async () => {
        const { chat, ended } = await busyThread();
        await chat.start("Queued");
        const expected = [...turn("Hi"), ...CUT_SHORT, ...turn("Next")];
        expect(transcript(await chat.wait("Next", { multitaskStrategy: "interrupt" }))).toEqual(expected);
        for (const frames of await ended()) {
          expect(frames.at(-1).data.status).toBe("interrupted");
          expect((await shownBy(frames)).at(-1).slice(0, 4)).toEqual(expected.slice(0, 4));
        }
        expect(await chat.saved()).toEqual(expected);
        expect(await chat.statuses()).toEqual(["success", "interrupted", "interrupted", "success"]);
      });

      it("rolls the run and the queue back", async () => {
        const { store, chat, runId, ended } = await busyThread();
        await chat.start("Queued");
        const expected = [...turn("Hi"), ...turn("Next")];
        expect(transcript(await chat.wait("Next", { multitaskStrategy: "rollback" }))).toEqual(expected);
        await ended();
        expect(JSON.stringify(await chat.client.threads.getHistory(THREAD, { limit: 100 }))).not.toContain("one two");
        await expect(chat.statusOf(runId)).rejects.toMatchObject({ status: 404 });
        expect(await chat.statuses()).toEqual(["success", "success"]);
        expect((await store.saver().verify(THREAD)).problems).toEqual([]);
      });

      it("rolls the run back for a request that names one of its checkpoints", async () => {
        const { chat, ended } = await busyThread();
        const { checkpoint } = await chat.client.threads.getState(THREAD);
        const values = await chat.wait("Next", { multitaskStrategy: "rollback", checkpoint });
        expect(transcript(values)).toEqual([...turn("Hi"), ...turn("Next")]);
        await ended();
      });

      it("cancels the run, whose readers end with the reply that is saved", async () => {
        const { chat, runId, ended } = await busyThread();
        await chat.runs.cancel(THREAD, runId, true);
        const { values, next } = await chat.client.threads.getState(THREAD);
        expect([transcript(values), next]).toEqual([[...turn("Hi"), ...CUT_SHORT], []]);
        expect(values.messages.at(-1).response_metadata.stopped).toBe(true);
        for (const frames of await ended()) {
          expect((await shownBy(frames)).at(-1)).toEqual(transcript(values));
          expect(frames.find(({ event }) => event === "messages").data[0].id).toBe(values.messages.at(-1).id);
          expect(frames.at(-1).data.status).toBe("interrupted");
        }
        await chat.runs.cancel(THREAD, runId);
        expect(transcript(await chat.wait("Next"))).toEqual([...transcript(values), ...turn("Next")]);
        expect(await chat.statuses()).toEqual(["success", "interrupted", "success"]);
      });

      it("cancels the run with a rollback, and the queue goes on", async () => {
        const { chat, runId, ended } = await busyThread();
        const queued = await chat.start("Queued");
        await chat.runs.cancel(THREAD, runId, true, "rollback");
        for (const frames of await ended()) {
          expect(frames.at(-1).data.status).toBe("interrupted");
          expect((await shownBy(frames)).at(-1).join()).not.toContain("one");
        }
        expect(transcript(await chat.runs.join(THREAD, queued))).toEqual([...turn("Hi"), ...turn("Queued")]);
      });
    });

    it("runs each of many simultaneous requests once", async () => {
      const store = await harness.open();
      const servers = [chatServer(saverOf(store)), chatServer(saverOf(store))];
      const texts = ["a", "b", "c", "d", "e", "f"];
      const results = await Promise.all(texts.map((text, i) => servers[i % 2].wait(text)));
      for (const [i, values] of results.entries()) expect(transcript(values)).toContain(turn(texts[i])[1]);
      const saved = await servers[0].saved();
      const order = saved.filter((_, i) => i % 2 === 0).map((line) => line.at(-1));
      expect([saved, order.toSorted((a, b) => a.localeCompare(b))]).toEqual([order.flatMap(turn), texts]);
      expect(servers.flatMap(({ errors }) => errors)).toEqual([]);
    });

    it("accepts one of several simultaneous requests that reject", async () => {
      const store = await harness.open();
      let open;
      const opened = new Promise((resolve) => (open = resolve));
      const servers = [0, 1, 2].map(() => chatServer(saverOf(store), { hook: () => opened }));
      const results = await Promise.allSettled(
        servers.map((chat) => chat.start("Hi", { multitaskStrategy: "reject" })),
      );
      open();
      expect(results.map(({ reason }) => reason?.status ?? 200).sort((a, b) => a - b)).toEqual([200, 409, 409]);
      await expect.poll(servers[0].statuses, PATIENT).toEqual(["success"]);
    });
  });

  describe("a client that leaves", () => {
    async function leave(how, onDisconnect) {
      const chat = await oneServer(harness);
      const gate = chat.hold("two");
      const left = new AbortController();
      const options = { onDisconnect, signal: left.signal };
      const call = how === "stream" ? collect(chat.stream("one two", options)) : chat.wait("one two", options);
      await gate.reached;
      const [{ run_id }] = await chat.runs.list(THREAD);
      const watcher = reading(chat.join(run_id));
      await watcher.until("one");
      left.abort();
      call.catch(() => {});
      return { chat, gate, watcher };
    }

    it.each(["stream", "wait"])("a %s lets the run go on", async (how) => {
      const { chat, gate, watcher } = await leave(how, undefined);
      expect(await chat.statuses()).toEqual(["running"]);
      gate.open();
      await watcher.done;
      expect(await chat.saved()).toEqual(turn("one two"));
    });

    it.each(["stream", "wait"])("a %s can cancel the run, and at once read the kept reply", async (how) => {
      const { chat, gate, watcher } = await leave(how, "cancel");
      expect(await chat.saved()).toEqual(CUT_SHORT);
      gate.open();
      expect((await watcher.done).at(-1).data.status).toBe("interrupted");
    });

    it("a rejoined stream can cancel the run", async () => {
      const chat = await oneServer(harness);
      const { runId } = await chat.startUntil("one two", "two");
      const left = new AbortController();
      await reading(chat.join(runId, { cancelOnDisconnect: true, signal: left.signal })).until("one");
      left.abort();
      await expect.poll(chat.saved, PATIENT).toEqual(CUT_SHORT);
    });
  });

  it("shows the kept reply to a read that follows a cancel without waiting, as useStream's does", async () => {
    const chat = await oneServer(harness);
    const { runId } = await chat.startUntil("one two", "two");
    const watcher = reading(chat.join(runId));
    await watcher.until("one");
    const [, saved, [latest]] = await Promise.all([
      chat.runs.cancel(THREAD, runId),
      chat.saved(),
      chat.client.threads.getHistory(THREAD),
    ]);
    expect([saved, transcript(latest.values)]).toEqual([CUT_SHORT, CUT_SHORT]);
    await watcher.done;
  });

  it("leaves an interrupt open when its finished run is cancelled", async () => {
    const chat = await oneServer(harness);
    const runId = await chat.start("pay");
    await chat.runs.join(THREAD, runId);
    await chat.runs.cancel(THREAD, runId);
    expect(transcript(await chat.wait(null, { command: { resume: "yes" } })).at(-1)).toBe("ai: Result: yes");
  });

  it("refuses to roll back a run that has ended", async () => {
    const chat = await oneServer(harness);
    const runId = await chat.start("Hi");
    await chat.runs.join(THREAD, runId);
    const refusal = { status: 409, message: expect.stringContaining("cannot be rolled back") };
    await expect(chat.runs.cancel(THREAD, runId, true, "rollback")).rejects.toMatchObject(refusal);
    expect([await chat.saved(), await chat.statuses()]).toEqual([turn("Hi"), ["success"]]);
  });

  it("leaves an empty thread when its first run is rolled back", async () => {
    const chat = await oneServer(harness);
    const { runId } = await chat.startUntil("one two", "two");
    await chat.runs.cancel(THREAD, runId, true, "rollback");
    expect([await chat.saved(), await chat.statuses()]).toEqual([[], []]);
    expect(transcript(await chat.wait("Hi"))).toEqual(turn("Hi"));
  });
}
