import type { BackendLimits, Row } from "../backend/backend.js";
import { backoffMs, sleep } from "../base/backoff.js";
import { equalBytes } from "../base/bytes.js";
import { now } from "../base/clock.js";
import { CheckpointError } from "../base/errors.js";
import { ENVELOPE_BYTES } from "../storage/envelope.js";
import { type Records, sizeOfRows } from "../storage/storage.js";
import type { ItemCache, Update } from "./cache.js";
import { addEdits, type Change, type Edits, type Encoded, entryAfter, pointersOf } from "./changes.js";
import { encodeBody, type Entry, MAX_INLINE_BODY } from "./items.js";
import { itemKey, namespaceKey, spaceOf, uploadKey } from "./keys.js";
import { afterChange, type Namespace, namespaceRow, newNamespace } from "./namespaces.js";
import { entryToReplace, namespaceToChange } from "./repair.js";
import { cancelUpload, discardDeadUploads, upload } from "./uploads.js";

/** A lost race means that another writer has won, so only a crowd on one namespace comes near this. */
const MAX_ATTEMPTS = 200;
/** The most puts and deletes that one change needs, without the rows of a large body. */
const CHANGE_ROWS = 8;
/** More than a namespace's record and the small records of one item take, without their paths. */
const CHANGE_BYTES = 1024;
/** A refresh writes a body again whose size is not known until it is read. */
const REFRESH_BYTES = MAX_INLINE_BODY;

interface Job {
  readonly change: Encoded;
  /** The rows of a large body. */
  readonly rows: readonly Row[];
  /** Set if they must be written ahead. `marker` is set once they all are. */
  readonly ahead: { readonly position: number; marker?: Uint8Array | undefined } | undefined;
  /** What it takes of a commit. */
  readonly cost: { readonly rows: number; readonly bytes: number };
}

function jobOf(change: Change, limits: BackendLimits): Job {
  const base = CHANGE_BYTES + 4 * change.path.length;
  if (change.kind !== "put") {
    const bytes = base + (change.kind === "refresh" ? REFRESH_BYTES : 0);
    return { change, rows: [], ahead: undefined, cost: { rows: CHANGE_ROWS, bytes } };
  }
  const { body, rows } = encodeBody(change.content, limits);
  const bytes = typeof body === "number" ? sizeOfRows(rows) + rows.length * ENVELOPE_BYTES : body.length;
  const ahead =
    typeof body === "number" && (rows.length > limits.batchRows / 4 || base + bytes > limits.batchBytes / 2);
  return {
    change: { ...change, body },
    rows,
    ahead: ahead ? { position: body } : undefined,
    cost: ahead ? { rows: CHANGE_ROWS, bytes: base } : { rows: CHANGE_ROWS + rows.length, bytes: base + bytes },
  };
}

/** Jobs that fit one commit, in order, with no item twice. */
function* stepsOf(changes: readonly Change[], limits: BackendLimits): Generator<Job[]> {
  const step = new Map<string, Job>();
  // The format record may join the commit.
  const empty = { rows: 1, bytes: 128 };
  let { rows, bytes } = empty;
  for (const change of changes) {
    const job = jobOf(change, limits);
    const full = rows + job.cost.rows > limits.batchRows || bytes + job.cost.bytes > limits.batchBytes;
    if (step.has(change.path) || (step.size > 0 && (full || job.ahead))) {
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

interface Draft {
  readonly from: Namespace;
  to: Namespace;
  readonly updates: Update[];
}

/** Reads, plans and commits once. Resolves to how many items went, or to `undefined` if another writer came first. */
async function attempt(records: Records, cache: ItemCache, jobs: readonly Job[]): Promise<number | undefined> {
  const spaces = [...new Set(jobs.map(({ change }) => spaceOf(change.path)))];
  const markers = jobs.flatMap(({ ahead }) => (ahead ? uploadKey(ahead.position) : []));
  const keys = [...spaces.map(namespaceKey), ...jobs.map(({ change }) => itemKey(change.path)), ...markers];
  const { values } = await records.read(keys);
  const found = new Map(keys.map((key, i) => [key, values[i]]));
  const parse = async <T>(key: string, how: (records: Records, row: Row) => Promise<T>): Promise<T | undefined> => {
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
  for (const [i, { change, rows, ahead }] of jobs.entries()) {
    const draft = drafts.get(spaceOf(change.path)) as Draft;
    const before = entries[i];
    const after = entryAfter(change, before, draft.to.next, time);
    // An entry that no item answers to would head every later sweep.
    if (change.kind === "expire" && !pointersOf(before).includes(change.key)) edits.deletes.push(change.key);
    if (after === before) continue;
    if (ahead) {
      const key = uploadKey(ahead.position);
      if (!ahead.marker || !equalBytes(ahead.marker, found.get(key))) {
        ahead.marker = await upload(records, ahead.position, rows, found.get(key));
        if (!ahead.marker) return undefined;
      }
      expect.push({ key, value: ahead.marker });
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
  if (!(await records.commitInFormat({ ...edits, expect, puts: await records.seal(edits.puts) }))) return undefined;
  for (const { from, to, updates } of changed) cache.advance(from, to, updates);
  return removed;
}

async function commitStep(records: Records, cache: ItemCache, jobs: readonly Job[]): Promise<number> {
  for (let attempts = 1; attempts <= MAX_ATTEMPTS; attempts++) {
    const removed = await attempt(records, cache, jobs);
    if (removed !== undefined) return removed;
    if (attempts > 3) await sleep(backoffMs(attempts - 4, 2, 100));
  }
  throw new CheckpointError("conflict", "The namespace was changed by others throughout the call. Try again.");
}

/** Applies changes in order, each whole or not at all, in as few commits as fit. Resolves to how many items went. */
export async function applyChanges(records: Records, cache: ItemCache, changes: readonly Change[]): Promise<number> {
  let removed = 0;
  for (const jobs of stepsOf(changes, records.backend.limits)) {
    // Only the first job of a step can be written ahead.
    const ahead = jobs[0]?.ahead;
    // A store that is never swept must not fill up with what crashes left.
    if (ahead) await discardDeadUploads(records);
    try {
      removed += await commitStep(records, cache, jobs);
    } catch (error) {
      // If this fails too, the marker stays for a later call to find.
      if (ahead) await cancelUpload(records, ahead.position).catch(() => {});
      throw error;
    }
  }
  return removed;
}
