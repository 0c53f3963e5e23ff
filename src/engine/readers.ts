import { invalidArgument, inThread, quote } from "../base/errors.js";
import { hasUnfinished, noteOf, readRun, type Run, watchHead } from "../runs/index.js";
import type { Head } from "../threads/index.js";
import { allowanceOf } from "./allowance.js";
import type { ReaderRank } from "./background.js";
import type { Engine, RunInfo } from "./engine.js";
import { ChangeFinder, type ThreadChange } from "./events/changes.js";
import { lastEventIds, requireEventId, type RunEvent } from "./events/events.js";
import { type ReadHooks, type ReadOptions, readEvents, type Target } from "./events/reader.js";
import { OutageWait } from "./outage.js";
import { DELETED, resultOf, valuesNow, valuesOf } from "./results.js";
import { statusOf } from "./state/status.js";
import { upgraded } from "./upgrade.js";

// The ways to choose which runs to read. While a server's reader waits, it continues a run that has stalled.

/** A reader of the thread needs its state, even from a run that has left none. */
const threadValues: typeof valuesOf = async (context, ending) =>
  (await valuesOf(context, ending)) ?? { values: await valuesNow(context) };

/** What kind of response a server's reader feeds. */
interface Reading {
  readonly rank?: ReaderRank | undefined;
  /** Whether its client comes back if it is cut off. */
  readonly isResumable?: boolean;
}

function targetOf({ id, number, phase }: Run, incarnation: string): Target {
  return { id, number, incarnation, isQueued: phase === "queued" };
}

function outageWait({ host }: Engine, signal: AbortSignal | undefined): OutageWait {
  return new OutageWait(host.thread("").threads, host.retry, signal);
}

async function* eventsOf(
  engine: Engine,
  threadId: string,
  target: Target,
  options: ReadOptions & Pick<ReadHooks, "finalValues" | "onEnding" | "onRest"> & Reading,
  { head, run }: { readonly head?: Head | null; readonly run?: Run },
): AsyncGenerator<RunEvent> {
  const { host } = engine;
  const { threads } = host.thread(threadId);
  const backend = threads.backend.shared;
  const outage = outageWait(engine, options.signal);
  for (let { after } = options; ; ) {
    try {
      const known = head ?? (host.graphs.size > 1 ? await threads.readHead(threadId) : undefined);
      const events = readEvents(await host.contextOf(threadId, known, run), target, {
        ...options,
        after,
        onIdle: (seen) => engine.wake(threadId, seen, options.rank ?? "first"),
        beforeWait: options.isResumable ? () => allowanceOf(threads).beforeWait() : undefined,
        ifDeleted: host.serving ? statusOf("failed", DELETED) : statusOf("empty"),
      });
      for await (const event of events) {
        // Any event but a token may say that something has been saved.
        if (backend.confirm && event.mode !== "messages") await backend.confirm();
        after = event.id;
        yield event;
      }
      return;
    } catch (error) {
      await outage.after(inThread(error, threadId));
    }
  }
}

/** The events of one run. With `forResult`, the last `values` event is the run's own result, or empty if it has none. */
export function runEvents(
  engine: Engine,
  run: RunInfo,
  options: ReadOptions,
  forResult: boolean = false,
): AsyncGenerator<RunEvent> {
  const hooks = forResult ? { ...options, finalValues: resultOf } : { ...options, isResumable: true };
  if (run.delayed) return delayedEvents(engine, run, options, forResult);
  return eventsOf(engine, run.threadId, targetOf(run, run.incarnation), hooks, { run });
}

async function* delayedEvents(
  engine: Engine,
  run: RunInfo,
  options: ReadOptions,
  forResult: boolean,
): AsyncGenerator<RunEvent> {
  const { id, threadId } = run;
  const allowance = allowanceOf(engine.host.thread(threadId).threads);
  const started = await outageWait(engine, options.signal).repeat(async () => {
    await engine.schedules.untilStarted(run, options.signal, forResult ? undefined : () => allowance.beforeWait());
    return (await engine.runs(threadId)).find((each) => each.id === id);
  });
  if (started) return yield* runEvents(engine, started, options, forResult);
  yield { id: lastEventIds(0)[1], runId: id, namespace: [], mode: "end", data: statusOf("failed", DELETED) };
}

/** The run that a reader of the whole thread starts with: the current one, or else the next, or else the last. */
async function firstTarget(engine: Engine, threadId: string, head: Head | null): Promise<[Target, Run?]> {
  const { run, queue, last, left, count } = noteOf(threadId, head);
  const incarnation = head?.incarnation;
  const next =
    run || queue[0] === undefined
      ? run
      : (await readRun(engine.host.thread(threadId).threads, threadId, queue[0]))?.stored?.run;
  if (next) return [targetOf(next, incarnation as string), next];
  if (last) return [{ ...last, incarnation, isOutdated: left?.at !== head?.history.latest }];
  return [{ id: undefined, number: count ?? head?.commits ?? 0, incarnation }];
}

