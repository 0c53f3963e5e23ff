import { retryIfStale } from "../../base/conflict.js";
import { CheckpointError, hasCode, inThread } from "../../base/errors.js";
import { optional } from "../../codec/cbor.js";
import type { RecordStore } from "../../storage/record-store.js";
import type { ThreadStore } from "../../threads/index.js";
import { RefusedError } from "./errors.js";
import { Exchange, type PassContext } from "./exchange.js";
import { noteChanges, readPending } from "./links.js";
import type { HubOptions, PassOptions, PassResult, Replica, SyncConflict, SyncFailure } from "./pass.js";
import { parseChanges, parseCursor, parseStatus } from "../protocol.js";
import { decodeState, enrol, requireRole, STATE_KEY } from "../state.js";
import { call } from "./transport.js";

/** The refusals that can be one thread's doing. Any other, such as a 401, would meet every thread. */
const THREAD_STATUSES = [400, 409, 413, 500];

/** Reads the hub's feed to its end. The store has its role before any request, so that an offline device journals too. */
function readFeed(records: RecordStore, hub: HubOptions, signal: AbortSignal | undefined): Promise<void> {
  return retryIfStale(async () => {
    const { values } = await records.read([STATE_KEY]);
    await requireRole(records, "device");
    let state = await decodeState(records, values[0]);
    while (state.enrolFrom !== undefined) state = await enrol(records, state, state.enrolFrom);
    for (let more = true; more; ) {
      const page = await call(
        hub,
        records.isEncrypted,
        { kind: "changes", cursor: optional(state.progress, parseCursor) },
        parseChanges,
        signal,
      );
      state = await noteChanges(records, state, page);
      more = page.more;
    }
  });
}

function isThreadFailure(error: unknown): error is CheckpointError {
  if (error instanceof RefusedError) return THREAD_STATUSES.includes(error.status);
  return error instanceof CheckpointError && !hasCode(error, "offline", "aborted");
}

async function runPass(threads: ThreadStore, hub: HubOptions, options: PassOptions): Promise<PassResult> {
  const { records } = threads.internals.session;
  const { signal, onProgress, onConflict } = options;
  await threads.internals.session.drained();
  await readFeed(records, hub, signal);
  const queue = [...(await readPending(records, true))].sort(([, a], [, b]) => b - a).map(([threadId]) => threadId);
  const conflicts: SyncConflict[] = [];
  const failed: SyncFailure[] = [];
  const pass: PassContext = {
    threads,
    signal,
    pushed: new Set(),
    pulled: new Set(),
    send: (request) => call(hub, records.isEncrypted, request, parseStatus, signal),
    onConflict(conflict) {
      conflicts.push(conflict);
      queue.splice(done + 1, 0, conflict.copyId);
      onConflict?.(conflict);
    },
  };
  let done = 0;
  // A request that always brings the hub down must not keep the threads after it from their turn.
  let outage: { readonly error: unknown; readonly at: number } | undefined;
  for (; done < queue.length; done++) {
    onProgress?.({ done, total: queue.length });
    const threadId = queue[done] as string;
    try {
      await new Exchange(pass, threadId).run();
    } catch (error) {
      const mayPass = hasCode(error, "offline") || (error instanceof RefusedError && error.status > 500);
      if (isThreadFailure(error)) failed.push({ threadId, error: inThread(error, threadId) as CheckpointError });
      else if (mayPass && outage?.at !== done - 1) outage = { error, at: done };
      else throw error;
    }
  }
  if (outage) throw outage.error;
  // The feed now has to list what has moved. One thread can wait for the next pass, which saves a turn a request.
  if (pass.pushed.size + pass.pulled.size > 1) await readFeed(records, hub, signal);
  if (done > 0) onProgress?.({ done, total: done });
  return { pushed: [...pass.pushed], pulled: [...pass.pulled], conflicts, failed };
}

async function countWaiting(threads: ThreadStore): Promise<number> {
  const { records } = threads.internals.session;
  const { enrolFrom } = await decodeState(records, (await records.read([STATE_KEY])).values[0]);
  const waiting = new Set((await readPending(records, false)).keys());
  if (enrolFrom !== undefined) for await (const threadId of threads.threadIds()) waiting.add(threadId);
  return waiting.size;
}

export function openReplica(threads: ThreadStore, hub: HubOptions): Replica {
  return { pass: (options = {}) => runPass(threads, hub, options), countWaiting: () => countWaiting(threads) };
}
