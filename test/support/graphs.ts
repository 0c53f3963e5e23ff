// Small real graphs, and ways to compare what they leave in two savers.
import { Annotation, DeltaChannel, interrupt, START, StateGraph } from "@langchain/langgraph/web";
import { onTestFinished } from "vitest";
import { collect } from "./checkpoints.js";

export const DURABILITIES = ["sync", "async", "exit"];

export const appended = () => Annotation({ reducer: (old, added) => [...old, ...added], default: () => [] });

export const Log = Annotation.Root({ log: appended() });

export function deltaLog(snapshotFrequency = 1000) {
  return Annotation.Root({
    log: () => new DeltaChannel((old, writes) => [...old, ...writes.flat()], { snapshotFrequency }),
  });
}

/** A graph that runs its nodes one after another. */
export function sequence(State, nodes) {
  const builder = new StateGraph(State);
  let last = START;
  for (const [name, node] of Object.entries(nodes)) {
    builder.addNode(name, node).addEdge(last, name);
    last = name;
  }
  return builder;
}

export const says = (word) => () => ({ log: [word] });

export const asks = (question) => () => ({ log: [`${question} ${interrupt(question)}`] });

/** Answers each input with the length of the log. */
export function counter(checkpointer, State = Log) {
  return sequence(State, { count: ({ log }) => ({ log: [log.length] }) }).compile({ checkpointer });
}

/** A graph around a subgraph that remembers, from call to call, each input that it was given. */
export function remembering(checkpointer) {
  const inner = sequence(Log, { note: says("noted") }).compile({ checkpointer: true });
  const call = async ({ log }, config) => ({ log: [(await inner.invoke({ log: [log.at(-1)] }, config)).log.join()] });
  return sequence(Log, { call }).compile({ checkpointer });
}

export function run(thread_id = "t", durability = "sync") {
  return { configurable: { thread_id }, durability };
}

export function statesOf(graph, config = run()) {
  return collect(graph.getStateHistory({ configurable: config.configurable }));
}

/** A thread's history without its ids, which differ from run to run. */
export async function historyOf(graph, config = run()) {
  const states = await statesOf(graph, config);
  const ids = states.map((state) => state.config.configurable.checkpoint_id);
  return states.map(({ values, next, metadata, tasks, parentConfig }) => ({
    values,
    next,
    step: metadata.step,
    source: metadata.source,
    parent: ids.indexOf(parentConfig?.configurable.checkpoint_id),
    tasks: tasks.map(({ name, result, interrupts }) => ({ name, result, asked: interrupts.map(({ value }) => value) })),
  }));
}

export const hasAsyncContext = typeof document === "undefined";

/** In Node, each storage that has ever been used slows down every later promise, so the tests share one. */
let asyncContext;

/** Gives `interrupt()` and `task()` the AsyncLocalStorage that they need, until the test ends. */
export async function useAsyncContext(): Promise<void> {
  const name = "node:async_hooks";
  const { AsyncLocalStorage } = await import(/* @vite-ignore */ name);
  const key = Symbol.for("ls:tracing_async_local_storage");
  const before = globalThis[key];
  asyncContext ??= new AsyncLocalStorage();
  globalThis[key] = asyncContext;
  onTestFinished(() => {
    globalThis[key] = before;
  });
}
