import { Annotation, START, StateGraph } from "@langchain/langgraph/web";

const State = Annotation.Root({
  notes: Annotation({ reducer: (old, added) => [...old, ...added], default: () => [] }),
});

/** The smallest use of a saver by a real graph: a thread that collects notes. */
export function notebook(checkpointer, threadId = "notes") {
  const graph = new StateGraph(State)
    .addNode("keep", () => ({}))
    .addEdge(START, "keep")
    .compile({ checkpointer });
  const config = { configurable: { thread_id: threadId }, durability: "sync" };
  return {
    graph,
    add: async (note) => (await graph.invoke({ notes: [note] }, config)).notes,
    read: async () => (await graph.getState(config)).values.notes,
  };
}
