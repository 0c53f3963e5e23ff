import type { StreamMode } from "@langchain/langgraph/web";
import { ordinal, parseOrdinal } from "../../backend/keys.js";
import { invalidArgument } from "../../base/errors.js";
import type { ThreadStatus } from "../state/status.js";

/** What a run streams, beside its state. It is stored with the run, so that a recovery streams the same. */
export interface StreamOptions {
  /** LangGraph's modes, and `"events"` for version 2 of `streamEvents`. Default: `["messages", "custom"]`. */
  readonly streamMode?: string | readonly string[] | undefined;
  readonly subgraphs?: boolean | undefined;
  /** Streams the protocol events of version 3 of `streamEvents`, in place of the modes. */
  readonly version?: "v3" | undefined;
}

interface EventOf<Mode, Data> {
  /** The same for every reader. Ids rise, as strings, through a run and from one run to the next. */
  readonly id: string;
  /** Absent if the thread has only been run by its graph's own methods, or in another store. */
  readonly runId: string | undefined;
  /** The path of the subgraph that it comes from; empty for the graph itself. */
  readonly namespace: string[];
  readonly mode: Mode;
  readonly data: Data;
  /** With `version: "v3"`, the node that it comes from. */
  readonly node?: string;
}

/**
 * An event of a run, as `join` gives it. Beside LangGraph's stream modes there are two more:
 * - `restart`: the run continues after a crash or a transient error. Text streamed since the last `values` is void. With
 *   a namespace, only that task is trying again.
 * - `end`: always the last event, with the status that the run left the thread in.
 */
export type RunEvent =
  | EventOf<"restart", { readonly discarded: readonly string[] }>
  | EventOf<"end", ThreadStatus>
  | EventOf<StreamMode | "events" | "lifecycle" | `custom:${string}`, unknown>;

/** An event before it has its place in a log. */
export interface Chunk {
  readonly namespace: string[];
  readonly mode: string;
  readonly data: unknown;
  readonly node?: string;
}

const EVENT_ID = /^[A-K][0-9a-z]+\.(z|[A-K][0-9a-z]+)\.[A-K][0-9a-z]+$/;

/** A recovery starts a new segment, so it never reuses the id of an event that the dead process had not stored. */
export function eventId(log: number, segment: number, index: number): string {
  return `${ordinal(log)}.${ordinal(segment)}.${ordinal(index)}`;
}

/** The ids of the saved state that a reader may get at the end of a run, and of the `end` event. */
export function lastEventIds(log: number): [values: string, end: string] {
  return [`${ordinal(log)}.z.${ordinal(0)}`, `${ordinal(log)}.z.${ordinal(1)}`];
}

export function logOfEventId(id: string): number {
  return parseOrdinal(id.slice(0, id.indexOf(".")));
}

export function requireEventId(id: unknown, name: string): string {
  if (typeof id === "string" && EVENT_ID.test(id)) return id;
  throw invalidArgument(`${name} must be the id of an event.`);
}
