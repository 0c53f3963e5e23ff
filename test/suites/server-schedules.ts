import { sleep, waitForEvent } from "langgraph-checkpoint-edge/agent";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { describe, expect, it } from "vitest";
import { allKeys } from "../support/backends.js";
import type { Harness } from "../support/harness.js";
import { atEveryCommit, chain, CONFIG, opener, PATIENT, pause, THREAD } from "../support/runs.js";
import { clientOf, refusal, remote, serve, transcript, userInput } from "../support/server.js";

const turn = (text: string) => [`human: ${text}`, `ai: You said: ${text}`];
const EACH_SECOND = "* * * * * *";
const LEAP_DAY = "0 0 29 2 *";

/** Delayed runs, crons and waits on a server. `tick` stands in for the alarm or the cron job of a runtime with no timers. */
export function serverSchedulesSuite(harness: Harness): void {
  async function setUp(options = {}, saverOptions = {}) {
    const store = await harness.open();
    const served = serve(store.saver(saverOptions), options);
    const { client, server } = served;
    await client.threads.create({ threadId: THREAD });
    const said = async () => transcript((await client.threads.getState(THREAD)).values);
    const ticking = (read) => expect.poll(async () => (await server.tick(), read()), { ...PATIENT, interval: 100 });
    const statuses = async () => (await client.runs.list(THREAD)).map(({ status }) => status).reverse();
    return { ...served, runs: client.runs, crons: client.crons, store, said, ticking, statuses };
  }

  describe("a run with after_seconds", () => {
    it("is pending until its time, leaves its thread free meanwhile, and runs as its user", async () => {
      const users = [];
      const admitted = [];
      const { server, runs, said, ticking, errors } = await setUp({
        context: ({ user }) => ({ user }),
        beforeRun: ({ user }) => void admitted.push(user),
        hook: (point, { context }) => point === "model" && users.push([context.user, Date.now()]),
      });
      const before = Date.now();
      const ann = clientOf({ connection: remote(server, "ann") });
      const { run_id, status } = await ann.runs.create(THREAD, "agent", { input: userInput("Later"), afterSeconds: 2 });
      expect([status, (await runs.get(THREAD, run_id)).run_id]).toEqual(["pending", run_id]);
      await ticking(said).toEqual(turn("Later"));
      expect([users[0][0], admitted, errors]).toEqual(["ann", ["ann"], []]);
      expect(users[0][1] - before).toBeGreaterThanOrEqual(2000);
      await ticking(async () => (await runs.get(THREAD, run_id)).status).toBe("success");

      await runs.create(THREAD, "agent", { input: userInput("Tomorrow"), afterSeconds: 86_400 });
      await runs.wait(THREAD, "agent", { input: userInput("Now"), multitaskStrategy: "reject" });
      expect(await said()).toEqual([...turn("Later"), ...turn("Now")]);
    });

    it("gives its result to a caller who waits", async () => {
      const { runs } = await setUp();
      expect(transcript(await runs.wait(THREAD, "agent", { input: userInput("Hi"), afterSeconds: 1 }))).toEqual(
        turn("Hi"),
      );
    });

    it.each(["enqueue", "interrupt", "rollback"])(
      "waits for an open interrupt, under %s",
      async (multitaskStrategy) => {
        const { runs, client, server, said, ticking } = await setUp();
        await runs.create(THREAD, "agent", { input: userInput("Remind"), afterSeconds: 5, multitaskStrategy });
        await runs.wait(THREAD, "agent", { input: userInput("pay") });
        const { tasks } = await client.threads.getState(THREAD);
        await pause(5100);
        await server.tick();
        expect((await client.threads.getState(THREAD)).tasks).toEqual(tasks);
        await runs.wait(THREAD, "agent", { command: { resume: "yes" } });
        await ticking(async () => (await said()).slice(-3)).toEqual(["ai: Result: yes", ...turn("Remind")]);
      },
    );

    it("can be cancelled, and goes with its thread", async () => {
      const { runs, client, store, statuses } = await setUp();
      const later = { input: userInput("Later"), afterSeconds: 3600 };
      await runs.cancel(THREAD, (await runs.create(THREAD, "agent", later)).run_id, true);
      await runs.create(THREAD, "agent", later);
      expect(await statuses()).toEqual(["interrupted", "pending"]);
      await client.threads.delete(THREAD);
      expect(await allKeys(store.backend())).toEqual(["f "]);
    });

    it("fails without running if its user has lost the right", async () => {
      let isAllowed = true;
      const { runs, said, ticking, statuses } = await setUp({
        authorize: ({ action }) => isAllowed || action !== "run.create",
      });
      await runs.create(THREAD, "agent", { input: userInput("Later"), afterSeconds: 1 });
      isAllowed = false;
      await ticking(statuses).toEqual(["error"]);
      expect(await said()).toEqual([]);
    });
  });

  describe("a cron", () => {
    it("is created, found, counted, changed and deleted", async () => {
      const { crons, store, client } = await setUp();
      const given = { schedule: LEAP_DAY, input: userInput("Hi"), metadata: { kind: "leap" }, timezone: "Asia/Tokyo" };
      const own = await crons.createForThread(THREAD, "agent", given);
      const loose = await crons.create("agent", { schedule: LEAP_DAY, input: userInput("Hi") });
      expect(own).toMatchObject({
        thread_id: THREAD,
        enabled: true,
        next_run_date: expect.stringMatching(/-02-28T15:00/),
      });
      expect([await crons.count(), await crons.search({ threadId: THREAD })]).toEqual([2, [own]]);
      expect(await crons.update(own.cron_id, { enabled: false })).toMatchObject({ next_run_date: null });
      expect(await crons.search({ enabled: true, select: ["cron_id"] })).toEqual([{ cron_id: loose.cron_id }]);
      for (const { cron_id } of [own, loose]) await crons.delete(cron_id);
      expect(await refusal(crons.delete(own.cron_id))).toMatchObject({ status: 404 });
      await client.threads.delete(THREAD);
      expect(await allKeys(store.backend())).toEqual(["f "]);
    });

    it.each([
      ["61 * * * *", { schedule: "61 * * * *" }],
      ["every morning", { schedule: "every morning" }],
      ["0 0 30 2 *", { schedule: "0 0 30 2 *" }],
      ["2030-01-01T00:00:00", { schedule: "2030-01-01T00:00:00" }],
      ["Mars/Olympus", { timezone: "Mars/Olympus" }],
      ["end_time", { endTime: "soon" }],
    ])("is refused with a 422 that names %s", async (cause, fields) => {
      const { crons } = await setUp();
      const made = crons.createForThread(THREAD, "agent", { schedule: LEAP_DAY, input: userInput("Hi"), ...fields });
      expect(await refusal(made)).toMatchObject({ status: 422, message: expect.stringContaining(cause) });
      expect(await crons.count()).toBe(0);
    });

    it("takes changes from two servers at once", async () => {
      const { crons, store } = await setUp();
      const { cron_id } = await crons.createForThread(THREAD, "agent", { schedule: LEAP_DAY, input: userInput("Hi") });
      const other = serve(store.saver()).client.crons;
      await Promise.all([crons.update(cron_id, { enabled: false }), other.update(cron_id, { metadata: { by: 2 } })]);
      expect(await crons.search()).toMatchObject([{ enabled: false, metadata: { by: 2 } }]);
    });

    it("fires as its user, through beforeRun each time, until its end", async () => {
      const admitted = [];
      const { server, crons, runs, said, ticking, errors } = await setUp({
        beforeRun: ({ user }) => void admitted.push(user),
      });
      const { crons: own } = clientOf({ connection: remote(server, "ann") });
      const { cron_id } = await own.createForThread(THREAD, "agent", {
        schedule: EACH_SECOND,
        input: userInput("Tick"),
      });
      await ticking(async () => (await said()).length).toBeGreaterThanOrEqual(4);
      await crons.update(cron_id, { endTime: new Date().toISOString() });
      await ticking(async () => (await runs.list(THREAD)).every(({ status }) => status === "success")).toBe(true);
      const ran = await runs.list(THREAD, { limit: 100 });
      await pause(1100);
      await server.tick();
      expect(await said()).toEqual(ran.flatMap(() => turn("Tick")));
      expect([ran[0].metadata, new Set(admitted), errors]).toEqual([{ cron_id }, new Set(["ann"]), []]);
      expect(admitted.length).toBeGreaterThanOrEqual(ran.length);
    });

    it.each([
      ["delete", (count) => count === 1],
      ["keep", (count) => count > 1],
    ])("with no thread makes one for each run, and can %s it", async (onRunCompleted, isRight) => {
      const ends = [];
      const { client, crons, ticking } = await setUp({ onRunEnd: ({ status }) => void ends.push(status) });
      const { cron_id } = await crons.create("agent", {
        schedule: EACH_SECOND,
        input: userInput("Hi"),
        onRunCompleted,
      });
      await ticking(() => ends[0]).toBe("success");
      await crons.delete(cron_id);
      await ticking(async () => isRight(await client.threads.count())).toBe(true);
    });
  });

  describe("a served run that waits", () => {
    it("is busy, and goes on as the same run when its event comes", async () => {
      const ends = [];
      const { server, client, runs, statuses, errors } = await setUp({
        hook: (point, config) => point === "model" && waitForEvent(config, "paid"),
        onRunEnd: ({ runId }) => void ends.push(runId),
      });
      const { run_id } = await runs.create(THREAD, "agent", { input: userInput("Hi") });
      await expect.poll(async () => (await client.threads.getState(THREAD)).next, PATIENT).toEqual(["model"]);
      await server.recover(THREAD);
      expect(await client.threads.get(THREAD)).toMatchObject({ status: "busy", interrupts: {} });
      const joined = runs.join(THREAD, run_id);
      await server.sendEvent(THREAD, "paid");
      expect(transcript(await joined)).toEqual(turn("Hi"));
      await expect.poll(() => ends, PATIENT).toEqual([run_id]);
      expect([await statuses(), errors]).toEqual([["success"], []]);
    });

    it("gives back the events that it has used if it is rolled back, wherever its server dies", () =>
      atEveryCommit(harness, async (store, dying) => {
        const paid = (config) => waitForEvent(config, "paid");
        const builder = chain({ a: paid, b: paid, c: paid });
        const serverOn = (checkpointer) => agentServer({ agent: builder.compile({ checkpointer }) }, { onError() {} });
        const rollBack = (saver) =>
          clientOf(serverOn(saver))
            .runs.cancelMany({ threadId: THREAD, status: "all", action: "rollback" })
            .finally(() => saver.close());
        const open = opener(store, builder);
        await open().invoke({});
        for (const amount of [1, 2]) await open().sendEvent("paid", amount);
        await dying(rollBack);
        await rollBack(store.saver());
        await open().sendEvent("paid", 3);
        await open().invoke({});
        expect((await store.saver().getTuple(CONFIG)).checkpoint.channel_values.log).toEqual([1, 2, 3]);
      }));

    it("streams its reply to a reader who has stayed, and then lets the queue go on", async () => {
      const { runs, said, ticking } = await setUp({ hook: (point, config) => point === "model" && sleep(config, 300) });
      let reply = "";
      for await (const { event, data } of runs.stream(THREAD, "agent", {
        input: userInput("Hi"),
        streamMode: "messages-tuple",
      })) {
        if (event === "metadata" && data.attempt === 1)
          await runs.create(THREAD, "agent", { input: userInput("Next") });
        if (event === "messages") reply += data[0].content as string;
      }
      expect(reply).toBe("You said: Hi");
      await ticking(said).toEqual([...turn("Hi"), ...turn("Next")]);
    });
  });

  it("ticks only the scopes that have something due, and forgets a scope that is cleared", async () => {
    const store = await harness.open();
    for (const [scope, afterSeconds] of Object.entries({ soon: 2, late: 3600, erased: 2 })) {
      const saver = store.saver({ scope });
      await serve(saver).client.runs.create(THREAD, "agent", {
        input: userInput(scope),
        afterSeconds,
        ifNotExists: "create",
      });
      if (scope === "erased") await saver.clear();
      await saver.close();
    }
    await pause(2100);
    const visited = [];
    const serverFor = (scope) => (visited.push(scope), serve(store.saver({ scope })).server);
    const { server } = serve(store.saver());
    await server.tick({ serverFor });
    const { threads } = serve(store.saver({ scope: "soon" })).client;
    await expect.poll(async () => transcript((await threads.getState(THREAD)).values), PATIENT).toEqual(turn("soon"));
    await server.tick({ serverFor });
    expect(visited).toEqual(["soon"]);
  });
}
