import type { Row } from "../../backend/backend.js";
import { prefixRange } from "../../backend/keys.js";
import { equalBytes } from "../../base/bytes.js";
import { StaleError } from "../../base/conflict.js";
import { CheckpointError } from "../../base/errors.js";
import { malformed } from "../../codec/cbor.js";
import { toWire } from "../../codec/wire.js";
import { plainRow } from "../../storage/rows.js";
import { discardUpload } from "../../storage/staging.js";
import { metadataRow } from "../catalog/catalog.js";
import { copyHead, type Head, type StoredHead } from "../schema/head.js";
import { journalRow } from "../schema/journal.js";
import { ThreadKeys } from "../schema/keys.js";
import { THREAD_STAGING } from "../schema/staging.js";
import { type HeadChange, storedThread } from "../session/swap.js";
import { isCheckpoint, type Part, wiresOf } from "./batch.js";
import {
  type Arrival,
  countCheckpoint,
  discardUploads,
  fieldRows,
  type Receipt,
  RowWriter,
  takeHeader,
} from "./commit.js";
import { contains } from "./contains.js";
import { checkExpansion } from "./expansion.js";
import { type Fields, NO_FIELDS, withField } from "./fields.js";
import { findEntry, sameVersion, versionOf } from "./journal.js";
import { Lineage } from "./lineage.js";
import { Positions } from "./references.js";
import { type Live, type Side, tagOf } from "./side.js";
import { advance, discard, positionRows, readPositions, type Upload, uploadFor } from "./upload.js";

/** What a device does when the thread that has arrived lacks some of its own history. A hub never allows that. */
export interface Parting {
  /** The id under which its own version goes on, unless it has that version under another id already. */
  copyId(): Promise<string | undefined>;
  /** The metadata of the thread that has arrived, without the device's changes, which stay with its own version. */
  readonly fields: Fields;
  /** Whether its run holds something that is in no checkpoint, such as an answer. */
  readonly hasIntent: boolean;
}

function incomplete(what: string): CheckpointError {
  return new CheckpointError("invalid_argument", `It arrived without ${what}. Run verify() on the store that sent it.`);
}

/** The rows of a part's blobs. Those that refer to a blob which never came are the sender's garbage, and are dropped. */
function planBlobs({ blobs }: Part, writer: RowWriter, present: Set<number>): Row[] {
  const taken: number[] = [];
  const references = new Positions();
  for (const { position, wire } of blobs) {
    if (!references.within(wire, present)) continue;
    writer.blob(position, wire);
    present.add(position);
    taken.push(position);
  }
  return positionRows(writer.keys, taken);
}

/** Checks a part against what has been staged, and gives its rows. The writer's head counts them. */
async function planPart({ session }: Side, part: Part, upload: Upload, writer: RowWriter): Promise<Row[]> {
  const { records } = session;
  const { head, keys } = writer;
  const needsBlobs = upload.marker && part.blobs.length + part.items.length > 0;
  const present = needsBlobs ? await readPositions(records, keys) : new Set<number>();
  const rows = planBlobs(part, writer, present);
  const needed = new Positions().add(part.items.flatMap(wiresOf));
  for (const position of needed.all) if (!present.has(position)) throw incomplete("one of its values");
  const staged = upload.marker && { records, keys, read: records.read.bind(records) };
  await checkExpansion(session, head, part, staged, false);

  const lineage = new Lineage(keys);
  if (upload.marker) await lineage.read(records, part.items);
  for (const item of part.items) {
    const { key, wire, record } = item;
    if (isCheckpoint(record)) {
      if (lineage.standingOf(record) === "clashes") malformed();
      const isOrphan = record.parentStored && !lineage.hasParent(record);
      // A parent with a higher id can have been put after its child, and then comes later.
      if (isOrphan && (record.parent ?? "") < record.id) throw incomplete("one of its checkpoints");
      if (!lineage.hasSources(record)) throw incomplete("some of its writes");
      rows.push(...writer.checkpoint(isOrphan ? { ...record, parentStored: false } : record));
      countCheckpoint(head, record);
      if (record.ns === "") head.history.latest = record.id;
    } else rows.push(writer.record(keys.absolute(key), wire));
    lineage.add(item);
  }
  for (const { commit, stamps, next } of part.entries) {
    const entry = { commit, stamps, next };
    if (commit === part.tip.commit && !(sameVersion(versionOf(entry), part.tip) && next === upload.next)) malformed();
    rows.push(journalRow(keys, entry, records.backend.limits));
  }
  return rows;
}

