import type { BackendLimits, Row } from "../../backend/backend.js";
import { uniqueId } from "../../base/clock.js";
import { plainRow } from "../../storage/rows.js";
import { changedKey, journalRow, tombstoneKey } from "../schema/journal.js";
import { ThreadKeys } from "../schema/keys.js";
import type { HeadChange } from "./swap.js";

/** The keys of checkpoints, writes and a run's intent. */
const HISTORY = /^t \S+ ([swi] .*)/;

const historyIn = (keys: readonly string[]): string[] => keys.flatMap((key) => HISTORY.exec(key)?.[1] ?? []);

/** The rows that tell sync of a change. */
export function feedRows({ threadId, from, to, edits = {}, local, undoes }: HeadChange, limits: BackendLimits): Row[] {
  const changed = plainRow(changedKey(threadId), 0);
  if (local) return to ? [changed] : [];
  if (!to) return [changed, plainRow(tombstoneKey(threadId, from?.incarnation ?? ""), 0)];
  const keys = historyIn(edits.puts?.map(({ key }) => key) ?? []);
  if (keys.length + historyIn(edits.deletes ?? []).length === 0) return [changed];
  const entry = { commit: to.commits, stamps: uniqueId().slice(-12), next: to.blobs.next, keys, undoes };
  return [changed, journalRow(new ThreadKeys(to.incarnation), entry, limits)];
}
