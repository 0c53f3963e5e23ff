import type { KeyRange } from "../../backend/backend.js";
import { prefixRange } from "../../backend/keys.js";
import { decodeAll } from "../../storage/chunks.js";
import { PAGE_ROWS, pagesOfAll } from "../../storage/paging.js";
import { pathOfKey } from "../schema/keys.js";
import { parseCheckpoint } from "../schema/records.js";
import type { Snapshot } from "../session/snapshot.js";
import { lastOfNamespace, toTuples, type Tuple } from "./read.js";

// A subgraph gets a new namespace for each call, such as "research:<task id>", so a long thread has thousands. One
// with memory of its own keeps a single namespace, such as "research".

/** Each read skips to the next name, so a small page wastes few rows. */
const SKIP_SCAN_ROWS = 8;

export interface Namespaces {
  /** The namespaces of subgraphs with memory. */
  readonly persistent: string[];
  /** The start of the other namespaces, up to their first task id, such as "research:". */
  readonly callPrefixes: string[];
}

function rangeStartingWith({ keys }: Snapshot, prefix: string): KeyRange {
  const start = keys.checkpoint(prefix).slice(0, -1);
  return { start, end: `${start}~~` };
}

/** The subgraphs that have run in a thread. The cost grows with their number, and not with how often they ran. */
export async function listNamespaces(snapshot: Snapshot): Promise<Namespaces> {
  const { keys } = snapshot;
  const found: Namespaces = { persistent: [], callPrefixes: [] };
  const { end } = prefixRange(keys.checkpoint());
  for (let start = prefixRange(keys.checkpoint("")).end; ; ) {
    const page = (await snapshot.read([], [{ start, end, limit: SKIP_SCAN_ROWS }])).scans[0] ?? [];
    for (const { key } of page) {
      if (key < start) continue;
      const [ns = ""] = pathOfKey(key);
      const prefix = ns.slice(0, ns.indexOf(":") + 1);
      (prefix ? found.callPrefixes : found.persistent).push(prefix || ns);
      start = (prefix ? rangeStartingWith(snapshot, prefix) : prefixRange(keys.checkpoint(ns))).end;
    }
    if (page.length < SKIP_SCAN_ROWS) return found;
  }
}

export async function namespacesStartingWith(snapshot: Snapshot, prefixes: readonly string[]): Promise<string[]> {
  const namespaces = new Set<string>();
  const ranges = prefixes.map((prefix) => rangeStartingWith(snapshot, prefix));
  for await (const page of pagesOfAll(snapshot, ranges)) {
    for (const { key } of page) namespaces.add(pathOfKey(key)[0] as string);
  }
  return [...namespaces];
}

/** The last checkpoint of each of these namespaces. */
export async function readLastOf(snapshot: Snapshot, namespaces: readonly string[]): Promise<Tuple[]> {
  const tuples: Tuple[][] = [];
  for (let i = 0; i < namespaces.length; i += PAGE_ROWS) {
    const scans = namespaces.slice(i, i + PAGE_ROWS).map((ns) => lastOfNamespace(snapshot, ns));
    const rows = (await snapshot.read([], scans)).scans.flat();
    tuples.push(await toTuples(snapshot, await decodeAll(snapshot, rows, parseCheckpoint)));
  }
  return tuples.flat();
}
