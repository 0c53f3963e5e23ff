import { START, StateGraph } from "@langchain/langgraph/web";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { interrupt, waitForEvent } from "langgraph-checkpoint-edge/agent";
import { describe, expect, it } from "vitest";
import { allKeys, wrapBackend } from "../support/backends.js";
import { expectError } from "../support/checkpoints.js";
import type { Harness } from "../support/harness.js";
import {
  atEveryCommit,
  chain,
  CONFIG,
  expireLease,
  failureOf,
  gate,
  Log,
  mortal,
  opener,
  pause,
  stateOf,
  THREAD,
} from "../support/runs.js";
import { decodedRows } from "../support/secrets.js";
import { afterCommits, openGraph, paid, untilIdle } from "../support/waits.js";

/** `waitForEvent` and `sendEvent`, under `durableThread`. */
export function runWaitEventsSuite(harness: Harness): void {
  const setUp = (builder) => openGraph(harness, builder);

  describe("waitForEvent", () => {
    it("says what it waits for, and goes on with the payload", async () => {
      const { open, values } = await setUp(chain({ paid }));
      await open().invoke({});
      expect(await open().status()).toEqual({ state: "waiting", interrupts: [], waitingFor: [{ event: "paid" }] });
      await open().sendEvent("paid", 5);
      expect([await stateOf(open()), await values()]).toEqual(["idle", { log: ["paid 5"] }]);
    });

    it("uses each early event once, in order", async () => {
      const { open, values, store } = await setUp(chain({ a: paid, b: paid, c: paid }));
      await store.saver().updateThread(THREAD, {});
      for (const amount of [1, 2]) await open().sendEvent("paid", amount);
      await open().invoke({});
      expect([await stateOf(open()), await values()]).toEqual(["waiting", { log: ["paid 1", "paid 2"] }]);
    });

    it("gives two waits at once an event each", async () => {
      const builder = new StateGraph(Log);
      for (const name of ["a", "b"])
        builder.addNode(name, async (_, config) => ({ log: [await paid(config)] })).addEdge(START, name);
      const { open, values } = await setUp(builder);
      await open().invoke({});
      await open().sendEvent("paid", 1);
      expect(await stateOf(open())).toBe("waiting");
      await open().sendEvent("paid", 2);
      expect((await values()).log.sort()).toEqual(["paid 1", "paid 2"]);
    });

    it("goes on beside an open interrupt, which stays", async () => {
      const builder = new StateGraph(Log)
        .addNode("wait", async (_, config) => ({ log: [await paid(config)] }))
        .addNode("ask", (_, config) => ({ log: [interrupt(config, "Sure?")] }))
        .addEdge(START, "wait")
        .addEdge(START, "ask");
      const { open, values } = await setUp(builder);
      await open().invoke({});
      const { state, interrupts } = await open().status();
      expect([state, interrupts]).toMatchObject(["interrupted", [{ value: "Sure?" }]]);
      await open().sendEvent("paid", 1);
      expect(await open().status()).toEqual({ state, interrupts });
      await open().answer({ [interrupts[0].id]: "yes" });
      expect((await values()).log.sort()).toEqual(["paid 1", "yes"]);
    });

    it("gives undefined after its timeout", async () => {
      const late = async (config) => String(await waitForEvent(config, "paid", { timeoutMs: 100 }));
      const { open, values } = await setUp(chain({ late }));
      await open().invoke({});
      await untilIdle(open);
      expect(await values()).toEqual({ log: ["undefined"] });
    });

    it("uses an event with a key once, if it is sent again wherever its sender dies", () =>
      atEveryCommit(harness, async (store, dying) => {
        const open = opener(store, chain({ a: paid, b: paid }));
        const send = (thread) => thread.sendEvent("paid", 1, undefined, { idempotencyKey: "first" });
        await open().invoke({});
        await dying((saver) => send(open({}, saver)));
        await send(open());
        expect(await stateOf(open())).toBe("waiting");
        expect((await store.saver().getTuple(CONFIG)).checkpoint.channel_values.log).toEqual(["paid 1"]);
      }));

    it("uses an event once, wherever its sender dies", () =>
      atEveryCommit(harness, async (store, dying) => {
        const open = opener(store, chain({ a: paid, b: paid }));
        await open().invoke({});
        const { stored } = await dying((saver) => open({}, saver).sendEvent("paid", 1));
        await open().recover();
        if (!stored) await open().sendEvent("paid", 1);
        expect(await stateOf(open())).toBe("waiting");
        await open().sendEvent("paid", 2);
        expect((await store.saver().getTuple(CONFIG)).checkpoint.channel_values.log).toEqual(["paid 1", "paid 2"]);
      }));

    it("drops an event whose name and key it has had, at once or after the run", async () => {
      const { open, values, store } = await setUp(chain({ a: paid, b: paid }));
      const send = (name, amount, idempotencyKey) => open().sendEvent(name, amount, undefined, { idempotencyKey });
      await open().invoke({});
      await send("other", 0, "first");
      await Promise.all([send("paid", 1, "first"), send("paid", 1, "first")]);
      // These two keys have the same CRC-32.
      await send("paid", 2, "plumless");
      await open().invoke({});
      for (const key of ["first", "plumless"]) await send("paid", 0, key);
      await send("paid", 3, "buckeroo");
      for (const key of ["plumless", "buckeroo"]) await send("paid", 0, key);
      expect([await stateOf(open()), await values()]).toEqual(["waiting", { log: ["paid 1", "paid 2", "paid 3"] }]);
      for (const key of ["", {}, "x".repeat(256)])
        await expectError(send("paid", 0, key), "invalid_argument", "idempotencyKey");
      await open().stop();
      await store.saver().deleteThread(THREAD);
      expect(await allKeys(store.backend())).toEqual(["f "]);
    });

    it("refuses a bad name or a large payload, and its events go with their thread", async () => {
      const { open, store } = await setUp(chain({ paid }));
      await open().invoke({});
      await expectError(open().sendEvent(""), "invalid_argument", "name");
      await expectError(open().sendEvent("paid", "x".repeat(70_000)), "limit_exceeded", "event");
      await open().sendEvent("unused", "card number");
      expect(await decodedRows(store.saver())).toContain("card number");
      await store.saver().deleteThread(THREAD);
      await expectError(open().sendEvent("paid", 1), "thread_not_found", "deleted");
      expect(await allKeys(store.backend())).toEqual(["f "]);
    });

    it("keeps no event that a run has used, once that has ended", async () => {
      const { open, store } = await setUp(chain({ paid }));
      await open().invoke({});
      await open().sendEvent("paid", 1);
      expect((await allKeys(store.backend())).filter((key) => key.startsWith("j "))).toEqual([]);
    });
  });

  describe("sendEvent", () => {
    it.each([
      ["alone", () => {}],
      [
        "beside an interrupt",
        (builder) => builder.addNode("ask", (_, config) => interrupt(config, "Sure?")).addEdge(START, "ask"),
      ],
    ])("waits for the run if another tab is first to continue a wait that is %s", async (_, extend) => {
      const middle = gate();
      const builder = chain({ node: (config) => paid(config).then((text) => middle.pass().then(() => text)) });
      extend(builder);
      const { open, store, values } = await setUp(builder);
      await open().invoke({});
      let other;
      const saver = afterCommits(store, () => {
        other ??= open().recover();
        return middle.reached;
      });
      const sent = open({}, saver).sendEvent("paid", 1).then(values);
      await middle.reached;
      await pause(500);
      middle.open();
      expect(await sent).toEqual({ log: ["paid 1"] });
      await other;
    });

    it.each([
      ["while it waits", false],
      ["as soon as it has seen that tab", true],
    ])("goes on with the run itself if the tab that was first to continue it dies %s", async (_, isEarly) => {
      const middle = gate();
      let holds = true;
      const node = async (config) => {
        const text = await paid(config);
        if (holds) await middle.pass();
        return text;
      };
      const { open, store, values } = await setUp(chain({ node }));
      await open().invoke({});
      const victim = mortal(store);
      let other;
      const die = () => ((holds = false), victim.die());
      const overtake = () => {
        other ??= failureOf(open({}, victim.saver).recover());
        return middle.reached;
      };
      const { locks } = store.backend();
      const isHeld = (name) => locks.isHeld(name).finally(() => isEarly && other && die());
      const saver = afterCommits(store, overtake, {
        locks: locks && { acquire: (name, how) => locks.acquire(name, how), isHeld },
      });
      const sent = open({}, saver).sendEvent("paid", 1).then(values);
      await middle.reached;
      await pause(500);
      die();
      await expireLease(store.saver());
      expect(await sent).toEqual({ log: ["paid 1"] });
      middle.open();
      await other;
    });

    it("gives the run its own config, however late it is to take the thread", async () => {
      const node = async (config) => `${await paid(config)} by ${config.configurable.user}`;
      const { open, store, values } = await setUp(chain({ node }));
      const backend = store.backend();
      let delays = [];
      const commit = (change) => pause(delays.shift() ?? 0).then(() => backend.commit(change));
      const read = (request) => pause(delays.shift() ?? 0).then(() => backend.read(request));
      const thread = open({}, new EdgeSaver(wrapBackend(backend, { commit, read, locks: undefined })));
      for (let slow = 0; slow < 6; slow++) {
        await thread.invoke({}, { configurable: { user: "caller" } });
        delays = [...Array(slow).fill(0), 200];
        await thread.sendEvent("paid", slow, { configurable: { user: "sender" } });
        expect((await values()).log.at(-1)).toBe(`paid ${slow} by sender`);
      }
    });

    it("does not wait for the run whose node has sent it", async () => {
      const { open, values } = await setUp(chain({ send: () => open().sendEvent("paid", 1), paid }));
      await open().invoke({});
      expect(await values()).toEqual({ log: ["send", "paid 1"] });
    });
  });
}
