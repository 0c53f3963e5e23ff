import type { Commit } from "../backend/backend.js";
import { encodeKey } from "../backend/keys.js";
import { uniqueId } from "../base/clock.js";
import { StaleError } from "../base/conflict.js";
import { CheckpointError, invalidArgument } from "../base/errors.js";
import { asList, asText, type Wire } from "../codec/cbor.js";
import { ORDER_ENTRIES } from "../items/index.js";
import type { StoreFormat } from "../storage/format.js";
import { PREFIX } from "../storage/keyspace.js";
import type { RecordStore } from "../storage/record-store.js";
import { plainRow } from "../storage/rows.js";
import { HEADS } from "../threads/replication/index.js";

// The one row of sync that is about the whole store. The store's role and its hub's id are in the format record, which
// every commit expects, so no saver can miss a change to them.

export const STATE_KEY: string = /* @__PURE__ */ syncKey("s");

export function syncKey(kind: string, ...parts: readonly string[]): string {
  return encodeKey(PREFIX.sync, kind, ...parts);
}

export interface StoreState {
  readonly bytes: Uint8Array | undefined;
  /** The first key whose thread or item has yet to be marked as changed. Absent once all have been. */
  readonly enrolFrom: string | undefined;
  /** The version of a hub's feed, or a device's cursor. */
  readonly progress: Wire;
}

export const NEW_STATE: StoreState = { bytes: undefined, enrolFrom: HEADS.start, progress: undefined };

export async function decodeState(records: RecordStore, bytes: Uint8Array | undefined): Promise<StoreState> {
  if (!bytes) return NEW_STATE;
  return records.decode(STATE_KEY, bytes, (wire) => {
    // Format 2 left the key out once it had marked the threads, and never marked items.
    const [enrolFrom = ORDER_ENTRIES.start, progress] = asList(wire);
    return { bytes, enrolFrom: enrolFrom === null ? undefined : asText(enrolFrom), progress };
  });
}

export async function readState(records: RecordStore): Promise<StoreState> {
  return decodeState(records, (await records.read([STATE_KEY])).values[0]);
}

/** Commits a new state with some other changes, or throws `StaleError` if another caller has changed it. */
export async function commitState(
  records: RecordStore,
  state: StoreState,
  { enrolFrom, progress }: Omit<StoreState, "bytes">,
  { expect = [], puts = [], ...removals }: Partial<Commit> = {},
  format?: Partial<StoreFormat>,
): Promise<StoreState> {
  const sealed = await records.seal([plainRow(STATE_KEY, [enrolFrom ?? null, progress, uniqueId()]), ...puts]);
  const commit = { ...removals, expect: [{ key: STATE_KEY, value: state.bytes }, ...expect], puts: sealed };
  // Without a role, the store has been cleared since the state was read.
  if (!(format ?? records.format)?.role || !(await records.commitInFormat(commit, format))) throw new StaleError();
  return { bytes: sealed[0]?.value, enrolFrom, progress };
}

export function wrongRole(has: string, wanted: string): CheckpointError {
  return invalidArgument(`This store has synced as a ${has}, and cannot be a ${wanted} too.`);
}

export function wrongHub(): CheckpointError {
  const message =
    "This store belongs to another hub, so nothing was synced. Another user may be signed in, or the account was " +
    "erased. Use a scope for each user, clear() the store, or call adopt() to move its data to this hub.";
  return new CheckpointError("wrong_hub", message);
}
