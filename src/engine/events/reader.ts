import { now } from "../../base/clock.js";
import { throwIfAborted } from "../../base/errors.js";
import { flushNotice, isUnfinished, listenNearby, logTiming, noteOf, sameHead, watchHead } from "../../runs/index.js";
import type { Head } from "../../threads/index.js";
import type { RunContext } from "../context.js";
import { endStatusOf, readEnding, valuesOf, valuesNow } from "../results.js";
import { readGraphState, type ThreadStatus } from "../state/status.js";
import { lastEventIds, type RunEvent } from "./events.js";
import { type Ending, type LiveLog, liveLogsOf, nearbyLog } from "./live.js";
import { StoredLog } from "./stored.js";

/** After this long without an event from another request's run, its reader looks whether that run is alive. */
const QUIET_MS = 5000;

/** A run to read. Without an id it stands for a thread that has no record of its last run. */
export interface Target {
  readonly id: string | undefined;
  readonly number: number;
  readonly incarnation: string | undefined;
  readonly isQueued?: boolean;
  /** Whether the reader wants the thread as it is now, which something other than a run has changed since. */
  readonly isOutdated?: boolean;
}

export interface ReadOptions {
  /** The id of the last event that the reader has. Default: from the start of the run. */
  readonly after?: string | undefined;
  /** Ends the reading, with the error code `aborted`. The run goes on. */
  readonly signal?: AbortSignal | undefined;
}

export interface ReadHooks extends ReadOptions {
  /** Called with the head each time that the reader finds nothing new in the store. */
  readonly onIdle?: ((head: Head) => Promise<void>) | undefined;
  /** Called once the reader has all that a waiting run has streamed. */
  readonly onRest?: (() => void) | undefined;
  /** Called before each wait for the store. It ends the reading by throwing. */
  readonly beforeWait?: (() => void) | undefined;
  /** The last event's data if the thread is deleted. */
  readonly ifDeleted: ThreadStatus;
  /** Gives the run's state in place of `valuesOf`, where its log does not end with that. */
  readonly finalValues?: typeof valuesOf;
  /** Called before the last events, if they come from the run's record. */
  readonly onEnding?: (ending: Ending, status: ThreadStatus) => Promise<void>;
}

/**
 * Resolves to `false` if nothing has come within `ms`. `fromStore` says that commits are news too. It listens only while it
 * waits, so that a reader who is dropped between two events leaves nothing behind.
 */
async function untilNews(
  { threads, threadId }: RunContext,
  { ms, fromStore }: { readonly ms?: number | undefined; readonly fromStore?: boolean },
  signal: AbortSignal | undefined,
): Promise<boolean> {
  throwIfAborted(signal);
  const stops: (() => void)[] = [];
  const hasNews = await new Promise<boolean>((resolve) => {
    const wake = (): void => resolve(true);
    signal?.addEventListener("abort", wake);
    stops.push(() => signal?.removeEventListener("abort", wake), liveLogsOf(threads).listen(threadId, wake));
    if (ms === undefined) return;
    const timer = setTimeout(resolve, ms, false);
    stops.push(() => clearTimeout(timer), listenNearby(threads, threadId, "log", wake));
    if (fromStore) stops.push(threads.subscribe(threadId, wake));
  });
  for (const stop of stops) stop();
  throwIfAborted(signal);
  return hasNews;
}

async function untilStarted(
  { threads, threadId }: RunContext,
  target: Target,
  { signal, onIdle, beforeWait }: ReadHooks,
): Promise<void> {
  for await (const head of watchHead(threads, threadId, signal, { beforeWait })) {
    if (head?.incarnation !== target.incarnation || !noteOf(threadId, head).queue.includes(target.number)) return;
    if (head) await onIdle?.(head);
  }
}

/** Resolves at the next change of a thread whose run is waiting, which may be days away. */
async function untilChanged({ threads, threadId }: RunContext, seen: Head, hooks: ReadHooks): Promise<void> {
  const { signal, onIdle, onRest, beforeWait } = hooks;
  for await (const head of watchHead(threads, threadId, signal, { beforeWait })) {
    if (!head || !sameHead(head, seen)) return;
    onRest?.();
    await onIdle?.(head);
  }
}

