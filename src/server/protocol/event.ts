import type { Interrupt } from "@langchain/langgraph/web";
import type { AgentStatus } from "@langchain/protocol";
import type { ThreadStatus } from "../../engine/index.js";

const ENDINGS: Partial<Record<ThreadStatus["state"], AgentStatus>> = {
  interrupted: "interrupted",
  paused: "interrupted",
  stopped: "interrupted",
  failed: "failed",
};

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
