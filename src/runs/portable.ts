import { now } from "../base/clock.js";
import { asList, asText, malformed, optional, type Wire } from "../codec/cbor.js";
import { type Data, fieldOf, Node } from "../codec/data.js";
import { LIST, RECORD } from "../codec/tags.js";
import { fromWire, toWire } from "../codec/wire.js";
import { type Head, isRunning, type Lease, leaseLeftMs, type Snapshot, ThreadKeys } from "../threads/index.js";
import { errorToWire, type Left, leftOf, noteOf, noteToWire, parseError } from "./note.js";
import { readPlan } from "./read.js";
import { recordKey, recordToWire } from "./rows.js";
import { next } from "./run.js";
import { released } from "./time/due.js";

// What sync moves of a thread's runs. Their records and their queue stay in the store where they were made.

/** The fields of a plan that are about one run of this store, in this format or an earlier one. */
const LOCAL_FIELDS = ["prior", "answered", "run", "superseded", "rollsBack", "again"];
/** The fields that hold what a user has given, and no checkpoint has yet. */
const INPUT_FIELDS = ["answers", "behind", "queued"];

/** How a thread's last run has left it. It travels with the tip, so that any store can show and continue the run. */
export interface PortableRun extends Pick<Left, "state" | "error">, Pick<Lease, "pendingInput" | "forks"> {
  /** What is left to do, such as input or an answer that was given before the run was stopped. */
  readonly plan: Data;
}

/** What sync needs to know of a thread that no live run holds. */
export interface IdleRuns {
  /** Absent if the thread has only been run without `durableThread` or a server. */
  readonly run: PortableRun | undefined;
  readonly firstQueued: number | undefined;
}

function isSet(data: Data): boolean {
  return data !== undefined && !(data instanceof Node && data.tag === LIST && data.values.length === 0);
}

/** In format 2, a serializer wrote the plan as one value. That has to travel whole. */
function portable(plan: Data): Data {
  if (!(plan instanceof Node) || plan.tag !== RECORD) return plan;
  const keys = (plan.keys ?? []).filter((key) => !LOCAL_FIELDS.includes(key) && isSet(fieldOf(plan, key)));
  const values = keys.map((key) => fieldOf(plan, key));
  return keys.length === 0 ? undefined : new Node(RECORD, keys, values);
}

/** Whether it holds input or answers that would be lost with the thread, although they are in no checkpoint. */
export function hasInput(run: PortableRun | undefined): boolean {
  return run?.pendingInput === true || INPUT_FIELDS.some((key) => isSet(fieldOf(run?.plan, key)));
}

/** `isLocked` says that the caller has the thread's lock, which then shows no live run. */
export async function readIdleRuns(
  snapshot: Snapshot,
  threadId: string,
  isLocked: boolean,
): Promise<IdleRuns | "busy"> {
  const { head, records } = snapshot;
  const { lease } = head;
  if (!lease) return { run: undefined, firstQueued: undefined };
  const { run, queue, hasPlan, old } = noteOf(threadId, head);
  // What is being rolled back must not leave the store.
  if (run?.cancel === "rollback" || old?.hasQueue) return "busy";
  if (isLocked ? leaseLeftMs(head) > 0 : await isRunning(records.backend.locks, threadId, head)) return "busy";
  const plan = portable(hasPlan ? await readPlan(snapshot, head.commits) : undefined);
  const { state, error } = (lease.token === undefined && leftOf(threadId, head)) || {};
  const { pendingInput, forks } = lease;
  return { run: { state, error: state && error, plan, pendingInput, forks }, firstQueued: queue[0] };
}

/**
 * The lease of a thread that has arrived from another store. `put` stores a row in the same commit, and gives the
 * position of its chunks. A run that had crashed or was waiting here ends, since the other store has gone on without it.
 */
export function arrivedLease(
  threadId: string,
  head: Head,
  arrived: PortableRun | undefined,
  put: (key: string, wire: Wire) => number | undefined,
  before: Head | null | undefined,
): Lease | undefined {
  const { run: crashed, queue, count, assistant, chunks, old, keys: hashes } = noteOf(threadId, head);
  // Events and schedules stay with the id, even if a whole thread takes the place of this one.
  const { inbox, ...local } = noteOf(threadId, before);
  const scheduled = released(local.scheduled);
  if (!arrived && !head.lease && !inbox && !scheduled) return undefined;
  const { state, error, plan, pendingInput, forks } = arrived ?? {};
  const keys = new ThreadKeys(head.incarnation);
  const run = crashed && next(crashed, { type: "end", outcome: "cancelled" }, now());
  if (run) put(recordKey(keys, run.number), recordToWire({ run }));
  const intent = keys.relative(keys.intent);
  const position = plan === undefined ? undefined : put(keys.intent, toWire(plan));
  const note = noteToWire({
    queue,
    count,
    left: { at: head.history.latest, graph: undefined, state, error },
    assistant,
    keys: hashes,
    inbox,
    scheduled,
    hasPlan: plan !== undefined,
    chunks: [
      ...chunks.filter(([key]) => key !== intent),
      ...(position === undefined ? [] : [[intent, position] as const]),
    ],
    old,
  });
  return { token: undefined, ttlMs: 0, renewedAt: now(), note, pendingInput, due: scheduled?.due, forks };
}

export function portableToWire(run: PortableRun | undefined): Wire {
  return run && [run.state, errorToWire(run.error), toWire(run.plan), run.pendingInput, run.forks];
}

export function parsePortable(wire: Wire): PortableRun {
  const [state, error, plan, pendingInput, forks] = asList(wire);
  if (state !== undefined && state !== "stopped" && state !== "failed") malformed();
  // These go into the head, which must fit one row.
  if (String([pendingInput, forks]).length > 2048) malformed();
  return {
    state,
    error: optional(error, parseError),
    plan: portable(fromWire(plan)),
    pendingInput: pendingInput === true || optional(pendingInput, asText),
    forks: optional(forks, (ids) => asList(ids).map(asText)),
  };
}
