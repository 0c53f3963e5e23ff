import { asCount, asList, asText, optional, type Wire } from "../codec/cbor.js";
import { parseRecord } from "../storage/rows.js";
import { type Head, headKey } from "../threads/index.js";

/** What the head records about a run that has not finished. */
export interface RunNote {
  /** Absent while it runs, after a crash, and when it waits for a person. */
  readonly outcome?: "stopped" | "failed" | undefined;
  /** Without an outcome, why the run's input or answer was refused. */
  readonly error?: { readonly name: string; readonly message: string } | undefined;
  /** The thread's last checkpoint when the note was made. An outcome holds only while it is the last. */
  readonly at?: string | undefined;
  /** How often it has been recovered with the same `progress`. */
  readonly crashes?: number | undefined;
  readonly progress?: number | undefined;
  /** Whether the caller that stopped the run is about to close it. */
  readonly closing?: boolean | undefined;
  /** Whether the last run was rolled back, so that nothing of it is left. */
  readonly rolledBack?: boolean | undefined;
}

/** A run that has an event log. Logs are numbered by the commit that stored the run, so their numbers rise. */
export interface LoggedRun {
  readonly id: string;
  readonly log: number;
}

export interface StoredNote extends RunNote {
  /** With an intent, the positions that its chunks have taken. */
  readonly intent: readonly [start: number, end: number] | undefined;
  /** The token of the last run that was stopped. It outlasts the note, so that its words can be found in memory. */
  readonly stoppedToken: string | undefined;
  /** Marks of the last runs that held the thread, the newest first. */
  readonly holders: readonly string[];
  /** Those among them that were stopped. */
  readonly stoppedHolders: readonly string[];
  /** The logged runs of the call that holds the thread, or held it last, in the order in which they run. */
  readonly logged: readonly LoggedRun[];
  /** Whether a server has runs queued on the thread. */
  readonly hasQueue: boolean;
}

/** A commit whose reply was lost is checked within seconds, so few runs can have come since. */
const REMEMBERED_HOLDERS = 8;

function pairOf<A, B>(wire: Wire, first: (wire: Wire) => A, second: (wire: Wire) => B): [A, B] {
  return [first(asList(wire)[0]), second(asList(wire)[1])];
}

export function noteOf(threadId: string, head: Head | null | undefined): StoredNote {
  return parseRecord(headKey(threadId), () => {
    const [
      outcome,
      error,
      at,
      crashes,
      progress,
      intent,
      stoppedToken,
      holders,
      logged,
      hasQueue,
      closing,
      stopped,
      rolledBack,
    ] = asList(head?.lease?.note ?? []);
    const [name, message] = optional(error, (pair) => pairOf(pair, asText, asText)) ?? [];
    return {
      outcome: optional(outcome, asText) as RunNote["outcome"],
      error: name === undefined ? undefined : { name, message: message as string },
      at: optional(at, asText),
      crashes: optional(crashes, asCount),
      progress: optional(progress, asCount),
      intent: optional(intent, (pair) => pairOf(pair, asCount, asCount)),
      stoppedToken: optional(stoppedToken, asText),
      holders: asList(holders ?? []).map(asText),
      stoppedHolders: asList(stopped ?? []).map(asText),
      logged: asList(logged ?? [])
        .map((pair) => pairOf(pair, asText, asCount))
        .map(([id, log]) => ({ id, log })),
      hasQueue: hasQueue === true,
      closing: closing === true,
      rolledBack: rolledBack === true,
    };
  });
}

export function noteToWire(note: StoredNote): Wire {
  const { error } = note;
  return [
    note.outcome,
    error && [error.name.slice(0, 100), error.message.slice(0, 500)],
    note.at,
    note.crashes,
    note.progress,
    note.intent,
    note.stoppedToken,
    note.holders,
    note.logged.map(({ id, log }) => [id, log]),
    note.hasQueue,
    note.closing,
    note.stoppedHolders,
    note.rolledBack,
  ];
}

/** Whether the run with this token was stopped. New input may have started and stopped other runs since. */
export function wasStopped(threadId: string, head: Head, token: string): boolean {
  const { outcome, stoppedHolders } = noteOf(threadId, head);
  return outcome === "stopped" || stoppedHolders.includes(markOf(token));
}

/** The end of a token is its random part. */
function markOf(token: string): string {
  return token.slice(-8);
}

export function withHolder(holders: readonly string[], token: string): string[] {
  return [...new Set([markOf(token), ...holders])].slice(0, REMEMBERED_HOLDERS);
}

/** Whether the run with this token holds the thread, or has lately. */
export function hasHeld(threadId: string, head: Head, token: string): boolean {
  return noteOf(threadId, head).holders.includes(markOf(token));
}
