import type { Claim, Head, StoredHead } from "../schema/head.js";
import { storedThread } from "../session/swap.js";
import { type Live, type Side, tagOf } from "./side.js";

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
