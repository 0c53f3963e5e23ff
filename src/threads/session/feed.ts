import type { BackendLimits, Commit, Row } from "../../backend/backend.js";
import type { Role } from "../../storage/format.js";
import { plainRow } from "../../storage/rows.js";
import {
  changedKey,
  expiryKey,
  foreignTag,
  journalFrom,
  journalRow,
  linkKey,
  stampOf,
  tombstoneKey,
} from "../schema/journal.js";
import { ThreadKeys } from "../schema/keys.js";
import type { HeadChange } from "./swap.js";

/** The keys of checkpoints and writes. */
const HISTORY = /^t \S+ ([sw] .*)/;

/** Whether a deletion is to reach other stores. One that is made under another user's sign-in must not. */
export function leavesTombstone({ to, local, isDamaged }: HeadChange, role: Role | undefined): boolean {
  return !to && !local && !isDamaged && role !== undefined && role !== "astray";
}

/**
 * The edits that tell sync of a change. `isListed` says that it shows in the list of threads. This notes a new entry in
 * the new head, so call it before that is encoded.
 */
export function feedEdits(change: HeadChange, isListed: boolean, role: Role, limits: BackendLimits): Partial<Commit> {
  const { threadId, from, to, edits, local, undoes, expires, isNews, isDamaged, stampBase = 0 } = change;
  const puts: Row[] = [plainRow(changedKey(threadId), 0)];
  if (leavesTombstone(change, role)) puts.push(plainRow(tombstoneKey(threadId, from?.incarnation ?? ""), 0));
  else if (!to && local) return { puts: role === "hub" && expires ? [plainRow(expiryKey(threadId), expires)] : [] };
  if (local) return { puts };
  const keys = (edits?.puts ?? []).flatMap(({ key }) => HISTORY.exec(key)?.[1] ?? []);
  const isVersion = keys.length > 0 || isNews || undoes;
  // Without its old link, a device takes the hub's thread for one that it has never had.
  if (role === "astray" ? isVersion || isListed : isDamaged && role === "device")
    puts.push(plainRow(linkKey(threadId), [foreignTag(to)]));
  if (!to) return { puts };

  const threadKeys = new ThreadKeys(to.incarnation);
  // No other store knows of what is rolled back, so the thread returns to the version that it had.
  if (undoes && undoes > to.sent) return { puts, deleteRanges: [journalFrom(threadKeys, undoes)] };
  if (isVersion) {
    const entry = { commit: to.commits, stamps: stampOf(stampBase, to.commits), next: to.blobs.next, keys, undoes };
    to.journaled = to.commits;
    puts.push(journalRow(threadKeys, entry, limits));
  }
  return { puts };
}
