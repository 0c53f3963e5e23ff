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
  readonly seq: number;
  readonly method: string;
  readonly params: Omit<Payload, "method"> & { readonly timestamp: number };
}

export function wireEvent({ method, ...params }: Payload, id: string, seq: number): WireEvent {
  return { type: "event", event_id: id, seq, method, params: { ...params, timestamp: Date.now() } };
}

export function rootPayload(method: string, data: unknown): Payload {
  return { method, namespace: [], data };
}
