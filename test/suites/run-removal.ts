// What a rollback or a prune removes of a run must be in no row.
import { interrupt } from "langgraph-checkpoint-edge/agent";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { describe, expect, it } from "vitest";
import { allKeys } from "../support/backends.js";
import { at, contentsOf, put, text } from "../support/checkpoints.js";
import type { Harness } from "../support/harness.js";
import { atEveryCommit, CONFIG, chain, collect, gate, mortal, opener, PATIENT, THREAD } from "../support/runs.js";
import { decodedRows, leaks, secret } from "../support/secrets.js";
import { clientOf } from "../support/server.js";

const WHOLE = { ok: true, problems: [] };
const leaksIn = async (store) => leaks(await decodedRows(store.saver()));
const pruneToOne = (store) => store.saver().pruneThread(THREAD, { keepLast: 1 });

const answer = async (thread, value) => thread.answer({ [(await thread.status()).interrupts[0].id]: value });

/** Starts a served run, and rolls it back once its node has been reached and `meanwhile` has ended. */
async function rollBack(saver, request, meanwhile = async () => {}) {
  const held = gate();
  const agent = chain({ first: null, inner: chain({ deep: null, work: held.pass }).compile() }).compile({
    checkpointer: saver,
  });
  const { runs } = clientOf(agentServer({ agent }));
  const { run_id } = await runs.create(THREAD, "agent", { ifNotExists: "create", ...request });
  await held.reached;
  await meanwhile();
  await runs.cancel(THREAD, run_id, true, "rollback");
  held.open();
}

