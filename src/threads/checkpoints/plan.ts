import { prefixRange } from "../../backend/keys.js";
import { CheckpointError, quote } from "../../base/errors.js";
import type { Wire } from "../../codec/cbor.js";
import { type Data, fieldOf, sizeOf } from "../../codec/data.js";
import { decodeAll } from "../../storage/chunks.js";
import { pagesOf } from "../../storage/paging.js";
import type { Head } from "../schema/head.js";
import { loseTrack } from "../schema/lease.js";
import { naturalRank, parseRank, placeCheckpoint, type Rank, sortsAfter } from "../schema/order.js";
import {
  type Address,
  addressOf,
  type CheckpointEntry,
  type CheckpointRecord,
  checkpointToWire,
  inherits,
  orderRow,
  parseCheckpoint,
  type TaskWrites,
  writesToWire,
} from "../schema/records.js";
import type { Transaction } from "../session/transaction.js";
import { findCheckpoints, lastOfNamespace, readField, readWrites } from "./read.js";

/** Versions and metadata change with every step, so sharing them pays only when they are large. */
const MAX_UNSHARED = 4096;

export interface CheckpointPut extends CheckpointEntry<Data> {
  /** The channels that the caller says have changed. */
  readonly changed: readonly string[];
  /** In a subgraph, the ids of the checkpoints that the graphs around it are at. */
  readonly enclosing: readonly string[];
  /** How it came about: as the next step of a run, from new input, or by a deliberate edit or fork. */
  readonly cause: "step" | "input" | "edit";
  /** Whether the graph found no state to continue from, and so began with an empty one. */
  readonly startsEmpty: boolean;
}

export interface WritesPut extends Address, TaskWrites<Data> {}

export function versionOf(checkpointFields: Data, channel: string): Data {
  return fieldOf(fieldOf(checkpointFields, "channel_versions"), channel);
}

/** Adds the calls to the transaction, as one record for each checkpoint. */
export function planWrites(tx: Transaction, puts: readonly WritesPut[]): void {
  const records = new Map<string, TaskWrites<Wire>[]>();
  for (const { ns, id, taskId, taskPath, writes } of puts) {
    const key = tx.keys.writesAt(ns, id, tx.head.commits);
    const shared = writes.map(([index, channel, value]) => [index, channel, tx.share(value)] as const);
    records.set(key, [...(records.get(key) ?? []), { taskId, taskPath, writes: shared }]);
  }
  for (const [key, calls] of records) tx.put(key, writesToWire(calls));
  tx.afterCommit(() => {
    const { epochCache, head } = tx;
    for (const address of new Set(puts.map(({ ns, id }) => addressOf(ns, id)))) {
      epochCache.setWriteCommits(address, [...epochCache.writeCommits(address), head.commits]);
    }
  });
}

interface Neighbours {
  readonly existing?: CheckpointRecord | undefined;
  readonly parentStored: boolean;
  readonly namespaceTop?: Rank | undefined;
  readonly enclosingRanks?: readonly Rank[];
}

/** What the store holds around a checkpoint. For the next step of a run, the head and the cache answer with no read. */
async function readNeighbours(
  { snapshot, head, epochCache }: Transaction,
  { ns, id, parent, enclosing }: CheckpointPut,
): Promise<Neighbours> {
  if (!snapshot || !head.history.topRank) return { parentStored: false };
  if (id > head.history.topRank.anchor) {
    if (parent === undefined) return { parentStored: false };
    if (epochCache.hasCheckpoint(addressOf(ns, parent))) return { parentStored: true };
  }
  const addresses = [id, ...(parent === undefined ? [] : [parent])].map((each) => ({ ns, id: each }));
  const orders = enclosing.map((step) => ({ ...prefixRange(snapshot.keys.order(step)), limit: 1 }));
  const { found, scans } = await findCheckpoints(snapshot, addresses, [lastOfNamespace(snapshot, ns), ...orders]);
  const [last] = await decodeAll(snapshot, scans[0] ?? [], parseCheckpoint);
  const skewed = await decodeAll(snapshot, scans.slice(1).flat(), parseRank);
  const enclosingRanks = [...enclosing.map(naturalRank), ...skewed];
  return { existing: found[0], parentStored: found[1] !== undefined, namespaceTop: last?.rank, enclosingRanks };
}

/**
 * All values are stored, whatever the caller says has changed. LangGraph's validation suite demands one exception:
 * a checkpoint with no parent drops an unchanged channel, unless the namespace holds a value for that version.
 */
