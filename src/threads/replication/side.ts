import type { Row } from "../../backend/backend.js";
import { decodeKey, prefixRange } from "../../backend/keys.js";
import { readUint32 } from "../../base/bytes.js";
import { StaleError } from "../../base/conflict.js";
import { DamageError, MISSING } from "../../base/errors.js";
import { requireHubId } from "../../storage/format.js";
import { pagesOf } from "../../storage/paging.js";
import { plainRow } from "../../storage/rows.js";
import { parseMetadata } from "../catalog/catalog.js";
import type { StoredHead } from "../schema/head.js";
import { decodeEntries, journalFrom, journalRow, newStampBase, stampOf, tombstoneKey } from "../schema/journal.js";
import { headKey, metadataKey, ThreadKeys } from "../schema/keys.js";
import type { Session } from "../session/session.js";
import { readHead, Snapshot } from "../session/snapshot.js";
import { storedThread } from "../session/swap.js";
import { digestOf, type Fields, parseRevisions, revise, revisionsToWire } from "./fields.js";
import { findEntry, type Version, versionOf } from "./journal.js";

/** A thread that exists. */
export interface Live {
  readonly head: StoredHead;
  readonly snapshot: Snapshot;
  readonly tip: Version;
  /** The positions below this one are the same in every store that has the tip. Those above are this store's own. */
  readonly next: number;
  readonly fields: Fields;
}

/** One store's side of a thread at one moment. Any change to it is a compare-and-swap on `head`. */
export interface Side {
  readonly session: Session;
  readonly hubId: string;
  readonly threadId: string;
  /** A head without a complete commit is stored, but is no thread. */
  readonly head: StoredHead | null;
  readonly tag: string;
  /** Whether a run holds the thread. Then `live` is not read. */
  readonly busy: boolean;
  readonly live: Live | undefined;
  /** The values of the keys that the caller asked for. */
  readonly values: readonly (Uint8Array | undefined)[];
}

/** Like an ETag, it changes with every commit to the thread. It is empty if there is no thread. */
export function tagOf(head: StoredHead | null): string {
  return head?.commits ? `${head.commits.toString(36)}.${readUint32(head.bytes, 0).toString(36)}` : "";
}

/** Throws `StaleError` if the thread changes meanwhile. */
export async function readSide(
  session: Session,
  hubId: string,
  threadId: string,
  isBusy: (snapshot: Snapshot) => Promise<boolean>,
  keys: readonly string[] = [],
): Promise<Side> {
  const { records } = session;
  const cache = session.cache.of(threadId);
  const { head, values } = await readHead(records, cache, [...keys, metadataKey(threadId)]);
  requireHubId(records, hubId);
  const side = { session, hubId, threadId, head, tag: tagOf(head), busy: false, live: undefined, values };
  if (!head?.commits) return side;
  const pinned = new Snapshot(records, cache, head, true);
  if (await isBusy(pinned)) return { ...side, busy: true };

  const revisionsKey = pinned.keys.sync("m");
  const found = await pinned.read([revisionsKey], [{ ...journalFrom(pinned.keys), limit: 1, reverse: true }]);
  const [last] = await decodeEntries(records, found.scans[0] ?? []);
  if (!last) {
    await startJournal(session, threadId, head);
    return readSide(session, hubId, threadId, isBusy, keys);
  }
  const metadata = { key: metadataKey(threadId), value: values[keys.length] };
  const fields = await readFields(side, metadata, { key: revisionsKey, value: found.values[0] });
  return { ...side, live: { head, snapshot: pinned.unpinned(), tip: versionOf(last), next: last.next, fields } };
}

/** Gives a version to a thread that has none: an import, a copy, or one that is older than the store's first sync. */
async function startJournal(session: Session, threadId: string, head: StoredHead): Promise<void> {
  const entry = { commit: head.commits + 1, stamps: stampOf(newStampBase(), 0), next: head.blobs.next };
  const puts = [journalRow(new ThreadKeys(head.incarnation), entry, session.records.backend.limits)];
  const to = { ...head, commits: entry.commit, journaled: entry.commit };
  await session.commit([{ threadId, from: storedThread(head), to, edits: { puts }, local: true }]);
}

type MaybeRow = Pick<Row, "key"> & { readonly value: Uint8Array | undefined };

/** Revisions are stored before another store sees them, so that the field's next change gets a higher one. */
async function readFields({ session, threadId, head }: Side, metadata: MaybeRow, stored: MaybeRow): Promise<Fields> {
  const { records } = session;
  if (!metadata.value) throw new DamageError(metadata.key, MISSING);
  const revisions = stored.value ? await records.decode(stored.key, stored.value, parseRevisions) : new Map();
  const fields = revise(await records.decode(metadata.key, metadata.value, parseMetadata), revisions);
  if (digestOf(fields) === digestOf({ revisions })) return fields;
  const puts = await records.seal([plainRow(stored.key, revisionsToWire(fields.revisions))]);
  const expect = [{ key: headKey(threadId), value: head?.bytes }, stored];
  if (await records.commitInFormat({ expect, puts })) return fields;
  throw new StaleError();
}

/** The journals of this id's deleted threads, a page at a time. */
export async function* deletedJournals({ session, threadId }: Side): AsyncGenerator<ThreadKeys[]> {
  for await (const page of pagesOf(session.records, prefixRange(tombstoneKey(threadId)), { limit: 256 })) {
    yield page.map(({ key }) => new ThreadKeys(decodeKey(key)[3] ?? ""));
  }
}

/** Whether a store has a version in the history of its thread, has deleted a thread that had it, or neither. */
export type Acquaintance = "has" | "deleted" | "unknown";

export async function acquaintanceOf(side: Side, version: Version | undefined): Promise<Acquaintance> {
  const { records } = side.session;
  const { live } = side;
  if (!version) return "unknown";
  if (live?.tip.stamp === version.stamp) return "has";
  if (live && version.commit < live.tip.commit) {
    if (await findEntry(records, live.snapshot, [live.snapshot.keys], version)) return "has";
  }
  for await (const journals of deletedJournals(side)) {
    if (await findEntry(records, records, journals, version)) return "deleted";
  }
  return "unknown";
}
