import { EdgeSaver } from "langgraph-checkpoint-edge";
import { durableThread, sleep } from "langgraph-checkpoint-edge/agent";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { withApproval } from "langgraph-checkpoint-edge/middleware";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { describe, expect, it } from "vitest";
import { APPROVE, callsTo, decide, payments, toolNodeGraph } from "../support/approvals.js";
import { allRows } from "../support/backends.js";
import { pause } from "../support/runs.js";
import { payTool } from "../support/scripted-model.js";
import { clientOf, remote, serve, transcript, userInput } from "../support/server.js";
import { useVirtualClock } from "../support/virtual-clock.js";

const HOUR = 3_600_000;
const NOW = { input: userInput("Hi"), ifNotExists: "create" };
const newSaver = () => new EdgeSaver(new MemoryBackend());
const statusesOf = async ({ runs }) => (await runs.list("t")).map(({ status }) => status);
const napping = { hook: (point, config) => point === "model" && sleep(config, HOUR) };

describe.each([
  ["context throws", (isGone) => ({ context: () => (isGone() ? Promise.reject(new Error("No such user.")) : {}) })],
  ["authorize refuses", (isGone) => ({ authorize: ({ user }) => user !== "ann" || !isGone() })],
])("if %s for a run's user", { timeout: 100 * HOUR }, (_, optionsFor) => {
  useVirtualClock();

  /** Ann has her rights while `revoked.is` is false. `ends` has the status that was reported for each run. */
  function revocable() {
    const [revoked, ends] = [{ is: false }, []];
    const options = { ...optionsFor(() => revoked.is), onRunEnd: ({ status }) => ends.push(status), onError() {} };
    return { revoked, ends, options };
  }
  const annOn = (server) => clientOf({ connection: remote(server, "ann") });

  it("it fails when its sleep ends, as does one in the queue, and can be resumed", async () => {
    const { revoked, ends, options } = revocable();
    const { server, client } = serve(newSaver(), { ...napping, ...options });
    await annOn(server).runs.create("t", "agent", NOW);
    await annOn(server).runs.create("t", "agent", NOW);
    await pause(1000);
    revoked.is = true;
    await pause(2 * HOUR);
    expect(ends).toEqual(["error", "error"]);
    revoked.is = false;
    expect(transcript(await client.runs.wait("t", "agent", { input: null })).at(-1)).toBe("ai: You said: Hi");
  });

  it("it fails at its turn, though its own request has waited behind a durableThread", async () => {
    const { revoked, ends, options } = revocable();
    const { server, client, graph, hold } = serve(newSaver(), options);
    const held = hold("model");
    const ahead = durableThread(graph, "t").invoke(userInput("First"));
    await held.reached;
    const { run_id } = await annOn(server).runs.create("t", "agent", NOW);
    revoked.is = true;
    held.open();
    await ahead;
    await pause(1000);
    expect([ends.at(-1), (await client.runs.get("t", run_id)).status]).toEqual(["error", "error"]);
    revoked.is = false;
    expect(transcript(await client.runs.wait("t", "agent", { input: null })).at(-1)).toBe("ai: You said: Hi");
  });

  it("it fails after a crash", async () => {
    const { revoked, ends, options } = revocable();
    const [before, after] = [new MemoryBackend(), new MemoryBackend()];
    const doomed = serve(new EdgeSaver(before), options);
    const held = doomed.hold("model");
    await annOn(doomed.server).runs.create("t", "agent", NOW);
    await held.reached;
    await after.commit({ expect: [], deleteRanges: [], deletes: [], puts: await allRows(before) });
    revoked.is = true;
    const { server, client } = serve(new EdgeSaver(after), options);
    await server.recover("t");
    expect([ends, await statusesOf(client)]).toEqual([["error"], ["error"]]);
    held.open();
  });

  it("an approval's timeout fails one run, and a late approval still makes no call", async () => {
    const { revoked, ends, options } = revocable();
    const pay = withApproval(
      payTool(() => "paid"),
      { timeoutMs: 1000 },
    );
    const server = agentServer({ agent: toolNodeGraph([pay]).compile({ checkpointer: newSaver() }) }, options);
    const client = clientOf(server);
    await annOn(server).runs.wait("t", "agent", { ...NOW, input: callsTo(payments([5])) });
    revoked.is = true;
    await pause(HOUR);
    expect([ends, await statusesOf(client)]).toEqual([
      ["success", "error"],
      ["error", "success"],
    ]);
    expect((await client.threads.get("t")).status).toBe("error");
    revoked.is = false;
    const state = await client.runs.wait("t", "agent", { command: { resume: decide(APPROVE) } });
    expect(transcript(state).at(-1)).toMatch(/^tool: .*in time/);
  });
});

it("a queued run gets the context of the moment at which it starts", async () => {
  let token = "old";
  const seen = [];
  const { client, graph, hold } = serve(newSaver(), {
    context: () => ({ token }),
    hook: (point, config) => point === "model" && seen.push(config.context?.token),
  });
  const held = hold("model");
  const ahead = durableThread(graph, "t").invoke(userInput("First"));
  await held.reached;
  const { run_id } = await client.runs.create("t", "agent", NOW);
  token = "new";
  held.open();
  await Promise.all([ahead, client.runs.join("t", run_id)]);
  expect(seen).toEqual([undefined, "new"]);
});
