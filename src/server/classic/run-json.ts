import type { Engine, RunInfo } from "../../engine/index.js";
import { statusOfOutcome } from "../run-ends.js";
import { assistantOf } from "../runs.js";
import type { StreamMode } from "./request.js";

/** The modes that a run was started with. A run of protocol v2 has none, and gets those that a chat needs. */
export function modesOf({ extra }: RunInfo): StreamMode[] {
  return (extra?.modes as StreamMode[] | undefined) ?? ["values", "messages-tuple"];
}

export function statusOf({ phase, outcome }: Pick<RunInfo, "phase" | "outcome">): string {
  return phase === "ended" ? statusOfOutcome(outcome) : phase === "queued" ? "pending" : "running";
}

export async function runJson(engine: Engine, run: RunInfo, input: unknown): Promise<Record<string, unknown>> {
  return {
    run_id: run.id,
    thread_id: run.threadId,
    assistant_id: await assistantOf(engine, run),
    created_at: new Date(run.createdAt),
    updated_at: new Date(run.updatedAt),
    status: statusOf(run),
    metadata: run.metadata ?? {},
    kwargs: { input, stream_mode: modesOf(run), subgraphs: run.extra?.subgraphs === true },
    multitask_strategy: run.strategy,
  };
}

/** Clients put their `apiUrl`, which ends in the base path, in front of this. */
export function pathOf({ threadId, id }: RunInfo): string {
  return `/threads/${encodeURIComponent(threadId)}/runs/${encodeURIComponent(id)}`;
}
