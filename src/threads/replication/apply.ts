import type { BackendLimits, Row } from "../../backend/backend.js";
import { prefixRange } from "../../backend/keys.js";
import { CheckpointError } from "../../base/errors.js";
import { malformed, type Wire } from "../../codec/cbor.js";
import type { Node } from "../../codec/data.js";
import { toWire } from "../../codec/wire.js";
import { batchesOf } from "../../storage/budget.js";
import { decodeAll } from "../../storage/chunks.js";
import { completeRemnant } from "../blobs/remnant.js";
import { findCheckpoints, lastOfNamespace } from "../checkpoints/read.js";
import { copyHead, type Head, type StoredHead } from "../schema/head.js";
import { type JournalEntry, journalRow } from "../schema/journal.js";
import { activeRunKey } from "../schema/keys.js";
import { type Rank, sortsAfter } from "../schema/order.js";
import { addressOf, type CheckpointRecord, inherits, parseCheckpoint, valuesOf } from "../schema/records.js";
import { storedThread } from "../session/swap.js";
import { type BlobItem, type Delta, isCheckpoint, MAX_NEEDED, type RecordItem, type Want, wiresOf } from "./batch.js";
import { type Arrival, countCheckpoint, fenceRow, fieldRows, type Receipt, RowWriter, takeHeader } from "./commit.js";
import { checkExpansion } from "./expansion.js";
import { sameVersion, versionOf } from "./journal.js";
import { Lineage } from "./lineage.js";
import { findMissing, Positions, readBlobs } from "./references.js";
import { type Live, type Side, tagOf } from "./side.js";

/** Stands for the rows that any step may add: the head, the recency entry, the fence and the mark of a change. */
const STEP_ROOM: readonly Row[] = Array.from({ length: 4 }, () => ({ key: "", value: new Uint8Array(512) }));

/** One commit of the sender, and the head that it leaves. */
interface Step {
  readonly puts: Row[];
  readonly head: Head;
}

/** The stored checkpoints that the new ones follow, and the last of the root namespace. */
async function readAnchors({ snapshot }: Live, items: readonly RecordItem[]): Promise<[Wire[], Rank | undefined]> {
  const checkpoints = items.map(({ record }) => record).filter(isCheckpoint);
  const own = new Set(checkpoints.map(({ ns, id }) => addressOf(ns, id)));
  const parents = checkpoints.flatMap(({ ns, parent: id }) =>
    id === undefined || own.has(addressOf(ns, id)) ? [] : { ns, id },
  );
  // They only spare reads, and one that is out of id order takes a query of its own.
  const { found, scans } = await findCheckpoints(snapshot, parents.slice(0, 8), [lastOfNamespace(snapshot, "")]);
  const [last] = await decodeAll(snapshot, scans[0] ?? [], parseCheckpoint);
  return [[last, ...found].flatMap((record) => (record ? valuesOf(record) : [])), last?.rank];
}

/** Plans one step for each entry. Nothing, if a record does not fit into what this store has kept. */
function planSteps(
  side: Side,
  delta: Delta,
  writer: RowWriter,
  lineage: Lineage,
  lastRoot: Rank | undefined,
): Step[] | undefined {
  const { head, keys } = writer;
  const planCheckpoint = (record: CheckpointRecord): Row[] | undefined => {
    const standing = lineage.standingOf(record);
    const isOrphan = record.parentStored && !lineage.hasParent(record);
    // After a prune the history may start anew here, unless the state is rebuilt from what is gone.
    if (isOrphan && (inherits(record) || head.history.pruned === 0)) return undefined;
    if (standing === "clashes" || !lineage.hasSources(record)) return undefined;
    if (standing === "replaces") head.epoch++;
    else countCheckpoint(head, record);
    if (record.ns === "" && !(lastRoot && sortsAfter(lastRoot, record.rank))) {
      [lastRoot, head.history.latest] = [record.rank, record.id];
    }
    return writer.checkpoint(isOrphan ? { ...record, parentStored: false } : record);
  };
  const planEntry = (entry: JournalEntry): Step | undefined => {
    const puts = [journalRow(keys, entry, side.session.records.backend.limits)];
    const own = delta.items.filter(({ record }) => record.commit === entry.commit);
    // Writes first, since a checkpoint may be rebuilt from those of its own commit.
    for (const item of own.sort((a, b) => (a.key < b.key ? 1 : -1))) {
      const { key, wire, record } = item;
      const rows = isCheckpoint(record) ? planCheckpoint(record) : [writer.record(keys.absolute(key), wire)];
      if (!rows) return undefined;
      puts.push(...rows);
      lineage.add(item);
    }
    head.history.arrived = versionOf(entry).stamp;
    head.sent = entry.commit;
    return { puts, head: { ...copyHead(head), commits: entry.commit } };
  };
  const steps: Step[] = [];
  for (const entry of delta.entries) {
    const step = planEntry(entry);
    if (!step) return undefined;
    steps.push(step);
  }
  return steps;
}

/** Joins steps into as few commits as the backend allows. Those that carry only blobs have the head `before`. */
function commitsOf({ hidden }: RowWriter, before: Head, steps: readonly Step[], limits: BackendLimits): Step[] {
  const fits = (rows: readonly Row[]): boolean => batchesOf(rows, limits, STEP_ROOM).length <= 1;
  const all = [...hidden, ...steps.flatMap(({ puts }) => puts)];
  if (fits(all)) return [{ puts: all, head: steps.at(-1)?.head ?? before }];
  const commits: Step[] = [];
  for (const { puts, head } of steps) {
    if (!fits(puts)) throw new CheckpointError("limit_exceeded", "One of its commits is too large for this store.");
    const joined = [...(commits.at(-1)?.puts ?? []), ...puts];
    if (fits(joined)) commits.splice(-1, 1, { puts: joined, head });
    else commits.push({ puts, head });
  }
  return [...batchesOf(hidden, limits, STEP_ROOM).map((puts) => ({ puts, head: before })), ...commits];
}

