import { prefixRange } from "../../backend/keys.js";
import { now } from "../../base/clock.js";
import { decodeAll } from "../../storage/chunks.js";
import { readAll } from "../../storage/paging.js";
import type { Claim, Head } from "../schema/head.js";
import { parseWrites } from "../schema/records.js";
import type { Footing } from "../session/footing.js";
import type { Snapshot } from "../session/snapshot.js";
import type { ThreadStore } from "../thread-store.js";
import { findCheckpoint } from "./read.js";

// How long a plain run's claim on a step lasts. No saver is told of such a run's end, or of its death.

const RESUME = "__resume__";
const UNFINISHED = ["__interrupt__", "__error__"];
const RENEW_MS = 30_000;
/** A hidden tab's timers may fire only once a minute. */
const LAPSE_MS = 120_000;
/** An hour's worth. A run can end with no trace in the store, and must not then keep its process busy for ever. */
const MAX_RENEWALS = 120;

/**
 * The claim that holds on a thread: another store's, or that of a plain run here. Such a run has no lease, so it counts
 * as under way until it has asked or failed and every task that it continues has stored an outcome, or has fallen silent.
 */
export async function standingClaim({
  head,
  snapshot,
}: {
  head: Head;
  snapshot: Snapshot;
}): Promise<Claim | undefined> {
  const { claim } = head;
  if (claim?.by !== head.incarnation) return claim;
  if (Math.abs(now() - head.activity.updatedAt) >= LAPSE_MS) return undefined;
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

/** Shows that the run is alive for as long as its claim stands, or until `footing.stopRenewing` is called. */
export function renewClaim(threads: ThreadStore, footing: Footing): void {
  let renewals = 0;
  const timer = setInterval(() => {
    if (++renewals > MAX_RENEWALS) return void stop();
    const renewing = threads.mutate(footing.threadId, async (tx) => {
      const { head, snapshot } = tx;
      const claim = snapshot && (await standingClaim({ head, snapshot }));
      if (claim && claim.commit === footing.claimedAt) return tx.touch("write");
      tx.abandon();
      return stop();
    });
    renewing.catch(() => {});
  }, RENEW_MS);
  const stop = async (): Promise<void> => {
    clearInterval(timer);
    threads.beforeClose.delete(stop);
  };
  (timer as { unref?(): void }).unref?.();
  threads.beforeClose.add(stop);
  footing.stopRenewing?.();
  footing.stopRenewing = stop;
}
