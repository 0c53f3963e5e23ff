import { fileURLToPath } from "node:url";
import { expect as base, test } from "@playwright/test";
import { bundle } from "../support/bundle.js";
import { startWitness, type Witness } from "../support/witness.js";
import { KillableWorkerd } from "../support/workerd.js";
import { NODES, turns, visitsAfterCrashIn } from "./turns.js";

const expect = base.configure({ timeout: 30_000 });
const HOUR = 3_600_000;

let witness: Witness;
let workerd: KillableWorkerd;
let threads = 0;

// One workerd and one witness serve all of these, one after another.
test.describe.configure({ mode: "default" });
test.beforeAll(async () => {
  witness = await startWitness();
  const script = await bundle(fileURLToPath(new URL("fixture/worker.ts", import.meta.url)), "workerd");
  const objects = { CHAT: "Chat", SCHEDULED: "Scheduled" };
  workerd = new KillableWorkerd({ script, objects, vars: { WITNESS: witness.url } });
  await workerd.start();
});
test.beforeEach(() => void witness.visits.splice(0));
test.afterAll(async () => {
  await workerd.dispose();
  witness.close();
});

function newThread(binding = "CHAT", kind = "chat") {
  const path = `${binding}/${kind}${threads++}`;
  const call = async (name: string, argument: unknown = null) =>
    (await fetch(`${workerd.url}/${path}/${name}`, { method: "POST", body: JSON.stringify(argument) })).json();
  return {
    call,
    reaches: (state: string) => expect.poll(async () => (await call("status")).state).toBe(state),
    /** Sends a message, and resolves when its run has come to a node, where it is held. */
    sendUntil: async (node: string) => {
      const held = witness.hold(node);
      const sent = call("send", "hi").catch(String);
      await held.reached;
      return { sent, finish: () => (held.open(), sent) };
    },
  };
}

const visitsBut = (name: string) => witness.visits.filter((visit) => visit !== name);
const rings = () => witness.visits.length - visitsBut("alarm").length;

for (const [where, binding] of [
  ["on D1", "DB"],
  ["in one object", "CHAT"],
]) {
  test(`overlapping requests ${where} keep every turn`, async () => {
    const { call, sendUntil } = newThread(binding);
    const first = await sendUntil("pay");
    const others = [call("send", "two"), call("send", "three")];
    expect([(await call("status")).state, await call("recover")]).toEqual(["running", "done"]);
    expect(await Promise.all([first.finish(), ...others])).toEqual(["done", "done", "done"]);
    expect([turns("hi", "two", "three"), turns("hi", "three", "two")]).toContainEqual(await call("transcript"));
    expect(witness.visits).toEqual([...NODES, ...NODES, ...NODES]);
  });

  test(`overlapping approvals ${where} run the tool once`, async () => {
    const { call } = newThread(binding, "ask");
    await call("send", "hi");
    const [{ id }] = (await call("status")).interrupts;
    const outcomes = await Promise.all([call("approve", id), call("approve", id)]);
    expect(new Set(outcomes)).toEqual(new Set(["done", "unknown_interrupt"]));
    expect([await call("transcript"), witness.visits]).toEqual([turns("hi"), NODES]);
  });

  test(`one request stops another's run ${where}`, async () => {
    const { call, sendUntil } = newThread(binding);
    const { sent } = await sendUntil("pay");
    await call("stop");
    expect([await sent, (await call("status")).state]).toEqual(["aborted", "stopped"]);
    expect([await call("resume"), await call("transcript")]).toEqual(["done", turns("hi")]);
  });
}

for (const node of NODES) {
  test(`after ctx.abort() in ${node}, the alarm finishes the run with no request`, async () => {
    const { call, reaches, sendUntil } = newThread();
    await sendUntil(node);
    expect(await call("abort")).toContain("asked for a crash");
    await expect.poll(() => witness.visits).toEqual(visitsAfterCrashIn(node));
    await reaches("idle");
    expect(await call("transcript")).toEqual(turns("hi"));
    await expect.poll(() => call("alarms")).toEqual({ application: null, storage: null });
    expect(rings()).toBe(0);
  });
}

test("after workerd is killed, the alarm finishes an object's run, and recover() one on D1", async () => {
  const [object, d1, asking] = [newThread(), newThread("DB"), newThread("DB", "ask")];
  await asking.call("send", "hi");
  const question = await asking.call("status");
  await d1.sendUntil("reply");
  await object.sendUntil("pay");
  await workerd.kill();
  witness.visits.length = 0;
  await workerd.start();
  await expect.poll(() => witness.visits).toEqual(["pay", "reply"]);
  await object.reaches("idle");
  await d1.reaches("crashed");
  await d1.call("recover");
  expect([await object.call("transcript"), await d1.call("transcript")]).toEqual([turns("hi"), turns("hi")]);
  expect(witness.visits).toEqual(["pay", "reply", "reply"]);
  expect(await asking.call("status")).toEqual({ ...question, state: "interrupted" });
});

test("a question that waits sets no alarm", async () => {
  const { call } = newThread("CHAT", "ask");
  await call("send", "hi");
  expect(await call("alarms")).toEqual({ application: null, storage: null });
});

