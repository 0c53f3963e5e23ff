import { EdgeSaver } from "langgraph-checkpoint-edge";
import { describe, expect, it } from "vitest";
import { allKeys, allRows, commit, wrapBackend } from "../support/backends.js";
import { at, contentsOf, idOf, put, putChain, text, threadIds, valuesAt } from "../support/checkpoints.js";
import type { Harness } from "../support/harness.js";
import { fault, interceptedSaver, meteredSaver, rowsOf, SMALL_LIMITS } from "../support/probes.js";
import { gate, mortal } from "../support/runs.js";
import {
  deviceOf,
  everythingIn,
  expectLevel,
  freshDevice,
  hubOn,
  memorySaver,
  NOTHING,
  openWorld,
  post,
  said,
  say,
  syncAll,
} from "../support/sync.js";

/** Adds checkpoints to a chain that `putChain` made. */
async function extend(saver, from: number, count: number, name = "") {
  for (let step = from; step < from + count; step++) {
    const { config, checkpoint } = await saver.getTuple(at("t"));
    const item = { step, text: text(step, 900) + name };
    await saver.putWrites(config, [["items", [item]]], "task");
    await put(saver, config, idOf(step) + name, { items: [...checkpoint.channel_values.items, item] });
  }
}

/** Sync over a bad network and failing stores. Small limits make a short thread take many batches and commits. */
export function syncFaultsSuite(harness: Harness): void {
  const small = (store, options?) => meteredSaver(store.backend(), { ...options, limits: SMALL_LIMITS }).saver;
  /** For the tests that take thousands of commits, and need nothing of an adapter but that those are atomic. */
  const inMemory = it.runIf(harness.name === "memory");

  describe(`sync with faults on ${harness.name}`, () => {
    inMemory("keeps within the limits of the smallest store, whatever the other side sends", async () => {
      const store = await harness.open();
      const hub = hubOn(() => small(store));
      const [a, b] = [deviceOf(hub, memorySaver()), deviceOf(hub, small(await harness.open()))];
      await putChain(a.saver, "t", 20);
      for (let i = 0; i < 12; i++) await say(a, "hi", `thread ${i}`);
      await syncAll(a, b);
      await extend(a.saver, 20, 12);
      await put(a.saver, at("t", idOf(31)), idOf(32), { ...(await valuesAt(a.saver, at("t"))), file: text(1, 70_000) });
      await syncAll(a, b);
      await extend(b.saver, 33, 1, "b");
      await extend(a.saver, 33, 1, "a");
      await a.sync();
      expect((await b.sync()).conflicts).toHaveLength(1);
      await a.saver.deleteThread("thread 0");
      await syncAll(a, b);
      await expectLevel(hub, a, b);
    });

    it.each(["push", "pull"])(
      "resumes a first %s after a cut, and shows nothing until it is whole",
      async (direction) => {
        const [hubStore, store] = [await harness.open(), await harness.open()];
        const hub = hubOn(() => small(hubStore));
        const device = deviceOf(hub, small(store));
        const [from, to] = direction === "push" ? [device, hub] : [hub, device];
        await putChain(from.saver, "t", 40, { itemLength: 2000 });
        device.around = (send) => (device.bytes > 40_000 ? Promise.reject(new Error("cut")) : send());
        await expect(device.sync()).rejects.toMatchObject({ code: "offline" });
        const before = device.bytes;
        expect(await threadIds(to.saver)).toEqual([]);

        const again = deviceOf(hub, small(store));
        await again.sync();
        const { bytes } = await freshDevice(hub);
        expect(before + again.bytes).toBeLessThan(bytes + 6000);
        await expectLevel(hub, again);
        for (const each of [hubStore, store]) {
          expect((await allKeys(each.backend())).filter((key) => /^(g|t \S+ u) /.test(key))).toEqual([]);
        }
      },
    );

    it("is not changed by any request that comes again, however late", async () => {
      const { hub, hubStore, a } = await openWorld(harness);
      const sent = [];
      const changes = [
        () => say(a, "one"),
        () => a.saver.updateThread("t", { title: "First" }),
        () => say(a, "two"),
        () => a.saver.updateThread("t", { title: "Second" }),
        () => a.saver.deleteThread("t"),
        () => say(a, "anew"),
      ];
      for (const change of changes) {
        await change();
        await a.sync();
        sent.push(...a.requests);
        await a.sync();
        const before = await rowsOf(hubStore);
        for (const body of sent) expect((await post(hub, body)).status).toBe(200);
        expect(await rowsOf(hubStore)).toEqual(before);
      }
    });

    inMemory.each(["device", "hub"])("loses nothing, and makes one copy, wherever the %s dies", async (dying) => {
      for (let at = 1, died = true; died; at++) {
        const stores = { hub: await harness.create(), device: await harness.create() };
        const hub = hubOn(() => stores.hub.saver());
        const device = deviceOf(hub, stores.device.saver());
        for (const id of ["t", "ahead", "behind", "gone"]) await say(device, "one", id);
        await device.sync();
        for (const id of ["t", "ahead", "new"]) await say(device, "mine", id);
        for (const id of ["t", "behind"]) await say(hub, "theirs", id);
        await device.saver.updateThread("behind", { title: "Renamed" });
        await device.saver.deleteThread("gone");

        const victim = mortal(stores[dying], { at: (at + 1) >> 1, landed: at % 2 === 0 });
        const doomed =
          dying === "hub"
            ? deviceOf(
                hubOn(() => victim.saver),
                device.saver,
              )
            : deviceOf(hub, victim.saver);
        await doomed.client.once().catch(() => expect(victim.isDead()).toBe(true));
        died = victim.isDead();
        const after = deviceOf(hub, stores.device.saver());
        await after.sync();
        const logs = {};
        for (const [id, { metadata }] of Object.entries(await everythingIn(hub.saver))) {
          logs[metadata.conflictOf ? `copy ${Object.hasOwn(logs, "copy false")}` : id] = [
            ...(await said(hub, id)),
            metadata.title ?? [],
          ].flat();
        }
        expect(logs, `commit ${at}`).toEqual({
          t: ["one", "theirs"],
          "copy false": ["one", "mine"],
          ahead: ["one", "mine"],
          behind: ["one", "theirs", "Renamed"],
          new: ["mine"],
        });
        await expectLevel(hub, after);
        for (const store of Object.values(stores)) await store.dispose();
        if (!died) expect(at).toBeGreaterThan(10);
      }
    });

    it("converges when passes of one device overlap", async () => {
      const [hubStore, store] = [await harness.open(), await harness.open()];
      const hub = hubOn(() => small(hubStore));
      const lockless = () => new EdgeSaver(wrapBackend(store.backend(), { locks: undefined, limits: SMALL_LIMITS }));
      const tabs = [deviceOf(hub, lockless()), deviceOf(hub, lockless())];
      await putChain(tabs[0].saver, "t", 12, { itemLength: 900 });
      await Promise.all(tabs.map((tab) => tab.sync()));
      await tabs[0].sync();
      await extend(hub.saver, 12, 8, "hub");
      await extend(tabs[0].saver, 12, 8, "tab");
      await Promise.all(tabs.map((tab) => tab.sync()));
      await tabs[1].sync();
      expect(await threadIds(hub.saver)).toHaveLength(2);
      await expectLevel(hub, ...tabs);
    });

    it("misses no change by writers whose clocks are wrong, and makes none of them wait for another", async () => {
      const { hub, hubStore, a, b } = await openWorld(harness);
      await syncAll(a, b);
      let refused = 0;
      const count = async (_, send) => (await send()) || (refused++, false);
      const write = async (id) => {
        const saver = interceptedSaver(hubStore, count);
        let config = at(id);
        await saver.getTuple(config);
        for (let step = 0; step < 8; step++) config = await put(saver, config, idOf(100 - step), { step });
      };
      const writing = Promise.all(["w", "x", "y", "z"].map(write));
      await Promise.all([writing, syncAll(a, a), syncAll(b, b)]);
      await syncAll(a, b);
      expect(refused).toBe(0);
      await expectLevel(hub, a, b);
    });

    it("keeps a value that it brings back from a garbage collection that is under way", async () => {
      const { hub, hubStore, a } = await openWorld(harness);
      await putChain(a.saver, "t", 6, { keep: 1 });
      await a.sync();
      const held = gate();
      const collector = interceptedSaver(hubStore, async ({ puts }, send) => {
        if (puts.length === 0) await held.pass();
        return send();
      });
      const pruning = collector.pruneThread("t", { keepLast: 1 });
      await held.reached;
      await put(a.saver, at("t", idOf(5)), idOf(6), await valuesAt(a.saver, at("t", idOf(1))));
      await a.sync();
      held.open();
      await pruning;
      expect((await everythingIn(hub.saver)).t.history[0]).toEqual((await contentsOf(a.saver, "t"))[0]);
    });

    it("replaces what a failed put has left at the positions that it needs", async () => {
      const { hub, aStore, a } = await openWorld(harness);
      await putChain(a.saver, "t", 2);
      await a.sync();
      const big = (seed) => ({ items: Array.from({ length: 30 }, (_, i) => text(seed + i, 900)) });
      const failing = interceptedSaver(
        aStore,
        (change, send) =>
          change.puts.some(({ key }) => / s /.test(key)) ? Promise.reject(fault("permanent")) : send(),
        { limits: SMALL_LIMITS },
      );
      await expect(put(failing, at("t", idOf(1)), "lost", big(100))).rejects.toThrow("permanent");
      await put(hub.saver, at("t", idOf(1)), idOf(2), big(200));
      expect(await a.sync()).toEqual({ ...NOTHING, pulled: ["t"] });
      expect(await valuesAt(failing, at("t"))).toEqual(big(200));
    });

    it("deletes in a full store, and still tells the hub", async () => {
      const { hub, aStore, a } = await openWorld(harness);
      await say(a, "one");
      await a.sync();
      let isFull = true;
      const full = interceptedSaver(aStore, ({ puts }, send) => {
        isFull &&= puts.length > 0;
        return isFull ? Promise.reject(fault("full")) : send();
      });
      await full.deleteThread("t");
      expect([(await a.sync()).pushed, await threadIds(hub.saver)]).toEqual([["t"], []]);
    });

    describe("one thread that cannot sync holds up no other", () => {
      async function expectOnlyFailure(device, code, words) {
        for (const moved of [["good"], []]) {
          const { pushed, pulled, failed } = await device.client.once();
          expect([...pushed, ...pulled]).toEqual(moved);
          expect(failed).toMatchObject([{ threadId: "t", error: { code, message: expect.stringContaining(words) } }]);
        }
      }

      it("if it is too large for the hub", async () => {
        const { hub, a } = await openWorld(harness, { hub: { maxValueBytes: 5000 } });
        await say(a, "fine", "good");
        await say(a, text(1, 6000));
        await expectOnlyFailure(a, "refused", "maxValueBytes");
        expect(await threadIds(hub.saver)).toEqual(["good"]);
      });

      it.each([
        ["a", "b"],
        ["a", "s"],
        ["hub", "b"],
        ["hub", "s"],
      ])("if %s has lost a record of its compartment %s", async (side, compartment) => {
        const world = await openWorld(harness);
        await say(world[side], "fine", "good");
        const backend = world[`${side}Store`].backend();
        const before = await allKeys(backend);
        await putChain(world[side].saver, "t", 4);
        const lost = (await allKeys(backend)).filter(
          (key) => !before.includes(key) && key.split(" ")[2] === compartment,
        );
        await commit(backend, { deletes: [lost[1]] });
        await expectOnlyFailure(world.a, side === "a" ? "refused" : "invalid_argument", "verify()");
        expect(await threadIds(world[side === "a" ? "hub" : "a"].saver)).toEqual(["good"]);
      });

      it("if the last checkpoint of a new turn is lost", async () => {
        const { aStore, a } = await openWorld(harness);
        await putChain(a.saver, "t", 2);
        await a.sync();
        await extend(a.saver, 2, 2);
        await say(a, "fine", "good");
        const lost = (await allKeys(aStore.backend())).filter((key) => key.endsWith(` s  ${idOf(3)} `));
        await commit(aStore.backend(), { deletes: lost });
        await expectOnlyFailure(a, "refused", "verify()");
      });

      it("if its metadata is too large once merged, which does not hold up its turns either", async () => {
        const { hub, a } = await openWorld(harness);
        await say(a, "one");
        await a.sync();
        await hub.saver.updateThread("t", { theirs: text(1, 9000) });
        await a.saver.updateThread("t", { ours: text(2, 9000) });
        await say(a, "two");
        await a.client.once();
        expect(await said(hub)).toEqual(["one", "two"]);
        await say(a, "fine", "good");
        await expectOnlyFailure(a, "limit_exceeded", "metadata");
      });

      it("if its head on the hub is damaged", async () => {
        const { hub, hubStore, a } = await openWorld(harness);
        for (const id of ["good", "t"]) await say(hub, "fine", id);
        const { key, value } = (await allRows(hubStore.backend())).find((row) => row.key === "h t ");
        await commit(hubStore.backend(), { puts: [{ key, value: value.with(9, value[9] ^ 1) }] });
        await expectOnlyFailure(a, "refused", "(damaged)");
        expect(hub.errors).toMatchObject([{ code: "damaged" }, { code: "damaged" }]);
      });

      it("if its request always breaks the connection", async () => {
        const { hub, a } = await openWorld(harness);
        await say(a, "fine", "good");
        await say(a, text(1, 6000));
        a.around = (send, body) => (body.length > 3000 ? Promise.reject(new Error("reset")) : send());
        await expect(a.sync()).rejects.toMatchObject({ code: "offline" });
        expect(await threadIds(hub.saver)).toEqual(["good"]);
      });
    });
  });
}
