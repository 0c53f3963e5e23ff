import type { StateSnapshot } from "@langchain/langgraph/web";
import { now } from "../../base/clock.js";
import { inThread, throwIfAborted } from "../../base/errors.js";
import { logTiming } from "../../runs/log/timing.js";
import { noteOf } from "../../runs/note.js";
import type { Head } from "../../threads/index.js";
import type { RunContext } from "../graph.js";
import { readRunState, type ThreadStatus } from "../state/run-state.js";
import { lastEventIds, requireEventId, type RunEvent } from "./events.js";
import { type LiveLog, liveRunsOf } from "./live.js";
import { StoredLog } from "./stored.js";

/** How long a reader waits for a stopped run to be closed, in case the caller that meant to has died. */
const MAX_CLOSING_MS = 10_000;

export interface JoinOptions {
  /** The id of the last event that the reader has. Default: from the start of the run. */
  readonly after?: string | undefined;
  /** Ends the reading, with the error code `aborted`. The run goes on. */
  readonly signal?: AbortSignal | undefined;
}

/** A run to read. One that was not made by `start` has no id and no rows, and only its end can be read. */
export interface Target {
  readonly id: string | undefined;
  readonly log: number;
}

/** Whether a run has ended, going by the head. A crashed run has not. */
export function isOver(threadId: string, head: Head | null | undefined, { id }: Target): boolean {
  const { logged, closing } = noteOf(threadId, head);
  if (!head?.lease || (id !== undefined && !logged.some((run) => run.id === id))) return true;
  return head.lease.token === undefined && !(closing && Math.abs(now() - head.lease.renewedAt) < MAX_CLOSING_MS);
}

/** Lets a reader sleep until this saver has news of a thread, or until it is time to poll. */
export class ThreadWaker {
  #hasNews = false;
  #wake: (() => void) | undefined;
  readonly #stops: (() => void)[];

  constructor({ threads, threadId }: Pick<RunContext, "threads" | "threadId">, watchesStore = true) {
    const notify = (): void => {
      this.#hasNews = true;
      this.#wake?.();
    };
    this.#stops = [liveRunsOf(threads).listen(threadId, notify)];
    if (watchesStore) this.#stops.push(threads.subscribe(threadId, notify));
  }

  /** Resolves at once if there has been news since the last call. Without `pollMs` it sets no timer. */
  async wait(pollMs: number | undefined, signal: AbortSignal | undefined): Promise<void> {
    throwIfAborted(signal);
    if (!this.#hasNews) {
      let timer: ReturnType<typeof setTimeout> | undefined;
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
        signal?.addEventListener("abort", this.#wake);
        if (pollMs !== undefined) timer = setTimeout(resolve, pollMs);
      });
      if (timer !== undefined) clearTimeout(timer);
      if (this.#wake) signal?.removeEventListener("abort", this.#wake);
    }
    this.#hasNews = false;
    throwIfAborted(signal);
  }