for (const way of ["Shared", "Straight"]) {
  test.describe(`the application's alarm, set ${way === "Shared" ? "through recovery" : "on the storage"}`, () => {
    for (const when of ["before", "during"]) {
      test(`${when} a run, keeps its time through a crash`, async () => {
        const { call, reaches, sendUntil } = newThread();
        const time = Date.now() + HOUR;
        if (when === "before") await call(`set${way}`, time);
        await sendUntil("pay");
        if (when === "during") await call(`set${way}`, time);
        await expect.poll(async () => (await call("alarms")).storage ?? time).toBeLessThan(time);
        expect((await call("alarms")).application).toBe(time);
        await call("abort");
        await reaches("idle");
        await expect.poll(() => call("alarms")).toEqual({ application: time, storage: time });
        expect(rings()).toBe(0);
      });
    }

    test("rings before a later wake-up, once, and may set itself again", async () => {
      const { call, sendUntil } = newThread();
      await call("interval", HOUR);
      await call("chores", ["again"]);
      const run = await sendUntil("pay");
      const { storage: wakeUp } = await call("alarms");
      await call(`set${way}`, Date.now() + 50);
      await expect.poll(rings).toBe(2);
      await expect.poll(() => call("alarms")).toEqual({ application: null, storage: wakeUp });
      expect([await run.finish(), await call("alarms")]).toEqual(["done", { application: null, storage: null }]);
      expect(rings()).toBe(2);
    });

    test("can be deleted during a run, which keeps its wake-up", async () => {
      const { call, sendUntil } = newThread();
      await call("interval", HOUR);
      await call(`set${way}`, Date.now() + 2 * HOUR);
      const run = await sendUntil("pay");
      const { storage: wakeUp } = await call("alarms");
      await call(`delete${way}`);
      await expect.poll(() => call("alarms")).toEqual({ application: null, storage: wakeUp });
      expect([await run.finish(), await call("alarms")]).toEqual(["done", { application: null, storage: null }]);
    });

    test("leaves a run to be recovered after it is deleted", async () => {
      const { call, sendUntil } = newThread();
      await call(`set${way}`, Date.now() + HOUR);
      await sendUntil("pay");
      await call(`delete${way}`);
      await expect.poll(async () => (await call("alarms")).storage).not.toBeNull();
      await call("abort");
      await expect.poll(() => witness.visits).toEqual(visitsAfterCrashIn("pay"));
    });
  });
}

for (const meanwhile of ["ends", "goes on"]) {
  test(`a handler that passes a wake-up on late, while the run ${meanwhile}, leaves the application's alarm`, async () => {
    const { call, sendUntil } = newThread();
    const time = Date.now() + HOUR;
    await call("setShared", time);
    const run = await sendUntil("pay");
    const late = witness.hold("late");
    await call("late");
    await late.reached;
    if (meanwhile === "ends") await run.finish();
    await expect.poll(async () => (await call("alarms")).storage).not.toBeNull();
    late.open();
    await expect.poll(() => witness.visits).toContain("handled");
    await run.finish();
    expect([rings(), await call("alarms")]).toEqual([0, { application: time, storage: time }]);
  });
}

test.describe("the application's handler is called again", () => {
  async function ringWith(chore: string, prepare = async (_thread) => {}) {
    const thread = newThread();
    await thread.call("chores", [chore]);
    await prepare(thread);
    await thread.call("setShared", Date.now() + 1);
    return thread;
  }

  test("after it throws", async () => {
    await ringWith("throw");
    await expect.poll(rings).toBe(2);
  });

  test("after it throws beside a run", async () => {
    let run;
    const { call } = await ringWith("throw", async ({ sendUntil }) => void (run = await sendUntil("pay")));
    await expect.poll(rings).toBe(2);
    await run.finish();
    await expect.poll(() => call("alarms")).toEqual({ application: null, storage: null });
  });

  test("after it runs a thread and then throws", async () => {
    await ringWith("send, throw");
    await expect.poll(() => witness.visits).toEqual(["alarm", ...NODES, "alarm"]);
  });

  test("after the object dies in a run that it started", async () => {
    const held = witness.hold("pay");
    const { call } = await ringWith("send");
    await held.reached;
    await call("abort");
    await expect.poll(() => [rings(), visitsBut("alarm")]).toEqual([2, visitsAfterCrashIn("pay")]);
  });

  test("but not after it runs a thread and returns", async () => {
    const { call } = await ringWith("send");
    await expect.poll(() => witness.visits).toEqual(["alarm", ...NODES]);
    await expect.poll(() => call("alarms")).toEqual({ application: null, storage: null });
    expect(rings()).toBe(1);
  });
});

test("another scheduler is asked before the run starts, and the alarm is left alone", async () => {
  const { call, sendUntil } = newThread("SCHEDULED");
  const time = Date.now() + HOUR;
  await call("setStraight", time);
  await sendUntil("pay");
  expect(witness.visits).toEqual(["schedule", "plan", "pay"]);
  await call("abort");
  expect([(await call("status")).state, (await call("alarms")).storage]).toEqual(["crashed", time]);
  await call("wake");
  expect([await call("transcript"), (await call("alarms")).storage]).toEqual([turns("hi"), time]);
  expect(visitsBut("schedule")).toEqual(visitsAfterCrashIn("pay"));
  witness.visits.length = 0;
  await call("wake");
  expect(witness.visits).toEqual([]);
});

test("another scheduler's callback returns while the run that it recovered goes on", async () => {
  const { call, sendUntil } = newThread("SCHEDULED");
  await sendUntil("pay");
  await call("abort");
  witness.visits.length = 0;
  const held = witness.hold("pay");
  await call("start");
  await held.reached;
  expect([(await call("status")).state, witness.visits]).toEqual(["running", ["schedule", "pay"]]);
  held.open();
  await expect.poll(() => call("transcript")).toEqual(turns("hi"));
});
