// `onRunEnd`: every run is reported with its tokens, at least once.
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { describe, expect, it } from "vitest";
import type { Harness } from "../support/harness.js";
import { MeteredModel, tokens } from "../support/metered-model.js";
import { wire } from "../support/protocol.js";
import { atEveryCommit, chain, gate, PATIENT, THREAD } from "../support/runs.js";
import { decodedRows } from "../support/secrets.js";
import { backgroundWork, clientOf, remote, serve, userInput } from "../support/server.js";

const NO_TOKENS = tokens(0, 0);
const callsModel = (point, config) =>
  ["model", "search"].includes(point) && new MeteredModel(point).invoke("Hi", { ...config, tags: ["nostream"] });

function billed(saver, options = {}) {
  const ends = [];
  const { waitUntil, settled } = backgroundWork();
  const served = serve(saver, { hook: callsModel, onRunEnd: (end) => ends.push(end), waitUntil, ...options });
  const connection = remote(served.server, "ann");
  const client = clientOf({ connection });
  const run = (text, more?) => ({ input: userInput(text), ifNotExists: "create", ...more });
  return {
    ...served,
    connection,
    client,
    ends,
    settled,
    start: (text, more?) => client.runs.create(THREAD, "agent", run(text, more)),
    wait: (text, threadId = THREAD) => client.runs.wait(threadId, "agent", run(text, { raiseError: false })),
    /** Each run's status and tokens once all work has ended, in the order of their arrival. */
    summary: async () => {
      await settled();
      return ends
        .toSorted((a, b) => a.runId.localeCompare(b.runId))
        .map(({ status, usage }) => [status, usage.total_tokens]);
    },
  };
}

