// Each race is staged: the first commit stays open until the server reports that the second is waiting for it.
import { describe, expect, it } from "vitest";
import { PostgresBackend } from "../../adapters/postgres/backend.js";
import { tableOf } from "../../adapters/postgres/table.js";
import { allRows, commit, row } from "../support/backends.js";
import { testClient, uniqueName, untilBlocked } from "./harness.js";

const missing = (key) => ({ key, value: undefined });
const FORMAT = row("f", 1);
const ALL = { start: "a", end: "z" };

describe.each(["read committed", "repeatable read", "serializable"])("with %s as the default", (level) => {
  async function stage(rows) {
    const table = tableOf(undefined, uniqueName());
    const options = `-c default_transaction_isolation=${level.replace(" ", "\\ ")}`;
    const judge = await testClient({ options });
    expect((await judge.query("SHOW transaction_isolation")).rows).toEqual([{ transaction_isolation: level }]);
    const backend = new PostgresBackend(judge, table);
    await commit(backend, { puts: rows });

    /** Starts a commit that keeps its locks until `finish`. */
    async function begin(parts) {
      const client = await testClient({ options });
      await client.query("BEGIN");
      // The wrapper hides the open transaction, which the backend would refuse.
      const held = { query: (config) => client.query(config) };
      const accepted = commit(new PostgresBackend(held, table), parts);
      return {
        accepted,
        blocked: () => untilBlocked(judge, `pid = ${client.processID}`),
        async finish() {
          await accepted;
          await client.query("COMMIT");
          return accepted;
        },
      };
    }
    return { begin, backend, rows: () => allRows(backend) };
  }

  it("lets writers of different threads pass each other, though both expect the format record", async () => {
    const { begin, rows } = await stage([FORMAT, row("h1", 1), row("h2", 1), row("t2", 1)]);
    const first = await begin({ expect: [FORMAT, row("h1", 1)], puts: [row("h1", 2)] });
    expect(await first.accepted).toBe(true);
    const deleteRanges = [{ start: "t2", end: "t3" }];
    const second = await begin({ expect: [FORMAT, row("h2", 1), missing("p2")], deleteRanges, puts: [row("h2", 2)] });
    expect(await second.finish()).toBe(true);
    expect(await rows()).toEqual([FORMAT, row("h1", 1), row("h2", 2)]);
    await first.finish();
    expect(await rows()).toEqual([FORMAT, row("h1", 2), row("h2", 2)]);
  });

  const writer = { expect: [FORMAT], puts: [row("h", 1)] };
  const raise = { expect: [FORMAT], puts: [row("f", 2)] };

  it.each([
    ["a change of the format record, after a writer that expects it", writer, raise, true, [row("f", 2), row("h", 1)]],
    ["a writer, after a change of the format record", raise, writer, false, [row("f", 2)]],
    ["a writer, after a put that expects nothing", { puts: [row("f", 2)] }, writer, false, [row("f", 2)]],
    ["a writer, after a delete", { deletes: ["f"] }, writer, false, []],
    ["a writer, after a range delete", { deleteRanges: [ALL] }, writer, false, []],
    ["a range delete, which then takes the new rows too", writer, { deleteRanges: [ALL] }, true, []],
    [
      "the second creator of a row, with its other rows",
      { expect: [missing("h")], puts: [row("a", 1), row("h", 1)] },
      { expect: [missing("g"), missing("h")], puts: [row("b", 2), row("h", 2)] },
      false,
      [row("a", 1), FORMAT, row("h", 1)],
    ],
    [
      "the second of two writers that each put the row that the other expects to be missing",
      { expect: [missing("a")], puts: [row("b", 1)] },
      { expect: [missing("b")], puts: [row("a", 2)] },
      false,
      [row("b", 1), FORMAT],
    ],
    [
      "a put, after a writer that expects the row to be missing",
      { expect: [missing("a")], puts: [row("b", 1)] },
      { puts: [row("a", 2)] },
      true,
      [row("a", 2), row("b", 1), FORMAT],
    ],
    [
      "the second of two writers that each delete the missing row that the other puts",
      { deletes: ["a"], puts: [row("b", 1)] },
      { deletes: ["b"], puts: [row("a", 2)] },
      true,
      [row("a", 2), FORMAT],
    ],
  ])("holds back %s", async (_, earlier, later, isAccepted, after) => {
    const { begin, rows } = await stage([FORMAT]);
    const first = await begin(earlier);
    expect(await first.accepted).toBe(true);
    const second = await begin(later);
    await second.blocked();
    expect(await rows()).toEqual([FORMAT]);
    await first.finish();
    expect(await second.finish()).toBe(isAccepted);
    expect(await rows()).toEqual(after);
  });

  it("ends a deadlock with a transient error for one side, which changes nothing", async () => {
    const { begin, backend, rows } = await stage([row("a", 0), row("b", 0), row("c", 0)]);
    const gate = await begin({ puts: [row("b", 0)] });
    await gate.accepted;
    const first = await begin({ expect: [row("a", 0)], puts: [row("b", 1), row("c", 1)] });
    await first.blocked();
    const second = await begin({ expect: [row("c", 0)], puts: [row("a", 2)] });
    await second.blocked();
    const settled = Promise.allSettled([first.finish(), second.finish()]);
    await gate.finish();
    const results = await settled;
    const errors = results.flatMap((result) => (result.status === "rejected" ? result.reason : []));
    expect(errors.map((error) => [error.code, backend.classify(error)])).toEqual([["40P01", "passing"]]);
    const values = results[0].status === "fulfilled" ? [0, 1, 1] : [2, 0, 0];
    expect((await rows()).map(({ value }) => value[0])).toEqual(values);
  });
});
