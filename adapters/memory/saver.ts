import type { EdgeSaverOptions } from "../../src/langgraph/options.js";
import { EdgeSaver } from "../../src/langgraph/saver.js";
import { MemoryBackend } from "../../src/backend/memory.js";

/**
 * Keeps checkpoints in memory, under the same rules as the persistent savers. Each instance is a separate store.
 *
 * @example
 * const graph = builder.compile({ checkpointer: new InMemorySaver() });
 */
export class InMemorySaver extends EdgeSaver {
  constructor(options?: EdgeSaverOptions) {
    super(new MemoryBackend(), options);
  }
}
