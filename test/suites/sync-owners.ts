import { EdgeStore } from "langgraph-checkpoint-edge";
import { describe, expect, it } from "vitest";
import { compareKeys } from "../../src/backend/keys.js";
import { allRows } from "../support/backends.js";
import { expectError, threadIds } from "../support/checkpoints.js";
import type { Harness } from "../support/harness.js";
import { rowsOf } from "../support/probes.js";
import { backUp, deviceOf, expectLevel, hubOn, itemsIn, NOTHING, openWorld, said, say } from "../support/sync.js";

const remember = ({ saver }, key, text = key) => new EdgeStore(saver).put(["memory"], key, { text });

/** A device belongs to one hub. */
export function syncOwnersSuite(harness: Harness): void {
  /** The device `a` has synced a chat and an item with the first user's hub. The second user has one of each too. */
  async function twoUsers() {
    const world = await openWorld(harness);
    const otherStore = await harness.open();
    const other = hubOn(() => otherStore.saver());
    await say(world.a, "mine", "first");
    await remember(world.a, "first");
    await world.a.sync();
    await say(other, "theirs", "second");
    await remember(other, "second");
    const signIn = async (hub) => {
      world.a.hub = hub;
      if (hub === other) await expectError(world.a.client.once(), "wrong_hub", "adopt()");
    };
    return { ...world, other, otherStore, signIn };
  }
  const holdingsOf = async ({ saver }) => [
    (await threadIds(saver)).sort(compareKeys),
    Object.keys(await itemsIn(saver)).sort(),
  ];

  describe(`sync and owners on ${harness.name}`, () => {
    it("moves nothing to or from another user's hub, and says so in the status", async () => {
      const { a, other, otherStore, signIn } = await twoUsers();
      await say(a, "unsent", "first");
      const before = await rowsOf(otherStore);
      await signIn(other);
      expect(a.client.getSnapshot()).toMatchObject({ state: "failed", error: { code: "wrong_hub" }, waiting: 1 });
      expect([await holdingsOf(a), await rowsOf(otherStore)]).toEqual([[["first"], ["memory.first"]], before]);
    });

    it("stops a pass in which the user changes", async () => {
      const { a, b, other } = await twoUsers();
      b.hub = other;
      await b.sync();
      for (const change of [() => say(a, "more", "first"), () => remember(a, "more")]) {
        await a.sync();
        await change();
        const own = a.hub;
        a.around = async (send) => [await send(), (a.hub = other)][0];
        await expectError(a.client.once(), "wrong_hub", "another hub");
        [a.hub, a.around] = [own, (send) => send()];
        await a.client.adopt();
      }
      expect(await holdingsOf(other)).toEqual([["second"], ["memory.second"]]);
    });

    it("brings back what the other user has deleted, and keeps what they have made off the first user's hub", async () => {
      const { hub, a, other, signIn } = await twoUsers();
      await signIn(other);
      await a.saver.deleteThread("first");
      await new EdgeStore(a.saver).delete(["memory"], "first");
      await say(a, "private", "made");
      await remember(a, "made");
      await signIn(hub);
      await a.client.once();
      expect(await holdingsOf(hub)).toEqual([["first"], ["memory.first"]]);
      expect([await holdingsOf(a), a.client.getSnapshot().waiting]).toEqual([
        [
          ["first", "made"],
          ["memory.first", "memory.made"],
        ],
        2,
      ]);
      await a.client.adopt();
      await a.sync();
      await expectLevel(hub, a);
    });

    describe.each([
      ["a turn", (a) => say(a, "private", "first")],
      ["a title", (a) => a.saver.updateThread("first", { title: "private" })],
      ["a put", (a) => remember(a, "first", "private")],
    ])("with %s of the other user in the first user's data", (name, change) => {
      async function changed() {
        const world = await twoUsers();
        const { hub, hubStore, a, other, signIn } = world;
        await a.sync();
        const before = await rowsOf(hubStore);
        await signIn(other);
        await change(a);
        await signIn(hub);
        await a.client.once();
        await change(a);
        const error = { code: "wrong_hub", message: expect.stringContaining("adopt()") };
        const threadId = name === "a put" ? undefined : "first";
        expect((await a.client.once()).failed).toMatchObject([{ threadId, error }]);
        expect(await rowsOf(hubStore)).toEqual(before);
        return world;
      }

      it("holds that back, says so, and sends it after adopt()", async () => {
        const { hub, hubStore, a } = await changed();
        const before = await rowsOf(hubStore);
        await a.client.adopt();
        await a.sync();
        await expectLevel(hub, a);
        expect(await rowsOf(hubStore)).not.toEqual(before);
      });

      it("gets the hub's version back once it is deleted, also after an expiry", async () => {
        const { hub, a } = await changed();
        await (name === "a put" ? new EdgeStore(a.saver).delete(["memory"], "first") : a.saver.deleteThread("first"));
        await a.sync();
        await expectLevel(hub, a);
        await a.saver.deleteIdleThreads({ idleMs: 0 });
        await hub.saver.updateThread("first", { title: "mine" });
        await a.sync();
        expect([await holdingsOf(hub), await said(hub, "first")]).toEqual([[["first"], ["memory.first"]], ["mine"]]);
      });
    });

    it("lets nothing that it has done to an item at one hub win at the hub that it adopts", async () => {
      const { a, other, signIn } = await twoUsers();
      await remember(a, "second", "a guest's");
      await new EdgeStore(a.saver).delete(["memory"], "second");
      await a.sync();
      await signIn(other);
      await a.client.adopt();
      await a.sync();
      expect((await new EdgeStore(a.saver).get(["memory"], "second")).value).toEqual({ text: "second" });
    });

    it("also holds back what was changed before the other hub had answered, and nothing else", async () => {
      const { hub, hubStore, a, other, signIn } = await twoUsers();
      await say(a, "mine", "kept");
      await remember(a, "edited");
      for (let i = 0; i < 2; i++) await a.sync();
      const before = await rowsOf(hubStore);
      await a.saver.deleteThread("first");
      await new EdgeStore(a.saver).delete(["memory"], "first");
      await say(a, "private", "made");
      await remember(a, "edited", "private");
      await signIn(other);
      await a.saver.pruneThread("kept", { keepLast: 1 });
      await signIn(hub);
      const { pulled, failed } = await a.client.once();
      expect([pulled, failed.map(({ threadId }) => threadId)]).toEqual([["first"], ["made", undefined]]);
      expect([await rowsOf(hubStore), (await holdingsOf(a))[1]]).toEqual([before, ["memory.edited", "memory.first"]]);
      await a.client.adopt();
      await a.sync();
      expect(await said(hub, "made")).toEqual(["private"]);
    });

    it("joins another hub after adopt(), with all that it holds, and then refuses the first", async () => {
      const { hub, a, other, signIn } = await twoUsers();
      await signIn(other);
      await a.client.adopt();
      expect(a.client.getSnapshot()).toMatchObject({ error: undefined, waiting: 2 });
      expect(await a.sync()).toEqual({ ...NOTHING, pushed: ["first"], pulled: ["second"] });
      await expectLevel(other, a);
      a.hub = hub;
      await expectError(a.client.once(), "wrong_hub", "another hub");
    });

    describe.each([
      ["a scope", (name) => [{ scope: name }, {}]],
      ["the option user", (name) => [{ scope: "app" }, { user: name }]],
    ])("where %s names the user", (_, optionsFor) => {
      async function named() {
        const [annStore, bobStore, store] = [await harness.open(), await harness.open(), await harness.open()];
        const hubFor = (own, name) => hubOn(() => own.saver(optionsFor(name)[0]), optionsFor(name)[1]);
        const [ann, bob] = [hubFor(annStore, "ann"), hubFor(bobStore, "bob")];
        const [saverOptions, options] = optionsFor("ann");
        return { ann, bob, bobStore, a: deviceOf(ann, store.saver(saverOptions), options) };
      }

      it("gives another user's hub nothing before its first sync, not even by adopt()", async () => {
        const { ann, bob, bobStore, a } = await named();
        await say(a, "private");
        await remember(a, "private");
        a.hub = bob;
        for (const call of [a.client.once, a.client.adopt]) await expectError(call(), "wrong_hub", "signs in again");
        expect(await allRows(bobStore.backend())).toEqual([]);
        a.hub = ann;
        await a.sync();
        expect(await holdingsOf(ann)).toEqual([["t"], ["memory.private"]]);
      });

      it.each([0, 1, 2, 3])("withholds nothing after another sign-in at request %i of a pass", async (at) => {
        const { ann, bob, a } = await named();
        for (const threadId of ["t", "deleted", "behind"]) await say(a, "first", threadId);
        await a.sync();
        await say(ann, "second", "behind");
        await say(a, "before");
        await remember(a, "before");
        a.requests = [];
        a.around = (send) => ((a.hub = a.requests.length > at ? bob : ann), send());
        await expectError(a.client.once(), "wrong_hub", "signs in again");
        await say(a, "after");
        await remember(a, "after");
        await a.saver.deleteThread("deleted");
        [a.hub, a.around] = [ann, (send) => send()];
        await a.sync();
        await expectLevel(ann, a);
        expect([await said(ann), await holdingsOf(ann)]).toEqual([
          ["first", "before", "after"],
          [
            ["behind", "t"],
            ["memory.after", "memory.before"],
          ],
        ]);
      });

      it("still withholds a stranger's turn if the application names that stranger", async () => {
        const { ann, bob, a } = await named();
        await a.sync();
        await expectError(deviceOf(bob, a.saver, { user: "bob" }).client.once(), "wrong_hub", "another hub");
        await say(a, "Bob's");
        expect((await a.client.once()).failed).toMatchObject([{ threadId: "t", error: { code: "wrong_hub" } }]);
        expect(await holdingsOf(ann)).toEqual([[], []]);
      });

      it("takes a guest's store whose client names the user", async () => {
        const { ann } = await named();
        const guest = deviceOf(ann, (await harness.open()).saver({ scope: "guest" }), { user: "ann" });
        await say(guest, "mine");
        await guest.client.adopt();
        await guest.sync();
        expect(await said(ann)).toEqual(["mine"]);
      });
    });

    it("joins any hub once it is cleared", async () => {
      const { a, other } = await twoUsers();
      await a.saver.clear();
      a.hub = other;
      await a.sync();
      expect(await holdingsOf(a)).toEqual([["second"], ["memory.second"]]);
    });

    it("leaves an erased account empty, also once a new device has begun it again", async () => {
      const { hub, hubStore, a, b } = await twoUsers();
      await hub.saver.clear();
      await say(a, "more", "first");
      await expectError(a.client.once(), "wrong_hub", "erased");
      expect(await allRows(hubStore.backend())).toEqual([]);
      await b.sync();
      await expectError(a.client.once(), "wrong_hub", "erased");
      expect(await holdingsOf(hub)).toEqual([[], []]);
    });

    it("knows its hub after a restore", async () => {
      const { hub, hubStore, a } = await twoUsers();
      const restore = await backUp(hubStore.backend());
      await say(a, "more", "first");
      await a.sync();
      await hub.saver.clear();
      await restore();
      await a.sync();
      expect(await said(hub, "first")).toEqual(["mine", "more"]);
    });
  });
}
