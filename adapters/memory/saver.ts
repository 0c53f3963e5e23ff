import type { EdgeSaverOptions } from "../../src/langgraph/options.js";
import { EdgeSaver } from "../../src/langgraph/saver.js";
import { MemoryBackend } from "./backend.js";

/**
 * Keeps checkpoints in memory, under the same rules as the savers that last. Each instance is a store of its own.
 *
 * @example
 * const graph = builder.compile({ checkpointer: new InMemorySaver() });
 */
export class InMemorySaver extends EdgeSaver {
  constructor(options?: EdgeSaverOptions) {
    super(new MemoryBackend(), options);
  }
}
