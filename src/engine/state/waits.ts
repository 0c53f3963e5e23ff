import { INTERRUPT } from "@langchain/langgraph/web";
import type { Timed } from "../../pregel/index.js";
import { earliest, eventsNamed, isDue, movesPerCommit, noteOf, type SentEvent } from "../../runs/index.js";
import type { Head } from "../../threads/index.js";
import { load, type ThreadContext } from "../context.js";
import type { Interrupt } from "./steps.js";

// A wait is an interrupt that the clock or an event answers. No person sees it, or can answer it.

/** The task that saves the time at which a wait ends. */
export const WAIT_TASK: string = "__wait__";

export type Pause = Interrupt & Timed;

/** The place in `wait` of what has come first, and its payload if that was an event. */
export interface WaitAnswer {
  readonly index: number;
  readonly payload?: unknown;
}

export function isWait(pause: unknown): boolean {
  return (pause as Timed | null | undefined)?.wait !== undefined;
}

export function isTimed({ wait, timeout }: Timed): boolean {
  return (wait ?? timeout) !== undefined;
}

/** When the first of these is due by the clock. */
export function dueOf(pauses: readonly Timed[]): number | undefined {
  return earliest(...pauses.flatMap(({ wait, timeout }) => wait?.map(({ until }) => until) ?? timeout?.at));
}

/** The answers that time and events have brought, and the events that they use. */
export interface Arrived {
  readonly answers: Readonly<Record<string, unknown>>;
  readonly events: readonly SentEvent[];
}

/** The first event to have come of those that a pause waits for, leaving out those that others have `taken`. */
async function firstEvent(
  { records, threadId }: ThreadContext,
  { wait = [] }: Timed,
  taken: readonly SentEvent[],
): Promise<{ readonly index: number; readonly event: SentEvent } | undefined> {
  const until = dueOf([{ wait }]) ?? Infinity;
  const found: { index: number; event: SentEvent }[] = [];
  for (const [index, { event: name }] of wait.entries()) {
    for await (const event of name ? eventsNamed(records, threadId, name) : []) {
      if (taken.some(({ key }) => key === event.key)) continue;
      // A wait may be looked at late. An event that came after its time is left for another.
      if (event.sentAt <= until) found.push({ index, event });
      break;
    }
  }
  return found.sort((a, b) => a.event.commit - b.event.commit)[0];
}

export async function arrivedAnswers(
  context: ThreadContext,
  head: Head | undefined,
  pauses: readonly Pause[],
): Promise<Arrived> {
  const hasEvents = Boolean(noteOf(context.threadId, head).inbox?.count);
  const answers: Record<string, unknown> = {};
  const events: SentEvent[] = [];
  for (const pause of pauses) {
    const { id, wait, timeout } = pause;
    const due = dueOf([pause]);
    const first = hasEvents ? await firstEvent(context, pause, events) : undefined;
    if (!first && isDue(due))
      answers[id] = timeout ? timeout.answer : { index: wait?.findIndex(({ until }) => until === due) };
    // The thread is due again while it has events, so the other waits get theirs then.
    if (!first || events.length === movesPerCommit(context.records)) continue;
    events.push(first.event);
    answers[id] = { ...(await load(context, first.event.payload)), index: first.index };
  }
  return { answers, events };
}

export function isOfWaitTask(data: unknown): boolean {
  const fields = Object(data) as { name?: unknown; node?: unknown; payload?: { name?: unknown } };
  return (
    WAIT_TASK in fields || fields.name === WAIT_TASK || fields.node === WAIT_TASK || fields.payload?.name === WAIT_TASK
  );
}

/** A graph's output, or a chunk of its stream, without the waits among its interrupts. Nothing, if it has no more. */
export function withoutWaits<T>(chunk: T): T | undefined {
  const data: unknown = Array.isArray(chunk) ? chunk.at(-1) : chunk;
  if (isOfWaitTask(data)) return undefined;
  const raised = (data as { [INTERRUPT]?: unknown } | null | undefined)?.[INTERRUPT];
  if (!Array.isArray(raised) || !raised.some(isWait)) return chunk;
  const { [INTERRUPT]: _, ...state } = data as Record<string, unknown>;
  const asked = raised.filter((each) => !isWait(each));
  const shown = asked.length > 0 ? { ...state, [INTERRUPT]: asked } : state;
  if (Object.keys(shown).length === 0) return undefined;
  return (Array.isArray(chunk) ? chunk.with(-1, shown) : shown) as T;
}
