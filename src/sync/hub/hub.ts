import { unlessDamaged } from "../../base/errors.js";
import { asCount } from "../../codec/cbor.js";
import type { ThreadStore } from "../../threads/index.js";
import {
  acquaintanceOf,
  applyFields,
  buryVersion,
  type Claimant,
  expiryKey,
  type Live,
  markSent,
  packJournals,
  pruneIfDue,
  type Receipt,
  readBatch,
  removeThread,
  sameVersion,
  setClaim,
  standingClaim,
  type Version,
} from "../../threads/replication/index.js";
import { type Pull, type Push, parcelOf, type Status } from "../protocol.js";
import { mustWait, receive } from "../receive.js";
import { isEmpty, type RunSide, readRunSide } from "../run-state.js";
import { requireHub } from "./identity.js";

// The hub's answers about one thread. It merges nothing, and keeps nothing about a device but its claims.

/** A device that is more commits behind than this gets the whole thread. */
const KEPT_ENTRIES = 16_384;

/** Runs `work` on the hub's side of a thread, and again if the thread changes meanwhile. */
function withSide<T>(threads: ThreadStore, request: Pull | Push, work: (side: RunSide) => Promise<T>): Promise<T> {
  const { session } = threads.internals;
  const { records } = session;
  const { hubId, threadId } = request;
  return session.retrying(threadId, async () => {
    if (records.format?.role !== "hub" || records.format.hub !== hubId) await records.read([]);
    await requireHub(records, hubId);
    const side = await readRunSide(session, { hubId, threadId }).catch(async (error: unknown) => {
      await requireHub(records, hubId);
      throw error;
    });
    return work(side);
  });
}

async function expiryOf({ session: { records }, threadId }: RunSide): Promise<number | undefined> {
  const key = expiryKey(threadId);
  const [value] = (await records.read([key])).values;
  return value && unlessDamaged(records.decode(key, value, asCount));
}

async function statusOf(side: RunSide, have: Version | undefined): Promise<Status> {
  const { tag, busy, live } = side;
  const knows = busy ? "unknown" : await acquaintanceOf(side, have);
  const expiredAt = have && !busy && knows === "unknown" ? await expiryOf(side) : undefined;
  const { tip, fields, head } = live ?? {};
  return { tag, busy, tip, empty: isEmpty(side), fields, knows, claimedBy: head?.claim?.by, expiredAt };
}

export function answerPull(threads: ThreadStore, pull: Pull): Promise<Status> {
  const { have, want } = pull;
  return withSide(threads, pull, async (found) => {
    // A crashed run may yet be rolled back, which must then reach this device too.
    const { head, tip } = found.live ?? {};
    const isUnsent = found.live && head?.lease && head.lease.since !== undefined && tip && head.sent < tip.commit;
    const side = isUnsent ? { ...found, ...(await markSent(found, found.live)) } : found;
    const { live } = side;
    const status = await statusOf(side, have);
    if (!live) await packJournals(side, KEPT_ENTRIES);
    // A device whose tip the hub lacks may just be ahead, so it gets the whole thread only if it asks.
    if (!live || sameVersion(live.tip, have) || !(status.knows === "has" || want.whole)) return status;
    return { ...status, parcel: parcelOf(side, await readBatch(side, live, have, want)) };
  });
}

/** A claim on another step gives way. The device has the hub's tip, so the thread has left that step. */
async function mayClaim(live: Live, { by, step }: Claimant): Promise<boolean> {
  const standing = await standingClaim(live);
  return standing?.step !== step || standing.by === by;
}

/** Resolves to `undefined` if the push does not apply to the thread as it is. */
async function applyPush(side: RunSide, push: Push): Promise<Partial<Receipt> | undefined> {
  const { tag, have, parcel, fields, deletes, claim } = push;
  const { live } = side;
  if (deletes && have && side.tag === "" && (await acquaintanceOf(side, have)) === "unknown") {
    // The thread has expired here, but other devices may still have it.
    await buryVersion(side, have);
    return {};
  }
  if (side.busy || side.tag !== tag) return undefined;
  if (parcel) {
    // A request that arrives late must not bring back a thread that has been deleted since.
    const isLate = parcel.batch.kind === "part" && (await acquaintanceOf(side, have)) === "deleted";
    return isLate || mustWait(side, parcel) ? undefined : receive(side, parcel, fields);
  }
  if (!live) return undefined;
  if (deletes && side.firstQueued === undefined) await removeThread(side, live);
  else if (fields) await applyFields(side, live, fields);
  else if (claim === null || (claim && (await mayClaim(live, claim)))) await setClaim(side, live, claim ?? undefined);
  else return undefined;
  return {};
}

export async function answerPush(threads: ThreadStore, push: Push): Promise<Status> {
  const { threadId, have } = push;
  const receipt = await threads.hold(threadId, () => withSide(threads, push, (side) => applyPush(side, push)));
  const accepted = receipt !== undefined && !receipt.want;
  if (accepted && push.parcel) await pruneIfDue(threads, threadId);
  return withSide(threads, push, async (side) => {
    if (accepted) await packJournals(side, KEPT_ENTRIES);
    const status = await statusOf(side, have);
    // Its queued runs have stood in the way, and the device must not try again at once.
    const busy = status.busy || (!receipt && side.tag === push.tag && side.firstQueued !== undefined);
    return { ...status, busy, accepted, want: side.tag === receipt?.tag ? receipt.want : undefined };
  });
}
