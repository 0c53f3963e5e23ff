import { START } from "@langchain/langgraph/web";
import { type Data, Node } from "../../codec/data.js";
import { RECORD } from "../../codec/tags.js";
import { checkpointIdOf } from "../../langgraph/tuples.js";
import { CALLER_TASK } from "../../pregel/index.js";
import type { RunChange, StoredThread } from "../../runs/index.js";
import { type Head, planWrites } from "../../threads/index.js";
import { dump, load, type RunContext } from "../context.js";
import type { Words } from "../events/drafts.js";
import { StoredLog } from "../events/stored.js";
import type { RunRequest } from "../request.js";
import type { Answer } from "./answers.js";
import type { Breakpoints, BreakpointState } from "./breakpoints.js";
import { usableFields } from "./plan-shape.js";
import { type Step, stepOf } from "./steps.js";

/** New input, and the checkpoint to fork from, if any. */
export interface Input {
  readonly input: unknown;
  readonly from: object;
  /** The commit that stored it, which shows whether sync can have given it to another store. */
  readonly commit?: number | undefined;
}

export interface Start extends Input {
  /** The thread's last checkpoint when the input was stored. */
  readonly after: string | undefined;
}

/** Input that the graph gets once what stands before it has been closed. */
export interface NextInput extends Input {
  readonly breakpoints?: Breakpoints | undefined;
  readonly sent?: number | undefined;
}

/** Writes by the caller to a root checkpoint. A later write with the same index replaces an earlier one. */
export interface CallerWrites {
  readonly checkpointId: string;
  readonly writes: readonly (readonly [index: number, channel: string, value: unknown])[];
}

/**
 * What the graph is to be given, worked out from a run's request when the run starts. What a run leaves of its plan
 * stays for the run that continues or closes its work. These field names are part of the stored format.
 */
export interface Plan extends BreakpointState {
  /** Input that the graph has yet to be given. */
  readonly start?: Start | undefined;
  /** Input that is in a checkpoint, but that no step has used. `updateState` would drop it, so it is kept here too. */
  readonly checkpointed?: { readonly start: Start; readonly checkpointId: string } | undefined;
  readonly answers: readonly Answer[];
  /** The interrupts that the current run was started to answer. */
  readonly answered?: readonly string[] | undefined;
  /** Takes back the state change that came with some answers, should they be refused. */
  readonly undo?: (CallerWrites & { readonly answerIds: readonly string[] }) | undefined;
  /** If there is any, the rest of the plan is earlier work, which is closed first. */
  readonly behind?: readonly NextInput[] | undefined;
  /** What the thread was left with before the current run, to put back if that is rolled back. */
  readonly prior?: Plan | undefined;
  /** The words that were being streamed when the work was cut off. */
  readonly words?: Words | undefined;
  /** Takes those words out of the state again, where a failure has put them. */
  readonly shown?: CallerWrites | undefined;
  /** How many of the conversation's last messages are in doubt if the model refuses it. */
  readonly sent?: number | undefined;
  /** Whether the work failed because a service refused the content that it was sent. */
  readonly refused?: boolean | undefined;
  /** If a run has ended before it could fork, the thread's latest checkpoint then. */
  readonly leftAt?: string | undefined;
  /** What the run that time or an event will start takes over from the one that has ended at an interrupt. */
  readonly again?: { readonly request?: RunRequest | undefined; readonly extra?: object | undefined } | undefined;
}

/** What formats 1 and 2 also kept there. */
export interface OldPlan extends Plan {
  readonly run?: OldRun | undefined;
  readonly superseded?: boolean | undefined;
  readonly rollsBack?: boolean | undefined;
  readonly queued?: readonly (NextInput & Pick<OldPlan, "run" | "superseded" | "rollsBack">)[] | undefined;
}

interface OldRun {
  readonly id: string;
  readonly log: number;
  readonly since: number;
  readonly stream: object;
}

export const NO_PLAN: Plan = { answers: [] };

