import type { RunnableConfig } from "@langchain/core/runnables";
import { isRefusal } from "../base/conflict.js";
import { inThread } from "../base/errors.js";
import { readRun, type Run, type RunChange, type RunError } from "../runs/index.js";
import type { Head } from "../threads/index.js";
import { load, type RunContext } from "./context.js";
import { type End, endStep } from "./execute/endings.js";
import type { Job, StreamDrive } from "./execute/execute.js";
import type { Host } from "./host.js";
import { impersonal, isMeantFor, lacksConfig, missingConfig } from "./lending.js";
import { type RunRequest, withoutOwnOptions } from "./request.js";
import { runErrorOf } from "./results.js";
import { leftoverOf, type Plan } from "./state/plan.js";
import type { Submission } from "./submission.js";

// Going on with a run that the caller did not bring: one that is queued, has crashed or has waited.

/** A call in this process that is prepared to run what stands on a thread. */
export interface Caller {
  readonly config: RunnableConfig;
  readonly signal?: AbortSignal | undefined;
  readonly streamTo?: StreamDrive | undefined;
  /** The run that it has brought. Without one, it is there to recover others. */
  readonly own?: Submission | undefined;
  /** Whether it only checks that its run can start, and leaves the start to another request. */
  readonly leavesRun?: boolean | undefined;
  /** The config of a `recover()` that came too early, and that this call makes up for. */
  readonly recoverWith?: RunnableConfig | undefined;
  /** The runs that its config is for, if it has brought none. The id moves on to the run that a timeout starts. */
  readonly configFor?: { runId: string | undefined; readonly queued?: readonly number[] } | undefined;
}

/** A change to commit, and the job that follows it, if the change leaves a run with the thread. */
export interface Decision {
  readonly change: (change: RunChange) => unknown;
  readonly job?: Omit<Job, "hold">;
  /** Why the caller's own run, which was queued, ends without starting. */
  readonly refusal?: { readonly error: unknown };
  /** Why a crashed run fails without being continued. */
  readonly failure?: RunError | undefined;
}

/** A caller, and the run of another that it has found at this head. */
export interface Takeover {
  readonly host: Host;
  readonly caller: Caller;
  readonly context: RunContext;
  readonly head: Head | undefined;
  readonly run: Run;
}

/** How the caller runs the run. Only a call that recovers is shown its output. It throws if the application refuses. */
export async function settingsFor(
  { host, caller, context: { threadId }, head, run }: Takeover,
  request: RunRequest | undefined,
): Promise<Pick<Job, "config" | "streamTo" | "log">> {
  const { own, recoverWith, streamTo, config: given } = caller;
  if (lacksConfig(host, caller, run)) throw missingConfig();
  const lent = own ? withoutOwnOptions(recoverWith ?? given) : given;
  const base = own?.fields.served ? {} : isMeantFor(caller, run) ? lent : impersonal(given);
  const graph = run.served ? run.graph : await host.graphOf(threadId, head, run);
  // A cancel runs no node, and must succeed even if the application refuses the run, or cannot give it its context.
  if (!run.cancel) await host.authorize(threadId, request);
  const served = (run.served || host.serving) && host.servedConfig(threadId, { id: run.id, graph }, request, base);
  const config = served ? await (run.cancel ? served.catch(() => base) : served) : base;
  return streamTo && !own ? { config, streamTo, log: undefined } : { config, log: request?.stream };
}

/** The end of a run that the application has refused. Its work stays, for a run that resumes it. */
export function endOfRefused({ host, context }: Pick<Takeover, "host" | "context">, plan: Plan, error: unknown): End {
  const shown = inThread(host.serving?.shown(error) ?? error, context.threadId);
  return { outcome: "failed", error: runErrorOf(shown), plan: leftoverOf(plan), leaves: "failed" };
}

/** Makes a change and goes on with a run that has the thread, or else fails it where its `plan` stands. */
export async function takeOver(
  takeover: Takeover,
  plan: Plan,
  change: Decision["change"],
  job: Omit<Job, "hold" | "config" | "context">,
): Promise<Decision> {
  const { context, run } = takeover;
  const hasRequest = run.served || run.output === "log";
  try {
    const found = hasRequest ? await readRun(context.threads, context.threadId, run.number) : undefined;
    const request = await load<RunRequest>(context, found?.request);
    return { change, job: { ...job, context, ...(await settingsFor(takeover, request)) } };
  } catch (error) {
    if (!isRefusal(error)) throw error;
    return { change: await endStep(context, run, endOfRefused(takeover, plan, error)) };
  }
}
