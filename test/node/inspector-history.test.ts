// How the inspector lists threads and their checkpoints.
import { Send, START, StateGraph } from "@langchain/langgraph";
import { describe, expect, it } from "vitest";
import { InMemorySaver, MemoryBackend } from "../../adapters/memory/index.js";
import { EdgeSaver } from "../../src/index.js";
import { wrapBackend } from "../support/backends.js";
import { at, idOf, put, putChain } from "../support/checkpoints.js";
import { asks, Log, run, says, sequence } from "../support/graphs.js";
import { chatOn, damage, latest, readerOf, sections, threadId } from "../support/inspector.js";

describe("the threads", () => {
  it("come a page at a time, and a search finds a title past its first thousand", async () => {
    const saver = new InMemorySaver();
    await saver.updateThread("oldest", { title: "Trip to São Paulo" });
    for (let i = 0; i < 1100; i++) await saver.updateThread(`id-${i}`, { title: i });
    const reader = readerOf(saver);
    const all = async (search) => {
      const pages = [await reader.threads({ search })];
      while (pages.at(-1)!.next) pages.push(await reader.threads({ search, after: pages.at(-1)!.next }));
      return pages.map(({ rows }) => rows.map((row) => row.threadId));
    };
    const pages = await all("");
    expect(pages[0]).toHaveLength(50);
    expect(new Set(pages.flat()).size).toBe(1101);
    expect(pages.flat()).toHaveLength(1101);
    expect(await all(" sao  TRIP")).toEqual([[], ["oldest"]]);
    expect((await all("id-1099")).flat()).toEqual(["id-1099"]);
  });

  it("are all listed when the head of one is damaged", async () => {
    const backend = new MemoryBackend();
    for (const id of ["a", "b", "c"]) await put(new EdgeSaver(backend), at(id), idOf(1));
    await damage(backend, /^h b /);
    const { rows } = await readerOf(new EdgeSaver(backend)).threads({ search: "" });
    expect(rows.map((row) => [row.threadId, Boolean(row.damage)])).toEqual([
      ["a", false],
      ["b", true],
      ["c", false],
    ]);
  });
});

describe("the tree", () => {
  it("says which node made each checkpoint, and what it added", async () => {
    const saver = new InMemorySaver();
    await chatOn(saver).invoke({ messages: "Hi" }, run());
    const { rows } = await readerOf(saver).tree({ threadId, ns: "" });
    expect(rows.map(({ step, label, summary }) => [step, label, summary])).toEqual([
      [1, "model", "ai: Hello there"],
      [0, "start", "human: Hi"],
      [-1, "input", "A run begins"],
    ]);
  });

  it("pages both ways without a gap or a repeat, and follows a prune", async () => {
    const saver = new InMemorySaver();
    await putChain(saver, threadId, 120, { itemLength: 10 });
    const reader = readerOf(saver);
    const walk = async (cursor, way) => {
      const page = await reader.tree({ threadId, ns: "", ...cursor });
      return [page.rows.map(({ id }) => id), ...(page[way] ? await walk(page[way], way) : [])];
    };
    const down = await walk({}, "older");
    expect(down.map((ids) => ids.length)).toEqual([50, 50, 20]);
    expect(new Set(down.flat()).size).toBe(120);
    const up = await walk({ after: "" }, "newer");
    expect(up[0]).toEqual(down.flat().slice(-50));
    expect(up.at(-1)).toEqual(down[0]);

    const { older } = await reader.tree({ threadId, ns: "" });
    await saver.pruneThread(threadId, { keepLast: 3 });
    expect((await reader.tree({ threadId, ns: "", ...older })).rows).toHaveLength(3);
  });

  it("reads about as much for a page of a long thread as for one of a short thread", async () => {
    const rowsFor = async (length) => {
      const backend = new MemoryBackend();
      await putChain(new EdgeSaver(backend), threadId, length, { keep: 5, itemLength: 10 });
      let rows = 0;
      const read = async (request) => {
        const result = await backend.read(request);
        rows += result.values.length + result.scans.flat().length;
        return result;
      };
      await readerOf(new EdgeSaver(wrapBackend(backend, { read }))).tree({ threadId, ns: "" });
      return rows;
    };
    expect(await rowsFor(2000)).toBeLessThan(1.2 * (await rowsFor(100)));
  });

  it("lists each subgraph at the checkpoint that it ran from, at any depth, finished or not", async () => {
    const saver = new InMemorySaver();
    const inner = sequence(Log, { ask: asks("Sure?") }).compile();
    const middle = sequence(Log, { first: says("first"), inner }).compile();
    const graph = new StateGraph(Log)
      .addNode("middle", middle)
      .addConditionalEdges(START, () => [new Send("middle", { log: [] }), new Send("middle", { log: [] })])
      .compile({ checkpointer: saver });
    await graph.invoke({ log: [] }, run());
    const reader = readerOf(saver);

    const root = await reader.tree({ threadId, ns: "" });
    expect(root.rows.map(({ subgraphs }) => subgraphs.length)).toEqual([2, 0]);
    expect(root).toMatchObject({ detached: [], rows: [{ flag: "interrupt" }, {}] });
    expect((await sections(reader, await latest(reader))).Details).toContain('next ["middle"]');
    const [{ ns, checkpoints }] = root.rows[0].subgraphs;
    const below = await reader.tree({ threadId, ns });
    expect(below.rows).toHaveLength(checkpoints);
    expect(below.rows.map(({ subgraphs }) => subgraphs.map((each) => each.ns.replace(/:[^|]*/g, "")))).toEqual([
      ["middle|inner"],
      [],
      [],
    ]);
  });

  it("lists a namespace that names no enclosing checkpoint", async () => {
    const saver = new InMemorySaver();
    await put(saver, at(threadId, undefined, "own"), idOf(1));
    expect(await readerOf(saver).tree({ threadId, ns: "" })).toEqual({
      rows: [],
      detached: [{ ns: "own", checkpoints: 1 }],
    });
  });

  it.each([
    ["a checkpoint", /^t \S+ s /, 1],
    ["a value", /^t \S+ b /, undefined],
  ])("goes on past %s that is damaged, and marks what verify blames", async (_, pattern, count) => {
    const backend = new MemoryBackend();
    await putChain(new EdgeSaver(backend), threadId, 20, { keep: 3 });
    await damage(backend, pattern, 8);
    const saver = new EdgeSaver(backend);
    const { rows } = await readerOf(saver).tree({ threadId, ns: "" });
    const blamed = (await saver.verify(threadId)).problems.flatMap((each) =>
      each.checkpoints.map((one) => one.checkpointId),
    );
    expect(rows).toHaveLength(20);
    expect(blamed.length).toBeGreaterThanOrEqual(count ?? 2);
    expect(new Set(rows.filter(({ flag }) => flag === "damaged").map(({ id }) => id))).toEqual(new Set(blamed));
    expect((await readerOf(saver).space({ threadId })).overhead.map(({ name }) => name)).toContain("Damaged records");
  });
});
