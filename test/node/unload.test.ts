import { AIMessage } from "@langchain/core/messages";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import { MessagesAnnotation, START, StateGraph } from "@langchain/langgraph/web";
import { createAgent, createMiddleware } from "langchain";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { expect, it, onTestFinished, vi } from "vitest";
import { payTool, ScriptedModel } from "../support/scripted-model.js";

// Real pages that are left are in test/e2e/runs/lifecycle.spec.ts. Here the page always stays.

/** Runs a turn in which `step` is given the name of each step and the function that begins to leave the page. */
async function turn(step: (name: string, leave: () => void) => void, middleware = false) {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  const listeners = new Set<() => void>();
  const onUnload = (listener) => (listeners.add(listener), () => listeners.delete(listener));
  const leave = () => listeners.forEach((listener) => listener());
  const agent = createAgent({
    model: new ScriptedModel([{ name: "pay", args: { amount: 5 } }]),
    tools: [payTool(() => (step("pay", leave), "paid"))],
    middleware: middleware ? [createMiddleware({ name: "End", afterAgent: () => step("end", leave) })] : [],
    checkpointer: new EdgeSaver(Object.assign(new MemoryBackend(), { onUnload })),
  });
  const thread = durableThread(agent, "chat");
  let isOver = false;
  void thread
    .invoke({ messages: "Hi" })
    .catch(() => {})
    .finally(() => (isOver = true));
  await vi.waitUntil(() => vi.advanceTimersByTimeAsync(500).then(() => isOver), { interval: 1, timeout: 30_000 });
  const { values } = await agent.graph.getState({ configurable: { thread_id: "chat" } });
  return { state: (await thread.status()).state, result: values.messages.find(({ type }) => type === "tool")?.text };
}

it("calls a tool again whose error came as the page was being left, and does not save that error", async () => {
  let calls = 0;
  const outcome = await turn((_, leave) => {
    if (calls++ > 0) return;
    leave();
    throw new TypeError("NetworkError when attempting to fetch resource.");
  });
  expect([outcome, calls]).toEqual([{ state: "idle", result: "paid" }, 2]);
});

it("does not call a tool again that succeeded then", async () => {
  let calls = 0;
  const outcome = await turn((_, leave) => (calls++, leave()));
  expect([outcome, calls]).toEqual([{ state: "idle", result: "paid" }, 1]);
});

it("saves a tool's error that comes again once the page has stayed", async () => {
  let calls = 0;
  const outcome = await turn((_, leave) => {
    if (calls++ === 0) leave();
    throw new Error("Declined");
  });
  expect([outcome, calls]).toEqual([{ state: "idle", result: expect.stringContaining("Declined") }, 2]);
});

it("gives up on a tool that itself starts a download and fails each time", async () => {
  let calls = 0;
  const outcome = await turn((_, leave) => {
    calls++;
    leave();
    throw new Error("Declined");
  });
  expect([outcome, calls]).toEqual([{ state: "idle", result: expect.stringContaining("Declined") }, 4]);
});

it("records a failure that comes after the page has stayed", async () => {
  const outcome = await turn((name, leave) => {
    if (name === "pay") return leave();
    throw new Error("A bug");
  }, true);
  expect(outcome).toEqual({ state: "failed", result: "paid" });
});

it("does not repeat a ToolNode in which one tool succeeded and another failed", async () => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  let leave;
  const onUnload = (listener) => ((leave = listener), () => {});
  const paid = [];
  const pay = payTool(({ amount }) => {
    if (amount > 5) throw new Error("Declined");
    paid.push(amount);
    leave();
    return "paid";
  });
  const graph = new StateGraph(MessagesAnnotation)
    .addNode("tools", new ToolNode([pay]))
    .addEdge(START, "tools")
    .compile({ checkpointer: new EdgeSaver(Object.assign(new MemoryBackend(), { onUnload })) });
  const tool_calls = [5, 50].map((amount) => ({ id: `call-${amount}`, name: "pay", args: { amount } }));
  let state;
  void durableThread(graph, "chat")
    .invoke({ messages: [new AIMessage({ content: "", tool_calls })] })
    .then((result) => (state = result));
  await vi.waitFor(() => (vi.advanceTimersByTime(1000), expect(state).toBeDefined()), { timeout: 60_000 });
  expect([paid, state.messages.slice(1).map(({ status }) => status)]).toEqual([[5], ["success", "error"]]);
});
