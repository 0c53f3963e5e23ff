import { requireDelay } from "../../src/engine/backoff.js";
import type { Records } from "../../src/engine/records.js";
import { activeRuns, RUN_GUARDS } from "../../src/engine/runs.js";
import { invalidArgument } from "../../src/errors.js";
import { internalsOf } from "../../src/langgraph/internals.js";
import { DurableObjectBackend } from "./backend.js";
import type { DurableObjectSaver } from "./saver.js";
import { type AlarmStorage, type Claims, earliest, SharedAlarm } from "./shared-alarm.js";

/** Where the platform does not say which time has rung, an alarm this close to ours is taken for ours. */
const CLOSE_MS = 1000;

export interface RecoveryAlarmOptions {
  /** How often the object wakes while a run is unfinished, and so the longest that a crashed one waits. Default: 10,000. */
  readonly intervalMs?: number | undefined;
  /** Another scheduler, in place of the alarm. It must call `run()` at the time that it is given. */
  readonly schedule?: ((time: Date) => unknown) | undefined;
}

export interface RecoveryAlarm {
  /** Call it from the object's `alarm(info)`. It calls `own` if the application's alarm is due. */
  alarm(info?: { readonly scheduledTime?: number }, own?: () => unknown): Promise<void>;
  /** Recovers every crashed run now, and resolves when they have ended. */
  run(): Promise<void>;
  /** The application's alarm, as `ctx.storage` would have it if it were the only one. */
  getAlarm(): Promise<number | null>;
  setAlarm(time: number | Date): Promise<void>;
  deleteAlarm(): Promise<void>;
}

class Recovery implements RecoveryAlarm {
  readonly #records: Records;
  readonly #alarm: SharedAlarm;
  readonly #recover: (threadId: string) => unknown;
  readonly #intervalMs: number;
  readonly #schedule: RecoveryAlarmOptions["schedule"];
  /** Calls in this instance that have a thread, or are about to take one. */
  #calls = 0;
  /** When the other scheduler will call next, as far as this instance knows. */
  #scheduled = 0;
  /** The application's time that is being served, and so no longer counts as set. */
  #serving: number | undefined;
  #turn: Promise<unknown> = Promise.resolve();

  constructor(
    records: Records,
    storage: AlarmStorage,
    recover: (id: string) => unknown,
    options: RecoveryAlarmOptions,
  ) {
    this.#records = records;
    this.#alarm = new SharedAlarm(storage, records);
    this.#recover = recover;
    this.#intervalMs = requireDelay(options.intervalMs ?? 10_000, "intervalMs");
    this.#schedule = options.schedule;
  }

  /** The wake-up is set before a run's first commit, so no crash finds it unset. */
  async guard(): Promise<() => Promise<void>> {
    this.#calls++;
    const end = async (): Promise<void> => {
      this.#calls--;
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
    const stored = await this.#inTurn(() => this.#alarm.stored());
    const due = stored?.application !== undefined && stored.application <= Date.now();
    const gap = Math.abs((info?.scheduledTime ?? Date.now()) - ((stored && earliest(stored)) ?? -Infinity));
    const foreign = gap > (info?.scheduledTime === undefined ? CLOSE_MS : 0);
    // A foreign time replaced the application's earlier one, which must not ring later.
    this.#serving = due || (foreign && info?.scheduledTime !== undefined) ? stored?.application : undefined;
    this.#alarm.ringing = true;
    try {
      if (due || foreign) await own?.();
      await this.#update();
    } catch (error) {
      // Setting the alarm for a run cancels the platform's own retry of a handler that threw.
      await this.#update(
        ({ application }, needed) => application ?? (needed ? Date.now() + this.#intervalMs : undefined),
      );
      throw error;
    } finally {
      this.#alarm.ringing = false;
      this.#serving = undefined;
      // Not awaited: no other alarm can ring until this handler returns, and a run may take minutes.
      this.#recoverAll().catch(console.error);
    }
  }

  async run(): Promise<void> {
    this.#scheduled = 0;
    await this.#update();
    await this.#recoverAll();
  }

  async getAlarm(): Promise<number | null> {
    const { application } = await this.#inTurn(() => this.#alarm.read());
    return application === this.#serving ? null : (application ?? null);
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

  async #recoverAll(): Promise<void> {
    const runs: Promise<unknown>[] = [];
    for await (const threadId of activeRuns(this.#records)) {
      // A run's error is kept in its thread's status, and must not stop the others.
      runs.push((async () => this.#recover(threadId))().catch(console.error));
    }
    await Promise.all(runs);
  }

  /** Brings the wake-up in line with the runs, and with what `change` makes of the application's time. */
  #update(change?: (claims: Claims, needed: boolean) => number | undefined): Promise<void> {
    return this.#inTurn(async () => {
      const needed = this.#calls > 0 || !(await activeRuns(this.#records).next()).done;
      const next = Date.now() + this.#intervalMs;
      if (this.#schedule && needed && this.#scheduled <= Date.now()) {
        await this.#schedule(new Date(next));
        this.#scheduled = next;
      }
      if (this.#schedule && !change) return;
      const read = await this.#alarm.read();
      const claims = { ...read, application: read.application === this.#serving ? undefined : read.application };
      const pending = read.recovery !== undefined && read.recovery > Date.now() ? read.recovery : next;
      await this.#alarm.write({
        recovery: needed && !this.#schedule ? pending : undefined,
        application: change ? change(claims, needed && !this.#schedule) : claims.application,
      });
    });
  }

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#turn.then(work);
    this.#turn = result.catch(() => {});
    return result;
  }
}

/**
 * Finishes a Durable Object's crashed runs with no request arriving. Create it with the object, before any run, and
 * call its `alarm` from the object's. It shares the alarm with the application, and sets none while no run is open.
 *
 * @example
 * recovery = recoveryAlarm(this.saver, (threadId) => durableThread(this.graph, threadId).recover());
 * alarm(info?: AlarmInvocationInfo) {
 *   return this.recovery.alarm(info, () => this.sendDigest());
 * }
 */
export function recoveryAlarm(
  saver: DurableObjectSaver,
  recover: (threadId: string) => unknown,
  options: RecoveryAlarmOptions = {},
): RecoveryAlarm {
  const { records } = internalsOf(saver, "The first argument of recoveryAlarm").engine;
  const { backend } = records;
  if (!(backend instanceof DurableObjectBackend) || typeof recover !== "function") {
    throw invalidArgument("recoveryAlarm takes a DurableObjectSaver, and a function that recovers a thread by its id.");
  }
  const recovery = new Recovery(records, backend.storage, recover, options);
  RUN_GUARDS.set(backend.locks, () => recovery.guard());
  return recovery;
}
