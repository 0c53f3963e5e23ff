import { AIMessage, HumanMessage, ToolMessage } from "@langchain/core/messages";
import { Annotation, Command, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph/web";
import { durableThread, interrupt } from "langgraph-checkpoint-edge/agent";
import { describe, expect, it } from "vitest";
import type { Harness } from "../support/harness.js";
import {
  atEveryCommit,
  CONFIG,
  collect,
  expectState,
  failureOf,
  gate,
  Log,
  mortal,
  expireLease,
  opener,
  stateOf,
  THREAD,
  trap,
  withoutLocks,
} from "../support/runs.js";
import { toolChat, transcript } from "../support/tool-chat.js";
import { DeltaMessages, inTaskOrder } from "../support/versions.js";

const CHAT = { onUnfinished: "supersede", onBusy: "interrupt" };
const STATES = { "a reducer": MessagesAnnotation, "a DeltaChannel": DeltaMessages };
const say = (text) => ({ messages: [new HumanMessage(text)] });
const TOOLS = { look: () => "seen", ask: (config) => interrupt(config, "sure?") };

export function runSupersedeSuite(harness: Harness): void {
  describe.each(Object.entries(STATES))("with messages in %s", (_, state) => {
    // The results of parallel tools are writes of one step.
    const expectChat = (values, expected) => {
      const order = state === DeltaMessages ? inTaskOrder : (list) => list;
      expect(order(transcript(values))).toEqual(order(expected));
    };

    it("closes an interrupted run, and keeps the result of the tool that finished", async () => {
      const store = await harness.open();
      const builder = toolChat(TOOLS, { state });
      const open = opener(store, builder);
      await open(CHAT).invoke(say("use ask look"));
      const expected = ["use ask look", "calling", "seen", "(cancelled)", "(no reply)", "never mind", "re never mind"];
      const result = await open(CHAT).invoke(say("never mind"));
      expectChat(result, expected);
      expect(result.messages[transcript(result).indexOf("(cancelled)")].text).toContain("without answering");
      expect(await open().status()).toEqual({ state: "idle", interrupts: [] });
      expectChat((await builder.compile({ checkpointer: store.saver() }).getState(CONFIG)).values, expected);
    });

    it("moves a result behind its call, if an answer's update came between them", async () => {
      const thread = opener(await harness.open(), toolChat(TOOLS, { state }))(CHAT);
      await thread.invoke(say("use ask"));
      const [{ id }] = (await thread.status()).interrupts;
      await expect(thread.answer({ [id]: "yes" }, {}, { update: say("thanks") })).rejects.toThrow("400");
      expectChat(await thread.invoke(say("more")), [
        "use ask",
        "calling",
        "yes",
        "(no reply)",
        "thanks",
        "more",
        "re more",
      ]);
    });

    it("gives a result to the later of two calls with one id", async () => {
      const thread = opener(await harness.open(), toolChat(TOOLS, { state }))(CHAT);
      const call = () => new AIMessage({ content: "calling", tool_calls: [{ id: "0", name: "look", args: {} }] });
      const result = new ToolMessage({ content: "seen", tool_call_id: "0" });
      await expect(thread.invoke({ messages: [call(), new HumanMessage("a"), call(), result] })).rejects.toThrow("400");
      expectChat(await thread.invoke(say("b")), [
        "calling",
        "(cancelled)",
        "(no reply)",
        "a",
        "calling",
        "seen",
        "(no reply)",
        "b",
        "re b",
      ]);
    });

    it("closes a subgraph that has memory of its own", async () => {
      const inner = toolChat(TOOLS, { state }).compile({ checkpointer: true });
      let memory;
      const outer = new StateGraph(Annotation.Root({ text: Annotation() }))
        .addNode("expert", async ({ text }, config) => void (memory = await inner.invoke(say(text), config)))
        .addEdge(START, "expert");
      const open = opener(await harness.open(), outer);
      await open(CHAT).invoke({ text: "use look ask" });
      await open(CHAT).invoke({ text: "never mind" });
      expectChat(memory, [
        "use look ask",
        "calling",
        "seen",
        "(cancelled)",
        "(no reply)",
        "never mind",
        "re never mind",
      ]);
    });

    it("keeps what the finished tasks of such a subgraph wrote", async () => {
      const inner = new StateGraph(Log)
        .addNode("note", () => ({ log: ["noted"] }))
        .addNode("ask", ({ log }, config) => (log.length === 1 ? interrupt(config, "?") : {}))
        .addEdge(START, "note")
        .addEdge(START, "ask")
        .compile({ checkpointer: true });
      const expert = ({ log }, config) => inner.invoke({ log: log.slice(-1) }, config);
      const outer = new StateGraph(Log).addNode("expert", expert, { subgraphs: [inner] }).addEdge(START, "expert");
      const open = opener(await harness.open(), outer);
      await open(CHAT).invoke({ log: ["one"] });
      expect((await open(CHAT).invoke({ log: ["two"] })).log.slice(2)).toEqual(["one", "noted", "two", "noted"]);
    });

    it("closes a subgraph whose error its caller has caught, also for an edit", async () => {
      const inner = toolChat({ boom: () => Promise.reject(new Error("boom")) }, { state }).compile({
        checkpointer: true,
      });
      const graph = new StateGraph(Annotation.Root({ text: Annotation() }))
        .addNode("expert", async ({ text }, config) => ({
          text: await inner.invoke(say(text), config).then(transcript, String),
        }))
        .addEdge(START, "expert")
        .compile({ checkpointer: (await harness.open()).saver() });
      const thread = durableThread(graph, THREAD, CHAT);
      expect(await thread.invoke({ text: "use boom" })).toEqual({ text: "Error: boom" });
      const { config } = await graph.getState(CONFIG);
      const closed = ["use boom", "calling", "(cancelled)", "(no reply)"];
      expect(await thread.invoke({ text: "hi" })).toEqual({ text: [...closed, "hi", "re hi"] });
      await thread.invoke({ text: "use boom" });
      const { text } = await thread.invoke({ text: "ho" }, config);
      expect(text).toEqual([...closed, "hi", "re hi", ...closed, "ho", "re ho"]);
    });

    it("repairs a history that an abandoned run has left broken", async () => {
      const open = opener(await harness.open(), toolChat(TOOLS, { state }));
      await open().invoke(say("use ask"));
      await expect(open({ onUnfinished: "abandon" }).invoke(say("no"))).rejects.toThrow("400");
      const result = await open(CHAT).invoke(say("hello"));
      expect(transcript(result)).toEqual([
        "use ask",
        "calling",
        "(cancelled)",
        "(no reply)",
        "no",
        "hello",
        "re hello",
      ]);
    });

    it("loses and repeats nothing, wherever it dies", async () => {
      await atEveryCommit(harness, async (store, dying) => {
        const open = opener(store, toolChat(TOOLS, { state }));
        await open().invoke(say("use ask look"));
        const { stored } = await dying((saver) => open(CHAT, saver).invoke(say("two")));
        expectChat(await open(CHAT).invoke(say("three")), [
          "use ask look",
          "calling",
          "seen",
          "(cancelled)",
          "(no reply)",
          ...(stored ? ["two", "re two"] : []),
          "three",
          "re three",
        ]);
      });
    });
  });

  it.each(["locks", "leases"])("stops a live run elsewhere, and keeps its message, on %s", async (kind) => {
    const store = await harness.open();
    const slow = gate();
    const open = opener(store, toolChat({ slow: slow.pass }));
    const saver = () => (kind === "locks" ? store.saver() : withoutLocks(store.backend()));
    const first = failureOf(open({ ...CHAT, leaseMs: 60_000 }, saver()).invoke(say("use slow")));
    await slow.reached;
    const result = await open({ onBusy: "interrupt" }, saver()).invoke(say("now"));
    expect(transcript(result)).toEqual(["use slow", "calling", "(cancelled)", "(no reply)", "now", "re now"]);
    expect(result.messages[2].text).toContain("may or may not");
    slow.open();
    expect(await first).toMatchObject({ code: "aborted" });
    expect(await stateOf(open())).toBe("idle");
  });

  it("keeps each message once when several interrupt each other", async () => {
    const store = await harness.open();
    const builder = toolChat({}, { onModel: () => new Promise((resolve) => setTimeout(resolve, 30)) });
    const texts = ["a", "b", "c", "d"];
    const ends = await Promise.all(texts.map((text) => failureOf(opener(store, builder)(CHAT).invoke(say(text)))));
    for (const end of ends) expect(end.code ?? "aborted").toBe("aborted");
    const { values } = await builder.compile({ checkpointer: store.saver() }).getState(CONFIG);
    expect(
      transcript(values)
        .filter((text) => texts.includes(text))
        .sort(),
    ).toEqual(texts);
    expect(transcript(values).at(-1)).toMatch(/^re /);
  });

  it("lets a second answer wait, and does not stop the run of the first", async () => {
    const slow = gate();
    const open = opener(
      await harness.open(),
      toolChat({ ask: async (config) => (interrupt(config, "?"), await slow.pass(), "done") }),
    );
    const { __interrupt__ } = await open().invoke(say("use ask"));
    const answers = { [__interrupt__[0].id]: true };
    const first = open(CHAT).answer(answers);
    await slow.reached;
    const second = failureOf(open(CHAT).answer(answers));
    slow.open();
    expect(transcript(await first).at(-1)).toBe("re done");
    expect(await second).toMatchObject({ code: "unknown_interrupt" });
  });

  it("finishes a crashed run first, and streams only the new one", async () => {
    const store = await harness.open();
    const { spring, crash } = trap(store);
    const open = opener(store, toolChat({ work: () => (spring(), "worked") }));
    await crash((saver) => open({}, saver).invoke(say("use work")));
    const chunks = await collect(open(CHAT).stream(say("next"), { streamMode: "values" }));
    const earlier = ["use work", "calling", "worked", "re worked"];
    expect(chunks.map(transcript)).toEqual([
      [...earlier, "next"],
      [...earlier, "next", "re next"],
    ]);
  });

  it("closes a run that keeps crashing, and answers the messages that waited for it", async () => {
    const store = await harness.open();
    const { spring, crash } = trap(store);
    let calls = 0;
    const open = opener(store, toolChat({ work: () => (calls++, spring()) }));
    const options = { ...CHAT, maxRecoveries: 1 };
    await crash((saver) => open(options, saver).invoke(say("use work")));
    await crash((saver) => open(options, saver).invoke(say("hello?")));
    const result = await open(options).invoke(say("again"));
    expect(transcript(result)).toEqual([
      "use work",
      "calling",
      "(cancelled)",
      "(no reply)",
      "hello?",
      "re hello?",
      "again",
      "re again",
    ]);
    expect(calls).toBe(2);
  });

  it.each([
    ["before its checkpoint", 1, say("one")],
    ["before its first step", 2, say("one")],
    ["in a Command", 1, new Command({ update: say("one"), goto: "model" })],
  ])("keeps input that was stopped %s, and runs no node for it", async (_, at, input) => {
    const store = await harness.open();
    const seen = [];
    const open = opener(store, toolChat({}, { onModel: (_, messages) => seen.push(messages.at(-1).text) }));
    await failureOf(open({}, mortal(store, { at, landed: true }).saver).invoke(input));
    await expireLease(store.saver());
    seen.length = 0;
    await open().stop();
    expect(await stateOf(open())).toBe("stopped");
    expect(transcript(await open(CHAT).invoke(say("two")))).toEqual(["one", "two", "re two"]);
    expect(seen).toEqual(["two"]);
  });

  it("closes a failed run, and one at a breakpoint, without running their tools", async () => {
    let calls = 0;
    const open = opener(await harness.open(), toolChat({ bad: () => Promise.reject(new Error(`broken ${++calls}`)) }));
    await expect(open().invoke(say("use bad"))).rejects.toThrow("broken");
    await open(CHAT).invoke(say("use bad"), { interruptBefore: ["tool"] });
    await expectState(open(), "paused");
    const closed = ["use bad", "calling", "(cancelled)", "(no reply)"];
    expect(transcript(await open(CHAT).invoke(say("ok")))).toEqual([...closed, ...closed, "ok", "re ok"]);
    expect(calls).toBe(1);
  });

  it("closes a run whose node wrote what the reducer refuses", async () => {
    const builder = new StateGraph(MessagesAnnotation)
      .addNode("reply", ({ messages }) => ({
        messages: [messages.length === 1 ? { txt: "x" } : { role: "ai", content: "fine" }],
      }))
      .addEdge(START, "reply");
    const open = opener(await harness.open(), builder);
    await expect(open().invoke(say("one"))).rejects.toThrow("coerce");
    expect(transcript(await open(CHAT).invoke(say("two")))).toEqual(["one", "two", "fine"]);
  });

  it("leaves a call open for the result that the input brings", async () => {
    const open = opener(await harness.open(), toolChat(TOOLS));
    await open().invoke(say("use ask"));
    const messages = [new ToolMessage({ content: "declined", tool_call_id: "ask-1" })];
    expect(transcript(await open(CHAT).invoke({ messages }))).toEqual([
      "use ask",
      "calling",
      "declined",
      "re declined",
    ]);
  });

  it("does not take an interrupt that names a call for that call's result", async () => {
    const ask = (config) => interrupt(config, { type: "tool_approval", tool_call_id: "ask-1" });
    const thread = opener(await harness.open(), toolChat({ ask }))(CHAT);
    await thread.invoke(say("use ask"));
    expect(transcript(await thread.invoke(say("no")))).toEqual([
      "use ask",
      "calling",
      "(cancelled)",
      "(no reply)",
      "no",
      "re no",
    ]);
  });

  it("forks with new input from the middle of an earlier run", async () => {
    const graph = toolChat(TOOLS).compile({ checkpointer: (await harness.open()).saver() });
    const thread = durableThread(graph, THREAD, CHAT);
    await thread.invoke(say("use look"));
    const { config } = (await collect(graph.getStateHistory(CONFIG))).find(({ next }) => next.includes("tool"));
    expect(transcript(await thread.invoke(say("instead"), config))).toEqual([
      "use look",
      "calling",
      "seen",
      "(no reply)",
      "instead",
      "re instead",
    ]);
    expect(transcript(await thread.invoke(null, config))).toEqual(["use look", "calling", "seen", "re seen"]);
  });
}
