import { asList, asText } from "../../codec/cbor.js";
import { coreOf } from "../../langgraph/core.js";
import type { EdgeSaver } from "../../langgraph/saver.js";
import { markKey, readMarks } from "../../storage/marks.js";
import { putRows } from "../../storage/put-rows.js";
import { plainRow } from "../../storage/rows.js";
import type { Note } from "./report.js";

/** Lets the next import pass over a thread without reading it. Like any mark, it holds none of the thread's text. */
export interface Receipt {
  /** Changes when the source's thread does. */
  readonly fingerprint: string;
  readonly notes: readonly Note[];
}

export async function readReceipt(target: EdgeSaver, threadId: string): Promise<Receipt | undefined> {
  const [receipt] = await readMarks(coreOf(target, "The target").records, [markKey("f", threadId)], (wire): Receipt => {
    const [fingerprint, notes] = asList(wire);
    return { fingerprint: asText(fingerprint), notes: asList(notes).map(asText) as Note[] };
  });
  return receipt;
}

export function writeReceipt(target: EdgeSaver, threadId: string, { fingerprint, notes }: Receipt): Promise<void> {
  return putRows(coreOf(target, "The target").records, [plainRow(markKey("f", threadId), [fingerprint, [...notes]])]);
}