export interface JoinOptions extends ReadOptions {
  /** The run to read. Default: the one that this object last started if that has not ended, or else the current or last. */
  readonly runId?: string | undefined;
}

/** The events of one run of a thread. Without a `runId`, it reads `preferred` while that is queued. */
export function join(
  engine: Engine,
  threadId: string,
  { after, signal, runId }: JoinOptions,
  preferred?: Target,
): AsyncGenerator<RunEvent> {
  const options = { signal, after: after === undefined || after === null ? undefined : requireEventId(after, "after") };
  const choose = async (): Promise<AsyncGenerator<RunEvent>> => {
    if (runId !== undefined) {
      const run = (await engine.runs(threadId)).find(({ id }) => id === runId);
      if (!run) throw inThread(invalidArgument(`It has no record of a run ${quote(String(runId))}.`), threadId);
      return runEvents(engine, run, options);
    }
    const head = await upgraded(engine.host, threadId);
    const isWaiting =
      preferred &&
      preferred.incarnation === head?.incarnation &&
      noteOf(threadId, head).queue.includes(preferred.number);
    const [target, run] = isWaiting ? [{ ...preferred, isQueued: true }] : await firstTarget(engine, threadId, head);
    return eventsOf(engine, threadId, target, { ...options, finalValues: threadValues }, { head, run });
  };
  // Chosen now, since the run may be over by the time that the first event is asked for.
  const chosen = choose();
  chosen.catch(() => {});
  return (async function* (): AsyncGenerator<RunEvent> {
    yield* await chosen;
  })();
}

export interface FollowOptions {
  readonly signal: AbortSignal;
  /** The number of the run to start at. */
  readonly from?: number | undefined;
  /** The head to start at, if the caller has just read it. */
  readonly head?: Head | null | undefined;
  /** Default: `second`. */
  readonly rank?: ReaderRank | undefined;
  /** Is called whenever the reader has had everything, and no run is at work. */
  readonly onIdle?: (() => void) | undefined;
}

/** Waits for the runs after this number whose turn has come, or else for a change that none of them has made. */
async function nextNews(
  engine: Engine,
  threadId: string,
  seen: Omit<Target, "id">,
  changes: ChangeFinder,
  { signal, onIdle, rank = "second" }: FollowOptions,
): Promise<RunInfo[] | ThreadChange> {
  const { threads } = engine.host.thread(threadId);
  const watching = { beforeWait: () => allowanceOf(threads).beforeWait(), pollsLast: rank === "first" };
  for await (const head of watchHead(threads, threadId, signal, watching)) {
    const { run, last } = noteOf(threadId, head);
    const after = head?.incarnation === seen.incarnation ? seen.number : 0;
    const reached = Math.max(run?.number ?? 0, last?.number ?? 0);
    const runs = reached > after ? await engine.runs(threadId, after + 1) : [];
    const due = runs.filter(
      ({ number, since, outcome }) => number <= reached && (since !== undefined || outcome === "failed"),
    );
    if (due.length > 0) return due;
    await engine.wake(threadId, head, rank);
    if (hasUnfinished(threadId, head)) continue;
    const change = await changes.find(head);
    if (change) return change;
    onIdle?.();
  }
  return [];
}

/**
 * The events of the thread's live run, or else of its last, and then of every later one. Between them come the changes
 * that no run of this store has made. Only `signal` ends it.
 */
export async function* follow(
  engine: Engine,
  threadId: string,
  following: FollowOptions,
): AsyncGenerator<RunEvent | ThreadChange> {
  const { signal, from, rank = "second", onIdle: onRest } = following;
  const head = following.head === undefined ? await upgraded(engine.host, threadId) : following.head;
  const changes = new ChangeFinder(engine, threadId);
  const options = {
    signal,
    rank,
    onRest,
    isResumable: true,
    finalValues: threadValues,
    onEnding: changes.shown.bind(changes),
  };
  const [first, run] = await firstTarget(engine, threadId, head);
  const isBehind = from !== undefined && from < first.number;
  const isDue = !isBehind && first.id !== undefined && !first.isQueued && !first.isOutdated;
  const start = isBehind ? from - 1 : first.number - (first.isQueued ? 1 : 0);
  if (isDue) yield* eventsOf(engine, threadId, first, options, { head, run });
  for (let seen: Omit<Target, "id"> = { ...first, number: start }; ; ) {
    const news = await outageWait(engine, signal).repeat(() => nextNews(engine, threadId, seen, changes, following));
    if (!Array.isArray(news)) {
      yield news;
      continue;
    }
    for (const later of news) {
      yield* eventsOf(engine, threadId, targetOf(later, later.incarnation), options, { run: later });
      seen = later;
    }
  }
}