/** The saved state, unless the reader has it, and how the run ended. */
async function* lastEvents(
  context: RunContext,
  target: Target,
  hooks: ReadHooks,
  { cursor, ending, hasState }: { cursor: string; ending: Ending | undefined; hasState: boolean },
): AsyncGenerator<RunEvent> {
  const [valuesId, endId] = lastEventIds(target.number);
  if (endId <= cursor) return;
  const base = { runId: target.id, namespace: [] };
  if (target.id === undefined || target.isOutdated) {
    if (valuesId > cursor) yield { ...base, id: valuesId, mode: "values", data: await valuesNow(context) };
    return yield { ...base, id: endId, mode: "end", data: (await readGraphState(context)).status };
  }
  const ended = ending ?? (await readEnding(context, target));
  if (!ended) return yield { ...base, id: endId, mode: "end", data: hooks.ifDeleted };
  const status = await endStatusOf(context, ended);
  await hooks.onEnding?.(ended, status);
  const isLogged = hasState && status.state !== "failed" && status.state !== "stopped";
  const saved = isLogged || valuesId <= cursor ? undefined : await (hooks.finalValues ?? valuesOf)(context, ended);
  if (saved) yield { ...base, id: valuesId, mode: "values", data: saved.values };
  yield { ...base, id: endId, mode: "end", data: status };
}

/** The events of a run. It holds nothing but its position: each event comes from the writer's memory or the store. */
export async function* readEvents(context: RunContext, target: Target, hooks: ReadHooks): AsyncGenerator<RunEvent> {
  const { threads, threadId } = context;
  const { signal } = hooks;
  if (target.isQueued) await untilStarted(context, target, hooks);
  const stored = new StoredLog(context, target.number, target.incarnation);
  let cursor = hooks.after ?? "";
  let live: LiveLog | undefined;
  let ending: Ending | undefined;
  let isComplete = false;
  let isQuiet = false;
  const startedAt = now();
  const findLive = (): LiveLog | undefined => {
    const current = liveLogsOf(threads).of(threadId);
    return current && current.runId === target.id ? current : (nearbyLog(threads, target.id as string) ?? live);
  };
  while (target.id !== undefined && !target.isOutdated) {
    throwIfAborted(signal);
    live = findLive();
    const next = live?.recent.after(cursor);
    if (next) {
      cursor = next.id;
      isQuiet = false;
      yield next;
    } else if (next === null && !live?.closed && !isQuiet) {
      const isOwn = live === liveLogsOf(threads).of(threadId);
      isQuiet = !(await untilNews(context, { ms: isOwn ? undefined : QUIET_MS }, signal));
    } else if (next === null && live?.closed?.ending) {
      ({ ending } = live.closed);
      ({ isComplete } = live);
      break;
    } else {
      const before = cursor;
      for await (const [id, { at: _, ...chunk }] of stored.read(cursor)) {
        throwIfAborted(signal);
        // A run that crashed after it had logged its end can go on, so an end counts only if it is last.
        isComplete = chunk.mode === "end";
        if (!isComplete) yield { id, runId: target.id, ...chunk } as RunEvent;
      }
      if (stored.lastId > cursor) cursor = stored.lastId;
      const hasCaughtUp = live && next === undefined && cursor !== before;
      if (hasCaughtUp || findLive() !== live) continue;
      if (!stored.head || !isUnfinished(noteOf(threadId, stored.head), target.number)) break;
      if (noteOf(threadId, stored.head).run?.phase === "waiting") {
        await untilChanged(context, stored.head, hooks);
        continue;
      }
      if (cursor === before) await hooks.onIdle?.(stored.head);
      if (findLive() !== live) continue;
      hooks.beforeWait?.();
      const { notices, shared } = threads.backend;
      if (shared.billsWrites) notices?.send(flushNotice(threadId));
      await untilNews(context, { ms: logTiming(threads, now() - startedAt).pollMs, fromStore: true }, signal);
    }
  }
  yield* lastEvents(context, target, hooks, { cursor, ending, hasState: isComplete && !stored.lacksState });
}
