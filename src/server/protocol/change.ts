import type { ThreadChange } from "../../engine/index.js";
import {
  answeredPayload,
  endPayload,
  type Payload,
  requestPayload,
  rootPayload,
  type WireEvent,
  wireEvent,
} from "./event.js";
import type { Questions } from "./questions.js";
import type { Transcript } from "./transcript.js";

/**
 * Shows a change as the end of a run that was never running. Its events have no `seq`: a change has no place among the
 * runs' numbers, and after a deletion those start again, while the SDK waits for a higher `seq` than any it has had.
 */
export function changeEvents(
  { id, graph, values, status }: ThreadChange,
  transcript: Transcript,
  questions: Questions,
): WireEvent[] {
  transcript.correct("stale");
  transcript.expectEdits();
  const states = [["values", values] as const, ...transcript.values(values)];
  const payloads = states.map(([name, data]): [string, Payload] => [name, rootPayload("values", data)]);
  const closed = questions.outside(status.interrupts);
  questions.forget(closed);
  if (closed.length > 0) payloads.push(["closed", answeredPayload(closed)]);
  for (const interrupt of status.interrupts) {
    if (questions.ask(interrupt)) payloads.push([`input:${interrupt.id}`, requestPayload(interrupt, [])]);
  }
  payloads.push(["end", endPayload(status, graph)]);
  return payloads.map(([name, payload]) => wireEvent(payload, `change:${id}:${name}`, undefined));
}
