import { asCount, asList, asText, malformed, optional, type Wire } from "../codec/cbor.js";
import { parseRecord } from "../storage/rows.js";
import { type Head, headKey, ThreadKeys } from "../threads/index.js";
import { type OldNote, parseOldNote } from "./old-note.js";
import type { Run, RunError } from "./run.js";

/** How a run that ended left the thread. It holds only while `at` is the latest checkpoint. */
export interface Left {
  readonly at: string | undefined;
  readonly graph: string | undefined;
  /** Set if it was cut off with work to do. */
  readonly state?: "stopped" | "failed" | undefined;
  readonly error?: RunError | undefined;
  /** Set if time or an event can answer one of its interrupts. */
  readonly timed?: { readonly due: number | undefined } | undefined;
}

/**
 * What the head keeps of a run that has ended. If its approval times out, the run that follows needs the same config.
 * `served` is stored only if `needsConfig` is set.
 */
export type LastRun = Pick<Run, "id" | "number" | "needsConfig"> & Partial<Pick<Run, "served">>;

/** What a thread's head says of its runs. The record of any run but the current one is a row. */
export interface Note {
  /** The run that has the thread: it is running, waiting or stopping. */
  readonly run?: Run | undefined;
  /** The numbers of the queued runs, the next first. */
  readonly queue: readonly number[];
  /** The highest number that a run has had. */
  readonly count?: number | undefined;
  /** The last run whose turn has come and gone. */
  readonly last?: LastRun | undefined;
  readonly left?: Left | undefined;
  /** The assistant that the thread's metadata was last made to name. */
  readonly assistant?: string | undefined;
  readonly hasPlan: boolean;
  /** The position of the chunks of each large row, so that removing the row takes no read. */
  readonly chunks: readonly (readonly [key: string, position: number])[];
  /** Short hashes of the last runs' idempotency keys, so that a new key takes no read. */
  readonly keys?: readonly number[] | undefined;
  /** How many events no wait has used, and the commit that stored the last event. */
  readonly inbox?: { readonly count: number; readonly last: number } | undefined;
  /** The earliest time of the thread's schedules, and when to look at them, which is later while they are held back. */
  readonly scheduled?: { readonly first: number; readonly due: number } | undefined;
  /** Set until the runs that an earlier format stored have been converted. */
  readonly old?: OldNote | undefined;
}

/** The notes of formats 1 and 2 never start with a number. */
const VERSION = 3;
const EMPTY: Note = { queue: [], hasPlan: false, chunks: [] };
/** A head is rewritten by every commit, and must fit one row. */
const HEAD_MESSAGE_LENGTH = 500;

export function errorToWire(error: RunError | undefined, length: number = HEAD_MESSAGE_LENGTH): Wire {
  return error && [error.name.slice(0, 100), error.message.slice(0, length), ...(error.code ? [error.code] : [])];
}

export function parseError(wire: Wire): RunError {
  const [name, message, code] = asList(wire);
  return { name: asText(name), message: asText(message), ...(code !== undefined && { code: asText(code) as never }) };
}

// A word is stored as its place in one of these lists.
const STRATEGIES = ["enqueue", "reject", "interrupt", "rollback"] as const;
const OUTPUTS = ["value", "stream", "log"] as const;
const PHASES = ["queued", "running", "stopping", "ended", "waiting"] as const;
const CANCELS = [undefined, "stop", "close", "rollback"] as const;
const OUTCOMES = [undefined, "finished", "interrupted", "paused", "failed", "cancelled", "rolledBack"] as const;
const STATES = [undefined, "stopped", "failed"] as const;

function wordOf<T>(words: readonly T[], wire: Wire): T {
  return asCount(wire) < words.length ? (words[asCount(wire)] as T) : malformed();
}

/** A store that does not use the last fields of a record does not pay for them. */
function withoutTrailing(fields: Wire[]): Wire[] {
  return fields.slice(0, fields.findLastIndex((field) => field !== undefined) + 1);
}

function pairOf(wire: Wire): [number, number] {
  return [asCount(asList(wire)[0]), asCount(asList(wire)[1])];
}

export function runToWire(run: Run, messageLength?: number): Wire {
  return [
    run.id,
    run.number,
    run.graph,
    run.served,
    STRATEGIES.indexOf(run.strategy),
    OUTPUTS.indexOf(run.output),
    run.owner,
    run.createdAt,
    run.updatedAt,
    PHASES.indexOf(run.phase),
    CANCELS.indexOf(run.cancel),
    run.since,
    run.crashes,
    run.progress,
    OUTCOMES.indexOf(run.outcome),
    errorToWire(run.error, messageLength),
    run.checkpoint,
    run.until,
    ...withoutTrailing([run.isReported, run.due, run.needsConfig]),
  ];
}

export function parseRun(wire: Wire): Run {
  const [id, number, graph, served, strategy, output, owner, createdAt, updatedAt, ...rest] = asList(wire);
  const [phase, cancel, since, crashes, progress, outcome, error, checkpoint, until, isReported, due, needsConfig] =
    rest;
  return {
    id: asText(id),
    number: asCount(number),
    graph: asText(graph),
    served: served === true,
    strategy: wordOf(STRATEGIES, strategy),
    output: wordOf(OUTPUTS, output),
    owner: optional(owner, asText),
    createdAt: asCount(createdAt),
    updatedAt: asCount(updatedAt),
    phase: wordOf(PHASES, phase),
    cancel: wordOf(CANCELS, cancel),
    since: optional(since, asCount),
    crashes: optional(crashes, asCount),
    progress: optional(progress, asCount),
    outcome: wordOf(OUTCOMES, outcome),
    error: optional(error, parseError),
    checkpoint: optional(checkpoint, asText),
    until: optional(until, asCount),
    ...(isReported === true && { isReported }),
    ...(due !== undefined && { due: asCount(due) }),
    ...(needsConfig === true && { needsConfig }),
  };
}

