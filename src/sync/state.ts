import type { KeyRange, Row } from "../backend/backend.js";
import { encodeKey, keyAfter, prefixRange } from "../backend/keys.js";
import { uniqueId } from "../base/clock.js";
import { StaleError } from "../base/conflict.js";
import { invalidArgument } from "../base/errors.js";
import { asList, asText, optional, type Wire } from "../codec/cbor.js";
import { batchesOf } from "../storage/budget.js";
import { FORMAT_KEY, FORMAT_VERSION, sealFormat } from "../storage/format.js";
import { PREFIX } from "../storage/keyspace.js";
import type { RecordStore } from "../storage/record-store.js";
import { plainRow } from "../storage/rows.js";
import { threadOfKey } from "../threads/index.js";
import { changedKey, HEADS } from "../threads/replication/index.js";

// The one row of sync that is about the whole store, and the first sync, which gives a store its role.

export type Role = "hub" | "device";

export const STATE_KEY: string = /* @__PURE__ */ syncKey("s");
/** The marks of the threads that have changed. */
export const CHANGED: KeyRange = /* @__PURE__ */ prefixRange(/* @__PURE__ */ encodeKey(PREFIX.changed));
/** The threads that one commit marks at the first sync. */
const ENROL_THREADS = 240;

export function syncKey(kind: string, ...parts: readonly string[]): string {
  return encodeKey(PREFIX.sync, kind, ...parts);
}

export interface StoreState {
  readonly bytes: Uint8Array | undefined;
  /** The first head that has yet to be marked as changed. Absent once all that predate the first sync have been. */
  readonly enrolFrom: string | undefined;
  /** The version of a hub's feed, or a device's cursor. */
  readonly progress: Wire;
}

export async function decodeState(records: RecordStore, bytes: Uint8Array | undefined): Promise<StoreState> {
  if (!bytes) return { bytes, enrolFrom: HEADS.start, progress: undefined };
  return records.decode(STATE_KEY, bytes, (wire) => {
    const [enrolFrom, progress] = asList(wire);
    return { bytes, enrolFrom: optional(enrolFrom, asText), progress };
  });
}

/** Commits a new state with some other changes, or throws `StaleError` if another caller has changed it. */
export async function commitState(
  records: RecordStore,
  state: StoreState,
  { enrolFrom, progress }: Omit<StoreState, "bytes">,
  { puts = [], ...removals }: Omit<Parameters<RecordStore["commit"]>[0], "expect"> = {},
): Promise<StoreState> {
  const sealed = await records.seal([plainRow(STATE_KEY, [enrolFrom, progress, uniqueId()]), ...puts]);
  const expect = [{ key: STATE_KEY, value: state.bytes }];
  // Without a role, the store has been cleared since the state was read.
  if (!records.format?.role || !(await records.commitInFormat({ ...removals, expect, puts: sealed })))
    throw new StaleError();
  return { bytes: sealed[0]?.value, enrolFrom, progress };
}

/**
 * Call it after a read. If the store has no role yet, it gives it this one and throws `StaleError`. Every commit expects
 * the format record, so from then on no saver can change a thread without telling sync.
 */
export async function requireRole(records: RecordStore, role: Role): Promise<void> {
  const { format } = records;
  if (format?.role === role) return;
  if (format?.role) {
    throw invalidArgument(
      `This store has synced as a ${role === "hub" ? "device" : "hub"}, and cannot be a ${role} too.`,
    );
  }
  if (format?.version === FORMAT_VERSION) {
    const { bytes } = await sealFormat({ ...format, role });
    await records.commitInFormat({ puts: [{ key: FORMAT_KEY, value: bytes }] });
  } else {
    // Any put creates the format record, or raises it.
    await records.commitInFormat({ puts: await records.seal([plainRow(STATE_KEY, [HEADS.start])]) });
  }
  throw new StaleError();
}

/** Marks as changed the next of the threads that predate the first sync. */
export async function enrol(records: RecordStore, state: StoreState, from: string): Promise<StoreState> {
  const heads = (await records.read([], [{ start: from, end: HEADS.end, limit: ENROL_THREADS }])).scans[0] ?? [];
  const marks = heads.map(({ key }): Row => plainRow(changedKey(threadOfKey(key)), 0));
  const [puts = []] = batchesOf(marks, records.backend.limits, [plainRow(STATE_KEY, [from, state.progress])]);
  const done = puts.length === heads.length && heads.length < ENROL_THREADS;
  const enrolFrom = done ? undefined : keyAfter((heads[puts.length - 1] as Row).key);
  return commitState(records, state, { ...state, enrolFrom }, { puts });
}
