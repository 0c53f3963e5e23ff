import { runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { D1Saver } from "langgraph-checkpoint-edge/d1";
import { DurableObjectSaver } from "langgraph-checkpoint-edge/durable-object";
import { aroundAll, expect } from "vitest";
import { D1Backend } from "../../adapters/d1/backend.js";
import { DurableObjectBackend } from "../../adapters/durable-object/backend.js";
import { tableName } from "../../adapters/sql/table.js";
import { sharedCache } from "../../src/langgraph/sharing.js";
import { defineHarness, type Harness } from "./harness.js";
import { ProductionLimits } from "./production-limits.js";

export function newPrefix(): string {
  return `t${crypto.randomUUID().replaceAll("-", "")}_`;
}

/** Runs `work` inside a new Durable Object, the only place where its storage can be used. */
export function inNewObject<T>(
  work: (state: DurableObjectState) => T | Promise<T>,
  namespace = env.SQLITE_OBJECT,
): Promise<T> {
  return runInDurableObject(namespace.get(namespace.newUniqueId()), (_, state) => work(state));
}

export const d1Harness = defineHarness("D1", () => {
  const limits = new ProductionLimits();
  const database = limits.d1(env.DB);
  // These savers serve a whole test, and not one request. deployed-worker.test.ts has a request's limits.
  const maxQueries = 1_000_000;
  const tablePrefix = newPrefix();
  return {
    saver(options) {
      // As in a new isolate, so that a test which damages a row, or counts reads, meets the store itself.
      sharedCache.clear();
      return new D1Saver(database, { ...options, tablePrefix, maxQueries });
    },
    backend: () => new D1Backend(database, tablePrefix, maxQueries),
    async dispose() {
      await env.DB.exec(`DROP TABLE IF EXISTS ${tableName(tablePrefix)}`);
      expect(limits.breaches).toEqual([]);
    },
  };
});

/** Call it at the top of a file or a `describe`: all the tests there then run inside one Durable Object. */
export function durableObjectHarness(): Harness {
  let state: DurableObjectState;
  aroundAll((runSuite) =>
    inNewObject((entered) => {
      state = entered;
      return runSuite();
    }),
  );

  return defineHarness("Durable Object", () => {
    const limits = new ProductionLimits();
    const storage = limits.storage(state.storage);
    const tablePrefix = newPrefix();
    return {
      saver: (options) => new DurableObjectSaver(storage, { ...options, tablePrefix }),
      backend: () => new DurableObjectBackend(storage, tablePrefix),
      async dispose() {
        state.storage.sql.exec(`DROP TABLE IF EXISTS ${tableName(tablePrefix)}`);
        await state.storage.sync();
        expect(limits.breaches).toEqual([]);
      },
    };
  });
}
