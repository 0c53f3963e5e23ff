import { EdgeStore } from "langgraph-checkpoint-edge";
import { describe, expect, it } from "vitest";
import { text } from "../support/checkpoints.js";
import type { Harness } from "../support/harness.js";
import { meteredSaver } from "../support/probes.js";
import { PATIENT } from "../support/runs.js";
import { decodedRows, leaks, secret } from "../support/secrets.js";
import {
  backUp,
  deviceOf,
  expectLevel,
  freshDevice,
  hubOn,
  itemsIn,
  memorySaver,
  ONLINE,
  openWorld,
  said,
  say,
  syncAll,
} from "../support/sync.js";
import { hashedIndex, keysOf, MINUTE, notes, stopClock, TIGHT } from "./store-support.js";

const NS = ["users", "me"];
const storeOf = ({ saver }, options?) => new EdgeStore(saver, options);
const valueOf = async (side, key = "k") => (await storeOf(side, { ttl: { refreshOnRead: false } }).get(NS, key))?.value;

/** Sync of an `EdgeStore`'s items. */
export function syncItemsSuite(harness: Harness): void {
  describe(`sync of items on ${harness.name}`, () => {
    it("takes puts and deletions from every side to every other, with their times", async () => {
      const { hub, a, b } = await openWorld(harness);
      await storeOf(a).put(NS, "before", { from: "a" });
      await storeOf(hub).put(NS, "old", { from: "hub" });
      await syncAll(a, b);
      await storeOf(b).put(NS, "before", { from: "b", at: new Date(5) });
      await storeOf(hub).put(["odd label \u00e9"], "", { bytes: new Uint8Array([1, 2]) });
      await storeOf(a).delete(NS, "old");
      await syncAll(a, b);
      expect(Object.keys(await itemsIn(a.saver)).sort()).toEqual(["odd label \u00e9.", "users.me.before"]);
      expect(await valueOf(a, "before")).toEqual({ from: "b", at: new Date(5) });
      await expectLevel(hub, a, b, await freshDevice(hub));
      for (const device of [a, b]) expect([(await device.sync(), device.requests.length)]).toEqual([1]);
    });

    it("carries vectors, so that nothing is embedded again, to a store that has already searched", async () => {
      const { a, b } = await openWorld(harness);
      const [first, second] = [hashedIndex(), hashedIndex()];
      const [laptop, phone] = [storeOf(a, { index: first }), storeOf(b, { index: second })];
      await laptop.batch(notes(NS, 3));
      await syncAll(a, b);
      expect(await keysOf(phone.search(NS, { query: "note 1", limit: 1 }))).toEqual(["note1"]);
      await laptop.put(NS, "tea", { text: "likes tea" });
      await syncAll(a, b);
      expect(await keysOf(phone.search(NS, { query: "likes tea", limit: 1 }))).toEqual(["tea"]);
      expect(second.embeddings.embedded).toEqual([]);
    });

    describe("never shows a turn before the item that it stored,", () => {
      const remember = async (side) => {
        await storeOf(side).put(NS, "k", { fact: "toast" });
        await say(side, "remembered");
      };
      /** Looks at a side after each of a device's requests, and at the end of its pass. */
      async function watch(device, side, beforeRequest = (_count: number): unknown => {}) {
        const seen = [];
        const look = async () => seen.push([(await said(side)).at(-1), (await valueOf(side))?.fact].join());
        device.around = async (send) => {
          await look();
          await beforeRequest(device.requests.length);
          return send();
        };
        await device.sync();
        await look();
        expect(seen).not.toContain("remembered,");
        return seen.at(-1);
      }
      async function chatting() {
        const world = await openWorld(harness);
        await say(world.a, "hi");
        await syncAll(world.a, world.b);
        return world;
      }

      it("on the hub and on another device", async () => {
        const { hub, a, b } = await chatting();
        await remember(a);
        expect([await watch(a, hub), await watch(b, b)]).toEqual(["remembered,toast", "remembered,toast"]);
      });

      it("if the turn ends on the device during a pass", async () => {
        const { hub, a } = await chatting();
        await say(a, "more");
        await say(a, "first", "other");
        expect(await watch(a, hub, (count) => count === 2 && remember(a))).toBe("remembered,toast");
      });

      it("if the turn ends on the hub during a pass", async () => {
        const { hub, a } = await chatting();
        await say(hub, "more");
        expect(await watch(a, a, (count) => count === 2 && remember(hub))).toBe("remembered,toast");
      });
    });

    it("counts an item in waiting until the hub has it, so that signing out loses none", async () => {
      const { hub, a } = await openWorld(harness);
      const waiting = () => a.client.getSnapshot().waiting;
      await storeOf(a).batch(notes(NS, 2));
      const unsubscribe = a.client.subscribe(() => {});
      await expect.poll(waiting, PATIENT).toBe(2);
      await a.sync();
      await storeOf(a).put(NS, "k", { n: 1 });
      expect(waiting()).toBe(1);
      unsubscribe();
      await a.client.stop();
      await a.client.once();
      expect(waiting()).toBe(0);
      await a.saver.clear();
      expect(Object.keys(await itemsIn(hub.saver))).toHaveLength(3);
    });

    it("is sent by a started client soon after a put", async () => {
      const { hub, a } = await openWorld(harness, { client: { pollMs: 3_600_000 } });
      a.client.start();
      await expect.poll(() => a.client.getSnapshot().state, PATIENT).toBe("synced");
      await storeOf(a).put(NS, "k", { n: 1 });
      await expect.poll(() => valueOf(hub), PATIENT).toEqual({ n: 1 });
      await a.client.stop();
    });

    it("lets the version with more edits win, and the hub's in a tie", async () => {
      const { hub, a, b } = await openWorld(harness);
      for (const key of ["tie", "k"]) await storeOf(a).put(NS, key, { n: 0 });
      await syncAll(a, b);
      for (const [side, key, n] of [
        [a, "tie", 1],
        [b, "tie", 2],
        [a, "k", 1],
        [b, "k", 2],
        [b, "k", 3],
      ])
        await storeOf(side).put(NS, key, { n });
      await syncAll(a, b);
      expect([await valueOf(b, "tie"), await valueOf(a)]).toEqual([{ n: 1 }, { n: 3 }]);
      await expectLevel(hub, a, b);
    });

    it("keeps the hub's of two items that were made apart, unless that one is deleted", async () => {
      const { hub, a, b } = await openWorld(harness);
      await syncAll(a, b);
      for (const key of ["k", "gone"]) await storeOf(a).put(NS, key, { by: "a" });
      await storeOf(a).delete(NS, "gone");
      for (const key of ["k", "k", "gone"]) await storeOf(b).put(NS, key, { by: "b" });
      await syncAll(a, b, a);
      for (const side of [hub, a, b])
        expect([await valueOf(side), await valueOf(side, "gone")]).toEqual([{ by: "a" }, { by: "b" }]);
    });

    it("keeps the later edit if every device adopts a new hub", async () => {
      const { a, b } = await openWorld(harness);
      await storeOf(a).put(NS, "k", { n: 1 });
      await syncAll(a, b);
      await storeOf(b).put(NS, "k", { n: 2 });
      const saver = memorySaver();
      a.hub = b.hub = hubOn(() => saver);
      for (const { client } of [a, b]) await client.adopt();
      await syncAll(a, b, a);
      expect(await valueOf(a)).toEqual({ n: 2 });
    });

    it("keeps an edit that follows a push whose reply was lost", async () => {
      const { hub, a } = await openWorld(harness);
      await a.sync();
      await storeOf(a).put(NS, "k", { n: 1 });
      a.around = async (send) => [await send(), a.requests.length > 1 && (await Promise.reject(new Error("lost")))][0];
      await expect(a.sync()).rejects.toMatchObject({ code: "offline" });
      a.around = ONLINE;
      await storeOf(a).put(NS, "k", { n: 2 });
      await a.sync();
      expect(await valueOf(hub)).toEqual({ n: 2 });
    });

    it("keeps an edit that is made while the hub's version is on its way", async () => {
      const { hub, a } = await openWorld(harness);
      await storeOf(hub).put(NS, "k", { n: 0 });
      await a.sync();
      await storeOf(hub).put(NS, "k", { n: 1 });
      a.around = async (send) => {
        const reply = await send();
        if (a.requests.length === 2) for (const n of [2, 3]) await storeOf(a).put(NS, "k", { n });
        return reply;
      };
      await a.sync();
      expect([await valueOf(a), await valueOf(hub)]).toEqual([{ n: 3 }, { n: 3 }]);
    });

    it("leaves no trace of a deleted value on any side", async () => {
      const { hub, a, b } = await openWorld(harness);
      await storeOf(a).put(NS, "k", { note: secret(1) + text(1, 100_000) });
      await syncAll(a, b);
      expect(leaks(await decodedRows(b.saver))).toEqual(["1"]);
      await storeOf(b).delete(NS, "k");
      await syncAll(b, a);
      for (const { saver } of [hub, a, b]) expect(leaks(await decodedRows(saver))).toEqual([]);
    });

    describe("with a time to live", () => {
      async function shared() {
        const advance = stopClock();
        const world = await openWorld(harness);
        await storeOf(world.a).put(NS, "k", { n: 1 }, false, { ttl: 10 });
        await syncAll(world.a, world.b);
        advance(6 * MINUTE);
        return { ...world, advance };
      }

      it("expires at the same time everywhere", async () => {
        const { hub, a, b, advance } = await shared();
        expect(await valueOf(b)).toEqual({ n: 1 });
        advance(5 * MINUTE);
        await storeOf(hub).sweepExpiredItems();
        await syncAll(a, b);
        for (const side of [hub, a, b, await freshDevice(hub)]) expect(await valueOf(side)).toBeUndefined();
      });

      it("lives on everywhere after a read on one device, although another side has swept it", async () => {
        const { hub, a, b, advance } = await shared();
        await storeOf(b).get(NS, "k");
        advance(5 * MINUTE);
        await storeOf(hub).sweepExpiredItems();
        await syncAll(b, a);
        for (const side of [hub, a]) expect(await valueOf(side)).toEqual({ n: 1 });
      });

      it.each([false, true])("does not take a new put with it (swept: %s)", async (isSwept) => {
        const { hub, a, advance } = await shared();
        advance(5 * MINUTE);
        if (isSwept) await storeOf(hub).sweepExpiredItems();
        const late = deviceOf(hub, memorySaver());
        await storeOf(late).put(NS, "k", { n: 2 });
        await syncAll(late, a);
        for (const side of [hub, a, late]) expect(await valueOf(side)).toEqual({ n: 2 });
      });

      it.each([[{ n: 2 }], [null]])("does not let a read win over the write %o", async (value) => {
        const { hub, a, b } = await shared();
        await storeOf(b).get(NS, "k");
        await storeOf(a).batch([{ namespace: NS, key: "k", value }]);
        await syncAll(b, a);
        for (const side of [hub, a, b]) expect(await valueOf(side)).toEqual(value ?? undefined);
      });
    });

    it.each([0, 1])("gives a restored hub what it has lost, %i passes after that was sent", async (passes) => {
      const { hub, hubStore, a, b } = await openWorld(harness);
      await storeOf(a).batch(notes(NS, 3));
      await syncAll(a, b);
      const restore = await backUp(hubStore.backend());
      await storeOf(a).put(NS, "note0", { n: "edited" });
      await storeOf(a).delete(NS, "note1");
      for (let i = 0; i <= passes; i++) await a.sync();
      const expected = await itemsIn(a.saver);
      await restore();
      await syncAll(a, b);
      for (const { saver } of [hub, a, b]) expect(await itemsIn(saver)).toEqual(expected);
    });

    it("moves many items, and large ones, within the limits of a small store", async () => {
      const store = await harness.open();
      const limits = { ...TIGHT, batchBytes: 32_768, batchRows: 32 };
      const hub = hubOn(() => meteredSaver(store.backend(), { limits }).saver, { maxBodyBytes: 120_000 });
      const [a, b] = [deviceOf(hub, memorySaver()), deviceOf(hub, memorySaver({}, limits))];
      await storeOf(a).batch(notes(NS, harness.name === "memory" ? 450 : 20));
      for (let i = 0; i < 6; i++) await storeOf(a).put(["files"], `${i}`, { text: text(i, 70_000) });
      await a.sync();
      await b.sync();
      await expectLevel(hub, a, b);
    });

    it.each(["hub", "b"])("names an item that is too large for %s, which holds up no other", async (side) => {
      const world = await openWorld(harness, { [side]: { maxValueBytes: 5000 } });
      const { a, b } = world;
      await storeOf(a).batch([...notes(NS, 5), { namespace: NS, key: "large", value: { text: text(1, 6000) } }]);
      if (side === "b") await a.sync();
      const { failed } = await (side === "b" ? b : a).client.once();
      expect(failed).toMatchObject([
        { threadId: undefined, error: { message: expect.stringMatching(/"large" in "users.me".*maxValueBytes/) } },
      ]);
      expect(Object.keys(await itemsIn(world[side].saver))).toHaveLength(5);
    });
  });
}
