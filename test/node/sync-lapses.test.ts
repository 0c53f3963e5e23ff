import { describe, expect, it } from "vitest";
import { allRows } from "../support/backends.js";
import { expectError, threadIds } from "../support/checkpoints.js";
import { memoryHarness } from "../support/memory.js";
import { chain, failureOf, gate, mortal, THREAD } from "../support/runs.js";
import { graphOf, openApproval, plainly } from "../support/shared-steps.js";
import { deviceOf, OFFLINE, ONLINE, openWorld, said, say, syncAll } from "../support/sync.js";
import { useVirtualClock } from "../support/virtual-clock.js";

const MINUTE = 60_000;
const wait = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

describe("a plain run's claim", { timeout: 1000 * MINUTE }, () => {
  useVirtualClock();

  const cases = ["a", "hub"].flatMap((side) => ["sync", "exit"].map((durability) => [side, durability]));
  it.each(cases)(
    "on %s, with durability %s, lasts while it lives and lapses once it is killed",
    async (side, durability) => {
      const world = await openApproval(memoryHarness);
      const { hub, a, b, builder, paying } = world;
      const victim = mortal(world[`${side}Store`]);
      if (side === "a") deviceOf(hub, victim.saver);
      const held = (paying.hold = gate());
      void failureOf(plainly(durability).answer(builder, victim));
      await held.reached;
      paying.hold = undefined;
      await wait(10 * MINUTE);
      await syncAll(a, b);
      await expectError(plainly("sync").answer(builder, b), "conflict", "elsewhere");

      victim.die();
      await syncAll(a, b);
      await wait(2 * MINUTE);
      await syncAll(a, b);
      await plainly("sync").answer(builder, b);
      await syncAll(b, a);
      expect([await said(a, THREAD), a.client.getSnapshot().state]).toEqual([["pay"], "synced"]);
    },
  );

  it("is not renewed once the run has asked or ended", async () => {
    const { a, aStore, builder } = await openApproval(memoryHarness);
    for (const call of ["answer", "start"]) {
      await plainly("sync")[call](builder, a);
      await wait(1000);
      const rows = await allRows(aStore.backend());
      await wait(10 * MINUTE);
      expect(await allRows(aStore.backend())).toEqual(rows);
    }
  });
});

describe("signing out", () => {
  async function signOut({ client, saver }) {
    await client.stop();
    await client.once();
    if (client.getSnapshot().waiting > 0) throw new Error("Not everything has synced.");
    await saver.clear();
  }

  it("erases a device only once the hub has everything, and deletes nothing elsewhere", async () => {
    const { hub, a, b } = await openWorld(memoryHarness);
    await say(a, "one");
    await syncAll(a, b);
    await say(a, "two");
    a.around = OFFLINE;
    await expectError(signOut(a), "offline");
    a.around = ONLINE;
    const held = gate();
    const running = graphOf(chain({ slow: held.pass }), a).invoke(
      { log: ["three"] },
      { configurable: { thread_id: "t" } },
    );
    await held.reached;
    await expect(signOut(a)).rejects.toThrow("Not everything");
    held.open();
    await running;
    await signOut(a);
    expect(await threadIds(a.saver)).toEqual([]);
    await syncAll(b, a);
    for (const side of [hub, a, b]) expect(await said(side)).toEqual(["one", "two", "three", "slow"]);
  });
});
