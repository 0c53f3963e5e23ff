// What the inspector reads, through its server. test/e2e/tools has the page.
import { AIMessage, HumanMessage, RemoveMessage } from "@langchain/core/messages";
import { interrupt, MessagesAnnotation, Send, START, StateGraph } from "@langchain/langgraph";
import { MemorySaver } from "@langchain/langgraph-checkpoint";
import { describe, expect, it, onTestFinished } from "vitest";
import { InMemorySaver, MemoryBackend } from "../../adapters/memory/index.js";
import { durableThread, sleep } from "../../src/agent/index.js";
import { EdgeSaver, EdgeStore } from "../../src/index.js";
import { remoteReader } from "../../src/inspector/remote.js";
import { inspectorServer } from "../../src/inspector/server.js";
import { agentServer } from "../../src/server/index.js";
import { Client } from "@langchain/langgraph-sdk";
import { allRows, commit, wrapBackend } from "../support/backends.js";
import { at, idOf, put, putChain, text } from "../support/checkpoints.js";
import { asks, counter, deltaLog, Log, run, says, sequence } from "../support/graphs.js";

const threadId = "t";

function readerOf(saver) {
  const server = inspectorServer(saver);
  return remoteReader(new URL("https://example.invalid/inspect"), (url) => server.fetch(new Request(url)));
}

function chatOn(checkpointer, reply = (_state) => new AIMessage("Hello there") as unknown) {
  return new StateGraph(MessagesAnnotation)
    .addNode("model", (state) => ({ messages: [reply(state)] as never }))
    .addEdge(START, "model")
    .compile({ checkpointer });
}

const lines = (page) => page.entries.map(({ key, type, preview }) => [key, type, preview].filter(Boolean).join(" "));

/** The sections of a subject, each as its lines. */
async function sections(reader, subject) {
  const { entries } = await reader.value({ subject, path: [] });
  return Object.fromEntries(entries.map(({ key, page }) => [key, page.entries ? lines(page) : page.text]));
}

async function latest(reader, ns = "") {
  const [{ id }] = (await reader.tree({ threadId, ns })).rows;
  return { kind: "checkpoint" as const, threadId, ns, id };
}

async function damage(backend, pattern: RegExp, index = 0) {
  const { key, value } = (await allRows(backend)).filter((row) => pattern.test(row.key)).at(index)!;
  await commit(backend, { puts: [{ key, value: value.map((byte, i) => (i === 5 ? ~byte : byte)) }] });
}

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

