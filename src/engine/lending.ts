import type { RunnableConfig } from "@langchain/core/runnables";
import { now } from "../base/clock.js";
import { CheckpointError } from "../base/errors.js";
import type { LastRun, Run } from "../runs/index.js";
import type { Host } from "./host.js";
import type { RunRequest } from "./request.js";
import type { Caller } from "./takeover.js";

// A call's config is not stored, and may hold one user's identity. It reaches only the runs that it was given for.

type Needy = LastRun & Pick<Run, "cancel">;

const POSITION = /^(thread_id|checkpoint_(id|ns|map))$/;

/** Whether the config has values for the nodes which `stored` lacks, so that the run would go wrong without it. */
export function hasUnstoredValues(
  config: RunnableConfig & { context?: object },
  stored?: RunRequest["config"],
): boolean {
  if (stored) return Object.entries(config.context ?? {}).some(([key, value]) => value !== stored.context?.[key]);
  return config.context !== undefined || Object.keys(config.configurable ?? {}).some((key) => !POSITION.test(key));
}

/** The limits of a call, which say nothing of its caller. */
export function impersonal(config: RunnableConfig): RunnableConfig {
  const limits = Object.entries(config).filter(([key]) => /^(recursionLimit|maxConcurrency|durability)$/.test(key));
  return Object.fromEntries(limits);
}

export function isResume({ input, answers, from, isTimed }: RunRequest): boolean {
  return input === null && !answers && !from && !isTimed;
}

/** Whether the caller's config is for this run. That of `recover` or `resume` is for whatever they find. */
export function isMeantFor({ own, recoverWith, configFor }: Caller, run: LastRun | undefined): boolean {
  if (own) return own.fields.id === run?.id || recoverWith !== undefined || isResume(own.request);
  return !configFor || configFor.runId === run?.id || (run !== undefined && !!configFor.queued?.includes(run.number));
}

/** Whether the caller cannot give the run what its nodes need. A server can for its own runs, and a cancel runs no node. */
export function lacksConfig(host: Host, caller: Caller, run: Needy | undefined): boolean {
  if (!run?.needsConfig || run.cancel) return false;
  return host.serving ? !run.served : !isMeantFor(caller, run);
}

/**
 * Whether to leave a run to a caller that has its config. A server, or a call with a run of its own, would come again for
 * ever. So it fails the run instead, once the timer of a wait that is `due` has had its chance.
 */
export function leavesToOwner(host: Host, caller: Caller, run: Needy | undefined, due: number | undefined): boolean {
  if (!lacksConfig(host, caller, run)) return false;
  return !(caller.own || host.serving) || (due !== undefined && now() - due < host.leaseMs);
}

export function missingConfig(): CheckpointError {
  const message = "Its call had gone, and the next lacked its context or configurable. Pass those to resume().";
  return new CheckpointError("unfinished_run", message);
}
