import type { Row } from "../backend/backend.js";
import { asCount, asList, optional } from "../codec/cbor.js";
import { readRunState, transplantRuns } from "../runs/index.js";
import { markKey, readMarks } from "../storage/marks.js";
import { plainRow } from "../storage/rows.js";
import type { SaverCore } from "./core.js";

/**
 * - `running`: a run is at work in the source.
 * - `clash`: the source has work to do, and the target has gone another way.
 * - `left`: the target cannot hold it.
 */
type Outcome = "running" | "clash" | "left" | undefined;

/**
 * Brings a thread's runs, events and schedules, once its checkpoints have come. They replace what an earlier migration
 * has brought, and nothing else. `isExact` says that the thread's records were just copied as they are.
 */
export async function migrateRuns(
  from: SaverCore,
  to: SaverCore | undefined,
  threadId: string,
  isExact: boolean,
): Promise<Outcome> {
  const state = await readRunState(from.threads, threadId);
  if (!state?.head.lease) return;
  if (state.isRunning) return "running";
  if (!to?.values.canRead(from.values)) return state.hasWork || state.plan !== undefined ? "left" : undefined;

  const key = markKey("r", threadId);
  const [mark] = await readMarks(to.records, [key], (wire) => asList(wire).map((sum) => optional(sum, asCount)));
  // The source's checksums join the mark in the last commit.
  const [leftNote, broughtNote, broughtPending] = mark ?? [];
  if (broughtNote === state.noteSum && broughtPending === state.pendingSum) return;
  const replaced = await readRunState(to.threads, threadId);
  if (!replaced) return;
  const { noteSum, pendingSum, head } = replaced;
  const isAsLeft = noteSum === leftNote && pendingSum === (broughtPending ?? pendingSum);
  const isFree =
    (noteSum === 0 || isAsLeft) && !replaced.isRunning && head.history.latest === state.head.history.latest;
  const markOf = (sum: number, isLast: boolean): Row =>
    plainRow(key, [sum, ...(isLast ? [state.noteSum, state.pendingSum] : [])]);
  const transplant = { source: from.threads, target: to.threads, threadId, state, replaced, isExact, markOf };
  return (isFree && (await transplantRuns(transplant))) || !state.hasWork ? undefined : "clash";
}
