import type { Row } from "../../backend/backend.js";
import { CheckpointError } from "../../base/errors.js";
import type { Wire } from "../../codec/cbor.js";
import { ENVELOPE_BYTES } from "../../storage/envelope.js";
import type { RecordStore } from "../../storage/record-store.js";
import { plainRow } from "../../storage/rows.js";

const MAX_BYTES = 60_000;

/** An event or a schedule is outside its thread's records, so that it outlasts sync replacing those. It must fit one row. */
export function boundedRow({ backend }: RecordStore, key: string, wire: Wire, what: string): Row {
  const row = plainRow(key, wire);
  const limit = Math.min(MAX_BYTES, backend.limits.valueBytes - ENVELOPE_BYTES);
  if (row.value.length > limit) throw new CheckpointError("limit_exceeded", `${what} may take ${limit} bytes.`);
  return row;
}
