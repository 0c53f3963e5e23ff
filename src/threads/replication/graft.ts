import type { Row } from "../../backend/backend.js";
import type { Wire } from "../../codec/cbor.js";
import type { Node } from "../../codec/data.js";
import { toWire } from "../../codec/wire.js";
import { decodeAll } from "../../storage/chunks.js";
import { readAll } from "../../storage/paging.js";
import { rowsOf } from "../../storage/rows.js";
import { completeRemnant } from "../blobs/remnant.js";
import { copyHead } from "../schema/head.js";
import { decodeEntries, journalFrom } from "../schema/journal.js";
import { sortsAfter } from "../schema/order.js";
import { type CheckpointRecord, parseCheckpoint } from "../schema/records.js";
import { type BlobItem, isCheckpoint, type RecordItem } from "./batch.js";
import { countCheckpoint, RowWriter } from "./commit.js";
import { Lineage } from "./lineage.js";
import { Positions, readBlobs } from "./references.js";
import { readOwnPart } from "./send.js";
import type { Live, Side } from "./side.js";
import { advance, type Staged, stagedSource, type Upload } from "./upload.js";

// A whole thread that continues the receiver's own may come from a store that has pruned. Before it takes the place of
// the receiver's, it is given the old records that only the receiver has. Both use the same positions and keys for those.

/** The commits whose records the sender has rolled back since the receiver's tip. */
export async function readUndone(staged: Staged, { tip }: Live): Promise<[from: number, to: number][]> {
  const rows = await readAll(staged, [{ ...journalFrom(staged.keys, tip.commit + 1), limit: Infinity }]);
  const entries = await decodeEntries(staged.records, rows);
  return entries.flatMap(({ undoes, commit }) => (undoes && undoes <= tip.commit ? [[undoes, commit]] : []));
}

async function graftBlobs(staged: Staged, blobs: readonly BlobItem[], writer: RowWriter): Promise<void> {
  const positions = blobs.map(({ position }) => position);
  const stored = await readBlobs(staged, positions, new Positions());
  const counters = writer.head.blobs;
  const encode = (remnant: Node): Wire => {
    counters.largestValue = Math.max(counters.largestValue, remnant.size);
    return toWire(remnant);
  };
  for (const { position, wire } of blobs) {
    const remnant = stored.get(position);
    if (remnant !== undefined) writer.blob(position, completeRemnant(remnant, wire, encode));
    else if (!stored.has(position)) writer.blob(position, wire);
  }
}

async function graftRecords(staged: Staged, items: readonly RecordItem[], writer: RowWriter): Promise<Row[]> {
  if (items.length === 0) return [];
  const { keys, head } = writer;
  const own = items.map(({ key }) => keys.absolute(key));
  const last = { start: keys.checkpoint(""), end: `${keys.checkpoint()}!`, limit: 1, reverse: true };
  const { values, scans } = await staged.read(own, [last]);
  const found = rowsOf(own, values).filter(({ key }) => key.startsWith(keys.checkpoint()));
  const [[latest], theirs] = [
    await decodeAll(staged, scans[0] ?? [], parseCheckpoint),
    await decodeAll(staged, found, parseCheckpoint),
  ];
  const lineage = await new Lineage(keys).read(staged, items);
  /** Whether the sender's prune has cut it from a parent that is now back. */
  const wasCut = ({ ns, id, commit, parentStored }: CheckpointRecord): boolean =>
    parentStored &&
    theirs.some((each) => each.id === id && each.ns === ns && each.commit === commit && !each.parentStored);
  return items.flatMap((item, i) => {
    const { record, wire } = item;
    if (!isCheckpoint(record)) return values[i] ? [] : writer.record(own[i] as string, wire);
    if (values[i]) return wasCut(record) ? writer.checkpoint(record) : [];
    // Format 2 forgot which runs were rolled back, but only such a run can lie beyond the latest checkpoint.
    const isBeyond = record.ns === "" && sortsAfter(record.rank, latest?.rank);
    if (isBeyond || lineage.standingOf(record) !== "new") return [];
    countCheckpoint(head, record);
    return writer.checkpoint(record);
  });
}

/** Adds the next batch of the receiver's own thread to an upload that has all of the sender's. */
export async function graft(side: Side, live: Live, upload: Upload): Promise<Upload> {
  const { records } = side.session;
  const writer = new RowWriter(copyHead(upload.head), records.backend.limits);
  const staged = stagedSource(records, writer.keys);
  const { blobs, items, upTo } = await readOwnPart(side, live, upload.grafted);
  const undone = items.length > 0 ? await readUndone(staged, live) : [];
  const kept = items.filter(({ record: { commit } }) => !undone.some(([from, to]) => from <= commit && commit <= to));
  await graftBlobs(staged, blobs, writer);
  const rows = await graftRecords(staged, kept, writer);
  const { head } = writer;
  head.blobs.largestValue = Math.max(head.blobs.largestValue, live.head.blobs.largestValue);
  return advance(records, upload, { ...upload, head, grafted: upTo ?? GRAFTED }, [...writer.hidden, ...rows]);
}

/** Stands for the end of the receiver's records, since its journal is not needed. */
export const GRAFTED: string = "z";
