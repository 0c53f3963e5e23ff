import type { Row } from "../backend/backend.js";
import { crc32, equalBytes } from "../base/bytes.js";
import { asCount, asList, asText, optional } from "../codec/cbor.js";
import { markKey, readMarks } from "../storage/marks.js";
import { putRows } from "../storage/put-rows.js";
import { plainRow } from "../storage/rows.js";
import type { SaverCore } from "./core.js";

/** What a migration has brought of a thread. */
export interface Mark {
  /** The thread's life in the target. */
  readonly incarnation: string;
  /** The source's latest checkpoint, which tells this conversation from another with the same id. */
  readonly latest: string | undefined;
  /** The source's metadata fields, by `checksumOf`. */
  readonly fields: readonly number[];
}

/** A mark outlives its thread, so it holds none of its text. */
export function checksumOf(field: string): number {
  return crc32(new TextEncoder().encode(field));
}

function rowOf(threadId: string, { incarnation, latest, fields }: Mark): Row {
  return plainRow(markKey("t", threadId), [incarnation, latest, [...fields]]);
}

export async function readMark({ records }: SaverCore, threadId: string): Promise<Mark | undefined> {
  const [mark] = await readMarks(records, [markKey("t", threadId)], (wire): Mark => {
    const [incarnation, latest, fields] = asList(wire);
    return { incarnation: asText(incarnation), latest: optional(latest, asText), fields: asList(fields).map(asCount) };
  });
  return mark;
}

/** It writes nothing if the two marks are the same. */
export async function changeMark(
  { records }: SaverCore,
  threadId: string,
  before: Mark | undefined,
  after: Mark,
): Promise<void> {
  const row = rowOf(threadId, after);
  if (!equalBytes(before && rowOf(threadId, before).value, row.value)) await putRows(records, [row]);
}
