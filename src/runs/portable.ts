import { now } from "../base/clock.js";
import { asList, malformed, optional, type Wire } from "../codec/cbor.js";
import { type Data, fieldOf, Node } from "../codec/data.js";
import { LIST, RECORD } from "../codec/tags.js";
import { fromWire, toWire } from "../codec/wire.js";
import {
  type Head,
  isRunning,
  type Lease,
  readTuple,
  type Snapshot,
  ThreadKeys,
  type Tuple,
} from "../threads/index.js";
import { errorToWire, type Left, leftOf, noteOf, noteToWire, parseError } from "./note.js";
import { readPlan } from "./read.js";
import { recordKey, recordToWire } from "./rows.js";
import { next } from "./run.js";

// What sync moves of a thread's runs. Their records stay in the store where they ran.

/** The fields of a plan that mean the same in any store. Input never travels: it can carry a run's config. */
const PORTABLE = ["answers", "undo", "breakpoints", "passed", "shown"];

/** How a thread's last run ended. It travels with the tip, so that the thread has the same status everywhere. */
export interface PortableRun extends Pick<Left, "state" | "error"> {
  /** What is needed to continue the run, such as an answer that was given before it was stopped. */
  readonly plan: Data;
}

function isSet(data: Data): boolean {
  return data !== undefined && !(data instanceof Node && data.tag === LIST && data.values.length === 0);
}

function portable(plan: Data): Data {
  const keys = PORTABLE.filter((key) => isSet(fieldOf(plan, key)));
  if (keys.length === 0) return undefined;
  // In the sync protocol, a plan always has `answers`, even if the list is empty.
  const all = [...new Set(["answers", ...keys])];
  const values = all.map((key) => fieldOf(plan, key) ?? new Node(LIST, undefined, []));
  return new Node(RECORD, all, values);
}

/** Whether a plan has input that waits, or a run to close. In format 2, what a serializer wrote may have either. */
function hasWorkLeft(plan: Data): boolean {
  if (!(plan instanceof Node)) return false;
  const waits = ["behind", "queued"].some((key) => isSet(fieldOf(plan, key)));
  return waits || plan.tag !== RECORD || fieldOf(plan, "superseded") === true;
}

type InputTest = (stored: Tuple | undefined) => boolean;

/** A plain call of the graph may have used a stopped run's input, and does not say so in the lease. */
async function hasPendingInput(snapshot: Snapshot, holdsUnusedInput: InputTest): Promise<boolean> {
  const { lease, history } = snapshot.head;
  const pending = lease?.pendingInput;
  if (pending === undefined) return false;
  return pending === true || pending === history.latest || holdsUnusedInput(await readTuple(snapshot, "", pending));
}

/** What travels with a thread: nothing if it has had no run, and `"busy"` unless it is between runs. */
export async function readPortableRun(
  snapshot: Snapshot,
  threadId: string,
  holdsUnusedInput: InputTest,
): Promise<PortableRun | "busy" | undefined> {
  const { head, records } = snapshot;
  if (!head.lease) return undefined;
  const { run, queue, hasPlan, old } = noteOf(threadId, head);
  if (queue.length > 0 || run?.cancel || old?.hasQueue || (await hasPendingInput(snapshot, holdsUnusedInput)))
    return "busy";
  if (await isRunning(records.backend.locks, threadId, head)) return "busy";
  const plan = hasPlan ? await readPlan(snapshot, head.commits) : undefined;
  const { state, error } = (head.lease.token === undefined && leftOf(threadId, head)) || {};
  return hasWorkLeft(plan) ? "busy" : { state, error: state && error, plan: portable(plan) };
}

/**
 * The lease of a thread that has arrived from another store. `put` stores a row in the same commit, and gives the
 * position of its chunks. A run that had crashed here ends, since the other store has gone on without it.
 */
export function arrivedLease(
  threadId: string,
  head: Head,
  arrived: PortableRun | undefined,
  put: (key: string, wire: Wire) => number | undefined,
): Lease | undefined {
  if (!arrived) return undefined;
  const { state, error, plan } = arrived;
  const keys = new ThreadKeys(head.incarnation);
  const { run: crashed, count, assistant, old } = noteOf(threadId, head);
  const run = crashed && next(crashed, { type: "end", outcome: "cancelled" }, now());
  if (run) put(recordKey(keys, run.number), recordToWire({ run }));
  const position = plan === undefined ? undefined : put(keys.intent, toWire(plan));
  const note = noteToWire({
    queue: [],
    count,
    left: { at: head.history.latest, graph: undefined, state, error },
    assistant,
    hasPlan: plan !== undefined,
    chunks: position === undefined ? [] : [[keys.relative(keys.intent), position]],
    old,
  });
  return { token: undefined, ttlMs: 0, renewedAt: now(), note, pendingInput: undefined };
}

export function portableToWire(run: PortableRun | undefined): Wire {
  return run && [run.state, errorToWire(run.error), toWire(run.plan)];
}

export function parsePortable(wire: Wire): PortableRun {
  const [state, error, plan] = asList(wire);
  if (state !== undefined && state !== "stopped" && state !== "failed") malformed();
  return { state, error: optional(error, parseError), plan: portable(fromWire(plan)) };
}
