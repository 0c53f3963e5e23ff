import { Command } from "@langchain/langgraph/web";
import { durableThread, interrupt } from "langgraph-checkpoint-edge/agent";
import { describe, expect, it } from "vitest";
import { allKeys } from "../support/backends.js";
import { assertSameMessages, chat, expectedMessages } from "../support/chat-workload.js";
import {
  at,
  collect,
  contentsOf,
  exportBytes,
  listIds,
  put,
  putChain,
  text,
  threadIds,
  valuesAt,
  whole,
} from "../support/checkpoints.js";
import type { Harness } from "../support/harness.js";
import { chain } from "../support/runs.js";
import {
  everythingIn,
  expectLevel,
  freshDevice,
  metadataOf,
  NOTHING,
  OFFLINE,
  ONLINE,
  openWorld,
  said,
  say,
  syncAll,
} from "../support/sync.js";

export function syncSuite(harness: Harness): void {
  describe(`sync on ${harness.name}`, () => {
    it.each([{}, { ids: "reducer" }, { delta: true }])(
      "takes turns from every side to every other, with %o",
      async (options) => {
        const { hub, a, b } = await openWorld(harness);
        await chat(a.saver, options).play(2);
        expect(await a.sync()).toEqual({ ...NOTHING, pushed: ["chat"] });
        expect(await b.sync()).toEqual({ ...NOTHING, pulled: ["chat"] });
        await chat(b.saver, options).turn(3);
        await b.sync();
        await chat(hub.saver, options).turn(4);
        await a.sync();
        await chat(a.saver, options).turn(5);
        await syncAll(a, b);
        assertSameMessages(await chat(b.saver, options).read(), expectedMessages(5, options));
        await expectLevel(hub, a, b);
        for (const device of [a, b]) expect([await device.sync(), device.requests.length]).toEqual([NOTHING, 1]);
      },
    );

    it("carries forks, subgraphs, pending writes and an open interrupt", async () => {
      const { hub, a, b } = await openWorld(harness);
      const builder = chain({
        first: null,
        sub: chain({ inner: null, ask: (config) => interrupt(config, "go?") }).compile(),
      });
      const on = ({ saver }) => builder.compile({ checkpointer: saver });
      await on(a).invoke({ log: ["hi"] }, at("t"));
      await syncAll(a, b);
      expect((await on(b).getState(at("t"))).tasks[0].interrupts).toMatchObject([{ value: "go?" }]);
      await on(b).invoke(new Command({ resume: "yes" }), at("t"));
      const early = (await collect(on(b).getStateHistory(at("t")))).at(-2);
      await on(b).invoke(null, await on(b).updateState(early.config, { log: ["fork"] }));
      await syncAll(b, a);
      expect((await on(a).getState(at("t"))).values.log).toContain("fork");
      await expectLevel(hub, a, b);
    });

    it("keeps the order of checkpoints that were made under a slow clock", async () => {
      const { hub, a, b } = await openWorld(harness);
      const first = await put(a.saver, at("t"), "m", { n: 1 });
      await syncAll(a, b);
      await put(b.saver, await put(b.saver, first, "c", { n: 2 }), "b", { n: 3 });
      await syncAll(b, a);
      expect(await listIds(a.saver, at("t"))).toEqual(["b", "c", "m"]);
      await expectLevel(hub, a, b, await freshDevice(hub));
    });

    it("syncs what both sides held before their first sync, the most recently used first", async () => {
      const { hub, a } = await openWorld(harness);
      for (const id of ["h1", "a1", "h2", "a2", "h3", "a3"]) {
        await say(id[0] === "h" ? hub : a, id, id);
        await new Promise((resolve) => setTimeout(resolve, 3));
      }
      expect(await a.sync()).toEqual({ pushed: ["a3", "a2", "a1"], pulled: ["h3", "h2", "h1"], conflicts: [] });
      expect(await threadIds(a.saver)).toEqual(["a3", "h3", "a2", "h2", "a1", "h1"]);
      await expectLevel(hub, a);
    });

    it("syncs copies and imports, and exports nothing of its own", async () => {
      const { hub, a, b } = await openWorld(harness);
      await say(a, "one");
      await a.sync();
      await a.saver.copyThread("t", "copy");
      await b.saver.importThread(await exportBytes(a.saver, "t"), { threadId: "imported" });
      await syncAll(a, b);
      expect(Object.keys(await everythingIn(hub.saver)).sort()).toEqual(["copy", "imported", "t"]);
      await expectLevel(hub, a, b);
    });

    it("hears of a change by a saver that was open before the first sync", async () => {
      const { hub, a, aStore } = await openWorld(harness);
      const other = { saver: aStore.saver() };
      const first = await put(other.saver, at("t"), "c1", { n: 1 });
      await a.sync();
      await put(other.saver, first, "c2", { n: 2 });
      await a.sync();
      expect(await valuesAt(hub.saver, at("t"))).toEqual({ n: 2 });
    });

    it("stores nothing for sync until the first sync", async () => {
      const { a, aStore } = await openWorld(harness);
      await say(a, "one");
      await say(a, "other", "gone");
      await a.saver.deleteThread("gone");
      const ofSync = async () => (await allKeys(aStore.backend())).filter((key) => /^([dy]|t \S+ [muvz]) /.test(key));
      expect(await ofSync()).toEqual([]);
      await a.sync();
      expect(await ofSync()).not.toEqual([]);
    });

    describe("when both sides have gone on", () => {
      it("keeps the hub's version under the id, and the device's as a copy, everywhere", async () => {
        const { hub, a, b } = await openWorld(harness);
        await say(a, "shared");
        await a.saver.updateThread("t", { title: "Trip" });
        await syncAll(a, b);
        await say(a, "from a");
        await say(b, "from b");
        await b.sync();
        const { conflicts, pushed, pulled } = await a.sync();
        const [{ copyId }] = conflicts;
        expect({ conflicts, pushed, pulled }).toEqual({
          conflicts: [{ threadId: "t", copyId }],
          pushed: [copyId],
          pulled: ["t"],
        });
        expect(copyId).toMatch(/^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/);
        await say(a, "more", copyId);
        await syncAll(a, b);
        expect([await said(b), await said(b, copyId)]).toEqual([
          ["shared", "from b"],
          ["shared", "from a", "more"],
        ]);
        expect([await metadataOf(b), await metadataOf(b, copyId)]).toEqual([
          { title: "Trip" },
          { title: "Trip", conflictOf: "t" },
        ]);
        await expectLevel(hub, a, b);
      });

      it("never mixes two answers to one question", async () => {
        const { hub, a, b } = await openWorld(harness, { client: { answerOffline: true } });
        const builder = chain({
          ask: (config) => `${interrupt<string>(config, "first?")} ${interrupt<string>(config, "second?")}`,
        });
        const on = ({ saver }, id = "t") => durableThread(builder.compile({ checkpointer: saver }), id);
        const answer = async (thread, value) => thread.answer({ [(await thread.status()).interrupts[0].id]: value });
        await on(a).invoke({ log: [] });
        await syncAll(a, b);
        a.around = OFFLINE;
        await answer(on(a), "yes");
        a.around = ONLINE;
        await answer(on(b), "no");
        await b.sync();
        const [{ copyId }] = (await a.sync()).conflicts;
        expect((await answer(on(hub), "thanks")).log).toEqual(["no thanks"]);
        expect((await answer(on(hub, copyId), "please")).log).toEqual(["yes please"]);
      });

      it("sees no conflict with a thread that was imported from the hub, but does if a value differs", async () => {
        const { hub, a, b } = await openWorld(harness);
        await chat(hub.saver).play(2);
        for (const { saver } of [a, b]) await saver.importThread(await exportBytes(hub.saver, "chat"));
        await chat(hub.saver).turn(3);
        await put(hub.saver, at("t"), "c1", { n: text(1) });
        await put(b.saver, at("t"), "c1", { n: text(2) });
        expect([(await a.sync()).conflicts, (await b.sync()).conflicts]).toMatchObject([[], [{ threadId: "t" }]]);
        await a.sync();
        await expectLevel(hub, a, b);
      });

      it("sees no conflict with a thread that was imported from the hub, and has gone on", async () => {
        const { hub, a, b } = await openWorld(harness);
        await chat(hub.saver).play(2);
        await b.sync();
        await a.saver.importThread(await exportBytes(hub.saver, "chat"));
        await chat(a.saver).turn(3);
        expect([await a.sync(), await b.sync()]).toEqual([
          { ...NOTHING, pushed: ["chat"] },
          { ...NOTHING, pulled: ["chat"] },
        ]);
        assertSameMessages(await chat(b.saver).read(), expectedMessages(3));
        await expectLevel(hub, a, b);
      });

      it("makes the copy although the metadata is as large as it may be", async () => {
        const { hub, a } = await openWorld(harness);
        await say(a, "from a");
        await a.saver.updateThread("t", { notes: text(1, 16_370) });
        await say(hub, "from the hub");
        const [{ copyId }] = (await a.sync()).conflicts;
        expect(await metadataOf(hub, copyId)).toEqual({ notes: text(1, 16_370), conflictOf: "t" });
      });

      it("keeps both of two threads that began under one id", async () => {
        const { hub, a, b } = await openWorld(harness);
        await say(a, "from a");
        await say(b, "from b");
        await b.sync();
        const [{ copyId }] = (await a.sync()).conflicts;
        expect([await said(hub), await said(hub, copyId)]).toEqual([["from b"], ["from a"]]);
      });

      it.each(["hub", "a"])("sees no conflict with a thread on %s that has only metadata", async (side) => {
        const world = await openWorld(harness);
        const { hub, a } = world;
        await world[side].saver.updateThread("t", { owner: "me" });
        await say(side === "a" ? hub : a, "one");
        expect((await a.sync()).conflicts).toEqual([]);
        expect([await said(hub), await metadataOf(hub)]).toEqual([["one"], { owner: "me" }]);
        await expectLevel(hub, a);
      });
    });

    describe("metadata", () => {
      it("merges field by field, beside turns", async () => {
        const { hub, a, b } = await openWorld(harness);
        await say(a, "one");
        await a.saver.updateThread("t", { title: "Old", pinned: true, colour: "red" });
        await syncAll(a, b);
        await a.saver.updateThread("t", { title: "New", both: "a" });
        await say(b, "two");
        await b.saver.updateThread("t", { pinned: undefined, both: "b" });
        await hub.saver.updateThread("t", { colour: new Date(5) });
        await b.sync();
        expect((await a.sync()).conflicts).toEqual([]);
        await b.sync();
        expect(await metadataOf(a)).toEqual({ title: "New", colour: new Date(5), both: "b" });
        await expectLevel(hub, a, b);
      });

      it.each(["hub", "a"])("follows a field that %s changes and changes back", async (side) => {
        const world = await openWorld(harness);
        for (const pinned of [false, true, false, undefined, true]) {
          await world[side].saver.updateThread("t", { pinned });
          await syncAll(world.a, world.b);
          expect((await metadataOf(world.b)).pinned).toBe(pinned);
        }
      });
    });

    describe("between stores that differ", () => {
      it("needs neither the other's key nor its types", async () => {
        class Money {
          constructor(readonly cents) {}
        }
        const types = [
          {
            name: "Money",
            test: (value) => value instanceof Money,
            encode: ({ cents }) => cents,
            decode: (cents) => new Money(cents),
          },
        ];
        const key = (byte) => ({ encryption: { key: new Uint8Array(32).fill(byte) } });
        const { a, b } = await openWorld(harness, { hub: key(1), a: { ...key(2), types }, b: { types } });
        const first = await put(a.saver, at("t"), "c1", { price: new Money(1) });
        await syncAll(a, b);
        await put(a.saver, first, "c2", { price: new Money(2) });
        await a.saver.updateThread("t", { budget: new Money(3) });
        await syncAll(a, b);
        expect([await valuesAt(b.saver, at("t")), await metadataOf(b)]).toStrictEqual([
          { price: new Money(2) },
          { budget: new Money(3) },
        ]);
      });

      it.each([
        ["a", {}],
        ["hub", {}],
        ["a", { delta: true }],
      ])("keeps a prune on %s to itself, with %o", async (side, options) => {
        const world = await openWorld(harness);
        const { hub, a, b } = world;
        await chat(a.saver, options).play(3);
        await syncAll(a, b);
        await world[side].saver.pruneThread("chat", { keepLast: 1 });
        await chat(a.saver, options).turn(4);
        expect(await a.sync()).toEqual({ ...NOTHING, pushed: ["chat"] });
        await b.sync();
        await chat(b.saver, options).turn(5);
        await syncAll(b, a);
        expect(await listIds(b.saver, whole("chat"))).toHaveLength(25);
        for (const { saver } of [hub, a, b]) {
          assertSameMessages(await chat(saver, options).read(), expectedMessages(5, options));
          expect((await saver.verify("chat")).ok).toBe(true);
        }
      });

      it("applies each side's retention to what arrives", async () => {
        const { hub, a, b } = await openWorld(harness, { a: { retention: { keepLast: 2 } } });
        await putChain(b.saver, "t", 40, { keep: 3 });
        await syncAll(b, a);
        expect([(await listIds(hub.saver, at("t"))).length, await listIds(a.saver, at("t"))]).toEqual([
          40,
          ["c0039", "c0038"],
        ]);
      });

      it("adds to the hub's history what a device kept of turns that it pruned before they were sent", async () => {
        const { hub, a } = await openWorld(harness);
        await chat(a.saver).play(2);
        await a.sync();
        await chat(a.saver).play(5, 3);
        await a.saver.pruneThread("chat", { keepLast: 2 });
        await a.sync();
        expect((await everythingIn(hub.saver)).chat.history).toHaveLength(12);
        assertSameMessages(await chat(hub.saver).read(), expectedMessages(5));
      });

      it("sends the values that a fork needs from what the other side has pruned, and no more", async () => {
        const { hub, a } = await openWorld(harness);
        await putChain(a.saver, "t", 30, { keep: 2, itemLength: 2000 });
        await a.sync();
        await hub.saver.pruneThread("t", { keepLast: 1 });
        const old = at("t", "c0003");
        await put(a.saver, old, "fork", await valuesAt(a.saver, old));
        await a.sync();
        expect(a.bytes).toBeLessThan(10_000);
        const { history } = (await everythingIn(hub.saver)).t;
        expect(history.map(({ checkpoint }) => checkpoint.id)).toEqual(["fork", "c0029"]);
        expect(history[0].checkpoint.channel_values).toEqual(await valuesAt(a.saver, old));
      });

      it("sends a small edit of a large file at about its own size", async () => {
        const { hub, a, b } = await openWorld(harness);
        const file = text(1, 300_000);
        const first = await put(a.saver, at("t"), "c1", { files: { "a.txt": file } });
        await syncAll(a, b);
        const edited = `${file.slice(0, 150_000)}edit${file.slice(150_000)}`;
        await put(a.saver, first, "c2", { files: { "a.txt": edited } });
        for (const device of [a, b]) {
          await device.sync();
          expect(device.bytes).toBeLessThan(8000);
        }
        expect((await valuesAt(b.saver, at("t"))).files["a.txt"] === edited).toBe(true);
        expect(await contentsOf(hub.saver, "t")).toHaveLength(2);
      });
    });
  });
}
