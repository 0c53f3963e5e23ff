import { deltaChannelHistoryTests, specTest } from "@langchain/langgraph-checkpoint-validation";
import type { Harness } from "../support/harness.js";

/** LangChain's own validation of a checkpointer. */
export function officialSuite(harness: Harness): void {
  const stores = new Map();
  const initializer = {
    checkpointerName: harness.name,
    async createCheckpointer() {
      const store = await harness.create();
      const saver = store.saver();
      stores.set(saver, store);
      return saver;
    },
    async destroyCheckpointer(saver) {
      await stores.get(saver).dispose();
      stores.delete(saver);
    },
  };
  specTest(initializer);
  deltaChannelHistoryTests(initializer);
}
