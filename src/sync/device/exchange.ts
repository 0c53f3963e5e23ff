import { crc32OfText, equalBytes } from "../../base/bytes.js";
import { uniqueId } from "../../base/clock.js";
import { StaleError } from "../../base/conflict.js";
import { throwIfAborted } from "../../base/errors.js";
import { malformed } from "../../codec/cbor.js";
import type { ThreadStore } from "../../threads/index.js";
import {
  acquaintanceOf,
  applyFields,
  batchBytesOf,
  digestOf,
  type Fields,
  findResume,
  fitsIn,
  type Live,
  mergeFields,
  NO_FIELDS,
  packJournals,
  pruneIfDue,
  readBatch,
  removeThread,
  sameVersion,
  type Version,
  type Want,
} from "../../threads/replication/index.js";
import { RefusedError } from "./errors.js";
import { decodeLink, decodeQuery, type Link, linkKey, queryKey, settle } from "./links.js";
import type { SyncConflict } from "./pass.js";
import { type Parcel, type Pull, type Push, parcelOf, type Status } from "../protocol.js";
import { receive } from "../receive.js";
import { type RunSide, readRunSide } from "../run-state.js";

/** How many steps may bring a thread no further, before it is left to the next pass. */
const MAX_SETBACKS = 12;
/** A device needs the keys in its journal only for a hub that has lost what it was sent. */
const KEPT_ENTRIES = 256;
const MIN_BATCH_BYTES = 1024;

/** What an exchange needs of its pass. */
export interface PassContext {
  readonly threads: ThreadStore;
  readonly signal: AbortSignal | undefined;
  readonly pushed: Set<string>;
  readonly pulled: Set<string>;
  send(request: Pull | Push): Promise<Status>;
  onConflict(conflict: SyncConflict): void;
}

/** The hub's side of the thread: a reply, or before any request the link, which is safe to act on but may be stale. */
interface HubView extends Link, Partial<Omit<Status, "tag" | "tip">> {
  /** The tip that `knows` and `parcel` are about. */
  readonly askedAt?: Version | undefined;
}

/** Brings one thread level with the hub. Each step reads the thread, compares it with the hub's, and makes one move. */
export class Exchange {
  readonly #pass: PassContext;
  readonly #threadId: string;
  #hub: HubView | undefined;
  /** The thread's link and query, as they were before the hub was asked. */
  #rows: readonly (Uint8Array | undefined)[] | undefined;
  /** What this device asks for next, while its thread has this tag. */
  #want: { readonly tag: string; readonly want: Want } | undefined;
  #batchBytes: number;
  #setbacks = 0;

  constructor(pass: PassContext, threadId: string) {
    this.#pass = pass;
    this.#threadId = threadId;
    this.#batchBytes = batchBytesOf(pass.threads.backend.limits);
  }

  /** The thread stays pending if a run holds it, or if it keeps changing. */
  async run(): Promise<void> {
    const { threads, signal } = this.#pass;
    const threadId = this.#threadId;
    const { session } = threads.internals;
    for (; this.#setbacks < MAX_SETBACKS; this.#setbacks++) {
      throwIfAborted(signal);
      try {
        await session.drained(threadId);
        const side = await readRunSide(session, threadId, [linkKey(threadId), queryKey(threadId)]);
        if (side.busy || this.#hub?.busy || (await this.#step(side))) return;
      } catch (error) {
        if (!(error instanceof StaleError)) throw error;
      } finally {
        session.cache.trim(threadId);
      }
    }
  }

  /** Resolves to `true` once the thread is level. */
  async #step(side: RunSide): Promise<boolean | void> {
    const { live, session, threadId } = side;
    const rows = side.values.slice(0, 2);
    const link = await decodeLink(session.records, threadId, rows[0]);
    const query = rows[1] && (await decodeQuery(session.records, threadId, rows[1]));
    // Another pass has learned something since, which may be newer than what this one knows.
    if (!this.#rows?.every((row, i) => equalBytes(row, rows[i]))) this.#hub = query ? undefined : link;
    this.#rows = rows;
    const hub = this.#hub;
    if (!hub) return this.#pull(side, !live && !link.tip && query?.tag !== "");

    const ours = await acquaintanceOf(side, hub.tip);
    if (ours === "deleted") return this.#push(side, hub, { deletes: true });
    const theirs = sameVersion(hub.askedAt, live?.tip) ? hub.knows : undefined;
    if (live && theirs === "deleted") return this.#change(side, () => removeThread(side, live));
    // A thread that has expired here stays away until it goes on elsewhere.
    if (!live && hub.tip && !sameVersion(hub.tip, link.tip)) return this.#take(side, hub, true);

    if (live && !sameVersion(hub.tip, live.tip)) {
      if (!hub.tip || ours === "has") return this.#send(side, live, hub);
      if (theirs === undefined) return this.#pull(side, false);
      if (theirs === "unknown" && hub.empty && live.head.history.count > 0) return this.#send(side, live, hub);
      return this.#take(side, hub, theirs === "unknown");
    }
    if (live && digestOf(live.fields) !== hub.digest) {
      const fields = merged(hub, live);
      if (digestOf(fields) === digestOf(live.fields)) return this.#push(side, hub, { fields });
      return this.#change(side, () => applyFields(side, live, fields));
    }
    await settle(side, hub, query?.tag ?? link.tag);
    await packJournals(side, KEPT_ENTRIES);
    return true;
  }

  async #ask(request: Pull | Push): Promise<Status> {
    this.#hub = undefined;
    const status = await this.#pass.send(request);
    this.#hub = { ...status, digest: status.fields && digestOf(status.fields), askedAt: request.have };
    return status;
  }

