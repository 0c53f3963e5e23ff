import { describe, expect, it, onTestFinished, vi } from "vitest";
import type { Harness } from "../support/harness.js";

const NOW = { wait: false };
const WAIT = { wait: true };

/** The locks and notices of a backend. */
export function coordinationSuite(harness: Harness): void {
  async function twoUsers() {
    const store = await harness.open();
    return [store.backend(), store.backend()];
  }

  if (harness.name === "D1") {
    it("offers neither, since Workers share no memory", async () => {
      const [{ locks, notices }] = await twoUsers();
      expect([locks, notices]).toEqual([undefined, undefined]);
    });
    return;
  }

  describe("locks", () => {
    it("keep out another user of the store until released", async () => {
      const [a, b] = await twoUsers();
      for (let round = 0; round < 50; round++) {
        expect(await b.locks.isHeld("x")).toBe(false);
        const release = await a.locks.acquire("x", NOW);
        expect(await b.locks.isHeld("x")).toBe(true);
        expect(await b.locks.acquire("x", NOW)).toBeUndefined();
        release();
        const releaseAgain = await b.locks.acquire("x", NOW);
        expect(releaseAgain).toBeTypeOf("function");
        releaseAgain();
      }
    });

    it("are separate for each name and each store", async () => {
      const [[a], [other]] = [await twoUsers(), await twoUsers()];
      const names = ["x", "X", "-x", "", "\ud800", "\ud801", "\ufffd"];
      const releases = await Promise.all([a, other].flatMap(({ locks }) => names.map((n) => locks.acquire(n, NOW))));
      expect(releases).not.toContain(undefined);
      for (const release of releases) release();
    });

    it("serve waiters one at a time, in order", async () => {
      const [a, b] = await twoUsers();
      const events = [];
      const release = await a.locks.acquire("x", WAIT);
      const waiters = [b, a, b].map(async ({ locks }, index) => {
        const done = await locks.acquire("x", WAIT);
        events.push(`in ${index}`);
        await locks.isHeld("x");
        events.push(`out ${index}`);
        done();
      });
      await a.locks.isHeld("x");
      expect(events).toEqual([]);
      release();
      await Promise.all(waiters);
      expect(events).toEqual(["in 0", "out 0", "in 1", "out 1", "in 2", "out 2"]);
    });

    it("pass over a waiter that gave up", async () => {
      const [a, b] = await twoUsers();
      const controller = new AbortController();
      const release = await a.locks.acquire("x", WAIT);
      const quitter = b.locks.acquire("x", { wait: true, signal: controller.signal });
      const patient = b.locks.acquire("x", WAIT);
      await a.locks.isHeld("x");
      controller.abort();
      await expect(quitter).rejects.toMatchObject({ name: "AbortError" });
      release();
      (await patient)();
      expect(await a.locks.isHeld("x")).toBe(false);
    });

    it.each([true, false])("refuse a signal that has already aborted (wait: %s)", async (wait) => {
      const [{ locks }] = await twoUsers();
      const signal = AbortSignal.abort();
      await expect(locks.acquire("x", { wait, signal })).rejects.toMatchObject({ name: "AbortError" });
      expect(await locks.isHeld("x")).toBe(false);
    });

    it("stay held through a late abort, and through the last holder's second release", async () => {
      const [a, b] = await twoUsers();
      const controller = new AbortController();
      const first = await a.locks.acquire("x", WAIT);
      const waiting = b.locks.acquire("x", { wait: true, signal: controller.signal });
      first();
      const second = await waiting;
      first();
      controller.abort();
      expect(await a.locks.isHeld("x")).toBe(true);
      second();
    });
  });

  if (harness.name.startsWith("IndexedDB")) {
    it("lets a lock be stolen ahead of its waiters, and tells only the holder that lost it", async () => {
      const [a, b] = await twoUsers();
      const events = [];
      const first = await a.locks.acquire("x", { wait: true, onLost: () => events.push("first lost") });
      const waiter = a.locks.acquire("x", WAIT).finally(() => events.push("waiter in"));
      await a.locks.isHeld("x");
      const thief = await b.locks.steal("x", { onLost: () => events.push("thief lost") });
      await expect.poll(() => events).toEqual(["first lost"]);
      first();
      expect([await a.locks.isHeld("x"), events]).toEqual([true, ["first lost"]]);
      thief();
      (await waiter)();
      expect(events).toEqual(["first lost", "waiter in"]);
    });
  }

  describe("notices", () => {
    function listen(backend) {
      const heard = [];
      const stop = backend.notices.listen((threadId) => heard.push(threadId));
      onTestFinished(stop);
      return { heard, stop };
    }
    const until = (check) => vi.waitFor(check, { timeout: 30_000, interval: 5 });

    it("reach every user of the store, the sender included", async () => {
      const [a, b] = await twoUsers();
      const listeners = [listen(a), listen(b)];
      a.notices.send("one");
      a.notices.send("\ud800");
      await until(() => expect(listeners.map(({ heard }) => heard)).toEqual(listeners.map(() => ["one", "\ud800"])));
    });

    it("reach neither another store nor a listener that stopped", async () => {
      const [[a, b], [other]] = [await twoUsers(), await twoUsers()];
      const [stopped, stranger, witness] = [listen(b), listen(other), listen(b)];
      stopped.stop();
      a.notices.send("one");
      await until(() => expect(witness.heard).toEqual(["one"]));
      expect([stopped.heard, stranger.heard]).toEqual([[], []]);
    });
  });
}
