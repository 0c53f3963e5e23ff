import { Annotation, Send, START, StateGraph } from "@langchain/langgraph/web";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { interrupt } from "langgraph-checkpoint-edge/agent";
import { expect, it } from "vitest";
import { z } from "zod/v4";
import { wrapBackend } from "../support/backends.js";
import { expectError } from "../support/checkpoints.js";
import type { Harness } from "../support/harness.js";
import { atEveryCommit, CONFIG, chain, collect, Log, opener, stateOf } from "../support/runs.js";
import { toolChat, transcript } from "../support/tool-chat.js";
import { DeltaMessages } from "../support/versions.js";

const State = Annotation.Root({ ...Log.spec, mode: Annotation() });

function asking(ask = (config): string | boolean => interrupt(config, "?")) {
  return new StateGraph(State)
    .addNode("ask", ({ mode }, config) => ({ log: [`${ask(config)} in ${String(mode)}`] }), { ends: ["extra"] })
    .addNode("extra", ({ mode }, config) => ({
      log: [mode === "curious" ? interrupt(config, "more?") : `extra ${String(mode)}`],
    }))
    .addEdge(START, "ask");
}

async function answer(thread, value, change) {
  return thread.answer({ [(await thread.status()).interrupts[0].id]: value }, undefined, change);
}

export function runStateChangeSuite(harness: Harness): void {
  it("applies an update and a goto once with their answer, wherever the run dies", async () => {
    const change = { update: { log: ["edit"], mode: "new" }, goto: "extra" };
    await atEveryCommit(harness, async (store, dying) => {
      const open = opener(store, asking());
      await open().invoke({ mode: "old" });
      const { stored } = await dying((saver) => answer(open({}, saver), "yes", change));
      await (stored ? open().recover() : answer(open(), "yes", change));
      expect((await store.saver().getTuple(CONFIG)).checkpoint.channel_values.log).toEqual([
        "edit",
        "yes in new",
        "extra new",
      ]);
    });
  });

  it.each([
    [false, ["one", "reply", "edit", "next", "reply"]],
    [true, ["one", "reply", "two", "reply", "plain", "reply", "edit", "next", "reply"]],
  ])("applies a fork that was stopped before it began (after a plain call: %s)", async (goesOn, expected) => {
    const store = await harness.open();
    const builder = chain({ reply: null });
    const graph = builder.compile({ checkpointer: store.saver() });
    const thread = opener(store, builder)({ onUnfinished: "supersede" });
    await thread.invoke({ log: ["one"] });
    const { config } = await graph.getState(CONFIG);
    await thread.invoke({ log: ["two"] });
    // The run is stopped by the commit that stores it.
    const stop = new AbortController();
    const backend = store.backend();
    const commit = (change) => backend.commit(change).finally(() => stop.abort());
    const stopped = opener(store, builder)(
      { onUnfinished: "supersede" },
      new EdgeSaver(wrapBackend(backend, { commit })),
    );
    await expectError(stopped.invoke({ log: ["edit"] }, { ...config, signal: stop.signal }), "aborted");
    if (goesOn) await graph.invoke({ log: ["plain"] }, CONFIG);
    expect((await thread.invoke({ log: ["next"] })).log).toEqual(expected);
  });

  it("keeps the changes of several answers in one step", async () => {
    const open = opener(
      await harness.open(),
      asking((config) => interrupt<string>(config, 1) + interrupt<string>(config, 2)),
    );
    await open().invoke({ mode: "old" });
    await answer(open(), "a", { update: { log: ["first"], mode: "one" } });
    const result = await answer(open(), "b", {
      update: [
        ["log", ["second"]],
        ["mode", "two"],
      ],
    });
    expect(result).toEqual({ log: ["first", "second", "ab in two"], mode: "two" });
  });

  it("takes the change back when its answer is refused", async () => {
    const store = await harness.open();
    const builder = asking((config) => interrupt(config, "?", { responseSchema: z.boolean() }));
    const open = opener(store, builder);
    await open().invoke({ mode: "old" });
    await expect(answer(open(), "no boolean", { update: { log: ["edit"], mode: "new" } })).rejects.toThrow("boolean");
    expect((await builder.compile({ checkpointer: store.saver() }).getState(CONFIG)).values).toEqual({
      log: [],
      mode: "old",
    });
    expect((await answer(open(), true, { update: { log: ["edit"] } })).log).toEqual(["edit", "true in old"]);
  });

  it.each([
    [{ update: { nothing: 1 } }, '"nothing"'],
    [{ update: { log: 1 } }, "iterable|iterator|function"],
    [{ update: "text" }, "must be an object"],
    [{ goto: "nowhere" }, '"nowhere"'],
    [{ update: { mode: () => {} } }, "function"],
  ])("refuses %o, and leaves the interrupt open", async (change, message) => {
    const open = opener(await harness.open(), asking());
    await open().invoke({ mode: "old" });
    await expect(answer(open(), "yes", change)).rejects.toThrow(new RegExp(message));
    expect((await answer(open(), "yes")).log).toEqual(["yes in old"]);
  });

  it("shows the interrupt of a node that a goto has started", async () => {
    const open = opener(await harness.open(), asking());
    await open().invoke({ mode: "old" });
    await answer(open(), "yes", { update: { mode: "curious" }, goto: "extra" });
    expect(await stateOf(open())).toBe("interrupted");
    expect((await answer(open(), "more")).log).toEqual(["yes in curious", "more"]);
  });

  it("refuses a goto to a node that has run in this step, which only a Send can repeat", async () => {
    const open = opener(
      await harness.open(),
      asking((config) => interrupt(config, "1?") + interrupt(config, "2?")),
    );
    await open().invoke({ mode: "old" });
    await answer(open(), "a", { goto: "extra" });
    await expect(answer(open(), "b", { goto: "extra" })).rejects.toThrow("already run");
    const { log } = await answer(open(), "b", { goto: new Send("extra", { mode: "again" }) });
    expect(log.toSorted()).toEqual(["ab in old", "extra again", "extra old"]);
  });

  it("adds a Send beside those that were interrupted", async () => {
    const builder = new StateGraph(Log)
      .addNode("work", ({ asks }, config) => ({ log: [asks ? interrupt(config, "?") : "sent"] }))
      .addConditionalEdges(START, () => [new Send("work", { asks: true })]);
    const open = opener(await harness.open(), builder);
    await open().invoke({ log: [] });
    expect((await answer(open(), "yes", { goto: new Send("work", {}) })).log).toEqual(["yes", "sent"]);
  });

  it("streams an answer whose update goes to a DeltaChannel", async () => {
    const store = await harness.open();
    const builder = toolChat({}, { state: DeltaMessages, onModel: (config) => interrupt(config, "?") });
    const thread = opener(store, builder)();
    const { __interrupt__ } = await thread.invoke({ messages: [{ role: "user", content: "one" }] });
    const update = { messages: [{ role: "user", content: "and two" }] };
    const chunks = await collect(
      thread.streamAnswer({ [__interrupt__[0].id]: true }, { streamMode: "values" }, { update }),
    );
    expect(transcript(chunks.at(-1))).toEqual(["one", "and two", "re and two"]);
    const { values } = await builder.compile({ checkpointer: store.saver() }).getState(CONFIG);
    expect(values.messages.map(({ id }) => id)).toEqual(chunks.at(-1).messages.map(({ id }) => id));
  });
}
