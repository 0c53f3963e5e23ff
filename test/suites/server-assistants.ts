import { agentServer } from "langgraph-checkpoint-edge/server";
import { expect, it } from "vitest";
import { allRows } from "../support/backends.js";
import type { Harness } from "../support/harness.js";
import { wire } from "../support/protocol.js";
import { chain, THREAD } from "../support/runs.js";
import { backgroundWork, clientOf, refusal, serve, userInput } from "../support/server.js";

const POET = {
  assistantId: "poet",
  graphId: "agent",
  name: "Poet",
  config: { configurable: { style: "verse", length: "short" }, tags: ["poetry"] },
  context: { language: "en", tone: "warm" },
  metadata: { team: "arts" },
};

export function serverAssistantsSuite(harness: Harness): void {
  async function setUp(options = {}) {
    const store = await harness.open();
    const configs = [];
    const open = () =>
      serve(store.saver(), {
        hook: (point, config) => ["model", "tools"].includes(point) && configs.push(config),
        ...options,
      });
    const served = open();
    const { assistants, runs, threads } = served.client;
    return {
      ...served,
      assistants,
      runs,
      threads,
      store,
      open,
      configs,
      poet: await served.client.assistants.create(POET),
    };
  }

  it("stores an assistant, which any server of the store finds", async () => {
    const { open, poet } = await setUp();
    const { assistants } = open().client;
    const { assistantId, graphId, ...fields } = POET;
    expect(poet).toMatchObject({ assistant_id: assistantId, graph_id: graphId, version: 1, ...fields });
    const untitled = await assistants.create({ graphId });
    const idsOf = async (query?) => (await assistants.search(query)).map(({ assistant_id }) => assistant_id);
    expect(await assistants.get("poet")).toEqual(poet);
    expect(await idsOf({ graphId, limit: 1 })).toEqual(["agent"]);
    expect(await idsOf({ sortBy: "name", sortOrder: "asc", offset: 1 })).toEqual(["poet", untitled.assistant_id]);
    expect([await idsOf({ name: "OE" }), await idsOf({ metadata: { team: "arts" } })]).toEqual([["poet"], ["poet"]]);
    expect([await assistants.count(), (await assistants.getSchemas("poet")).graph_id]).toEqual([3, "agent"]);
  });

  it("gives a run its assistant's settings under its own, and tells the application both names", async () => {
    const asked = [];
    const { runs, threads, configs } = await setUp({
      beforeRun: (run) => asked.push(run),
      context: (run) => (asked.push(run), { tone: "cold" }),
    });
    await threads.create({ threadId: THREAD, metadata: { title: "Odes" } });
    const own = { config: { configurable: { length: "long" }, tags: ["mine"] }, context: { language: "fr" } };
    await runs.wait(THREAD, "poet", { input: userInput("Hello"), ...own });
    expect(configs).toMatchObject([
      {
        configurable: { style: "verse", length: "long", assistant_id: "poet", graph_id: "agent" },
        context: { language: "fr", tone: "cold" },
        metadata: { team: "arts", title: "Odes" },
        tags: ["poetry", "mine"],
      },
    ]);
    expect(asked).toMatchObject(Array(2).fill({ assistantId: "poet", graphId: "agent" }));
    expect((await runs.list(THREAD))[0].assistant_id).toBe("poet");
    expect((await threads.get(THREAD)).metadata).toEqual({ title: "Odes", assistant_id: "poet", graph_id: "agent" });
  });

  it("keeps the assistant for an answer of protocol v2, and the version for a run that waits", async () => {
    const { assistants, runs, threads, server, hold, configs } = await setUp();
    await runs.wait(THREAD, "poet", { input: userInput("pay"), ifNotExists: "create" });
    const [{ id }] = (await threads.getState(THREAD)).tasks[0].interrupts;
    const held = hold("tools");
    await wire(server.connection, THREAD).command("input.respond", { interrupt_id: id, response: "yes" });
    await held.reached;
    const queued = await runs.create(THREAD, "poet", { input: userInput("Hello") });
    await assistants.update("poet", { config: { configurable: { style: "prose" } } });
    held.open();
    await runs.join(THREAD, queued.run_id);
    await runs.wait(THREAD, "poet", { input: userInput("Again") });
    expect(configs.map(({ configurable }) => configurable.style)).toEqual([...Array(5).fill("verse"), "prose"]);
  });

  it("makes a version of each change, also of those that come at once, and can go back to any", async () => {
    const { assistants, open, poet } = await setUp();
    await Promise.all(
      ["a", "b"].map((key) => open().client.assistants.update("poet", { name: "Bard", metadata: { [key]: 1 } })),
    );
    expect(await assistants.get("poet")).toMatchObject({
      version: 3,
      name: "Bard",
      metadata: { team: "arts", a: 1, b: 1 },
    });
    expect(await assistants.setLatest("poet", 1)).toEqual({ ...poet, updated_at: expect.any(String) });
    expect(await assistants.update("poet", { description: "Rhymes" })).toMatchObject({ version: 4, name: "Poet" });
    const versionsOf = async (query?) => (await assistants.getVersions("poet", query)).map(({ version }) => version);
    expect([
      await versionsOf(),
      await versionsOf({ offset: 1, limit: 2 }),
      await versionsOf({ metadata: { a: 1, b: 1 } }),
    ]).toEqual([[4, 3, 2, 1], [3, 2], [3]]);
  });

  it.each([false, true])("deletes an assistant with its versions (and its threads: %s)", async (deleteThreads) => {
    const { waitUntil, settled } = backgroundWork();
    const { assistants, runs, threads, store } = await setUp({ waitUntil });
    await assistants.update("poet", { name: "Bard" });
    for (const id of ["poet", "agent"]) await runs.wait(id, id, { input: userInput("Hello"), ifNotExists: "create" });
    await settled();
    await assistants.delete("poet", { deleteThreads });
    expect(await threads.count()).toBe(deleteThreads ? 1 : 2);
    expect((await allRows(store.backend())).filter(({ key }) => key.startsWith("n "))).toEqual([]);
    expect((await refusal(runs.create("agent", "poet", { input: userInput("Hello") }))).status).toBe(404);
  });

  it("refuses by name what no run could use, and changes nothing", async () => {
    const { assistants, poet } = await setUp();
    for (const [status, cause, call] of [
      [404, "absent", () => assistants.create({ graphId: "absent" })],
      [404, "absent", () => assistants.update("poet", { graphId: "absent" })],
      [404, "absent", () => assistants.update("absent", {})],
      [404, "version 2", () => assistants.setLatest("poet", 2)],
      [409, "poet", () => assistants.create(POET)],
      [409, "agent", () => assistants.create({ graphId: "agent", assistantId: "agent" })],
      [413, "bytes", () => assistants.update("poet", { context: { prompt: "x".repeat(70_000) } })],
      [422, "__pregel_send", () => assistants.update("poet", { config: { configurable: { __pregel_send: 1 } } })],
      [422, "recursion_limit", () => assistants.update("poet", { config: { recursion_limit: 5000 } })],
      [422, "assistant_id", () => assistants.create({ graphId: "agent", assistantId: ".." })],
    ])
      expect(await refusal(call())).toMatchObject({ status, message: expect.stringContaining(cause) });
    expect(await assistants.create({ ...POET, name: "Other", ifExists: "do_nothing" })).toEqual(poet);
    expect(await assistants.count()).toBe(2);
  });

  it("names the graph that a deploy has taken from an assistant", async () => {
    const { store } = await setUp();
    const { runs } = clientOf(agentServer({ other: chain({ a: null }).compile({ checkpointer: store.saver() }) }));
    const refused = await refusal(runs.create(THREAD, "poet", { input: {}, ifNotExists: "create" }));
    expect(refused).toMatchObject({ status: 404, message: 'This server has no graph "agent".' });
  });
}
