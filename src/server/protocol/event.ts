import type { Interrupt } from "@langchain/langgraph/web";
import type { AgentStatus } from "@langchain/protocol";
import type { ThreadStatus } from "../../engine/index.js";

const ENDINGS: Partial<Record<ThreadStatus["state"], AgentStatus>> = {
  interrupted: "interrupted",
  waiting: "interrupted",
  paused: "interrupted",
  stopped: "interrupted",
  failed: "failed",
};

/** Clients compare `seq` across runs and streams, so each run has a range of its own. */
const SEQS_PER_RUN = 2 ** 26;

/** Every event of the earlier runs has at most this `seq`, and every event of this run a higher one. */
export function seqBefore(runNumber: number): number {
  return runNumber * SEQS_PER_RUN;
}

/** A protocol event before it has its id. */
export interface Payload {
  readonly method: string;
  readonly namespace: string[];
  readonly node?: string | undefined;
  readonly data: unknown;
}

export interface WireEvent {
  readonly type: "event";
  readonly event_id: string;
  readonly seq: number | undefined;
  readonly method: string;
  readonly params: Omit<Payload, "method"> & { readonly timestamp: number };
}

export function wireEvent({ method, ...params }: Payload, id: string, seq: number | undefined): WireEvent {
  return { type: "event", event_id: id, seq, method, params: { ...params, timestamp: Date.now() } };
}

export function isWithin(namespace: readonly string[], outer: readonly string[]): boolean {
  return outer.every((part, i) => namespace[i] === part);
}

export function rootPayload(method: string, data: unknown): Payload {
  return { method, namespace: [], data };
}

export function endingOf({ state }: ThreadStatus): AgentStatus {
  return ENDINGS[state] ?? "completed";
}

export function endPayload(status: ThreadStatus, graphName: string): Payload {
  return rootPayload("lifecycle", { event: endingOf(status), graph_name: graphName, error: status.error?.message });
}

export function requestPayload({ id, value }: Pick<Interrupt, "id" | "value">, namespace: string[]): Payload {
  return { method: "input.requested", namespace, data: { interrupt_id: id, payload: value } };
}

export function answeredPayload(ids: readonly string[]): Payload {
  return rootPayload("input.answered", { interrupt_ids: ids });
}