describe("a checkpoint", () => {
  async function changes(before, after) {
    const saver = new InMemorySaver();
    await put(saver, await put(saver, at(threadId), idOf(1), before), idOf(2), after);
    const reader = readerOf(saver);
    return (await sections(reader, await latest(reader)))["What changed"];
  }
  const human = (id, content = id) => new HumanMessage({ id, content });

  it.each([
    [{ n: 1 }, { n: 1 }, []],
    [{ n: 1, gone: true }, { n: 2 }, ["− n 1", "+ n 2", "− gone true"]],
    [{ files: { a: "x", b: "y" } }, { files: { b: "y", a: "z" } }, ['− files.a "x"', '+ files.a "z"']],
    [{ m: [human("a"), human("b")] }, { m: [human("b"), human("c")] }, ["− m[0] human a", "+ m[1] human c"]],
    [
      { m: [human("a"), human("b")] },
      { m: [human("a", "new"), human("b")] },
      ['− m[0].content "a"', '+ m[0].content "new"'],
    ],
    [{ l: [1, 1] }, { l: [1, 1, 1] }, ["+ l[2] 1"]],
    [{ l: [1, 2] }, { l: [2, 1] }, ["− l [1, 2]", "+ l [2, 1]"]],
    [
      { d: new Date(0) },
      { d: new Date(1000) },
      ['− d Date "1970-01-01T00:00:00.000Z"', '+ d Date "1970-01-01T00:00:01.000Z"'],
    ],
  ])("shows what changed from %o to %o", async (before, after, expected) => {
    expect(await changes(before, after)).toEqual(expected);
  });

  it("shows every type as data, also one that the saver lacks", async () => {
    class Money {
      cents = 250n;
    }
    const types = [
      {
        name: "Money",
        test: (value) => value instanceof Money,
        encode: ({ cents }) => ({ cents }),
        decode: () => new Money(),
      },
    ];
    const backend = new MemoryBackend();
    const error = Object.assign(new TypeError("Bad"), { stack: "" });
    const values = {
      money: new Money(),
      map: new Map([[1, -0]]),
      bytes: Uint8Array.of(1, 255),
      nan: NaN,
      error,
      gone: new RemoveMessage({ id: "x" }),
    };
    await put(new EdgeSaver(backend, { types }), at(threadId), idOf(1), values);
    await new EdgeSaver(backend, { types }).updateThread(threadId, { title: "Prices", price: new Money() });
    const reader = readerOf(new EdgeSaver(backend));
    const subject = await latest(reader);
    expect((await sections(reader, subject)).State).toEqual([
      "money Money {cents: 250n}",
      "map Map [[1, -0]]",
      "bytes Uint8Array 2 B",
      "nan NaN",
      'error Error {name: "TypeError", message: "Bad", stack: ""}',
      "gone remove",
    ]);
    expect(await reader.value({ subject, path: [2, 2] })).toMatchObject({ text: "01ff" });
    expect((await sections(reader, { kind: "thread", threadId })).Metadata).toContain("price Money {cents: 250n}");
  });

  it.each([true, false])("opens what a serde stored (the saver has it: %s)", async (hasSerde) => {
    const [backend, { serde }] = [new MemoryBackend(), new MemorySaver()];
    await counter(new EdgeSaver(backend, { serde })).invoke({ log: ["in"] }, run());
    const reader = readerOf(new EdgeSaver(backend, hasSerde ? { serde } : {}));
    expect((await sections(reader, await latest(reader))).State).toEqual([expect.stringMatching(/^log \["in", /)]);
  });

  it("shows a DeltaChannel as what it is rebuilt from, and its writes as the change", async () => {
    const saver = new InMemorySaver();
    await sequence(deltaLog(), { a: says("a"), b: says("b") })
      .compile({ checkpointer: saver })
      .invoke({ log: ["in"] }, run());
    const reader = readerOf(saver);
    expect(await sections(reader, await latest(reader))).toMatchObject({
      "What changed": ['+ log "b"'],
      State: ['log DeltaChannel {writes: [["in"], ["a"], ["b"]]}'],
    });
  });

  it("gives a large state in small answers, through which all of it can be reached", async () => {
    const saver = new InMemorySaver();
    const long = text(1, 3_000_000);
    await put(saver, at(threadId), idOf(1), {
      list: Array.from({ length: 5000 }, (_, i) => ({ i, text: text(i, 2000) })),
      long,
    });
    const reader = readerOf(saver);
    const subject = await latest(reader);
    expect(JSON.stringify(await reader.value({ subject, path: [] })).length).toBeLessThan(30_000);
    expect(await reader.value({ subject, path: [2, 0] })).toMatchObject({ from: 4950, total: 5000 });
    expect(lines(await reader.value({ subject, path: [2, 0, 7] }))[0]).toBe("i 7");
    expect((await reader.value({ subject, path: [2, 1], from: 2_990_000 }))?.text).toBe(long.slice(2_990_000));
    expect(await reader.value({ subject, path: [2, 9] })).toBeNull();
  });
});

describe("the runs", () => {
  it("have their errors, interrupts and due times, beside the thread's schedules", async () => {
    const saver = new InMemorySaver();
    const due = new Date(Date.now() + 3_600_000);
    const graph = new StateGraph(MessagesAnnotation)
      .addNode("act", async ({ messages }, config) => {
        const order = messages.at(-1)?.text;
        if (order === "fail") throw new RangeError("Out of tea");
        await (order === "ask" ? interrupt({ question: "Sure?" }) : sleep(config, due));
        return {};
      })
      .addEdge(START, "act")
      .compile({ checkpointer: saver });
    const thread = durableThread(graph, threadId, { onUnfinished: "supersede" });
    const reader = readerOf(saver);

    await thread.invoke({ messages: "fail" }).catch(() => {});
    expect((await reader.activity({ threadId })).open).toEqual([{ kind: "error", summary: "Out of tea" }]);
    expect(await reader.thread({ threadId })).toMatchObject({ run: "failed" });
    await thread.invoke({ messages: "ask" });
    expect((await reader.activity({ threadId })).open).toEqual([
      { kind: "interrupt", id: expect.any(String), summary: '{question: "Sure?"}' },
    ]);
    expect((await reader.threads({ search: "" })).rows).toMatchObject([{ run: "interrupted" }]);
    await thread.start({ messages: "sleep" });
    onTestFinished(() => thread.stop());
    await expect.poll(async () => (await reader.thread({ threadId }))?.run).toBe("waiting");
    const client = new Client(agentServer({ agent: graph }).connection);
    const cron = await client.crons.createForThread(threadId, "agent", {
      schedule: "0 9 1 1 *",
      input: { messages: [] },
    });
    onTestFinished(() => client.crons.delete(cron.cron_id));

    const threadless = await client.crons.create("agent", {
      schedule: "0 8 1 1 *",
      timezone: "Europe/Oslo",
      input: { messages: [] },
    });
    onTestFinished(() => client.crons.delete(threadless.cron_id));
    expect((await reader.activity({ threadId: "" })).schedules).toMatchObject([
      { summary: "Cron 0 8 1 1 * Europe/Oslo" },
    ]);

    const activity = await reader.activity({ threadId });
    expect(activity).toMatchObject({
      open: [{ kind: "wait", due: due.getTime() }],
      runs: [
        { state: "waiting", due: due.getTime() },
        { state: "interrupted", interrupts: '{question: "Sure?"}' },
        { state: "failed", error: "RangeError: Out of tea" },
      ],
      schedules: [{ summary: "Cron 0 9 1 1 * UTC", due: expect.any(Number) }],
    });
    const failed = await sections(reader, { kind: "run", threadId, number: activity.runs[2].number });
    expect(failed.Error).toContain('message "Out of tea"');
    expect((await sections(reader, { kind: "schedule", threadId, id: cron.cron_id })).Schedule).toContain(
      'kind "cron"',
    );
  });
});

it("shows an event that no wait has used", async () => {
  const saver = new InMemorySaver();
  const thread = durableThread(chatOn(saver), threadId);
  await thread.invoke({ messages: "Hi" });
  await thread.sendEvent("payed", {});
  const { open } = await readerOf(saver).activity({ threadId });
  expect(open).toMatchObject([{ kind: "event", summary: expect.stringMatching(/^payed /) }]);
});

describe("the chart", () => {
  it.each([{}, { encryption: { key: new Uint8Array(32) } }])(
    "adds up to usage, and finds the large message (%o)",
    async (options) => {
      const saver = new InMemorySaver(options);
      const thread = durableThread(chatOn(saver), threadId);
      for (let turn = 0; turn < 20; turn++) {
        await thread.invoke({ messages: turn === 5 ? `The scan: ${text(turn, 400_000)}` : text(turn, 300) });
      }
      const space = await readerOf(saver).space({ threadId });
      const { bytes } = await saver.usage(threadId);
      expect(space.bytes).toBe(bytes);
      expect([...space.channels, ...space.overhead].reduce((sum, share) => sum + share.bytes, 0)).toBe(bytes);
      expect(space.channels[0].name).toBe("messages");
      expect(space.largest[0]).toMatchObject({
        channel: "messages",
        name: expect.stringMatching(/^human: The scan: /),
      });
      expect(space.largest[0].bytes).toBeGreaterThan(0.8 * bytes);
      // The large message is in the 45 checkpoints from its input on, and in one write.
      expect(space.unsharedBytes / (46 * 400_000)).toBeCloseTo(1, 1);
    },
  );

  it("tells channels apart, and counts history that the state no longer has", async () => {
    const saver = new InMemorySaver();
    let parent = at(threadId);
    for (let i = 0; i < 10; i++)
      parent = await put(saver, parent, idOf(i), { draft: text(i, 5000), fixed: text(99, 5000) });
    const [draft, fixed] = (await readerOf(saver).space({ threadId })).channels;
    expect([draft.name, fixed.name, Math.round(draft.bytes / fixed.bytes)]).toEqual(["draft", "fixed", 10]);
  });
});

it("lists the store's items by namespace, and neither writes nor refreshes anything", async () => {
  const backend = new MemoryBackend();
  const saver = new EdgeSaver(backend);
  const store = new EdgeStore(saver);
  for (let i = 0; i < 60; i++) await store.put(["users", "ann"], `fact-${String(i).padStart(2, "0")}`, { i });
  await store.put(["users", "bob"], "large", { text: text(1, 100_000) }, false, { ttl: 60 });
  await durableThread(chatOn(saver), threadId).invoke({ messages: "Hi" });
  const commits = [];
  const reader = readerOf(new EdgeSaver(wrapBackend(backend, { commit: async (change) => commits.push(change) > 0 })));

  const first = await reader.items({ search: "users." });
  expect(first.rows[0]).toMatchObject({ namespace: ["users", "ann"], key: "fact-00", summary: "{i: 0}" });
  expect([first.rows.length, (await reader.items({ search: "users.", after: first.next })).rows.length]).toEqual([
    50, 11,
  ]);
  const [{ path }, ...others] = (await reader.items({ search: "users.b" })).rows;
  expect(others).toEqual([]);
  expect((await sections(reader, { kind: "item", path })).Details).toContainEqual(expect.stringMatching(/^expires /));

  await Promise.all([reader.threads({ search: "" }), reader.activity({ threadId }), reader.space({ threadId })]);
  await sections(reader, await latest(reader));
  expect(await new InMemorySaver().importThread(await (await reader.export({ threadId })).blob())).toBe(threadId);
  expect(commits).toEqual([]);
});

describe("the server", () => {
  const answer = async (search: string, init?) => {
    const response = await inspectorServer(new InMemorySaver()).fetch(
      new Request(`https://example.invalid/?${search}`, init),
    );
    return `${response.status} ${(await response.json()).message}`;
  };

  it.each([
    ["", /^400 .*inspect\(\)/],
    ["read=constructor", /^400/],
    ["read=tree&query={", /^400 .*not JSON/],
    ["read=tree&query=null", /^400 threadId is missing/],
    ['read=tree&query={"threadId":"t","ns":"","before":7}', /^400 before/],
    ['read=threads&query={"search":"","after":{"threadId":"t","usedAt":-1}}', /^400 usedAt/],
    ['read=value&query={"subject":{"kind":"item"},"path":[]}', /^400 path/],
    ['read=value&query={"subject":{"kind":"x","threadId":"t"},"path":[]}', /^400 .*kind/],
    ['read=value&query={"path":["length"]}', /^400 An index/],
    ['read=export&query={"threadId":"t"}', /^404 .*"t"/],
  ])("refuses ?%s", async (search, expected) => {
    expect(await answer(search)).toMatch(expected);
  });

  it("takes only GET, and only a saver of this package", async () => {
    expect(await answer("read=threads", { method: "POST" })).toMatch(/^405/);
    expect(() => inspectorServer(new MemorySaver() as never)).toThrow(/must be a saver from/);
  });
});
