import { now } from "../../base/clock.js";
import { changeRuns, hasUnfinished, isDue, leftOf, noteOf, sameHead } from "../../runs/index.js";
import type { Head } from "../../threads/index.js";
import type { Result } from "../execute/execute.js";
import type { Host } from "../host.js";
import { openPauses, readGraphState } from "../state/status.js";
import { arrivedAnswers, dueOf, isTimed } from "../state/waits.js";
import { type Call, submit } from "../submit.js";

// A run ends at an interrupt that a person sees. If that times out, or a wait beside it is over, another run goes on.

/** Resolves to that run's result, if one is due and this call has started it. */
export async function continueTimed(host: Host, threadId: string, seen: Head, call: Call): Promise<Result | undefined> {
  const { timed } = leftOf(threadId, seen) ?? {};
  // Something other than a run may have moved the thread on, and left its due time behind.
  const isLeftBehind = !timed && isDue(noteOf(threadId, seen).left?.timed?.due);
  if (hasUnfinished(threadId, seen) || !(isLeftBehind || isDue(timed?.due))) return undefined;
  if (host.leavesToOther(noteOf(threadId, seen).left?.graph)) return undefined;
  const graph = await host.graphOf(threadId, seen);
  const context = host.named(threadId, graph);
  const { head, root, plan, status } = await readGraphState(context);
  const pauses = timed && status.state !== "failed" ? openPauses(root, plan).filter(isTimed) : [];
  const answered = Object.keys((await arrivedAnswers(context, head, pauses)).answers);
  if (answered.length > 0) {
    const { request, extra } = plan.again ?? {};
    const again = { onUnfinished: "reject", ...request, input: null, isTimed: true } as const;
    const order = {
      graph,
      request: again,
      strategy: "enqueue",
      extra: { ...extra, answered },
      firing: { due: now() },
    } as const;
    const result = await submit(host, threadId, order, call).result;
    return result.ending || result.isWaiting || result.thrown ? result : undefined;
  }
  await context.threads.mutate(threadId, (tx) => {
    if (!sameHead(tx.snapshot?.head, head)) return tx.abandon();
    return changeRuns(tx, (change) => {
      const { left } = change.note;
      change.note = { ...change.note, left: left && { ...left, timed: pauses[0] && { due: dueOf(pauses) } } };
    });
  });
  return undefined;
}
