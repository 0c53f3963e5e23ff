import { equalBytes } from "../../base/bytes.js";
import { StaleError } from "../../base/conflict.js";
import { throwIfAborted } from "../../base/errors.js";
import { malformed } from "../../codec/cbor.js";
import type { ClaimOutcome, StepRequest } from "../../threads/index.js";
import {
  acquaintanceOf,
  applyFields,
  batchBytesOf,
  digestOf,
  type Fields,
  findResume,
  fitsIn,
  type Live,
  linkKey,
  GRAFTED,
  isForeign,
  markSent,
  mergeFields,
  NO_FIELDS,
  packJournals,
  pruneIfDue,
  readBatch,
  removeThread,
  sameVersion,
  standingClaim,
  type Version,
  type Want,
} from "../../threads/replication/index.js";
import { type Parcel, type Pull, type Push, parcelOf, parseStatus, type Status } from "../protocol.js";
import { mustWait, receive } from "../receive.js";
import { isEmpty, type RunSide, readRunSide } from "../run-state.js";
import { originalOf, placeForCopy } from "./copies.js";
import { foreignChange, isTooLarge } from "./errors.js";
import { decodeLink, decodeQuery, type Link, QUERIES, settle } from "./links.js";
import type { PassContext, SyncConflict } from "./pass.js";
import { passedStepOf } from "./passed-step.js";

/** How many steps may bring a thread no further, before it is left to the next pass. */
const MAX_SETBACKS = 12;
/** A device needs the keys in its journal only for a hub that has lost what it was sent. */
const KEPT_ENTRIES = 256;
const MIN_BATCH_BYTES = 1024;

/** The hub's side of the thread: a reply, or before any request the link, which is safe to act on but may be stale. */
interface HubView extends Link, Partial<Omit<Status, keyof Link>> {
  /** The tip that `knows` and `parcel` are about. */
  readonly askedAt?: Version | undefined;
}

/** `level`: nothing is left to move. `waiting`: the next pass tries again. `foreign`: it must stay on the device. */
type End = ClaimOutcome | "level" | "waiting" | "foreign";

/** Brings one thread level with the hub. Each step reads the thread, compares it with the hub's, and makes one move. */
export class Exchange {
  readonly #pass: PassContext;
  readonly #threadId: string;
  /** The step to claim once the thread is level. */
  readonly #wanted: StepRequest | undefined;
  #hub: HubView | undefined;
  /** The thread's link and query, as they were before the hub was asked. */
  #rows: readonly (Uint8Array | undefined)[] | undefined;
  /** What this device asks for next, while its thread has this tag. */
  #want: { readonly tag: string; readonly want: Want } | undefined;
  /** A tip of the hub that is not in this device's journal, although this device has all that it holds. */
  #surpassed: Version | undefined;
  /** Whether the hub's turns or its deletion have changed the thread here. */
  #hasMoved = false;
  /** The last commit that had been sent before this exchange. */
  #sent: number | undefined;
  /** A tag of the hub's thread. The device has all the items that the hub had when the thread came to it. */
  #itemsAt: string | undefined;
  #batchBytes: number;
  #setbacks = 0;

  constructor(pass: PassContext, threadId: string, wanted?: StepRequest) {
    this.#pass = pass;
    this.#threadId = threadId;
    this.#wanted = wanted;
    this.#batchBytes = batchBytesOf(pass.core.threads.backend.limits);
  }