/** Each field is a value of its own, so that sync can pick some even if a serializer has written them. */
export async function dumpPlan(context: Omit<RunContext, "graph">, { checkpointed, ...plan }: Plan): Promise<Data> {
  const fields = Object.entries({ ...plan, start: plan.start ?? checkpointed?.start }).filter(
    ([, field]) => field && !(Array.isArray(field) && field.length === 0),
  );
  if (fields.length === 0) return undefined;
  const values = await Promise.all(fields.map(([, field]) => dump(context, field, "input")));
  return new Node(
    RECORD,
    fields.map(([key]) => key),
    values,
  );
}

export async function loadPlan(context: Omit<RunContext, "graph">, data: Data): Promise<OldPlan> {
  if (!(data instanceof Node && data.tag === RECORD)) {
    return { ...NO_PLAN, ...usableFields(Object.entries((await load(context, data)) ?? {})) };
  }
  const values = await context.values.load(data.values);
  return { ...NO_PLAN, ...usableFields(data.keys?.map((key, i) => [key, values[i]]) ?? []) };
}

/** The checkpoints that its inputs are to fork from. */
export function forksOf({ start, behind = [] }: Plan): string[] {
  return [start ?? [], behind].flat().flatMap(({ from }) => checkpointIdOf({ configurable: { ...from } }) ?? []);
}

/** Gives the step that stores a plan, and any writes by the caller that go with it. */
export async function planStep(
  context: RunContext,
  plan: Plan,
  writes: readonly (CallerWrites | undefined)[] = [],
): Promise<(change: RunChange) => void> {
  const data = await dumpPlan(context, plan);
  const puts = await Promise.all(
    writes
      .flatMap((each) => each ?? [])
      .map(async (each) => ({
        ns: "",
        id: each.checkpointId,
        taskId: CALLER_TASK,
        taskPath: "",
        writes: await Promise.all(
          each.writes.map(
            async ([index, channel, value]) => [index, channel, await dump(context, value, channel)] as const,
          ),
        ),
      })),
  );
  const forks = forksOf(plan);
  return (change) => {
    change.setPlan(data, plan.start ? true : plan.checkpointed?.checkpointId, forks);
    if (puts.length > 0) planWrites(change.tx, puts);
  };
}

/** Works out how far the stored input has come. Anyone may have changed the thread since, as `updateState` does. */
async function progressOf(
  context: RunContext,
  head: Head,
  start: Start,
): Promise<Pick<Plan, "start" | "checkpointed">> {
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

/** Once the thread has gone on, a fork that was stopped would hide those turns. Its input follows them instead. */
function withoutStaleForks({ leftAt, ...plan }: OldPlan, { history }: Head): OldPlan {
  if (leftAt === undefined || leftAt === history.latest) return plan;
  const follow = <T extends Input>(each: T): T[] => (each.input === null ? [] : [{ ...each, from: {} }]);
  return { ...plan, start: plan.start && follow(plan.start)[0], behind: plan.behind?.flatMap(follow) };
}

/** What is left to do of a stored plan. */
export async function remainingPlan(context: RunContext, stored: StoredThread, root: Step | undefined): Promise<Plan> {
  if (stored.plan === undefined) return NO_PLAN;
  const { head, note } = stored;
  const plan = withoutStaleForks(await loadPlan(context, stored.plan), head);
  const { start, answers, run, queued, superseded: _, rollsBack: __, ...rest } = plan;
  // Format 2 left the words of a stopped run in its log.
  const oldWords = run && !note.run && (await new StoredLog(context, run.log).readDrafts()).at(head.history.latest);
  return {
    ...rest,
    ...(start && (await progressOf(context, head, start))),
    ...(queued?.length && { behind: queued.map(({ input, from, breakpoints }) => ({ input, from, breakpoints })) }),
    ...(oldWords && { words: oldWords }),
    answers: answers.filter(({ id }) => root?.interrupts.some(({ interrupt }) => interrupt.id === id)),
  };
}

/** What a run that ends with work left hands on. */
export function leftoverOf(plan: Plan): Plan {
  return { ...plan, prior: undefined, answered: undefined };
}
