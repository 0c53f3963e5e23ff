import type { KeyRange, Row } from "../../backend/backend.js";
import { compareKeys, prefixRange } from "../../backend/keys.js";
import type { Data } from "../../codec/data.js";
import { decodeAll } from "../../storage/chunks.js";
import { pagesOf } from "../../storage/paging.js";
import { rowsOf } from "../../storage/rows.js";
import { rankKey } from "../schema/keys.js";
import { naturalRank, parseRank } from "../schema/order.js";
import { type Address, addressOf, type CheckpointRecord, parseCheckpoint } from "../schema/records.js";
import type { Session } from "../session/session.js";
import type { Snapshot } from "../session/snapshot.js";
import { type ChannelHistory, sharedHistory } from "./delta-history.js";
import { PageSizer } from "./page-sizer.js";
import { findCheckpoint, findCheckpoints, missingCheckpoint, readField, toTuples, type Tuple } from "./read.js";

export interface ListedTuple extends Tuple {
  readonly threadId: string;
  /** Its DeltaChannel history. The checkpoints of a page share the reads for this. */
  readonly deltaHistory: (channels: readonly string[]) => Promise<Map<string, ChannelHistory> | undefined>;
}

export interface ListQuery {
  readonly ns: string | undefined;
  readonly id: string | undefined;
  readonly before: string | undefined;
  readonly limit: number;
  readonly filter: ((metadata: Data) => Promise<boolean>) | undefined;
}

/** The position of a listing. It is immutable, so a page that must start again has changed nothing. */
interface Cursor {
  readonly incarnation: string;
  /** What is left of the namespace that is read page by page. */
  readonly range: KeyRange | undefined;
  /** The keys that are left of all other namespaces, last first. */
  readonly others: readonly string[];
}

/** A checkpoint's key without its thread and namespace, which sorts across namespaces. */
function rankOfKey(key: string): string {
  return key.split(" ").slice(4).join(" ");
}

function lastFirst(a: string, b: string): number {
  return compareKeys(rankOfKey(b), rankOfKey(a)) || compareKeys(a, b);
}

/** The rank of a checkpoint in any namespace. An unknown one ranks by its id. */
async function rankOfId(snapshot: Snapshot, id: string): Promise<string> {
  const [row] = (await snapshot.read([], [{ ...prefixRange(snapshot.keys.order(id)), limit: 1 }])).scans[0] ?? [];
  return rankKey(row ? await snapshot.records.decode(row.key, row.value, parseRank) : naturalRank(id));
}

async function openCursor(snapshot: Snapshot, { ns, id, before }: ListQuery): Promise<Cursor> {
  const { keys } = snapshot;
  const { incarnation } = snapshot.head;
  const bound = before === undefined ? undefined : await rankOfId(snapshot, before);
  const inBounds = (key: string): boolean => bound === undefined || rankOfKey(key) < bound;
  if (ns !== undefined && id !== undefined) {
    const [record] = await findCheckpoint(snapshot, ns, id);
    return { incarnation, range: undefined, others: record ? [keys.checkpoint(ns, record.rank)].filter(inBounds) : [] };
  }
  const whole = prefixRange(keys.checkpoint(ns ?? ""));
  const others: string[] = [];
  if (ns === undefined) {
    // Subgraphs have a namespace for each call, far too many to read side by side. Only their keys are kept.
    for await (const page of pagesOf(snapshot, { start: whole.end, end: prefixRange(keys.checkpoint()).end })) {
      others.push(...page.map(({ key }) => key).filter(inBounds));
    }
  }
  const range = bound === undefined ? whole : { start: whole.start, end: whole.start + bound };
  return { incarnation, range, others: others.sort(lastFirst) };
}

