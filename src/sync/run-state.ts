import { now } from "../base/clock.js";
import { asList, asText, malformed, optional, type Wire } from "../codec/cbor.js";
import { type Data, fieldOf, Node } from "../codec/data.js";
import { RECORD } from "../codec/tags.js";
import { fromWire, toWire } from "../codec/wire.js";
import { readRecord } from "../runs/attachments.js";
import { noteOf, noteToWire, type RunNote } from "../runs/note.js";
import { isRunning, type Snapshot } from "../threads/index.js";
import { type PlanRun, readSide, type Session, type Side } from "../threads/replication/index.js";

/** The fields of an intent that mean the same in any store. Input never travels: it can carry a run's config. */
const PORTABLE = ["answers", "undo", "breakpoints", "passed"];

/** How a thread's last run ended. It travels with the tip, so that the thread has the same status everywhere. */
export interface RunState extends Pick<RunNote, "outcome" | "error"> {
  /** What is needed to continue the run, such as an answer that was given before it was stopped. */
  readonly intent: Data;
}

export interface RunSide extends Side {
  /** Absent if the thread has only been run without `durableThread`. */
  readonly run: RunState | undefined;
}

function portable(intent: Data): Data {
  const keys = PORTABLE.filter((key) => fieldOf(intent, key) !== undefined);
  const answers = fieldOf(intent, "answers");
  if (!(answers instanceof Node) || answers.keys || (keys.length === 1 && answers.values.length === 0))
    return undefined;
  return new Node(
    RECORD,
    keys,
    keys.map((key) => fieldOf(intent, key)),
  );
}

/** Whether an intent has input that waits, or a run to close. What a custom serializer wrote may have either. */
function hasWorkLeft(intent: Data): boolean {
  if (!(intent instanceof Node)) return false;
  const queued = fieldOf(intent, "queued");
  return (
    intent.tag !== RECORD ||
    fieldOf(intent, "superseded") === true ||
    (queued instanceof Node && queued.values.length > 0)
  );
}

/** Reads a thread for sync, with the values of some other keys. It is `busy` unless it is between runs. */
export async function readRunSide(session: Session, threadId: string, keys?: readonly string[]): Promise<RunSide> {
  let run: RunState | undefined;
  const isBusy = async (snapshot: Snapshot): Promise<boolean> => {
    const { head } = snapshot;
    if (!head.lease) return false;
    const note = noteOf(threadId, head);
    if (head.lease.pendingInput !== undefined || note.hasQueue) return true;
    if (await isRunning(session.records.backend.locks, threadId, head)) return true;
    const intent = note.intent && (await readRecord(snapshot, snapshot.keys.intent, head))?.value;
    const ended = head.lease.token === undefined && note.at === head.history.latest && note.outcome;
    run = { ...(ended && { outcome: ended, error: note.error }), intent: portable(intent) };
    return hasWorkLeft(intent);
  };
  return { ...(await readSide(session, threadId, isBusy, keys)), run };
}

export function planRun(threadId: string, run: RunState | undefined): PlanRun {
  return (head, putIntent) => {
    if (!run) return undefined;
    // The marks of this store's own runs stay, since one of them may still be asking what became of it.
    const { holders, stoppedHolders, stoppedToken } = noteOf(threadId, head);
    const own = { holders, stoppedHolders, stoppedToken, logged: [], hasQueue: false };
    const intent = run.intent === undefined ? undefined : putIntent(toWire(run.intent));
    const note = noteToWire({ ...own, outcome: run.outcome, error: run.error, at: head.history.latest, intent });
    return { token: undefined, ttlMs: 0, renewedAt: now(), note, pendingInput: undefined };
  };
}

export function runToWire(run: RunState | undefined): Wire {
  return run && [run.outcome, run.error && [run.error.name, run.error.message], toWire(run.intent)];
}

export function parseRun(wire: Wire): RunState {
  const [outcome, error, intent] = asList(wire);
  if (outcome !== undefined && outcome !== "stopped" && outcome !== "failed") malformed();
  return {
    outcome,
    error: optional(error, (pair) => ({ name: asText(asList(pair)[0]), message: asText(asList(pair)[1]) })),
    intent: portable(fromWire(intent)),
  };
}
