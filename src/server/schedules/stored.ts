import { now } from "../../base/clock.js";
import { quote } from "../../base/errors.js";
import type { Order, RunInfo, RunKey, Schedule } from "../../engine/index.js";
import { channelKind, fieldsOfUpdate } from "../../pregel/index.js";
import { requireGraph } from "../assistants/lookup.js";
import type { Assistant } from "../assistants/store.js";
import type { ServerContext } from "../context.js";
import { badRequest } from "../http/errors.js";
import type { RunFields } from "../runs.js";

// What a server keeps in a schedule. These field names are part of the stored format.

type Fields = Record<string, unknown>;

interface Made {
  /** Whose runs it starts. */
  readonly user: unknown;
  /** The request for each run, as the API takes it. It is checked again whenever it starts one. */
  readonly body: Fields & { readonly assistant_id: string };
  readonly createdAt: number;
}

/** A run with `after_seconds`. */
export interface Delayed extends Made {
  readonly kind: "run";
  readonly key?: RunKey | undefined;
  /** How it is listed until it starts. */
  readonly shown: Pick<Order, "graph" | "strategy" | "metadata" | "extra"> & Pick<RunInfo, "assistantId" | "stream">;
}

export interface Cron extends Made {
  readonly kind: "cron";
  readonly schedule: string;
  readonly timezone: string | null;
  readonly endTime: number | null;
  readonly enabled: boolean;
  /** Whether the thread that each run gets is kept. A cron on a thread has no say in that. */
  readonly keepsThreads: boolean;
  readonly updatedAt: number;
  /** The time of its last firing, so that a clock which is behind does not repeat that. */
  readonly firedAt?: number;
}

/** Deletes the thread of a cron's run, once that has ended and asks nothing. */
export interface Cleanup {
  readonly kind: "cleanup";
}

export type Job = Delayed | Cron | Cleanup;

/** An `UntrackedValue` lasts only in its request's memory, so a run that starts later could get it only from the store. */
export function requireStorable(server: ServerContext, { graph_id }: Assistant, { input, command }: RunFields): void {
  const graph = requireGraph(server, graph_id);
  const sent = [command?.goto ?? []].flat().map((to) => (typeof to === "string" ? undefined : to.args));
  const names = [input, command?.update, ...sent].flatMap(fieldsOfUpdate).map(([name]) => name);
  const untracked = names.find((name) => channelKind(graph, name) === "untracked");
  if (untracked === undefined) return;
  throw badRequest(
    `${quote(untracked)} is an UntrackedValue, which is never stored, so a delayed run or a cron cannot set it.`,
  );
}

export function jobOf({ json }: Schedule): Job {
  return JSON.parse(json) as Job;
}

export function scheduleOf(id: string, threadId: string, due: number | undefined, job: Job): Schedule {
  return { id, threadId, due, json: JSON.stringify(job) };
}

export function cleanupOf(threadId: string): Schedule {
  return scheduleOf("cleanup", threadId, now(), { kind: "cleanup" });
}
