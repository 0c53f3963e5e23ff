import { requireCount } from "../../base/arguments.js";
import { CheckpointError, invalidArgument, messageOf } from "../../base/errors.js";
import { unitVector } from "../../items/index.js";
import type { StoreIndex } from "./options.js";
import { type Selector, selectorsOf } from "./texts.js";

async function ask<T>(method: string, call: () => Promise<T>): Promise<T> {
  try {
    return await call();
  } catch (cause) {
    const message = `index.embeddings.${method} failed (${messageOf(cause)}). Nothing was changed.`;
    throw new CheckpointError("unavailable", message, { cause });
  }
}

/** Calls the user's embeddings, and lets only sound vectors through. */
export class Embedder {
  readonly dims: number;
  /** What is embedded of an item whose put names no fields. */
  readonly fields: readonly Selector[];
  readonly #embeddings: StoreIndex["embeddings"];

  constructor({ dims, embeddings, fields }: StoreIndex) {
    if (typeof embeddings?.embedDocuments !== "function" || typeof embeddings.embedQuery !== "function") {
      throw invalidArgument("index.embeddings needs the methods embedDocuments and embedQuery.");
    }
    this.dims = requireCount(dims, "index.dims", 1);
    this.fields = selectorsOf(fields ?? ["$"], "index.fields");
    this.#embeddings = embeddings;
  }

  async query(text: string): Promise<Float64Array> {
    return this.#unit(await ask("embedQuery", () => this.#embeddings.embedQuery(text)), "embedQuery");
  }

  /** For each list of texts, its vectors end to end. It makes one call at most, with no text twice. */
  async documents(lists: readonly (readonly string[])[]): Promise<Float32Array[]> {
    const texts = [...new Set(lists.flat())];
    const answer =
      texts.length === 0 ? [] : await ask("embedDocuments", () => this.#embeddings.embedDocuments([...texts]));
    if (answer?.length !== texts.length) {
      const problem = `returned ${answer?.length ?? "no"} vectors for ${texts.length} texts`;
      throw invalidArgument(`index.embeddings.embedDocuments ${problem}.`);
    }
    const byText = new Map(texts.map((text, i) => [text, answer[i]]));
    return lists.map((list) => {
      const vectors = new Float32Array(list.length * this.dims);
      for (const [i, text] of list.entries())
        vectors.set(this.#unit(byText.get(text), "embedDocuments"), i * this.dims);
      return vectors;
    });
  }

  #unit(vector: ArrayLike<number> | undefined, method: string): Float64Array {
    if (vector?.length !== this.dims) {
      const problem = `returned a vector of ${vector?.length ?? "no"} dimensions, but index.dims is ${this.dims}`;
      throw invalidArgument(`index.embeddings.${method} ${problem}.`);
    }
    for (let i = 0; i < vector.length; i++) {
      if (Number.isFinite(vector[i])) continue;
      throw invalidArgument(`index.embeddings.${method} returned ${String(vector[i])}, which is not a finite number.`);
    }
    return unitVector(vector);
  }
}
