import { Embeddings } from "@langchain/core/embeddings";
import { type BaseStore, InMemoryStore } from "@langchain/langgraph";
import { EdgeStore } from "langgraph-checkpoint-edge";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { randomFor } from "../../test/support/prose.js";
import { serve } from "../hosts/serve.js";

const NAMESPACE = ["notes"];
const BATCH = 500;

/** Each text is a number, which seeds its vector. */
class SeededEmbeddings extends Embeddings {
  readonly #dims: number;

  constructor(dims: number) {
    super({});
    this.#dims = dims;
  }

  async embedQuery(text: string): Promise<number[]> {
    const random = randomFor(6, Number(text));
    return Array.from({ length: this.#dims }, () => random.below(2 ** 20) / 2 ** 19 - 1);
  }

  embedDocuments(texts: string[]): Promise<number[][]> {
    return Promise.all(texts.map((text) => this.embedQuery(text)));
  }
}

let store: BaseStore;

const methods = {
  async fill(kind: "edge" | "peer", items: number, dims: number): Promise<void> {
    const index = { dims, embeddings: new SeededEmbeddings(dims), fields: ["text"] };
    store = kind === "edge" ? new EdgeStore(new InMemorySaver(), { index }) : new InMemoryStore({ index });
    for (let first = 0; first < items; first += BATCH) {
      const keys = Array.from({ length: Math.min(BATCH, items - first) }, (_, i) => String(first + i));
      await store.batch(keys.map((key) => ({ namespace: NAMESPACE, key, value: { text: key } })));
    }
  },

  async search(query: string): Promise<{ ms: number; keys: string[] }> {
    const start = performance.now();
    const found = await store.search(NAMESPACE, { query, limit: 10 });
    return { ms: performance.now() - start, keys: found.map(({ key }) => key) };
  },
};

export type SearchJob = typeof methods;
serve(methods);
