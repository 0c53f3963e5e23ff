// Compiled by test/node/thread-types.test.ts, never run: a durable thread keeps the types of its graph.
import type { BaseMessage } from "@langchain/core/messages";
import { Annotation, entrypoint, START, StateGraph } from "@langchain/langgraph/web";
import { createAgent } from "langchain";
import { useSyncExternalStore } from "react";
import { expectTypeOf } from "vitest";
import { InMemorySaver } from "../../adapters/memory/index.js";
import { type DurableThread, durableThread, interrupt, type ThreadSnapshot } from "../../src/agent/index.js";
import { humanInTheLoopMiddleware } from "../../src/agent/middleware/index.js";

const checkpointer = new InMemorySaver();

export async function stateGraph(): Promise<void> {
  const graph = new StateGraph(Annotation.Root({ count: Annotation<number> }))
    .addNode("add", ({ count }, config) => ({ count: count + interrupt<number>(config, "How many?") }))
    .addEdge(START, "add")
    .compile({ checkpointer });
  const thread = durableThread(graph, "id");
  expectTypeOf((await thread.invoke({ count: 1 })).count).toEqualTypeOf<number>();
  expectTypeOf((await thread.answer({ id: 1 })).count).toEqualTypeOf<number>();
  expectTypeOf((await thread.recover())?.count).toEqualTypeOf<number | undefined>();
  for await (const chunk of await thread.stream({ count: 1 }, { streamMode: "values" })) {
    expectTypeOf(chunk.count).toEqualTypeOf<number>();
  }
  for await (const chunk of await thread.streamResume({ streamMode: "values" })) {
    expectTypeOf(chunk.count).toEqualTypeOf<number>();
  }
  for await (const chunk of await thread.streamAnswer({ id: 1 }, { streamMode: "updates" })) {
    expectTypeOf(chunk.add?.count).toEqualTypeOf<number | undefined>();
  }
  for await (const [mode] of await thread.streamRecover({ streamMode: ["values", "messages"] })) {
    expectTypeOf(mode).toEqualTypeOf<"values" | "messages">();
  }
  for await (const chunk of await thread.streamResume()) expectTypeOf(chunk).toHaveProperty("add");
  for await (const [path] of await thread.streamResume({ subgraphs: true }))
    expectTypeOf(path).toEqualTypeOf<string[]>();
  expectTypeOf(thread).toExtend<DurableThread>();
  // @ts-expect-error The count is a number.
  await thread.invoke({ count: "one" });
  // @ts-expect-error There is no such durability.
  await thread.resume({ durability: "never" });
  expectTypeOf(useSyncExternalStore(thread.subscribe, thread.getSnapshot)).toEqualTypeOf<ThreadSnapshot | undefined>();
}

export async function agent(): Promise<void> {
  const middleware = [humanInTheLoopMiddleware({ interruptOn: { pay: true } })];
  const thread = durableThread(createAgent({ model: "any", middleware, checkpointer }), "id");
  expectTypeOf((await thread.invoke({ messages: "Hello" })).messages).toEqualTypeOf<BaseMessage[]>();
  expectTypeOf((await thread.answer({ id: { type: "approve" } })).messages).toEqualTypeOf<BaseMessage[]>();
  for await (const [message] of await thread.streamAnswer({ id: 1 }, { streamMode: "messages" })) {
    expectTypeOf(message).toEqualTypeOf<BaseMessage>();
  }
  expectTypeOf(thread).toExtend<DurableThread>();
  // @ts-expect-error An agent takes messages.
  await thread.invoke({ text: "Hello" });
}

export async function functional(): Promise<void> {
  const flow = entrypoint({ name: "flow", checkpointer }, async (text: string) => text.length);
  const thread = durableThread(flow, "id");
  expectTypeOf(await thread.invoke("text")).toEqualTypeOf<number>();
  expectTypeOf(await thread.resume()).toEqualTypeOf<number | undefined>();
  // @ts-expect-error It takes a string.
  await thread.invoke(7);
}
