import type { Backend, Locks } from "../backend/backend.js";
import { decodeKey, encodeKey, prefixRange } from "../backend/keys.js";
import { scopedPrefix } from "../backend/scoped.js";
import { asCount, asList, optional } from "../codec/cbor.js";
import { PREFIX } from "../storage/keyspace.js";
import { pagesOfAll } from "../storage/paging.js";
import { RecordStore } from "../storage/record-store.js";
import { plainRow } from "../storage/rows.js";
import { inAllScopes, requireUnscoped } from "../storage/scopes.js";
import { DUE_NOTICE, type ThreadStore } from "../threads/index.js";
import { dueEntries, nextLook } from "./time/due.js";

const INDEXES = ["own", "scopes"] as const;
const ALARM_KEY = encodeKey(PREFIX.alarm);

/** Finishes crashed runs with no request arriving, as a Durable Object's alarm does. */
export interface RunSupervisor {
  /** Called before a run takes a thread. What it resolves to is called once that run has ended, or failed to start. */
  beforeRun(): Promise<() => Promise<void>>;
}

/** All savers of a backend share its locks, whatever their scopes, so that is where an adapter attaches its supervisor. */
export interface SupervisedLocks extends Locks {
  supervisor?: RunSupervisor | undefined;
}

/** Makes a commit that may add a due time. A supervisor's wake-up is set first, so that no crash finds it unset. */
export async function supervised<T>({ backend }: ThreadStore, commit: () => Promise<T>): Promise<T> {
  const end = await supervisorOf(backend.shared)?.beforeRun();
  return commit().finally(end);
}

export function supervisorOf({ locks }: Backend): RunSupervisor | undefined {
  return (locks as SupervisedLocks | undefined)?.supervisor;
}

/**
 * Whether a store's servers look for the runs and reports that a dead process has left. A store with locks has a
 * supervisor or a single user, and one that counts rows or queries would pay for the list with every run.
 */
export function isSwept({ backend: { shared } }: RecordStore): boolean {
  return !shared.locks && !shared.quota && !shared.billsWrites;
}

/**
 * The threads with a listed run that has not ended, whether it is alive or not, or with a report. Only a store without
 * a scope can look `inScopes` too.
 */
export async function* activeThreads(
  records: RecordStore,
  inScopes: boolean,
): AsyncGenerator<[threadId: string, scope?: string]> {
  const ranges = [PREFIX.activeRun, PREFIX.report].flatMap((kind) => [
    prefixRange(encodeKey(kind)),
    ...(inScopes ? [inAllScopes(kind)] : []),
  ]);
  const found = new Set<string>();
  for await (const page of pagesOfAll(records, ranges)) {
    for (const { key } of page) {
      const [kind = "", ...parts] = decodeKey(key);
      const place = parts.slice(0, kind === scopedPrefix(kind) ? 2 : 1);
      if (!found.has(encodeKey(...place))) yield place.toReversed() as [string, string?];
      found.add(encodeKey(...place));
    }
  }
}

/** The times for which a supervisor and the application want the platform's one alarm. */
export interface AlarmClaims {
  readonly recovery: number | undefined;
  readonly application: number | undefined;
}

/** What a supervisor keeps in the store. */
export class SupervisorState {
  readonly backend: Backend;
  readonly #records: RecordStore;

  constructor(records: RecordStore) {
    requireUnscoped(records, "An object's one alarm");
    this.backend = records.backend.shared;
    this.#records = records;
  }

  activeThreads(): AsyncGenerator<[threadId: string, scope?: string]> {
    return activeThreads(this.#records, true);
  }

  /** The threads of all scopes that have something due by then. The empty id stands for the schedules without a thread. */
  async *dueThreads(time: number): AsyncGenerator<[threadId: string, scope?: string]> {
    for (const index of INDEXES) {
      for await (const { threadId, scope } of dueEntries(this.#records, index, time))
        yield scope === undefined ? [threadId] : [threadId, scope];
    }
  }

  /** When something is next due, if all that was due at `lookedAt` has been started. */
  async nextDue(lookedAt: number, retryMs: number): Promise<number | undefined> {
    return (await nextLook(this.#records, INDEXES, lookedAt, retryMs)).time;
  }

  /** Calls the listener whenever a due time has changed, in any scope. */
  onDue(listener: () => void): void {
    this.backend.notices?.listen((notice) => notice.endsWith(DUE_NOTICE) && listener());
  }

  async readClaims(): Promise<AlarmClaims | undefined> {
    const [value] = (await this.#records.read([ALARM_KEY])).values;
    if (!value) return undefined;
    return this.#records.decode(ALARM_KEY, value, (wire) => {
      const [recovery, application] = asList(wire);
      return { recovery: asCount(recovery), application: optional(application, asCount) };
    });
  }

  async writeClaims({ recovery, application }: AlarmClaims): Promise<void> {
    const records = this.#records;
    const puts = await records.seal([plainRow(ALARM_KEY, [recovery, application])]);
    while (!(await records.commitInFormat({ puts }))) await records.read([]);
  }

  async deleteClaims(): Promise<void> {
    await this.#records.commit({ deletes: [ALARM_KEY] });
  }
}