  close(): void {
    for (const stop of this.#stops) stop();
  }
}

/** It listens only while it waits, so that a reader who is dropped between two events leaves nothing behind. */
async function untilNews(
  context: RunContext,
  pollMs: number | undefined,
  signal: AbortSignal | undefined,
): Promise<void> {
  const waker = new ThreadWaker(context, pollMs !== undefined);
  await waker.wait(pollMs, signal).finally(() => waker.close());
}

/** The state that the thread has saved. Writes that a reducer refuses are why a run fails, and are left out. */
async function savedValues({ graph, threads, threadId }: RunContext): Promise<unknown> {
  const read = async (checkpoint_id?: string): Promise<unknown> =>
    ((await graph.getState({ configurable: { thread_id: threadId, checkpoint_id } })) as StateSnapshot).values;
  return read().catch(async () => read((await threads.readHead(threadId))?.history.latest));
}

/** How a run ended, if its log does not say. */
async function inferEnd(context: RunContext, target: Target, logExists: boolean): Promise<ThreadStatus> {
  const { status, head } = await readRunState(context);
  if (!head) return status;
  const { logged, outcome, error, rolledBack } = noteOf(context.threadId, head);
  const isLast =
    head.lease?.token === undefined && (target.id === undefined || logged.some(({ id }) => id === target.id));
  if (!isLast) return { state: logExists ? "stopped" : "idle", interrupts: [] };
  if ((outcome === "stopped" || rolledBack) && target.id !== undefined) return { state: "stopped", interrupts: [] };
  return error && target.id !== undefined ? { state: "failed", interrupts: [], error } : status;
}

export interface ReadOptions extends JoinOptions {
  /** Called with the head each time that the reader finds nothing new in the store. */
  readonly onIdle?: ((head: Head) => Promise<void>) | undefined;
  /** How the run ended, if the caller knows. */
  readonly end?: (() => Promise<ThreadStatus | undefined>) | undefined;
}

/** The events of a run. It holds nothing but its position: each event comes from the writer's memory or the store. */
export async function* readEvents(context: RunContext, target: Target, options: ReadOptions): AsyncGenerator<RunEvent> {
  const { threads, threadId } = context;
  const { signal } = options;
  const runId = target.id;
  const stored = new StoredLog(context, target.log);
  let cursor = options.after ?? "";
  let live: LiveLog | undefined;
  let end: ThreadStatus | undefined;
  const findLive = (): LiveLog | undefined => {
    const current = liveRunsOf(threads).log(threadId);
    return current && current.runId === runId ? current : live;
  };
  for (;;) {
    throwIfAborted(signal);
    live = findLive();
    const next = live?.recent.after(cursor);
    if (next) {
      cursor = next.id;
      yield next;
    } else if (next === null && !live?.closed) await untilNews(context, undefined, signal);
    else if (next === null && live?.closed?.end) {
      end = live.closed.end;
      break;
    } else {
      const before = cursor;
      for await (const [id, { at: _, ...chunk }] of stored.read(cursor)) {
        throwIfAborted(signal);
        // A run that crashed after it had logged its end can go on, so an end counts only if it is last.
        end = chunk.mode === "end" ? (chunk.data as ThreadStatus) : undefined;
        if (!end) yield { id, runId, ...chunk } as RunEvent;
      }
      if (stored.lastId > cursor) cursor = stored.lastId;
      const hasCaughtUp = live && next === undefined && cursor !== before;
      if (hasCaughtUp || findLive() !== live) continue;
      if (isOver(threadId, stored.head, target)) break;
      if (cursor === before && stored.head) await options.onIdle?.(stored.head);
      if (findLive() === live) await untilNews(context, logTiming(threads).pollMs, signal);
    }
  }

  const [valuesId, endId] = lastEventIds(target.log);
  if ((!end || end.state === "failed" || stored.lacksState) && valuesId > cursor) {
    yield { id: valuesId, runId, namespace: [], mode: "values", data: await savedValues(context) };
  }
  if (endId <= cursor) return;
  const data = end ?? (await options.end?.()) ?? (await inferEnd(context, target, stored.exists));
  yield { id: endId, runId, namespace: [], mode: "end", data };
}

/** The events of the thread's current run, or else of its last. */
export function join(context: RunContext, { after, signal }: JoinOptions): AsyncGenerator<RunEvent> {
  const { threads, threadId } = context;
  const cursor = after === undefined || after === null ? undefined : requireEventId(after, "after");
  // Taken now, since the run may be over by the time that the first event is asked for.
  const known = threads.readHead(threadId);
  known.catch(() => {});
  return (async function* (): AsyncGenerator<RunEvent> {
    try {
      const head = await known;
      const target = noteOf(threadId, head).logged.at(-1) ?? { id: undefined, log: head?.commits ?? 0 };
      yield* readEvents(context, target, { after: cursor, signal });
    } catch (error) {
      throw inThread(error, threadId);
    }
  })();
}