  async #pull(side: RunSide, whole: boolean): Promise<void> {
    const asked = this.#want?.tag === side.tag ? this.#want.want : undefined;
    const resume = asked ? asked.resume : await findResume(side);
    const want = { ...asked, resume, whole: whole || asked?.whole };
    await this.#ask({ kind: "pull", threadId: side.threadId, have: side.live?.tip, want });
  }

  async #push(side: RunSide, hub: HubView, change: Pick<Push, "parcel" | "fields" | "deletes">): Promise<void> {
    const { threadId, live } = side;
    const have = change.deletes ? hub.tip : live?.tip;
    const { accepted, want } = await this.#ask({ kind: "push", threadId, have, tag: hub.tag, ...change });
    if (accepted) this.#pass.pushed.add(threadId);
    if (change.parcel && (accepted || want)) this.#credit(change.parcel, live?.tip, want);
  }

  /** Sends the next batch that the hub lacks, with the metadata if the hub's would change. */
  async #send(side: RunSide, live: Live, hub: HubView): Promise<void> {
    const batch = await readBatch(side, live, hub.tip, hub.want ?? {}, this.#batchBytes);
    const both = merged(hub, live);
    // Metadata that is too large once merged fails the thread, but only after its turns have moved.
    const fields = fitsIn(side, both) ? both : (hub.fields ?? live.fields);
    const isNews = batch.kind === "part" || digestOf(fields) !== hub.digest;
    try {
      await this.#push(side, hub, { parcel: parcelOf(side, batch), fields: isNews ? fields : undefined });
    } catch (error) {
      // The hub, or a proxy before it, may take less than a batch.
      const isTooLarge =
        error instanceof RefusedError && error.status === 413 && !error.message.includes("maxValueBytes");
      if (!isTooLarge || batch.blobs.length + batch.items.length < 2 || this.#batchBytes <= MIN_BATCH_BYTES)
        throw error;
      this.#batchBytes /= 4;
      this.#hub = hub;
      this.#setbacks--;
    }
  }

  /** Stores the batch that the hub has sent, or asks for one. */
  async #take(side: RunSide, hub: HubView, whole: boolean): Promise<void> {
    const { threads, pulled } = this.#pass;
    const { threadId, live } = side;
    const { parcel, fields = NO_FIELDS } = hub;
    if (!parcel || !sameVersion(hub.askedAt, live?.tip)) return this.#pull(side, whole);
    // Blobs that went ahead count only while nothing else has touched the thread.
    if (parcel.batch.kind === "delta" && live && parcel.batch.span[0] > live.next && this.#want?.tag !== side.tag) {
      return this.#pull(side, whole);
    }
    this.#hub = { ...hub, parcel: undefined };
    let conflict: SyncConflict | undefined;
    const copyId = async (): Promise<string | undefined> => {
      const copy = await placeForCopy(side, live ?? malformed());
      if (copy.known !== "deleted") conflict = { threadId, copyId: copy.threadId };
      return copy.known === "unknown" ? copy.threadId : undefined;
    };
    const both = live ? merged(hub, live) : fields;
    const kept = live && !fitsIn(side, both) ? live.fields : both;
    const parting = { fields, copyId, hasIntent: side.run?.plan !== undefined };
    const { tag, want } = await threads.hold(threadId, () => receive(side, parcel, kept, parting));
    this.#want = want && { tag, want };
    this.#credit(parcel, hub.tip, want);
    if (want) return;
    pulled.add(threadId);
    if (conflict) this.#pass.onConflict(conflict);
    await pruneIfDue(threads, threadId);
  }

  async #change({ threadId }: RunSide, change: () => Promise<void>): Promise<void> {
    await this.#pass.threads.hold(threadId, change);
    this.#pass.pulled.add(threadId);
  }

  /** Takes back the steps of a batch that was stored and has more behind it, so that a long transfer is not cut off. */
  #credit({ batch }: Parcel, senderTip: Version | undefined, want: Want | undefined): void {
    const isStored = batch.kind === "part" ? want?.resume?.after === batch.upTo : !want?.whole && !want?.needs;
    const hasMore = want !== undefined || batch.entries.at(-1)?.commit !== senderTip?.commit;
    if (isStored && hasMore) this.#setbacks = Math.max(-1, this.#setbacks - 2);
  }
}

function merged({ fields }: HubView, live: Live): Fields {
  return fields ? mergeFields(fields, live.fields) : live.fields;
}

/** The id for this device's version of a thread. Any device that has the same version chooses the same one. */
async function placeForCopy(
  { session, threadId }: RunSide,
  { tip }: Live,
): Promise<{ threadId: string; known: Status["knows"] }> {
  const asUuid = (hex: string): string => hex.replace(/^(.{8})(.{4}).(.{3}).(.{3})/, "$1-$2-8$3-8$4-");
  const name = crc32OfText(threadId).toString(16).padStart(8, "0");
  const copyId = asUuid(name + tip.commit.toString(16).padStart(12, "0") + tip.stamp);
  const side = await readRunSide(session, copyId);
  const known = await acquaintanceOf(side, tip);
  return { threadId: known === "unknown" && side.head ? asUuid(uniqueId()) : copyId, known };
}
