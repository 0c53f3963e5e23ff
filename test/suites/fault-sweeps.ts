import { CheckpointError, EdgeSaver } from "langgraph-checkpoint-edge";
import { describe, expect, it } from "vitest";
import { allKeys, allRows, commit, EVERYTHING, wrapBackend } from "../support/backends.js";
import { chat } from "../support/chat-workload.js";
import { at, contentsOf, exportBytes, idOf, put, putChain, text, threadIds } from "../support/checkpoints.js";
import { expectWritesUpgraded, markAsFormat2 } from "../support/formats.js";
import { fault, SMALL_LIMITS } from "../support/probes.js";

const MODES = [
  { when: "before", how: "once" },
  { when: "after", how: "once" },
  { when: "before", how: "once, passingly" },
  { when: "after", how: "once, passingly" },
  { when: "before", how: "for good" },
  { when: "after", how: "for good" },
];

/** A saver whose nth backend call fails. */
function faultySaver(backend, n, { when, how }) {
  const state = { calls: 0, healed: false };
  const failing = (call) => async (request) => {
    state.calls++;
    if (state.healed || state.calls < n || (state.calls > n && how !== "for good")) return call(request);
    if (state.calls === n && when === "after") await call(request);
    throw fault(how === "once, passingly" ? "passing" : "permanent");
  };
  const saver = new EdgeSaver(
    wrapBackend(backend, {
      limits: SMALL_LIMITS,
      read: failing((request) => backend.read(request)),
      commit: failing((request) => backend.commit(request)),
      classify: (error) => error.kind,
    }),
  );
  return { saver, state };
}

/** All that a store reads as. */
async function everything(saver) {
  const threads = {};
  for (const threadId of await threadIds(saver)) threads[threadId] = await contentsOf(saver, threadId);
  return threads;
}

const LARGE = { file: text(1, 40_000), items: Array.from({ length: 20 }, (_, n) => text(n)) };

/** The last two items of the chain, with new text between them that takes several commits. */
const EDITED = text(4, 4500) + text(9, 30_000) + text(5, 4500).slice(9);

/** These either happen or do not. */
const ATOMIC = {
  "a large put": (saver) => put(saver, at("t", idOf(5)), "large", LARGE),
  "a large first put": (saver) => put(saver, at("new"), "large", LARGE),
  "a large write": (saver) => saver.putWrites(at("t", idOf(5)), [["file", LARGE.file]], "large"),
  "an edit of a long text": (saver) => put(saver, at("t", idOf(5)), "edit", { file: EDITED }),
  "a delete": (saver) => saver.deleteThread("t"),
  "a copy": (saver) => saver.copyThread("t", "new"),
  "an import": (saver, file) => saver.importThread(file, { threadId: "new" }),
};

