import { asList, type Wire } from "../codec/cbor.js";
import { type Data, fieldOf, Node } from "../codec/data.js";
import { RECORD } from "../codec/tags.js";
import { fromWire, toWire } from "../codec/wire.js";
import { countPerCommit } from "../storage/budget.js";
import { parseRecord } from "../storage/rows.js";
import { findCheckpoints, headKey, type Snapshot, type Transaction } from "../threads/index.js";
import { skimNote } from "./note.js";
import { readPlan } from "./read.js";
import { OLD_LIST, readRows, scanRows } from "./rows.js";

// A prune's part in the runs of a thread. What a run has said goes with the checkpoint that it ended at, and its outcome
// stays. Every saver bundles this file, so it reads only the fields that it needs.

/** The fields of a plan that only the work at its own checkpoint can use. */
const STEP_FIELDS = ["answers", "undo", "words", "shown"];
/** Leaves room for the head's rows, the logs and the plan, and for a kilobyte in each record. */
const RESERVED_ROWS = 6;
const RECORD_BYTES = 2048;

/** Removes fields from the plan, and resolves to whether it had any of them. */
async function dropFromPlan(tx: Transaction, snapshot: Snapshot, fields: readonly string[]): Promise<boolean> {
  const plan = await readPlan(snapshot, snapshot.head.commits);
  const keys = (plan instanceof Node && plan.keys) || [];
  const kept = keys.filter((key) => !fields.includes(key));
  if (kept.length === keys.length) return false;
  const values = kept.map((key) => fieldOf(plan, key));
  tx.put(tx.keys.intent, tx.share(new Node(RECORD, kept, values)));
  return true;
}

/** Removes the errors from a server's list of format 1 or 2, which names no checkpoints. The head has the last run's. */
async function dropFromOldList(tx: Transaction, snapshot: Snapshot): Promise<boolean> {
  const key = tx.keys.attachment(OLD_LIST);
  const list = fromWire((await readRows(snapshot, [key])).get(key)?.value);
  const errors = ((fieldOf(list, "runs") as Node | undefined)?.values ?? []).map((run) => fieldOf(run, "error"));
  const told = errors.filter((error) => fieldOf(error, "message")) as Node[];
  // These nodes are this call's own, so they may be changed. An error's first field is its name.
  for (const { values } of told) (values as Data[]).length = 1;
  if (told.length > 0) tx.put(key, toWire(list));
  return told.length > 0;
}

/** Abandons the transaction if there is nothing to remove. Resolves to `false` if more is left for another commit. */
export async function forgetRuns(tx: Transaction, snapshot: Snapshot): Promise<boolean> {
  const { head, keys } = tx;
  const { lease } = head;
  const pending = lease?.pendingInput;
  const note = parseRecord(headKey(tx.threadId), () => skimNote(lease?.note ?? []));
  const records = [...(await scanRows(snapshot, 0))].flatMap(([key, wire]) => {
    const [run, said] = key.endsWith(" d ") ? [] : (wire as Wire[]);
    return said ? { key, run, at: parseRecord(key, () => asList(said)[0]) } : [];
  });
  const ids = [note.at, pending, ...records.map(({ at }) => at)].filter((id) => typeof id === "string");
  const logs = { start: keys.log(), end: keys.log(note.current ?? Number.MAX_SAFE_INTEGER), limit: 1 };
  const addresses = ids.map((id) => ({ ns: "", id }));
  const { found, scans } = await findCheckpoints(snapshot, addresses, [logs]);
  const isGone = (id: Wire): boolean => !found.some((each) => each && each.id === id);

  const doomed = records.filter(({ at }) => isGone(at));
  const { limits } = snapshot.records.backend;
  const room = Math.min(countPerCommit(limits, 1, RESERVED_ROWS), Math.ceil(limits.batchBytes / RECORD_BYTES / 2));
  for (const { key, run } of doomed.slice(0, room)) tx.put(key, [run]);
  let changes = ((note.isOld || note.old) && (await dropFromOldList(tx, snapshot))) || doomed.length > 0;

  const isPast = note.at !== head.history.latest && isGone(note.at);
  const isFree = (lease?.token ?? lease?.since) === undefined;
  const cleaned = (isPast && note.withoutError) || note.withoutOldError;
  if (lease && cleaned) {
    head.lease = { ...lease, note: cleaned };
    changes = true;
  }
  if (isPast && isFree && note.hasPlan) {
    const input = pending !== true && isGone(pending) ? ["start"] : [];
    changes = (await dropFromPlan(tx, snapshot, [...STEP_FIELDS, ...input])) || changes;
  }
  // Format 2 left the words of a stopped run in its log.
  if (scans[0]?.length && (!note.isOld || (isPast && isFree))) tx.deleteRange({ start: logs.start, end: logs.end });
  else if (!changes) tx.abandon();
  return doomed.length <= room;
}
