// A run's user, and the application's say in whether the run starts.
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { describe, expect, it } from "vitest";
import { allRows } from "../support/backends.js";
import { exportBytes } from "../support/checkpoints.js";
import { backgroundWork, clientOf, refusal, remote, serve, userInput } from "../support/server.js";

const withStatus = (status, message = "No credit is left.") => Object.assign(new Error(message), { status });

const clientFor = ({ server }, user) => clientOf({ connection: remote(server, user) });

describe("a run's user", () => {
  /** `tokens` has the token that each run's model was given. */
  function serveWithTokens(backend) {
    const tokens = [];
    const { waitUntil, settled } = backgroundWork();
    const served = serve(new EdgeSaver(backend), {
      context: ({ user }) => ({ token: `secret of ${user.id}` }),
      hook: (point, { context }) => point === "model" && tokens.push(context.token),
      waitUntil,
    });
    return { ...served, tokens, settled };
  }
  async function queueTwo(backend) {
    const served = serveWithTokens(backend);
    const held = served.hold("model");
    const start = (id) =>
      clientFor(served, { id }).runs.create("t", "agent", { input: userInput(id), ifNotExists: "create" });
    await start("ann");
    await held.reached;
    await start("bob");
    const last = await start("cy");
    return { ...served, held, last };
  }

  it("stays with it in the queue, whoever calls later", async () => {
    const served = await queueTwo(new MemoryBackend());
    served.held.open();
    await clientFor(served, { id: "dee" }).runs.join("t", served.last.run_id);
    expect(served.tokens).toEqual(["secret of ann", "secret of bob", "secret of cy"]);
  });

  it("stays with it through a crash, and what context gives is not stored", async () => {
    const [before, after] = [new MemoryBackend(), new MemoryBackend()];
    const { held } = await queueTwo(before);
    const puts = await allRows(before);
    held.open();
    await after.commit({ expect: [], deleteRanges: [], deletes: [], puts });
    const { server, tokens, graph } = serveWithTokens(after);
    await server.recover("t");
    expect(tokens).toEqual(["secret of ann", "secret of bob", "secret of cy"]);
    const stored = [...puts.map(({ value }) => value), await exportBytes(graph.checkpointer, "t")];
    expect(stored.map((bytes) => new TextDecoder().decode(bytes)).join()).not.toContain("secret");
  });
});

const RUN = { assistant_id: "agent", input: userInput("hi"), if_not_exists: "create" };
const START = { id: 1, method: "run.start", params: { assistant_id: "agent", input: userInput("hi") } };
const WAYS = [
  ["/threads/t/runs", RUN],
  ["/threads/t/runs/wait", RUN],
  ["/threads/t/runs/stream", RUN],
  ["/threads/t/commands", START],
  ["/runs/wait", RUN],
] as const;

describe.each(["beforeRun", "context"])("an error from %s", (option) => {
  it.each(WAYS)("refuses %s with its 4xx status, and nothing is stored", async (path, body) => {
    const backend = new MemoryBackend();
    const { request, errors } = serve(new EdgeSaver(backend), { [option]: () => Promise.reject(withStatus(402)) });
    expect(await refusal(request("POST", path, body))).toMatchObject({ status: 402, message: "No credit is left." });
    expect([await allRows(backend), errors]).toEqual([[], []]);
  });

  it.each([undefined, 200, 503, "402"])("is kept from the client if its status is %o", async (status) => {
    const error = withStatus(status, "A secret.");
    const { request, errors } = serve(new EdgeSaver(new MemoryBackend()), { [option]: () => Promise.reject(error) });
    const refused = await refusal(request("POST", "/threads/t/runs", RUN));
    expect([refused.status, refused.message, errors]).toEqual([500, expect.not.stringContaining("secret"), [error]]);
  });
});

describe("beforeRun", () => {
  it("is told of each run, an answer too", async () => {
    const calls = [];
    const client = clientFor(serve(new EdgeSaver(new MemoryBackend()), { beforeRun: (run) => calls.push(run) }), "ann");
    await client.runs.wait("t", "agent", { input: userInput("pay"), ifNotExists: "create" });
    await client.runs.wait("t", "agent", { command: { resume: "yes" } });
    await client.runs.wait(null, "agent", { input: userInput("hi") });
    const run = { user: "ann", assistantId: "agent", threadId: "t" };
    expect(calls).toEqual([
      { ...run, input: userInput("pay") },
      run,
      { ...run, threadId: undefined, input: userInput("hi") },
    ]);
  });

  it("leaves alone the run that a refused one would have cancelled", async () => {
    let runs = 0;
    const beforeRun = () => ++runs > 1 && Promise.reject(withStatus(402));
    const { client, hold } = serve(new EdgeSaver(new MemoryBackend()), { beforeRun });
    const held = hold("model");
    const { run_id } = await client.runs.create("t", "agent", { input: userInput("hi"), ifNotExists: "create" });
    await held.reached;
    const second = client.runs.create("t", "agent", { input: userInput("again"), multitaskStrategy: "rollback" });
    expect((await refusal(second)).status).toBe(402);
    held.open();
    expect(await client.runs.join("t", run_id)).toMatchObject({ messages: [{}, { content: "You said: hi" }] });
  });
});
