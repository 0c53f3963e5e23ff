import { optionsOf, requireDelay } from "../../src/base/arguments.js";
import { invalidArgument } from "../../src/base/errors.js";
import { type RunSupervisor, type SupervisorState, supervisorStateOf } from "../../src/langgraph/supervision.js";
import { DurableObjectBackend } from "./backend.js";
import type { DurableObjectSaver } from "./saver.js";
import { type AlarmStorage, earliest, SharedAlarm } from "./shared-alarm.js";

/** Where the platform does not say which time has rung, an alarm this close to ours is taken for ours. */
const CLOSE_MS = 1000;
/** The longest that a change made straight on the storage goes unnoticed during a run. */
const WATCH_MS = 1000;

export interface RecoveryAlarmOptions {
  /** How often the object wakes while a run is unfinished, and so the longest that a crashed one waits. Default: 10,000. */
  readonly intervalMs?: number | undefined;
  /** Another scheduler, in place of the alarm. It must call `start()` at the time that it is given. */
  readonly schedule?: ((time: Date) => unknown) | undefined;
}

export interface RecoveryAlarm {
  /** Call it from the object's `alarm(info)`. It calls `own` if the application's alarm is due. */
  alarm(info?: { readonly scheduledTime?: number }, own?: () => unknown): Promise<void>;
  /** Starts to recover every crashed run, and does not wait for the runs. Call it from another scheduler. */
  start(): Promise<void>;
  /** Recovers every crashed run now, and resolves when they have ended. */
  run(): Promise<void>;
  /** The application's alarm, as `ctx.storage` would have it if it were the only one. */
  getAlarm(): Promise<number | null>;
  setAlarm(time: number | Date): Promise<void>;
  deleteAlarm(): Promise<void>;
}

class Recovery implements RecoveryAlarm, RunSupervisor {
  readonly #state: SupervisorState;
  readonly #alarm: SharedAlarm;
  readonly #recover: (threadId: string, scope?: string) => unknown;
  readonly #intervalMs: number;
  readonly #schedule: RecoveryAlarmOptions["schedule"];
  /** Calls in this instance that have a thread, or are about to take one. */
  #calls = 0;
  #watch: ReturnType<typeof setInterval> | undefined;
  /** Wake-ups that were replaced once due. One may have rung, in a handler that has yet to call us. */
  readonly #lapsed = new Set<number>();
  /** When the other scheduler will call next, as far as this instance knows. */
  #scheduled = 0;
  /** All that was due by this time has been started. */
  #lookedAt = 0;
  /** The application's time that has rung, or stands in for one that has. It no longer counts as set. */
  #served: number | undefined;
  /** Present while the application's handler runs. */
  #handler: { displaced: boolean } | undefined;
  #turn: Promise<unknown> = Promise.resolve();

