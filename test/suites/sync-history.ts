import { Annotation, START, StateGraph } from "@langchain/langgraph/web";
import { durableThread, interrupt } from "langgraph-checkpoint-edge/agent";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { describe, expect, it } from "vitest";
import { z } from "zod";
import { coreOf } from "../../src/langgraph/core.js";
import { noteOf } from "../../src/runs/index.js";
import { assertSameMessages, chat, expectedMessages } from "../support/chat-workload.js";
import {
  at,
  contentsOf,
  idOf,
  listIds,
  put,
  putChain,
  text,
  threadIds,
  valuesAt,
  whole,
} from "../support/checkpoints.js";
import type { Harness } from "../support/harness.js";
import { meteredSaver, SMALL_LIMITS } from "../support/probes.js";
import { chain, expireLease, failureOf, mortal, PATIENT, THREAD, trap } from "../support/runs.js";
import { decodedRows, leaks, secret } from "../support/secrets.js";
import { clientOf, serve, transcript, userInput } from "../support/server.js";
import {
  deviceOf,
  everythingIn,
  expectLevel,
  freshDevice,
  hubOn,
  memorySaver,
  NOTHING,
  openWorld,
  said,
  say,
  syncAll,
} from "../support/sync.js";

/** What each side keeps of a thread whose sides prune, expire and roll back by themselves. */
export function syncHistorySuite(harness: Harness): void {
  describe(`sync and history on ${harness.name}`, () => {
    describe("a whole thread from a side that has pruned", () => {
      it.each([{}, { delta: true }])("shortens no other side's history, with %o", async (options) => {
        const { hub, a, b } = await openWorld(harness);
        await chat(b.saver, options).play(4);
        await syncAll(b, a);
        const before = await contentsOf(a.saver, "chat");
        await hub.saver.deleteIdleThreads({ idleMs: 0 });
        await chat(b.saver, options).turn(5);
        await b.saver.pruneThread("chat", { keepLast: 7 });
        await syncAll(b, a);
        const { history } = (await everythingIn(a.saver)).chat;
        expect([history.length, history.slice(-before.length)]).toEqual([25, before]);
        await chat(a.saver, options).turn(6);
        await syncAll(a, b);
        for (const { saver } of [hub, a, b])
          assertSameMessages(await chat(saver, options).read(), expectedMessages(6, options));
      });

      it("leaves the hub its long history, over several requests and a cut", async () => {
        const store = await harness.open();
        const hub = hubOn(() => meteredSaver(store.backend(), { limits: SMALL_LIMITS }).saver);
        const [a, b] = [deviceOf(hub, memorySaver()), deviceOf(hub, memorySaver())];
        await putChain(a.saver, "t", 60, { keep: 2, itemLength: 2000 });
        await syncAll(a, b);
        // A commit with this many keys can cross only in a whole thread.
        const config = await put(a.saver, at("t", idOf(59)), idOf(60), { items: [] });
        await Promise.all(
          "abcdefghijklmnopqrst"
            .split("")
            .map((ns) =>
              a.saver.putWrites(
                { configurable: { ...config.configurable, checkpoint_ns: ns.repeat(900) } },
                [["n", 1]],
                "task",
              ),
            ),
        );
        await a.saver.pruneThread("t", { keepLast: 1 });
        a.around = (send) => (a.requests.length === 4 ? Promise.reject(new Error("cut")) : send());
        await expect(a.sync()).rejects.toMatchObject({ code: "offline" });
        a.around = (send) => send();
        await syncAll(a, b);
        for (const { saver } of [hub, b]) expect((await everythingIn(saver)).t.history).toHaveLength(61);
      });
    });

    it("sends only what is new to a side that is behind all that the sender has kept", async () => {
      const { hub, a, b } = await openWorld(harness);
      await chat(a.saver).play(8);
      await syncAll(a, b);
      const first = b.bytes;
      await chat(a.saver).play(10, 9);
      await a.sync();
      await hub.saver.pruneThread("chat", { keepLast: 2 });
      await b.sync();
      expect([(await listIds(b.saver, whole("chat"))).length, b.requests.length]).toEqual([42, 2]);
      expect(b.bytes).toBeLessThan(first + (await freshDevice(hub)).bytes / 3);
      assertSameMessages(await chat(b.saver).read(), expectedMessages(10));
    });

    describe("a run that has left nothing", () => {
      const Strict = Annotation.Root({
        log: Annotation({
          reducer: (old, added) => {
            if (added[0]?.startsWith("refused") && old.length > 0) throw new Error("Not now.");
            return [...old, ...added];
          },
          default: () => [],
        }),
      });
      const strict = new StateGraph(Strict).addNode("reply", () => ({ log: ["reply"] })).addEdge(START, "reply");
      const threadOf = (builder, { saver }) =>
        durableThread(builder.compile({ checkpointer: saver }), THREAD, { retry: false, onUnfinished: "supersede" });
      const asking = chain({ ask: (config) => interrupt(config, "go?", { responseSchema: z.boolean() }) });
      const served = (side, words) =>
        serve(side.saver).client.runs.wait(THREAD, "agent", { input: userInput(words), ifNotExists: "create" });
      const KINDS = {
        "is rolled back": {
          turn: served,
          nothing: async ({ saver }) => {
            const { client, hold } = serve(saver);
            const held = hold("model");
            const { run_id } = await client.runs.create(THREAD, "agent", {
              input: userInput(secret(1) + text(1, 9000)),
            });
            await held.reached;
            await client.runs.cancel(THREAD, run_id, true, "rollback");
            held.open();
          },
        },
        "has its input refused": {
          turn: (side, words) => threadOf(strict, side).invoke({ log: [words] }),
          nothing: (side) =>
            expect(threadOf(strict, side).invoke({ log: [`refused ${secret(1)}`] })).rejects.toThrow("Not now."),
        },
        "has its answer refused": {
          turn: (side, words) => threadOf(asking, side).invoke({ log: [words] }),
          nothing: async (side) => {
            const thread = threadOf(asking, side);
            await expect(thread.answer({ [(await thread.status()).interrupts[0].id]: secret(1) })).rejects.toThrow();
          },
        },
      };

      describe.each(Object.entries(KINDS))("since it %s", (_, { turn, nothing }) => {
        async function afterNothing(side) {
          const world = await openWorld(harness);
          await turn(world.a, "one");
          await syncAll(world.a, world.b);
          await nothing(world[side]);
          return world;
        }

        it.each(["a", "hub"])("on %s causes no conflict, and none of its text travels", async (side) => {
          const { hub, a, b } = await afterNothing(side);
          await turn(b, "two");
          await b.saver.pruneThread(THREAD, { keepLast: 1 });
          expect([(await b.sync()).conflicts, (await a.sync()).conflicts]).toEqual([[], []]);
          await syncAll(a, b);
          expect(await threadIds(hub.saver)).toEqual([THREAD]);
          expect(await valuesAt(a.saver, at(THREAD))).toEqual(await valuesAt(b.saver, at(THREAD)));
          for (const { saver } of [b, side === "a" ? hub : a]) expect(leaks(await decodedRows(saver))).toEqual([]);
        });

        it.each(["a", "hub"])("on %s undoes no deletion", async (side) => {
          const { hub, a, b } = await afterNothing(side);
          await b.saver.deleteThread(THREAD);
          await syncAll(b, a);
          for (const { saver } of [hub, a, b]) expect(await threadIds(saver)).toEqual([]);
        });
      });

      it("since it was stopped before its first step undoes no deletion", async () => {
        const { hub, a, b } = await openWorld(harness);
        let stops = false;
        const builder = chain({
          call: () =>
            stops
              ? threadOf(builder, a)
                  .stop()
                  .then(() => new Promise(() => {}))
              : Promise.reject(new Error("No model.")),
        });
        await failureOf(threadOf(builder, a).invoke({ log: [] }));
        await syncAll(a, b);
        stops = true;
        expect(await failureOf(threadOf(builder, a).resume())).toMatchObject({ code: "aborted" });
        await b.saver.deleteThread(THREAD);
        await syncAll(b, a);
        for (const { saver } of [hub, a, b]) expect(await threadIds(saver)).toEqual([]);
      });
    });

    it.each([
      ["a", false],
      ["a", true],
      ["hub", false],
    ])("removes everywhere a crashed run that %s rolls back after it has synced (pruned: %s)", async (side, prunes) => {
      const world = await openWorld(harness);
      const { hub, a, b } = world;
      const { spring, crash } = trap(world[`${side}Store`]);
      const builder = chain({ first: null, risky: spring });
      const open = (saver, options?) => durableThread(builder.compile({ checkpointer: saver }), THREAD, options);
      await a.sync();
      for (const words of ["one", "two"]) await open(world[side].saver).invoke({ log: [words] });
      await crash((saver) => open(saver).invoke({ log: [secret(1) + text(1)] }));
      await syncAll(a, b);
      expect(leaks(await decodedRows(b.saver))).toEqual(["1"]);
      await rollBackCrashed(world[side].saver, builder);
      if (prunes) await a.saver.pruneThread(THREAD, { keepLast: 1 });
      await syncAll(a, b);
      for (const { saver } of [hub, a, b]) expect(leaks(await decodedRows(saver))).toEqual([]);
      expect([await said(b, THREAD), (await everythingIn(b.saver))[THREAD].history.length]).toEqual([
        ["one", "first", "risky", "two", "first", "risky"],
        8,
      ]);
    });

    describe("expiry", () => {
      it("on a device spares a thread until the hub has all of it", async () => {
        const { hub, a } = await openWorld(harness);
        for (const id of ["level", "ahead", "renamed"]) await say(a, "one", id);
        await a.sync();
        await say(a, "two", "ahead");
        await say(a, "one", "new");
        await a.saver.updateThread("renamed", { title: "New" });
        const expire = async () => (await a.saver.deleteIdleThreads({ idleMs: 0 })).deleted.sort();
        expect(await expire()).toEqual(["level"]);
        await a.sync();
        expect([await expire(), await said(hub, "ahead")]).toEqual([
          ["ahead", "new", "renamed"],
          ["one", "two"],
        ]);
      });

      it("on the hub is undone neither by a device that has just pushed, nor by one that is behind", async () => {
        const { hub, a, b } = await openWorld(harness);
        await say(a, "one");
        await syncAll(a, b);
        await say(a, "two");
        await a.sync();
        await hub.saver.deleteIdleThreads({ idleMs: 0 });
        await a.saver.pruneThread("t", { keepLast: 1 });
        for (const device of [a, b, a, b])
          expect([await device.sync(), device.client.getSnapshot().waiting]).toEqual([NOTHING, 0]);
        expect(await threadIds(hub.saver)).toEqual([]);
        await say(a, "three");
        await syncAll(a, b);
        expect(await said(b)).toEqual(["one", "two", "three"]);
      });
    });

    it("takes a thread again once its value that was too large is pruned", async () => {
      const { hub, a } = await openWorld(harness, { hub: { maxValueBytes: 5000 } });
      await put(a.saver, at("t"), idOf(0), { file: "small" });
      await a.sync();
      await put(a.saver, at("t", idOf(0)), idOf(1), { file: Array.from({ length: 20 }, (_, i) => text(i, 400)) });
      await put(a.saver, at("t", idOf(1)), idOf(2), { file: "small again" });
      expect((await a.client.once()).failed).toMatchObject([
        { error: { message: expect.stringContaining("maxValueBytes") } },
      ]);
      await a.saver.pruneThread("t", { keepLast: 1 });
      await a.sync();
      expect(await valuesAt(hub.saver, at("t"))).toEqual({ file: "small again" });
    });

    it("keeps the runs that are queued on a side while the thread moves", async () => {
      const { hub, a, aStore } = await openWorld(harness);
      await queueAndDie(aStore, a);
      await syncAll(a);
      expect(transcript(await valuesAt(hub.saver, at(THREAD)))).toEqual(["human: one"]);
      await serve(hub.saver).client.runs.wait(THREAD, "agent", { input: null });
      await a.sync();
      const { client } = serve(a.saver);
      await expect
        .poll(
          async () => transcript((await client.threads.get(THREAD)).values).filter((line) => line.startsWith("ai")),
          PATIENT,
        )
        .toEqual(["ai: You said: one", "ai: You said: two"]);
      await a.sync();
      await expectLevel(hub, a);
    });
  });
}

async function rollBackCrashed(saver, builder): Promise<void> {
  const server = agentServer({ agent: builder.compile({ checkpointer: saver }) });
  const { run } = noteOf(THREAD, await coreOf(saver, "saver").threads.readHead(THREAD));
  await clientOf(server).runs.cancel(THREAD, run.id, true, "rollback");
}

/** Leaves a crashed run, and another in the queue behind it. */
async function queueAndDie(store, device): Promise<void> {
  await device.sync();
  const victim = mortal(store);
  const { client, hold } = serve(victim.saver);
  const held = hold("model");
  await client.runs.create(THREAD, "agent", { input: userInput("one"), ifNotExists: "create" });
  await held.reached;
  await client.runs.create(THREAD, "agent", { input: userInput("two"), multitaskStrategy: "enqueue" });
  victim.die();
  await expireLease(device.saver);
}
