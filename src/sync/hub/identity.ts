import { prefixRange } from "../../backend/keys.js";
import { shortId } from "../../base/clock.js";
import { StaleError } from "../../base/conflict.js";
import { unlessDamaged } from "../../base/errors.js";
import { asText } from "../../codec/cbor.js";
import type { RecordStore } from "../../storage/record-store.js";
import { syncKey, wrongHub, wrongRole } from "../state.js";

// A hub has a random id, and serves only the devices that name it. A backup keeps the id, and `clear()` takes it away.

/** A hub of format 2 takes the first stamp of its feed, so that it gets the same id if an old backup is restored. */
async function chooseId(records: RecordStore): Promise<string> {
  const [first] = (await records.read([], [{ ...prefixRange(syncKey("e")), limit: 1 }])).scans[0] ?? [];
  return (first && (await unlessDamaged(records.decode(first.key, first.value, asText)))) ?? shortId();
}

/**
 * Call it after a read. It returns the hub's id, which must be `named` if a device names one. A store becomes a hub only
 * for a device that `isNew`, so that one which was erased stays empty. It throws `StaleError` once it has chosen an id.
 */
export async function requireHub(records: RecordStore, named: string | undefined, isNew = false): Promise<string> {
  const { format } = records;
  if (format?.role && format.role !== "hub") throw wrongRole("device", "hub");
  if (format?.hub === undefined && (format?.role || isNew)) {
    const hub = format?.role ? await chooseId(records) : shortId();
    if (records.format === format) await records.commitInFormat({}, { role: "hub", hub });
    throw new StaleError("The store");
  }
  if (format?.hub === undefined || format.hub !== (named ?? format.hub)) throw wrongHub();
  return format.hub;
}