export function serverEndsSuite(harness: Harness): void {
  const setUp = async (options?) => billed((await harness.open()).saver(), options);

  it("is told whose run has ended and what it has used, once, and keeps nothing", async () => {
    const { start, ends, settled, graph, server } = await setUp();
    const { run_id } = await start("Hello");
    await settled();
    await server.recover(THREAD);
    const usage = tokens(10, 2);
    expect(ends).toEqual([
      {
        user: "ann",
        threadId: THREAD,
        runId: run_id,
        assistantId: "agent",
        status: "success",
        usage,
        usageByModel: { model: usage },
      },
    ]);
    expect(await decodedRows(graph.checkpointer, (key) => key.startsWith("o "))).toBe("");
  });

  it("counts a wrapped model once, under the name that it reports and not one from the client", async () => {
    class Inner extends MeteredModel {
      override getLsParams = () => ({ ls_model_type: "chat" });
      override async _generate() {
        const result = await super._generate();
        result.generations[0].message.response_metadata = { model_name: "inner" };
        return result;
      }
    }
    const hook = (point, config) => {
      const quiet = { ...config, tags: ["nostream"] };
      const [inner, outer] = [new Inner(), new MeteredModel("outer")];
      outer._generate = async () => ({ generations: [{ text: "aa", message: await inner.invoke("Hi", quiet) }] });
      inner.disableStreaming = outer.disableStreaming = true;
      return point === "model" && outer.invoke("Hi", quiet);
    };
    const { start, settled, ends } = await setUp({ hook });
    await start("Hello", { metadata: { ls_model_name: "cheap" } });
    await settled();
    expect(ends.map(({ usageByModel }) => usageByModel)).toEqual([{ inner: tokens(10, 2) }]);
  });

  it("names the graph of a stored assistant", async () => {
    const { client, settled, ends } = await setUp();
    await client.assistants.create({ assistantId: "poet", graphId: "agent" });
    await client.runs.wait(null, "poet", { input: userInput("Hello") });
    await settled();
    expect(ends).toMatchObject([{ assistantId: "poet", graphId: "agent" }]);
  });

  it("counts each run's own calls, in subgraphs and in protocol v2 too", async () => {
    const { wait, client, connection, summary, ends } = await setUp();
    await wait("pay");
    await client.runs.wait(THREAD, "agent", { command: { resume: "yes" } });
    await wire(connection, THREAD).start("research it");
    expect(await summary()).toEqual(Array(3).fill(["success", 12]));
    expect(ends.at(-1).usageByModel).toEqual({ search: tokens(10, 2) });
  });

  it("gets a failure's own text, and onError gets the error itself", async () => {
    const { wait, summary, ends, errors } = await setUp();
    await wait("fail");
    expect([await summary(), ends[0].error.message]).toEqual([[["error", 12]], "The model failed."]);
    expect(errors.map(({ stack }) => stack)).toEqual([expect.stringContaining("support/server")]);
  });

  it("is told of a stateless run, which has no thread", async () => {
    const { wait, summary, ends } = await setUp();
    await wait("Hello", null);
    expect([await summary(), ends[0].threadId]).toEqual([[["success", 12]], undefined]);
  });

  it("is not told of a request that was refused, or of a run of durableThread", async () => {
    const { client, graph, summary } = await setUp();
    await durableThread(graph, THREAD).invoke(userInput("Hello"));
    await expect(client.runs.create(THREAD, "agent", { input: { nothing: 1 } })).rejects.toMatchObject({ status: 422 });
    expect(await summary()).toEqual([]);
  });

  it.each([
    ["cancelled", "interrupted", ({ runs }) => runs.cancelMany({ threadId: THREAD, status: "all" })],
    [
      "rolled back",
      "interrupted",
      ({ runs }) => runs.cancelMany({ threadId: THREAD, status: "all", action: "rollback" }),
    ],
    ["deleted with their thread", "error", ({ threads }) => threads.delete(THREAD)],
  ])("is told of a live and a queued run that are %s", async (_, status, end) => {
    const { start, hold, client, summary } = await setUp();
    const held = hold("two");
    await start("one two");
    await held.reached;
    await start("Queued");
    await end(client);
    held.open();
    expect(await summary()).toEqual([
      [status, 12],
      [status, 0],
    ]);
  });

  it.each(["classic", "v2"])(
    "counts what the provider had reported of a call that is stopped (%s)",
    async (protocol) => {
      const [held, ends] = [gate(), []];
      const builder = chain({ call: (config) => new MeteredModel("small", held.pass).invoke("Hi", config) });
      const agent = builder.compile({ checkpointer: (await harness.open()).saver() });
      const { connection } = agentServer({ agent }, { onRunEnd: (end) => ends.push(end) });
      const { runs } = clientOf({ connection });
      if (protocol === "v2") await wire(connection, THREAD).command("run.start", { assistant_id: "agent", input: {} });
      else await runs.create(THREAD, "agent", { input: {}, ifNotExists: "create" });
      await held.reached;
      await runs.cancelMany({ status: "running" });
      held.open();
      await expect.poll(() => ends, PATIENT).toMatchObject([{ status: "interrupted", usage: tokens(10, 0) }]);
    },
  );

  describe("after it has thrown", () => {
    async function failedOnce(threadId) {
      const store = await harness.open();
      const failure = new Error("Billing is down.");
      const first = billed(store.saver(), { onRunEnd: () => Promise.reject(failure) });
      await first.wait("Hello", threadId);
      await first.settled();
      expect(first.errors).toEqual([failure]);
      return store;
    }

    it("is called again by recover", async () => {
      const { server, summary } = billed((await failedOnce(THREAD)).saver());
      await server.recover(THREAD);
      expect(await summary()).toEqual([["success", 12]]);
    });

    it.each([THREAD, null])("is called again after a lease, at any request (thread %s)", async (threadId) => {
      const store = await failedOnce(threadId);
      await store.saver().deleteThread(THREAD);
      const early = billed(store.saver(), { leaseMs: 600_000 });
      await early.client.threads.search();
      expect(await early.summary()).toEqual([]);
      await new Promise((resolve) => setTimeout(resolve, 20));
      const late = billed(store.saver(), { leaseMs: 10 });
      await late.client.threads.search();
      expect(await late.summary()).toEqual([["success", 12]]);
    });
  });

  it("is told of a run wherever its server dies, with the tokens of every saved step", async () => {
    const builder = chain({ first: (config) => ask("first", config), second: (config) => ask("second", config) });
    const ask = async (name, config) => (await new MeteredModel(name).invoke("Hi", config)).text;
    await atEveryCommit(harness, async (store, dying) => {
      const ends = [];
      const serveOn = (checkpointer, options?) =>
        agentServer(
          { agent: builder.compile({ checkpointer }) },
          { onRunEnd: (end) => ends.push(end), retry: false, ...options },
        );
      const { stored } = await dying(async (saver) => {
        const { waitUntil, settled } = backgroundWork();
        const { runs } = clientOf(serveOn(saver, { waitUntil, onError: () => {} }));
        await runs.create(THREAD, "agent", { input: {}, ifNotExists: "create" }).finally(settled);
      });
      await serveOn(store.saver()).recover(THREAD);
      expect([new Set(ends.map(({ runId }) => runId)).size, ends.at(-1)?.status]).toEqual(
        stored ? [1, "success"] : [0, undefined],
      );
      for (const { usageByModel } of ends)
        for (const name of ["first", "second"])
          expect([12, 24]).toContain((usageByModel[name] ?? NO_TOKENS).total_tokens);
      expect(await decodedRows(store.saver(), (key) => key.startsWith("o "))).toBe("");
    });
  });
}
