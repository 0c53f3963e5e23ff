import { now } from "../../base/clock.js";
import { CheckpointError, hasCode } from "../../base/errors.js";
import {
  changeRuns,
  hasUnfinished,
  isDue,
  type Left,
  leftOf,
  noteOf,
  type RunChange,
  sameHead,
} from "../../runs/index.js";
import type { Head } from "../../threads/index.js";
import type { RunContext } from "../context.js";
import type { Result } from "../execute/execute.js";
import type { Host } from "../host.js";
import { impersonal, isMeantFor, lacksConfig, leavesToOwner, missingConfig } from "../lending.js";
import { type Caller, endOfRefused } from "../takeover.js";
import { openPauses, readGraphState } from "../state/status.js";
import { arrivedAnswers, dueOf, isTimed } from "../state/waits.js";
import { Submission } from "../submission.js";
import { submit } from "../submit.js";

// A run ends at an interrupt that a person sees. If that times out, or a wait beside it is over, another run goes on.

/** Changes how the last run has left the thread, unless that has changed since `seen`. */
function amendLeft(
  { threads, threadId }: RunContext,
  seen: Head | undefined,
  fields: Partial<Left>,
  also?: (change: RunChange) => Promise<unknown>,
): Promise<void> {
  return threads.mutate(threadId, (tx) => {
    if (!sameHead(tx.snapshot?.head, seen)) return tx.abandon();
    return changeRuns(tx, async (change) => {
      const { left } = change.note;
      change.note = { ...change.note, left: left && { ...left, ...fields } };
      await also?.(change);
    });
  });
}

/** Whether the application or the graph's schema has refused a run. This package's other errors pass with time. */
function isFinal(error: unknown): boolean {
  return !(error instanceof CheckpointError) || hasCode(error, "invalid_argument");
}

/** Resolves to that run's result, if one is due and this call has started it. */
export async function continueTimed(
  host: Host,
  threadId: string,
  seen: Head,
  caller: Caller,
): Promise<Result | undefined> {
  const { timed } = leftOf(threadId, seen) ?? {};
  const { left, last } = noteOf(threadId, seen);
  // Something other than a run may have moved the thread on, and left its due time behind.
  const isLeftBehind = !timed && isDue(left?.timed?.due);
  if (hasUnfinished(threadId, seen) || !(isLeftBehind || isDue(timed?.due))) return undefined;
  if (host.leavesToOther(left?.graph) || (timed && leavesToOwner(host, caller, last, timed.due))) return undefined;
  const graph = await host.graphOf(threadId, seen);
  const context = host.named(threadId, graph);
  const { head, root, plan, status } = await readGraphState(context);
  const pauses = timed && status.state !== "failed" ? openPauses(root, plan).filter(isTimed) : [];
  const answered = Object.keys((await arrivedAnswers(context, head, pauses)).answers);
  if (answered.length === 0) {
    await amendLeft(context, head, { timed: pauses[0] && { due: dueOf(pauses) } });
    return undefined;
  }
  const request = { onUnfinished: "reject", ...plan.again?.request, input: null, isTimed: true } as const;
  const extra = { ...plan.again?.extra, answered };
  const order = { graph, request, strategy: "enqueue", extra, firing: { due: now() } } as const;
  const lacks = lacksConfig(host, caller, last);
  try {
    if (lacks) throw missingConfig();
    await host.authorize(threadId, request);
    const isMeant = isMeantFor(caller, noteOf(threadId, head).last);
    const ticket = submit(host, threadId, order, isMeant ? caller : { ...caller, config: impersonal(caller.config) });
    if (isMeant && caller.configFor && (await ticket.accepted)) caller.configFor.runId = ticket.id;
    const result = await ticket.result;
    return result.ending || result.isWaiting || result.thrown ? result : undefined;
  } catch (thrown) {
    // A caller of `durableThread` gets the error, and can come again with another config.
    if (!host.serving || !(lacks || isFinal(thrown))) throw thrown;
    const { error } = endOfRefused({ host, context }, plan, thrown);
    const own = new Submission(host, threadId, { ...order, extra: { ...plan.again?.extra } }, {}, false);
    const addRun = async (change: RunChange): Promise<unknown> =>
      change.apply(await own.add(change, false), { type: "end", outcome: "failed", error });
    await amendLeft(context, head, { state: "failed", error, timed: undefined }, addRun);
    host.report(threadId);
    return undefined;
  }
}
