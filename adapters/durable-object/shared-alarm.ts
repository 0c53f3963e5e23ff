import type { AlarmClaims, SupervisorState } from "../../src/langgraph/supervision.js";

/** The part of Cloudflare's `DurableObjectStorage` that holds the alarm. */
export interface AlarmStorage {
  getAlarm(): Promise<number | null>;
  setAlarm(time: number): Promise<void>;
  deleteAlarm(): Promise<void>;
}

export function earliest({ recovery, application }: AlarmClaims): number | undefined {
  return recovery === undefined ? application : Math.min(recovery, application ?? Infinity);
}

/**
 * An object's one alarm, set for the earlier of two claims. They are stored only while recovery has one; otherwise
 * the alarm is simply the application's.
 */
export class SharedAlarm {
  /** While the handler runs, the platform says that no alarm is set. */
  ringing = false;
  readonly #storage: AlarmStorage;
  readonly #state: SupervisorState;

  constructor(storage: AlarmStorage, state: SupervisorState) {
    this.#storage = storage;
    this.#state = state;
  }

  /** Any time that we did not set is the application's, set straight on the storage. */
  async read(): Promise<AlarmClaims> {
    const stored = await this.#state.readClaims();
    const set = (await this.#storage.getAlarm()) ?? undefined;
    const ours = stored && earliest(stored);
    // Once our time is due, an alarm that has rung looks like one that was deleted. Keeping it is the lesser harm.
    const rang = set === undefined && ours !== undefined && (this.ringing || ours <= Date.now());
    return { recovery: stored?.recovery, application: set === ours || rang ? stored?.application : set };
  }

  /** Whether the application has set or deleted the alarm straight on the storage, over recovery's claim. */
  async displaced(): Promise<boolean> {
    const stored = await this.#state.readClaims();
    return stored !== undefined && !this.ringing && earliest(stored) !== (await this.#storage.getAlarm());
  }

  async write(claims: AlarmClaims): Promise<void> {
    const set = (await this.#storage.getAlarm()) ?? undefined;
    // The platform would move a past time to the present, and then we could not recognise our alarm by its time.
    const wanted = claims.application;
    const application = wanted === undefined || wanted === set ? wanted : Math.max(wanted, Date.now() + 1);
    const time = earliest({ ...claims, application });
    // In this order, a crash in between leaves the application's time in one place or both.
    if (claims.recovery !== undefined) await this.#state.writeClaims({ ...claims, application });
    if (time !== set) await (time === undefined ? this.#storage.deleteAlarm() : this.#storage.setAlarm(time));
    if (claims.recovery === undefined) await this.#state.deleteClaims();
  }
}