export function noteToWire(note: Note): Wire {
  const { run, queue, count, last, left, assistant, hasPlan, chunks, old, keys, inbox, scheduled } = note;
  return [
    VERSION,
    run && runToWire(run),
    queue,
    count,
    last && [last.id, last.number, ...(last.needsConfig ? [last.served] : [])],
    left && [
      left.at,
      left.graph,
      STATES.indexOf(left.state),
      errorToWire(left.error),
      ...(left.timed ? [[left.timed.due]] : []),
    ],
    assistant,
    hasPlan,
    chunks,
    old?.wire,
    ...withoutTrailing([keys, inbox && [inbox.count, inbox.last], scheduled && [scheduled.first, scheduled.due]]),
  ];
}

function parseLast(wire: Wire): LastRun {
  const [id, number, served] = asList(wire);
  const needs = served !== undefined && { needsConfig: true, served: served === true };
  return { id: asText(id), number: asCount(number), ...needs };
}

function parseLeft(wire: Wire): Left {
  const [at, graph, state, error, timed] = asList(wire);
  return {
    at: optional(at, asText),
    graph: optional(graph, asText),
    state: wordOf(STATES, state),
    error: optional(error, parseError),
    timed: optional(timed, (list) => ({ due: optional(asList(list)[0], asCount) })),
  };
}

function parseNote(wire: Wire, head: Head): Note {
  const [version, run, queue, count, last, left, assistant, hasPlan, chunks, oldWire, hashes, ...timing] = asList(wire);
  if (version !== VERSION) {
    const old = parseOldNote(wire);
    const { intent, at, outcome: state, error } = old;
    const keys = new ThreadKeys(head.incarnation);
    const chunked = intent && intent[0] < intent[1] ? [[keys.relative(keys.intent), intent[0]] as const] : [];
    return { queue: [], left: { at, graph: undefined, state, error }, hasPlan: !!intent, chunks: chunked, old };
  }
  const [inbox, scheduled] = timing.map((pair) => optional(pair, pairOf));
  return {
    inbox: inbox && { count: inbox[0], last: inbox[1] },
    scheduled: scheduled && { first: scheduled[0], due: scheduled[1] },
    run: optional(run, parseRun),
    queue: asList(queue).map(asCount),
    count: optional(count, asCount),
    last: optional(last, parseLast),
    left: optional(left, parseLeft),
    assistant: optional(assistant, asText),
    hasPlan: hasPlan === true,
    chunks: asList(chunks).map((pair) => [asText(asList(pair)[0]), asCount(asList(pair)[1])]),
    old: optional(oldWire, parseOldNote),
    keys: optional(hashes, (list) => asList(list).map(asCount)),
  };
}

/** What a prune needs to know of a note. */
interface Skimmed {
  readonly isOld?: boolean;
  /** The number of the current run. */
  readonly current?: number | undefined;
  /** The checkpoint that the last run left. */
  readonly at: Wire;
  readonly hasPlan: boolean;
  /** The same note without that run's error, if it has one. */
  readonly withoutError: Wire;
  /** The note of an earlier format, if sync has moved the thread on before its runs were converted. */
  readonly old?: Wire;
  /** The same note without the error of that one, if it has one. */
  readonly withoutOldError?: Wire;
}

/** Reads a note of any format by position, which keeps the parsers above out of a saver's bundle. */
export function skimNote(wire: Wire): Skimmed {
  const note = asList(wire);
  if (note[0] !== VERSION) {
    const [, error, at, , , intent] = note;
    return { isOld: true, at, hasPlan: !!intent, withoutError: error && note.with(1, undefined) };
  }
  const [, run, , , , left = [], , hasPlan, , old] = note;
  const [at, , , error] = asList(left);
  const cleanedOld = old && skimNote(old).withoutError;
  return {
    current: optional(run, (each) => asCount(asList(each)[1])),
    at,
    hasPlan: !!hasPlan,
    withoutError: error && note.with(5, asList(left).slice(0, 3)).with(9, cleanedOld || old),
    old,
    withoutOldError: cleanedOld && note.with(9, cleanedOld),
  };
}

export function noteOf(threadId: string, head: Head | null | undefined): Note {
  const wire = head?.lease?.note;
  return head && wire !== undefined ? parseRecord(headKey(threadId), () => parseNote(wire, head)) : EMPTY;
}

/** Whether the thread has a run that has not ended. */
export function hasUnfinished(threadId: string, head: Head | null | undefined): boolean {
  const { run, queue, old } = noteOf(threadId, head);
  return head?.lease?.token !== undefined || run !== undefined || queue.length > 0 || old?.hasQueue === true;
}

export function isUnfinished({ run, queue }: Note, number: number): boolean {
  return run?.number === number || queue.includes(number);
}

/** How the last run left the thread, unless something else has changed it since. */
export function leftOf(threadId: string, head: Head | null | undefined): Left | undefined {
  const { left } = noteOf(threadId, head);
  return left?.at === head?.history.latest ? left : undefined;
}
