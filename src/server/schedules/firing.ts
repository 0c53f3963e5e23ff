import { now } from "../../base/clock.js";
import { CheckpointError } from "../../base/errors.js";
import {
  mayStartAnother,
  type Order,
  runErrorOf,
  ScheduleChangedError,
  type StoredSchedule,
  type ThreadView,
} from "../../engine/index.js";
import { Requester } from "../access.js";
import { specOfBody } from "../classic/request.js";
import type { ServerContext } from "../context.js";
import { publicError } from "../http/errors.js";
import { uuidOf } from "../repeats.js";
import { authorizeRun } from "../run-access.js";
import { orderOf, targetOf } from "../run-order.js";
import { nextTime } from "./cron-time.js";
import { endDelayed } from "./delayed.js";
import { cleanupOf, type Cron, type Delayed, jobOf, scheduleOf } from "./stored.js";

/** How long after its cron's end a firing that is late still starts. */
const LAST_CALL_MS = 60 * 60 * 1000;

type Due = StoredSchedule & { readonly due: number };

/** One time at which a schedule is to start a run. */
class Firing {
  readonly #server: ServerContext;
  readonly #schedule: Due;
  readonly #job: Cron | Delayed;
  readonly #requester: Requester;

  constructor(server: ServerContext, schedule: Due, job: Cron | Delayed) {
    this.#server = server;
    this.#schedule = schedule;
    this.#job = job;
    this.#requester = new Requester(job.user, server.settings);
  }

  /** Resolves to whether the schedule has moved on. `view` is its thread's, if it has one. */
  async start(view?: ThreadView): Promise<boolean> {
    try {
      return await this.#start(view);
    } catch (error) {
      if (error instanceof ScheduleChangedError) return true;
      const { status, message } = publicError(error, () => {});
      // The firing stays due, and is tried again.
      if (status >= 500 || (error instanceof CheckpointError && error.code === "conflict")) throw error;
      this.#server.settings.onError(error);
      return this.#skip(new CheckpointError("refused", message));
    }
  }

  async #start(view: ThreadView | undefined): Promise<boolean> {
    const server = this.#server;
    const { engine } = server;
    const { id, due } = this.#schedule;
    const job = this.#job;
    if (engine.host.leavesToOther(job.kind === "run" ? job.shown.graph : job.body.assistant_id)) return false;
    if (job.kind === "cron" && now() > (job.endTime ?? Infinity) + LAST_CALL_MS)
      return this.#skip(new CheckpointError("refused", "Its cron has ended."));
    const threadId = this.#schedule.threadId || (await uuidOf(["thread", id, due]));
    const spec = { ...specOfBody(job.body, server), createsThread: !view };
    const strategy = view?.isBusy ? spec.strategy : "enqueue";
    if (view && strategy === "enqueue" && engine.schedules.turnAt(view) !== "free") return false;
    if (strategy === "reject")
      return this.#skip(new CheckpointError("thread_busy", "Its thread had another run at its time."));
    const target = targetOf(server, threadId, spec);
    const mayCancel = await authorizeRun(server, this.#requester, target, spec);
    if (strategy !== "enqueue") {
      // It starts at the next look, unless the thread then waits for a person.
      return (
        mayCancel &&
        (await engine.cancel(threadId, () => true, strategy === "rollback" ? strategy : "close")).length > 0
      );
    }
    const thread = view && (await target.thread());
    const assistant = await target.assistant();
    // A delayed run was admitted when it was made.
    if (job.kind === "cron") await this.#requester.admit(threadId, assistant, spec.input);
    const metadata = job.kind === "cron" ? { ...spec.metadata, cron_id: id } : spec.metadata;
    const placed = { engine, threadId, thread, assistant, user: job.user };
    const order: Order = await orderOf(server, placed, { ...spec, metadata });
    if (job.kind === "run")
      return engine.schedules.fire(threadId, id, { ...order, key: job.key }, [{ from: this.#schedule }]);
    const changes = [
      { from: this.#schedule, to: this.#advanced(job) },
      ...(view || job.keepsThreads ? [] : [{ to: cleanupOf(threadId) }]),
    ];
    const hasFired = await engine.schedules.fire(threadId, await uuidOf(["run", id, due]), order, changes);
    if (!view) await engine.recover(threadId);
    return hasFired;
  }

  #advanced(cron: Cron): ReturnType<typeof scheduleOf> {
    const { id, threadId, due } = this.#schedule;
    const fired = { ...cron, firedAt: due };
    return scheduleOf(id, threadId, nextTime(fired), fired);
  }

  async #skip(why: CheckpointError): Promise<true> {
    const { engine } = this.#server;
    const [from, job] = [this.#schedule, this.#job];
    const skipping =
      job.kind === "run"
        ? endDelayed(engine, from, job, { error: runErrorOf(why) })
        : engine.schedules.store({ from, to: this.#advanced(job) });
    await skipping.catch((error: unknown) => error instanceof ScheduleChangedError || Promise.reject(error));
    return true;
  }
}

/** The schedules that a server is starting, so that it does not ask the application about one twice. */
const starting = /* @__PURE__ */ new WeakMap<ServerContext, Map<string, Promise<boolean>>>();

function start(server: ServerContext, schedule: Due, job: Cron | Delayed, view?: ThreadView): Promise<boolean> {
  const own = starting.get(server) ?? new Map<string, Promise<boolean>>();
  const key = `${schedule.id} ${schedule.due}`;
  // One that fails stays due, and holds up no other.
  const onError = (error: unknown): false => (server.settings.onError(error), false);
  const firing =
    own.get(key) ??
    new Firing(server, schedule, job)
      .start(view)
      .catch(onError)
      .finally(() => own.delete(key));
  starting.set(server, own.set(key, firing));
  return firing;
}

/** Starts the first of a thread's schedules that is due by then and can start. Resolves to whether there may be more to do. */
export async function startDue(server: ServerContext, threadId: string, time: number): Promise<boolean> {
  const { engine } = server;
  const view = await engine.view(threadId, undefined, false);
  const all = await engine.schedules.timed(threadId);
  const turn = engine.schedules.turnAt(view);
  for (const schedule of all.filter(({ due }) => due <= time)) {
    const job = jobOf(schedule);
    if (job.kind !== "cleanup" && (await start(server, schedule, job, view))) return true;
    if (job.kind === "cleanup" && turn === "free") return engine.deleteThread(threadId).then(() => false);
  }
  if (turn === "held" || all.length === 0) await engine.schedules.hold(view, all);
  return false;
}

/** Starts the crons without a thread that are due by then. */
export async function startThreadless(server: ServerContext, time: number): Promise<void> {
  const firings: Promise<unknown>[] = [];
  for (const schedule of (await server.engine.schedules.timed("")).filter(({ due }) => due <= time)) {
    const firing = start(server, schedule, jobOf(schedule) as Cron);
    firings.push(firing);
    if (!(await mayStartAnother(server.core.threads, firing))) break;
  }
  await Promise.all(firings);
}
