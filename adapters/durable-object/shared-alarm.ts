import { asCount, asList, optional } from "../../src/codec/cbor.js";
import { plainRow, type Records } from "../../src/storage/storage.js";
import { ALARM_KEY } from "../../src/threads/schema/keys.js";

/** The part of Cloudflare's `DurableObjectStorage` that holds the alarm. */
export interface AlarmStorage {
  getAlarm(): Promise<number | null>;
  setAlarm(time: number): Promise<void>;
  deleteAlarm(): Promise<void>;
}

/** Who wants the alarm, and for when. */
export interface Claims {
  readonly recovery: number | undefined;
  readonly application: number | undefined;
}

export function earliest({ recovery, application }: Claims): number | undefined {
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
  readonly #records: Records;

  constructor(storage: AlarmStorage, records: Records) {
    this.#storage = storage;
    this.#records = records;
  }

  async stored(): Promise<Claims | undefined> {
    const [value] = (await this.#records.read([ALARM_KEY])).values;
    return (
      value &&
      this.#records.decode(ALARM_KEY, value, (wire) => {
        const [recovery, application] = asList(wire);
        return { recovery: asCount(recovery), application: optional(application, asCount) };
      })
    );
  }

  /** Any time that we did not set is the application's, set straight on the storage. */
  async read(): Promise<Claims> {
    const stored = await this.stored();
    const set = (await this.#storage.getAlarm()) ?? undefined;
    const ours = stored && earliest(stored);
    // Once our time is due, an alarm that has rung looks like one that was deleted. Keeping it is the lesser harm.
    const rang = set === undefined && ours !== undefined && (this.ringing || ours <= Date.now());
    return { recovery: stored?.recovery, application: set === ours || rang ? stored?.application : set };
  }

  /** Whether the application has set or deleted the alarm straight on the storage, over recovery's claim. */
  async displaced(): Promise<boolean> {
    const stored = await this.stored();
    return stored !== undefined && !this.ringing && earliest(stored) !== (await this.#storage.getAlarm());
  }

  async write(claims: Claims): Promise<void> {
    const records = this.#records;
    const set = (await this.#storage.getAlarm()) ?? undefined;
    // The platform would move a time that has passed to the present, and we must know ours again by its value.
    const application = optional(claims.application, (time) =>
      time === set ? set : Math.max(time as number, Date.now() + 1),
    );
    const time = earliest({ ...claims, application });
    // In this order, a crash in between leaves the application's time in one place or both.
    if (claims.recovery !== undefined) {
      const puts = await records.seal([plainRow(ALARM_KEY, [claims.recovery, application])]);
      while (!(await records.commitInFormat({ puts }))) await records.read([]);
    }
    if (time !== set) await (time === undefined ? this.#storage.deleteAlarm() : this.#storage.setAlarm(time));
    if (claims.recovery === undefined) await records.commit({ deletes: [ALARM_KEY] });
  }
}