export function runRemovalSuite(harness: Harness): void {
  async function withTurns(...inputs) {
    const store = await harness.open();
    const graph = chain({ first: null, inner: null }).compile({ checkpointer: store.saver() });
    for (const input of inputs) await graph.invoke({ log: [input] }, CONFIG);
    return { store, before: await contentsOf(store.saver(), THREAD) };
  }

  describe("a rollback", () => {
    it.each([0, 200, 70_000])("erases its run's input, with %i more characters", async (length) => {
      const { store, before } = await withTurns(text(1, 3000));
      const input = { log: [text(1, 3000) + secret(1), secret(2) + text(2, length)] };
      await rollBack(store.saver(), { input }, async () => expect(await leaksIn(store)).toEqual(["1", "2"]));
      expect(await leaksIn(store)).toEqual([]);
      expect([await contentsOf(store.saver(), THREAD), await store.saver().verify(THREAD)]).toEqual([before, WHOLE]);
    });

    it("erases its input after a prune, and spares what another writer has taken from it", async () => {
      const { store } = await withTurns("one", "two");
      const other = at(THREAD, "x", "other");
      await rollBack(store.saver(), { input: { log: [text(1, 3000) + secret(1)] } }, async () => {
        await pruneToOne(store);
        await put(store.saver(), at(THREAD, undefined, "other"), "x", { value: text(1, 3000) });
      });
      expect([await leaksIn(store), await store.saver().verify(THREAD)]).toEqual([[], WHOLE]);
      expect((await store.saver().getTuple(other)).checkpoint.channel_values.value).toBe(text(1, 3000));
    });

    it("erases what its run wrote to the old checkpoint that it forked from", async () => {
      const { store, before } = await withTurns("one", "two");
      const checkpointId = before.at(-2).checkpoint.id;
      await rollBack(store.saver(), { command: { update: { log: [secret(1) + text(1)] } }, checkpointId });
      expect([await leaksIn(store), await contentsOf(store.saver(), THREAD)]).toEqual([[], before]);
    });

    it("is finished by whoever recovers it, wherever it dies", async () => {
      await atEveryCommit(harness, async (store, dying) => {
        const builder = chain({ first: null, inner: null });
        await builder.compile({ checkpointer: store.saver() }).invoke({ log: ["one"] }, CONFIG);
        const held = gate();
        const first = mortal(store);
        const serve = (checkpointer, work) =>
          agentServer({ agent: chain({ first: null, inner: work }).compile({ checkpointer }) }, { onError() {} });
        const input = { log: [secret(1) + text(1, 9000)] };
        const { run_id } = await clientOf(serve(first.saver, held.pass)).runs.create(THREAD, "agent", { input });
        await held.reached;
        first.die();
        const cancel = (saver) => clientOf(serve(saver, null)).runs.cancel(THREAD, run_id, true, "rollback");
        await dying(cancel);
        await cancel(store.saver()).catch(() => {});
        expect(await leaksIn(store)).toEqual([]);
      });
    });
  });

  describe("a prune", () => {
    /** Goes on from the thread's run without a run of its own, and leaves nothing of the earlier state. */
    async function moveOn(store) {
      const saver = store.saver();
      const { config, checkpoint } = await saver.getTuple(CONFIG);
      await put(saver, config, `${checkpoint.id}0`, { log: ["edited"] });
      await pruneToOne(store);
    }

    it("erases an ended run's interrupts with its checkpoint, and not before", async () => {
      const store = await harness.open();
      const thread = opener(store, chain({ ask: (config) => void interrupt(config, secret(1) + text(1, 9000)) }))();
      const { runId, done } = await thread.start({ log: [] });
      await done;
      const endOf = async () => (await collect(thread.join({ runId }))).at(-1).data;
      await pruneToOne(store);
      expect((await endOf()).interrupts).toMatchObject([{ value: secret(1) + text(1, 9000) }]);
      await answer(thread, "yes");
      await pruneToOne(store);
      expect([await leaksIn(store), await endOf()]).toMatchObject([[], { state: "interrupted", interrupts: [] }]);
    });

    it("erases an error's message once the thread has gone on, and keeps the outcome", async () => {
      const store = await harness.open();
      const thread = opener(store, chain({ fail: () => Promise.reject(new RangeError(secret(1))) }))();
      const { runId, done } = await thread.start({ log: [] });
      await done;
      await pruneToOne(store);
      expect(await thread.status()).toMatchObject({ state: "failed", error: { message: secret(1) } });
      await moveOn(store);
      expect(await leaksIn(store)).toEqual([]);
      const end = (await collect(thread.join({ runId }))).at(-1).data;
      expect(end).toMatchObject({
        state: "failed",
        error: { name: "RangeError", message: expect.stringContaining("prune") },
      });
    });

    it("erases the answer that a stopped run has left, once the thread has gone on", async () => {
      const store = await harness.open();
      const held = gate();
      const thread = opener(store, chain({ ask: (config) => (interrupt(config, "Sure?"), held.pass()) }))();
      await thread.invoke({ log: [] });
      const answering = answer(thread, secret(1)).catch((error) => error.code);
      await held.reached;
      await thread.stop();
      expect(await answering).toBe("aborted");
      await pruneToOne(store);
      expect(await leaksIn(store)).toEqual(["1"]);
      await moveOn(store);
      expect(await leaksIn(store)).toEqual([]);
    });

    it("erases the log of a run whose process died before it could, and not that of a live run", async () => {
      const store = await harness.open();
      const logs = async () => (await allKeys(store.backend())).filter((key) => /^t \S+ e /.test(key));
      const held = gate();
      const open = opener(store, chain({ work: (config) => (config.writer(secret(1)), held.pass()) }));
      const victim = mortal(store);
      const thread = open({}, victim.saver);
      await thread.start({ log: [] });
      await expect.poll(logs, PATIENT).not.toEqual([]);
      await pruneToOne(store);
      expect(await leaksIn(store)).toEqual(["1"]);
      held.open();
      await collect(thread.join());
      victim.die();
      expect(await leaksIn(store)).toEqual(["1"]);
      await pruneToOne(store);
      expect([await logs(), await leaksIn(store)]).toEqual([[], []]);
    });
  });
}
