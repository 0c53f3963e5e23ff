import { env } from "cloudflare:workers";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { DurableObjectSaver, recoveryAlarm } from "langgraph-checkpoint-edge/durable-object";
import { describe, expect, it } from "vitest";
import { DurableObjectBackend } from "../../adapters/durable-object/backend.js";
import { allRows, commit, EVERYTHING, row, wrapBackend } from "../support/backends.js";
import { inNewObject } from "../support/cloudflare.js";
import { notebook } from "../support/notes.js";
import { chain, THREAD } from "../support/runs.js";

/** The storage, with a look at each statement before it runs. */
function watched(storage, onStatement) {
  return {
    transactionSync: (closure) => storage.transactionSync(closure),
    sql: {
      exec(query, ...values) {
        onStatement(query, values);
        return storage.sql.exec(query, ...values);
      },
    },
  };
}

describe("DurableObjectSaver", () => {
  it("says what to pass in place of a wrong binding", () =>
    inNewObject((state) => {
      const stub = env.SQLITE_OBJECT.get(env.SQLITE_OBJECT.newUniqueId());
      const refusal = { code: "invalid_argument", message: expect.stringContaining("ctx.storage") };
      for (const wrong of [undefined, null, "storage", state, state.storage.sql, env.SQLITE_OBJECT, stub, env.DB]) {
        expect(() => new DurableObjectSaver(wrong)).toThrow(expect.objectContaining(refusal));
      }
    }));

  it("says what to change on a key-value class", () =>
    inNewObject(async ({ storage }) => {
      const refusal = { code: "unavailable", message: expect.stringContaining("new_sqlite_classes") };
      await expect(notebook(new DurableObjectSaver(storage)).read()).rejects.toMatchObject(refusal);
      await expect(commit(new DurableObjectBackend(storage), { puts: [row("a")] })).rejects.toMatchObject(refusal);
    }, env.LEGACY_OBJECT));

  it("leaves the application's keys and alarm alone", () =>
    inNewObject(async ({ storage }) => {
      const alarm = Date.now() + 3_600_000;
      await Promise.all([storage.put("mine", 1), storage.setAlarm(alarm)]);
      const saver = new DurableObjectSaver(storage);
      await notebook(saver).add("a");
      await saver.deleteThread("notes");
      expect([await storage.list(), await storage.getAlarm()]).toEqual([new Map([["mine", 1]]), alarm]);
      await storage.deleteAlarm();
    }));

  it("starts afresh after deleteAll under a live saver", () =>
    inNewObject(async ({ storage }) => {
      const live = notebook(new DurableObjectSaver(storage));
      await live.add("a");
      await storage.deleteAll();
      expect(await live.add("b")).toEqual(["b"]);
      expect(await notebook(new DurableObjectSaver(storage)).read()).toEqual(["b"]);
    }));

  it("refuses the rest of a run after deleteAll, and leaves no alarm", () =>
    inNewObject(async ({ storage }) => {
      const checkpointer = new DurableObjectSaver(storage);
      const b = (_, { log }) => (log[0] === "wipe" ? storage.deleteAll() : undefined);
      const thread = durableThread(chain({ a: null, b }).compile({ checkpointer }), THREAD);
      recoveryAlarm(checkpointer, () => thread.recover());
      await expect(thread.invoke({ log: ["wipe"] })).rejects.toMatchObject({ code: "lease_lost" });
      expect([(await thread.status()).state, await storage.getAlarm()]).toEqual(["empty", null]);
      expect(await thread.invoke({ log: ["new"] })).toEqual({ log: ["new", "a", "b"] });
    }));
});

describe("recoveryAlarm with scopes", () => {
  it("finishes the crashed runs of every scope, and keeps the application's time through a clear", () =>
    inNewObject(async ({ storage }) => {
      const root = new DurableObjectSaver(storage);
      let crashing = true;
      const open = (scope) => {
        const backend = new DurableObjectBackend(storage);
        let dead = false;
        const dying = wrapBackend(backend, {
          commit: (change) => (dead ? Promise.reject(new Error("The object has died.")) : backend.commit(change)),
        });
        const checkpointer = new EdgeSaver(dying, scope ? { scope } : {});
        return durableThread(chain({ a: () => void (dead = crashing) }).compile({ checkpointer }), THREAD);
      };
      const recovered = [];
      const recovery = recoveryAlarm(root, async (threadId, scope) => {
        recovered.push([scope, threadId, (await open(scope).recover()) !== undefined]);
      });
      const own = Date.now() + 3_600_000;
      await recovery.setAlarm(own);
      for (const scope of ["ada", "a b", "gone", undefined]) {
        await expect(open(scope).invoke({ log: ["hi"] })).rejects.toThrow("has died");
        if (scope === "gone") await Promise.all([root.clear(), new DurableObjectSaver(storage, { scope }).clear()]);
        expect(await storage.getAlarm()).toBeLessThan(own);
      }
      crashing = false;
      await recovery.run();
      expect(new Set(recovered)).toEqual(new Set(["ada", "a b", undefined].map((scope) => [scope, THREAD, true])));
      expect([(await open("ada").status()).state, await storage.getAlarm()]).toEqual(["idle", own]);
      await storage.deleteAlarm();
    }));

  it("refuses a saver with a scope, whose function would be given other scopes' threads", () =>
    inNewObject(({ storage }) => {
      expect(() => recoveryAlarm(new DurableObjectSaver(storage, { scope: "ada" }), () => {})).toThrow(
        "without a scope",
      );
    }));
});

