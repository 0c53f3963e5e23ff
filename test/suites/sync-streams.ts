// What open streams and subscribers get of changes that no run of their store has streamed.
import { Command, START, StateGraph } from "@langchain/langgraph/web";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { durableThread, interrupt } from "langgraph-checkpoint-edge/agent";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { describe, expect, it, onTestFinished } from "vitest";
import { wrapBackend } from "../support/backends.js";
import { at } from "../support/checkpoints.js";
import type { Harness } from "../support/harness.js";
import { CONTROLLERS, eventually, isEnd, mount, wire } from "../support/protocol.js";
import { Log } from "../support/runs.js";
import { clientOf, serve, transcript, userInput } from "../support/server.js";
import { deviceOf, hubOn, memorySaver, openWorld } from "../support/sync.js";

const turn = (text: string) => [`human: ${text}`, `ai: You said: ${text}`];
const ASKED = ["human: pay", "ai: "];
const PAID = [...ASKED, "tool: yes", "ai: Result: yes"];

function chatOn(saver) {
  const served = serve(saver);
  const thread = durableThread(served.graph, "t", { onUnfinished: "supersede", pollMs: 20 });
  const say = (text: string) => thread.invoke(userInput(text));
  const approve = async () => thread.answer({ [(await thread.status()).interrupts[0].id]: "yes" });
  return { ...served, ...wire(served.server.connection), saver, thread, say, approve };
}

