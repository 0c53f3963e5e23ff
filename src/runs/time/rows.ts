import type { Row } from "../../backend/backend.js";
import { CheckpointError } from "../../base/errors.js";
import type { Wire } from "../../codec/cbor.js";
import { countPerCommit } from "../../storage/budget.js";
import { ENVELOPE_BYTES } from "../../storage/envelope.js";
import type { RecordStore } from "../../storage/record-store.js";
import { plainRow } from "../../storage/rows.js";

const MAX_BYTES = 60_000;
/** Leaves room for the head's rows, and for those of a run. */
const RESERVED_ROWS = 12;

/** How many such rows one commit can move to other keys. Half of its bytes are left for the rest of its change. */
export function movesPerCommit({ backend: { limits } }: RecordStore): number {
  const bySize = Math.floor(limits.batchBytes / 2 / Math.min(MAX_BYTES, limits.valueBytes));
  return Math.max(1, Math.min(bySize, countPerCommit(limits, 2, RESERVED_ROWS)));
}

/** An event or a schedule is outside its thread's records, so that it outlasts sync replacing those. It must fit one row. */
export function boundedRow({ backend }: RecordStore, key: string, wire: Wire, what: string): Row {
  const row = plainRow(key, wire);
  const limit = Math.min(MAX_BYTES, backend.limits.valueBytes - ENVELOPE_BYTES);
  if (row.value.length > limit) throw new CheckpointError("limit_exceeded", `${what} may take ${limit} bytes.`);
  return row;
}
