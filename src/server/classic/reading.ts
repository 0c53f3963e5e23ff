import { type Engine, type RunEvent, runEvents, type RunInfo } from "../../engine/index.js";
import type { Audience } from "../audience/audience.js";
import { shownEvents } from "../audience/events.js";
import { cancelRun } from "../schedules/delayed.js";
import { noteDeparture } from "./departures.js";
import type { FrameOptions } from "./frames.js";
import type { ClassicRequest } from "./request.js";

export type Reader = Pick<ClassicRequest, "modes" | "cancelOnDisconnect"> & { readonly after?: string | undefined };

/** A run's events for one response. `signal` aborts if the client leaves. */
export function eventsFor(
  engine: Engine,
  audience: Audience,
  run: RunInfo,
  { cancelOnDisconnect, signal, forResult }: { cancelOnDisconnect: boolean; signal: AbortSignal; forResult: boolean },
): AsyncIterable<RunEvent> {
  const cancel = (): void => engine.host.serving?.keepAlive(cancelRun(engine, run.threadId, run.id, "close"));
  signal.addEventListener("abort", cancelOnDisconnect ? cancel : () => noteDeparture(run.id));
  return shownEvents(audience, runEvents(engine, run, { signal }, forResult));
}

export function frameOptionsOf(run: RunInfo, { modes, after }: Pick<Reader, "modes" | "after">): FrameOptions {
  const subgraphs = run.extra?.subgraphs === true;
  return { runId: run.id, modes, after, subgraphs, protocol: run.stream?.version === "v3" };
}