async function nextRows(snapshot: Snapshot, cursor: Cursor, limit: number): Promise<[Row[], Cursor]> {
  const keys = cursor.others.slice(0, limit);
  const { values, scans } = await snapshot.read(keys, cursor.range ? [{ ...cursor.range, limit, reverse: true }] : []);
  const scanned = scans[0] ?? [];
  const taken = new Set([...keys, ...scanned.map(({ key }) => key)].sort(lastFirst).slice(0, limit));
  const rows = [...rowsOf(keys, values), ...scanned].filter(({ key }) => taken.has(key));
  const last = scanned.findLast(({ key }) => taken.has(key));
  const exhausted = scanned.length < limit && last === scanned.at(-1);
  const range = cursor.range && !exhausted ? { ...cursor.range, end: last?.key ?? cursor.range.end } : undefined;
  const others = cursor.others.slice(keys.filter((key) => taken.has(key)).length);
  return [rows.sort((a, b) => lastFirst(a.key, b.key)), { ...cursor, range, others }];
}

async function select(snapshot: Snapshot, all: CheckpointRecord[], query: ListQuery): Promise<CheckpointRecord[]> {
  const records = all.filter(({ id }) => id === (query.id ?? id));
  if (!query.filter) return records;
  const passed = await Promise.all((await readField(snapshot, records, "metadata")).map(query.filter));
  return records.filter((_, i) => passed[i]);
}

type Child = Pick<CheckpointRecord, "ns" | "id" | "parent">;

/** Throws if a listed checkpoint's parent should be stored, but is not. */
async function checkParents(snapshot: Snapshot, orphans: Iterable<Child>): Promise<void> {
  for (const child of orphans) {
    const parent: Address = { ns: child.ns, id: child.parent as string };
    const { found } = await findCheckpoints(snapshot, [child, parent]);
    if (found[0]?.parentStored && !found[1]) throw missingCheckpoint(snapshot, parent);
  }
}

/** The checkpoints of a thread, last first. Each page is read when it is asked for. */
export async function* listCheckpoints(
  session: Session,
  threadId: string,
  query: ListQuery,
): AsyncGenerator<ListedTuple> {
  const orphans = new Map<string, Child>();
  let cursor: Cursor | undefined;
  let left = query.limit;
  const sizer = new PageSizer();
  const readPage = async (snapshot: Snapshot, from: Cursor, size: number) => {
    const sparse = query.filter ?? query.id;
    const [rows, next] = await nextRows(snapshot, from, sparse === undefined ? Math.min(size, left) : size);
    const { latest } = snapshot.head.history;
    const records = await decodeAll(snapshot, rows, parseCheckpoint);
    const startsAtLatest = !cursor && !query.ns && query.before === undefined && query.id === undefined;
    if (startsAtLatest && !records.some(({ id }) => id === latest)) await findCheckpoint(snapshot, "", undefined);
    const selected = (await select(snapshot, records, query)).slice(0, left);
    const tuples = await toTuples(snapshot, selected);
    // One checkpoint alone is a state, for which the cache makes room.
    if (rows.length > 1) session.cache.of(threadId).addedHistory();
    return { records, next, tuples, historyOf: sharedHistory(session, threadId, snapshot.head, selected) };
  };
  while (left > 0) {
    const page = await session.read(threadId, async (snapshot) => {
      const from = cursor ?? (await openCursor(snapshot, query));
      // The head may be a guess, so a read must confirm that the thread was replaced.
      if (from.incarnation !== snapshot.head.incarnation) return snapshot.read([]).then(() => undefined);
      return sizer.read(snapshot, (size) => readPage(snapshot, from, size));
    });
    if (!page) return;
    for (const { ns, id, parent, parentStored } of page.records) {
      orphans.delete(addressOf(ns, id));
      if (parentStored) orphans.set(addressOf(ns, parent as string), { ns, id, parent });
    }
    cursor = page.next;
    left -= page.tuples.length;
    for (const tuple of page.tuples) yield { ...tuple, threadId, deltaHistory: page.historyOf(tuple) };
    if (!cursor.range && cursor.others.length === 0) break;
  }
  if (left > 0 && orphans.size > 0 && query.id === undefined) {
    await session.read(threadId, (snapshot) => checkParents(snapshot, orphans.values()));
  }
}
