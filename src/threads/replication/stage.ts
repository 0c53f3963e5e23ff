import type { Row } from "../../backend/backend.js";
import { equalBytes } from "../../base/bytes.js";
import { StaleError } from "../../base/conflict.js";
import { CheckpointError } from "../../base/errors.js";
import { malformed } from "../../codec/cbor.js";
import { plainRow } from "../../storage/rows.js";
import { copyHead } from "../schema/head.js";
import { journalRow } from "../schema/journal.js";
import { isCheckpoint, type Part, wiresOf } from "./batch.js";
import { type Arrival, countCheckpoint, fieldRows, type Receipt, RowWriter, takeHeader } from "./commit.js";
import { checkExpansion } from "./expansion.js";
import { NO_FIELDS } from "./fields.js";
import { GRAFTED, graft } from "./graft.js";
import { findEntry, sameVersion, versionOf } from "./journal.js";
import { Lineage } from "./lineage.js";
import { type Parting, publish } from "./publish.js";
import { Positions } from "./references.js";
import type { Side } from "./side.js";
import { advance, discard, positionRows, readPositions, stagedSource, type Upload, uploadFor } from "./upload.js";

/** D1 allows a request few queries, so the sender is asked to call again for the rest. */
const GRAFTS_AT_ONCE = 2;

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
  const staged = upload.marker && stagedSource(records, keys);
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
  for (const { keys: _, ...entry } of part.entries) {
    const { commit, next } = entry;
    if (commit === part.tip.commit && !(sameVersion(versionOf(entry), part.tip) && next === upload.next)) malformed();
    rows.push(journalRow(keys, entry, records.backend.limits));
  }
  return rows;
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
  // Metadata that is too large fails the thread before any of it is stored.
  fieldRows(side, keys, arrival.fields ?? NO_FIELDS);
  const end = keys.relative(keys.journal(part.tip.commit));
  if (part.upTo === undefined) {
    if (part.entries.at(-1)?.commit !== part.tip.commit && part.after !== end) malformed();
    if (head.history.count < upload.count) throw incomplete("one of its checkpoints");
    rows.push(plainRow(keys.journal(0), part.tip.commit));
  } else if (part.upTo.startsWith("z") && part.upTo !== keys.relative(keys.journal(part.entries.at(-1)?.commit ?? 0))) {
    malformed();
  }

  for (const other of stale) await discard(records, other);
  let staged = await advance(records, upload, { ...upload, head, after: part.upTo ?? end }, [
    ...writer.hidden,
    ...rows,
  ]);
  if (part.upTo !== undefined) return { tag, want: { whole: true, resume: staged } };

  const { live } = side;
  const continues = live !== undefined && (await findEntry(records, records, [keys], live.tip)) !== undefined;
  if (continues && part.header.pruned > 0) {
    for (let i = 0; i < GRAFTS_AT_ONCE && staged.grafted !== GRAFTED; i++) staged = await graft(side, live, staged);
    if (staged.grafted !== GRAFTED) return { tag, want: { whole: true, resume: staged } };
  }
  return publish(side, { upload: staged, continues, commits: part.header.commits }, arrival, parting);
}
