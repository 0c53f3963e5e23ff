import type { RunnableConfig } from "@langchain/core/runnables";
import type { Run } from "../runs/index.js";
import type { RunRequest } from "./request.js";
import type { Caller } from "./takeover.js";

// A call's config is not stored, and may hold one user's identity. It reaches only the runs that it was given for.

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
export function isMeantFor({ own, recoverWith, configFor }: Caller, runId: string | undefined): boolean {
  if (own) return own.fields.id === runId || recoverWith !== undefined || isResume(own.request);
  return !configFor || configFor.runId === runId;
}

/** Whether a caller of `durableThread` cannot give the run what its nodes need. A cancel runs none. */
export function lacksConfig(caller: Caller, { id, needsConfig, cancel }: Run): boolean {
  return needsConfig === true && !cancel && !caller.own?.fields.served && !isMeantFor(caller, id);
}