export function syncStreamsSuite(harness: Harness): void {
  /** `here` is watched, and `there` is another device. `level` syncs them. */
  async function setUp(side = "a device") {
    const { hubStore, a, b } = await openWorld(harness);
    const isHub = side === "the hub";
    const level = async () => {
      await b.sync();
      if (!isHub) await a.sync();
      await b.sync();
    };
    return { here: chatOn(isHub ? hubStore.saver() : a.saver), there: chatOn(b.saver), level };
  }

  describe.each(["a device", "the hub"])("on %s", (side) => {
    it("streams each kind of change that sync brings, and tells subscribers", async () => {
      const { here, there, level } = await setUp(side);
      const stream = await here.listen();
      let listed;
      const list = async () => void (listed = (await here.saver.getThread("t"))?.updatedAt);
      onTestFinished(here.thread.subscribe(() => {}));
      onTestFinished(here.saver.subscribeThreads(list, { pollMs: 20 }));
      const states = [];
      async function arrives(ending: string, state: string, lines: string[]) {
        await level();
        await stream.ended(states.push(ending));
        expect([stream.states(), transcript(stream.data("values").at(-1))]).toEqual([states, lines]);
        await eventually(() => expect(here.thread.getSnapshot().state).toBe(state));
        const thread = await here.saver.getThread("t");
        await eventually(() => expect(listed).toEqual(thread?.updatedAt));
      }

      await there.say("pay");
      await arrives("interrupted", "interrupted", ASKED);
      const [{ interrupt_id, payload }] = stream.data("input.requested");
      expect(payload).toEqual({ question: "Pay 20?" });
      await there.approve();
      await arrives("completed", "idle", PAID);
      expect(stream.data("input.answered")).toEqual([{ interrupt_ids: [interrupt_id] }]);

      await there.say("fail").catch(() => {});
      await arrives("failed", "failed", [...PAID, "human: fail"]);
      expect(stream.data("lifecycle").at(-1).error).toBe("The model failed.");
      const gate = there.hold("model");
      const stopped = there.say("wait").catch(() => {});
      await gate.reached;
      await there.thread.stop();
      await stopped;
      await arrives("interrupted", "stopped", [...PAID, "human: fail", "human: wait"]);

      await there.saver.deleteThread("t");
      await arrives("completed", "empty", []);
      await there.say("again");
      await arrives("completed", "idle", turn("again"));
      expect(new Set(stream.events.map(({ event_id }) => event_id)).size).toBe(stream.events.length);
      expect(here.errors).toEqual([]);
    });

    it("repeats no run, and is silent when a commit changes nothing that it shows", async () => {
      const { here, there, level } = await setUp(side);
      const stream = await here.listen();
      await here.start("one");
      await stream.ended();
      const count = stream.events.length;
      await level();
      await there.saver.updateThread("t", { title: "Renamed" });
      await level();
      await here.saver.pruneThread("t", { keepLast: 1 });
      const late = await here.listen();
      await late.ended();
      await there.say("two");
      await level();
      await Promise.all([stream.ended(2), late.ended(2)]);
      expect(stream.events.slice(count).map(({ method }) => method)).toEqual(["values", "lifecycle"]);
      await eventually(() => expect(transcript(late.data("values").at(-1))).toEqual([...turn("one"), ...turn("two")]));
      expect(late.events.filter(isEnd)).toHaveLength(2);
    });
  });

  it("tells subscribers of an update, a plain call and another tab's call", async () => {
    const store = await harness.open();
    const [here, tab] = [chatOn(store.saver()), chatOn(store.saver())];
    let calls = 0;
    onTestFinished(here.thread.subscribe(() => {}));
    onTestFinished(here.saver.subscribeThreads(() => calls++, { pollMs: 20 }));
    await eventually(() => expect(calls).toBe(1));
    for (const change of [
      () => tab.say("one"),
      () => tab.graph.updateState(at("t"), userInput("edit"), "model"),
      () => tab.graph.invoke(userInput("two"), at("t")),
    ]) {
      const before = calls;
      await change();
      const { checkpoint } = await tab.saver.getTuple(at("t"));
      await eventually(() =>
        expect([here.thread.getSnapshot().checkpointId, calls > before]).toEqual([checkpoint.id, true]),
      );
    }
  });

  it("gives a stream that comes back what it has missed, whatever its `since`", async () => {
    const { here, there, level } = await setUp();
    const first = await here.listen();
    await here.start("one");
    await first.ended();
    const since = first.events.at(-1).seq;
    await level();
    await there.say("two");
    await level();
    const back = await here.listen({ since });
    await Promise.all([first.ended(2), back.ended()]);
    expect(transcript(back.data("values").at(-1))).toEqual([...turn("one"), ...turn("two")]);
    expect(back.events.at(-1).event_id).toBe(first.events.at(-1).event_id);
  });

  it("shows a node's second question, which has the id and the checkpoint of its first", async () => {
    const builder = new StateGraph(Log)
      .addNode("ask", (_, config) => ({ log: [interrupt(config, "Who?"), interrupt(config, "When?")] }))
      .addEdge(START, "ask");
    const { a, b } = await openWorld(harness);
    const [agent, far] = [a, b].map(({ saver }) => builder.compile({ checkpointer: saver }));
    const thread = durableThread(agent, "t", { pollMs: 20 });
    onTestFinished(thread.subscribe(() => {}));
    const stream = await wire(agentServer({ agent }).connection).listen();
    for (const [i, input] of [{ log: [] }, new Command({ resume: "me" })].entries()) {
      await far.invoke(input, at("t"));
      for (const device of [b, a]) await device.sync();
      await stream.ended(i + 1);
      await eventually(() => expect(thread.getSnapshot().interrupts[0]?.value).toBe(["Who?", "When?"][i]));
    }
    expect(stream.data("input.requested").map(({ payload }) => payload)).toEqual(["Who?", "When?"]);
  });

  it("polls an unchanged thread by its head alone, also after a rename", async () => {
    const store = await harness.open();
    const backend = store.backend();
    const reads = [];
    const read = (request) => (reads.push(request), backend.read(request));
    const hub = hubOn(() => store.saver());
    const phone = deviceOf(hub, memorySaver());
    const stream = await chatOn(new EdgeSaver(wrapBackend(backend, { notices: undefined, read }))).listen();
    await chatOn(phone.saver).say("pay");
    await phone.sync();
    await stream.ended();
    reads.length = 0;
    await phone.saver.updateThread("t", { title: "Renamed" });
    await phone.sync();
    await eventually(() => expect(reads.length).toBeGreaterThan(2));
    for (const request of reads) expect(request).toEqual({ keys: ["h t ", "f "], scans: [] });
  });

  it("takes back an approval that another tab answers or supersedes, but not one that a rollback opens again", async () => {
    const store = await harness.open();
    const [here, tab] = [chatOn(store.saver()), chatOn(store.saver())];
    const stream = await here.listen();
    const closed = () => stream.data("input.answered").flatMap(({ interrupt_ids }) => interrupt_ids);
    await tab.say("pay");
    await stream.ended();
    const gate = tab.hold("never");
    const { run_id } = await tab.client.runs.create("t", "agent", { input: userInput("never") });
    await gate.reached;
    await tab.client.runs.cancel("t", run_id, true, "rollback");
    await stream.ended(2);
    expect(closed()).toEqual([]);
    for (const [i, step] of [tab.approve, () => tab.say("pay"), () => tab.say("no")].entries()) {
      await step();
      await stream.ended(i + 3);
    }
    expect(closed()).toEqual(stream.data("input.requested").map(({ interrupt_id }) => interrupt_id));
    expect(closed()).toHaveLength(2);
  });

  describe.each(Object.entries(CONTROLLERS))("useStream with %s", (_, Controller) => {
    /** The hook has sent a message, and so listens. */
    async function opened(text: string) {
      const world = await setUp();
      const { server } = world.here;
      const hook = await mount(Controller, clientOf(server), server.connection.fetch);
      await hook.chat.submit(userInput(text));
      await world.level();
      return { ...world, ...hook };
    }

    it("shows a turn and an approval that arrive, without looking busy, and answers it", async () => {
      const { there, level, shows, now, seen, chat } = await opened("one");
      await shows(false, ...turn("one"));
      seen.length = 0;
      await there.say("two");
      await level();
      await shows(false, ...turn("one"), ...turn("two"));
      await there.say("pay");
      await level();
      await shows(false, ...turn("one"), ...turn("two"), ...ASKED);
      await eventually(() => expect(now().interrupt?.value).toEqual({ question: "Pay 20?" }));
      expect(seen.filter(({ isLoading }) => isLoading)).toEqual([]);
      await chat.respond("yes", { interruptId: now().interrupt.id });
      await shows(false, ...turn("one"), ...turn("two"), ...PAID);
    });

    it("shows what followed an approval that was answered elsewhere", async () => {
      const { there, level, shows, now } = await opened("pay");
      await eventually(() => expect(now().interrupts).toHaveLength(1));
      await there.approve();
      await level();
      await shows(false, ...PAID);
      // The older SDK has no event that takes an interrupt back. test/e2e/sync has the recipe for it.
      if (Controller === CONTROLLERS["SDK 1.17"]) expect(now().interrupts).toEqual([]);
    });

    it("shows the shorter version that a conflict leaves, and goes on from it", async () => {
      const { here, there, level, shows, chat } = await opened("one");
      for (const text of ["tea", "more"]) await chat.submit(userInput(text));
      await there.say("coffee");
      await level();
      await shows(false, ...turn("one"), ...turn("coffee"));
      await here.client.runs.wait("t", "agent", { input: userInput("milk") });
      await shows(false, ...turn("one"), ...turn("coffee"), ...turn("milk"));
    });

    it("shows a thread that was deleted and begun again", async () => {
      const { here, there, level, shows, chat } = await opened("one");
      await chat.submit(userInput("two"));
      await level();
      const stream = await here.listen();
      await stream.ended();
      await there.saver.deleteThread("t");
      await level();
      await stream.ended(2);
      await here.client.runs.wait("t", "agent", { input: userInput("new"), ifNotExists: "create" });
      await shows(false, ...turn("new"));
    });

    it("shows an update, a plain call and another tab's call", async () => {
      const store = await harness.open();
      const [{ server, client }, tab] = [chatOn(store.saver()), chatOn(store.saver())];
      const { chat, shows, now } = await mount(Controller, client, server.connection.fetch);
      await chat.submit(userInput("one"));
      await shows(false, ...turn("one"));
      const edit = (content: string) => ({ messages: now().messages.map(({ type, id }) => ({ type, id, content })) });
      await client.threads.updateState("t", { values: edit("edited"), asNode: "model" });
      await shows(false, "human: edited", "ai: edited");
      await tab.graph.updateState(at("t"), edit("again"), "model");
      await tab.say("two");
      await shows(false, "human: again", "ai: again", ...turn("two"));
      await tab.graph.invoke(userInput("three"), at("t"));
      await shows(false, "human: again", "ai: again", ...turn("two"), ...turn("three"));
    });
  });
}
