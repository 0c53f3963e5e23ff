import { type Backend, EdgeSaver, EdgeStore, type EdgeStoreOptions } from "langgraph-checkpoint-edge";
import { onTestFinished, vi } from "vitest";
import { wrapBackend } from "../support/backends.js";
import type { TestStore } from "../support/harness.js";
import { seeded } from "../support/seeded.js";

export const MINUTE = 60_000;
/** The smallest that a backend may declare, so that a modest value needs several commits. */
export const TIGHT = { valueBytes: 4096, batchBytes: 16_384, batchRows: 16 };

/** Embeddings that give each text a random vector of its own, always the same. */
export function hashedIndex(dims = 8, fields = ["text"]) {
  const embedded: string[] = [];
  const embed = (text: string) => {
    const random = seeded(text.split("").reduce((hash, unit) => Math.imul(hash, 31) + unit.charCodeAt(0), 7));
    return Array.from({ length: dims }, () => random.below(2001) / 1000 - 1);
  };
  const embeddings = {
    embedQuery: async (text: string) => embed(text),
    embedDocuments: async (texts: string[]) => {
      embedded.push(...texts);
      return texts.map(embed);
    },
  };
  return { dims, fields, embeddings: Object.assign(embeddings, { embedded }) };
}

/** A store on a saver of its own, whose calls to the backend can be replaced. */
export function storeOver(site: TestStore, overrides: (real: Backend) => Partial<Backend>, options?: EdgeStoreOptions) {
  const real = site.backend();
  return new EdgeStore(new EdgeSaver(wrapBackend(real, overrides(real))), options);
}

export function countedStore(site: TestStore, options?: EdgeStoreOptions) {
  let cost = { reads: 0, rows: 0, commits: 0 };
  const count = (real: Backend): Partial<Backend> => ({
    async read(request) {
      const result = await real.read(request);
      cost.reads++;
      // The format record rides on every read.
      cost.rows += result.values.filter(Boolean).length - 1 + result.scans.flat().length;
      return result;
    },
    commit(commit) {
      cost.commits++;
      return real.commit(commit);
    },
  });
  async function costOf(work: () => Promise<unknown>) {
    cost = { reads: 0, rows: 0, commits: 0 };
    await work();
    return { ...cost };
  }
  return { store: storeOver(site, count, options), costOf };
}

/** Stops the clock for this test, and returns the function that moves it on. */
export function stopClock(): (ms: number) => void {
  let time = Date.now();
  const spy = vi.spyOn(Date, "now").mockImplementation(() => time);
  onTestFinished(() => spy.mockRestore());
  return (ms) => {
    time += ms;
  };
}

export function notes(namespace: string[], count: number, label = "note") {
  return Array.from({ length: count }, (_, n) => ({
    namespace,
    key: `${label}${n}`,
    value: { n, text: `${label} ${n}` },
  }));
}

export async function keysOf(found: Promise<{ key: string }[]>): Promise<string[]> {
  return (await found).map(({ key }) => key);
}
