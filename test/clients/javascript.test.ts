// Each call of three releases of the JS SDK, with what it sends by default, over HTTP.
import { Client as Latest } from "@langchain/langgraph-sdk";
import { Client as Pinned } from "langgraph-sdk-1.11";
import { Client as Oldest } from "langgraph-sdk-1.8";
import { describe, expect, it } from "vitest";
import { collect } from "../support/runs.js";
import { transcript, userInput } from "../support/server.js";
import { host } from "./host.js";

const turn = (text) => [`human: ${text}`, `ai: You said: ${text}`];
const eventsOf = async (stream) => new Set((await collect(stream)).map(({ event }) => event));

describe.each(Object.entries({ "1.8": Oldest, "1.11": Pinned, "1.17": Latest }))("the JS SDK %s", (version, Client) => {
  async function setUp() {
    const { apiUrl, errors } = await host();
    const { assistants, threads, runs, store } = new Client({ apiUrl, apiKey: null, callerOptions: { maxRetries: 0 } });
    return { assistants, threads, runs, store, errors, id: (await threads.create({ graphId: "agent" })).thread_id };
  }

  it("manages assistants", async () => {
    const { assistants, runs, id } = await setUp();
    const { assistant_id } = await assistants.create({ graphId: "agent" });
    await assistants.update(assistant_id, { name: "Poet" });
    expect((await assistants.setLatest(assistant_id, 1)).name).toBe("Untitled");
    expect([
      (await assistants.getVersions(assistant_id)).length,
      (await assistants.search()).length,
      await assistants.count(),
    ]).toEqual([2, 2, 2]);
    expect((await assistants.getGraph(assistant_id)).nodes.map((node) => node.id)).toContain("model");
    expect(Object.keys(await assistants.getSubgraphs(assistant_id))).toEqual(["research"]);
    expect((await assistants.getSchemas(assistant_id)).graph_id).toBe("agent");
    expect(transcript(await runs.wait(id, assistant_id, { input: userInput("Hi") }))).toEqual(turn("Hi"));
    await assistants.delete(assistant_id);
    await expect(assistants.get(assistant_id)).rejects.toMatchObject({ status: 404 });
  });

  it("manages threads and their state", async () => {
    const { threads } = await setUp();
    const supersteps = [{ updates: [{ values: userInput("Hi"), asNode: "model" }] }];
    const { thread_id: id } = await threads.create({ supersteps });
    const { checkpoint } = await threads.getState(id);
    await threads.updateState(id, { values: userInput("More"), asNode: "model" });
    await threads.update(id, { metadata: { title: "Trip" } });
    for (const at of [checkpoint, checkpoint.checkpoint_id])
      expect(transcript((await threads.getState(id, at)).values)).toEqual(["human: Hi"]);
    expect(await threads.getHistory((await threads.copy(id)).thread_id)).toHaveLength(2);
    await threads.delete(id);
    expect([(await threads.search({ metadata: { title: "Trip" } })).length, await threads.count()]).toEqual([1, 2]);
  });

  it("streams, rejoins, answers, lists and deletes runs", async () => {
    const { runs, id } = await setUp();
    const streamMode = ["values", "messages-tuple"];
    expect(await eventsOf(runs.stream(id, "agent", { input: userInput("Hi"), streamMode }))).toContain("messages");
    const { run_id } = await runs.create(id, "agent", { input: userInput("pay"), streamMode: ["values", "updates"] });
    for (const modes of [undefined, "updates", ["values", "updates"]])
      expect(await eventsOf(runs.joinStream(id, run_id, { streamMode: modes }))).toContain("updates");
    expect((await runs.join(id, run_id)).__interrupt__).toHaveLength(1);
    expect(transcript(await runs.wait(id, "agent", { command: { resume: "yes" } })).at(-1)).toBe("ai: Result: yes");
    await runs.delete(id, (await runs.get(id, run_id)).run_id);
    expect(await runs.list(id, { select: ["status", "metadata"] })).toEqual(
      Array(2).fill({ status: "success", metadata: {} }),
    );
  });

  it("runs without a thread, and hears of a failure without its text", async () => {
    const { runs, errors } = await setUp();
    expect(await eventsOf(runs.stream(null, "agent", { input: userInput("Hi") }))).toContain("values");
    await expect(runs.wait(null, "agent", { input: userInput("fail") })).rejects.toThrow("A node failed.");
    const [{ thread_id, run_id }] = await runs.createBatch([{ assistantId: "agent", input: userInput("Hi") }]);
    expect([transcript(await runs.join(thread_id, run_id)), errors.length]).toEqual([turn("Hi"), 1]);
  });

  it("cancels runs", async () => {
    const { runs, id } = await setUp();
    const start = () => runs.create(id, "agent", { input: userInput("forever") });
    await runs.cancel(id, (await start()).run_id);
    await start();
    await runs.cancelMany({ threadId: id, status: "all" });
    expect((await runs.list(id)).map(({ status }) => status)).toEqual(["interrupted", "interrupted"]);
  });

  it.each([undefined, "lifecycle", ["lifecycle", "state_update"]].map((modes) => [modes]))(
    "follows a thread in the modes %j",
    async (streamMode) => {
      const { runs, threads, id } = await setUp();
      const { run_id } = await runs.create(id, "agent", { input: userInput("Hi") });
      const stream = threads.joinStream(id, { streamMode, lastEventId: "-" });
      let done;
      for await (const { data } of stream) if ((done = data)?.status === "run_done") break;
      expect(done.run_id).toBe(run_id);
    },
  );

  it("uses the store", async () => {
    const { store } = await setUp();
    await store.putItem(["users", "ann"], "k", { n: 1 });
    expect((await store.getItem(["users", "ann"], "k")).value).toEqual({ n: 1 });
    expect([(await store.searchItems(["users"])).items.length, await store.listNamespaces()]).toEqual([
      1,
      { namespaces: [["users", "ann"]] },
    ]);
    await store.deleteItem(["users", "ann"], "k");
    expect(await store.getItem(["users", "ann"], "k")).toBeNull();
  });

  if (version === "1.8") return;

  it("runs through protocol v2", async () => {
    const { threads, id } = await setUp();
    const stream = threads.stream(id, { assistantId: "agent" });
    await stream.run.start({ input: userInput("Hi") });
    expect(transcript(await stream.output)).toEqual(turn("Hi"));
    await stream.close();
  });
});
