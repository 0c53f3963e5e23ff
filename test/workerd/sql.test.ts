// What the two SQL adapters have in common.
import { env } from "cloudflare:workers";
import { D1Saver } from "langgraph-checkpoint-edge/d1";
import { DurableObjectSaver } from "langgraph-checkpoint-edge/durable-object";
import { describe, expect, it } from "vitest";
import { inNewObject, newPrefix } from "../support/cloudflare.js";
import { notebook } from "../support/notes.js";
import { ProductionLimits } from "../support/production-limits.js";

const onD1 = (test) =>
  test({
    saver: (tablePrefix) => new D1Saver(env.DB, { tablePrefix }),
    query: async (sql) => (await env.DB.prepare(sql).all()).results,
  });

const inObject = (test) =>
  inNewObject(({ storage }) =>
    test({
      saver: (tablePrefix) => new DurableObjectSaver(storage, { tablePrefix }),
      query: async (sql) => storage.sql.exec(sql).toArray(),
    }),
  );

describe.each([
  ["D1Saver", onD1],
  ["DurableObjectSaver", inObject],
])("%s", (_, run) => {
  it("adds one table on first use, and leaves the application's alone", () =>
    run(async ({ saver, query }) => {
      const prefix = newPrefix();
      const names = async () => (await query("SELECT name FROM sqlite_master")).map(({ name }) => name);
      await query(`CREATE TABLE ${prefix}checkpoints (key TEXT, value TEXT)`);
      await query(`INSERT INTO ${prefix}checkpoints VALUES ('mine', 'kept')`);
      const before = await names();

      const checkpointer = saver(prefix);
      expect(await names()).toEqual(before);
      await notebook(checkpointer).add("a");
      await checkpointer.deleteThread("notes");

      expect((await names()).filter((name) => !before.includes(name))).toEqual([`${prefix}checkpoint_rows`]);
      expect(await query(`SELECT * FROM ${prefix}checkpoints`)).toEqual([{ key: "mine", value: "kept" }]);
    }));

  it("keeps a store for each prefix, whatever its case", () =>
    run(async ({ saver }) => {
      const prefix = newPrefix();
      await notebook(saver(prefix)).add("a");
      expect(await notebook(saver(newPrefix())).add("b")).toEqual(["b"]);
      expect(await notebook(saver(prefix.toUpperCase())).add("c")).toEqual(["a", "c"]);
    }));

  it.each([
    [undefined, "langgraph_checkpoint_rows"],
    ["", "checkpoint_rows"],
  ])("names its table for the prefix %j", (prefix, table) =>
    run(async ({ saver, query }) => {
      await notebook(saver(prefix)).add("a");
      expect(await query(`SELECT key FROM ${table} LIMIT 1`)).toHaveLength(1);
      await query(`DROP TABLE ${table}`);
    }),
  );

  it.each(["a-b", "a b", 'a"', "a;", "a\n", "1a", "é", "sqlite_", "_CF_", "a".repeat(65), 7, null])(
    "refuses the prefix %j",
    (prefix) =>
      run(({ saver }) => {
        const refusal = { code: "invalid_argument", message: expect.stringContaining("tablePrefix") };
        expect(() => saver(prefix)).toThrow(expect.objectContaining(refusal));
      }),
  );
});

describe("the harness's production limits", () => {
  it("catch what local workerd lets through", async () => {
    const limits = new ProductionLimits();
    const tooLong = "x".repeat(2_000_001);
    expect(() => limits.d1(env.DB).prepare("SELECT ?").bind(tooLong)).toThrow("bound value");
    await inNewObject(({ storage }) => {
      const half = new Uint8Array(1_000_001);
      expect(() => limits.storage(storage).sql.exec("SELECT ?, ?", half, half)).toThrow("row");
    });
    expect(limits.breaches).toHaveLength(2);
  });
});