/** Moves a thread to another id. Its keys leave out the id, so that takes only a new head. */
function renaming({ session, threadId }: Side, { head, fields }: Live, copyId: string): HeadChange {
  const puts = [metadataRow(session.records, copyId, toWire(withField(fields.values, "conflictOf", threadId)))];
  return { threadId: copyId, from: null, to: { ...head, commits: head.commits + 1 }, edits: { puts }, local: true };
}

/** Makes a staged thread the one with this id. What had the id is replaced if it holds nothing more, or else renamed. */
async function publish(side: Side, head: Head, marker: Row, fields: Fields, parting?: Parting): Promise<Receipt> {
  const { session, threadId, live } = side;
  const { records } = session;
  const keys = new ThreadKeys(head.incarnation);
  const isRelated = !live?.head.history.count || (await findEntry(records, records, [keys], live.tip)) !== undefined;
  if (!isRelated && !parting) {
    await discardUpload(records, THREAD_STAGING, marker);
    throw new CheckpointError("invalid_argument", "It lacks turns that the hub has, so it cannot take their place.");
  }
  const isConflict = live && !isRelated && (parting?.hasIntent || !(await contains(head, live)));
  const copyId = isConflict ? await parting?.copyId() : undefined;
  const edits = {
    expect: [marker],
    deleteRanges: [prefixRange(keys.sync("u"))],
    deletes: [marker.key],
    // The device's edits go with its copy. If another device has made that copy already, they stay with the id.
    puts: fieldRows(side, keys, (copyId !== undefined && parting?.fields) || fields),
  };
  const from = side.head && { ...storedThread(side.head), ...(copyId && { incarnation: undefined }) };
  const change = { threadId, from, to: head, edits, local: true };
  const [published] = await session.commit(live && copyId ? [change, renaming(side, live, copyId)] : [change]);
  // The thread stands whether or not the other uploads can be cleared now.
  await discardUploads(side).catch(() => {});
  return { tag: tagOf(published as StoredHead) };
}

/** Stores a part of a whole thread. Nothing of the thread is visible until the commit that follows its last part. */
export async function stagePart(side: Side, part: Part, arrival: Arrival, parting?: Parting): Promise<Receipt> {
  const { records } = side.session;
  const { tag } = side;
  const { upload, stale } = await uploadFor(side, part);
  if (upload.after !== part.after) return { tag, want: { whole: true, resume: upload.marker && upload } };
  if (upload.next !== part.next) malformed();

  const writer = new RowWriter(copyHead(upload.head), records.backend.limits);
  const { head, keys } = writer;
  takeHeader(side, head, part.header);
  const rows = await planPart(side, part, upload, writer).catch(async (error: unknown) => {
    // Another pass may have finished or discarded this upload meanwhile, and so removed what the part was checked against.
    throw equalBytes((await records.read([upload.key])).values[0], upload.marker) ? error : new StaleError();
  });
  const fields = arrival.fields ?? NO_FIELDS;
  // Metadata that is too large fails the thread before any of it is stored.
  fieldRows(side, keys, fields);
  const end = keys.relative(keys.journal(part.tip.commit));
  if (part.upTo === undefined) {
    if (part.entries.at(-1)?.commit !== part.tip.commit && part.after !== end) malformed();
    if (head.history.count < upload.count) throw incomplete("one of its checkpoints");
    head.commits = part.tip.commit;
    rows.push(...writer.run(head, undefined, arrival.planRun), plainRow(keys.journal(0), part.tip.commit));
    head.history.arrived = part.tip.stamp;
  } else if (part.upTo.startsWith("z") && part.upTo !== keys.relative(keys.journal(part.entries.at(-1)?.commit ?? 0))) {
    malformed();
  }

  for (const other of stale) await discard(records, other);
  const staged = { ...upload, head, after: part.upTo ?? end };
  const marker = await advance(records, upload, staged, [...writer.hidden, ...rows]);
  if (part.upTo !== undefined) return { tag, want: { whole: true, resume: staged } };
  return publish(side, head, marker, fields, parting);
}
