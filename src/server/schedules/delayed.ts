import { uuidv7 } from "uuidv7";
import { now } from "../../base/clock.js";
import {
  type Engine,
  type Order,
  type RunError,
  type RunInfo,
  ScheduleChangedError,
  type StoredSchedule,
} from "../../engine/index.js";
import { type Delayed, jobOf, scheduleOf } from "./stored.js";

// A run with `after_seconds` is a schedule until its time. Clients see it as a pending run, under the id that it will have.

export interface Delay {
  readonly ms: number;
  readonly body: Delayed["body"];
}

function infoOf(schedule: Pick<StoredSchedule, "id" | "threadId">, { shown, createdAt, key, body }: Delayed): RunInfo {
  const { id, threadId } = schedule;
  const record = {
    served: true,
    output: "log",
    owner: undefined,
    phase: "queued",
    number: 0,
    incarnation: "",
  } as const;
  return { ...shown, ...record, id, threadId, createdAt, updatedAt: createdAt, key, delayed: { input: body.input } };
}

function delayedIn(schedules: readonly StoredSchedule[]): [StoredSchedule, Delayed][] {
  return schedules.flatMap((schedule) => {
    const job = jobOf(schedule);
    return job.kind === "run" ? [[schedule, job]] : [];
  });
}

/** The delayed runs among a thread's schedules, oldest first. */
export function delayedRuns(schedules: readonly StoredSchedule[]): RunInfo[] {
  return delayedIn(schedules)
    .map((each) => infoOf(...each))
    .sort((a, b) => a.createdAt - b.createdAt);
}

export async function delayRun(engine: Engine, threadId: string, order: Order, { ms, body }: Delay): Promise<RunInfo> {
  const { graph, strategy, metadata, extra, key, request } = order;
  const { user, assistantId, stream } = request;
  const shown = { graph, strategy, metadata, extra, assistantId, stream };
  const job: Delayed = { kind: "run", user, body, createdAt: now(), key, shown };
  const to = scheduleOf(uuidv7(), threadId, now() + ms, job);
  await engine.schedules.store({ to }, key && { head: order.seen });
  return infoOf(to, job);
}

/** Leaves the record of a delayed run that will not start. */
export function endDelayed(
  engine: Engine,
  schedule: StoredSchedule,
  { shown, user }: Delayed,
  how: { readonly error: RunError } | "close" | "rollback",
): Promise<void> {
  const { assistantId, stream, ...fields } = shown;
  const { graphs } = engine.host;
  // A deploy may have removed its graph, and the record needs one.
  const graph = graphs.has(fields.graph) ? fields.graph : ([...graphs.keys()][0] as string);
  const request = { input: null, onUnfinished: "supersede", user, assistantId, stream } as const;
  return engine.schedules.end(schedule, { ...fields, graph, request }, how);
}

/** As the engine's `cancel`, for the thread's delayed runs too. */
export async function cancelRuns(
  engine: Engine,
  threadId: string,
  picks: (run: Pick<RunInfo, "id" | "phase">) => boolean,
  action: "close" | "rollback",
): Promise<Pick<RunInfo, "cancel" | "outcome">[]> {
  // These go first, or one that is held back would start as soon as the run before it is cancelled.
  const ended: Pick<RunInfo, "cancel" | "outcome">[] = [];
  for (const [schedule, job] of delayedIn(await engine.schedules.timed(threadId))) {
    if (!picks(infoOf(schedule, job))) continue;
    try {
      await endDelayed(engine, schedule, job, action);
      ended.push({ cancel: action });
    } catch (error) {
      // It has just started, and is cancelled below.
      if (!(error instanceof ScheduleChangedError)) throw error;
    }
  }
  return [...ended, ...(await engine.cancel(threadId, picks, action))];
}

/** Cancels one run. A live one is tried first, since its client reads the thread without waiting for the cancel. */
export async function cancelRun(
  engine: Engine,
  threadId: string,
  runId: string,
  action: "close" | "rollback",
): Promise<Pick<RunInfo, "cancel" | "outcome"> | undefined> {
  const picks = ({ id }: Pick<RunInfo, "id">): boolean => id === runId;
  const [live] = await engine.cancel(threadId, picks, action);
  return live ?? (await cancelRuns(engine, threadId, picks, action))[0];
}
