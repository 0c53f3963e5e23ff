// Two servers on one store, with wrong clocks, that die at random commits while crons and delayed runs come due.
import { AsyncLocalStorage } from "node:async_hooks";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { sleep, waitForEvent } from "langgraph-checkpoint-edge/agent";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { expect, onTestFinished, vi } from "vitest";
import { seeded } from "../support/seeded.js";
import { serve, transcript, userInput } from "../support/server.js";

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const wait = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));
const never = new Promise(() => {});

/** Midnight in New York before each change of its clocks, and the firings in the five hours that follow, in UTC. */
const NIGHTS = [
  // 2:30 does not exist, and 1:30 comes once.
  { start: "2031-03-09T05:00Z", "30 1 * * *": ["06:30"], "30 2 * * *": ["07:"] },
  // 1:30 comes twice.
  { start: "2031-11-02T04:00Z", "30 1 * * *": ["05:30"], "30 2 * * *": ["07:30"] },
];
const HOURLY = "15 * * * *";

/** `crashAt` is the commit at which a server dies, counted over both. Without it, each commit may be a server's last. */
export async function simulateSchedules(seed: number, crashAt?: number): Promise<{ commits: number }> {
  const random = seeded(seed);
  const { start, ...daily } = NIGHTS[seed % 2];
  const database = new MemoryBackend();
  const skews = new AsyncLocalStorage<number>();
  // Node 20 visits each enabled storage for every promise, in all the later tests of this worker.
  onTestFinished(() => skews.disable());
  const shift = Date.parse(start) - Date.now();
  const { now } = Date;
  const trueNow = () => now() + shift;
  const clock = vi.spyOn(Date, "now").mockImplementation(() => trueNow() + (skews.getStore() ?? 0));
  onTestFinished(() => clock.mockRestore());

  /** By thread and then by run: when its model was first reached, by the clock of its server. */
  const started = new Map<string, Map<string, number>>();
  const hook = async (point: string, config) => {
    const { thread_id } = config.configurable;
    if (point !== "model") return;
    if (thread_id === "sleeper") await sleep(config, 2 * HOUR);
    if (thread_id === "waiter") await waitForEvent(config, "paid");
    const runs = started.get(thread_id) ?? new Map();
    if (!runs.has(config.metadata.run_id)) started.set(thread_id, runs.set(config.metadata.run_id, Date.now()));
  };

  let commits = 0;
  let isMortal = false;
  const errors: unknown[] = [];
  function boot(skew: number) {
    const life = { isDead: false };
    const call = (name: "read" | "commit") => async (argument) => {
      await wait(random.below(20));
      if (life.isDead) await never;
      const isLast =
        name === "commit" && isMortal && (crashAt ? ++commits === crashAt : (commits++, random.below(8) === 0));
      life.isDead = isLast;
      const result = isLast && random.below(2) === 0 ? undefined : await database[name](argument);
      return isLast ? never : result;
    };
    const saver = new EdgeSaver({ limits: database.limits, read: call("read"), commit: call("commit") });
    const onError = (error) => errors.push(error);
    return { life, skew, ...skews.run(skew, () => serve(saver, { hook, onError, maxRecoveries: 100 })) };
  }
  const servers = [boot(0), boot((random.below(2) ? 1 : -1) * random.below(10 * MINUTE))];
  const { runs, crons, threads } = servers[0].client;

  const input = userInput("Tick");
  const end = trueNow() + 5 * HOUR;
  for (const [threadId, schedule] of [
    ...[HOURLY, ...Object.keys(daily)].map((each) => [each, each]),
    ["asked", HOURLY],
  ]) {
    await threads.create({ threadId });
    const endTime = new Date(end).toISOString();
    await crons.createForThread(threadId, "agent", { schedule, timezone: "America/New_York", input, endTime });
  }
  await runs.wait("asked", "agent", { input: userInput("pay") });
  const { tasks } = await threads.getState("asked");
  const delayMs = 1000 * random.below(4 * 3600);
  const madeAt = trueNow();
  await runs.create("delayed", "agent", { input, afterSeconds: delayMs / 1000, ifNotExists: "create" });
  for (const threadId of ["sleeper", "waiter"]) await runs.create(threadId, "agent", { input, ifNotExists: "create" });
  await wait(1000);

  // A server that has died is replaced. One may have left a run, which only a request or `recover` continues.
  const ALL = [HOURLY, ...Object.keys(daily), "asked", "delayed", "sleeper", "waiter"];
  async function live(until: number): Promise<void> {
    while (trueNow() < until) {
      await wait(MINUTE);
      for (const [i, { life, skew }] of servers.entries()) {
        if (!life.isDead) continue;
        servers[i] = boot(skew);
        await wait(20_000);
        for (const threadId of ALL) void skews.run(skew, () => servers[i].server.recover(threadId));
      }
    }
  }
  await servers[0].server.sendEvent("waiter", "unrelated");
  isMortal = true;
  await live(end);
  isMortal = false;
  await live(end + 12 * MINUTE);

  const { client, server } = servers[0];
  const said = async (threadId) => transcript((await client.threads.getState(threadId)).values);
  const timesOf = (threadId) => [...(started.get(threadId)?.values() ?? [])];
  const expectRuns = async (threadId: string, dues: number[]) => {
    expect(await said(threadId), threadId).toEqual(dues.flatMap(() => ["human: Tick", "ai: You said: Tick"]));
    expect(timesOf(threadId), threadId).toHaveLength(dues.length);
    // A server that is behind may take over a run which one that is ahead has started.
    const slack = commits > 0 ? Math.abs(servers[1].skew) : 0;
    for (const [i, due] of dues.entries()) expect(timesOf(threadId)[i] + slack, threadId).toBeGreaterThanOrEqual(due);
  };
  await expectRuns(
    HOURLY,
    [0, 1, 2, 3, 4].map((hour) => Date.parse(start) + hour * HOUR + 15 * MINUTE),
  );
  for (const [schedule, times] of Object.entries(daily))
    await expectRuns(
      schedule,
      times.map((time) => Date.parse(`${start.slice(0, 11)}${time.padEnd(5, "0")}Z`)),
    );
  await expectRuns("delayed", [madeAt + delayMs]);
  await expectRuns("sleeper", [madeAt + 2 * HOUR - Math.abs(servers[1].skew)]);

  expect([(await client.threads.getState("asked")).tasks, timesOf("waiter")]).toEqual([tasks, []]);
  await client.runs.wait("asked", "agent", { command: { resume: "yes" } });
  await server.sendEvent("waiter", "paid");
  await wait(12 * MINUTE);
  // The five firings that it has missed start once in all.
  expect((await said("asked")).slice(3)).toEqual(["ai: Result: yes", "human: Tick", "ai: You said: Tick"]);
  await expectRuns("waiter", [end]);
  expect(errors).toEqual([]);
  for (const { life } of servers) life.isDead = true;
  return { commits };
}
