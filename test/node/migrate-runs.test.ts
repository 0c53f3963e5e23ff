import { MemorySaver } from "@langchain/langgraph/web";
import { EdgeSaver, EdgeStore, migrate } from "langgraph-checkpoint-edge";
import { durableThread, sleep, waitForEvent } from "langgraph-checkpoint-edge/agent";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { describe, expect, it } from "vitest";
import { expectError } from "../support/checkpoints.js";
import { memoryHarness } from "../support/memory.js";
import { chain, failureOf, gate, mortal, stateOf, THREAD, withoutLocks } from "../support/runs.js";
import { serve, transcript, userInput } from "../support/server.js";
import { deviceOf, hubOn, memorySaver } from "../support/sync.js";
import { useVirtualClock } from "../support/virtual-clock.js";

const HOUR = 3_600_000;
const wait = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));
const later = (text: string) => ({ input: userInput(text), afterSeconds: 3600, ifNotExists: "create" });
const threadOn = (builder, checkpointer) => durableThread(builder.compile({ checkpointer }), THREAD);
const saidIn = async ({ threads }, id = "t") =>
  transcript((await threads.getState(id)).values).filter((line) => line.startsWith("human"));

async function withNewKey() {
  const key = await crypto.subtle.importKey("raw", new Uint8Array(32), "AES-GCM", false, ["encrypt", "decrypt"]);
  return memorySaver({ encryption: { key } });
}

