import type { Row } from "../backend/backend.js";
import { batchesOf } from "./budget.js";
import type { RecordStore } from "./record-store.js";

/** Seals and stores rows on no condition, in as many commits as they need. */
export async function putRows(records: RecordStore, rows: readonly Row[]): Promise<void> {
  // The format record may join a commit.
  for (const batch of batchesOf(rows, records.backend.limits, [{ key: "", value: new Uint8Array(128) }])) {
    const puts = await records.seal(batch);
    while (!(await records.commitInFormat({ puts }))) await records.read([]);
  }
}
