import { isSupportedChannel, matchesSubscription } from "@langchain/langgraph/stream";
import { z } from "zod/v4";
import { asKnownEvent } from "../../pregel/index.js";
import type { WireEvent } from "./event.js";

/** The events that a subscription is for. */
export interface Filter {
  readonly channels: readonly string[];
  readonly namespaces?: readonly (readonly string[])[] | undefined;
  readonly depth?: number | undefined;
  readonly since?: number | undefined;
}

export const filterSchema: z.ZodType<Filter> = z.strictObject({
  channels: z.array(z.string().refine(isSupportedChannel, "There is no such channel")).min(1).max(100),
  namespaces: z.array(z.array(z.string())).max(1000).optional(),
  depth: z.int().min(0).optional(),
  since: z.int().min(0).optional(),
});

/** An event without `seq` tells how the thread is now, which no `since` covers. */
export function isWanted(event: WireEvent, filters: readonly Filter[]): boolean {
  const known = asKnownEvent({ ...event, seq: event.seq ?? Infinity } as WireEvent);
  return filters.some((filter) => matchesSubscription(known as never, filter as never));
}
