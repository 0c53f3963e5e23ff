import { EdgeSaver } from "langgraph-checkpoint-edge";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { shareCache } from "../../src/langgraph/sharing.js";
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

/** A saver that shares its cache as a `D1Saver` does. */
export function sharingSaver(backend, options = {}): EdgeSaver {
  const saver = new EdgeSaver(backend, options);
  shareCache(saver, "memory", options ?? {});
  return saver;
}

/** All its stores have one name, as databases with the same table do, and the suites reuse their thread ids. */
export const sharingHarness = defineHarness("memory, with a shared cache,", () => {
  const backend = new MemoryBackend();
  return {
    saver: (options) => sharingSaver(backend, options),
    backend: () => wrapBackend(backend),
    dispose: async () => {},
  };
});
