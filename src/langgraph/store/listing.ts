import type { ListNamespacesOperation, MatchCondition } from "@langchain/langgraph-checkpoint";
import { encodeKey } from "../../backend/keys.js";
import { requireCount } from "../../base/arguments.js";
import { invalidArgument } from "../../base/errors.js";
import { ItemStore } from "../../items/index.js";

/** A `listNamespaces` call, checked and copied. */
export interface Listing {
  readonly conditions: readonly MatchCondition[];
  readonly maxDepth: number;
  readonly offset: number;
  readonly limit: number;
}

export function listingOf({ matchConditions, maxDepth, offset, limit }: ListNamespacesOperation): Listing {
  const conditions = (matchConditions ?? []).map(({ matchType, path }) => {
    const isPath = Array.isArray(path) && path.every((label) => typeof label === "string");
    if (isPath && (matchType === "prefix" || matchType === "suffix")) return { matchType, path: [...path] };
    throw invalidArgument('A match condition needs the matchType "prefix" or "suffix", and a list of labels as path.');
  });
  return {
    conditions,
    maxDepth: requireCount(maxDepth ?? Infinity, "maxDepth", 1),
    offset: requireCount(offset ?? 0, "offset", 0),
    limit: requireCount(limit ?? Infinity, "limit", 0),
  };
}

function meets(labels: readonly string[], { matchType, path }: MatchCondition): boolean {
  const start = matchType === "prefix" ? 0 : labels.length - path.length;
  return path.length <= labels.length && path.every((label, i) => label === "*" || label === labels[start + i]);
}

export async function listNamespaces(items: ItemStore, listing: Listing): Promise<string[][]> {
  const { conditions, maxDepth, offset, limit } = listing;
  const pattern = conditions.find(({ matchType }) => matchType === "prefix")?.path ?? [];
  const prefix = pattern.includes("*") ? pattern.slice(0, pattern.indexOf("*")) : pattern;
  const live = await items.namespaces(prefix, (labels) => conditions.every((one) => meets(labels, one)));
  const cut = new Map(live.map((labels) => labels.slice(0, maxDepth)).map((labels) => [encodeKey(...labels), labels]));
  // InMemoryStore's order. The locale is fixed, so that pages from two machines fit together.
  const collator = new Intl.Collator("en");
  return [...cut.values()]
    .map((labels) => ({ labels, name: labels.join(":") }))
    .sort((a, b) => collator.compare(a.name, b.name))
    .slice(offset, offset + limit)
    .map(({ labels }) => labels);
}