  constructor(
    state: SupervisorState,
    storage: AlarmStorage,
    recover: (threadId: string, scope?: string) => unknown,
    options: RecoveryAlarmOptions,
  ) {
    this.#state = state;
    this.#alarm = new SharedAlarm(storage, state);
    this.#recover = recover;
    this.#intervalMs = requireDelay(options.intervalMs ?? 10_000, "intervalMs");
    this.#schedule = options.schedule;
    // A call updates the wake-up at its end, but sync and deletions are no calls.
    state.onDue(() => this.#calls === 0 && void this.#update().catch(console.error));
  }

  /** The wake-up is set before a run's first commit, so no crash finds it unset. */
  async beforeRun(): Promise<() => Promise<void>> {
    // Nothing tells us when the application sets the alarm straight on the storage, which replaces our wake-up.
    if (this.#calls++ === 0 && !this.#schedule) {
      const everyMs = Math.min(WATCH_MS, this.#intervalMs / 4);
      this.#watch = setInterval(() => void this.#reclaim().catch(console.error), everyMs);
    }
    const end = async (): Promise<void> => {
      if (--this.#calls === 0 && this.#watch !== undefined) clearInterval(this.#watch);
      // The worst that a failure here leaves is one needless wake-up.
      await this.#update().catch(() => {});
    };
    await this.#update().catch(async (error: unknown) => {
      await end();
      throw error;
    });
    return end;
  }

  async alarm(info?: { readonly scheduledTime?: number }, own?: () => unknown): Promise<void> {
    const stored = await this.#inTurn(() => this.#state.readClaims());
    const due = stored?.application !== undefined && stored.application <= Date.now();
    const [rung, tolerance] = info?.scheduledTime === undefined ? [Date.now(), CLOSE_MS] : [info.scheduledTime, 0];
    const ours = [(stored && earliest(stored)) ?? -Infinity, ...this.#lapsed];
    const foreign = ours.every((time) => Math.abs(rung - time) > tolerance);
    this.#lapsed.clear();
    this.#lookedAt = Date.now();
    // A foreign time replaced the application's earlier one, which must not ring later.
    this.#served = due || (foreign && info?.scheduledTime !== undefined) ? stored?.application : undefined;
    this.#alarm.ringing = true;
    try {
      if (due || foreign) {
        this.#handler = { displaced: false };
        await own?.();
        this.#handler = undefined;
      }
      await this.#update();
    } catch (error) {
      await this.#update();
      throw error;
    } finally {
      this.#alarm.ringing = false;
      this.#handler = this.#served = undefined;
      // Not awaited: no other alarm can ring until this handler returns, and a run may take minutes.
      this.#recoverAll().catch(console.error);
    }
  }

  async start(): Promise<void> {
    await this.#renewWakeUp();
    this.#recoverAll().catch(console.error);
  }

  async run(): Promise<void> {
    await this.#renewWakeUp();
    await this.#recoverAll();
  }

  async getAlarm(): Promise<number | null> {
    const { application } = await this.#inTurn(() => this.#alarm.read());
    return application === this.#served ? null : (application ?? null);
  }

  async setAlarm(time: number | Date): Promise<void> {
    const ms = Math.ceil(Number(time));
    if (!(Number.isSafeInteger(ms) && ms > 0))
      throw invalidArgument("setAlarm takes a Date, or a time in milliseconds.");
    await this.#update(() => ms);
  }

  deleteAlarm(): Promise<void> {
    return this.#update(() => undefined);
  }

  /** The other scheduler's request is used up by the call that it makes. */
  #renewWakeUp(): Promise<void> {
    this.#scheduled = 0;
    this.#lookedAt = Date.now();
    return this.#update();
  }

  async #reclaim(): Promise<void> {
    if (await this.#inTurn(() => this.#alarm.displaced())) await this.#update();
  }

  async #recoverAll(): Promise<void> {
    const runs: Promise<unknown>[] = [];
    const seen = new Set<string>();
    for (const threads of [this.#state.activeThreads(), this.#state.dueThreads(this.#lookedAt)]) {
      for await (const thread of threads) {
        if (seen.has(JSON.stringify(thread))) continue;
        seen.add(JSON.stringify(thread));
        // A run's error is kept in its thread's status, and must not stop the others.
        runs.push((async () => this.#recover(...thread))().catch(console.error));
      }
    }
    await Promise.all(runs);
  }

  /** Brings the wake-up in line with the runs, and with a change to the application's time. */
  #update(change?: () => number | undefined): Promise<void> {
    return this.#inTurn(async () => {
      const needed = this.#calls > 0 || !(await this.#state.activeThreads().next()).done;
      const due = await this.#state.nextDue(this.#lookedAt, this.#intervalMs);
      const next = Date.now() + this.#intervalMs;
      const wakeAt = (time: number): number =>
        Math.min(needed ? time : Infinity, Math.max(due ?? Infinity, Date.now() + 1));
      const isScheduled = this.#scheduled > Date.now() && this.#scheduled <= wakeAt(next);
      if (this.#schedule && wakeAt(next) < Infinity && !isScheduled) {
        const time = wakeAt(next);
        await this.#schedule(new Date(time));
        this.#scheduled = time;
      }
      if (this.#schedule && !change) return;
      const read = await this.#alarm.read();
      const hasLapsed = read.recovery !== undefined && read.recovery <= Date.now();
      if (hasLapsed) this.#lapsed.add(read.recovery as number);
      const wanted = wakeAt(hasLapsed ? next : Math.min(read.recovery ?? next, next));
      const recovery = wanted < Infinity && !this.#schedule ? wanted : undefined;
      let application = change ? change() : read.application === this.#served ? undefined : read.application;
      // Setting the alarm cancels the platform's own retry of a handler that throws or dies, so a time stands in for it.
      if (this.#handler && recovery !== undefined) this.#handler.displaced = true;
      if (this.#handler?.displaced && application === undefined) application = this.#served = next;
      await this.#alarm.write({ recovery, application });
    });
  }

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#turn.then(work);
    this.#turn = result.catch(() => {});
    return result;
  }
}

/**
 * Finishes a Durable Object's crashed runs, and starts what is due, with no request arriving. Create it with the object,
 * before any run, and call its `alarm` from the object's. It shares the alarm with the application.
 * One alarm serves all scopes: give it a saver without a scope, and `recover` gets the scope of each thread.
 *
 * @example
 * recovery = recoveryAlarm(this.saver, (threadId) => durableThread(this.graph, threadId).recover());
 * alarm(info?: AlarmInvocationInfo) {
 *   return this.recovery.alarm(info, () => this.sendDigest());
 * }
 */
export function recoveryAlarm(
  saver: DurableObjectSaver,
  recover: (threadId: string, scope?: string) => unknown,
  options?: RecoveryAlarmOptions,
): RecoveryAlarm;
export function recoveryAlarm(
  saver: DurableObjectSaver,
  recover: (threadId: string) => unknown,
  options?: RecoveryAlarmOptions,
): RecoveryAlarm;
export function recoveryAlarm(
  saver: DurableObjectSaver,
  recover: (threadId: string, scope?: string) => unknown,
  options: RecoveryAlarmOptions = {},
): RecoveryAlarm {
  const checked = optionsOf(options, "recoveryAlarm", { intervalMs: true, schedule: true });
  const state = supervisorStateOf(saver, "The first argument of recoveryAlarm");
  const { backend } = state;
  if (!(backend instanceof DurableObjectBackend) || typeof recover !== "function") {
    throw invalidArgument("recoveryAlarm takes a DurableObjectSaver, and a function that recovers a thread by its id.");
  }
  const recovery = new Recovery(state, backend.storage, recover, checked);
  backend.locks.supervisor = recovery;
  return recovery;
}