export function faultSweepSuite(harness) {
  /** Fails call 1 of `act`, then call 2, and so on, each time on the store as it is now. */
  async function sweep(store, mode, act, check) {
    const backend = store.backend();
    const puts = await allRows(backend);
    for (let n = 1; ; n++) {
      await commit(backend, { deleteRanges: [EVERYTHING], puts });
      const { saver, state } = faultySaver(backend, n, mode);
      const error = await act(saver).then(
        () => undefined,
        (thrown) => thrown,
      );
      if (state.calls < n) {
        expect({ error, swept: n > 2 }).toEqual({ error: undefined, swept: true });
        return;
      }
      if (mode.how === "once, passingly") expect(error, `call ${n}`).toBeUndefined();
      if (error) expect([error instanceof CheckpointError, error.code]).toEqual([true, "storage_failed"]);
      await expectWritesUpgraded(backend, puts, `call ${n}`);
      state.healed = true;
      await check({ saver, failed: error !== undefined, where: `call ${n}` });

      const reader = store.saver();
      for (const threadId of ["t", "new"]) {
        expect(await reader.verify(threadId), `call ${n}`).toEqual({ ok: true, problems: [] });
        await reader.deleteThread(threadId);
      }
      expect(await allKeys(backend), `call ${n}`).toEqual(["f "]);
    }
  }

  /** The blobs and chunks of a store, which a prune that keeps every checkpoint cuts down to those in use. */
  async function blobsInUse(store) {
    for (const threadId of ["t", "new"]) await store.saver().pruneThread(threadId, { keepLast: Infinity });
    return (await allKeys(store.backend())).filter((key) => /^c |^t \S+ b /.test(key)).length;
  }

  /** It is in format 2, so the next write upgrades it. */
  async function prepared(length) {
    const store = await harness.open();
    const saver = new EdgeSaver(wrapBackend(store.backend(), { limits: SMALL_LIMITS }));
    await putChain(saver, "t", length, { keep: 3, itemLength: 4500 });
    await markAsFormat2(store.backend());
    return store;
  }

  describe.each(MODES)("a backend call that fails $when it takes effect, $how,", (mode) => {
    it.each(Object.keys(ATOMIC))("leaves %s done or not done, and safe to repeat", async (name) => {
      const [store, control] = [await prepared(6), await prepared(6)];
      const file = await exportBytes(store.saver(), "t");
      const act = (saver) => ATOMIC[name](saver, file);
      const before = await everything(store.saver());
      await act(faultySaver(control.backend(), Infinity, {}).saver);
      const after = await everything(control.saver());
      const blobs = await blobsInUse(control);
      expect(after).not.toEqual(before);

      await sweep(store, mode, act, async ({ saver, failed, where }) => {
        const found = await everything(store.saver());
        expect(failed ? [before, after] : [after], where).toContainEqual(found);
        if (failed)
          await act(saver).catch((error) => expect([error.code, found], where).toEqual(["thread_exists", after]));
        expect(await everything(store.saver()), where).toEqual(after);
        expect(await blobsInUse(store), where).toBe(blobs);
      });
    });

    it("leaves a prune with the newest checkpoints and no broken one, and another prune ends it", async () => {
      const [store, control] = [await prepared(12), await prepared(12)];
      // The text of this checkpoint is sliced from items that only pruned checkpoints hold.
      for (const each of [store, control]) {
        const saver = new EdgeSaver(wrapBackend(each.backend(), { limits: SMALL_LIMITS }));
        await saver.getTuple(at("t", idOf(5)));
        await put(saver, at("t", idOf(11)), idOf(12), { file: EDITED });
      }
      const act = (saver) => saver.pruneThread("t", { keepLast: 2 });
      const before = await contentsOf(store.saver(), "t");
      // With the same limits, since a prune rewrites the sliced items in chunks.
      await act(new EdgeSaver(wrapBackend(control.backend(), { limits: SMALL_LIMITS })));
      const rows = (await allKeys(control.backend())).length;

      await sweep(store, mode, act, async ({ saver, failed, where }) => {
        const found = await contentsOf(store.saver(), "t");
        const ids = found.map(({ checkpoint }) => checkpoint.id);
        expect(found, where).toEqual(
          before.filter(({ checkpoint }, i) => i < 2 || (failed && ids.includes(checkpoint.id))),
        );
        expect((await store.saver().verify("t")).ok, where).toBe(true);
        await act(saver);
        expect(await contentsOf(store.saver(), "t"), where).toEqual(before.slice(0, 2));
        expect((await allKeys(store.backend())).length, where).toBe(rows);
      });
    });

    it.each(["sync", "async"])(
      "loses nothing of a %s turn that was acknowledged, and the turn goes on",
      async (durability) => {
        const store = await harness.open();
        const chatOn = (saver) => chat(saver, { threadId: "t" });
        const contents = (messages) => messages.map(({ id, content }) => [id, content]);
        await chatOn(store.saver()).turn(1);
        await markAsFormat2(store.backend());
        const transcript = contents(await chatOn((await harness.open()).saver()).play(2));
        let acknowledged;
        const act = (saver) => {
          const calls = { puts: [], writes: [] };
          acknowledged = calls;
          const [put, putWrites] = [saver.put.bind(saver), saver.putWrites.bind(saver)];
          saver.put = (...args) => put(...args).then((config) => calls.puts.push([config, args[1]]) && config);
          saver.putWrites = (...args) => putWrites(...args).then(() => void calls.writes.push(args));
          const { graph, input, config } = chatOn(saver);
          return graph.invoke(input(2), { ...config, durability });
        };

        await sweep(store, mode, act, async ({ saver, where }) => {
          const reader = store.saver();
          for (const [config, { channel_values }] of acknowledged.puts) {
            const { messages } = (await reader.getTuple(config)).checkpoint.channel_values;
            expect(contents(messages), where).toEqual(contents(channel_values.messages));
          }
          for (const [config, writes, taskId] of acknowledged.writes) {
            const tuple = await reader.getTuple(config);
            const stored = tuple?.pendingWrites.filter(([task]) => task === taskId).map(([, channel]) => channel);
            // Writes wait, unseen, for a checkpoint that may never have been acknowledged.
            if (tuple) expect(stored, where).toEqual(writes.map(([channel]) => channel));
          }
          const again = chatOn(saver);
          const { messages } = await again.graph.invoke(null, again.config);
          expect(contents(messages.length === 4 ? await again.turn(2) : messages), where).toEqual(transcript);
        });
      },
    );
  });
}
