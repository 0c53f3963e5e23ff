import { INTERRUPT } from "@langchain/langgraph/web";
import { now } from "../../base/clock.js";
import type { Timed } from "../../pregel/index.js";
import { earliest, eventsNamed, noteOf } from "../../runs/index.js";
import type { Head } from "../../threads/index.js";
import { load, type ThreadContext } from "../context.js";
import type { Interrupt } from "./steps.js";

// A wait is an interrupt that the clock or an event answers. No person sees it, or can answer it.

/** The task that saves the time at which a wait ends. */
export const WAIT_TASK: string = "__wait__";

export type Pause = Interrupt & Timed;

export function isWait(pause: unknown): boolean {
  return (pause as Timed | null | undefined)?.wait !== undefined;
}

export function isTimed({ wait, timeout }: Timed): boolean {
  return (wait ?? timeout) !== undefined;
}

/** When the first of these is due by the clock. */
export function dueOf(pauses: readonly Timed[]): number | undefined {
  return earliest(...pauses.map(({ wait, timeout }) => wait?.until ?? timeout?.at));
}

/** The answers that time and events have brought, and the keys of the events that they use. */
export interface Arrived {
  readonly answers: Readonly<Record<string, unknown>>;
  readonly events: readonly string[];
}

export async function arrivedAnswers(
  context: ThreadContext,
  head: Head | undefined,
  pauses: readonly Pause[],
): Promise<Arrived> {
  const { records, threadId } = context;
  const hasEvents = Boolean(noteOf(threadId, head).inbox?.count);
  const answers: Record<string, unknown> = {};
  const events: string[] = [];
  for (const { id, wait, timeout } of pauses) {
    const until = wait?.until ?? timeout?.at ?? Infinity;
    if (until <= now()) answers[id] = timeout ? timeout.answer : {};
    for await (const { key, payload, sentAt } of hasEvents && wait?.event
      ? eventsNamed(records, threadId, wait.event)
      : []) {
      if (events.includes(key)) continue;
      // A wait may be looked at late. An event that came after its time is left for another.
      if (sentAt <= until) {
        events.push(key);
        answers[id] = await load(context, payload);
      }
      break;
    }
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
