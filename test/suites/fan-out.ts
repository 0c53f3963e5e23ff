import { HumanMessage } from "@langchain/core/messages";
import { Annotation, MessagesAnnotation, Send, START, StateGraph } from "@langchain/langgraph/web";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { expect, it } from "vitest";
import { at, expectError, exportBytes, listIds, put, text, valuesAt } from "../support/checkpoints.js";
import { appended, run } from "../support/graphs.js";
import type { Harness } from "../support/harness.js";

const SMALL = { maxValueBytes: 10_000 };

const sends = (length, argsOf) => ({ __pregel_tasks: Array.from({ length }, (_, i) => new Send("work", argsOf(i))) });

export function fanOutSuite(harness: Harness): void {
  it.each([7, 700])("runs 50 Sends that each carry a 700 kB chat of %i messages", async (length) => {
    const store = await harness.open();
    const messages = Array.from({ length }, (_, i) => new HumanMessage(text(i, 700_000 / length)));
    const builder = new StateGraph(Annotation.Root({ ...MessagesAnnotation.spec, seen: appended() }))
      .addNode("work", (state) => ({ seen: [state.messages.at(-1).content === messages.at(-1).content && state.i] }))
      .addConditionalEdges(START, (state) => sends(50, (i) => ({ messages: state.messages, i })).__pregel_tasks);
    await builder.compile({ checkpointer: store.saver(), interruptBefore: ["work"] }).invoke({ messages }, run());
    expect((await store.saver().usage("t")).bytes).toBeLessThan(1_000_000);

    await store.saver().copyThread("t", "copy");
    const { seen } = await builder.compile({ checkpointer: store.saver() }).invoke(null, run("copy"));
    expect(seen.toSorted((a, b) => a - b)).toEqual([...Array(50).keys()]);
  });

  it.each([
    ["text that differs", sends(3, (i) => text(i, 4000))],
    ["one that is too large", sends(1, () => text(1, 10_001))],
    ["over 16 times the limit in all", sends(41, () => text(1, 4000))],
    ["bytes, which a read copies", sends(3, () => new Uint8Array(4000))],
    ["numbers, which a read copies", sends(3, () => Array(2000).fill(1))],
  ])("refuses Sends with %s", async (_, values) => {
    const saver = (await harness.open()).saver(SMALL);
    await expectError(put(saver, at("t"), "c", values), "limit_exceeded", "maxValueBytes");
    expect(await listIds(saver, at("t"))).toEqual([]);
  });

  it("imports a fan-out, but no other value over the limit", async () => {
    const saver = (await harness.open()).saver(SMALL);
    const fileOf = async (values) => {
      const source = new InMemorySaver();
      await put(source, at("t"), "c", values);
      return exportBytes(source, "t");
    };
    const refused = [{ list: Array(3).fill(text(1, 4000)) }, sends(20, () => new Uint8Array(4000))];
    for (const values of refused) await expectError(saver.importThread(await fileOf(values)), "limit_exceeded");
    expect(await saver.usage()).toEqual({ bytes: 0, checkpoints: 0 });
    const values = sends(30, () => text(1, 4000));
    await saver.importThread(await fileOf(values));
    expect(await valuesAt(saver, at("t"))).toEqual(values);
  });
}