/** What to ask for, if the store lacks a blob that the delta needs. */
function wantFor({ span: [from], senderTag }: Delta, old: readonly BlobItem[], missing: readonly number[]): Want {
  const needs = [...old.map(({ position }) => position), ...missing];
  const canSend = needs.length <= MAX_NEEDED && missing.every((position) => position < from);
  return canSend ? { needs, ahead: { tag: senderTag, from } } : { whole: true };
}

/**
 * Fast-forwards a thread. All is checked before anything is written. It is one commit if that fits. Otherwise the blobs
 * go ahead, and each commit leaves a version that the sender once had.
 */
export async function applyDelta(side: Side, live: Live, delta: Delta, arrival: Arrival): Promise<Receipt> {
  const { session, threadId, tag } = side;
  const { snapshot } = live;
  const { keys } = snapshot;
  const { limits } = session.records.backend;
  const { items, entries } = delta;
  const [from, to] = delta.span;
  if (!sameVersion(delta.base, live.tip) || (entries[0]?.next ?? from) < live.next) malformed();
  if (from < live.next || from > live.head.blobs.next) malformed();

  // An old blob that is stored already stays as it is, since other records refer to it. Only a remnant gains.
  const offered = delta.blobs.flatMap(({ position }) => (position < from ? position : []));
  const stored = await readBlobs(snapshot, offered, new Positions());
  let { largestValue } = live.head.blobs;
  const encode = (remnant: Node): Wire => ((largestValue = Math.max(largestValue, remnant.size)), toWire(remnant));
  const blobs = delta.blobs.flatMap((blob): BlobItem | [] => {
    const remnant = stored.get(blob.position);
    if (remnant !== undefined) return { ...blob, wire: completeRemnant(remnant, blob.wire, encode) };
    return stored.has(blob.position) ? [] : blob;
  });
  const old = blobs.filter(({ position }) => position < from);
  const [anchors, lastRoot] = await readAnchors(live, items);
  const { missing, revives } = await findMissing(snapshot, anchors, items.flatMap(wiresOf), blobs, from);
  if (missing.length > 0) return { tag, want: wantFor(delta, old, missing) };

  const writer = new RowWriter(copyHead(live.head), limits);
  const { head } = writer;
  head.blobs.largestValue = largestValue;
  takeHeader(side, head, delta.header);
  await checkExpansion(session, head, { ...delta, blobs }, snapshot, !revives);
  head.blobs.next = Math.max(head.blobs.next, to);
  const before = copyHead(head);
  // A prune plans again, since the new checkpoints may need what it meant to remove.
  head.history.forks++;
  // A device's own claim was for the step that the thread now leaves.
  if (session.records.format?.role !== "hub") head.claim = undefined;
  else if (arrival.claimant) head.claim = { ...arrival.claimant, commit: 0 };
  const ending = entries.length > 0 ? writer.run(head, live.head.lease, arrival, false) : [];
  for (const { position, wire } of blobs) writer.blob(position, wire);
  const steps = planSteps(side, delta, writer, await new Lineage(keys).read(snapshot, items), lastRoot);
  if (!steps || (delta.latest ?? head.history.latest) !== head.history.latest) return { tag, want: { whole: true } };
  const last = steps.at(-1);
  steps[0]?.puts.push(...ending);
  last?.puts.push(...writer.run(last.head, head.lease, arrival, true));
  // This store's next records then have numbers above the sender's head, so that the sender can keep its cache.
  if (last && delta.latest !== undefined) last.head.commits = Math.max(last.head.commits, delta.header.commits);
  if (arrival.fields) last?.puts.push(...fieldRows(side, keys, arrival.fields));

  // From `from` on this store has only garbage, but other savers may have cached it, or be collecting it.
  const overwrites = from < live.head.blobs.next;
  const isBackdated = items.some(({ record }) => record.commit <= live.head.commits);
  const disturbs = overwrites || revives || old.length > 0 || isBackdated;
  const { firstQueued } = arrival;
  const requests = { ...prefixRange(keys.request()), ...(firstQueued && { end: keys.request(firstQueued) }) };
  let current = live.head;
  for (const [i, step] of commitsOf(writer, before, steps, limits).entries()) {
    const moves = step.head !== before;
    const next = {
      ...step.head,
      epoch: step.head.epoch + (disturbs ? i + 1 : 0),
      commits: moves ? Math.max(step.head.commits, current.commits + 1) : current.commits,
      blobs: head.blobs,
    };
    const endsRun = moves && current.lease !== undefined;
    const edits = {
      deleteRanges: [
        ...(i === 0 && overwrites ? [{ start: keys.blob(from), end: keys.blob(live.head.blobs.next) }] : []),
        ...(endsRun ? [prefixRange(keys.log()), requests] : []),
      ],
      deletes: endsRun ? [keys.intent, ...(firstQueued ? [] : [activeRunKey(threadId)])] : [],
      puts: i === 0 && disturbs ? [...step.puts, fenceRow(keys)] : step.puts,
    };
    const change = { threadId, from: storedThread(current), to: next, edits, local: true };
    current = (await session.commit([change]))[0] as StoredHead;
  }
  const want = entries.length > 0 ? undefined : { ahead: { tag: delta.senderTag, from: to } };
  return { tag: tagOf(current), want };
}