describe("a migration", { timeout: 100 * HOUR }, () => {
  useVirtualClock();

  it("brings assistants with their versions, crons and delayed runs", async () => {
    const [before, after] = [memorySaver(), await withNewKey()];
    const old = serve(before).client;
    await old.assistants.create({ assistantId: "pirate", graphId: "agent", name: "one" });
    await old.assistants.update("pirate", { name: "two" });
    await old.runs.create("t", "pirate", later("delayed"));
    await old.threads.create({ threadId: "daily" });
    await old.crons.createForThread("daily", "agent", { schedule: "0 0 * * *", input: userInput("cron") });
    await old.crons.create("agent", { schedule: "0 0 * * *", input: userInput("alone"), onRunCompleted: "keep" });
    const crons = await old.crons.search();
    expect(await migrate(before, after)).toEqual({ threads: 0, checkpoints: 0 });
    await before.clear();

    const { client, errors } = serve(after);
    expect((await client.assistants.getVersions("pirate")).map(({ name }) => name)).toEqual(["two", "one"]);
    expect(await client.crons.search()).toEqual(crons);
    await wait(24 * HOUR);
    const said = await Promise.all((await client.threads.search()).map(({ thread_id }) => saidIn(client, thread_id)));
    expect([said.flat().sort(), errors]).toEqual([["human: alone", "human: cron", "human: delayed"], []]);
  });

  it("brings a waiting run and the runs behind it, and reports each once", async () => {
    const [before, after] = [withoutLocks(new MemoryBackend()), await withNewKey()];
    let naps = true;
    const hook = async (point, config) => point === "model" && naps && (await sleep(config, HOUR), (naps = false));
    const old = serve(before, { hook, onRunEnd: () => Promise.reject(new Error("Billing is down.")) }).client;
    naps = false;
    await old.runs.wait("t", "agent", { input: userInput("first"), ifNotExists: "create" });
    naps = true;
    const long = "x".repeat(20_000);
    for (const text of ["second", long]) {
      await old.runs.create("t", "agent", { input: userInput(text), multitaskStrategy: "enqueue" });
      await wait(1000);
    }
    const runs = await old.runs.list("t");
    await migrate(before, after);
    await before.clear();

    const ends = [];
    const { client, errors } = serve(after, { hook, onRunEnd: ({ runId }) => void ends.push(runId) });
    expect(await client.runs.list("t")).toEqual(runs);
    await wait(2 * HOUR);
    expect(await saidIn(client)).toEqual(["human: first", "human: second", `human: ${long}`]);
    expect((await client.runs.list("t")).map(({ status }) => status)).toEqual(["success", "success", "success"]);
    expect([ends.length, new Set(ends), errors]).toEqual([3, new Set(runs.map(({ run_id }) => run_id)), []]);
    expect((await after.verify("t")).ok).toBe(true);
  });

  it("brings the events that were sent, ahead of those that come later", async () => {
    const [before, after] = [memorySaver(), await withNewKey()];
    const next = (config) => waitForEvent(config, "paid");
    const builder = chain({ go: (config) => waitForEvent(config, "go"), a: next, b: next, c: next });
    await threadOn(builder, before).invoke({ log: [] });
    for (const payload of ["one", "two"]) await threadOn(builder, before).sendEvent("paid", payload);
    await migrate(before, after);
    await threadOn(builder, after).sendEvent("paid", "three");
    await threadOn(builder, after).sendEvent("go", "go");
    const { checkpoint } = await after.getTuple({ configurable: { thread_id: THREAD } });
    expect(checkpoint.channel_values.log).toEqual(["go", "one", "two", "three"]);
  });

  it("refuses while a run is at work, and brings it and its queue once it has crashed", async () => {
    const [store, after] = [await memoryHarness.open(), await withNewKey()];
    const [victim, held] = [mortal(store), gate()];
    let work = held.pass;
    const builder = chain({ reply: () => work() });
    const calls = ["one", "two"].map((text) => failureOf(threadOn(builder, victim.saver).invoke({ log: [text] })));
    await wait(100);
    await expectError(migrate(store.saver(), after), "thread_busy", "again");
    victim.die();
    held.open();
    await Promise.all(calls);
    work = async () => {};
    await migrate(store.saver(), after);
    expect(await stateOf(threadOn(builder, after))).toBe("crashed");
    expect((await threadOn(builder, after).recover()).log).toEqual(["one", "reply", "two", "reply"]);
  });

  it("catches up with the source, starts nothing twice, and keeps what the target has changed", async () => {
    const [before, after] = [memorySaver(), memorySaver()];
    const old = serve(before).client;
    await old.assistants.create({ assistantId: "pirate", graphId: "agent" });
    const cron = await old.crons.create("agent", { schedule: "0 0 1 1 *", input: userInput("cron") });
    await old.runs.create("t", "agent", later("one"));
    await migrate(before, after);
    await wait(2 * HOUR);
    await old.runs.create("t", "agent", later("two"));
    await migrate(before, after);
    await before.close();

    const { client } = serve(after);
    await client.assistants.delete("pirate");
    await client.crons.delete(cron.cron_id);
    await wait(2 * HOUR);
    await migrate(before, after);
    await wait(2 * HOUR);
    expect(await saidIn(client)).toEqual(["human: one", "human: two"]);
    expect(await client.crons.count()).toBe(0);
    await expect(client.assistants.get("pirate")).rejects.toMatchObject({ status: 404 });
  });

  it("refuses a thread that has work on both sides", async () => {
    const [before, after] = [memorySaver(), memorySaver()];
    for (const saver of [before, after]) await serve(saver).client.runs.create("t", "agent", later("Hi"));
    await expectError(migrate(before, after), "thread_exists", "other runs");
  });

  it("names what the target cannot take", async () => {
    const before = memorySaver();
    const { client } = serve(before);
    await client.assistants.create({ graphId: "agent" });
    await client.runs.create("t", "agent", later("Hi"));
    await before.updateThread("t", { title: "Lisbon" });
    await new EdgeStore(before).put(["u"], "k", {});
    await deviceOf(
      hubOn(() => before),
      memorySaver(),
    ).sync();
    const { leftBehind } = await migrate(before, new MemorySaver());
    expect(leftBehind).toEqual(["assistants", "items", "metadata", "runs", "sync"]);
    expect((await migrate(before, new EdgeSaver(new MemoryBackend()))).leftBehind).toEqual(["sync"]);
  });

  it("does not take the key of a used event for work that is left behind", async () => {
    const before = memorySaver();
    const thread = threadOn(chain({ node: (config) => waitForEvent(config, "paid") }), before);
    await thread.invoke({});
    await thread.sendEvent("paid", "yes", undefined, { idempotencyKey: "hook" });
    expect((await migrate(before, new MemorySaver())).leftBehind).toBeUndefined();
  });
});