async function valuesToStore({ snapshot }: Transaction, put: CheckpointPut): Promise<CheckpointPut["values"]> {
  if (put.parent !== undefined) return put.values;
  const channels = put.values.map(([channel]) => channel);
  const doubtful = new Set(
    channels.filter((c) => !put.changed.includes(c) && versionOf(put.checkpointFields, c) !== undefined),
  );
  if (snapshot && doubtful.size > 0) {
    for await (const page of pagesOf(snapshot, prefixRange(snapshot.keys.checkpoint(put.ns)))) {
      const records = await decodeAll(snapshot, page, parseCheckpoint);
      (await readField(snapshot, records, "checkpointFields")).forEach((checkpointFields, i) => {
        for (const [channel] of records[i]?.values ?? []) {
          if (versionOf(checkpointFields, channel) === versionOf(put.checkpointFields, channel))
            doubtful.delete(channel);
        }
      });
      if (doubtful.size === 0) break;
    }
  }
  return put.values.filter(([channel]) => !doubtful.has(channel));
}

/** Whether a checkpoint continues from anywhere but the thread's tip, and so may need what a prune is removing. */
function isFork({ ns, parent, root, cause }: CheckpointPut, { history }: Head): boolean {
  const { latest, topRank } = history;
  if (cause === "edit") return true;
  if (ns === "") return parent !== latest;
  // A subgraph with memory keeps one namespace across calls, and a replay can fork it while the root stays put.
  if (!ns.includes(":") && parent !== undefined && parent !== topRank?.anchor) return true;
  // With async durability a subgraph can save before its root, so root > latest is not a fork. Under clock skew,
  // assume a fork.
  return root !== latest && (root === undefined || root < (latest ?? "") || topRank?.offset !== 0);
}

/** The commits that hold writes to a checkpoint's parent, as far as this saver knows. */
async function sourcesOf(tx: Transaction, put: CheckpointPut, beside: readonly Address[]): Promise<number[]> {
  const { ns, parent: id = "" } = put;
  // A prune in a full store can delete an old checkpoint's writes without changing the epoch, so reread them.
  if (tx.snapshot && isFork(put, tx.head)) await readWrites(tx.snapshot, [{ ns, id }], []);
  const own = beside.some((writes) => writes.ns === ns && writes.id === id) ? [tx.head.commits] : [];
  return [...tx.epochCache.writeCommits(addressOf(ns, id)), ...own];
}

/** Call it if a run needs the state of a checkpoint that is not stored. */
export function refuseIfPruned({ history }: Head, id: string): void {
  const message = `The checkpoint ${quote(id)} was pruned, and this run needs its state. Go on from a kept one.`;
  if (history.pruned > 0) throw new CheckpointError("conflict", message);
}

/** Adds a checkpoint to the transaction. `beside` are the writes that the same commit carries. */
export async function planCheckpoint(tx: Transaction, put: CheckpointPut, beside: readonly Address[]): Promise<void> {
  const { ns, id, parent, enclosing } = put;
  const { head } = tx;
  const { existing, parentStored, namespaceTop, enclosingRanks = [] } = await readNeighbours(tx, put);
  // A DeltaChannel is rebuilt from the parent. And a graph that cannot find its parent drops the state in silence.
  const needsParent = put.replayed.length > 0 || put.startsEmpty;
  if (parent !== undefined && !parentStored && !existing && needsParent) refuseIfPruned(head, parent);
  const values = await valuesToStore(tx, put);
  const { history } = head;
  const { topRank, topEnclosing } = history;
  const rank =
    existing?.rank ?? placeCheckpoint(id, { parentStored, topRank, namespaceTop, enclosingRanks, topEnclosing });

  const inlineIfSmall = (data: Data): Wire => (sizeOf(data) <= MAX_UNSHARED ? tx.inline(data) : tx.share(data));
  // Spelled out, since V8 is many times slower to add fields to a spread.
  const record: CheckpointRecord = {
    ns,
    id,
    parent,
    root: put.root,
    replayed: put.replayed,
    legacy: put.legacy,
    rank,
    commit: head.commits,
    parentStored,
    sources: parentStored && inherits(put) ? await sourcesOf(tx, put, beside) : [],
    checkpointFields: inlineIfSmall(put.checkpointFields),
    metadata: inlineIfSmall(put.metadata),
    values: values.map(([channel, value]) => [channel, tx.share(value)]),
  };
  tx.put(tx.keys.checkpoint(ns, rank), checkpointToWire(record));
  tx.afterCommit(() => tx.epochCache.addCheckpoint(addressOf(ns, id)));
  // Replacing a record changes which blobs are garbage, so a prune that is under way must start again.
  if (existing) head.epoch++;
  else if (rank.offset > 0) tx.putRow(orderRow(tx.keys, record));

  if (existing || !sortsAfter(rank, namespaceTop) || (ns !== "" && enclosing.length === 0)) loseTrack(head);
  if (!existing) history.count++;
  if (isFork(put, head)) history.forks++;
  if (ns === "" && !existing) {
    history.sincePrune++;
    if (sortsAfter(rank, namespaceTop)) history.latest = id;
  }
  if (sortsAfter(rank, topRank)) history.topRank = rank;
  for (const step of enclosing) if (step > (history.topEnclosing ?? "")) history.topEnclosing = step;
}
