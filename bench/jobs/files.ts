import { MemorySaver } from "@langchain/langgraph/web";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { editFile, measureDeepAgent } from "../../test/support/file-editing.js";
import { serve } from "../hosts/serve.js";
import { sizeOf } from "../players/stores.js";

const methods = {
  async edge(): Promise<number> {
    const saver = new InMemorySaver();
    await editFile(() => saver);
    return (await saver.usage()).bytes;
  },
  async stock(delta: boolean): Promise<number> {
    const saver = new MemorySaver();
    await editFile(() => saver, { delta });
    return sizeOf([saver.storage, saver.writes], { keys: true });
  },
  measureDeepAgent,
};
export type FilesJob = typeof methods;
serve(methods);
