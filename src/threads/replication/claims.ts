import { prefixRange } from "../../backend/keys.js";
import { decodeAll } from "../../storage/chunks.js";
import { readAll } from "../../storage/paging.js";
import { findCheckpoint } from "../checkpoints/read.js";
import type { Claim, Head, StoredHead } from "../schema/head.js";
import { parseWrites } from "../schema/records.js";
import { storedThread } from "../session/swap.js";
import { type Live, type Side, tagOf } from "./side.js";

const RESUME = "__resume__";
const UNFINISHED = ["__interrupt__", "__error__"];

async function amend(side: Side, live: Live, fields: Partial<Head>): Promise<Side & { readonly live: Live }> {
  const to = { ...live.head, ...fields, commits: live.head.commits + 1 };
  const change = { threadId: side.threadId, from: storedThread(live.head), to, local: true };
  const head = (await side.session.commit([change]))[0] as StoredHead;
  return { ...side, head, tag: tagOf(head), live: { ...live, head } };
}

/**
 * Notes that the thread's tip is about to leave the store. A run that was planned before this commit is planned again,
 * and so claims its step at the hub after whatever is sent now.
 */
export function markSent(side: Side, live: Live): Promise<Side & { readonly live: Live }> {
  return amend(side, live, { sent: Math.max(live.head.sent, live.tip.commit) });
}

/** A store that claims a step, and that step. */
export type Claimant = Omit<Claim, "commit">;

export async function setClaim(side: Side, live: Live, claimant: Claimant | undefined): Promise<void> {
  await amend(side, live, { claim: claimant && { ...claimant, commit: 0 } });
}

/**
 * The claim that holds on a thread: another store's, or that of a plain run here. Such a run has no lease, so it counts
 * as under way until it has asked or failed, and every task that it continues has stored an outcome.
 */
export async function standingClaim({ head, snapshot }: Live): Promise<Claim | undefined> {
  const { claim } = head;
  if (claim?.by !== head.incarnation) return claim;
  const [latest] = await findCheckpoint(snapshot, "", undefined);
  if (!latest || latest.commit > claim.commit) return undefined;
  // All writes to a checkpoint that the run has put are its own, although they may have come first.
  const since = latest.commit === claim.commit ? 0 : claim.commit;
  const rows = await readAll(snapshot, [{ ...prefixRange(snapshot.keys.writes("", latest.id)), limit: Infinity }]);
  const waiting = new Set<string>();
  let hasStopped = false;
  for (const { commit, calls } of await decodeAll(snapshot, rows, parseWrites)) {
    for (const { taskId, writes } of calls) {
      const channels = writes.map(([, channel]) => channel).filter((channel) => channel !== RESUME);
      if (channels.length === 0) continue;
      const isUnfinished = channels.some((channel) => UNFINISHED.includes(channel));
      hasStopped ||= isUnfinished && commit > since;
      if (isUnfinished && commit < since) waiting.add(taskId);
      else waiting.delete(taskId);
    }
  }
  return hasStopped && waiting.size === 0 ? undefined : claim;
}
