import { retryIfStale } from "../../base/conflict.js";
import { type CheckpointError, hasCode, inThread } from "../../base/errors.js";
import { optional } from "../../codec/cbor.js";
import type { SaverCore } from "../../langgraph/core.js";
import type { RecordStore } from "../../storage/record-store.js";
import type { ClaimOutcome, StepRequest } from "../../threads/index.js";
import { unenrolled } from "../enrol.js";
import { parseChanges, parseCursor } from "../protocol.js";
import { readState } from "../state.js";
import { foreignChange, isOwnFailure, RefusedError } from "./errors.js";
import { Exchange } from "./exchange.js";
import { adopt, bind, openDevice, type Send, senderOf } from "./identity.js";
import { syncItems } from "./items.js";
import { noteChanges, readChangedItems, readPending } from "./links.js";
import type { HubOptions, PassContext, PassOptions, PassResult, Replica, SyncConflict, SyncFailure } from "./pass.js";

/** About as many items as one turn changes. */
const FEW_ITEMS = 10;
/** How long work that is due waits for a silent hub. */
const CATCH_UP_TIMEOUT_MS = 5000;

/** Reads the hub's feed to its end, and resolves to the hub's id. */
function readFeed({ records, threads }: SaverCore, send: Send): Promise<string> {
  return retryIfStale(async () => {
    for (let state = await openDevice(records); ; ) {
      const cursor = optional(state.progress, parseCursor);
      const page = await send({ kind: "changes", hubId: records.format?.hub, cursor }, parseChanges);
      state = await noteChanges(records, await bind(threads.internals.session, state, page.hubId), page);
      if (!page.more) return page.hubId;
    }
  });
}

function isOutage(error: unknown): boolean {
  return hasCode(error, "offline") || (error instanceof RefusedError && error.status > 500);
}

/** The state of one pass, or of the exchange that a claim needs. */
class Pass implements PassContext {
  readonly core: SaverCore;
  readonly hubId: string;
  readonly send: Send;
  readonly signal: AbortSignal | undefined;
  readonly onConflict: PassOptions["onConflict"];
  readonly pushed: Set<string> = new Set();
  readonly pulled: Set<string> = new Set();
  /** The items that are not tried again until the next pass. */
  readonly failedItems: Map<string, SyncFailure> = new Map();
  /** An item that always brings the hub down must not keep the threads from their turn. */
  itemOutage: { readonly error: unknown } | undefined;

  constructor(core: SaverCore, hubId: string, send: Send, { signal, onConflict }: PassOptions) {
    this.core = core;
    this.hubId = hubId;
    this.send = send;
    this.signal = signal;
    this.onConflict = onConflict;
  }

  readonly items: PassContext["items"] = {
    send: async () => this.syncItems(await readChangedItems(this.core.records)),
    fetch: async () => {
      await readFeed(this.core, this.send);
      await this.syncItems((await readPending(this.core.records, false)).items);
    },
  };

  async syncItems(items: ReadonlyMap<string, boolean>, onProgress: (left: number) => void = () => {}): Promise<void> {
    if (this.itemOutage) return;
    const untried = new Map([...items].filter(([path]) => !this.failedItems.has(path)));
    try {
      for (const [path, failure] of await syncItems(this, untried, onProgress)) this.failedItems.set(path, failure);
    } catch (error) {
      if (!isOutage(error)) throw error;
      this.itemOutage = { error };
    }
  }
}

async function runPass(core: SaverCore, hub: HubOptions, options: PassOptions, only?: string): Promise<PassResult> {
  const { records } = core;
  const { signal, onProgress } = options;
  const send = senderOf(records, hub, signal);
  await core.threads.internals.session.drained();
  const hubId = await readFeed(core, send);
  const { threads: usedAt, items } = await readPending(records, true);
  const queue = [...usedAt]
    .filter(([threadId]) => threadId === (only ?? threadId))
    .sort(([, a], [, b]) => b - a)
    .map(([threadId]) => threadId);
  const conflicts: SyncConflict[] = [];
  const failed: SyncFailure[] = [];
  const fail = (threadId: string, error: CheckpointError): void =>
    void failed.push({ threadId, error: inThread(error, threadId) as CheckpointError });
  let done = 0;
  const onConflict = (conflict: SyncConflict): void => {
    conflicts.push(conflict);
    queue.splice(done + 1, 0, conflict.copyId);
    options.onConflict?.(conflict);
  };
  const pass = new Pass(core, hubId, send, { signal, onConflict });
  const report = (itemsLeft = 0): void =>
    onProgress?.({ done: done + items.size - itemsLeft, total: queue.length + items.size });
  await pass.syncItems(items, report);
  // A request that always brings the hub down must not keep the threads after it from their turn.
  let outage: { readonly error: unknown; readonly at: number } | undefined;
  for (; done < queue.length; done++) {
    report();
    const threadId = queue[done] as string;
    try {
      if ((await new Exchange(pass, threadId).run()) === "foreign") fail(threadId, foreignChange());
    } catch (error) {
      if (isOwnFailure(error)) fail(threadId, error);
      else if (isOutage(error) && outage?.at !== done - 1) outage = { error, at: done };
      else throw error;
    }
  }
  const cutOff = outage ?? pass.itemOutage;
  if (cutOff) throw cutOff.error;
  // The feed now has to list what has moved. A single turn can wait for the next pass, which saves it a request.
  if (pass.pushed.size + pass.pulled.size > 1 || items.size > FEW_ITEMS) await readFeed(core, send);
  if (done + items.size > 0) report();
  failed.push(...pass.failedItems.values());
  return { pushed: [...pass.pushed], pulled: [...pass.pulled], conflicts, failed };
}

async function claim(
  core: SaverCore,
  hub: HubOptions,
  request: StepRequest,
  options: PassOptions,
): Promise<ClaimOutcome> {
  const { records } = core;
  const send = senderOf(records, hub, options.signal);
  const { role, hub: known } = records.format ?? {};
  const hubId = role === "device" && known !== undefined ? known : await readFeed(core, send);
  return new Exchange(new Pass(core, hubId, send, options), request.threadId, request).claim();
}

async function countWaiting(records: RecordStore): Promise<number> {
  const state = await readState(records);
  const { threads, items } = await readPending(records, false);
  for await (const { threadId, path } of unenrolled(records, state)) {
    if (threadId === undefined) items.set(path, true);
    else threads.set(threadId, 0);
  }
  return threads.size + items.size;
}

export function openReplica(core: SaverCore, hub: HubOptions): Replica {
  const { records } = core;
  const timeoutMs = Math.min(hub.timeoutMs ?? Infinity, CATCH_UP_TIMEOUT_MS);
  return {
    catchUp: (threadId, options) => runPass(core, { ...hub, timeoutMs }, options, threadId),
    pass: (options) => runPass(core, hub, options),
    claim: (request, onConflict) => claim(core, hub, request, { signal: request.signal, onConflict }),
    adopt: (signal) => adopt(records, senderOf(records, hub, signal)),
    countWaiting: () => countWaiting(records),
  };
}
