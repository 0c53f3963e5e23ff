import { describe, expect, it } from "vitest";
import { allKeys, allRows, commit } from "../support/backends.js";
import { threadIds } from "../support/checkpoints.js";
import type { Harness } from "../support/harness.js";
import {
  backUp,
  everythingIn,
  expectLevel,
  freshDevice,
  metadataOf,
  NOTHING,
  openWorld,
  said,
  say,
  syncAll,
} from "../support/sync.js";

/** Sync where a store has lost something, on purpose or not. */
export function syncDeletionsSuite(harness: Harness): void {
  describe(`sync and losses on ${harness.name}`, () => {
    describe("deletion", () => {
      const KINDS = { head: /^h t /, metadata: /^m t /, checkpoint: /^t \S+ s / };
      const cases = ["hub", "a"].flatMap((side) => Object.keys(KINDS).map((kind) => [side, kind]));
      it.each(cases)("on %s of a thread with a damaged %s brings a sound copy back", async (side, kind) => {
        const world = await openWorld(harness);
        const { hub, a, b } = world;
        await say(a, "one");
        await syncAll(a, b);
        const before = await everythingIn(b.saver);
        const store = world[`${side}Store`];
        const { key, value } = (await allRows(store.backend())).find((row) => KINDS[kind].test(row.key));
        await commit(store.backend(), { puts: [{ key, value: value.with(0, value[0] ^ 1) }] });
        await store.saver().deleteThread("t");
        await syncAll(a, b);
        for (const { saver } of [hub, a, b]) expect(await everythingIn(saver)).toEqual(before);
        await store.saver().deleteThread("t");
        await syncAll(a, b);
        for (const { saver } of [hub, a, b]) expect(await threadIds(saver)).toEqual([]);
      });

      it.each(["hub", "a"])("on %s reaches a device that is behind, and leaves none of the content", async (side) => {
        const world = await openWorld(harness);
        const { hub, a, b } = world;
        await say(a, "one");
        await syncAll(a, b);
        await say(a, "two");
        await a.sync();
        await world[side].saver.deleteThread("t");
        await a.sync();
        expect(await b.sync()).toEqual({ ...NOTHING, pulled: ["t"] });
        for (const { saver } of [hub, a, b]) expect(await threadIds(saver)).toEqual([]);
        for (const store of [world.hubStore, world.aStore]) {
          // The journal stays, packed: one row for each batch that brought it, and one that says how far.
          const left = (await allKeys(store.backend())).filter((key) => /^[tc] /.test(key));
          expect(left.map((key) => key.split(" ")[2]).join("")).toMatch(/^z{2,3}$/);
        }
      });

      it.each([
        ["a", "b"],
        ["b", "a"],
      ])("loses to a turn that the deleter had not seen, if %s syncs before %s", async (...order) => {
        const world = await openWorld(harness);
        const { hub, a, b } = world;
        await say(a, "one");
        await syncAll(a, b);
        await a.saver.deleteThread("t");
        await say(b, "two");
        await syncAll(...order.map((name) => world[name]));
        expect(await said(a)).toEqual(["one", "two"]);
        await expectLevel(hub, a, b);
      });

      it("wins over a rename, and over turns whose reply was lost", async () => {
        const { hub, a, b } = await openWorld(harness);
        await say(a, "one");
        await syncAll(a, b);
        await say(a, "two");
        let calls = 0;
        a.around = async (send) => ((await send()) && ++calls > 1 ? Promise.reject(new Error("lost")) : send());
        await expect(a.sync()).rejects.toMatchObject({ code: "offline" });
        a.around = (send) => send();
        await b.sync();
        expect(await said(b)).toEqual(["one", "two"]);
        await b.saver.deleteThread("t");
        await a.saver.updateThread("t", { title: "Late" });
        await syncAll(b, a);
        for (const { saver } of [hub, a, b]) expect(await threadIds(saver)).toEqual([]);
      });

      it("lets the id begin again, with no conflict and none of the old metadata", async () => {
        const { hub, a, b } = await openWorld(harness);
        await say(a, "old");
        await a.saver.updateThread("t", { title: "Old" });
        await syncAll(a, b);
        for (const words of ["newer", "newest"]) {
          await a.saver.deleteThread("t");
          await say(a, words);
        }
        expect([(await a.sync()).conflicts, (await b.sync()).conflicts]).toEqual([[], []]);
        expect([await said(b), await metadataOf(b)]).toEqual([["newest"], {}]);
        await expectLevel(hub, a, b);
      });

      it("reaches the other devices after the thread has expired on the hub", async () => {
        const { hub, a, b } = await openWorld(harness);
        await say(a, "one");
        await syncAll(a, b);
        await hub.saver.deleteIdleThreads({ idleMs: 0 });
        await a.saver.deleteThread("t");
        await syncAll(a, b);
        for (const { saver } of [hub, a, b]) expect(await threadIds(saver)).toEqual([]);
      });

      it("is not what a cleared device asks for: it gets everything back", async () => {
        const { hub, a } = await openWorld(harness);
        await say(a, "one");
        await a.sync();
        await a.saver.clear();
        expect(await a.sync()).toEqual({ ...NOTHING, pulled: ["t"] });
        await say(a, "two");
        await a.sync();
        expect(await said(hub)).toEqual(["one", "two"]);
      });

      it.each(["hub", "a"])("is not what expiry on %s means: the thread returns when it goes on", async (side) => {
        const world = await openWorld(harness);
        const { hub, a, b } = world;
        await say(a, "one");
        await syncAll(a, b);
        expect((await world[side].saver.deleteIdleThreads({ idleMs: 0 })).deleted).toEqual(["t"]);
        expect([await a.sync(), await b.sync(), await said(b)]).toEqual([NOTHING, NOTHING, ["one"]]);
        await say(b, "two");
        await syncAll(b, a);
        expect(await said(a)).toEqual(["one", "two"]);
        await expectLevel(hub, a, b);
      });
    });

    describe("a hub that is restored from a backup", () => {
      async function restored() {
        const world = await openWorld(harness);
        const { a, b } = world;
        for (const id of ["t", "gone"]) await say(a, "one", id);
        await a.saver.updateThread("t", { title: "Old" });
        await syncAll(a, b);
        return { ...world, restore: await backUp(world.hubStore.backend()) };
      }

      it.each([0, 1])(
        "gets back turns, renames, threads and deletions, %i passes after they were sent",
        async (passes) => {
          const { hub, a, b, restore } = await restored();
          await say(a, "two");
          await say(a, "new", "new");
          await a.saver.updateThread("t", { title: "New" });
          await a.saver.deleteThread("gone");
          for (let i = 0; i <= passes; i++) await a.sync();
          const expected = await everythingIn(a.saver);
          await restore();
          expect((await a.sync()).pushed.sort()).toEqual(["gone", "new", "t"]);
          await b.sync();
          for (const { saver } of [hub, a, b]) expect(await everythingIn(saver)).toEqual(expected);
        },
      );

      it("gets back a turn that its feed had yet to list", async () => {
        const { hub, a, restore } = await restored();
        await say(a, "two");
        await a.sync();
        await restore();
        expect((await a.sync()).pushed).toEqual(["t"]);
        expect(await said(await freshDevice(hub))).toEqual(["one", "two"]);
      });

      it("makes one copy of a lost turn that two devices hold, if it has gone on meanwhile", async () => {
        const { hub, hubStore, a, b, restore } = await restored();
        await say(hub, "lost");
        await syncAll(a, b);
        await restore();
        hub.saver = hubStore.saver();
        await say(hub, "after");
        const [{ copyId }] = (await a.sync()).conflicts;
        await syncAll(b, a);
        expect(new Set(await threadIds(b.saver))).toEqual(new Set([copyId, "gone", "t"]));
        expect([await said(b), await said(b, copyId)]).toEqual([
          ["one", "after"],
          ["one", "lost"],
        ]);
        await expectLevel(hub, a, b);
      });
    });
  });
}
