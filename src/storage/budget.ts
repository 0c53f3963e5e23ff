import type { BackendLimits, Row } from "../backend/backend.js";
import { ENVELOPE_BYTES } from "./envelope.js";
import { sizeOfRows } from "./rows.js";

/** Rows that any commit may carry beside those that its caller counts: the format record and up to four deletes. */
const SPARE_ROWS = 5;

/** How many things of `rowsEach` rows fit in one commit, beside `reservedRows` other rows. */
export function countPerCommit(limits: BackendLimits, rowsEach: number, reservedRows = 0): number {
  return Math.floor((limits.batchRows - SPARE_ROWS - reservedRows) / rowsEach);
}

export function sealedSize(rows: readonly Row[]): number {
  return sizeOfRows(rows) + ENVELOPE_BYTES * rows.length;
}

/** Splits unsealed rows into commits that the backend accepts, leaving room in each for `reserved`. */
export function batchesOf(rows: readonly Row[], limits: BackendLimits, reserved: readonly Row[] = []): Row[][] {
  const maxRows = countPerCommit(limits, 1, reserved.length);
  const batches: Row[][] = [];
  let room = 0;
  for (const row of rows) {
    const size = sealedSize([row]);
    const batch = batches.at(-1);
    if (batch && size <= room && batch.length < maxRows) batch.push(row);
    else {
      batches.push([row]);
      room = limits.batchBytes - sealedSize(reserved);
    }
    room -= size;
  }
  return batches;
}
