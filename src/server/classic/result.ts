import { INTERRUPT } from "@langchain/langgraph/web";
import type { Chunk, ThreadStatus } from "../../engine/index.js";
import { errorJson } from "../http/shapes.js";
import { type EventStreamOptions, heldResponse } from "../http/sse.js";
import { holdsInterrupts } from "./frames.js";

/** A run's last values with its interrupts, or its error. */
async function* resultOf(events: AsyncIterable<Chunk>): AsyncGenerator<unknown> {
  let values: unknown;
  for await (const { mode, namespace, data } of events) {
    if (mode === "values" && namespace.length === 0 && !holdsInterrupts(data)) values = data;
    if (mode !== "end") continue;
    const { state, interrupts, error } = data as ThreadStatus;
    if (state === "failed") yield { __error__: errorJson(error) };
    else if (state === "interrupted") yield { ...(values as object), [INTERRUPT]: interrupts };
    else yield values === undefined ? {} : values;
  }
}

/** Answers with a run's result. The headers go first, since a client that times out on them starts the run again. */
export function resultResponse(
  request: Request,
  events: (signal: AbortSignal) => AsyncIterable<Chunk>,
  options: EventStreamOptions,
): Response {
  return heldResponse(request, (signal) => resultOf(events(signal)), options, {
    contentType: "application/json",
    heartbeat: "\n",
    text: options.json,
    errorText: (error) => JSON.stringify({ __error__: error }),
  });
}