  /** The thread stays pending if a run holds it, or if it keeps changing. */
  async run(): Promise<End> {
    const { core, hubId, signal } = this.#pass;
    const threadId = this.#threadId;
    const { session } = core.threads.internals;
    const keys = [linkKey(threadId), QUERIES.keyOf({ threadId })];
    for (; this.#setbacks < MAX_SETBACKS; this.#setbacks++) {
      throwIfAborted(signal);
      try {
        await session.drained(threadId);
        const side = await readRunSide(session, { hubId, threadId, keys, isLocked: this.#wanted?.isLocked });
        const end = side.busy || this.#hub?.busy ? "waiting" : await this.#step(side);
        if (end) return end;
      } catch (error) {
        if (!(error instanceof StaleError)) throw error;
      } finally {
        session.cache.trim(threadId);
      }
    }
    return "waiting";
  }

  async claim(): Promise<ClaimOutcome> {
    const end = await this.run();
    if (end === "foreign") throw foreignChange();
    return this.#hasMoved ? "moved" : end === "granted" ? end : "taken";
  }

  /** Resolves to nothing if another step is needed. */
  async #step(side: RunSide): Promise<End | void> {
    const { live, session, threadId } = side;
    const rows = side.values.slice(0, 2);
    const link = await decodeLink(session.records, threadId, rows[0]);
    const query = rows[1] && (await decodeQuery(session.records, { threadId }, rows[1]));
    if (await isForeign(side, link.tag)) return "foreign";
    // Another pass has learned something since, which may be newer than what this one knows.
    if (!this.#rows?.every((row, i) => equalBytes(row, rows[i])))
      this.#hub = query || !link.tag !== !link.tip ? undefined : link;
    this.#rows = rows;
    this.#sent ??= live?.head.sent;
    this.#itemsAt ??= query?.tag;
    const hub = this.#hub;
    if (!hub) return this.#pull(side, !live && !link.tip && query?.tag !== "");

    const ours = hub.tip && sameVersion(hub.tip, this.#surpassed) ? "has" : await acquaintanceOf(side, hub.tip);
    if (ours === "deleted") return this.#push(side, hub, { deletes: true });
    const theirs = sameVersion(hub.askedAt, live?.tip) ? hub.knows : undefined;
    if (live && theirs === "deleted") return this.#remove(side, live);
    // A thread that has expired on either side stays away from there until it goes on.
    if (!live && hub.tip && !sameVersion(hub.tip, link.tip)) return this.#take(side, hub, link, true);
    const hasExpired =
      live && hub.tag === "" && sameVersion(link.tip, live.tip) && live.tip.commit <= (hub.expiredAt ?? 0);
    if (hasExpired && !this.#wanted) return this.#settle(side, { tag: "", tip: live.tip }, query?.tag ?? link.tag);
    if (hasExpired && live.tip.commit !== hub.expiredAt) return "taken";

    if (live && !sameVersion(hub.tip, live.tip)) {
      if (!hub.tip || ours === "has") return this.#send(side, live, hub, link);
      if (theirs === undefined) return this.#pull(side, false);
      if (theirs === "unknown" && hub.empty && !isEmpty(side)) return this.#send(side, live, hub, link);
      return this.#take(side, hub, link, theirs === "unknown");
    }
    if (live && this.#wanted && !this.#hasMoved) return this.#claim(side, live, hub, this.#wanted);
    const hasClaim = live !== undefined && hub.claimedBy === live.head.incarnation;
    if (hasClaim && !(await standingClaim(live))) {
      // The commit makes a run that has the claim, but has yet to start, ask for it again.
      await markSent(side, live);
      return this.#push(side, hub, { claim: null });
    }
    if (live && digestOf(live.fields) !== hub.digest) {
      const fields = merged(hub, live);
      if (digestOf(fields) === digestOf(live.fields)) return this.#push(side, hub, { fields });
      return this.#change(side, () => applyFields(side, live, fields));
    }
    // No commit tells that a claim has lapsed, so later passes must look.
    return this.#settle(side, hub, query?.tag ?? link.tag, hasClaim);
  }

  async #settle(side: RunSide, hub: Link, vouched: string, staysMarked = false): Promise<End> {
    await settle(side, hub, vouched, staysMarked);
    await packJournals(side, KEPT_ENTRIES);
    return "level";
  }

  async #claim(side: RunSide, { head }: Live, hub: HubView, { step, seen }: StepRequest): Promise<End | void> {
    // Another pass or run has moved the thread on. A claim on its old step would displace one on its new step.
    this.#hasMoved = head.history.latest !== seen?.latest || head.history.arrived !== seen?.arrived;
    if (this.#hasMoved) return;
    await this.#push(side, hub, { claim: { by: head.incarnation, step } });
    if (this.#hub?.accepted) return "granted";
    return this.#hub?.tag === hub.tag ? "taken" : undefined;
  }

  async #remove(side: RunSide, live: Live): Promise<End | void> {
    if (side.firstQueued !== undefined) return "waiting";
    await this.#change(side, () => removeThread(side, live));
    this.#hasMoved = true;
  }

  async #ask(request: Pull | Push): Promise<Status> {
    this.#hub = undefined;
    const status = await this.#pass.send(request, parseStatus);
    this.#hub = { ...status, digest: status.fields && digestOf(status.fields), askedAt: request.have };
    return status;
  }

  async #pull(side: RunSide, whole: boolean): Promise<void> {
    const asked = this.#want?.tag === side.tag ? this.#want.want : undefined;
    const resume = asked ? asked.resume : await findResume(side);
    const want = { ...asked, resume, whole: whole || asked?.whole };
    await this.#ask({ kind: "pull", hubId: side.hubId, threadId: side.threadId, have: side.live?.tip, want });
  }

  async #push(
    side: RunSide,
    hub: HubView,
    change: Pick<Push, "parcel" | "fields" | "deletes" | "claim">,
  ): Promise<void> {
    const { hubId, threadId, live } = side;
    const have = change.deletes ? hub.tip : live?.tip;
    const { accepted, want } = await this.#ask({ kind: "push", hubId, threadId, have, tag: hub.tag, ...change });
    if (accepted && change.claim === undefined) this.#pass.pushed.add(threadId);
    if (change.parcel && (accepted || want)) this.#credit(change.parcel, live?.tip, want);
  }

  /** Sends the next batch that the hub lacks, with the metadata if the hub's would change. */
  async #send(found: RunSide, own: Live, hub: HubView, link: Link): Promise<End | void> {
    const side = { ...found, ...(own.head.sent < own.tip.commit ? await markSent(found, own) : { live: own }) };
    const { live } = side;
    const batch = await readBatch(side, live, hub.tip, hub.want ?? {}, this.#batchBytes);
    const both = merged(hub, live);
    // Metadata that is too large once merged fails the thread, but only after its turns have moved.
    const fields = fitsIn(side, both) ? both : (hub.fields ?? live.fields);
    const isNews = batch.kind === "part" || digestOf(fields) !== hub.digest;
    const step = await this.#passedStep(hub, link, false);
    const parcel = { ...parcelOf(side, batch), claimant: step ? { by: "", step } : await standingClaim(live) };
    await this.#pass.items.send();
    try {
      await this.#push(side, hub, { parcel, fields: isNews ? fields : undefined });
    } catch (error) {
      if (!isTooLarge(error)) throw error;
      // The hub, or a proxy before it, may take less than a batch.
      const canShrink = batch.blobs.length + batch.items.length > 1 && this.#batchBytes > MIN_BATCH_BYTES;
      if (!canShrink || error.message.includes("maxValueBytes")) {
        // No other store can have a step that is too large for the hub.
        const reached = Math.max(hub.tip?.commit ?? 0, link.tip?.commit ?? 0);
        if (this.#wanted && this.#wanted.commit > reached) return "granted";
        throw error;
      }
      this.#batchBytes /= 4;
      this.#hub = hub;
      this.#setbacks--;
    }
  }

  /** Stores the batch that the hub has sent, or asks for one. */
  async #take(side: RunSide, hub: HubView, link: Link, whole: boolean): Promise<End | void> {
    const { core, pulled } = this.#pass;
    const { threads } = core;
    const { threadId, live } = side;
    const { parcel, fields = NO_FIELDS } = hub;
    if (!parcel || !sameVersion(hub.askedAt, live?.tip)) return this.#pull(side, whole);
    // Blobs that went ahead count only while nothing else has touched the thread.
    if (parcel.batch.kind === "delta" && live && parcel.batch.span[0] > live.next && this.#want?.tag !== side.tag) {
      return this.#pull(side, whole);
    }
    if (mustWait(side, parcel)) return "waiting";
    // This device may hold the copy's version under the old id, with a longer history. That must become the copy.
    const original = live ? undefined : await originalOf(side, fields);
    if (original !== undefined)
      return (await new Exchange(this.#pass, original).run()) === "level" ? undefined : "waiting";
    if (hub.tag !== this.#itemsAt) await this.#pass.items.fetch();
    this.#itemsAt = hub.tag;
    this.#hub = { ...hub, parcel: undefined };
    let conflict: SyncConflict | undefined;
    const copyId = async (): Promise<string | undefined> => {
      const copy = await placeForCopy(side, live ?? malformed());
      if (copy.known !== "deleted") conflict = { threadId, copyId: copy.threadId };
      return copy.known === "unknown" ? copy.threadId : undefined;
    };
    const mayPart = live && parcel.batch.kind === "part" && hub.claimedBy !== live.head.incarnation;
    const sharedStep = mayPart ? await this.#passedStep(hub, link, true) : undefined;
    const parting = { fields, copyId, sharedStep };
    const both = live ? merged(hub, live) : fields;
    const kept = live && !fitsIn(side, both) ? live.fields : both;
    const { tag, want, isAhead } = await threads.hold(threadId, () => receive(side, parcel, kept, parting));
    this.#want = want && { tag, want };
    this.#credit(parcel, hub.tip, want);
    if (isAhead) this.#surpassed = hub.tip;
    if (want || isAhead) return;
    this.#hasMoved = true;
    pulled.add(threadId);
    if (conflict) this.#pass.onConflict?.(conflict);
    await pruneIfDue(threads, threadId);
  }

  #passedStep({ expiredAt }: HubView, link: Link, parts: boolean): Promise<string | undefined> {
    const level = link.tip?.commit ?? 0;
    const sent = Math.max(level, this.#sent ?? 0);
    return passedStepOf(this.#pass.core, this.#threadId, { level, sent, expiredAt, parts });
  }

  async #change({ threadId }: RunSide, change: () => Promise<void>): Promise<void> {
    await this.#pass.core.threads.hold(threadId, change);
    this.#pass.pulled.add(threadId);
  }

  /** A batch that was stored is no setback if more follow, or a long transfer would be cut off. */
  #credit({ batch }: Parcel, senderTip: Version | undefined, want: Want | undefined): void {
    const { after = "" } = want?.resume ?? {};
    // After the last part, the receiver asks for more only while it adds its own history.
    const isTaken =
      batch.kind === "part" && (batch.upTo === undefined ? after.startsWith(GRAFTED) : after === batch.upTo);
    const isStored = batch.kind === "part" ? isTaken : !want?.whole && !want?.needs;
    const hasMore = want !== undefined || batch.entries.at(-1)?.commit !== senderTip?.commit;
    if (isStored && hasMore) this.#setbacks = Math.max(-1, this.#setbacks - 2);
  }
}

function merged({ fields }: HubView, live: Live): Fields {
  return fields ? mergeFields(fields, live.fields) : live.fields;
}
