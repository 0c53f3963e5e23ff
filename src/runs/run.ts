import type { CheckpointErrorCode } from "../base/errors.js";

// The record of a run, and its state machine. Nothing here does I/O. `change.ts` stores what `next` returns.

/**
 * - `queued`: it waits for its turn.
 * - `running`: it has the thread. If the process that holds the thread is dead, the run has crashed.
 * - `waiting`: it has the thread, and waits for a time or an event. No process holds it.
 * - `stopping`: it has the thread and is cancelled. Whoever holds the thread, or takes it next, completes the cancel.
 * - `ended`: it has its outcome, and never changes again.
 */
type Phase = "queued" | "running" | "waiting" | "stopping" | "ended";

/** `interrupted` waits for a person, and `paused` stands at a breakpoint. A later run continues either. */
export type Outcome = "finished" | "interrupted" | "paused" | "failed" | "cancelled" | "rolledBack";

/**
 * What a cancel asks for, the weakest first.
 * - `stop` leaves the graph where it stands, to be resumed.
 * - `close` drops its remaining work, and keeps its input and the words that it has streamed.
 * - `rollback` removes all that it has written.
 */
const CANCELS = ["stop", "close", "rollback"] as const;
export type Cancel = (typeof CANCELS)[number];

/** What a new run does if the thread is busy. */
export type Strategy = "enqueue" | "reject" | "interrupt" | "rollback";

export interface RunError {
  readonly name: string;
  readonly message: string;
  /** Set if it was a `CheckpointError`. */
  readonly code?: CheckpointErrorCode | undefined;
}

/** What is known of a run before it is stored. */
export interface NewRun {
  readonly id: string;
  /** The name or the fingerprint of its graph. */
  readonly graph: string;
  /** Whether its config is stored, so that any server can run it. Otherwise only its caller has the config. */
  readonly served: boolean;
  readonly strategy: Strategy;
  /** Whether its caller gets only a value or a stream, or its events go to a log that anyone can read. */
  readonly output: "value" | "stream" | "log";
  /** The engine that holds the run or waits to. Absent once that engine is known to be dead. */
  readonly owner: string | undefined;
  /** Whether the application is to be told of its end. */
  readonly isReported?: boolean | undefined;
  /** Whether its nodes were given values that are not stored, such as a `context`. */
  readonly needsConfig?: boolean | undefined;
  /** When its wait is over. A run that time has started or continued stays due, since no client would notice its crash. */
  readonly due?: number | undefined;
}

export interface Run extends NewRun {
  /** Runs are numbered in the order of their arrival. It is also the number of its event log. */
  readonly number: number;
  readonly createdAt: number;
  readonly updatedAt: number;
  readonly phase: Phase;
  readonly cancel?: Cancel | undefined;
  /** The commit in which it started. */
  readonly since?: number | undefined;
  /** How often it has been recovered at the same `progress`. */
  readonly crashes?: number | undefined;
  readonly progress?: number | undefined;
  readonly outcome?: Outcome | undefined;
  readonly error?: RunError | undefined;
  /** The thread's latest checkpoint when it ended, if it had started. */
  readonly checkpoint?: string | undefined;
  /** The commit in which it ended. Later writes to that checkpoint are another run's. */
  readonly until?: number | undefined;
}

export type Transition =
  /** It takes its turn. */
  | { readonly type: "start"; readonly owner: string; readonly since: number }
  /** An engine takes it over from a dead holder. */
  | { readonly type: "recover"; readonly owner: string; readonly progress: number }
  /** It lets go of the thread until `due`, or without that until an event comes. */
  | { readonly type: "wait"; readonly due: number | undefined }
  | { readonly type: "wake"; readonly owner: string }
  /** Its owner is dead, so that anyone may start it. */
  | { readonly type: "orphan" }
  /** `keepsInput` makes a queued run take its turn, only to store its input. `error` is why its input was refused. */
  | { readonly type: "cancel"; readonly cancel: Cancel; readonly keepsInput?: boolean; readonly error?: RunError }
  /** `completes` is the strongest cancel that this ending satisfies. */
  | {
      readonly type: "end";
      readonly outcome: Outcome;
      readonly error?: RunError | undefined;
      readonly checkpoint?: string | undefined;
      readonly until?: number | undefined;
      readonly completes?: Cancel | undefined;
    };

function strength(cancel: Cancel | undefined): number {
  return cancel === undefined ? -1 : CANCELS.indexOf(cancel);
}

/** How often the run has crashed at this point, the present crash included. */
export function crashesAt(run: Run, progress: number): number {
  return run.progress === progress ? (run.crashes ?? 0) + 1 : 1;
}

function changesOf(run: Run, transition: Transition, time: number): Partial<Run> | undefined {
  const isQueued = run.phase === "queued";
  switch (transition.type) {
    case "start": {
      const { owner, since } = transition;
      return isQueued ? { phase: run.cancel ? "stopping" : "running", owner, since } : undefined;
    }
    case "recover": {
      const { owner, progress } = transition;
      const phase = run.cancel ? "stopping" : "running";
      return isQueued ? undefined : { phase, owner, progress, crashes: crashesAt(run, progress) };
    }
    case "wait":
      return isQueued || run.cancel
        ? undefined
        : { phase: "waiting", due: transition.due, crashes: undefined, progress: undefined };
    case "wake":
      return run.phase === "waiting" ? { phase: "running", owner: transition.owner, due: time } : undefined;
    case "orphan":
      return isQueued ? { owner: undefined } : undefined;
    case "cancel": {
      const { cancel, keepsInput, error } = transition;
      if (strength(cancel) <= strength(run.cancel)) return undefined;
      if (!isQueued) return { phase: "stopping", cancel, error, ...(run.phase === "waiting" && { due: time }) };
      if (cancel === "rollback") return { phase: "ended", cancel, outcome: "rolledBack" };
      return keepsInput || run.cancel ? { cancel } : { phase: "ended", cancel, outcome: "cancelled" };
    }
    case "end": {
      const { outcome, error, checkpoint, until, completes } = transition;
      // A cancel that was accepted is carried out, even if the graph came to its end first.
      if (!isQueued && strength(run.cancel) > strength(completes)) return undefined;
      return { phase: "ended", outcome, error, checkpoint, until };
    }
  }
}

/** The record after a transition, or the same object if the transition does not apply to it. */
export function next(run: Run, transition: Transition, time: number): Run {
  const changes = run.phase === "ended" ? undefined : changesOf(run, transition, time);
  return changes ? { ...run, ...changes, updatedAt: time } : run;
}
