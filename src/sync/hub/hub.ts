import type { ThreadStore } from "../../threads/index.js";
import {
  acquaintanceOf,
  applyFields,
  buryVersion,
  packJournals,
  pruneIfDue,
  type Receipt,
  readBatch,
  removeThread,
  sameVersion,
  type Version,
} from "../../threads/replication/index.js";
import { type Pull, type Push, parcelOf, type Status } from "../protocol.js";
import { receive } from "../receive.js";
import { type RunSide, readRunSide } from "../run-state.js";
import { requireRole } from "../state.js";

// The hub's answers about one thread. It keeps nothing about any device, and merges nothing: the device decides.

/** A device that is more commits behind than this gets the whole thread. */
const KEPT_ENTRIES = 16_384;

/** Runs `work` on the hub's side of a thread, and again if the thread changes meanwhile. */
function withSide<T>(threads: ThreadStore, threadId: string, work: (side: RunSide) => Promise<T>): Promise<T> {
  const { session } = threads.internals;
  return session.retrying(threadId, async () => {
    if (session.records.format?.role !== "hub") await session.records.read([]);
    await requireRole(session.records, "hub");
    return work(await readRunSide(session, threadId));
  });
}

async function statusOf(side: RunSide, have: Version | undefined): Promise<Status> {
  const { tag, busy, live } = side;
  const knows = busy ? "unknown" : await acquaintanceOf(side, have);
  return { tag, busy, tip: live?.tip, empty: !live?.head.history.count, fields: live?.fields, knows };
}

export function answerPull(threads: ThreadStore, { threadId, have, want }: Pull): Promise<Status> {
  return withSide(threads, threadId, async (side) => {
    const { live } = side;
    const status = await statusOf(side, have);
    if (!live) await packJournals(side, KEPT_ENTRIES);
    // A device whose tip the hub lacks may just be ahead, so it gets the whole thread only if it asks.
    if (!live || sameVersion(live.tip, have) || !(status.knows === "has" || want.whole)) return status;
    return { ...status, parcel: parcelOf(side, await readBatch(side, live, have, want)) };
  });
}

/** Resolves to `undefined` if the push does not apply to the thread as it is. */
async function applyPush(
  side: RunSide,
  { tag, have, parcel, fields, deletes }: Push,
): Promise<Partial<Receipt> | undefined> {
  const { live } = side;
  if (deletes && have && side.tag === "" && (await acquaintanceOf(side, have)) === "unknown") {
    // The thread has expired here, but other devices may still have it.
    await buryVersion(side, have);
    return {};
  }
  if (side.busy || side.tag !== tag) return undefined;
  if (parcel) {
    // A request that arrives late must not bring back a thread that has been deleted since.
    if (parcel.batch.kind === "part" && (await acquaintanceOf(side, have)) === "deleted") return undefined;
    return receive(side, parcel, fields);
  }
  if (live && deletes) await removeThread(side, live);
  else if (live && fields) await applyFields(side, live, fields);
  else return undefined;
  return {};
}

export async function answerPush(threads: ThreadStore, push: Push): Promise<Status> {
  const { threadId, have } = push;
  const receipt = await threads.hold(threadId, () => withSide(threads, threadId, (side) => applyPush(side, push)));
  const accepted = receipt !== undefined && !receipt.want;
  if (accepted && push.parcel) await pruneIfDue(threads, threadId);
  return withSide(threads, threadId, async (side) => {
    if (accepted) await packJournals(side, KEPT_ENTRIES);
    return { ...(await statusOf(side, have)), accepted, want: side.tag === receipt?.tag ? receipt.want : undefined };
  });
}