describe("DurableObjectBackend", () => {
  it("creates its table when a commit is the first to miss it", () =>
    inNewObject(async ({ storage }) => {
      const backend = new DurableObjectBackend(storage);
      await commit(backend, { puts: [row("a", 1)] });
      await storage.deleteAll();
      expect(await commit(backend, { expect: [row("a", 1)], puts: [row("b")] })).toBe(false);
      await storage.deleteAll();
      expect(await commit(backend, { puts: [row("c")] })).toBe(true);
      expect(await allRows(backend)).toEqual([row("c")]);
    }));

  it("takes back a commit that fails part way", () =>
    inNewObject(async ({ storage }) => {
      const backend = new DurableObjectBackend(storage);
      await commit(backend, { puts: [row("a", 1)] });
      const broken = { deletes: ["a"], puts: [row("b"), { key: "c", value: null }] };
      await expect(commit(backend, broken)).rejects.toThrow("NOT NULL");
      expect(await allRows(backend)).toEqual([row("a", 1)]);
    }));

  it("runs no DDL and scans no table once the table exists", () =>
    inNewObject(async ({ storage }) => {
      await commit(new DurableObjectBackend(storage), { puts: [row("a", 1)] });
      const steps = [];
      const explain = (query, values) => {
        expect(query).not.toMatch(/CREATE/);
        steps.push(...storage.sql.exec(`EXPLAIN QUERY PLAN ${query}`, ...values).toArray());
      };
      const backend = new DurableObjectBackend(watched(storage, explain));
      await backend.read({
        keys: ["a"],
        scans: [false, true].map((reverse) => ({ ...EVERYTHING, limit: 1, reverse })),
      });
      await commit(backend, { expect: [row("a", 1)], deleteRanges: [EVERYTHING], deletes: ["a"], puts: [row("b")] });
      expect(steps).toHaveLength(6);
      for (const { detail } of steps) expect(detail).toMatch(/^SEARCH \w+ USING PRIMARY KEY/);
    }));

  it("shares its locks among all who pass ctx.storage", () =>
    inNewObject(async (state) => {
      await new DurableObjectBackend(state.storage, "a_").locks.acquire("x", { wait: false });
      expect(await new DurableObjectBackend(state.storage, "A_").locks.isHeld("x")).toBe(true);
      expect(await new DurableObjectBackend(state.storage, "b_").locks.isHeld("x")).toBe(false);
    }));

  it("outlasts an internal error in the middle of a commit", () =>
    inNewObject(async ({ storage }) => {
      let puts = 0;
      const flaky = watched(storage, (query) => {
        if (query.startsWith("REPLACE") && [2, 9].includes(++puts))
          throw new Error("internal error; reference = 7hb3d5");
      });
      await notebook(new DurableObjectSaver(flaky)).add("a");
      expect(puts).toBeGreaterThan(9);
      expect(await notebook(new DurableObjectSaver(storage)).read()).toEqual(["a"]);
    }));

  it("does not retry in an object that has been reset or is overloaded", () =>
    inNewObject(({ storage }) => {
      const backend = new DurableObjectBackend(storage);
      const errors = [
        new Error("Internal error in Durable Object storage caused object to be reset; reference = 7hb3d5"),
        Object.assign(new Error("internal error"), { durableObjectReset: true }),
        Object.assign(new Error("internal error"), { retryable: true, overloaded: true }),
      ];
      expect(errors.map((error) => backend.classify(error))).toEqual(["permanent", "permanent", "permanent"]);
    }));

  it("tells a full database from other errors", () =>
    inNewObject(({ storage }) => {
      const backend = new DurableObjectBackend(storage);
      expect(backend.classify(new Error("database or disk is full: SQLITE_FULL"))).toBe("full");
      expect(backend.classify(new Error("string or blob too big: SQLITE_TOOBIG"))).toBe("permanent");
    }));
});
