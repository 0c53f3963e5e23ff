import { EdgeSaver } from "langgraph-checkpoint-edge";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { wrapBackend } from "./backends.js";
import { defineHarness } from "./harness.js";

// An InMemorySaver keeps its backend to itself, so a reload is its base class over a shared one.
export const memoryHarness = defineHarness("memory", () => {
  const backend = new MemoryBackend();
  return {
    saver: (options) => new EdgeSaver(backend, options),
    backend: () => wrapBackend(backend),
    dispose: async () => {},
  };
});
