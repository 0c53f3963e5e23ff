import { InMemoryStore } from "@langchain/langgraph-checkpoint";
import { EdgeStore } from "langgraph-checkpoint-edge";
import { describe, expect, it, vi } from "vitest";
import type { Harness } from "../support/harness.js";
import { seeded } from "../support/seeded.js";
import { hashedIndex } from "./store-support.js";

const LABELS = ["a", "B", "a b", "é"];
const KEYS = ["", "k", "k k", "10", "9", "日本"];
const WORDS = ["tea", "coffee", "rain", "sun", "Lisbon", "7"];
const SCALARS = [0, 1, 2.5, -3, "2", "tea", "", true, false, null, undefined];
const OPERATORS = ["$eq", "$ne", "$gt", "$gte", "$lt", "$lte", "$in", "$nin"];
const PATHS = [
  "$",
  "text",
  "n",
  "tags",
  "tags[*]",
  "tags[0]",
  "tags[-1]",
  "meta.*",
  "{text,meta.by}",
  "parts[*].t",
  "no",
];

/** InMemoryStore sorts by the machine's locale, and EdgeStore always by this one. */
async function inEnglish<T>(work: () => Promise<T>): Promise<T> {
  const collator = new Intl.Collator("en");
  const spy = vi.spyOn(String.prototype, "localeCompare").mockImplementation(function (this: string, other) {
    return collator.compare(this, other);
  });
  return work().finally(() => spy.mockRestore());
}

/** InMemoryStore, but for the faults that the manual lists: it is made to forget old vectors and empty namespaces. */
class Reference extends InMemoryStore {
  override async batch(operations) {
    const { data, vectors } = this as unknown as Record<string, Map<string, Map<string, unknown>>>;
    const results = [];
    for (const operation of operations) {
      if ("value" in operation) results.push(null);
      else if (!operation.query) results.push((await inEnglish(() => super.batch([operation])))[0]);
      else {
        // It also repeats the items without a vector on every page.
        const [all] = await super.batch([{ ...operation, offset: 0, limit: 1000 }]);
        results.push((all as unknown[]).slice(operation.offset, operation.offset + operation.limit));
      }
    }
    const seen = structuredClone(results);
    const writes = operations.filter((operation) => "value" in operation);
    for (const { namespace, key } of writes) vectors.get(namespace.join(":"))?.delete(key);
    await super.batch(writes);
    for (const [namespace, items] of data) if (items.size === 0) data.delete(namespace);
    return seen as never;
  }
}

function operations(seed: number) {
  const { below, pick, some } = seeded(seed);
  const namespace = () => [pick(LABELS.slice(0, 3)), ...some(1, () => pick(LABELS)), ...(below(6) ? [] : ["z"])];
  const place = () => ({ namespace: namespace(), key: pick(KEYS) });
  const value = () => ({
    text: pick(WORDS),
    n: pick(SCALARS),
    tags: some(3, () => pick(WORDS)),
    meta: { by: pick(WORDS), at: below(3) },
    parts: some(2, () => ({ t: pick(WORDS) })),
    ...(below(25) ? {} : { padding: "x".repeat(70_000) }),
  });
  const operator = () => {
    const name = pick(OPERATORS);
    return [name, name.endsWith("in") ? some(4, () => pick(SCALARS)) : pick(SCALARS)];
  };
  const condition = () => (below(4) ? Object.fromEntries([operator(), ...some(1, operator)]) : pick(SCALARS));
  const put = () => ({
    ...place(),
    value: value(),
    index: pick([undefined, undefined, false, some(2, () => pick(PATHS))]),
  });
  const remove = () => ({ ...place(), value: null });
  const search = () => ({
    namespacePrefix: namespace().slice(0, below(3)),
    filter: below(2) ? Object.fromEntries(some(2, () => [pick(["n", "n", "text", "absent"]), condition()])) : undefined,
    query: below(2) ? pick(WORDS) : undefined,
    offset: pick([0, 0, 1, 4]),
    limit: pick([1, 3, 10, 100]),
  });
  const list = () => ({
    matchConditions: some(2, () => ({
      matchType: pick(["prefix", "suffix"]),
      path: some(2, () => pick([...LABELS, "*"])),
    })),
    maxDepth: pick([undefined, 1, 2]),
    offset: pick([0, 0, 2]),
    limit: pick([2, 100]),
  });
  const one = () => pick<() => object>([put, put, put, remove, remove, place, search, search, search, list])();
  return { batch: () => [one(), ...some(3, one)], below };
}

/** Times differ by the run, and scores by the rounding to 32 bits. */
function comparable(result, score: (value: number) => unknown) {
  if (Array.isArray(result)) return result.map((part) => comparable(part, score));
  if (!result?.createdAt) return result;
  const dates = { createdAt: result.createdAt instanceof Date, updatedAt: result.updatedAt instanceof Date };
  return { ...result, ...dates, ...(result.score === undefined ? {} : { score: score(result.score) }) };
}

export function storeModelTests(harness: Harness): void {
  describe("beside InMemoryStore", () => {
    it.each([1, 2, 3, 4])(
      "gives the same results for random operations through three savers, seed %i",
      async (seed) => {
        const site = await harness.open();
        const index = hashedIndex(6 + seed, seed % 2 ? ["text", "tags[*]"] : ["$"]);
        const encryption = seed === 4 ? { key: new Uint8Array(32) } : undefined;
        // One cache holds all, one a few items, and one nothing.
        const stores = [undefined, 5000, 0].map(
          (cacheBytes) => new EdgeStore(site.saver({ encryption }), { index, cacheBytes }),
        );
        const reference = new Reference({ index: index as never });
        const { batch, below } = operations(seed);
        let scored = 0;
        for (let step = 0; step < 200; step++) {
          const next = batch();
          const expected = comparable(await reference.batch(structuredClone(next)), (score) => {
            scored++;
            return expect.closeTo(score, 5);
          });
          const actual = await stores[below(3)].batch(next as never);
          expect(comparable(actual, Number), `step ${step}`).toEqual(expected);
        }
        expect(scored).toBeGreaterThan(50);

        const all = await stores[0].search([], { limit: Infinity });
        await stores[1].batch(all.map(({ namespace, key }) => ({ namespace, key, value: null })));
        expect(await site.saver({ encryption }).usage()).toEqual({ bytes: 0, checkpoints: 0 });
      },
      120_000,
    );
  });
}
