import { backoffMs, sleep } from "../base/backoff.js";
import { CheckpointError, invalidArgument, quote } from "../base/errors.js";
import { logTiming, noteOf } from "../runs/index.js";
import type { RunContext } from "./context.js";
import type { Position } from "./request.js";
import { type GraphState, readGraphState } from "./state/status.js";
import { currentSteps } from "./state/steps.js";
import { busyError } from "./submission.js";

const INTERRUPT_ID = /^[0-9a-f]{32}$/;

/** LangGraph takes a `resume` with any other key for one answer. */
export function isInterruptId(key: string): boolean {
  return INTERRUPT_ID.test(key);
}

/**
 * The state in which the thread waits for an answer. A stream shows an interrupt a moment before it is stored, so this
 * waits that long for a run that is still at work. It does not if that run began with an answer, which this may repeat.
 */
export async function stateWhenAsked(context: RunContext): Promise<GraphState> {
  const { threads, threadId } = context;
  for (let waits = 0, leftMs = logTiming(threads).graceMs; ; waits++) {
    // This waits for the saver's own writes in flight.
    await threads.hold(threadId, async () => {});
    const state = await readGraphState(context, { peek: true });
    const { run, queue } = noteOf(threadId, state.head);
    if (queue.length === 0 && (!run || state.status.state === "interrupted")) return state;
    if (leftMs <= 0 || state.plan.answered?.length) throw busyError();
    const delayMs = backoffMs(waits, 20, 1000);
    await sleep(delayMs);
    leftMs -= delayMs;
  }
}

/**
 * The answers by id that a client's `resume` stands for. An answer with no id is bound to the interrupt that is open
 * as it arrives, so that it can never reach a later question. `from` is the checkpoint that the client is showing.
 */
export async function answersById(
  context: RunContext,
  resume: unknown,
  from: Position | undefined,
): Promise<Record<string, unknown>> {
  const keys = typeof resume === "object" && resume !== null ? Object.keys(resume) : [];
  if (keys.length > 0 && keys.every(isInterruptId)) return resume as Record<string, unknown>;
  const { root, status } = await stateWhenAsked(context);
  const shown = from?.checkpoint_id;
  if (shown !== undefined && shown !== root?.stored.id) {
    const isCurrent = (await currentSteps(context, root)).some(({ stored }) => stored.id === shown);
    if (!isCurrent)
      throw new CheckpointError("unknown_interrupt", `No interrupt is open at the checkpoint ${quote(shown)}.`);
  }
  const [only, another] = status.interrupts;
  if (!only)
    throw new CheckpointError(
      "unknown_interrupt",
      `It has no open interrupt to answer. ${status.error?.message ?? ""}`.trim(),
    );
  if (another) throw invalidArgument("It has several open interrupts, so resume must give its answers by their ids.");
  return { [only.id]: resume };
}
