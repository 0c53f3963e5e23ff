import type { EdgeSaver } from "langgraph-checkpoint-edge";
import { at, put } from "./checkpoints.js";

/** The calls that the chat's graph makes, without the graph, which would take minutes. */
export async function fill(saver: EdgeSaver, all): Promise<void> {
  const messages = [];
  let config = at("t");
  let step = 0;
  const next = async () => {
    const id = `1f000000-0000-6000-8000-${String(step).padStart(12, "0")}`;
    config = await put(saver, config, id, { messages }, { step: step++ });
  };
  for (const message of all) {
    if (message.type === "human") await next();
    const writing = saver.putWrites(config, [["messages", [message]]], message.id, "~__pregel_pull, model");
    messages.push(message);
    await Promise.all([writing, next()]);
  }
}
