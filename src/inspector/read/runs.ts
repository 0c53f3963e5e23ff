import { unlessDamaged } from "../../base/errors.js";
import type { SaverCore } from "../../langgraph/core.js";
import { listSchedules, type Run, runsIn, type Schedule, type StoredRun, unusedEventNames } from "../../runs/index.js";
import { type Head, isRunning, readTuple, type ThreadStore } from "../../threads/index.js";
import { type Activity, type OpenTask, PAGE, type RunRow, type ScheduleRow } from "../api.js";
import { clip } from "../format.js";
import { itemsOf } from "./shapes.js";
import { describePause, openTasks, openTuple } from "./tasks.js";

/** No thread has more, but a store may have any number of crons without a thread. */
const MAX_SCHEDULES = 500;

/** A run's outcome or its phase, or "crashed". */
export async function stateOfRun(threads: ThreadStore, threadId: string, head: Head, run: Run): Promise<string> {
  if (run.outcome) return run.outcome === "rolledBack" ? "rolled back" : run.outcome;
  const { locks } = threads.backend;
  // Outside its Durable Object, nothing shows whether the holder of a lock is alive.
  const canTell = locks !== undefined || head.lease?.ttlMs !== 0 || head.lease.token === undefined;
  const isDead = run.phase === "running" && canTell && !(await isRunning(locks, threadId, head));
  return isDead ? "crashed" : run.phase;
}

function runRowOf({ run, interrupts }: StoredRun, state: string): RunRow {
  const { number, id, createdAt, updatedAt, error } = run;
  return {
    number,
    id,
    state,
    createdAt,
    updatedAt,
    due: run.phase === "waiting" ? run.due : undefined,
    error: error && clip(`${error.name}: ${error.message}`, 500),
    interrupts:
      clip(
        itemsOf(interrupts)
          .map((pause) => describePause(pause).summary)
          .join("; "),
        500,
      ) || undefined,
  };
}

function scheduleRowOf({ id, due, json }: Schedule): ScheduleRow {
  const { kind, schedule, timezone } = JSON.parse(json) as { kind: string; schedule?: string; timezone?: string };
  const summary =
    kind === "cron" ? `Cron ${schedule} ${timezone ?? "UTC"}` : kind === "run" ? "Delayed run" : "Deletes the thread";
  return { id, summary, due };
}

export async function schedulesOf({ records }: SaverCore, threadId: string): Promise<Schedule[]> {
  const schedules: Schedule[] = [];
  for await (const schedule of listSchedules(records, threadId)) if (schedules.push(schedule) === MAX_SCHEDULES) break;
  return schedules;
}

export async function readActivity(core: SaverCore, threadId: string): Promise<Activity> {
  const { threads, values } = core;
  const stored = await threads.read(threadId, async (snapshot) => {
    // The runs may explain a thread whose latest checkpoint is lost.
    const latest = await unlessDamaged(readTuple(snapshot, "", undefined));
    return { latest, runs: await runsIn(snapshot, threadId), head: snapshot.head };
  });
  const schedules = (await schedulesOf(core, threadId)).map(scheduleRowOf);
  if (!stored) return { open: [], runs: [], schedules };
  const { latest, runs, head } = stored;
  const rows = runs.map(async (each) => runRowOf(each, await stateOfRun(threads, threadId, head, each.run)));
  const events = (await unusedEventNames(core.records, threadId, PAGE)).map(
    (name): OpenTask => ({ kind: "event", summary: `${name} has come, and no wait has used it` }),
  );
  return {
    open: [...(latest ? openTasks(await openTuple(values, latest)) : []), ...events],
    runs: (await Promise.all(rows)).reverse(),
    schedules,
  };
}
