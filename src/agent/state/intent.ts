import { START } from "@langchain/langgraph/web";
import { resolvePending } from "../../codec/data.js";
import type { LoggedRun, RunNote } from "../../runs/note.js";
import type { RunChange, StoredRun } from "../../runs/record.js";
import { discardLatest, type Head, planWrites, type WritesPut } from "../../threads/index.js";
import type { StreamOptions } from "../background/events.js";
import { CALLER_TASK, type RunContext } from "../graph.js";
import type { Answer } from "./answers.js";
import type { Breakpoints, BreakpointState } from "./breakpoints.js";
import { type Step, stepOf } from "./steps.js";

/** New input, and the checkpoint to fork from, if any. */
export interface Input {
  readonly input: unknown;
  readonly from: object;
}

export interface Start extends Input {
  /** The thread's last checkpoint when the input was stored. */
  readonly after: string | undefined;
}

/** A run that streams into an event log. */
export interface BackgroundRun extends LoggedRun {
  readonly stream: StreamOptions;
  /** The first commit that is its own, and not part of closing the run before it. */
  readonly since: number;
}

/** Input that waits until the run before it has been finished or closed. */
export interface QueuedInput extends Input {
  readonly breakpoints?: Breakpoints | undefined;
  readonly run?: BackgroundRun | undefined;
  readonly superseded?: boolean | undefined;
  readonly rollsBack?: boolean | undefined;
}

/** Writes by the caller to a root checkpoint. A later write with the same index replaces an earlier one. */
export interface CallerWrites {
  readonly checkpointId: string;
  readonly writes: readonly (readonly [index: number, channel: string, value: unknown])[];
}

/** What a run was asked to do. It is stored before the run starts, and these field names are part of the format. */
export interface Intent extends BreakpointState {
  /** Input that the graph has yet to be given. */
  readonly start?: Start | undefined;
  /** Input that is in a checkpoint, but that no step has used. `updateState` would drop it, so it is kept here too. */
  readonly checkpointed?: { readonly start: Start; readonly checkpointId: string } | undefined;
  readonly answers: readonly Answer[];
  /** Takes back the state change that came with some answers, should they be refused. */
  readonly undo?: (CallerWrites & { readonly answerIds: readonly string[] }) | undefined;
  readonly run?: BackgroundRun | undefined;
  /** Whether the run is to be closed and not finished, as when it must make way for the queued input. */
  readonly superseded?: boolean | undefined;
  /** Whether closing it removes all that it has written. */
  readonly rollsBack?: boolean | undefined;
  readonly queued?: readonly QueuedInput[] | undefined;
}

/** How a call leaves the thread. All of it is stored in one commit. */
export interface Outcome {
  /** Without one, the stored intent stays. */
  readonly intent?: Intent | undefined;
  readonly note?: RunNote | undefined;
  readonly writes?: CallerWrites | undefined;
  /** The id of the latest checkpoint, if that is to be removed. */
  readonly discard?: string | undefined;
  /** Any other change to the thread. */
  readonly plan?: RunChange["plan"];
}

async function encodeWrites({ values }: RunContext, { checkpointId, writes }: CallerWrites): Promise<WritesPut> {
  const encoded = writes.map(
    async ([index, channel, value]) => [index, channel, await resolvePending(values.dump(value, channel))] as const,
  );
  return { ns: "", id: checkpointId, taskId: CALLER_TASK, taskPath: "", writes: await Promise.all(encoded) };
}

/** The runs with a log among those that an intent holds, in the order in which they run. */
export function loggedRuns({ run, queued = [] }: Intent): BackgroundRun[] {
  return [run, ...queued.map((each) => each.run)].filter((each) => each !== undefined);
}

export async function encodeOutcome(context: RunContext, outcome: Outcome): Promise<RunChange> {
  const { note, discard } = outcome;
  if (!outcome.intent) return { note, plan: outcome.plan };
  const { checkpointed, ...rest } = outcome.intent;
  const intent = { ...rest, start: rest.start ?? checkpointed?.start };
  const isEmpty = Object.values(intent).every((field) => !field || (Array.isArray(field) && field.length === 0));
  const writes = outcome.writes && (await encodeWrites(context, outcome.writes));
  return {
    note,
    intent: isEmpty ? null : await resolvePending(context.values.dump(intent, "input")),
    pendingInput: rest.start ? true : checkpointed?.checkpointId,
    async plan(tx) {
      await outcome.plan?.(tx);
      if (writes) planWrites(tx, [writes]);
      if (discard !== undefined) await discardLatest(tx, discard);
    },
  };
}

/** Works out how far the stored input has come. Anyone may have changed the thread since, as `updateState` does. */
async function progressOf(
  context: RunContext,
  head: Head,
  start: Start,
): Promise<Pick<Intent, "start" | "checkpointed">> {
  const { latest } = head.history;
  const pending = head.lease?.pendingInput;
  const again = { start: { ...start, after: latest } };
  if (pending === true || start.after === latest) return again;
  if (pending === undefined) return {};
  if (pending === latest) return { checkpointed: { start, checkpointId: pending } };

  const stored = await context.threads.getCheckpoint(context.threadId, "", pending);
  if (!stored?.values.some(([channel]) => channel === START)) return {};
  const { tasks, finished } = await stepOf(context, stored, context.graph);
  return tasks.some(({ id }) => finished.has(id)) ? {} : { start: { ...again.start, from: {} } };
}

/** What is left to do of a stored intent. */
export async function decodeIntent(context: RunContext, run: StoredRun, root: Step | undefined): Promise<Intent> {
  const [stored] = (await context.values.load([run.intent])) as [Intent | undefined];
  if (!stored) return { answers: [] };
  const { start, answers, ...rest } = stored;
  return {
    ...rest,
    ...(start && (await progressOf(context, run.head, start))),
    answers: answers.filter(({ id }) => root?.interrupts.some(({ interrupt }) => interrupt.id === id)),
  };
}
