import type { Row } from "../backend/backend.js";
import { equalBytes } from "../base/bytes.js";
import { now } from "../base/clock.js";
import { retryIfStale, StaleError } from "../base/conflict.js";
import { sealedSize } from "../storage/budget.js";
import { requireHubId } from "../storage/format.js";
import type { RecordStore } from "../storage/record-store.js";
import { discardDeadUploads, StagedUpload } from "../storage/staging.js";
import type { ItemCache, Update } from "./cache.js";
import { addEdits, type Change, type Edits, type Encoded, entryAfter, pointersOf } from "./changes.js";
import { encodeBody, type Entry, MAX_INLINE_BODY } from "./items.js";
import { ITEM_STAGING, itemKey, namespaceKey, spaceOf, uploadKey } from "./keys.js";
import { afterChange, type Namespace, namespaceRow, newNamespace } from "./namespaces.js";
import { entryToReplace, namespaceToChange } from "./repair.js";
import { addVersionEdits, decodeVersion, versionKey } from "./versions.js";

/** The most puts and deletes that one change needs, without the rows of a large body. */
const CHANGE_ROWS = 8;
/** In a store that syncs, it also puts a version and a mark, unless it is an expiry. */
const SYNC_ROWS = 2;
/** More than a namespace's record and the small records of one item take, without their paths. */
const CHANGE_BYTES = 1024;
/** A refresh writes a body again whose size is not known until it is read. */
const REFRESH_BYTES = MAX_INLINE_BODY;

interface Job {
  readonly change: Encoded;
  /** The rows of a large body. */
  readonly rows: readonly Row[];
  /** Set if they do not fit the commit, and must be uploaded ahead of it. */
  readonly upload: StagedUpload | undefined;
  uploaded?: boolean;
  /** What it takes of a commit. */
  readonly cost: { readonly rows: number; readonly bytes: number };
}

function jobOf(records: RecordStore, change: Change): Job {
  const { limits } = records.backend;
  const forSync = change.kind === "expire" ? 0 : SYNC_ROWS;
  const base = CHANGE_BYTES + (4 + forSync) * change.path.length;
  const own = CHANGE_ROWS + forSync;
  if (change.kind !== "put") {
    const bytes = base + (change.kind === "refresh" ? REFRESH_BYTES : 0);
    return { change, rows: [], upload: undefined, cost: { rows: own, bytes } };
  }
  const { body, rows } = encodeBody(change.content, limits);
  const bytes = typeof body === "number" ? sealedSize(rows) : body.length;
  const ahead =
    typeof body === "number" && (rows.length > limits.batchRows / 4 || base + bytes > limits.batchBytes / 2);
  return {
    change: { ...change, body },
    rows,
    upload: ahead ? new StagedUpload(records, ITEM_STAGING, uploadKey(body)) : undefined,
    cost: ahead ? { rows: own, bytes: base } : { rows: own + rows.length, bytes: base + bytes },
  };
}

/** Jobs that fit one commit, in order, with no item twice. */
function* stepsOf(records: RecordStore, changes: readonly Change[]): Generator<Job[]> {
  const { limits } = records.backend;
  const step = new Map<string, Job>();
  // The format record may join the commit.
  const empty = { rows: 1, bytes: 128 };
  let { rows, bytes } = empty;
  for (const change of changes) {
    const job = jobOf(records, change);
    const full = rows + job.cost.rows > limits.batchRows || bytes + job.cost.bytes > limits.batchBytes;
    if (step.has(change.path) || (step.size > 0 && (full || job.upload))) {
      yield [...step.values()];
      step.clear();
      ({ rows, bytes } = empty);
    }
    step.set(change.path, job);
    rows += job.cost.rows;
    bytes += job.cost.bytes;
  }
  if (step.size > 0) yield [...step.values()];
}

function stale(): StaleError {
  return new StaleError("The namespace");
}

interface Draft {
  readonly from: Namespace;
  to: Namespace;
  readonly updates: Update[];
}

