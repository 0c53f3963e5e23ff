import type { Row } from "../backend/backend.js";
import { ordinal, prefixRange } from "../backend/keys.js";
import { StaleError } from "../base/conflict.js";
import { DamageError, MISSING } from "../base/errors.js";
import { asList, asText, type Wire } from "../codec/cbor.js";
import type { Data } from "../codec/data.js";
import { fromWire, toWire } from "../codec/wire.js";
import { type Decoded, decodeEach } from "../storage/chunks.js";
import { pagesOf } from "../storage/paging.js";
import { rowsOf } from "../storage/rows.js";
import type { Snapshot, ThreadKeys } from "../threads/index.js";
import { parseRun, runToWire } from "./note.js";
import type { Run } from "./run.js";

// The rows of a thread's runs. They come and go without a change of epoch, and only the plan refers to blobs.

/** The record of a run that is queued or has ended. Without a number, it is the prefix of all records and details. */
export function recordKey(keys: ThreadKeys, ...number: [] | [number]): string {
  return keys.attachment("r", ...number.map(ordinal));
}

/** What a run's readers need to know of it, such as its metadata. It lasts as long as the record. */
export function detailsKey(keys: ThreadKeys, number: number): string {
  return keys.attachment("r", ordinal(number), "d");
}

/** The attachment in which a server of formats 1 and 2 listed its runs. */
export const OLD_LIST: string = "runs";

/** A run with what it keeps beside its record. */
export interface StoredRun {
  readonly run: Run;
  /** The interrupts that it ended at. */
  readonly interrupts?: Data;
  readonly details?: Data;
}

export const MESSAGE_LENGTH: number = 4000;
export const PRUNED_MESSAGE: string = "The message of this error was removed by a prune.";

/** What the run has said is a field of its own, which a prune removes once the checkpoint that it names is gone. */
export function recordToWire({ run, interrupts }: StoredRun): Wire {
  const { error, cancel, checkpoint } = run;
  // A run that was rolled back ended at a checkpoint that is not its own.
  const said = [
    cancel === "rollback" ? undefined : checkpoint,
    error?.message.slice(0, MESSAGE_LENGTH),
    toWire(interrupts),
  ];
  return [runToWire(run, 0), ...(error || interrupts !== undefined ? [said] : [])];
}

export function parseRecordRow(wire: Wire): StoredRun {
  const [record, said = []] = asList(wire);
  const [, message = PRUNED_MESSAGE, interrupts] = asList(said);
  const run = parseRun(record);
  return {
    run: { ...run, error: run.error && { ...run.error, message: asText(message) } },
    interrupts: fromWire(interrupts),
  };
}

/** `commits` is the head's as of before the rows were read. If it has moved on, what is missing may just be removed. */
async function decode(snapshot: Snapshot, rows: readonly Row[], commits: number): Promise<Decoded<Wire>[]> {
  const decoded: Decoded<Wire>[] = [];
  try {
    for await (const group of decodeEach(snapshot, rows, (wire) => wire)) decoded.push(...group);
  } catch (error) {
    throw snapshot.head.commits === commits ? error : new StaleError();
  }
  return decoded;
}

/** The rows that exist among these, by their keys. */
export async function readRows(snapshot: Snapshot, keys: readonly string[]): Promise<Map<string, Decoded<Wire>>> {
  const rows = rowsOf(keys, (await snapshot.read(keys)).values);
  return new Map((await decode(snapshot, rows, snapshot.head.commits)).map((row) => [row.key, row]));
}

/** Reads rows that the snapshot's head names, and that must therefore exist unless the thread has changed. */
export async function readNamedRows(snapshot: Snapshot, keys: readonly string[], commits: number): Promise<Wire[]> {
  const rows = await readRows(snapshot, keys);
  const missing = keys.find((key) => !rows.has(key));
  if (missing) throw snapshot.head.commits === commits ? new DamageError(missing, MISSING) : new StaleError();
  return keys.map((key) => rows.get(key)?.value);
}

/** The records and details from a run's number on, as of one head. */
export async function scanRows(snapshot: Snapshot, from: number): Promise<Map<string, Wire>> {
  const { keys } = snapshot;
  const found = new Map<string, Wire>();
  let commits: number | undefined;
  for await (const page of pagesOf(snapshot, { start: recordKey(keys, from), end: prefixRange(recordKey(keys)).end })) {
    commits ??= snapshot.head.commits;
    for (const { key, value } of await decode(snapshot, page, commits)) found.set(key, value);
  }
  return found;
}
