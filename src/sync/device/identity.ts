import { prefixRange } from "../../backend/keys.js";
import { retryIfStale, StaleError } from "../../base/conflict.js";
import { hasCode } from "../../base/errors.js";
import type { Wire } from "../../codec/cbor.js";
import type { RecordStore } from "../../storage/record-store.js";
import type { Session } from "../../threads/replication/index.js";
import { enrol } from "../enrol.js";
import { parseChanges, type SyncRequest } from "../protocol.js";
import { commitState, NEW_STATE, readState, type StoreState, syncKey, wrongRole } from "../state.js";
import { WrongUserError } from "./errors.js";
import { markUnsent } from "./foreign.js";
import { QUERIES } from "./links.js";
import type { HubOptions } from "./pass.js";
import { call } from "./transport.js";

// A device belongs to the first hub that it meets, and names that hub in every request.

/** Sends a request to the hub, and parses its reply. */
export type Send = <T>(request: SyncRequest, parse: (wire: Wire) => T) => Promise<T>;

/**
 * Once another hub has answered, the device is `astray`: whoever uses it now may be another user. That is not so if
 * the hub has refused the user that it names, since the application then still takes the store for that user's.
 */
export function senderOf(records: RecordStore, hub: HubOptions, signal: AbortSignal | undefined): Send {
  const goAstray = async ({ hubId }: SyncRequest): Promise<void> => {
    await records.read([]);
    if (records.format?.role !== "device" || records.format.hub !== hubId) return;
    if (!(await records.commitInFormat({}, { role: "astray" }))) throw new StaleError("The store");
  };
  return (request, parse) =>
    call(hub, records.isEncrypted, request, parse, signal).catch(async (error: unknown) => {
      if (hasCode(error, "wrong_hub") && !(error instanceof WrongUserError))
        await retryIfStale(() => goAstray(request));
      throw error;
    });
}

async function enrolAll(records: RecordStore, first: StoreState): Promise<StoreState> {
  let state = first;
  while (state.enrolFrom !== undefined) state = await enrol(records, state, state.enrolFrom);
  return state;
}

/** Makes the store a device before any request, so that it journals while it is offline too. It may throw `StaleError`. */
export async function openDevice(records: RecordStore): Promise<StoreState> {
  const state = await readState(records);
  const role = records.format?.role;
  if (role === "hub") throw wrongRole("hub", "device");
  return enrolAll(records, role ? state : await commitState(records, state, state, {}, { role: "device" }));
}

/** Takes note that this hub has answered as the device's own. */
export async function bind(session: Session, state: StoreState, hub: string): Promise<StoreState> {
  const { records } = session;
  const { format } = records;
  if (!format?.role) throw new StaleError("The store");
  if (format.role === "astray" && format.hub === hub) await markUnsent(session, hub);
  return format.role === "device" && format.hub === hub
    ? state
    : commitState(records, state, state, {}, { role: "device", hub });
}

/** Forgets all that the device knew of its old hub, and marks everything for the new one. */
export async function adopt(records: RecordStore, send: Send): Promise<void> {
  await retryIfStale(() => openDevice(records));
  const { hubId: hub } = await send({ kind: "changes", hubId: undefined, cursor: undefined }, parseChanges);
  const deleteRanges = [prefixRange(syncKey("l")), QUERIES.range];
  await retryIfStale(async () =>
    commitState(records, await openDevice(records), NEW_STATE, { deleteRanges }, { role: "device", hub }),
  );
  await retryIfStale(() => openDevice(records));
}