/** Reads, plans and commits once. Resolves to how many items were removed, or throws `StaleError`. */
async function attempt(records: RecordStore, cache: ItemCache, jobs: readonly Job[]): Promise<number> {
  const spaces = [...new Set(jobs.map(({ change }) => spaceOf(change.path)))];
  const markers = jobs.flatMap(({ upload }) => upload?.key ?? []);
  const paths = jobs.map(({ change }) => change.path);
  const maySync = !records.format || records.format.role !== undefined;
  const keys = [
    ...spaces.map(namespaceKey),
    ...paths.map(itemKey),
    ...markers,
    ...(maySync ? paths.map(versionKey) : []),
  ];
  const { values } = await records.read(keys);
  const { role, hub } = records.format ?? {};
  if (role && !maySync) throw stale();
  const found = new Map(keys.map((key, i) => [key, values[i]]));
  const parse = async <T>(key: string, how: (records: RecordStore, row: Row) => Promise<T>): Promise<T | undefined> => {
    const value = found.get(key);
    return value && how(records, { key, value });
  };

  const drafts = new Map<string, Draft>();
  for (const space of spaces) {
    const from = (await parse(namespaceKey(space), namespaceToChange)) ?? newNamespace(space);
    drafts.set(space, { from, to: from, updates: [] });
  }
  const entries = await Promise.all(jobs.map(({ change }) => parse<Entry>(itemKey(change.path), entryToReplace)));
  const expect = spaces.map(namespaceKey).map((key) => ({ key, value: found.get(key) }));
  const edits: Edits = { deleteRanges: [], deletes: [], puts: [] };
  const time = now();
  let removed = 0;
  for (const [i, job] of jobs.entries()) {
    const { change, rows, upload } = job;
    const draft = drafts.get(spaceOf(change.path)) as Draft;
    const before = entries[i];
    const version = { key: versionKey(change.path), value: found.get(versionKey(change.path)) };
    if (change.arrival) requireHubId(records, change.arrival.hubId);
    if (change.arrival && !equalBytes(version.value, change.arrival.over)) continue;
    const after = entryAfter(change, before, draft.to.next, time);
    if (role && (after !== before || change.arrival)) {
      expect.push(version);
      addVersionEdits(edits, role, change, await decodeVersion(records, change.path, version.value), after);
    }
    // A dangling expiry entry would come first in every later sweep.
    if (change.kind === "expire" && !pointersOf(before).includes(change.key)) edits.deletes.push(change.key);
    if (after === before) continue;
    if (upload) {
      const { key } = upload;
      if (!job.uploaded || !equalBytes(upload.marker, found.get(key))) {
        upload.marker = found.get(key);
        job.uploaded = await upload.write(rows, true);
        if (!job.uploaded) throw stale();
      }
      expect.push({ key, value: upload.marker });
      edits.deletes.push(key);
    } else edits.puts.push(...rows);
    addEdits(edits, before, after);
    draft.to = afterChange(draft.to, before, after);
    draft.updates.push({ path: change.path, after, content: change.kind === "put" ? change.content : undefined });
    if (!after) removed++;
  }

  const changed = [...drafts.values()].filter(({ from, to }) => from !== to);
  for (const { to } of changed) {
    if (to.count > 0) edits.puts.push(namespaceRow(to));
    else edits.deletes.push(namespaceKey(to.space));
  }
  if (edits.puts.length + edits.deletes.length === 0) return 0;
  const puts = await records.seal(edits.puts);
  // Another call's read may have found that the store's part in sync has changed.
  if (records.format?.role !== role || records.format?.hub !== hub) throw stale();
  if (!(await records.commitInFormat({ ...edits, expect, puts }))) throw stale();
  for (const { from, to, updates } of changed) cache.advance(from, to, updates);
  return removed;
}

/** Applies changes in order, each whole or not at all, in as few commits as fit. Resolves to how many items were removed. */
export async function applyChanges(
  records: RecordStore,
  cache: ItemCache,
  changes: readonly Change[],
): Promise<number> {
  let removed = 0;
  for (const jobs of stepsOf(records, changes)) {
    // Only the first job of a step can be written ahead.
    const upload = jobs[0]?.upload;
    // A store that is never swept must not fill up with what crashes left.
    if (upload) await discardDeadUploads(records, ITEM_STAGING);
    try {
      removed += await retryIfStale(() => attempt(records, cache, jobs));
    } catch (error) {
      await upload?.cancel();
      throw error;
    }
  }
  return removed;
}
