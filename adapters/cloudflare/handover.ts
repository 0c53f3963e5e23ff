// What `forward` tells an object beside a request. It travels in `cf`, which a client cannot set, as it could a header.

const KEY = "langgraphCheckpointEdge";

export interface Handover {
  readonly user?: unknown;
  /** Whether the Worker has opened this socket for a stream of its own, and no page has. */
  readonly isBridge?: boolean;
}

export function withHandover(init: RequestInit, handover: Handover, { cf }: Request): RequestInit {
  return { ...init, cf: { ...cf, [KEY]: handover } };
}

export function handoverOf({ cf }: Request): Handover {
  return (cf?.[KEY] as Handover | undefined) ?? {};
}
