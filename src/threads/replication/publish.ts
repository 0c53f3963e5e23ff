import { prefixRange } from "../../backend/keys.js";
import { CheckpointError } from "../../base/errors.js";
import { requireHubId } from "../../storage/format.js";
import { BlobTable } from "../blobs/table.js";
import { collectGarbage } from "../prune/collect.js";
import { copyHead, type StoredHead } from "../schema/head.js";
import { type HeadChange, storedThread } from "../session/swap.js";
import { type Arrival, discardUploads, fieldRows, type Receipt, RowWriter, syncedMetadataRow } from "./commit.js";
import { contains, snapshotOfStaged } from "./contains.js";
import { type Fields, NO_FIELDS, withField } from "./fields.js";
import { readUndone } from "./graft.js";
import { type Live, type Side, tagOf } from "./side.js";
import { advance, discard, stagedSource, type Upload } from "./upload.js";

/** What a device does if the thread that has arrived lacks some of its own history. A hub never allows that. */
export interface Parting {
  /** The id under which its own version goes on, unless it has that version under another id already. */
  copyId(): Promise<string | undefined>;
  /** The metadata of the thread that has arrived, without the device's changes, which stay with its own version. */
  readonly fields: Fields;
  /** The unfinished step that both versions have, if it is not this device's to continue. */
  readonly sharedStep: string | undefined;
}

interface Complete {
  readonly upload: Upload;
  /** Whether its journal has the receiver's tip. */
  readonly continues: boolean;
  /** The count in the sender's head. */
  readonly commits: number;
}

/** Moves a thread to another id. Its keys leave out the id, so that takes only a new head. */
function renaming(side: Side, { head, fields }: Live, copyId: string, sharedStep: string | undefined): HeadChange {
  const puts = [syncedMetadataRow(side, copyId, withField(fields.values, "conflictOf", side.threadId))];
  // The step goes on under the old id, so here it is claimed in the name of no store.
  const claim = sharedStep ? { by: "", step: sharedStep, commit: 0 } : head.claim;
  const to = { ...head, commits: head.commits + 1, claim };
  return { threadId: copyId, from: null, to, edits: { puts }, local: true };
}

/** How the receiver's thread stands to an unrelated one that has arrived. */
async function compare(live: Live, { head }: Upload, arrival: Arrival): Promise<"behind" | "ahead" | "apart"> {
  const staged = snapshotOfStaged(live.snapshot.records, head);
  if (!arrival.hasOwnInput && (await contains(staged, live.snapshot))) return "behind";
  return !arrival.bringsInput && (await contains(live.snapshot, staged)) ? "ahead" : "apart";
}

/** Makes a staged thread the one with this id. What had the id is replaced if it holds nothing more, or else renamed. */
export async function publish(side: Side, complete: Complete, arrival: Arrival, parting?: Parting): Promise<Receipt> {
  const { session, threadId, live } = side;
  const { records } = session;
  let { upload } = complete;
  let copyId: string | undefined;
  if (live && !complete.continues && (live.head.history.count > 0 || arrival.hasOwnInput)) {
    const standing = await compare(live, upload, arrival);
    if (standing !== "behind" && (standing === "ahead" || !parting)) {
      await discard(records, upload);
      if (parting) return { tag: side.tag, isAhead: true };
      throw new CheckpointError("invalid_argument", "It lacks turns that the hub has, so it cannot take their place.");
    }
    if (standing === "apart") copyId = await parting?.copyId();
  }

  const writer = new RowWriter(copyHead(upload.head), records.backend.limits);
  const { head, keys } = writer;
  const { commit, stamp } = upload.tip;
  Object.assign(head, { commits: Math.max(commit, complete.commits), sent: commit });
  head.history.arrived = stamp;
  const claim = arrival.claimant ?? (live?.head.claim?.by === live?.head.incarnation ? undefined : live?.head.claim);
  head.claim = claim && { ...claim, commit: 0 };
  const runRows = writer.run(head, undefined, arrival, true);
  if (writer.hidden.length > 0) upload = await advance(records, upload, { ...upload, head }, writer.hidden);
  const undone = live && upload.grafted ? await readUndone(stagedSource(records, keys), live) : [];
  // The device's edits go with its copy. If another device has made that copy already, they stay with the id.
  const fields = (copyId !== undefined && parting?.fields) || (arrival.fields ?? NO_FIELDS);
  const edits = {
    expect: [{ key: upload.key, value: upload.marker }],
    deleteRanges: [prefixRange(keys.sync("u"))],
    deletes: [upload.key],
    puts: [...runRows, ...fieldRows(side, keys, fields)],
  };
  const from = side.head && { ...storedThread(side.head), ...(copyId && { incarnation: undefined }) };
  const change = { threadId, from, to: head, edits, local: true };
  const renamed = live && copyId ? [renaming(side, live, copyId, parting?.sharedStep)] : [];
  requireHubId(records, side.hubId);
  const [published] = await session.commit([change, ...renamed]);
  // The thread stands whether or not what it leaves behind can be cleared now.
  await discardUploads(side).catch(() => {});
  // The graft has brought the values of the records that were rolled back.
  if (undone.length > 0)
    await collectGarbage(session, threadId, published as StoredHead, new BlobTable()).catch(() => {});
  return { tag: tagOf(published as StoredHead) };
}
